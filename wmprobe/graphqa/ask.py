"""Put questions to a model, and grade what it says."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf, nan
from pathlib import Path
from typing import Any

import pandas as pd

from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.graphqa.ask_journal import append_reply, drop_unfinished_line, read_replies
from wmprobe.graphqa.ask_scores import scored
from wmprobe.graphqa.backends import Backend, Reply, Request, Sampling
from wmprobe.graphqa.backends.base import ANSWERED, guess_tokens
from wmprobe.graphqa.demonstrations import Pool, Selection
from wmprobe.graphqa.grading import grade
from wmprobe.graphqa.leaks import copy_score, leaks
from wmprobe.graphqa.log_odds import SCORES, question_scores
from wmprobe.graphqa.prompts import build_prompt
from wmprobe.graphqa.question import Question, answer_text


@dataclass(frozen=True)
class Trial:
    """A query, its demonstrations, and the prompt that holds them."""

    query: Question
    demonstrations: tuple[Question, ...]
    prompt: str


@dataclass(frozen=True)
class _Draw:
    trial: Trial
    run: int
    key: str

    @property
    def request(self) -> Request:
        return Request(self.trial.prompt, int(self.key[:8], 16) >> 1)


@checked
def build_trials(
    queries: Iterable[Question],
    pool: Pool,
    selection: Selection,
    *,
    worked: bool = True,
    seed: int = 0,
) -> list[Trial]:
    """Choose each query's demonstrations, and lay out its prompt.

    Args:
        queries: The questions to ask.
        pool: Where demonstrations come from.
        selection: How many, and which.
        worked: Whether they show their reasoning.
        seed: Of the choice.

    Returns:
        A trial a query, in order. Every run of a query gets the same demonstrations.
    """
    chosen = ((query, pool.choose(query, selection, seed=seed)) for query in queries)
    return [Trial(q, shown, build_prompt(q, shown, worked=worked).text) for q, shown in chosen]


def sample_queries(
    questions: Iterable[Question], count: int | None, *, seed: int
) -> list[Question]:
    """``count`` questions of each task (all, for None), with Yes and No as even as they can be.

    A larger count keeps the questions of a smaller one.
    """
    if count is None:
        return list(questions)
    places: dict[tuple[str, Any], int] = {}
    tasks: dict[str, list[tuple[int, int, Question]]] = {}
    for order, question in enumerate(sorted(questions, key=lambda q: _hash(seed, q.id, q.text))):
        kind = question.task, question.truth if isinstance(question.truth, bool) else None
        places[kind] = places.get(kind, -1) + 1
        tasks.setdefault(question.task, []).append((places[kind], order, question))
    return [q for task in sorted(tasks) for _, _, q in sorted(tasks[task])[:count]]


def ask_trials(
    trials: Sequence[Trial],
    backend: Backend,
    *,
    sampling: Sampling,
    journal: Path,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    identity: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A graded row for each trial and run. Replies already in ``journal`` are not asked again.

    A reply is filed under a hash of the model, sampling, seed, prompt and run, so none is ever
    taken for another's. A failed request is not filed, and so is tried again next time, as is
    a prompt that :func:`may_fit_now`.
    ``identity`` is what the journal calls the model, where that is not the backend's own.
    """
    draws = _draws(trials, identity or backend.identity, sampling, seed)
    replies = _standing(journal, backend, identity, sampling)
    todo = list({draw.key: draw for draw in draws if draw.key not in replies}.values())
    if todo:
        drop_unfinished_line(journal)
        with closing(backend.answer([draw.request for draw in todo], sampling)) as arrivals:
            for done in counted(range(1, len(todo) + 1), "reply"):
                index, reply = next(arrivals)
                replies[todo[index].key] = reply
                if reply.status != "failed":
                    append_reply(journal, todo[index].key, reply, _about(todo[index]))
                if progress:
                    progress(done, len(todo))
    facts = {id(trial): _facts(trial) for trial in trials}
    table = pd.DataFrame([{**facts[id(d.trial)], **_graded(d, replies[d.key])} for d in draws])
    if sampling.score == "logits":
        table["log_odds"] = pd.Series([replies[draw.key].log_odds for draw in draws], dtype=float)
        tasks = [question_scores(rows) for _, rows in scored(table).groupby("task")]
        table[list(SCORES)] = pd.concat(tasks) if tasks else nan
    return table


def count_tokens(
    trials: Sequence[Trial],
    backend: Backend,
    *,
    sampling: Sampling,
    journal: Path,
    seed: int = 0,
    identity: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """What :func:`ask_trials` would still send, by task. No model is loaded or contacted."""
    saved, context = _standing(journal, backend, identity, sampling), backend.context
    counts = {trial.prompt: backend.count(trial.prompt) for trial in trials}
    sizes = {prompt: count or guess_tokens(prompt) for prompt, count in counts.items()}
    rows = []
    for draw in _draws(trials, identity or backend.identity, sampling, seed):
        size = sizes[draw.trial.prompt]
        room = min(sampling.max_tokens, context - size) if context else sampling.max_tokens
        sent = draw.key not in saved and room > 0
        rows.append(
            {
                "task": draw.trial.query.task,
                "questions": int(draw.run == 0),
                "requests": int(sent),
                "saved": int(draw.key in saved),
                "too_long": int(draw.key not in saved and room < 1),
                "prompt_tokens": size * sent,
                "most_reply_tokens": room * sent,
                "longest_prompt": size,
            }
        )
    tasks = pd.DataFrame(rows).groupby("task", sort=False)
    table = tasks.sum().assign(longest_prompt=tasks.longest_prompt.max())
    return table.assign(estimated=None in counts.values()).reset_index()


def may_fit_now(prompt_tokens: float | None, context: int | None) -> bool:
    """Whether a prompt that was too long is worth sending again. A server's window can grow
    unseen, so it is unless a count of its tokens rules that out."""
    return not (prompt_tokens and context and prompt_tokens >= context)


def _standing(
    journal: Path, backend: Backend, identity: Mapping[str, Any] | None, sampling: Sampling
) -> dict[str, Reply]:
    """The saved replies, less those that a smaller window may have refused or cut off."""
    first, now = (identity or backend.identity).get("context"), backend.context

    def stands(reply: Reply) -> bool:
        if reply.status == "too_long":
            return not may_fit_now(reply.prompt_tokens, now)
        written = reply.reply_tokens or 0
        filled = first and first <= (reply.prompt_tokens or 0) + written < (now or inf)
        return not (reply.status == "cut_off" and filled and written < sampling.max_tokens)

    return {key: reply for key, reply in read_replies(journal).items() if stands(reply)}


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _draws(
    trials: Sequence[Trial], identity: Mapping[str, Any], sampling: Sampling, seed: int
) -> list[_Draw]:
    setting = _hash(dict(identity), sampling.model_dump(exclude={"runs"}), seed)
    prompts = [(trial, _hash(setting, trial.prompt)) for trial in trials]
    return [_Draw(t, run, _hash(key, run)) for t, key in prompts for run in range(sampling.runs)]


def _about(draw: _Draw) -> dict[str, Any]:
    query = draw.trial.query
    return {
        "id": query.id,
        "run": draw.run,
        "demonstrations": [shown.id for shown in draw.trial.demonstrations],
        "question": build_prompt(query).text,
    }


def _facts(trial: Trial) -> dict[str, Any]:
    query = trial.query
    return {
        "id": query.id,
        "task": query.task,
        "band": query.band,
        "graph": query.graph_id,
        "nodes": query.graph.nodes,
        "edges": len(query.graph.edges),
        "truth": answer_text(query.truth),
        "leaks": leaks(query, trial.demonstrations),
        "copy": copy_score(query, trial.demonstrations),
    }


def _graded(draw: _Draw, reply: Reply) -> dict[str, Any]:
    spoke = reply.status in ANSWERED
    query = draw.trial.query
    if reply.log_odds is not None:
        query = replace(query, wants_path=False)  # Log-odds cannot name one.
    graded = grade(query, reply.text) if spoke else None
    return {
        "run": draw.run,
        "status": reply.status,
        "verdict": graded.verdict if graded else None,
        "answer": answer_text(graded.answer) if graded and graded.answer is not None else None,
        "prompt_tokens": reply.prompt_tokens,
        "reply_tokens": reply.reply_tokens,
        "reply_hash": _hash(reply.text)[:12] if spoke else None,
        "key": draw.key,
        "error": reply.text if reply.status == "failed" else None,
        "only_reasoning": bool(reply.reasoning) and not reply.text.strip(),
        "sent": json.dumps(dict(reply.sent)) if reply.sent else None,
        "system_fingerprint": reply.system_fingerprint,
    }

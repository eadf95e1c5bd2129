"""Does the description fit the model? A wrong template or vocabulary runs, and means nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models.importing.own_sequences import allows
from wmprobe.models.subject import Subject
from wmprobe.tasks.answers import tabulate, truths
from wmprobe.tasks.definitions import PathTask
from wmprobe.tasks.formats.base import Written
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.base import renumbered
from wmprobe.tasks.rollouts.moves import Move, automaton_of
from wmprobe.tasks.rollouts.walk import with_listed_edges
from wmprobe.tasks.rollouts.writing import transcribe
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import CORRECT, MALFORMED, Query, successors

QUERIES = 48
_ROLLOUTS, _STEPS, _SHOWN_STEPS = 4, 64, 6
_MOST_SHOWN = 40
_GOOD_ENOUGH, _BEYOND_LUCK = 0.75, 0.25
_ADVICE = "If the model is trained, check"


@dataclass(frozen=True)
class Check:
    """What importing saw. ``prompt`` has a row a token: ``position``, ``token``, ``text`` and
    ``span``. ``accuracy`` is over ``trials`` test queries, or steps in ``walk`` and ``moves``. With
    neither a graph nor lines to compare with, there are no trials, and it is NaN."""

    prompt: pd.DataFrame
    answer: str
    accuracy: float
    trials: int
    warnings: list[str]
    assumed: list[str] = field(default_factory=list)
    unit: str = "test queries"
    skilled: bool = False
    """Whether that is more than random weights reach."""

    def __str__(self) -> str:
        rows = [f"{r.position:6} {r.token:6}  {r.text!r:14} {r.span}" for r in self._shown()]
        if len(self.prompt) > _MOST_SHOWN:
            rows.insert(_MOST_SHOWN // 2, "   ...")
        lines = ["One prompt:", "   pos  token  text           span", *map(str.rstrip, rows)]
        lines += [f"The model answers: {self.answer}"]
        if self.trials:
            lines += [f"It is right on {self.accuracy:.0%} of {self.trials} {self.unit}."]
        lines += [f"Assumed: {sentence}" for sentence in self.assumed]
        return "\n".join([*lines, *(f"Warning: {sentence}" for sentence in self.warnings)])

    def _shown(self) -> list[Any]:
        rows, half = list(self.prompt.itertuples()), _MOST_SHOWN // 2
        return rows if len(rows) <= _MOST_SHOWN else rows[:half] + rows[-half:]


def check(
    subject: Subject, *, assumed: Sequence[str], doubts: Sequence[str], control: Subject | None
) -> Check:
    """Ask the model a few questions. An untrained model draws no warning for failing them.
    ``control`` is a model that the user says is untrained."""
    found = _asked(subject)
    if found.warnings and isinstance(subject.task, PathTask) and len(subject.table("queries")):
        trained = _paths(subject, "train")
        found = replace(found, warnings=trained.warnings or _unwalked(subject, found, trained))
    warnings = [*doubts, *([] if subject.step == 0 else found.warnings)]
    if control is not None and (before := _asked(control)).skilled:
        warnings.append(
            f"The model that stands as untrained is right on {before.accuracy:.0%} of "
            f"{before.trials} {before.unit}, so it looks trained, and as a control it hides what "
            "the model has learned. Check untrained and training_step."
        )
    return replace(found, warnings=warnings, assumed=list(assumed))


def _asked(subject: Subject) -> Check:
    if not subject.has_graph:
        return _sequences(subject)
    return _paths(subject) if isinstance(subject.task, PathTask) else _rollouts(subject)


def _unwalked(subject: Subject, test: Check, trained: Check) -> list[str]:
    """A model that answers only what it was trained on may just generalise badly. But training
    vouches only for the edges that it walked: are the missed queries those that need others?"""
    if subject.own_examples:
        return []
    task, walked = subject.paths, successors(subject.seen_edges())
    answers = subject.answer(_some_queries(subject, "test"))
    missed = answers[answers["verdict"] != CORRECT]
    within_reach = [
        task.solvable(query, walked)
        and (not task.counts_steps or task.measured(query, walked) == query)
        for query in map(Query._make, missed.loc[missed["reachable"], list(Query._fields)].values)
    ]
    if within_reach.count(False) <= len(missed) / 2:
        return []
    return [
        f"The model is right on {trained.accuracy:.0%} of some training queries, but on only "
        f"{test.accuracy:.0%} of the test queries, and most that it misses need an edge which "
        f"trained_on never walks ({len(subject.topology.arcs) - len(subject.table('arcs')):,} of "
        f"{len(subject.topology.arcs):,}). Is it the right graph, and is it directed?"
    ]


def _some_queries(subject: Subject, split: SplitName) -> pd.DataFrame:
    queries = subject.queries(split)
    queries = queries.sample(min(QUERIES, len(queries)), random_state=0)
    return queries.sort_values("reachable", ascending=False, kind="stable")


def _token_table(subject: Subject, written: Written) -> pd.DataFrame:
    spans = {place: name for name, span in written.spans.items() for place in span}
    rows = [(i, t, subject.format.word(t), spans.get(i, "")) for i, t in enumerate(written.tokens)]
    return pd.DataFrame(rows, columns=["position", "token", "text", "span"])


def _paths(subject: Subject, split: SplitName = "test") -> Check:
    prompts = subject.prompts(_some_queries(subject, split))
    said = subject.continuations(prompts)
    replies = [prompt.read(tokens) for prompt, tokens in zip(prompts, said, strict=True)]
    truth = truths(prompts, subject.graphs)
    verdicts = tabulate(prompts, replies, truth)["verdict"]
    shares = verdicts.value_counts(normalize=True)
    accuracy, warnings = shares.get(CORRECT, 0.0), []
    invented = [
        (v, u, edges)
        for reply, edges in zip(replies, truth, strict=True)
        for u, v in reply.steps
        if v not in edges.get(u, ())
    ]
    backward = np.mean([v in edges.get(u, ()) for u, v, edges in invented] or [False])
    if backward > 0.8 and len(invented) >= len(prompts) / 2:
        warnings.append(
            "The model walks edges against their direction. Is the graph undirected or reversed, "
            "or are {source} and {target} swapped in the template?"
        )
    elif shares.get(MALFORMED, 0) > 0.5:
        warnings.append(
            f"{shares[MALFORMED]:.0%} of the answers are not nodes followed by the ending. "
            f"{_ADVICE} the template's spaces and ending, step, bos and the vocabulary against "
            "one line of its training text."
        )
    elif accuracy < _GOOD_ENOUGH:
        fault = shares.drop(CORRECT, errors="ignore").idxmax()
        warnings.append(
            f"Only {accuracy:.0%} of some {split} queries are answered rightly, and the commonest "
            f"verdict on the others is '{fault}'. {_ADVICE} that the "
            "vocabulary and the graph are its own, the template's order of fields, and the task."
        )
    words = [repr(subject.format.word(token)) for token in said[0]]
    answer = " ".join([*words[:_MOST_SHOWN], *(["..."] if len(words) > _MOST_SHOWN else [])])
    table = _token_table(subject, prompts[0].written)
    found = np.mean([v == CORRECT and bool(r.path) for v, r in zip(verdicts, replies, strict=True)])
    answer, skilled = f"{answer} ({verdicts[0]})", bool(found > _BEYOND_LUCK)
    return Check(table, answer, accuracy, len(prompts), warnings, skilled=skilled)


@torch.no_grad()
def _rollouts(subject: Subject) -> Check:
    task, task_data, rng = (
        ROLLOUT_TASKS[subject.task.name],
        subject.task_data,
        np.random.default_rng(0),
    )
    rollouts = task.draw(task_data, "test", _ROLLOUTS, min(_STEPS, subject.data.max_length), rng)
    if subject.format.lists_edges:
        rollouts = with_listed_edges(task_data, rollouts, subject.data.max_edges, rng)
    symbols, legal = task.symbols(subject.source), task.legal(task_data, rollouts)
    try:
        told = transcribe(task, subject.format, symbols, rollouts, rng if subject.renamed else None)
    except NotApplicableError as reason:
        raise UserError(f"The task {task.name} scores one token a step. {reason}") from reason
    tokens, rows = torch.from_numpy(told.tokens), np.arange(len(told))[:, None]
    said = np.stack([subject.move_runner(row[None])[0].argmax(-1).cpu() for row in tokens])
    said = said[rows, told.picks][..., None]
    right = (said == renumbered(legal.symbols, told.names)).any(-1)
    # Stepping back is always legal where it is left out, and so shows nothing.
    scored = legal.scored & (said != renumbered(legal.left_out, told.names)).all(-1)
    named = (said == told.names[:, None]).any(-1)[legal.scored].mean()
    if subject.outputs == "sigmoid" and task.name == "moves":
        # Such a model says of every move whether it is legal, and all must be right.
        logits = subject.runner(tokens).cpu()[rows, told.picks]
        allowed = (logits[..., told.names[0, task.said(symbols)].copy()] > 0).numpy()
        true = automaton_of(subject.source).table[rollouts.nodes[:, :-1]] >= 0
        right, scored = (allowed == true).all(-1), rollouts.on_edge
    accuracy, warnings = right[scored].mean() if scored.any() else 0.0, []
    if named < 0.5:
        warnings.append(
            f"Only {named:.0%} of the predicted tokens are steps. {_ADVICE} the template, step, "
            "bos and the vocabulary against one line of its training text."
        )
    elif subject.outputs == "sigmoid" and accuracy < _GOOD_ENOUGH:
        warnings.append(
            f"The model and the graph allow the same moves at only {accuracy:.0%} of the steps. "
            f"{_ADVICE} the vocabulary, the start, and that the graph has only the legal moves."
        )
    elif subject.outputs == "softmax" and accuracy < min(
        0.9, 1.5 * legal.chance[legal.scored].mean()
    ):
        warnings.append(
            f"The steps are hardly more often legal than a guess. {_ADVICE} that the vocabulary "
            "and the graph are its own."
        )
    last = min(_SHOWN_STEPS, int((rollouts.symbols[0] >= 0).sum())) - 1
    stands = [[place] for place in told.stands[0, : last + 1]]
    written = Written(told.tokens[0, : told.picks[0, last] + 1].tolist(), answer=stands)
    answer = repr(subject.format.word(int(said[0, last, 0])))
    table = _token_table(subject, written)
    skilled = bool(accuracy > legal.chance[legal.scored].mean() + 2 * _BEYOND_LUCK)
    trials = int(scored.sum())
    return Check(table, answer, float(accuracy), trials, warnings, unit="steps", skilled=skilled)


@torch.no_grad()
def _sequences(subject: Subject) -> Check:
    """With no graph: does the model say moves, and does it allow those of the user's lines?"""
    format, query = subject.format, Query(None, None, 0)
    names = format.names(list(map(Move, subject.moves)))
    moves = {token: move for move, token in names.items()}
    said: list[Any] = []
    while len(said) <= min(_SHOWN_STEPS, subject.data.max_length - 1):
        written = format.write(query, None, said, names)
        top = int(subject.move_runner(torch.tensor([written.tokens]), start=-1).argmax())
        if top not in moves:
            break
        said.append(moves[top])
    right: list[bool] = []
    for row in subject.table("sequences")[:QUERIES].tolist():
        if tokens := [token for token in row if token in moves]:
            line = format.write(query, None, [moves[token] for token in tokens], names)
            picks = [span[0] - 1 for span in line.answer]
            logits = subject.runner(torch.tensor([line.tokens[: picks[-1] + 1]]))[0, picks]
            right += allows(logits, subject.outputs)[range(len(tokens)), tokens].tolist()
    accuracy, warnings = float(np.mean(right)) if right else np.nan, []
    if not said or accuracy < _GOOD_ENOUGH:
        fault = f"allows only {accuracy:.0%} of the moves in the lines" if said else "says no move"
        warnings.append(f"The model {fault}. {_ADVICE} the template, step, bos and the vocabulary.")
    table, answer = _token_table(subject, written), repr(format.word(top))
    return Check(table, answer, accuracy, len(right), warnings, unit="steps")

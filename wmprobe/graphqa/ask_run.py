"""Ask one model a set of questions, into a folder that can be resumed."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice, require_positive
from wmprobe.graphqa.ask import ask_trials, build_trials, count_tokens, sample_queries
from wmprobe.graphqa.ask_scores import doubts, edge_count_hits, score_replies
from wmprobe.graphqa.ask_servers import server_doubts
from wmprobe.graphqa.backends import Backend, Model, Sampling, open_backend
from wmprobe.graphqa.backends.base import Score
from wmprobe.graphqa.demonstrations import Pool, Selection
from wmprobe.graphqa.files import read_questions
from wmprobe.graphqa.mechanism.encoders import DEFAULT_ENCODER, TextEncoder
from wmprobe.graphqa.question import Question, answer_text
from wmprobe.graphqa.tasks import YES_NO_TASKS
from wmprobe.results import Result
from wmprobe.storage import OutputFolder, csv_text, read_versioned, write_versioned

RUN_VERSION = 1
JOURNAL = "replies.jsonl"
_EXPORTS = ("replies.csv", "scores.csv")
_UNKNOWN_REVISION = (
    "The saved results name their Hugging Face model but not its revision. If it has changed "
    "since, they are another model's: choose a new folder to ask again."
)


@dataclass(frozen=True)
class Answers(Result):
    """``scores`` has a row a task, ``replies`` a row a question and run.

    After a dry run ``scores`` counts requests and tokens instead, and ``replies`` is empty.
    """

    scores: pd.DataFrame
    replies: pd.DataFrame
    warnings: Sequence[str]


@checked
def ask_model(
    questions: str | Path | Iterable[Question],
    model: str | Path | Model | Backend,
    *,
    out: str | Path,
    selection: Selection | None = None,
    sampling: Sampling | None = None,
    score: Score = "text",
    tasks: Sequence[str] | None = None,
    limit: int | None = None,
    worked: bool = True,
    encoder: str = DEFAULT_ENCODER,
    seed: int = 0,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Answers:
    """Ask, grade and score. A second call with the same ``out`` asks only what is missing.

    The protocol is that of "Formulating and Unveiling In-Context Learning over Graphs" (GraphICL).
    ``tasks``, ``limit`` and ``sampling.runs`` may change between calls, and the model's window may
    grow. Nothing else may.

    Args:
        questions: A file of questions, or the questions. Demonstrations come from all of them.
        model: A Hugging Face name or folder, a :class:`Model`, or a :class:`Backend` of your own.
        out: The folder for replies and scores.
        selection: Which demonstrations a query gets; by default none.
        sampling: How replies are drawn; by default as in GraphICL.
        score: ``text`` grades written replies. ``logits`` reads the log-odds of Yes in one forward
            pass, for the yes-or-no tasks, and demonstrations then give their answer alone.
        tasks: Ask only these tasks.
        limit: Ask at most this many questions of each task.
        worked: Whether demonstrations show their reasoning.
        encoder: The model that measures similarity, where ``selection`` ranks by it.
        seed: Of the queries, the demonstrations and the sampling.
        dry_run: Count requests and tokens, and ask nothing.
        progress: Called with the replies so far and their total.

    Returns:
        ``scores``, a row a ``task``: ``questions``, ``replies``, ``accuracy`` with ``ci_low`` and
        ``ci_high``; the baselines ``majority``, ``edge_count`` and ``copy``; ``leaks``;
        ``one_answer``; and counts of ``unparsed``, ``cut_off``, ``too_long``, ``filtered``,
        ``failed`` and ``undecided``. Logits add ``auroc`` and ``calibrated_accuracy``, each with
        an interval, as in ``auroc_low`` and ``auroc_high``.

        ``replies``, a row a question and ``run``: ``id``, ``task``, ``band``, ``graph``, ``nodes``,
        ``edges``, ``truth``, ``leaks``, ``copy``, ``edge_count``, ``status``, ``verdict``,
        ``answer``, ``prompt_tokens``, ``reply_tokens``, ``reply_hash``, ``key``, ``error``,
        ``only_reasoning``, ``sent`` and ``system_fingerprint``. Logits add ``log_odds``, and the
        question's part in ``auroc`` and ``calibrated_accuracy``, which are these columns' means.

        ``warnings``: whatever makes the scores mean less than they seem to.
    """
    output = OutputFolder(out, "qa-run", inputs=[questions])
    out, selection, sampling = output.path, selection or Selection(), sampling or Sampling()
    pool = with_own_ids(
        read_questions(questions) if isinstance(questions, str | Path) else questions
    )
    tasks = [tasks] if isinstance(tasks, str) else tasks
    require_choice("score", score, get_args(Score))
    if "logits" in (score, sampling.score):
        sampling, worked = Sampling(score="logits"), False
        tasks = _yes_no_tasks(pool, tasks)
    queries = _queries(pool, tasks, limit, seed)
    model = Model(name=str(model)) if isinstance(model, str | Path) else model
    if not isinstance(model, Model | Backend):
        raise UserError(f"model must be a name, a folder, a Model or a Backend, not {model!r:.80}.")
    backend = open_backend(model) if isinstance(model, Model) else model
    ranked = selection.order != "random"
    name = model.name if isinstance(model, Model) else type(model).__name__
    identity = _identity_in(out, dict(backend.identity), name)
    by_name = identity.get("weights") != backend.identity.get("weights")
    warnings = [_UNKNOWN_REVISION] if by_name else []
    settings = {
        "model": identity,
        "revision": backend.identity["weights"] if by_name else None,
        "questions": questions_digest(pool),
        "selection": selection.model_dump(),
        "sampling": sampling.model_dump(exclude={"runs"}),
        "worked": worked,
        "encoder": encoder if ranked else None,
        "seed": seed,
    }
    _check_folder(out, settings)
    source = Pool(pool, encoder=TextEncoder(encoder) if ranked else None)
    trials = build_trials(queries, source, selection, worked=worked, seed=seed)
    how: dict[str, Any] = {
        "sampling": sampling,
        "journal": out / JOURNAL,
        "seed": seed,
        "identity": identity,
    }
    described = [model] if isinstance(model, Model) else []
    if dry_run:
        warnings += server_doubts(described, pd.DataFrame(), sampling)
        return Answers(count_tokens(trials, backend, **how), pd.DataFrame(), warnings)
    with output.held() as own:
        _check_folder(out, settings)
        own.require_room(_EXPORTS)
        write_versioned(out / "run.json", "qa-run", RUN_VERSION, {"name": name, **settings})
        replies = ask_trials(trials, backend, progress=progress, **how)
        replies["edge_count"] = replies.id.map(edge_count_hits(pool))
        scores = score_replies(replies, ["task"])
        own.write(dict(zip(_EXPORTS, map(csv_text, (replies, scores)), strict=True)))
    warnings += doubts(replies, ["task"], temperature=sampling.temperature)
    return Answers(scores, replies, warnings + server_doubts(described, replies, sampling))


def with_own_ids(questions: Iterable[Question]) -> list[Question]:
    """The questions, numbered afresh if two share an id: scores group runs by it."""
    listed = list(questions)
    if len({question.id for question in listed}) == len(listed):
        return listed
    return [replace(q, id=f"{q.id}#{number}") for number, q in enumerate(listed, 1)]


def questions_digest(questions: Iterable[Question]) -> str:
    """A hash of the questions' wording and truths, in order."""
    digest = hashlib.sha256()
    for q in questions:
        digest.update(repr((q.id, q.instruction, q.text, answer_text(q.truth))).encode())
    return digest.hexdigest()


def _yes_no_tasks(pool: Sequence[Question], chosen: Sequence[str] | None) -> Sequence[str]:
    """The chosen tasks, or else those of the pool that logits can score."""
    offered = [task for task in dict.fromkeys(q.task for q in pool) if task in YES_NO_TASKS]
    for task in chosen or offered or [q.task for q in pool[:1]]:
        if task not in YES_NO_TASKS:
            raise UserError(
                f"Logits score only the yes-or-no tasks ({', '.join(YES_NO_TASKS)}), and {task!r} "
                "is none. Choose one of them, or score the text."
            )
    return chosen or offered


def _queries(
    pool: Sequence[Question], tasks: Sequence[str] | None, limit: int | None, seed: int
) -> list[Question]:
    if not pool:
        raise UserError("There are no questions to ask. Make some with `wmprobe qa generate`.")
    if limit is not None:
        require_positive(limit=limit)
    for task in tasks or ():
        require_choice("task among these questions", task, dict.fromkeys(q.task for q in pool))
    return sample_queries((q for q in pool if not tasks or q.task in tasks), limit, seed=seed)


def _identity_in(out: Path, identity: dict[str, Any], name: str) -> dict[str, Any]:
    """What a folder's replies are filed under. That is the model with the window that it first
    had, which may have grown since, and in the earliest folders a hub model's name alone."""
    if not all((out / file).exists() for file in ("run.json", JOURNAL)):
        return identity
    earlier = read_versioned(out / "run.json", "qa-run", RUN_VERSION).get("model")
    if not isinstance(earlier, dict):
        return identity
    first, now, filed = earlier.get("context"), identity.get("context"), dict(identity)
    if "context" in identity and not (first and now and now < first):
        filed["context"] = first
    if "weights" in identity and earlier.get("weights") == name:
        filed["weights"] = name
    return filed


def _check_folder(out: Path, settings: dict[str, Any]) -> None:
    """A folder that holds no reply yet is free: its first attempt may have had a wrong address."""
    if not (out / "run.json").exists():
        return
    earlier = read_versioned(out / "run.json", "qa-run", RUN_VERSION)
    earlier.setdefault("revision", settings["revision"])
    changed = [name for name, value in settings.items() if earlier.get(name) != value]
    if changed and (out / JOURNAL).exists():
        name = changed[0]
        raise UserError(
            f"{out} holds replies under other settings: {name} was {earlier.get(name)}, and is now "
            f"{settings[name]}. Repeat those settings to resume, or choose another folder."
        )

"""Grading a reply against the computed truth."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.graphqa.ask_scores import accuracy
from wmprobe.graphqa.backends.base import ANSWERED, ENDINGS, UNANSWERED, Status
from wmprobe.graphqa.parsing import parse_question
from wmprobe.graphqa.question import Answer, Question, answer_text
from wmprobe.graphqa.records import Record, read_records
from wmprobe.graphqa.replies import Claim, find_claim
from wmprobe.graphqa.tasks import SECONDS, TASKS

Verdict = Literal["correct", "wrong", "unparsed", "undecided"]

REPLY_KEYS = ("response", "reply", "chatgpt_response", "completion", "output")
_STATUSES: dict[str, Status] = {
    **{status: status for status in ("cut_off", *UNANSWERED)},
    **ENDINGS,
    "error": "failed",
}


@dataclass(frozen=True)
class Grade:
    """How one reply was graded.

    Attributes:
        task: The question's task.
        verdict: It is ``undecided`` only where the solver ran out of time and the reply offers no
            path that proves it right.
        answer: What the reply says, or None if it is unparsed.
        truth: The computed answer.
    """

    task: str
    verdict: Verdict
    answer: Answer | float | None
    truth: Answer | None


@checked
def grade(question: Question | str, response: str, *, seconds: float = SECONDS) -> Grade:
    """Find the final answer in a reply and check it. Any valid order or path is right.

    The GraphICL paper has a language model judge replies. Here rules read the answer, and an exact
    solver gives the truth.

    Args:
        question: A question, or its text.
        response: The model's reply.
        seconds: Processor time for the solver, where ``question`` is text.

    Returns:
        The ``task``, the ``verdict``, the ``answer`` that was read, and the ``truth``.
    """
    if isinstance(question, str):
        question = parse_question(question, seconds=seconds)
    claim = find_claim(question, response)
    if claim is None:
        return Grade(question.task, "unparsed", None, question.truth)
    return Grade(question.task, _verdict(question, claim), claim.answer, question.truth)


def is_right(question: Question, answer: Answer | float) -> bool:
    """Whether an answer is right. Yes is not the number 1, and No is not 0."""
    if isinstance(answer, tuple):
        task = TASKS[question.task]
        return bool(answer) and task.accepts(task.view(question), question, answer)
    return isinstance(answer, bool) == isinstance(question.truth, bool) and answer == question.truth


def _verdict(question: Question, claim: Claim) -> Verdict:
    proved = claim.path is not None and is_right(question, claim.path)
    if question.truth is None:
        return "correct" if proved and claim.answer is True else "undecided"
    owes_path = question.wants_path and (claim.answer is True or claim.path is not None)
    if owes_path and claim.answer is not False and not proved:
        return "wrong"
    return "correct" if is_right(question, claim.answer) else "wrong"


@checked
def grade_file(path: Path | str, *, seconds: float = SECONDS) -> pd.DataFrame:
    """Grade a file of replies, each as :func:`grade` does.

    Args:
        path: JSON lines of ``question`` and ``response``. A line may say how its reply ended, as
            our ``status`` or as OpenAI's ``finish_reason``.
        seconds: Processor time for the solver on one question.

    Returns:
        A row a reply, in order: ``id``, ``task``, ``verdict``, ``answer``, ``truth``, ``graph_id``
        and ``status``. A reply that is not ``complete`` has its status for a verdict.
    """
    parse = lru_cache(maxsize=1024)(lambda text: parse_question(text, seconds=seconds))
    rows = []
    for record in _latest(read_records(path)):
        status = _status(record)
        with record.blamed():
            question = parse(record.question)
            result = grade(question, record.text(REPLY_KEYS) if status in ANSWERED else "")
        rows.append(
            {
                "id": record.id,
                "task": result.task,
                "verdict": result.verdict if status == "complete" else status,
                "answer": None if result.answer is None else answer_text(result.answer),
                "truth": answer_text(result.truth),
                "graph_id": question.graph_id,
                "status": status,
            }
        )
    return pd.DataFrame(rows)


def _status(record: Record) -> Status:
    stated = (str(record.fields.get(key)).strip().lower() for key in ("status", "finish_reason"))
    return next((_STATUSES[word] for word in stated if word in _STATUSES), "complete")


def _latest(records: list[Record]) -> list[Record]:
    """Where ``qa run`` asked again, its later line replaces the earlier."""
    latest: dict[object, Record] = {}
    for number, record in enumerate(records):
        ours = record.fields.get("format") == "wmprobe.qa-reply" and "key" in record.fields
        latest[str(record.fields["key"]) if ours else number] = record
    return list(latest.values())


def summarise_grades(grades: pd.DataFrame) -> pd.DataFrame:
    """Score graded replies by the rules of ``qa run``.

    A cut-off or unparsed reply is a miss. A question that the model never answered is left out, and
    so is one whose truth is undecided.

    Args:
        grades: The table of :func:`grade_file`. Rows with one id and graph are runs of a question.

    Returns:
        A row a ``task``: ``replies``; ``accuracy`` with its 95% interval, ``ci_low`` to
        ``ci_high``; ``majority``, the accuracy of always giving the commonest truth; and counts of
        ``unparsed``, ``undecided``, ``cut_off``, ``too_long``, ``filtered`` and ``failed``.
    """
    ids = grades.get("id", grades.index.to_series()).astype(str) + " " + grades.graph_id
    grades = grades.assign(id=ids, graph=grades.graph_id, correct=grades.verdict == "correct")
    rows = []
    for task, replies in grades.groupby("task", sort=False):
        undecided = replies.truth == "undecided"
        kept = replies[~undecided & ~replies.verdict.isin(UNANSWERED)]
        estimate = accuracy(kept)
        rows.append(
            {
                "task": task,
                "replies": len(replies),
                "accuracy": estimate.value,
                "ci_low": estimate.ci_low,
                "ci_high": estimate.ci_high,
                "majority": kept.drop_duplicates("id").truth.value_counts(normalize=True).max(),
                "unparsed": int((replies.verdict == "unparsed").sum()),
                "undecided": int(undecided.sum()),
                **{str(s): int((replies.verdict == s).sum()) for s in ("cut_off", *UNANSWERED)},
            }
        )
    return pd.DataFrame(rows)

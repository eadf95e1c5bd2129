"""Checking the labels of a question file against computed truths."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.graphqa.files import LABEL_KEYS, question_of
from wmprobe.graphqa.grading import grade
from wmprobe.graphqa.question import Question, answer_text
from wmprobe.graphqa.records import read_records
from wmprobe.graphqa.tasks import SECONDS, find_solution

_AGREES = {"correct": True, "wrong": False}


@checked
def audit(path: Path | str, *, seconds: float = SECONDS) -> pd.DataFrame:
    """Check a file's published labels against computed truths.

    A label is graded like a reply, so any valid order or path agrees.

    Args:
        path: A GraphInstruct, NLGraph or wmprobe file of questions.
        seconds: Processor time for the solver on one question; after it the truth is undecided.

    Returns:
        A row a question, in order: ``id``, ``task``, ``published``, ``truth``; ``agrees``, which is
        null where the solver ran out of time or the label says nothing; and ``witness``, the nodes
        that prove the truth against a label that disagrees.
    """
    rows = []
    for record in read_records(path):
        question = question_of(record, seconds=seconds, recompute=True)
        with record.blamed():
            label = record.text(LABEL_KEYS)
        if label in ("Yes", "No"):
            question = replace(question, wants_path=False)
        result = grade(question, f"### {label}" if len(label.split()) == 1 else label)
        rows.append(
            {
                "id": question.id,
                "task": question.task,
                "published": label if result.answer is None else answer_text(result.answer),
                "truth": answer_text(question.truth),
                "agrees": _AGREES.get(result.verdict),
                "witness": _witness(question, seconds) if result.verdict == "wrong" else None,
            }
        )
    return pd.DataFrame(rows).astype({"agrees": "boolean"})


def _witness(question: Question, seconds: float) -> str | None:
    solution = find_solution(question, seconds=seconds)
    return answer_text(solution.witness) if solution and solution.witness else None

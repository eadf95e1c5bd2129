"""Question files: our own, GraphInstruct's and NLGraph's."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wmprobe.arguments import checked
from wmprobe.graphqa.parsing import asks_for_path, parse_problem, parse_question
from wmprobe.graphqa.question import Answer, Question, answer_text
from wmprobe.graphqa.records import Record, read_records
from wmprobe.graphqa.tasks import SECONDS, solve
from wmprobe.storage import check_version, output_file, write_atomic
from wmprobe.text import parse_json

KIND, VERSION = "questions", 1
LABEL_KEYS = ("answer", "label")
_NAMED_ANSWERS: dict[str, Answer] = {"Yes": True, "No": False}


@checked
def write_questions(
    path: Path | str,
    questions: Iterable[Question],
    *,
    overwrite: bool = False,
    about: Mapping[str, Any] | None = None,
) -> None:
    """Write JSON lines. Each states its format and ``about``, so files can be cut and joined.

    Args:
        path: The file to write.
        questions: Generated, imported or posed.
        overwrite: Replace an existing file.
        about: More keys for every line, such as the seed.
    """
    path = output_file(path, overwrite=overwrite)
    lines = (json.dumps({**(about or {}), **_row(question)}) + "\n" for question in questions)
    write_atomic(path, "".join(lines))


@checked
def read_questions(path: Path | str, *, seconds: float = SECONDS) -> list[Question]:
    """Read our own, GraphInstruct's or NLGraph's file. A published label never becomes a truth.

    Args:
        path: JSON lines, a JSON list, or an object that maps ids to records.
        seconds: Processor time for the solver on one question; after it the truth is undecided.

    Returns:
        The questions in order, each with its computed ``truth`` and its ``published`` label.
    """
    return [question_of(record, seconds=seconds) for record in read_records(path)]


def question_of(record: Record, *, seconds: float, recompute: bool = False) -> Question:
    """A record's question. A truth that we stored is reused unless the record was edited."""
    ours = str(record.fields.get("format")).startswith("wmprobe.")
    if ours:
        check_version(dict(record.fields), KIND, VERSION, where=record.place)
    with record.blamed():
        if ours:
            return _own_question(record, seconds, recompute)
        question = parse_question(record.question, id=record.id, seconds=seconds)
        labelled = any(key in record.fields for key in LABEL_KEYS)
        return replace(question, published=record.text(LABEL_KEYS) if labelled else None)


def _own_question(record: Record, seconds: float, recompute: bool) -> Question:
    instruction, text, answer = (record.text([k]) for k in ("instruction", "question", "answer"))
    problem, spans = parse_problem(instruction, text)
    intact = record.fields.get("check") == _digest(instruction, text, answer)
    reuse = intact and not recompute and answer != answer_text(None)
    return Question(
        *problem.parts,
        id=record.id,
        instruction=instruction,
        text=text,
        edge_spans=spans,
        truth=_stored_answer(answer) if reuse else solve(problem, seconds=seconds),
        wants_path=asks_for_path(text),
        published=record.fields.get("published"),
    )


def _stored_answer(text: str) -> Answer:
    value = _NAMED_ANSWERS[text] if text in _NAMED_ANSWERS else parse_json(text, where="answer")
    return tuple(value) if isinstance(value, list) else value


def _digest(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]


def _row(question: Question) -> dict[str, Any]:
    answer = answer_text(question.truth)
    return {
        "format": f"wmprobe.{KIND}",
        "version": VERSION,
        "id": question.id,
        "task": question.task,
        "graph_id": question.graph_id,
        "band": question.band,
        "nodes": question.graph.nodes,
        "edges": len(question.graph.edges),
        "instruction": question.instruction,
        "question": question.text,
        "answer": answer,
        "published": question.published,
        "check": _digest(question.instruction, question.text, answer),
    }

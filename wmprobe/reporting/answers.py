"""The verdicts of a report: four questions a model, each with a word, a figure and its control."""

from collections.abc import Iterable, Sequence

import pandas as pd
from markupsafe import Markup

from wmprobe.analysis import Analysis
from wmprobe.paths.diagnosis.measure import path_sentence
from wmprobe.reporting import catalogue
from wmprobe.verdicts import QUESTIONS, Answer
from wmprobe.views.findings import Findings
from wmprobe.views.page import render_template
from wmprobe.walks.diagnosis.measure import walk_sentence

READING = (
    "In the opening table, brackets hold 95% intervals, and the last line of a cell is its "
    'control. "As a table" means that the weights give which node can follow which, and that '
    'counting the steps in training would too. "Only as its answer" means that a probe finds no '
    "more than the answer that the model is forming."
)


def answers(own: Findings, analyses: Iterable[Analysis]) -> dict[str, Answer]:
    """By question. Empty if no analysis of the subject's task gives a verdict."""
    given: dict[str, Answer] = {}
    for analysis in analyses:
        given |= analysis.verdicts(own) if analysis.takes(own.subject) else {}
    return {q: given.get(q, Answer("not measured")) for q in QUESTIONS} if given else {}


def answer_table(found: Sequence[Findings]) -> pd.DataFrame:
    """A row a ``checkpoint`` and ``question``, with the fields of :class:`Answer`."""
    rows = [
        (own.label, question, *answer[:-1])
        for own in found
        for question, answer in answers(own, catalogue.analyses().values()).items()
    ]
    return pd.DataFrame(rows, columns=["checkpoint", "question", *Answer._fields[:-1]])


def answers_html(table: pd.DataFrame) -> Markup:
    if table.empty:
        return Markup()
    models = {
        label: part.to_dict("records") for label, part in table.groupby("checkpoint", sort=False)
    }
    return render_template("answers.html", questions=QUESTIONS, models=models, known=pd.notna)


def in_brief(table: pd.DataFrame) -> pd.DataFrame:
    """For a terminal: a row a model, with each word, its figure and its control."""

    def cell(row: pd.Series) -> str:
        figures = [f"{n:.2f}" for n in (row.value, row.control_value) if pd.notna(n)]
        return f"{row.word} ({' vs '.join(figures)})" if figures else row.word or "-"

    cells = table.assign(cell=[cell(row) for _, row in table.iterrows()])
    wide = cells.pivot_table("cell", "checkpoint", "question", aggfunc="first", sort=False)
    return wide.rename_axis(columns=None).reset_index()


def diagnosis_sentence(table: pd.DataFrame, *, name: str = "model") -> str:
    """Say in words where a model takes the graph from.

    Args:
        table: From :func:`diagnose`.
        name: What to call the model.

    Returns:
        A sentence with the verdict and the figures behind it.
    """
    return (walk_sentence if "exposures" in table else path_sentence)(table, name=name)

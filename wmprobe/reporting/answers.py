"""The verdicts of a report: four questions a model, each with a word, a figure and its control."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.arguments import checked
from wmprobe.paths.diagnosis.measure import path_sentence
from wmprobe.verdicts import QUESTIONS, Answer, Share
from wmprobe.views.findings import Findings
from wmprobe.views.style import BLUE, GREY, ink, literal, panels
from wmprobe.walks.diagnosis.measure import walk_sentence

_COLUMNS = [field for field in Answer._fields if field != "others"]


class Verdict(NamedTuple):
    """An answer, with whom and what it is about, and the analysis that gave it."""

    checkpoint: str
    question: str
    answer: Answer
    analysis: str


def verdicts_of(own: Findings, analyses: Iterable[Analysis]) -> list[Verdict]:
    """One for each question, or none if nothing that was measured answers any."""
    given = {
        question: (answer, analysis.name)
        for analysis in analyses
        if analysis.takes(own.subject)
        for question, answer in analysis.verdicts(own).items()
    }
    unanswered = Answer("not measured"), ""
    if all(answer.word in ("", "not measured") for answer, _ in given.values()):
        return []
    return [Verdict(own.label, q, *given.get(q, unanswered)) for q in QUESTIONS]


def tabulated(verdicts: Iterable[Verdict]) -> pd.DataFrame:
    """A row a ``checkpoint`` and ``question``, with the fields of :class:`Answer`."""
    rows = [
        (each.checkpoint, each.question, *(getattr(each.answer, name) for name in _COLUMNS))
        for each in verdicts
    ]
    return pd.DataFrame(rows, columns=["checkpoint", "question", *_COLUMNS])


def bars_of(answer: Answer) -> list[tuple[Share, bool]]:
    """The figures of an answer, each with whether it is the control."""
    own = Share(answer.measure, answer.value, answer.ci_low, answer.ci_high, np.nan)
    control = Share(answer.control, answer.control_value, np.nan, np.nan, np.nan)
    bars = [(own, False), (control, True), *((share, False) for share in answer.others)]
    return [(share, is_control) for share, is_control in bars if pd.notna(share.value)]


def verdict_figure(answer: Answer) -> Figure:
    """A bar for each figure, from 0 to 1, under its label. A share's null is a grey bar within."""
    bars = bars_of(answer)
    figure, (axis,) = panels(size=(3.2, 0.12 + 0.36 * len(bars)))
    for row, (share, is_control) in enumerate(bars):
        axis.barh(row, 1, 0.32, color="#eef1f5")
        axis.barh(row, share.value, 0.32, color=GREY if is_control else BLUE)
        axis.barh(row + 0.22, share.null, 0.12, color=GREY)
        axis.plot([share.ci_low, share.ci_high], [row, row], "|-", color=ink(), lw=1, ms=5)
        axis.text(0, row - 0.24, literal(share.label, 36), va="bottom")
        axis.text(1, row - 0.24, f"{share.value:z.2f}", va="bottom", ha="right")
    axis.set(xlim=(-0.01, 1.01), ylim=(len(bars) - 0.65, -0.7))
    axis.set_axis_off()
    return figure


def in_words(table: pd.DataFrame) -> str:
    """For a terminal: under each model's name, a line a question, and the verdict's sentence."""
    lines = []
    for label, rows in table.groupby("checkpoint", sort=False):
        lines += ["", str(label)]
        for row in rows[rows["word"] != ""].itertuples():
            figures = [(row.measure, row.value), (row.control, row.control_value)]
            told = "; ".join(f"{name} {value:.2f}" for name, value in figures if pd.notna(value))
            lines.append(f"  {row.question:20} {row.word}" + (f" ({told})" if told else ""))
            lines += [f"  {'':20} {row.sentence}"] if row.sentence else []
    return "\n".join(lines)


@checked
def diagnosis_sentence(table: pd.DataFrame, *, name: str = "model") -> str:
    """Say in words where a model takes the graph from.

    Args:
        table: From :func:`diagnose`.
        name: What to call the model.

    Returns:
        A sentence with the verdict and the figures behind it.
    """
    return (walk_sentence if "exposures" in table else path_sentence)(table, name=name)

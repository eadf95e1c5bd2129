"""Coherence, as a figure and in a report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.coherence.measure import coherence
from wmprobe.views.findings import Findings, by_label, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import (
    GREY,
    Tables,
    drawing,
    draws,
    ink,
    legend,
    literal,
    panels,
    series_colours,
)
from wmprobe.views.wording import percent


@draws("test value untrained unbuilt")
@drawing
def draw_coherence(tables: Tables) -> Figure:
    """A bar a test and model; a mark for the same model untrained."""
    figure, (axis,) = panels(size=(6, 3.3))
    width = 0.8 / len(tables)
    for number, (model, table) in enumerate(tables.items()):
        figures = table[["value", "ci_low", "ci_high", "untrained"]].astype(float)
        value, places = figures["value"], np.arange(len(table)) - 0.4 + width * (number + 0.5)
        errors = [value - figures["ci_low"], figures["ci_high"] - value]
        colour = series_colours()[number % len(series_colours())]
        axis.bar(
            places, value, 0.9 * width, yerr=errors, color=colour, label=literal(model or "model")
        )
        label = None if number else "untrained"
        axis.plot(places, figures["untrained"], "x", color=ink(), label=label, clip_on=False)
        for place in places[value.isna()]:
            axis.text(place, 0.03, "no trials", rotation=90, ha="center", color=GREY, size="small")
    tests = [test.replace("_", " ") for test in table["test"]]
    axis.set_xticks(range(len(table)), tests, fontsize="small", rotation=25, ha="right")
    axis.set(ylim=(0, 1.02), xlim=(-0.5, len(table) - 0.5), ylabel="score")
    legend([axis])
    return figure


def _blocks(found: Sequence[Findings]) -> list[Block]:
    if not (scores := by_label(found, "coherence")):
        return []
    caption = (
        "Does the model behave as if it held one graph? Next token: its top move is legal. "
        "Compression: two ways into one state have the same continuations. Distinction: two states "
        "differ in the model just where they differ in the graph. Detour: forced onto another "
        "legal edge, it still arrives. An exact solver scores 1 on each. A model that accepts "
        "every token, as an untrained one may, passes compression and fails distinction."
    )
    rows = pd.concat(scores, names=["model"]).reset_index(level=0)
    return [Picture(draw_coherence(scores), caption), Table(rows, "Coherence, with its trials")]


TRIALS = 500


_CONTEXT_TOKENS = 4000
"""In-context trials times the length of a sequence, which is what they cost."""


def _coherence(subject: Subject, *, seed: int) -> pd.DataFrame:
    if not subject.in_context:
        return coherence(subject, trials=TRIALS, width=8, seed=seed)
    trials = max(10, _CONTEXT_TOKENS // subject.task_data.longest_sequence)
    return coherence(subject, trials=trials, width=2, seed=seed)


def sentences(found: Sequence[Findings]) -> list[str]:
    """Of the models that must hold the graph in their weights."""
    found, text = [own for own in found if not own.subject.in_context], []
    for own in having(found, "coherence"):
        if len(measured := own.tables["coherence"].dropna(subset="value")):
            row = measured.loc[measured["value"].idxmin()]
            text.append(
                f"The weakest test of coherence for the {own.words} is "
                f"{row.test.replace('_', ' ')}, at {percent(row.value, row.ci_low, row.ci_high)}; "
                "an exact solver scores 100%."
            )
    return text


ANALYSIS = Analysis(
    name="coherence",
    tasks=PATH_TASKS,
    place=50,
    measures={"coherence": _coherence},
    sentences=sentences,
    sections=lambda found: [Section("Coherence", [*_blocks(found), *missing(found, "coherence")])],
)

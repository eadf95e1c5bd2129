"""Edits of an edge, as a figure and in a report."""

import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.editing.measure import edit
from wmprobe.views.findings import Findings, for_each
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import (
    BLUE,
    GREY,
    ORANGE,
    drawing,
    draws,
    ink,
    legend,
    panels,
)


@draws("method direction success neighbours_ci_low")
@drawing
def draw_edits(summary: pd.DataFrame) -> Figure:
    """Success and damage of each method, beside a random direction of equal norm."""
    figure, axes = panels(2, size=(3.5, 3.0))
    methods = list(summary["method"].unique())
    kinds = {"chosen": (BLUE, -0.2), "random": (ORANGE, 0.2), "logit": (GREY, 0.0)}
    words = {"chosen": "edit", "random": "random direction", "logit": "logit masking"}
    for direction, part in summary.groupby("direction", sort=False):
        colour, shift = kinds[direction]
        places = [methods.index(method) + shift for method in part["method"]]
        for axis, column, prefix, scale in (
            (axes[0], "success", "", 1),
            (axes[1], "neighbours_change", "neighbours_", 100),
        ):
            value, low, high = (
                scale * part[c] for c in (column, f"{prefix}ci_low", f"{prefix}ci_high")
            )
            label = None if prefix else words[direction]
            axis.bar(
                places, value, 0.38, yerr=[value - low, high - value], color=colour, label=label
            )
    axes[0].set(ylim=(0, 1.02), ylabel="right in the changed graph")
    low, high = axes[1].get_ylim()
    axes[1].set(ylim=(min(low, -6), max(high, 2)), ylabel="neighbouring edges, points")
    axes[1].axhline(0, color=ink(), linewidth=0.8)
    for axis in axes:
        axis.set_xticks(range(len(methods)), methods)
    legend(axes)
    return figure


def _blocks(own: Findings) -> list[Block]:
    table = own.tables["editing"]
    caption = (
        f"Each of {table['edges'].iloc[0]} edges is dropped from the {own.words} in turn. Left: "
        "queries that used it and now get a right answer without it. Right: the change of accuracy "
        "on neighbouring edges. Masking the logit needs no graph inside the model."
    )
    return [Picture(draw_edits(table), caption), Table(table, "Edits by method")]


EDITS = 12


def _editing(subject: Subject, *, seed: int) -> pd.DataFrame:
    return edit(subject, EDITS, seed=seed).summary


ANALYSIS = Analysis(
    name="editing",
    tasks=PATH_TASKS,
    place=130,
    measures={"editing": _editing},
    sections=lambda found: [Section("Editing an edge", for_each(found, "editing", _blocks))],
    in_job=False,
)

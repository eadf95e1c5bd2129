"""Curves over a run's checkpoints, as a figure and in a report."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.errors import NotApplicableError
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.reporting.emergence import emergence
from wmprobe.views.findings import Findings, having
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import (
    drawing,
    draws,
    literal,
    panels,
)


@draws("step measure series")
@drawing
def draw_emergence(table: pd.DataFrame) -> Figure:
    """A panel a measure, a line a series, against training steps. Controls are dotted."""
    measures = list(table.groupby("measure", sort=False))
    figure, axes = panels(2, count=len(measures), size=(3.5, 3.6))
    first = max(1, table.loc[table["step"] > 0, "step"].min()) if len(table) else 1
    for axis, (measure, part) in zip(axes, measures, strict=False):
        for series, line in part.groupby("series", sort=False):
            label = literal(series, 28).replace("_", " ")
            (drawn,) = axis.plot(line["step"], line["value"], ".-", label=label)
            colour = drawn.get_color()
            axis.fill_between(
                line["step"], line["ci_low"], line["ci_high"], color=colour, alpha=0.15
            )
            axis.plot(line["step"], line["control"], ":", color=colour)
        axis.set_xscale("symlog", linthresh=first, linscale=0.5)
        axis.set(xlabel="step", title=literal(measure, 32), xlim=(0, None))
        axis.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.2),
            ncols=2,
            frameon=False,
            fontsize="x-small",
        )
    return figure


def training_sections(found: Sequence[Findings]) -> list[Section]:
    caption = (
        "Each measure at each checkpoint of the run, with 95% intervals. A dotted line is the best "
        "control of the series in its colour."
    )
    blocks: list[Block] = []
    for own in having(found, "emergence"):
        table = own.tables["emergence"]
        drawn = draw_emergence(table.dropna(subset="value"))
        blocks += [own.heading, Picture(drawn, caption), Table(table, "Measures by step")]
    return [Section("Over the course of training", blocks)]


ANALYSIS = Analysis(
    name="training",
    tasks=PATH_TASKS,
    place=1000,
    measures={"emergence": emergence},
    sections=training_sections,
)


def among(subjects: Sequence[Subject]) -> Analysis:
    """The analysis for subjects of which some may be checkpoints of one run."""

    def curves(subject: Subject, *, seed: int) -> pd.DataFrame:
        run = getattr(subject, "run", None)
        own = [s for s in subjects if run and s.step is not None and getattr(s, "run", None) == run]
        if len({each.step for each in own}) < 2 or subject not in own:
            return emergence(subject, seed=seed)
        if subject is not max(own, key=lambda each: each.step or 0):
            raise NotApplicableError("Its run's curves stand with the run's last checkpoint.")
        return emergence(own, seed=seed)

    return replace(ANALYSIS, measures={"emergence": curves})

"""Curves over a run's checkpoints, as a figure and in a report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import offset_copy

from wmprobe.analysis import Analysis
from wmprobe.errors import NotApplicableError
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.reporting.emergence import emergence
from wmprobe.views.findings import Findings, having
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import drawing, draws, ink, literal, panels

_MOST_SERIES = 7


@draws("step measure series")
@drawing
def draw_emergence(table: pd.DataFrame) -> Figure:
    """A panel a measure, a line a series, against training steps. Controls are dotted.

    A band is the 95% interval of one run, or the range of several about their mean.
    """
    table = table.dropna(subset="value")
    if table["model"].nunique() > 1:
        table = table.assign(series=table["model"] + ": " + table["series"])
    measures = list(table.groupby("measure", sort=False))
    figure, axes = panels(3, count=len(measures), size=(3.3, 3.3))
    for axis, (measure, part) in zip(axes, measures, strict=False):
        _panel(axis, part, literal(measure, 32).replace("_", " "))
    return figure


def _panel(axis: Axes, table: pd.DataFrame, title: str) -> None:
    """Of many series, those that end furthest from zero are drawn."""
    ends = table.sort_values("step").groupby("series")["value"].last().abs()
    shown = table[table["series"].isin(ends.nlargest(_MOST_SERIES).index)]
    keys = {}
    for series, rows in shown.groupby("series", sort=False):
        values, controls = (_by_run(rows, column) for column in ("value", "control"))
        (line,) = axis.plot(values.mean(axis=1), ".-")
        band = values.min(axis=1), values.max(axis=1)
        if values.shape[1] == 1:
            band = tuple(rows.sort_values("step")[end] for end in ("ci_low", "ci_high"))
        axis.fill_between(values.index, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        axis.plot(controls.mean(axis=1), ":", color=line.get_color())
        keys[literal(series, 36).replace("_", " ")] = line
    if len(names := shown["control_name"].dropna().unique()):
        label = " or ".join(names) if len(names) <= 2 else "best"
        keys[f"control: {literal(label, 28)}"] = Line2D([], [], color=ink(), linestyle=":")
    runs = table.groupby("model")["run"].nunique().max()
    if runs > 1 or shown["ci_low"].notna().any():
        band_name = f"range of {runs} runs" if runs > 1 else "95% interval"
        keys[band_name] = Line2D([], [], color=ink(), alpha=0.2, linewidth=7)
    _step_axis(axis, np.unique(table["step"]))
    if shown["value"].between(0, 1).all() and shown["value"].max() > 0.2:
        axis.set_ylim(-0.03, 1.03)
    cut = f" ({_MOST_SERIES} of {len(ends)})" if len(ends) > _MOST_SERIES else ""
    axis.set(xlabel="training step", title=title + cut)
    figure: Any = axis.figure
    below = offset_copy(axis.transAxes, figure, y=-3 * rcParams["font.size"], units="points")
    place: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": below,
    }
    axis.legend(keys.values(), keys, **place, frameon=False, fontsize="x-small")


def _by_run(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """``[step, run]``, over the steps that all runs span. Their snapshots need not coincide."""
    wide = rows.pivot(index="step", columns="run", values=column).astype(float)
    return wide.interpolate(method="index", limit_area="inside").dropna()


def _step_axis(axis: Axes, steps: np.ndarray) -> None:
    """Logarithmic where the snapshots are, with step 0 set apart from the first."""
    first, last = steps[steps > 0].min(initial=steps[-1] or 1), steps[-1]
    axis.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    if last > max(10, 2 * len(steps)) * first:
        powers = 10 ** np.arange(np.ceil(np.log10(first)), np.log10(last) + 1e-9)
        axis.set_xscale("symlog", linthresh=first, linscale=0.2 * np.log10(last / first))
        axis.set_xticks([0, *powers[:: 1 + len(powers) // 5]])
    axis.xaxis.set_major_formatter(EngFormatter(sep=""))
    axis.set_xlim(left=0)


def training_sections(found: Sequence[Findings]) -> list[Section]:
    caption = (
        "Each measure at each checkpoint of the run, with 95% intervals. A dotted line is the best "
        "control of the series in its colour."
    )
    blocks: list[Block] = []
    for own in having(found, "emergence"):
        table = own.tables["emergence"]
        drawn = draw_emergence(table)
        blocks += [own.heading, Picture(drawn, caption), Table(table, "Measures by step")]
    return [Section("Over the course of training", blocks)]


ANALYSIS = Analysis(
    name="training",
    tasks=(*PATH_TASKS, "walk", "moves"),
    place=1000,
    measures={"emergence": emergence},
    sections=training_sections,
    method=2,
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

"""Figures of reading against recalling, by the number of training graphs and by training step."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmprobe.views.style import (
    BLUE,
    GREY,
    ORANGE,
    drawing,
    legend,
    panels,
)

TESTS = {"reads": BLUE, "recalls": ORANGE}
_MOST_COLUMNS = 5


@drawing
def draw_by_graphs(final: pd.DataFrame) -> Figure:
    figure, (axis,) = panels(size=(6, 3.6))
    _curves(axis, final, "graphs")
    counts = sorted(set(final["graphs"]))
    axis.set_xticks(counts, [f"{count:,}" for count in counts])
    axis.minorticks_off()
    axis.set(xlabel="training graphs", ylabel="the top token is legal")
    axis.legend(frameon=False)
    return figure


@drawing
def draw_by_steps(curves: pd.DataFrame) -> Figure:
    groups = list(curves[curves["step"] > 0].groupby("graphs"))
    figure, axes = panels(_MOST_COLUMNS, count=len(groups), size=(2.3, 2.8), sharey=True)
    for axis, (count, rows) in zip(axes, groups, strict=False):
        _curves(axis, rows, "step")
        axis.set(title=f"{count:,} graphs", xlabel="training step")
    axes[0].set_ylabel("the top token is legal")
    legend(axes)
    return figure


def _curves(axis: Axes, table: pd.DataFrame, x: str) -> None:
    for test, colour in TESTS.items():
        rows = table[table["test"] == test]
        axis.plot(rows[x], rows["value"], "o-", color=colour, label=test, markersize=4)
        axis.fill_between(rows[x], rows["lowest"], rows["highest"], color=colour, alpha=0.2, lw=0)
    axis.axhline(table["chance"].mean(), color=GREY, linestyle=":", label="chance")
    axis.set(xscale="log", ylim=(0, 1.03))

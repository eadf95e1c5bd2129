"""Grids of small plots for the studies of path models: means over seeds, beside baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from wmprobe.views.labels import distinct_labels
from wmprobe.views.style import BLUE, GREY, ORANGE, literal, panels

_COLOURS = {"in-context": BLUE, "zero-shot": ORANGE}
_DODGE = {"in-context": -1, "zero-shot": 1}
_BASELINES = {
    "oracle_missing_rate": ("a perfect solver", "--", "_"),
    "best_walker": ("the best walker with no model", ":", "+"),
    "lens": ("its own answer (lens)", ":", "x"),
    "blind_control": ("control", "--", "_"),
    "native_accuracy": ("trained on that graph", "--", "_"),
    "train": ("training", "--", ""),
}
_AXES = {
    "accuracy": "accuracy",
    "invented_rate": "invented share of walked edges",
    "missing_rate": "missing share of edges",
    "validation": "validation loss",
    "length": "path length",
    "asked_on": "asked on",
}


@dataclass(frozen=True)
class Panel:
    """``rows`` have the columns ``mode``, ``measure``, ``mean``, ``ci_low``, ``ci_high`` and x."""

    title: str
    rows: pd.DataFrame
    measure: str
    baselines: Sequence[str] = ()


def draw_grid(grid: Mapping[str, Sequence[Panel]], *, x: str) -> Figure:
    """A row of panels under each name. Panels of one measure share their scale."""
    columns = max(map(len, grid.values()))
    figure, axes = panels(columns, len(grid), size=(max(3.3, 6.6 / columns), 2.8))
    scales: dict[str, list[Axes]] = {}
    for row, (name, members) in zip(axes.reshape(-1, columns), grid.items(), strict=True):
        for axis, panel in zip(row, members, strict=True):
            _draw(axis, panel, x)
            axis.set_title(f"{name}: {literal(panel.title, 30)}", fontsize=10)
            scales.setdefault(panel.measure, []).append(axis)
    for measure, alike in scales.items():
        top = max(0.05, *(axis.dataLim.y1 for axis in alike))
        top = 1.0 if measure == "accuracy" else top
        for axis in alike:
            axis.set_ylim(-0.03 * top, 1.04 * top)
    _legend(figure, columns)
    return figure


def _draw(axis: Axes, panel: Panel, x: str) -> None:
    axis.set_xlabel(_AXES.get(x, x), fontsize=9)
    axis.set_ylabel(_AXES[panel.measure], fontsize=9)
    if not (panel.rows["measure"] == panel.measure).any():
        axis.text(0.5, 0.5, "no result", ha="center", color=GREY, transform=axis.transAxes)
        axis.set_xticks([])
        return
    joined = x != "asked_on"
    rows = panel.rows.assign(place=_places(axis, panel.rows[x], x)).sort_values("place")
    spread = np.ptp(rows["place"]) or 1
    for mode, own in rows.groupby("mode"):
        colour, side = _COLOURS[str(mode)], _DODGE[str(mode)] * (rows["mode"].nunique() - 1)
        shift = side * (0.012 * spread if joined else 0.12) * (x != "nodes")
        _with_intervals(
            axis, own[own["measure"] == panel.measure], shift, colour, str(mode), joined
        )
        for name in panel.baselines:
            label, dashes, marker = _BASELINES[name]
            # With no line through it, a plus would read as an interval.
            marker = marker if joined else marker.replace("+", "x")
            if len(base := own[own["measure"] == name]):
                axis.plot(
                    base["place"] + shift,
                    base["mean"],
                    ls=dashes if joined else "",
                    marker=marker,
                    ms=12 if marker == "_" and not joined else 7,
                    lw=1,
                    color=colour,
                    label=f"{mode}: {label}",
                )


def _places(axis: Axes, values: pd.Series, x: str) -> np.ndarray:
    """Where each row stands on the x axis, whose ticks this sets."""
    if x == "asked_on":
        places, names = pd.factorize(values)
        axis.set_xticks(range(len(names)), list(distinct_labels(names, 10).values()))
        axis.set_xlim(-0.5, len(names) - 0.5)
        return places
    if x == "nodes":
        axis.set_xscale("log")
        axis.set_xticks(sizes := sorted(set(values)), [str(size) for size in sizes])
        axis.xaxis.set_minor_locator(NullLocator())
    else:
        axis.xaxis.set_major_locator(
            MaxNLocator(4 if x == "step" else 6, integer=True, min_n_ticks=1)
        )
    return values.to_numpy(dtype=float)


def _with_intervals(
    axis: Axes, rows: pd.DataFrame, shift: float, colour: str, label: str, joined: bool
) -> None:
    """Student's interval can pass what a figure can be; the bar stops there."""
    if rows.empty:
        return
    most = None if (rows["measure"] == "validation").any() else 1
    mean, low, high = (rows[c].astype(float).clip(0, most) for c in ("mean", "ci_low", "ci_high"))
    axis.errorbar(
        rows["place"] + shift,
        mean,
        yerr=[mean - low, high - mean],
        fmt="o-" if joined else "o",
        ms=3.5,
        capsize=2,
        elinewidth=0.8,
        color=colour,
        label=label,
    )


def _legend(figure: Figure, columns: int) -> None:
    entries = {
        label: handle
        for axis in figure.axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    if labels := sorted(entries):
        figure.legend(
            [entries[label] for label in labels],
            labels,
            loc="outside lower center",
            ncols=max(2, columns),
            frameon=False,
            fontsize=9,
        )

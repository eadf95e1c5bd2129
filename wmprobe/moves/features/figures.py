"""Probes and edits of a world's features, as figures."""

import re
from collections.abc import Iterable
from math import isqrt

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wmprobe.views.results import error_line
from wmprobe.views.style import BLUE, GREEN, GREY, ORANGE, drawing, draws, legend, literal, panels

_CONTROLS = {
    "surface": (GREEN, "--", "from the moves (no model)"),
    "legal_moves": (ORANGE, ":", "from the legal moves (no model)"),
    "untrained": (GREY, ":", "untrained"),
}
_DIRECTIONS = {
    "chosen": (BLUE, "edit"),
    "random": (ORANGE, "random direction"),
    "none": (GREY, "no edit"),
}
_MOST_BARS, _WIDEST_WRITTEN_BOARD = 24, 8


def board_of(names: Iterable[str]) -> pd.DataFrame | None:
    """The features' names in rows and columns, if some fill a rectangle: ``a1``, ``(0, 2)``, or the
    numbers of a square's cells."""
    names = list(names)
    numbered = [name for name in names if re.fullmatch(r"(?i)(cell|square)?[ _]?\d+", name)]
    side = isqrt(len(numbered))
    if side > 2 and side**2 == len(numbered):
        numbered.sort(key=lambda name: int(re.sub(r"\D", "", name)))
        return pd.DataFrame(np.reshape(numbered, (side, side)))
    places = []
    for name in names:
        if square := re.fullmatch(r"([A-Za-z])(\d+)", name):
            places.append((int(square[2]), square[1], name))
        elif pair := re.fullmatch(r"\D*(\d+)\D+(\d+)\D*", name):
            places.append((int(pair[1]), f"{int(pair[2]):3}", name))
    squares = pd.DataFrame(places, columns=["row", "column", "name"])
    rows, columns = squares["row"].nunique(), squares["column"].nunique()
    if (
        min(rows, columns) < 2
        or rows * columns != len(squares)
        or squares.duplicated(["row", "column"]).any()
    ):
        return None
    return squares.pivot(index="row", columns="column", values="name")


@draws("layer feature accuracy untrained surface")
@drawing
def draw_feature_probes(table: pd.DataFrame) -> Figure:
    """The mean over features by layer; then each feature at the best layer, beside the control
    that needs no model. Features that form a board are drawn as one."""
    means = table.groupby(["site", "layer"])[["accuracy", *_CONTROLS]].mean()
    site, layer = means["accuracy"].idxmax()
    best = table[(table["site"] == site) & (table["layer"] == layer)].set_index("feature")
    board = board_of(best.index.astype(str))
    best.index = best.index.astype(str)
    figure, axes = panels(2 if board is None else 3, size=(3.2, 3.3))
    rows = means.loc[site]
    axes[0].plot(rows.index, rows["accuracy"], "o-", color=BLUE, label="probe")
    for column, (colour, style, label) in _CONTROLS.items():
        axes[0].plot(rows.index, rows[column], style, marker=".", color=colour, label=label)
    axes[0].set(title="mean of all features", xlabel="layer", ylabel="accuracy", ylim=(0, 1.04))
    axes[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    if board is None:
        _draw_bars(axes[1], best, f"layer {layer}")
    else:
        least = best[["accuracy", "surface"]].min(axis=None)
        _draw_board(axes[1], board, best["accuracy"], f"probe, layer {layer} (%)", least)
        _draw_board(axes[2], board, best["surface"], "from the moves (%)", least)
    legend(axes[:1])
    return figure


def _draw_bars(axis: Axes, rows: pd.DataFrame, title: str) -> None:
    if len(rows) > _MOST_BARS:
        title += f": {_MOST_BARS} of {len(rows)}, evenly by rank"
        ranks = np.linspace(0, len(rows) - 1, _MOST_BARS).round().astype(int)
        rows = rows.sort_values("accuracy", ascending=False).iloc[ranks]
    places = np.arange(len(rows))
    axis.barh(places, rows["accuracy"], color=BLUE, alpha=0.5)
    axis.hlines(places, rows["ci_low"], rows["ci_high"], color=BLUE)
    axis.plot(rows["surface"], places, "|", color=GREEN, markersize=12, markeredgewidth=2)
    axis.set_yticks(places, [literal(name[:20]) for name in rows.index])
    axis.set(title=title, xlabel="accuracy", xlim=(0, 1.04), ylim=(len(rows) - 0.5, -0.5))


def _draw_board(
    axis: Axes, board: pd.DataFrame, values: pd.Series, title: str, least: float
) -> None:
    cells, least = board.map(values.get).to_numpy(float), min(least, 0.5)
    image = axis.imshow(cells, cmap="Blues", vmin=least, vmax=1)
    if max(cells.shape) <= _WIDEST_WRITTEN_BOARD:
        for (row, column), value in np.ndenumerate(cells):
            colour = "white" if value > (1 + least) / 2 else "black"
            axis.text(
                column,
                row,
                f"{100 * value:.0f}",
                ha="center",
                va="center",
                color=colour,
                fontsize=7,
            )
    else:
        axis.figure.colorbar(
            image, ax=axis, shrink=0.6, format=lambda value, _: f"{100 * value:.0f}"
        )
    every = 1 + max(cells.shape) // 11
    axis.set_xticks(
        range(0, cells.shape[1], every), [str(name).strip() for name in board.columns[::every]]
    )
    axis.set_yticks(range(0, cells.shape[0], every), list(map(str, board.index[::every])))
    axis.set_title(title)
    axis.grid(False)


@draws("layer direction success errors features_changed")
@drawing
def draw_feature_edits(table: pd.DataFrame) -> Figure:
    """By layer: how often the changed moves follow the edit, and how many moves are then wrong."""
    figure, (left, right) = panels(2, size=(4.2, 3.3))
    for direction, (colour, label) in _DIRECTIONS.items():
        rows = table[table["direction"] == direction]
        error_line(left, rows["layer"], rows, "success", color=colour, label=label)
        right.plot(rows["layer"], rows["errors"], "o-", color=colour)
    left.set(title="the changed moves follow", ylabel="share of cases", ylim=(-0.04, 1.04))
    right.set(title="wrong moves in the changed state", ylabel="moves", ylim=(0, None))
    for axis in (left, right):
        axis.set_xlabel("edited after layer")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend([left])
    return figure

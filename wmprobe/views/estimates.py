"""Figures that suit the tables of many analyses."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.errors import UserError
from wmprobe.views.style import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    RED,
    drawing,
    draws,
    ink,
    legend,
    literal,
    panels,
)

CONTROLS = (
    *("untrained", "shuffled", "surface", "random", "nothing", "chance", "baseline", "control"),
    *("uniform", "majority", "edge_count", "copy", "best_walker", "blind_walker", "counter"),
    *("recency", "frequency", "walked_paths", "best_rule", "best_control", "lens", "last_three"),
)
"""Columns that hold a control of a table's estimate, on its scale."""
MOST_ROWS = 30
_COUNTS = {"queries", "questions", "replies", "trials", "pairs", "cases", "walks", "examples"}
_COUNTS |= {"steps", "prompts", "connections"}


@draws("test value baseline trials exposures")
@drawing
def draw_estimates(table: pd.DataFrame) -> Figure:
    """Any table with ``ci_low`` and ``ci_high``: a point a row with its interval, and its controls.

    The estimate is the column before ``ci_low``, and the columns before that name the rows.
    """
    if "ci_low" not in table or table.empty:
        raise UserError("There is nothing to draw: the table has no estimates with intervals.")
    *before, column = table.columns[: list(table).index("ci_low")]
    shown = table.head(MOST_ROWS)
    value, low, high = (shown[c].astype(float) for c in (column, "ci_low", "ci_high"))
    figure, (axis,) = panels(size=(5.5, 1.3 + 0.24 * len(shown)))
    places = np.arange(len(shown))
    axis.hlines(places, low, high, color=BLUE)
    axis.plot(value, places, "o", color=BLUE, label=column.replace("_", " "))
    controls = [c for c in CONTROLS if c in shown and c != column and shown[c].notna().any()]
    looks = zip(cycle("x+|1"), cycle([ORANGE, GREEN, ink(), PURPLE, RED]))
    for control, (marker, colour) in zip(controls, looks, strict=False):
        label = control.replace("_", " ")
        axis.plot(shown[control].astype(float), places, marker, color=colour, label=label)
    axis.set_yticks(places, _row_names(shown[before]), fontsize="small")
    axis.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"{column.replace('_', ' ')}, 95% interval")
    axis.grid(axis="y", alpha=0.2)
    if len(shown) < len(table):
        axis.set_title(f"The first {len(shown)} of {len(table):,} rows", fontsize="medium")
    if controls:
        legend([axis])
    return figure


def _row_names(keys: pd.DataFrame) -> list[str]:
    """From the columns that tell rows apart. A bare number is given its column's name."""
    useful = [c for c in keys if c not in _COUNTS and not pd.api.types.is_float_dtype(keys[c])]
    useful = [c for c in useful if keys[c].astype(str).nunique(dropna=False) > 1] or useful[:1]

    def word(column: str, cell: object) -> str:
        if pd.api.types.is_scalar(cell) and pd.isna(cell):
            return "all layers" if column == "layer" else ""
        return (cell if isinstance(cell, str) else f"{column} {cell}").replace("_", " ")

    rows = ([word(c, keys[c].iloc[row]) for c in useful] for row in range(len(keys)))
    return [literal(", ".join(filter(None, row)), 40) for row in rows]


@draws("writer reader span score")
@drawing
def draw_connection_scores(table: pd.DataFrame) -> Figure:
    """From ``score_connections``: the largest scores."""
    shown = table.loc[table["score"].abs().nlargest(20).index]
    figure, (axis,) = panels(size=(5.5, 1.1 + 0.2 * len(shown)))
    places = np.arange(len(shown))
    axis.barh(places, shown["score"], color=np.where(shown["score"] < 0, RED, BLUE))
    names = [f"{r.writer} → {r.reader} at {literal(r.span, 16)}" for r in shown.itertuples()]
    axis.set_yticks(places, names, fontsize="small")
    axis.set(ylim=(len(shown) - 0.4, -0.6), xlabel="score")
    axis.set_title(f"The largest {len(shown)} of {len(table):,}", fontsize="medium")
    return figure

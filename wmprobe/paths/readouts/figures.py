"""Figures of the graph as it is read out of a model."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wmprobe.views.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    drawing,
    draws,
    ink,
    legend,
    panels,
)

_STATUS_COLOURS = {"missing": GREY, "invented": RED, "recovered": BLUE}
_CONTROLS = {
    "untrained": (ORANGE, "o"),
    "shuffled": (PURPLE, "x"),
    "degree": (RED, "+"),
    "link_prediction": (GREEN, "D"),
    "lens": (PURPLE, "s"),
    "exact_solver": (None, "|"),
    "direct": (None, "v"),
    "bigram": (None, "*"),
}


def readout_name(row: pd.Series) -> str:
    if row.readout in ("generations", "logits"):
        return row.readout
    return f"{row.readout}, " + ("embedding" if row.layer < 0 else f"layer {row.layer}")


@draws("Readouts", "table", "edges")
@drawing
def draw_adjacency(table: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    """The matrices from generations, the probe and the weights, each at its deepest layer."""
    deepest = table.drop_duplicates("readout", keep="last")
    three = deepest[deepest["readout"].isin(["generations", "probe", "weights"])]
    shown = deepest if three.empty else three
    figure, axes = panels(len(shown), size=(3.5, 3.2), sharey=True)
    for axis, (_, row) in zip(axes, shown.iterrows(), strict=True):
        own = edges[(edges["readout"] == row.readout) & (edges["layer"] == row.layer)]
        side = max(1.2, 0.8 * 72 * min(axis.bbox.size) / axis.figure.dpi / row.nodes)
        for status, colour in _STATUS_COLOURS.items():
            cells = own[own["status"] == status]
            axis.scatter(cells["column"], cells["row"], side**2, colour, marker="s", linewidths=0)
        precision = "n/a" if pd.isna(row.precision) else f"{row.precision:.2f}"
        axis.set_title(
            f"{readout_name(row)}\nprecision {precision}, recall {row.recall:.2f}",
            fontsize="medium",
        )
        axis.set(xlim=(-1, row.nodes), ylim=(row.nodes, -1), xticks=[], yticks=[], aspect="equal")
        axis.set_xlabel("target")
        axis.spines[["top", "right"]].set_visible(True)
    axes[0].set_ylabel("source")
    keys = [Line2D([], [], color=c, marker="s", linestyle="") for c in _STATUS_COLOURS.values()]
    legend(axes, dict(zip(_STATUS_COLOURS, keys, strict=True)))
    return figure


@draws("readout auroc internal")
@drawing
def draw_readout_scores(table: pd.DataFrame) -> Figure:
    """AUROC against matched non-edges, a bar a read-out, with its controls as marks."""
    figure, (axis,) = panels(size=(6.5, 1.5 + 0.36 * len(table)))
    places = np.arange(len(table))
    errors = [table["auroc"] - table["ci_low"], table["ci_high"] - table["auroc"]]
    colours = [BLUE if internal else GREY for internal in table["internal"]]
    axis.barh(places, table["auroc"], 0.6, xerr=errors, color=colours, alpha=0.6)
    for control, (colour, marker) in _CONTROLS.items():
        if control in table and table[control].notna().any():
            label = control.replace("_", " ")
            axis.plot(table[control], places, marker, color=colour or ink(), label=label)
    axis.set_yticks(places, [readout_name(row) for _, row in table.iterrows()])
    axis.set(xlim=(0, 1), xlabel="AUROC, edges against matched non-edges")
    axis.invert_yaxis()
    legend([axis])
    return figure

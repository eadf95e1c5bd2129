"""The figure of the read-out and the edit at each layer."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmprobe.views.results import band
from wmprobe.views.style import BLUE, GREY, ORANGE, Tables, drawing, draws, legend, literal, panels

_MOST_TICKS = 9


@draws("source layer accuracy moved")
@drawing
def draw_holding(tables: Tables) -> Figure:
    """From ``locate_graph``: a panel a model and source of edges."""
    parts = [
        (f"{literal(name, 24)}: {source}" if name else source, part)
        for name, table in tables.items()
        for source, part in table.groupby("source", sort=False)
    ]
    figure, axes = panels(min(len(parts), 2), count=len(parts), size=(3.4, 2.5), sharey=True)
    for axis, (title, part) in zip(axes, parts, strict=True):
        _panel(axis, part)
        axis.set(title=title, xlabel="after layer", ylim=(-0.04, 1.04))
    legend(axes)
    return figure


def _panel(axis: Axes, part: pd.DataFrame) -> None:
    layers, listed = part["layer"], part["source"].iloc[0] == "context"
    controls = part[["untrained", "surface", "lens"] if listed else ["untrained"]].astype(float)
    moved = part[["moved", "moved_low", "moved_high"]]
    moved = moved.set_axis(["accuracy", "ci_low", "ci_high"], axis=1)
    band(axis, layers, part, "", BLUE, "edges read right")
    band(axis, layers, moved, "", ORANGE, "answers moved by an edit")
    axis.plot(layers, controls.assign(chance=0.5).max(axis=1), ".--", lw=1, color=BLUE)
    axis.plot(layers, part["moved_control"], ".--", lw=1, color=ORANGE)
    for layer in layers[part["chosen"].astype(bool)]:
        axis.axvspan(layer - 0.2, layer + 0.2, color=GREY, alpha=0.25, linewidth=0)
    words = {} if listed else {layers.min(): "input", layers.max(): "output"}
    ticks = layers[:: 1 + len(layers) // _MOST_TICKS]
    axis.set_xticks(ticks, [words.get(layer, layer) for layer in ticks])

"""Patching and attention of a pretrained model on graph questions, layer by layer."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wmprobe.views.style import (
    COLOURS,
    GREY,
    drawing,
    legend,
    panels,
)

TRACES_CAPTION = (
    "Patching: the logits restored by copying each role's residual stream from the clean prompt. "
    "The dashed line is the whole gap, and the grey band is how far a mere reordering of the edges "
    "moves the answer. Restoring the changed tokens at layer 0 restores everything in any model. "
    "Attention: what the last token gives each role, as a multiple of an even spread."
)


@drawing
def plot_traces(patching: pd.DataFrame, attention: pd.DataFrame) -> Figure:
    """A panel for each kind of change, and one for attention."""
    changes = list(patching.groupby("change", sort=False))
    figure, axes = panels(len(changes) + 1, size=(3.3, 3.4))
    roles = list(dict.fromkeys([*patching.role, *attention.role]))
    for axis, (change, rows) in zip(axes, changes, strict=False):
        floor = rows.noise_floor.iloc[0]
        axis.axhspan(-floor, floor, color=GREY, alpha=0.2, linewidth=0)
        axis.axhline(rows.gap.iloc[0], color=GREY, linestyle="--")
        _draw_roles(axis, rows, roles, ("logits", "logits_ci_low", "logits_ci_high"))
        axis.set(title=f"one {change} changed", ylabel="logits restored")
    columns = ("attention", "ci_low", "ci_high")
    relative = attention.assign(**{name: attention[name] / attention.uniform for name in columns})
    axes[-1].axhline(1, color=GREY, linestyle="--")
    _draw_roles(axes[-1], relative, roles, columns)
    axes[-1].set(title="attention", ylabel="times an even spread", yscale="log")
    entries = {str(line.get_label()): line for axis in axes for line in axis.lines}
    legend(axes, {role.replace("_", " "): entries[role] for role in roles if role in entries})
    return figure


def _draw_roles(
    axis: Axes, rows: pd.DataFrame, roles: list[str], columns: tuple[str, str, str]
) -> None:
    for role, line in rows.groupby("role", sort=False):
        value, low, high = (line[name] for name in columns)
        colour = COLOURS[roles.index(str(role)) % len(COLOURS)]
        axis.plot(line.layer, value, marker="o", markersize=3, color=colour, label=role)
        axis.fill_between(line.layer, low, high, color=colour, alpha=0.15, linewidth=0)
    axis.set_xlabel("layer")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))

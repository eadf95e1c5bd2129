"""A circuit by layer and span, and what circuits of growing size keep."""

import textwrap
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, require_positive
from wmprobe.interp.circuits.naming import UNNAMED
from wmprobe.interp.circuits.result import ConnectionCircuit, stable_links
from wmprobe.interp.circuits.wiring import EMBED, LOGITS
from wmprobe.views.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    drawing,
    draws,
    ink,
    legend,
    literal,
    panels,
)

LINKS = 30
_INTO = {
    "q": ("into a query", GREEN),
    "k": ("into a key", ORANGE),
    "v": ("into a value", BLUE),
    "stream": ("into an MLP or the logits", GREY),
}
_SLOT, _ROW = 1.15, 0.72
"""Inches for one node."""


@drawing
@checked
def show_circuit(circuit: ConnectionCircuit, *, links: int = LINKS) -> Figure:
    """Draw a circuit's stable part, with layers upwards, spans across, and its heads named.

    Args:
        circuit: From ``circuit`` or ``circuit_model``.
        links: Only so many of the strongest are drawn, with any that join them up.

    Returns:
        A figure. A notebook shows it, and ``.savefig("circuit.svg")`` keeps it as a vector drawing.
    """
    return draw_connections(circuit.nodes, circuit.links, most=links)


@draws("ConnectionCircuit", "nodes", "links")
@drawing
def draw_connections(nodes: pd.DataFrame, links: pd.DataFrame, *, most: int = LINKS) -> Figure:
    """From a circuit's ``nodes`` and ``links``. Only the stable links are drawn."""
    require_positive(links=most)
    total, links = len(links), stable_links(links)
    if links.empty:
        raise NotApplicableError("No connection of this circuit is stable. Give it more pairs.")
    shown = _strongest(links, most)
    starts = list(zip(shown["writer"], shown["span"], strict=True))
    ends = list(zip(shown["component"], shown["component_span"], strict=True))
    nodes = nodes.set_index(["component", "span"], drop=False)
    nodes = nodes[nodes.index.isin(starts + ends)].reset_index(drop=True)
    nodes, borders, levels = _placed(nodes)
    size = max(5.5, 0.9 + _SLOT * borders[-1]), 1.2 + _ROW * len(levels)
    figure, (axis,) = panels(size=size, shrinks=False)
    _frame(axis, list(dict.fromkeys(nodes["span"])), borders, levels)
    boxes = {(node.component, node.span): _box(axis, node) for node in nodes.itertuples()}
    largest = shown["score"].abs().max() or 1.0
    for start, end, link in zip(starts, ends, shown.itertuples(), strict=True):
        strength = np.sqrt(abs(link.score) / largest)
        one, other = boxes[start].get_position(), boxes[end].get_position()
        # Lines between the same two nodes, or past a third, bend apart.
        rise = other[1] - one[1]
        past = (-1) ** one[1] * min(0.35, 1.2 / rise) if rise > 1 else 0
        bend = {"q": -0.2, "k": 0.2, "v": 0.07}.get(link.into, past)
        arrow = FancyArrowPatch(
            one,
            other,
            patchA=boxes[start].get_bbox_patch(),
            patchB=boxes[end].get_bbox_patch(),
            connectionstyle=f"arc3,rad={bend}",
            arrowstyle="-|>",
            mutation_scale=8,
            color=_INTO[link.into][1],
            linewidth=0.4 + 2.2 * strength,
            linestyle="-" if link.score >= 0 else (0, (2, 2)),
            alpha=0.35 + 0.55 * strength,
            zorder=2,
        )
        axis.add_patch(arrow)
    keys = [Line2D([], [], color=colour, label=label) for label, colour in _INTO.values()]
    keys.append(Line2D([], [], color=ink(), linestyle=(0, (2, 2)), label="against the answer"))
    legend([axis], {str(key.get_label()): key for key in keys})
    if len(shown) < total:
        title = f"{len(shown):,} of the {len(links):,} stable links; the circuit has {total:,}"
        axis.set_title(title, fontsize="small")
    return figure


def _strongest(links: pd.DataFrame, most: int) -> pd.DataFrame:
    """Those, and for each node that they leave without a way in or out, its strongest one."""
    links = links.sort_values("score", key=abs, ascending=False, kind="stable", ignore_index=True)
    starts = links["writer"] + " " + links["span"]
    ends = links["component"] + " " + links["component_span"]
    shown = links.index < most
    while True:
        nodes = {*starts[shown], *ends[shown]}
        wanted = [
            side.isin(nodes) & ~side.isin(side[shown]) & ~side.duplicated()
            for side in (starts, ends)
        ]
        if not (more := (wanted[0] | wanted[1]).to_numpy()).any():
            return links[shown][::-1]
        shown |= more


def _placed(nodes: pd.DataFrame) -> tuple[pd.DataFrame, list[int], list[str]]:
    """The nodes with ``x`` and ``y``, the borders between spans, and each row's label."""
    mlp = nodes["component"].str.endswith("MLP")
    height = 2 * nodes["layer"] + mlp
    names = ("layer " + nodes["layer"].astype(str)).mask(mlp, "")
    names = names.mask(nodes["component"].isin([EMBED, LOGITS]), "")
    levels = names.groupby(height).first()
    nodes = nodes.assign(y=levels.index.get_indexer(height))
    cell = nodes.groupby(["span", "y"], sort=False)["component"]
    crowd = cell.transform("size")
    widths = crowd.groupby(nodes["span"], sort=False).max()
    borders = list(accumulate(widths, initial=0))
    middles = dict(zip(widths.index, borders[:-1] + widths.to_numpy() / 2, strict=True))
    x = nodes["span"].map(middles) + cell.cumcount() - (crowd - 1) / 2
    return nodes.assign(x=x), borders, levels.tolist()


def _frame(axis: Axes, spans: list[str], borders: list[int], levels: list[str]) -> None:
    for left, right in zip(borders[::2], borders[1::2], strict=False):
        axis.axvspan(left, right, color="#f2f4f7", linewidth=0, zorder=0)
    labels = [textwrap.fill(literal(span, 36).replace("_", " "), 16) for span in spans]
    axis.set_xticks((np.array(borders[:-1]) + borders[1:]) / 2, labels, fontsize="small")
    axis.set_yticks(range(len(levels)), levels, fontsize="small")
    axis.set(xlim=(0, borders[-1]), ylim=(-0.5, len(levels) - 0.5))
    axis.tick_params(length=0)
    axis.spines[:].set_visible(False)


def _box(axis: Axes, node: Any) -> Text:
    named = pd.notna(node.does) and node.does != UNNAMED
    label = node.component
    if named:
        label += "\n" + textwrap.fill(literal(node.does, 54).replace("_", " "), 18)
    edge = "black" if pd.notna(node.head) else GREY
    box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": edge, "linewidth": 0.7}
    return axis.text(
        node.x,
        node.y,
        label,
        ha="center",
        va="center",
        fontsize="x-small",
        color="k",
        bbox=box,
        zorder=3,
    )


@draws("connections faithfulness without random")
@drawing
def draw_faithfulness(sizes: pd.DataFrame) -> Figure:
    """From a circuit's ``sizes``: the share of the gap kept, with its interval, by size."""
    figure, (axis,) = panels(size=(5.5, 2.9))
    sizes = sizes[sizes["connections"] > 0]
    for column, prefix, label, colour in (
        ("faithfulness", "", "the circuit alone", BLUE),
        ("without", "without_", "all but the circuit", RED),
        ("random", "random_", "a random circuit", GREY),
    ):
        low, high = (sizes[f"{prefix}ci_{end}"].astype(float) for end in ("low", "high"))
        axis.plot(sizes["connections"], sizes[column], "o-", color=colour, label=label, ms=3)
        axis.fill_between(sizes["connections"], low, high, color=colour, alpha=0.2, linewidth=0)
    for size in sizes.loc[sizes["chosen"], "connections"]:
        axis.axvline(size, color=ink(), linestyle=":", linewidth=1, label="chosen")
    axis.set(xscale="log", xlabel="connections", ylabel="share of the gap kept")
    legend([axis])
    return figure

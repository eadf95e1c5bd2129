"""A context drawn as a graph, with a number on each edge: attention, or a patch's effect."""

from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from wmprobe.errors import UserError
from wmprobe.graphs.source import Edge, Node
from wmprobe.views.labels import distinct_labels
from wmprobe.views.style import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    drawing,
    draws,
    literal,
    panels,
)

MOST_EDGES = 30
_PANEL = (3.5, 3.0)
_NOTED = 0.1
"""Smaller values are drawn but not written."""


@draws("step layer head source target attention")
@drawing
def draw_attention_steps(table: pd.DataFrame, head: tuple[int, int] | None = None) -> Figure:
    """From ``attention_by_edge``: a panel a step, for one head or the mean of all. Of a large
    context, the edges that get most attention are drawn."""
    if head is not None:
        table = table[(table["layer"] == head[0]) & (table["head"] == head[1])]
    if table.empty:
        raise UserError("There is no attention to draw: the table has no rows for this head.")
    steps = dict(list(table.groupby("step")))
    values = {step: _by_edge(part, "attention") for step, part in steps.items()}
    layout, edges = edge_layout(list(values.values()))
    figure, axes = _panels(len(steps))
    names = distinct_labels(layout, 14)
    for axis, (step, part) in zip(axes, steps.items(), strict=False):
        node, following = part[["node", "next_node"]].iloc[0]
        draw_edges(axis, layout, {edge: values[step][edge] for edge in edges}, node)
        here, there = (names.get(end) or literal(end, 14) for end in (node, following))
        said = "ends" if following is None else f"says {there}"
        axis.set_title(f"On {here}, {said}", fontsize="small")
    return figure


@draws("layer site role source target effect")
@drawing
def draw_edge_effects(table: pd.DataFrame) -> Figure:
    """From ``patch_edges``: a panel a layer (and head). The changed edge is dashed."""
    column = "effect" if table["effect"].notna().any() else "logits"
    scale = 1.0 if column == "effect" else max(table["logits"].abs().max(), 1e-9)
    parts = [part for _, part in table.groupby(["layer", "head"], dropna=False)]
    values = [_by_edge(part[part["role"] != "current_node"], column) for part in parts]
    (changed,) = _by_edge(table[table["role"] == "changed_edge"], column)
    layout, edges = edge_layout(values, keep=[changed])
    figure, axes = _panels(len(parts))
    for axis, part, own in zip(axes, parts, values, strict=False):
        here = part[part["role"] == "current_node"].iloc[0]
        draw_edges(
            axis, layout, {edge: own[edge] for edge in edges}, here["source"], [changed], scale
        )
        name = f"Layer {here['layer']}" + (
            "" if pd.isna(here["head"]) else f", head {here['head']}"
        )
        unit = "" if column == "effect" else " logits"
        axis.set_title(
            f"{name}: current node {round(here[column], 2) + 0:.2f}{unit}", fontsize="small"
        )
    return figure


def _by_edge(part: pd.DataFrame, column: str) -> dict[Edge, float]:
    found: dict[Edge, list[float]] = {}
    for source, target, value in zip(part["source"], part["target"], part[column], strict=True):
        found.setdefault((source, target), []).append(value)
    return {edge: float(np.mean(values)) for edge, values in found.items()}


def edge_layout(
    values: Sequence[Mapping[Edge, float]], keep: Sequence[Edge] = ()
) -> tuple[dict[Node, np.ndarray], list[Edge]]:
    """One layout for all panels. Parts that no edge joins are held a few steps apart."""
    ranked = sorted(values[0], key=lambda e: (e not in keep, -max(abs(own[e]) for own in values)))
    edges = [edge for edge in values[0] if edge in ranked[:MOST_EDGES]]
    graph = nx.Graph(edges)
    near = dict(nx.shortest_path_length(graph))
    distances = {u: {v: near[u].get(v, 3) for v in graph} for u in graph}
    return nx.kamada_kawai_layout(graph, dist=distances), edges


def _panels(count: int) -> tuple[Figure, np.ndarray]:
    figure, axes = panels(2, count=count, size=_PANEL)
    for axis in axes:
        axis.set_axis_off()
    return figure, axes


def draw_edges(
    axis: Axes,
    layout: Mapping[Node, np.ndarray],
    values: Mapping[Edge, float],
    current: Node,
    dashed: Sequence[Edge] = (),
    scale: float = 1.0,
) -> None:
    labels: dict[Node, Any] = {}
    names = distinct_labels(layout, 14)
    for node, (x, y) in layout.items():
        box = {"boxstyle": "round,pad=0.2", "lw": 0.5, "ec": GREY}
        box["fc"] = ORANGE if node == current else "white"
        labels[node] = axis.text(
            x,
            y,
            names[node],
            ha="center",
            va="center",
            fontsize="x-small",
            color="k",
            bbox=box,
            zorder=2,
        )
    for (u, v), value in values.items():
        strength = min(abs(value) / scale, 1)
        colour = GREY if strength < 0.02 else BLUE if value > 0 else RED
        start, end = layout[u], layout[v]
        bend = 0.2 if (v, u) in values else 0.0
        if u == v:
            start, end, bend = start + np.array([0.06, 0.07]), end + np.array([-0.06, 0.07]), 2.0
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=8,
            patchA=None if u == v else labels[u].get_bbox_patch(),
            patchB=None if u == v else labels[v].get_bbox_patch(),
            shrinkA=1,
            shrinkB=1,
            color=colour,
            linewidth=0.6 + 3 * strength,
            linestyle=(0, (2, 1)) if (u, v) in dashed else "-",
            zorder=3,
            in_layout=False,
        )
        axis.add_artist(arrow)
        if strength >= _NOTED:
            across = np.array([1, -1]) * (end - start)[::-1]
            x, y = (start + end) / 2 + across * (bend / 2 + 0.14 / max(np.hypot(*across), 1e-9))
            axis.text(
                x, y, f"{value:.2f}", color=colour, fontsize="x-small", ha="center", va="center"
            )
    axis.set(xlim=(-1.25, 1.25), ylim=(-1.15, 1.25))

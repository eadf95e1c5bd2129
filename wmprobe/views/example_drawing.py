"""A graph with one walk marked on it: the picture that a report opens on."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from wmprobe.graphs.source import Edge, Node
from wmprobe.views.graph_drawing import layout
from wmprobe.views.labels import distinct_labels
from wmprobe.views.style import BLUE, ORANGE, RED, drawing, ink, panels

_MOST_NODES = 150
_FAINT, _LISTED = "#d5d9e0", "#6b7585"


@drawing
def draw_example(
    graph: nx.Graph,
    walk: Sequence[Node],
    *,
    marked: Mapping[Node, str] = {},
    listed: Collection[Edge] = (),
) -> Figure:
    """The ``walk`` in blue, with any step that is no edge in red. ``marked`` nodes get their word,
    and ``listed`` edges are darker. Of a large graph, the part around the walk is drawn."""
    walk = [node for node in walk if node in graph]
    named = list(dict.fromkeys([*walk, *marked]))
    shown = _around(graph, [*named, *(node for edge in listed for node in edge)])
    nodes = list(shown)
    places = {nodes[number]: place for number, place in layout(shown).items()}
    figure, (axis,) = panels(size=(4.8, 3.3))
    for edges, colour, width in ((shown.edges(), _FAINT, 0.6), (listed, _LISTED, 1.0)):
        lines = [(places[u], places[v]) for u, v in edges]
        axis.add_collection(LineCollection(lines, colors=colour, linewidths=width))
    axis.scatter(*np.array(list(places.values())).T, s=9, color=_LISTED, linewidths=0, zorder=2)
    for u, v in pairwise(walk):
        colour = BLUE if graph.has_edge(u, v) else RED
        arrow = {"arrowstyle": "-|>", "color": colour, "lw": 2, "connectionstyle": "arc3,rad=0.12"}
        axis.annotate("", places[v], places[u], arrowprops=arrow, zorder=3)
    labels = distinct_labels(named, 16)
    # Labels stand in the margins, in the order of their nodes' heights, so that none overlap.
    by_x = sorted(named, key=lambda node: places[node][0])
    for side, own in enumerate((by_x[: len(by_x) // 2], by_x[len(by_x) // 2 :])):
        for rank, node in enumerate(sorted(own, key=lambda node: places[node][1]), 1):
            axis.scatter(*places[node], s=36, color=ORANGE if node in marked else BLUE, zorder=4)
            axis.annotate(
                f"{marked[node]}:\n{labels[node]}" if node in marked else labels[node],
                places[node],
                xytext=(side, rank / (len(own) + 1)),
                textcoords="axes fraction",
                ha="left" if side else "right",
                va="center",
                color=ink(),
                arrowprops={"arrowstyle": "-", "color": _LISTED, "lw": 0.6, "ls": ":"},
            )
    axis.set_axis_off()
    return figure


def _around(graph: nx.Graph, needed: Sequence[Node]) -> nx.Graph:
    """The ``needed`` nodes, and as many of the nearest others as a small picture can show."""
    if len(graph) <= _MOST_NODES:
        return graph
    kept = dict.fromkeys(needed or [next(iter(graph))])
    for layer in nx.bfs_layers(graph.to_undirected(as_view=True), list(kept)):
        kept |= dict.fromkeys(layer[: max(0, _MOST_NODES - len(kept))])
        if len(kept) >= _MOST_NODES:
            break
    return graph.subgraph(kept)

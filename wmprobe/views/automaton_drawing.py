"""A directed graph as circles and labelled arrows."""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from wmprobe.graphs.attributes import LABELS
from wmprobe.graphs.source import Node
from wmprobe.views.graph_drawing import layout
from wmprobe.views.labels import distinct_labels
from wmprobe.views.style import BLUE, ORANGE, ink, literal

_MOST_WITH_ARROWS, _MOST_EVENLY_SPACED, _BEND = 12, 200, 0.2


def draw_automaton(axis: Axes, graph: nx.DiGraph, start: Node | None = None) -> None:
    """The start is orange, and a state in which a sequence ``may_end`` has two rings. A graph of
    over a dozen states is drawn as lines alone."""
    nodes, plain = list(graph), nx.Graph(nx.convert_node_labels_to_integers(graph))
    plain.remove_edges_from(list(nx.selfloop_edges(plain)))
    numbered = layout(graph)
    if len(nodes) <= _MOST_WITH_ARROWS:
        numbered = nx.circular_layout(plain)
    elif len(nodes) <= _MOST_EVENLY_SPACED and nx.is_connected(plain):
        numbered = nx.kamada_kawai_layout(plain)
    places = {nodes[number]: np.array(place) for number, place in numbered.items()}
    axis.set(aspect="equal", title=f"{len(nodes):,} states")
    axis.set_axis_off()
    if len(nodes) > _MOST_WITH_ARROWS:
        lines = [(places[u], places[v]) for u, v in graph.edges if u in places and v in places]
        axis.add_collection(LineCollection(lines, colors=BLUE, linewidths=0.6))
        colours = [ORANGE if node == start else ink() for node in places]
        x, y = np.array(list(places.values())).T
        axis.scatter(x, y, s=min(16, 900 / len(places)), c=colours)
        return
    names, radius = distinct_labels(nodes, 6), min(0.2, 1.6 / len(nodes))
    circles = {}
    for node, place in places.items():
        colour = ORANGE if node == start else ink()
        circles[node] = axis.add_patch(Circle(tuple(place), radius, fill=False, color=colour))
        if graph.nodes[node].get("may_end"):
            axis.add_patch(Circle(tuple(place), 0.82 * radius, fill=False, color=colour))
        axis.annotate(names[node], tuple(place), ha="center", va="center", size="small")
    for u, v, labels in graph.edges(data=LABELS, default=()):
        arrow = {"arrowstyle": "-|>", "color": BLUE, "shrinkA": 0, "shrinkB": 0}
        if u == v:
            out = places[u] / length if (length := np.hypot(*places[u])) > 0.1 else np.array([0, 1])
            side = np.array([-out[1], out[0]])
            ends = [places[u] + radius * (0.8 * out + own * side) for own in (0.6, -0.6)]
            arrow["connectionstyle"], middle = "arc3,rad=-1.9", places[u] + 2.5 * radius * out
        else:
            ends, (x, y) = [places[u], places[v]], places[v] - places[u]
            arrow |= {"connectionstyle": f"arc3,rad={_BEND}", "patchA": circles[u]}
            arrow["patchB"] = circles[v]
            middle = (places[u] + places[v]) / 2 + _BEND / 2 * np.array([y, -x])
        axis.annotate("", ends[1], ends[0], arrowprops=arrow)
        box = {"facecolor": axis.get_facecolor(), "edgecolor": "none", "pad": 0.5}
        text = literal(", ".join(labels), 12)
        axis.annotate(text, middle, ha="center", va="center", size="small", color=BLUE, bbox=box)
    axis.set(xlim=(-1.65, 1.65), ylim=(-1.65, 1.65))

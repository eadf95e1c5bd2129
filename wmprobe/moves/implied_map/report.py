"""The map that a model's sequences imply, as a figure and in a report."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis, in_words
from wmprobe.graphs.attributes import positions
from wmprobe.models.subject import Subject
from wmprobe.moves.implied_map.measure import implied_map
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.graph_drawing import MOST_LABELLED_NODES, STATUS_STYLES, layout
from wmprobe.views.labels import distinct_labels
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import (
    Tables,
    drawing,
    draws,
    ink,
    legend,
    literal,
    panels,
)
from wmprobe.views.wording import percent


@draws("ImpliedMap", "graph", "edges")
@drawing
def draw_implied_map(graph: nx.Graph, edges: pd.DataFrame) -> Figure:
    """The model's map over the true one, at the nodes' own positions if they have any. Invented
    edges are arrows, which bend so as not to hide a true edge."""
    own = positions(graph)
    places = dict(enumerate(own.values())) if own else layout(graph)
    figure, (axis,) = panels(size=(6.4, 6.4))
    for status in ("missing", "recovered", "invented"):
        rows, (colour, _) = edges[edges["status"] == status], STATUS_STYLES[status]
        ends = zip(rows["source_number"], rows["target_number"], strict=True)
        drawn = [(places[u], places[v]) for u, v in ends if u in places and v in places]
        axis.plot([], [], color=colour, linewidth=2, label=f"{status} ({len(rows):,})")
        if status != "invented":
            # An edge that is missing one way shows as a rim round the other.
            width = (2.4 if status == "missing" else 1) * min(1.8, 20 / len(places) ** 0.5)
            axis.add_collection(LineCollection(drawn, colors=colour, linewidths=width))
        for start, end in drawn if status == "invented" else ():
            look = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.25", "linewidth": 0.7}
            look |= {"color": colour, "alpha": 0.7, "mutation_scale": 7}
            axis.annotate("", end, start, arrowprops=look)
    points = np.array(list(places.values()))
    axis.scatter(*points.T, s=min(16, 900 / len(points)), color=ink(), linewidths=0, zorder=3)
    nodes = list(graph)
    labels = distinct_labels(nodes, 14) if len(nodes) <= MOST_LABELLED_NODES else {}
    for node, place in places.items() if labels else ():
        axis.annotate(labels[nodes[node]], place, (3, 3), textcoords="offset points", size="small")
    axis.set(title=literal(graph.graph.get("name", ""), 50), aspect="equal")
    axis.set_axis_off()
    legend([axis])
    return figure


def _map(table: pd.DataFrame, words: str) -> str:
    own, _, babble = table.itertuples()
    return (
        f"Of {own.walks:,} sequences that the {words} writes, "
        f"{percent(own.valid, own.ci_low, own.ci_high)} are legal throughout. Their map needs "
        f"{own.invented:,} false edges beside the {own.recovered + own.missing:,} true ones; "
        f"random labels need {babble.invented:,}."
    )


def _map_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    for own in having(found, "implied_map"):
        caption = (
            f"The map of the {own.words}, laid over the true one. It is the recovered automaton, "
            "if there is one. Otherwise each illegal move in the model's own sequences gets a "
            "false edge, to a near node from which they go on furthest."
        )
        blocks += [
            Picture(draw_implied_map(own.subject.graph, own.tables["implied_edges"]), caption),
            Table(own.tables["implied_map"], "The map by who wrote the sequences", folded=False),
        ]
    return [*blocks, *missing(found, "implied_map")]


def _measure(subject: Subject, *, seed: int) -> Tables:
    found = implied_map(subject, seed=seed)
    return {
        "implied_map": found.summary,
        "implied_edges": in_words(found.edges, "source", "target"),
    }


def sentences(found: Sequence[Findings]) -> list[str]:
    return [_map(own.tables["implied_map"], own.words) for own in having(found, "implied_map")]


ANALYSIS = Analysis(
    name="implied-map",
    tasks=("moves",),
    place=330,
    measures={"implied_map": _measure},
    sentences=sentences,
    sections=lambda found: [Section("The map that its sequences imply", _map_blocks(found))],
)

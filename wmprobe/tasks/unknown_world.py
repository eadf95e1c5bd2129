"""Sequences of moves in which no token names a state: with no graph, or with one and its start."""

from collections.abc import Sequence
from typing import Any

import networkx as nx

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.attributes import LABELS
from wmprobe.graphs.source import GraphSource, Node
from wmprobe.tasks.rollouts.moves import Move


class UnknownWorld(GraphSource):
    """Stands where the graph would. Only the moves are known: to ask for more does not apply."""

    labels: list[str]

    def __init__(self, labels: Sequence[str]) -> None:
        vars(self).update(labels=list(labels), generator=None, moves=True)

    def __repr__(self) -> str:
        return f"UnknownWorld({self.labels!r})"

    @property
    def graphs(self) -> tuple[nx.Graph, ...]:  # type: ignore[override]
        raise NotApplicableError(
            "This needs a graph, and the model was described without one. Give its graph, or "
            "recover one with wmprobe recover."
        )

    @property
    def name(self) -> str:
        return "an unknown world"

    def to_json(self) -> dict[str, Any]:
        return {"labels": self.labels}


def routes(source: GraphSource, start: Node | None) -> dict[Node, list[Move]]:
    """The fewest moves from the start to each node that it reaches."""
    if isinstance(source, UnknownWorld):
        return {start: []}
    graph, found = source.graphs[0], {start: list[Move]()}
    for u, v in nx.bfs_edges(graph, start):
        found[v] = [*found[u], Move(graph.edges[u, v][LABELS][0])]
    return found

"""What a model is trained on: one graph, a fixed set, or a generator of fresh ones."""

import hashlib
import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import networkx as nx
import numpy as np

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.graphs.attributes import LABELS, LOCATION, POSITION, edge_labels, positions
from wmprobe.graphs.families import MOST_EDGES, Family, FreshFamily, Regular
from wmprobe.graphs.generate import FAMILIES, is_generator, parse_generator
from wmprobe.graphs.moves import with_moves
from wmprobe.graphs.read import read_graph
from wmprobe.graphs.worlds.game import Game
from wmprobe.graphs.worlds.named import as_world, is_shipped, named_world
from wmprobe.graphs.worlds.record import RecordedGame, record

Node = Hashable
Edge = tuple[Node, Node]

FRESH_GRAPHS_A_SPLIT = 200


@dataclass(frozen=True, eq=False)
class GraphSource:
    """Graphs over one list of node names.

    With a ``generator``, training draws fresh graphs, and ``graphs`` holds those that the stored
    queries are about: a third each for the train, validation and test splits. With
    ``moves``, a model reads the labels of the edges.
    """

    graphs: tuple[nx.Graph, ...]
    generator: FreshFamily | None = None
    moves: bool = False
    has_graph: ClassVar[bool] = True

    @cached_property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(node for graph in self.graphs for node in graph))

    @cached_property
    def number(self) -> dict[Node, int]:
        """Each node's place in :attr:`nodes`."""
        return {node: place for place, node in enumerate(self.nodes)}

    @property
    def directed(self) -> bool:
        return all(graph.is_directed() for graph in self.graphs)

    @property
    def name(self) -> str:
        return str(self.graphs[0].graph.get("name") or "the graph")

    def arcs(self, index: int) -> np.ndarray:
        """``[arcs, 2]`` node numbers of one graph; an undirected edge gives both directions."""
        adjacency = self.graphs[index].adjacency()
        pairs = [(self.number[u], self.number[v]) for u, near in adjacency for v in near]
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)

    def with_moves(self) -> "GraphSource":
        """The source for the task ``moves``: see :func:`wmprobe.graphs.moves.with_moves`."""
        if self.generator:
            raise UserError(
                f"The task moves needs a fixed graph. Write {self.generator.name},count=1."
            )
        labelled = GraphSource(tuple(map(with_moves, self.graphs)), moves=True)
        return GraphSource.from_json(labelled.to_json())

    def to_json(self) -> dict[str, Any]:
        return {
            "nodes": [_plain(node) for node in self.nodes],
            "graphs": [self._graph_to_json(graph) for graph in self.graphs],
            "generator": self.generator and self.generator.model_dump(),
        } | ({"moves": True} if self.moves else {})

    def _graph_to_json(self, graph: nx.Graph) -> dict[str, Any]:
        edges = []
        for u, v, labels in graph.edges(data=LABELS, default=()):
            pair = self.number[u], self.number[v]
            edges.append((pair if graph.is_directed() else sorted(pair), labels))
        edges.sort()
        body = {
            "name": str(graph.graph.get("name", "")),
            "notes": [str(note) for note in graph.graph.get("notes", [])],
            "directed": graph.is_directed(),
            "nodes": [self.number[node] for node in graph],
            "edges": [pair for pair, _ in edges],
        }
        if edge_labels(graph):
            body["labels"] = [list(labels) for _, labels in edges]
        if places := positions(graph):
            body["positions"] = [list(place) for place in places.values()]
        return body

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "GraphSource":
        if "labels" in body:
            return WorldSource.restored(body) if "world" in body else UnlistedSource(body["labels"])
        nodes = [_hashable(node) for node in body["nodes"]]
        graphs = []
        for stored in body["graphs"]:
            kind = nx.DiGraph if stored["directed"] else nx.Graph
            graph = kind(name=stored["name"], notes=stored["notes"])
            graph.add_nodes_from(nodes[i] for i in stored["nodes"])
            edges = [(nodes[u], nodes[v]) for u, v in stored["edges"]]
            graph.add_edges_from(edges)
            for edge, labels in zip(edges, stored.get("labels", ()), strict="labels" in stored):
                graph.edges[edge].update({LABELS: tuple(labels)} if labels else {})
            for node, place in zip(graph, stored.get("positions", ()), strict=False):
                graph.nodes[node][POSITION] = tuple(place)
            graphs.append(graph)
        fresh: Any = body["generator"]
        generator: Any = fresh and FAMILIES[fresh["family"]](**fresh)
        return cls(tuple(graphs), generator, body.get("moves", False))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what a model learns from: names, edges, directions and, for moves, labels."""
        body = self.to_json()
        for graph in body.get("graphs", ()):
            for key in ("name", "notes", "positions", *(() if self.moves else ("labels",))):
                graph.pop(key, None)
        return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


class UnlistedSource(GraphSource):
    """Sequences of moves whose states are not listed. What needs a graph does not apply."""

    has_graph = False
    labels: list[str]

    def __init__(self, labels: Sequence[str]) -> None:
        vars(self).update(labels=list(labels), generator=None, moves=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.name}>"

    @property
    def graphs(self) -> tuple[nx.Graph, ...]:
        raise NotApplicableError(
            "This needs a graph, and the model was described without one. Give its graph, or "
            "recover one with wmprobe recover."
        )

    @property
    def name(self) -> str:
        return "an unknown world"

    def to_json(self) -> dict[str, Any]:
        return {"labels": self.labels}


class WorldSource(UnlistedSource):
    """A world given by rules. It is stored by name if it ships with wmprobe, else as a record."""

    game: Game

    def __init__(self, game: Game, stored: Any = None) -> None:
        super().__init__(game.labels)
        vars(self)["game"] = game
        if stored or is_shipped(game.world):
            vars(self)["_stored"] = stored or game.world.name

    @classmethod
    def restored(cls, body: dict[str, Any]) -> "WorldSource":
        kept = body["world"]
        return cls(Game(named_world(kept)) if isinstance(kept, str) else RecordedGame(kept), kept)

    @property
    def graphs(self) -> tuple[nx.Graph, ...]:
        raise NotApplicableError(f"This needs a graph, and {self.name} is given by rules.")

    @property
    def name(self) -> str:
        return self.game.world.name

    @cached_property
    def _stored(self) -> Any:
        return record(self.game)

    def to_json(self) -> dict[str, Any]:
        return {"labels": self.labels, "world": self._stored}


def _plain(node: Node) -> Any:
    if isinstance(node, tuple):
        return [_plain(part) for part in node]
    value = node.item() if isinstance(node, np.generic) else node
    if not isinstance(value, str | int | float) or value != value:
        raise UserError(
            f"The node {node!r} cannot be stored in a checkpoint. Name nodes with text, numbers "
            "or tuples of those (networkx.relabel_nodes)."
        )
    return value


def _hashable(node: Any) -> Node:
    return tuple(map(_hashable, node)) if isinstance(node, list) else node


def as_source(graph: Any, *, seed: int = 0, fresh: bool = True, **reading: Any) -> GraphSource:
    """Anything that ``read_graph`` takes, a list of networkx graphs, a generator or a world.

    A generator without a ``count`` gives one graph, or if ``fresh`` and it can, fresh graphs.
    """
    asked = {key: value for key, value in reading.items() if value is not None}
    if isinstance(graph, GraphSource):
        if any(asked.values()):
            raise UserError("Reading options cannot apply to a GraphSource, which is read already.")
        return graph
    if world := as_world(graph):
        if any(asked.values()):
            raise UserError(f"{world.name} is given by rules: leave out {', '.join(asked)}.")
        return WorldSource(Game(world))
    if isinstance(graph, str) and is_generator(graph) and not Path(graph).exists():
        graph = parse_generator(graph)
    if isinstance(graph, Family):
        return _generate(graph, seed=seed, fresh=fresh, reading=asked)
    is_set = isinstance(graph, Sequence) and graph and all(isinstance(g, nx.Graph) for g in graph)
    members = graph if is_set else [graph]
    read = GraphSource(tuple(read_graph(member, seed=seed, **asked) for member in members))
    # Seeded analyses follow the order of the edges, so it must be the one that is stored.
    source = GraphSource.from_json(read.to_json())
    # A street map's locations are stored only once ``with_moves`` has made positions of them.
    for stored, whole in zip(source.graphs, read.graphs, strict=True):
        nx.set_node_attributes(stored, nx.get_node_attributes(whole, LOCATION), LOCATION)
    return source


def _generate(generator: Family, *, seed: int, fresh: bool, reading: dict[str, Any]) -> GraphSource:
    rng = np.random.default_rng(seed)
    if not (fresh and generator.count is None and isinstance(generator, FreshFamily)):
        graphs = generator.draw_graphs(generator.count or 1, rng)
        # These come by the thousand, and are in the stored order already.
        if isinstance(generator, Regular) and not reading:
            return GraphSource(tuple(graphs))
        return as_source(graphs, seed=seed, **reading)
    if any(reading.values()) or reading.get("directed") is False:
        raise UserError(
            "Reading options do not apply to fresh graphs. Set their size in the generator, "
            "as in random:nodes=20,edges=40."
        )
    stored = 3 * FRESH_GRAPHS_A_SPLIT
    if generator.n_edges > MOST_EDGES // stored:
        raise UserError(
            f"{generator.name}: the limit for fresh graphs is {MOST_EDGES // stored:,} edges each. "
            "Make them smaller, or add count=1 to train on one."
        )
    return GraphSource(tuple(generator.draw_graphs(stored, rng)), generator)

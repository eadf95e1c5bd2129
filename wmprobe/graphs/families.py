"""Families of synthetic graphs: regular graphs, grids, mazes, trees, DAGs and automata."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import networkx as nx
import numpy as np
from pydantic import Field, model_validator

from wmprobe.graphs.attributes import POSITION, add_labelled_edges
from wmprobe.graphs.moves import letters
from wmprobe.settings import Settings

MOST_EDGES = 2_000_000


class Family(Settings):
    """Graphs whose nodes are named ``"0"``, ``"1"`` and so on."""

    family: str
    count: int | None = Field(default=None, ge=1, le=100_000)
    """The size of a fixed set of graphs."""

    @property
    def name(self) -> str:
        fields = self.model_dump(exclude={"family", "count"}) | {"count": self.count}
        options = ",".join(f"{key}={value}" for key, value in fields.items() if value)
        return f"{self.family}:{options}"

    def draw(self, seed: int) -> nx.Graph:
        """One graph."""
        return self.draw_graphs(1, np.random.default_rng(seed))[0]

    def draw_graphs(self, count: int, rng: np.random.Generator) -> list[nx.Graph]:
        """Graphs on the same nodes, with their edges in the order in which a source stores them."""
        return [self._draw(rng) for _ in range(count)]

    def _draw(self, rng: np.random.Generator) -> nx.Graph:
        raise NotImplementedError

    def _graph(self, nodes: int, edges: Iterable[Any], kind: type = nx.DiGraph) -> nx.Graph:
        graph = kind(name=self.name, format="generator", notes=[])
        graph.add_nodes_from(map(str, range(nodes)))
        graph.add_edges_from((str(u), str(v)) for u, v in sorted(edges))
        return graph

    def _require_room(self, edges: int) -> None:
        if (total := edges * (self.count or 1)) > MOST_EDGES:
            raise ValueError(f"That is {total:,} edges in all, and the limit is {MOST_EDGES:,}.")


class FreshFamily(Family):
    """A family that is quick enough to draw a graph for each training example.

    Without a ``count``, training does so.
    """

    nodes: int

    @property
    def n_edges(self) -> int:
        raise NotImplementedError

    def draw_arcs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """``[count, edges, 2]`` node numbers."""
        raise NotImplementedError

    def as_graph(self, arcs: np.ndarray) -> nx.DiGraph:
        return self._graph(self.nodes, arcs.tolist())

    def draw_graphs(self, count: int, rng: np.random.Generator) -> list[nx.Graph]:
        return list(map(self.as_graph, self.draw_arcs(count, rng)))


class Regular(FreshFamily):
    """Each node has edges to ``degree`` others, drawn uniformly.

    The edges into a node are left free, and so is connectedness: either constraint would let a
    model infer an edge that it was never shown.
    """

    family: Literal["regular"] = "regular"
    nodes: int = Field(default=16, ge=2, le=100_000)
    degree: int = Field(default=2, ge=1, le=1000)

    @property
    def n_edges(self) -> int:
        return self.nodes * self.degree

    @model_validator(mode="after")
    def _check_degree(self) -> Self:
        if self.degree >= self.nodes:
            raise ValueError(f"Among {self.nodes} nodes, degree is at most {self.nodes - 1}.")
        self._require_room(self.n_edges)
        return self

    def draw_arcs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        others = _subsets((count, self.nodes), self.degree, self.nodes - 1, rng)
        sources = np.broadcast_to(np.arange(self.nodes)[:, None], others.shape)
        return np.stack([sources, others + (others >= sources)], axis=-1).reshape(count, -1, 2)


def _subsets(shape: tuple[int, ...], size: int, among: int, rng: np.random.Generator) -> np.ndarray:
    """``[*shape, size]`` distinct numbers below ``among``, by Floyd's sampling."""
    chosen = np.empty((*shape, size), dtype=np.int64)
    for place, top in enumerate(range(among - size, among)):
        drawn = rng.integers(top + 1, size=shape)
        is_taken = (chosen[..., :place] == drawn[..., None]).any(axis=-1)
        chosen[..., place] = np.where(is_taken, top, drawn)
    return chosen


class Grid(Family):
    """An undirected lattice, numbered row by row from the north-west corner.

    ``size`` sets both ``rows`` and ``columns``.
    """

    family: Literal["grid", "maze"] = "grid"
    size: int | None = Field(default=None, ge=2, le=1000, exclude=True)
    rows: int = Field(default=4, ge=1, le=1000)
    columns: int = Field(default=4, ge=1, le=1000)

    @model_validator(mode="before")
    @classmethod
    def _square(cls, fields: dict[str, Any]) -> dict[str, Any]:
        size = fields.get("size")
        return fields if size is None else {"rows": size, "columns": size, **fields}

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.rows * self.columns < 2:
            raise ValueError(f"A {self.family} of one cell has no edge.")
        self._require_room(2 * self.rows * self.columns)
        return self

    def _draw(self, rng: np.random.Generator) -> nx.Graph:
        cells = self.rows * self.columns
        across = [(cell, cell + 1) for cell in range(cells) if (cell + 1) % self.columns]
        down = [(cell, cell + self.columns) for cell in range(cells - self.columns)]
        graph = self._graph(cells, self._passages(across + down, rng), nx.Graph)
        for cell, node in enumerate(graph):
            row, column = divmod(cell, self.columns)
            graph.nodes[node][POSITION] = (float(column), float(self.rows - 1 - row))
        return graph

    def _passages(
        self, edges: list[tuple[int, int]], rng: np.random.Generator
    ) -> list[tuple[int, int]]:
        return edges


class Maze(Grid):
    """A random spanning tree of the grid (Kruskal's), with ``loops`` more walls taken out."""

    family: Literal["maze"] = "maze"
    rows: int = Field(default=7, ge=1, le=1000)
    columns: int = Field(default=7, ge=1, le=1000)
    loops: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check_loops(self) -> Self:
        if self.loops > (walls := (self.rows - 1) * (self.columns - 1)):
            raise ValueError(f"This maze has {walls} walls, so loops is at most {walls}.")
        return self

    def _passages(
        self, edges: list[tuple[int, int]], rng: np.random.Generator
    ) -> list[tuple[int, int]]:
        joined = nx.utils.UnionFind()
        passages: list[tuple[int, int]] = []
        walls: list[tuple[int, int]] = []
        for u, v in (edges[place] for place in rng.permutation(len(edges))):
            (walls if joined[u] == joined[v] else passages).append((u, v))
            joined.union(u, v)
        return passages + [walls[place] for place in rng.permutation(len(walls))[: self.loops]]


class Tree(Family):
    """A tree whose edges lead away from its root, with its names shuffled.

    Each node hangs from a random earlier one, or with ``branching`` the levels fill in turn.
    """

    family: Literal["tree"] = "tree"
    nodes: int = Field(default=31, ge=2, le=100_000)
    branching: int | None = Field(default=None, ge=1, le=100_000)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        self._require_room(self.nodes)
        return self

    def _draw(self, rng: np.random.Generator) -> nx.Graph:
        children = np.arange(1, self.nodes)
        parents = (children - 1) // self.branching if self.branching else rng.integers(children)
        names = rng.permutation(self.nodes)
        return self._graph(self.nodes, names[np.stack([parents, children], axis=1)].tolist())


class Dag(Family):
    """A weakly connected acyclic graph: a random tree, and more edges forward in its order.

    The names are shuffled, so that they do not give the order away.
    """

    family: Literal["dag"] = "dag"
    nodes: int = Field(default=20, ge=2, le=100_000)
    edges: int | None = None
    """By default twice the nodes."""

    @property
    def _pairs(self) -> int:
        return self.nodes * (self.nodes - 1) // 2

    @property
    def n_edges(self) -> int:
        return min(2 * self.nodes, self._pairs) if self.edges is None else self.edges

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if not self.nodes - 1 <= self.n_edges <= self._pairs:
            raise ValueError(
                f"A connected DAG of {self.nodes} nodes has between {self.nodes - 1} and "
                f"{self._pairs} edges, not {self.n_edges}."
            )
        self._require_room(self.n_edges)
        return self

    def _draw(self, rng: np.random.Generator) -> nx.Graph:
        # The pair u < v has the code first[v] + u.
        first = np.r_[0, np.arange(self.nodes - 1).cumsum()]
        tree = first[1:] + rng.integers(np.arange(1, self.nodes))
        more = rng.choice(self._pairs, self.n_edges, replace=False)
        codes = np.r_[tree, more[~np.isin(more, tree)]][: self.n_edges]
        later = np.searchsorted(first, codes, side="right") - 1
        names = rng.permutation(self.nodes)
        return self._graph(self.nodes, names[np.stack([codes - first[later], later], 1)].tolist())


class Automaton(Family):
    """A strongly connected automaton in which ``degree`` of the ``labels`` are legal at each node.

    In a ``permutation`` automaton no label leads to one node from two others, so that no sequence
    of moves makes the start irrelevant. In the other, moves lead anywhere.
    """

    family: Literal["automaton", "permutation"] = "automaton"
    nodes: int = Field(default=20, ge=2, le=100_000)
    labels: int = Field(default=6, ge=1, le=1000)
    degree: int | None = Field(default=None, ge=1)
    """By default half the labels. With all of them, no move is ever illegal."""

    @property
    def _legal(self) -> int:
        return self.degree or (self.labels + 1) // 2

    @model_validator(mode="after")
    def _check_degree(self) -> Self:
        if self._legal > self.labels:
            raise ValueError(f"With {self.labels} labels, degree is at most {self.labels}.")
        self._require_room(self.nodes * self._legal)
        return self

    def _draw(self, rng: np.random.Generator) -> nx.Graph:
        labels = rng.permuted(_subsets((self.nodes,), self._legal, self.labels, rng), axis=1)
        targets = rng.integers(self.nodes, size=labels.shape)
        # One move of each node follows a cycle through them all.
        cycle = rng.permutation(self.nodes)
        targets[cycle, 0] = np.roll(cycle, -1)
        if self.family == "permutation":
            for label in range(self.labels):
                free = np.setdiff1d(np.arange(self.nodes), targets[labels[:, 0] == label, 0])
                others = labels[:, 1:] == label
                targets[:, 1:][others] = rng.permutation(free)[: others.sum()]
        sources = np.repeat(np.arange(self.nodes), self._legal)
        moves = np.stack([sources, targets.ravel(), labels.ravel()], axis=1).tolist()
        graph, names = self._graph(self.nodes, ()), letters(self.labels)
        add_labelled_edges(graph, ((str(u), str(v), names[label]) for u, v, label in sorted(moves)))
        return graph

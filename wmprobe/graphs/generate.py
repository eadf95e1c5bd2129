"""Specs such as ``random:nodes=10,edges=20``, and the random and almost linear graphs."""

import re
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_serializer, model_validator

from wmprobe.errors import UserError
from wmprobe.graphs.families import Automaton, Dag, Family, FreshFamily, Grid, Maze, Regular, Tree


class GraphGenerator(FreshFamily):
    """A family of weakly connected directed graphs without loops.

    ``random`` is uniform over such graphs wherever they are common enough to draw by rejection.
    ``linear`` is a chain through all nodes, and short skips along it.
    """

    family: Literal["random", "linear"] = "random"
    nodes: int = Field(default=10, ge=2, le=100_000)
    edges: int | None = Field(default=None, le=1_000_000)
    """By default twice the nodes (random), or the chain and a tenth more (linear)."""
    count: int | None = Field(default=None, ge=1, le=10_000)
    """The size of a fixed set. Without it, every training example gets a fresh graph."""

    @property
    def n_edges(self) -> int:
        usual = 2 * self.nodes if self.family == "random" else self.nodes - 1 + self.nodes // 10
        return min(usual, self._most_edges) if self.edges is None else self.edges

    @property
    def _most_edges(self) -> int:
        return self.nodes * (self.nodes - 1) if self.family == "random" else 2 * self.nodes - 3

    @property
    def name(self) -> str:
        count = f",count={self.count}" if self.count else ""
        return f"{self.family}:nodes={self.nodes},edges={self.n_edges}{count}"

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if not self.nodes - 1 <= self.n_edges <= self._most_edges:
            raise ValueError(
                f"A connected {self.family} graph of {self.nodes} nodes has between "
                f"{self.nodes - 1} and {self._most_edges} edges, not {self.n_edges}."
            )
        self._require_room(self.n_edges)
        return self

    @model_serializer(mode="wrap")
    def _in_stored_order(self, dump: Any) -> dict[str, Any]:
        """Stored sources list ``count`` last."""
        return dict(sorted(dump(self).items(), key=lambda field: field[0] == "count"))

    def draw_arcs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """``[count, edges, 2]`` node numbers."""
        draw = self._random if self.family == "random" else self._linear
        return np.stack([draw(rng) for _ in range(count)])

    def _random(self, rng: np.random.Generator) -> np.ndarray:
        for _ in range(20):
            codes = rng.choice(self._most_edges, self.n_edges, replace=False)
            if _is_connected(arcs := self._decode(codes), self.nodes):
                return arcs
        # So sparse that few are connected: lay the edges over a random spanning tree.
        order = rng.permutation(self.nodes)
        parents = order[rng.integers(np.arange(1, self.nodes))]
        tree = rng.permuted(np.stack([parents, order[1:]], axis=1), axis=1)
        merged = np.concatenate([tree, arcs])
        return merged[np.sort(np.unique(merged, axis=0, return_index=True)[1])[: self.n_edges]]

    def _decode(self, codes: np.ndarray) -> np.ndarray:
        source, rest = np.divmod(codes, self.nodes - 1)
        return np.stack([source, rest + (rest >= source)], axis=1)

    def _linear(self, rng: np.random.Generator) -> np.ndarray:
        order = rng.permutation(self.nodes)
        skips = rng.choice(self.nodes - 2, self.n_edges - self.nodes + 1, replace=False)
        chain = np.arange(self.nodes - 1)
        return order[np.stack([np.r_[chain, skips], np.r_[chain + 1, skips + 2]], axis=1)]


def _is_connected(arcs: np.ndarray, nodes: int) -> bool:
    """Union-find: building a networkx graph for each fresh example would outlast the step."""
    root, parts = list(range(nodes)), nodes
    for u, v in arcs.tolist():
        while root[u] != u:
            root[u], u = root[root[u]], root[u]
        while root[v] != v:
            root[v], v = root[root[v]], root[v]
        parts -= u != v
        root[u] = v
    return parts == 1


FAMILIES: dict[str, type[Family]] = {
    "random": GraphGenerator,
    "linear": GraphGenerator,
    "regular": Regular,
    "grid": Grid,
    "maze": Maze,
    "tree": Tree,
    "dag": Dag,
    "automaton": Automaton,
    "permutation": Automaton,
}


def is_generator(spec: str) -> bool:
    """Whether a string names a generator."""
    return spec.partition(":")[0] in ("toy", *FAMILIES)


def parse_generator(spec: str) -> Family:
    """Such as ``toy``, ``toy:count=5``, ``random:nodes=20,edges=50`` or ``maze:7x7``."""
    name, _, options = spec.partition(":")
    if name in ("grid", "maze"):
        options = re.sub(r"^(\d+)x(\d+)\b", r"rows=\1,columns=\2", options)
    pairs = [option.split("=") for option in options.split(",") if option]
    if not is_generator(spec) or any(len(pair) != 2 for pair in pairs):
        raise UserError(f"{spec}: a generator is written like random:nodes=10,edges=20.")
    family = "random" if name == "toy" else name
    fields: dict[str, Any] = {key.strip(): value.strip() for key, value in pairs}
    try:
        return FAMILIES[family](**{"family": family, **fields})
    except UserError as error:
        raise UserError(f"{spec}: {error}") from None

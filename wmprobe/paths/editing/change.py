"""A graph with one edge dropped or added, and the queries that this touches.

Nodes go by their numbers here, and queries are rows of source, target and length.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmprobe.graphs.source import Edge
from wmprobe.tasks.splits import SPLITS
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import NONE, Topology
from wmprobe.tasks.verdicts import Query, Successors
from wmprobe.tasks.walks import answerable

_WALKS_DRAWN = 6000


@dataclass(frozen=True, eq=False)
class Change:
    """One edge, in both directions if the graph is undirected."""

    task_data: TaskData
    source: int
    target: int
    adds: bool

    @cached_property
    def arcs(self) -> np.ndarray:
        both = [(self.source, self.target), (self.target, self.source)]
        return np.unique(both[:1] if self.task_data.source.directed else both, axis=0)

    @property
    def before(self) -> Topology:
        return self.task_data.topology

    @cached_property
    def after(self) -> Topology:
        old = self.before.arcs
        arcs = np.concatenate([old, self.arcs]) if self.adds else old[~self.is_changed(*old.T)]
        return Topology(arcs, width=self.before.width, graphs=1, horizon=self.before.horizon)

    def is_changed(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.any([(source == u) & (target == v) for u, v in self.arcs], axis=0)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The other arcs out of the edge's source and into its target."""
        old = self.before.arcs
        near = np.isin(old[:, 0], self.arcs[:, 0]) | np.isin(old[:, 1], self.arcs[:, 1])
        return old[near & ~self.is_changed(*old.T)]

    def through_edge(self, split: str, rng: np.random.Generator) -> np.ndarray:
        """Queries that a walk over the edge answers."""
        return self.through(self.arcs, split, rng, self.after if self.adds else self.before)

    def through(
        self, arcs: np.ndarray, split: str, rng: np.random.Generator, topology: Topology
    ) -> np.ndarray:
        """Distinct queries of a split, from random walks over one of the arcs, shuffled."""
        if not len(arcs):
            return np.zeros((0, 3), dtype=np.int64)
        config = self.task_data.config
        source, target = arcs[rng.integers(len(arcs), size=_WALKS_DRAWN)].T
        length = rng.integers(config.min_length, config.max_length + 1, size=_WALKS_DRAWN)
        back = rng.integers(length)
        ends = []
        for side, node, steps in (
            (topology.backward, source, back),
            (topology.forward, target, length - 1 - back),
        ):
            for step in range(1, config.max_length):
                moved = side.step(node, rng.random(len(node)), steps - step)
                node = np.where(step <= steps, moved, node)
            ends.append(node)
        rows = np.column_stack([*ends, length])
        return self._distinct(rows[(rows != NONE).all(axis=1)], split, rng)

    def without_path(self, nodes: np.ndarray, split: str, rng: np.random.Generator) -> np.ndarray:
        """Queries from or to one of the nodes that have no answer, before the change or after."""
        config, arcs = self.task_data.config, self.before.arcs
        ends = arcs[rng.integers(len(arcs), size=_WALKS_DRAWN // 6)]
        ends[np.arange(len(ends)), rng.integers(2, size=len(ends))] = rng.choice(nodes, len(ends))
        length = rng.integers(config.min_length, config.max_length + 1, size=len(ends))
        rows = self._distinct(np.column_stack([ends, length]), split, rng)
        return rows[~self.answerable(rows, self.after if self.adds else self.before)]

    def _distinct(self, rows: np.ndarray, split: str, rng: np.random.Generator) -> np.ndarray:
        rows = rows[self.task_data.split.of(*rows.T[:2]) == SPLITS.index(split)]
        if not self.task_data.config.states_length:
            rows = rows[rows[:, 0] != rows[:, 1]]
            rows[:, 2] = np.maximum(self.before.distances(*rows.T[:2]), 0)
        return rng.permutation(np.unique(rows, axis=0))

    def answerable(self, queries: np.ndarray, topology: Topology) -> np.ndarray:
        return answerable(topology, queries, self.task_data.config)

    def lengths(self, queries: np.ndarray, topology: Topology) -> np.ndarray:
        """The edges of a right answer to each query; NONE where it has none."""
        if self.task_data.config.states_length:
            return np.where(self.answerable(queries, topology), queries[:, 2], NONE)
        return topology.distances(*queries.T[:2])

    def named(self, queries: np.ndarray) -> list[Query]:
        nodes = self.task_data.source.nodes
        return [Query(nodes[u], nodes[v], length) for u, v, length in queries.tolist()]

    @cached_property
    def named_arcs(self) -> set[Edge]:
        nodes = self.task_data.source.nodes
        return {(nodes[u], nodes[v]) for u, v in self.arcs.tolist()}

    def truth(self, *, changed: bool) -> Successors:
        """What answers are judged against, before the change or after."""
        whole: dict = dict(self.task_data.source.graphs[0].adjacency())
        for u, v in self.named_arcs if changed else ():
            whole[u] = {*whole[u], v} if self.adds else set(whole[u]) - {v}
        return whole

"""The task ``walk``: a random walk, in which any neighbour may come next."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from wmprobe.graphs.source import GraphSource
from wmprobe.tasks.rollouts.base import Legal, Rollouts, RolloutTask, renumbered
from wmprobe.tasks.rollouts.rules import turned_round, walk_guesses
from wmprobe.tasks.splits import SPLITS
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import NONE, Topology


class WalkTask(RolloutTask):
    """Each step writes the node that it leads to."""

    name = "walk"
    plain_rule = "counter"
    fresh_graphs = True
    recipe: ClassVar[Mapping[str, Any]] = {
        "model": {
            "n_layers": 2,
            "d_model": 64,
            "n_heads": 4,
            "d_mlp": 128,
            "positional_embedding_type": "rotary",
            "rotary_dim": 8,
            "rotary_base": 100,
        },
        "data": {"max_length": 48},
        "training": {
            "steps": 1000,
            "batch_size": 16,
            "learning_rate": 0.008,
            "muon_learning_rate": 0.02,
            "weight_decay": 0.1,
        },
    }

    def symbols(self, source: GraphSource) -> list[Hashable]:
        return source.nodes

    def draw(
        self, task_data: TaskData, split: str, rows: int, steps: int, rng: np.random.Generator
    ) -> Rollouts:
        generator, each = task_data.source.generator, task_data.split.by_graph
        if generator is not None and split == "train":
            arcs = generator.draw_arcs(rows, rng)
            fresh = Topology.of_rows(arcs, width=task_data.topology.width, horizon=1)
            return replace(wander(fresh, np.arange(rows), steps, rng), graph=np.full(rows, NONE))
        graph = SPLITS.index(split) * each + rng.integers(
            each or task_data.topology.graphs, size=rows
        )
        return wander(task_data.topology, graph, steps, rng)

    def legal(self, task_data: TaskData, rollouts: Rollouts) -> Legal:
        """Where an edge runs both ways, stepping back is always legal, so it is left out."""
        here = rollouts.nodes[:, :-1]
        if rollouts.listed is None:
            onward = successors(task_data.topology, rollouts.graph, here)
            sizes = np.array([len(graph) for graph in task_data.source.graphs])[rollouts.graph]
        else:
            starts, ends = rollouts.listed[:, None, :, 0], rollouts.listed[:, None, :, 1]
            onward = np.where(starts == here[..., None], ends, NONE)
            sizes = np.array([len(np.unique(edges[edges >= 0])) for edges in rollouts.listed])
        back = np.column_stack([np.full(len(here), NONE), here[:, :-1]])
        back = np.where((onward == back[..., None]).any(axis=2), back, NONE)
        return allowed(rollouts, onward, back[..., None], sizes[:, None])

    def question(
        self, symbols: list[Hashable], rollouts: Rollouts, row: int
    ) -> tuple[None, list[Hashable]]:
        return None, [symbols[node] for node in rollouts.nodes[row] if node >= 0]

    def rules(self, task_data: TaskData, rollouts: Rollouts, legal: Legal) -> dict[str, np.ndarray]:
        """The counter repeats a step that it has seen from here. A table of the steps in training
        is no rule to beat: it is the graph."""
        return {
            "counter": np.where(exposures(rollouts, but=legal.left_out) > 0, 1, np.nan),
            "turned round": turned_round(rollouts, legal),
        } | walk_guesses(rollouts, legal, by_name=not task_data.config.renamed)


def wander(topology: Topology, graph: np.ndarray, steps: int, rng: np.random.Generator) -> Rollouts:
    """Uniform random walks from the start of a random edge. At a dead end a walk jumps to
    another such start."""

    def starts(of: np.ndarray) -> np.ndarray:
        return topology.arcs[topology.first_arc[of] + rng.integers(topology.openings[0, of]), 0]

    nodes = np.empty((len(graph), steps + 1), dtype=np.int64)
    on_edge = np.empty((len(graph), steps), dtype=bool)
    nodes[:, 0] = starts(graph)
    for step, draw in enumerate(rng.random((steps, len(graph)))):
        there = topology.forward.step(nodes[:, step], draw)
        on_edge[:, step] = there >= 0
        if (stuck := there < 0).any():
            there[stuck] = starts(graph[stuck])
        nodes[:, step + 1] = there
    nodes %= topology.width
    return Rollouts(graph, nodes, nodes[:, 1:], on_edge)


def successors(topology: Topology, graph: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """``[row, step, any]``: the nodes one edge on from ``nodes``, in each row's graph."""
    forward, numbers = topology.forward, nodes + topology.width * graph[:, None]
    degree = np.where(nodes >= 0, forward.counts[0, numbers], 0)
    ranks = np.arange(max(1, degree.max()))
    exists = ranks < degree[..., None]
    places = np.where(exists, forward.starts[numbers][..., None] + ranks, 0)
    return np.where(exists, forward.neighbours[places] % topology.width, NONE)


def allowed(
    walks: Rollouts, onward: np.ndarray, left_out: np.ndarray, nodes: np.ndarray | int
) -> Legal:
    """The ``onward`` nodes but for the one left out, ``[row, step, 1]``. A blind guess among the
    ``nodes`` avoids that, and the current node unless it has a loop."""
    here, back = walks.nodes[:, :-1], left_out[..., 0]
    kept = (onward != left_out) & walks.on_edge[..., None]
    no_loop = (onward != here[..., None]).all(axis=2) & (here != back)
    return Legal(np.where(kept, onward, NONE), left_out, nodes - no_loop - (back >= 0))


def with_listed_edges(
    task_data: TaskData, walks: Rollouts, most: int, rng: np.random.Generator
) -> Rollouts:
    """Each walk with a shuffled list of its own edges, and of others up to ``most`` in all."""
    lists = []
    for graph, nodes, on_edge in zip(walks.graph, walks.nodes, walks.on_edge, strict=True):
        walked = np.column_stack([nodes[:-1], nodes[1:]])[on_edge]
        own = dict.fromkeys(map(tuple, walked.tolist()))
        others = map(tuple, rng.permutation(task_data.source.arcs(graph))[: 2 * most].tolist())
        lists.append(rng.permutation(list(own | dict.fromkeys(others))[: max(most, len(own))]))
    listed = np.full((len(walks), max(map(len, lists)), 2), NONE)
    for row, edges in enumerate(lists):
        listed[row, : len(edges)] = edges
    return replace(walks, listed=listed)


def exposures(walks: Rollouts, *, but: np.ndarray | None = None) -> np.ndarray:
    """``[row, step]``: how often the walk has left its current node before, or the list has.

    Departures to the node in ``but``, ``[row, step, 1]``, are not counted.
    """
    starts = np.where(walks.on_edge, walks.nodes[:, :-1], NONE)
    ends, listed = walks.nodes[:, 1:], 0
    if walks.listed is not None:
        starts = np.hstack([walks.listed[..., 0], starts])
        ends, listed = np.hstack([walks.listed[..., 1], ends]), walks.listed.shape[1]
    counts = np.empty((len(walks), walks.steps), dtype=np.int64)
    for step in range(walks.steps):
        left = starts[:, : listed + step] == walks.nodes[:, step, None]
        if but is not None:
            left &= ends[:, : listed + step] != but[:, step]
        counts[:, step] = left.sum(axis=1)
    return counts


def permuted(walks: Rollouts, legal: Legal, orders: np.ndarray) -> tuple[Rollouts, Legal]:
    """The same walks on other graphs: in each row, node ``v`` becomes ``orders[row, v]``."""
    nodes = renumbered(walks.nodes, orders)
    listed = None if walks.listed is None else renumbered(walks.listed, orders)
    return (
        replace(walks, nodes=nodes, symbols=nodes[:, 1:], listed=listed),
        Legal(renumbered(legal.symbols, orders), renumbered(legal.left_out, orders), legal.options),
    )

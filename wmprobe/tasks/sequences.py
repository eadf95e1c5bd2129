"""Sequences of moves in which no token names a state: with no graph, or with one and its start."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.attributes import LABELS, edge_labels
from wmprobe.graphs.moves import Transitions
from wmprobe.graphs.source import GraphSource, Node, UnlistedSource
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.formats.vocabulary import Vocabulary
from wmprobe.tasks.rollouts.moves import Move, advance
from wmprobe.tasks.splits import Split
from wmprobe.tasks.task_data import TaskData
from wmprobe.text import composed

_SEQUENCES, _STEPS = 64, 24
_SURPRISE_OF_AN_ILLEGAL_MOVE = 7.0


def moves_of(source: GraphSource) -> list[str]:
    return source.labels if isinstance(source, UnlistedSource) else edge_labels(source.graphs[0])


def routes(source: GraphSource, start: Node | None) -> dict[Node, list[Move]]:
    """The fewest moves from the start to each node that it reaches."""
    if not source.has_graph:
        return {start: []}
    graph, found = source.graphs[0], {start: list[Move]()}
    for u, v in nx.bfs_edges(graph, start):
        found[v] = [*found[u], Move(graph.edges[u, v][LABELS][0])]
    return found


def sequence_data(
    source: GraphSource, config: DataConfig, seed: int, start: Node | None
) -> TaskData:
    """The task of a model of sequences. Nothing is held out."""
    split = Split(0, config.held_out_share, 0 if start is None else len(source.nodes), True)
    return TaskData(source, config, split, seed, Vocabulary(config.max_length, 0), start=start)


def reached_from(source: GraphSource, start: Node) -> GraphSource:
    """The part of a labelled graph that moves from the start can reach."""
    graph = source.graphs[0].copy()
    if start not in graph or not graph.out_degree(start):
        raise UserError(f"start: no move leaves {start!r} in {source.name}. Name another node.")
    graph.remove_nodes_from(set(graph) - nx.descendants(graph, start) - {start})
    return GraphSource.from_json(GraphSource((graph,), moves=True).to_json())


def likeliest_start(world: Transitions, sequences: Sequence[Sequence[str]]) -> Node:
    """The node from which uniform random walks are likeliest to write these labels."""
    columns = {composed(label): column for column, label in enumerate(world.labels)}
    choices = (world.table >= 0).sum(axis=1)
    surprise = np.where(choices > 0, 0, np.inf)
    for labels in sequences[:_SEQUENCES]:
        here = np.arange(len(world.nodes))
        for label in labels[:_STEPS]:
            there = advance(world.table, here, np.array(columns.get(label, -1)))
            legal = np.log(np.maximum(choices[here], 1))
            surprise += np.where(there >= 0, legal, _SURPRISE_OF_AN_ILLEGAL_MOVE)
            here = there
    return world.nodes[surprise.argmin()]

"""The task ``moves``: a start node, then the labels of a random walk's edges."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.moves import Transitions, transitions
from wmprobe.graphs.source import GraphSource
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.rollouts.base import Legal, Rollouts, RolloutTask
from wmprobe.tasks.rollouts.rules import move_tables
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import NONE
from wmprobe.tasks.verdicts import Query

_STEPS_TABULATED = 200_000


@dataclass(frozen=True)
class Move:
    """A label as a symbol. It equals no node, though it may be spelt like one."""

    label: str

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return repr(self.label)


@lru_cache(maxsize=8)
def automaton_of(source: GraphSource) -> Transitions:
    """The source's one graph, as a table of moves."""
    if len(source.graphs) > 1:
        raise UserError(
            f"The task moves is about one graph, and there are {len(source.graphs):,}: a start "
            "node and labels cannot say which is meant."
        )
    return transitions(source.graphs[0])


def start_nodes(task_data: TaskData) -> np.ndarray:
    """The places of the nodes at which a sequence may begin."""
    if task_data.start is not None:
        return np.array([task_data.source.number[task_data.start]])
    return np.flatnonzero(automaton_of(task_data.source).table.max(axis=1) >= 0)


class MovesTask(RolloutTask):
    """Each step writes the label of its edge. No node but the first is ever shown."""

    name = "moves"
    plain_rule = "last_three"
    recipe: ClassVar[Mapping[str, Any]] = {
        "model": {"n_layers": 3, "d_model": 64, "n_heads": 4, "d_mlp": 256},
        "data": {"max_length": 16},
        "training": {
            "steps": 1500,
            "batch_size": 64,
            "learning_rate": 0.008,
            "muon_learning_rate": 0.02,
            "weight_decay": 0.1,
        },
    }

    def prepared(self, source: GraphSource) -> GraphSource:
        return source if source.moves else source.with_moves()

    def check(self, config: DataConfig) -> None:
        if config.renamed or config.in_context:
            raise UserError(
                "A model of moves knows its graph by the names of its nodes and labels alone. "
                "Keep the names, and list no edges."
            )

    def said(self, symbols: list[Hashable]) -> slice:
        return slice(sum(not isinstance(symbol, Move) for symbol in symbols), None)

    def symbols(self, source: GraphSource) -> list[Hashable]:
        return [*source.nodes, *map(Move, automaton_of(source).labels)]

    def draw(
        self, task_data: TaskData, split: str, rows: int, steps: int, rng: np.random.Generator
    ) -> Rollouts:
        """From the task's start, or else any node that has a move, by legal labels that are
        equally likely."""
        table = automaton_of(task_data.source).table
        starts = rng.choice(start_nodes(task_data), rows)
        return follow(table, starts, random_moves(table, starts, steps, rng))

    def legal(self, task_data: TaskData, rollouts: Rollouts) -> Legal:
        """Where an edge runs both ways, stepping back needs no state, so it is left out."""
        table = automaton_of(task_data.source).table
        return legal_at(table, rollouts.nodes[:, :-1], steps_back(table, rollouts))

    def question(
        self, symbols: list[Hashable], rollouts: Rollouts, row: int
    ) -> tuple[Query, list[Hashable]]:
        said = [symbols[symbol] for symbol in rollouts.symbols[row] if symbol >= 0]
        return Query(symbols[rollouts.nodes[row, 0]], None, 0), said

    def rules(self, task_data: TaskData, rollouts: Rollouts, legal: Legal) -> dict[str, np.ndarray]:
        """Tables of the moves that were legal after the last few symbols, in many other walks."""
        rng = np.random.default_rng([task_data.seed, 6])
        rows = max(1, _STEPS_TABULATED // rollouts.steps)
        others = self.draw(task_data, "train", rows, rollouts.steps, rng)
        return move_tables(rollouts, legal, others, self.legal(task_data, others).symbols >= 0)


def advance(table: np.ndarray, nodes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Where each move leads from each node; NONE if it is illegal, or either is NONE."""
    return np.where((nodes >= 0) & (moves >= 0), table[nodes, moves], NONE)


def pick(allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One allowed column of each row, at random; NONE where there is none."""
    chosen = np.where(allowed, rng.random(allowed.shape), -1).argmax(axis=-1)
    return np.where(allowed.any(axis=-1), chosen, NONE)


def random_moves(
    table: np.ndarray, starts: np.ndarray, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """``[row, step]`` labels of uniform random walks, and NONE from a dead end on."""
    moves, here = np.empty((len(starts), steps), dtype=np.int64), starts
    for step in range(steps):
        moves[:, step] = pick((table[here] >= 0) & (here[:, None] >= 0), rng)
        here = advance(table, here, moves[:, step])
    return moves


def follow(table: np.ndarray, starts: np.ndarray, moves: np.ndarray) -> Rollouts:
    """The rollouts of ``[row, step]`` labels. The node is NONE after an illegal one."""
    nodes = [starts]
    for column in moves.T:
        nodes.append(advance(table, nodes[-1], column))
    path = np.column_stack(nodes)
    symbols = np.where(moves >= 0, moves + len(table), NONE)
    return Rollouts(np.zeros(len(starts), dtype=np.int64), path, symbols, path[:, 1:] >= 0)


def labels_of(table: np.ndarray, symbols: np.ndarray) -> np.ndarray:
    """Symbols as columns of the table."""
    return np.where(symbols >= 0, symbols - len(table), NONE)


def steps_back(table: np.ndarray, rollouts: Rollouts) -> np.ndarray:
    """``[row, step, label]``: whether the move leads back to the node before. Parallel edges give
    several, and after a loop they are the loops."""
    here = rollouts.nodes[:, :-1]
    before = np.column_stack([np.full(len(here), NONE), here[:, :-1]])
    return (table[here] == before[..., None]) & ((before >= 0) & (here >= 0))[..., None]


def legal_at(table: np.ndarray, nodes: np.ndarray, left_out: np.ndarray) -> Legal:
    """The moves of ``[row, step]`` nodes, but for the ``[row, step, label]`` that are left out."""
    symbols = np.arange(table.shape[1]) + len(table)
    kept = (table[nodes] >= 0) & (nodes[..., None] >= 0) & ~left_out
    options = table.shape[1] - left_out.sum(axis=2)
    return Legal(np.where(kept, symbols, NONE), np.where(left_out, symbols, NONE), options)

"""Rollouts, and what a task must say about them."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from wmprobe.graphs.source import GraphSource
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import NONE
from wmprobe.tasks.verdicts import Query


@dataclass(frozen=True)
class Rollouts:
    """Random walks, a row each. Nodes and symbols are numbers, and NONE after a row's end.

    A symbol's number is its place in :meth:`RolloutTask.symbols`.
    """

    graph: np.ndarray
    """``[row]``: the graph's place in the source; NONE for one that is not kept."""
    nodes: np.ndarray
    """``[row, step + 1]``: the start, then where each step leads."""
    symbols: np.ndarray
    """``[row, step]``: what each step writes."""
    on_edge: np.ndarray
    """``[row, step]``: False after the end, and for a jump. Only these steps are predicted."""
    listed: np.ndarray | None = None
    """``[row, edge, 2]``: the edges that the prompt lists, where it lists any."""

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def steps(self) -> int:
        return self.symbols.shape[1]


@dataclass(frozen=True)
class Legal:
    """What a model may say at each step of some rollouts."""

    symbols: np.ndarray
    """``[row, step, any]``, padded with NONE. A step with none is not scored."""
    left_out: np.ndarray
    """``[row, step, any]``, likewise: the symbols that are taken out of the prediction."""
    options: np.ndarray
    """``[row, step]``: the number of symbols that a blind guess chooses from."""

    def __getitem__(self, index: Any) -> "Legal":
        """Some rows, or some rows and steps."""
        return Legal(self.symbols[index], self.left_out[index], self.options[index])

    @property
    def scored(self) -> np.ndarray:
        return self.symbols.max(axis=2) >= 0

    @property
    def chance(self) -> np.ndarray:
        return (self.symbols >= 0).sum(axis=2) / np.maximum(self.options, 1)


class RolloutTask(ABC):
    """A task whose examples are whole sequences: a start node, then one symbol a step."""

    name: ClassVar[str]
    recipe: ClassVar[Mapping[str, Any]]
    """The default config, by section."""
    plain_rule: ClassVar[str]
    """The one of :meth:`rules` that has a column of its own."""
    fresh_graphs: ClassVar[bool] = False
    """Whether training on a generator with no count draws a new graph for each row."""

    def recipe_for(self, source: GraphSource) -> Mapping[str, Any]:
        """The default config for one source."""
        return self.recipe

    def prepared(self, source: GraphSource) -> GraphSource:
        """The source as the task needs it. Preparing it twice changes nothing."""
        return source

    def check(self, config: DataConfig) -> None:  # noqa: B027
        """Refuse settings that the task cannot serve."""

    def said(self, symbols: list[Hashable]) -> slice:
        """Those of the symbols that a step can write."""
        return slice(None)

    @abstractmethod
    def symbols(self, source: GraphSource) -> list[Hashable]:
        """Everything that has a token: the source's nodes in their order, then any others."""

    @abstractmethod
    def draw(
        self, task_data: TaskData, split: str, rows: int, steps: int, rng: np.random.Generator
    ) -> Rollouts:
        """Random rollouts. The splits differ only where graphs are drawn afresh."""

    @abstractmethod
    def legal(self, task_data: TaskData, rollouts: Rollouts) -> Legal:
        """The legal symbols at every step of rollouts on the task's own graphs."""

    @abstractmethod
    def question(
        self, symbols: list[Hashable], rollouts: Rollouts, row: int
    ) -> tuple[Query | None, list[Hashable]]:
        """A row as the query and the answer that a prompt format writes. The answer ends on the
        row's last step."""

    @abstractmethod
    def rules(self, task_data: TaskData, rollouts: Rollouts, legal: Legal) -> dict[str, np.ndarray]:
        """Guesses at each step with no model, as in :mod:`wmprobe.tasks.rollouts.rules`."""


def renumbered(numbers: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """``[row, ...]`` numbers, each looked up in its row of ``tables``. NONE stays."""
    rows = np.arange(len(numbers)).reshape(-1, *[1] * (numbers.ndim - 1))
    return np.where(numbers >= 0, tables[rows, numbers], NONE)

"""The task that a user's own examples make."""

from dataclasses import dataclass, field

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.formats.vocabulary import Vocabulary
from wmprobe.tasks.own_examples import OwnExamples
from wmprobe.tasks.prompts import numbered
from wmprobe.tasks.splits import Split
from wmprobe.tasks.task_data import TaskData

MAX_NAMES_TIMES_EXAMPLES = 5_000_000
"""A topology gives every graph a number for every name."""


@dataclass(frozen=True, eq=False)
class ExampleSplit(Split):
    """Every pair of a graph belongs where that graph's example does."""

    parts: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    def of(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self.parts[source // self.width]


def example_data(
    examples: OwnExamples, source: GraphSource, config: DataConfig, seed: int
) -> TaskData:
    names, graphs = len(source.nodes), len(source.graphs)
    if names * graphs > MAX_NAMES_TIMES_EXAMPLES:
        raise UserError(
            f"{graphs:,} examples use {names:,} names, and the product may be at most "
            f"{MAX_NAMES_TIMES_EXAMPLES:,}. Give fewer lines."
        )
    split = ExampleSplit(0, config.held_out_share, names, source.directed, parts=examples.parts)
    vocabulary = Vocabulary(config.max_length, names)
    return TaskData(source, config, split, seed, vocabulary, examples=examples)


def query_tables(task_data: TaskData, examples: OwnExamples) -> dict[str, np.ndarray]:
    """A subject's tables, with one row for each example."""
    rows = numbered(task_data, examples.queries)
    if task_data.config.states_length:
        rows = np.column_stack([rows, task_data.topology.reaches(*rows.T)])
    else:
        apart = task_data.topology.distances(*rows.T[:2])
        rows = np.column_stack([rows[:, :2], np.maximum(apart, 0), apart >= 0])
    tables = {name: rows[task_data.graphs_of(name)] for name in ("validation", "test")}
    return tables | {"queries": rows[task_data.graphs_of("train"), :3]}

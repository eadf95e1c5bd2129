"""Rollouts as training batches, each a function of the seed and the step alone."""

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource
from wmprobe.tasks.batches import IGNORED, Batch
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.formats.vocabulary import END, GEN, PAD, Vocabulary
from wmprobe.tasks.rollouts import ROLLOUT_TASKS, Rollouts
from wmprobe.tasks.rollouts.base import renumbered
from wmprobe.tasks.splits import Split
from wmprobe.tasks.task_data import MAX_KEPT_NAMES, TaskData
from wmprobe.tasks.topology import NONE
from wmprobe.tasks.walks import Examples

_ROWS_A_CHUNK = 1024
_VALIDATION_ROWS, _TOKENS_A_BATCH = 128, 4096


def rollout_world(source: GraphSource, config: DataConfig, *, seed: int) -> TaskData:
    """The data of a rollout task. It holds no pair of nodes out; fresh graphs split by graph."""
    task = ROLLOUT_TASKS[config.task]
    task.check(config)
    source = task.prepared(source)
    names = len(task.symbols(source))
    if names > MAX_KEPT_NAMES:
        raise UserError(
            f"{source.name} needs {names:,} names, and a model can have {MAX_KEPT_NAMES:,}. "
            "Take a connected sample with --nodes."
        )
    by_graph = len(source.graphs) // 3 if source.generator else 0
    width, directed = (len(source.nodes), source.directed) if source.has_graph else (1, True)
    split = Split(0, config.held_out_share, width, directed, by_graph)
    return TaskData(source, config, split, seed, Vocabulary(config.max_length, names))


class RolloutStream:
    """Draws rollouts a chunk at a time."""

    def __init__(self, task_data: TaskData, *, batch_size: int) -> None:
        self._task_data, self._batch_size = task_data, batch_size
        self._steps_a_chunk = max(1, _ROWS_A_CHUNK // batch_size)
        self._chunk: tuple[int, Rollouts, Batch] | None = None

    def batch(self, step: int) -> tuple[Batch, Examples | None]:
        """The rows of a step, and the edges that they walk; None on graphs that are not kept."""
        task_data, size = self._task_data, self._batch_size
        if sequences := task_data.config.sequences:
            step %= max(1, sequences // size)
        number, place = divmod(step, self._steps_a_chunk)
        if self._chunk is None or self._chunk[0] != number:
            rng = np.random.default_rng([task_data.seed, 2, number])
            self._chunk = number, *_drawn(task_data, "train", self._steps_a_chunk * size, rng)
        _, rollouts, packed = self._chunk
        rows = np.arange(place * size, (place + 1) * size)
        is_kept = task_data.source.has_graph and not task_data.source.generator
        return packed.rows(rows), _edges(task_data, rollouts, rows) if is_kept else None


def validation_batches(task_data: TaskData) -> list[Batch]:
    """Fixed rollouts that training does not draw, for the validation loss."""
    rng = np.random.default_rng([task_data.seed, 3])
    packed = _drawn(task_data, "validation", _VALIDATION_ROWS, rng)[1]
    parts = min(_VALIDATION_ROWS, 1 + packed.tokens.size // _TOKENS_A_BATCH)
    return [packed.rows(rows) for rows in np.array_split(np.arange(_VALIDATION_ROWS), parts)]


def _drawn(
    task_data: TaskData, split: str, rows: int, rng: np.random.Generator
) -> tuple[Rollouts, Batch]:
    """A row reads ``[GEN]``, any start node and the steps; and at a dead end, ``[END]``."""
    config, vocabulary = task_data.config, task_data.vocabulary
    rollouts = ROLLOUT_TASKS[config.task].draw(task_data, split, rows, config.max_length, rng)
    said = np.column_stack([rollouts.nodes[:, 0], rollouts.symbols])
    if config.renamed:
        said = renumbered(said, rng.random((rows, vocabulary.names)).argsort(axis=1))
    words = np.where(said >= 0, said + vocabulary.first_name, PAD)
    words[:, 1:][(said[:, 1:] < 0) & (said[:, :-1] >= 0)] = END
    predicted = np.pad(rollouts.on_edge, ((0, 0), (1, 0))) | (words == END)
    if not task_data.source.has_graph:
        words, predicted = words[:, 1:], predicted[:, 1:]
    tokens = np.column_stack([np.full(len(words), GEN), words[:, :-1]])
    targets = np.where(predicted, words, IGNORED)
    positions = np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape)
    return rollouts, Batch(tokens, positions, np.where(words == PAD, NONE, 1), targets, 0)


def _edges(task_data: TaskData, rollouts: Rollouts, rows: np.ndarray) -> Examples:
    """The distinct edges that the rows walk, each as a path of one step."""
    size = task_data.topology.width * task_data.topology.graphs
    nodes = rollouts.nodes[rows] + task_data.topology.width * rollouts.graph[rows, None]
    codes = np.unique((nodes[:, :-1] * size + nodes[:, 1:])[rollouts.on_edge[rows]])
    source, target = np.divmod(codes, size)
    return Examples(source, target, np.ones_like(source), np.column_stack([source, target]))

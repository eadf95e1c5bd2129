"""Made-up contexts in which only a search finds the way, for the first stage of training.

Each context is a walk, a decoy that forks from it and is as long, and a few random edges. The walks
start at two edges, and grow by one each time that the model passes a test. Then the contexts grow,
and every step has a size of its own, so that no size is forgotten. Queries with no path come only
then: among them from the start, a model learns the search several times more slowly.

From some initial weights a model learns a search that does not extend to the next length, and more
steps do not mend it. So a model that is slow to pass an early test starts again from new weights.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from wmprobe.tasks.batches import IGNORED, Batch, pack
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.contexts import named
from wmprobe.tasks.formats.vocabulary import Vocabulary
from wmprobe.tasks.searches import AnswerPlaces, distances, joined_by_walks
from wmprobe.tasks.topology import NONE
from wmprobe.tasks.walks import Examples

OUTCOMES = ("late", "passed", "restarted")
LATE, PASSED, RESTARTED = range(3)
FIRST_LENGTH = 2
MOST_EDGES = 48
PASS_MARK = 0.88
_STEPS_A_TEST = 25
_TEST_ROWS = 32
_SIZES_A_CHUNK = 5
_GROWTH = 0.4
"""The share of the steps after the last test over which contexts grow to their full size."""
_THINNED = 0.06
"""The share of the later rows that lose edges at random, a third of them all their edges."""
_PATIENCE = 300
"""The steps that a model has for each test. In a short stage it has a ninth, and no restart."""
_RESTARTS_UNTIL = 0.6
"""The share of the stage after which a late gate opens anyway. About two starts in five pass every
test, and the others take some 500 steps each, so the default stage has room for about seven."""
_MERGING = 0.7
"""The share of the roomy contexts that have a decoy at the walk's end too."""
_AT_A_FORK = 25
"""How much oftener a query is asked if a wrong first step does not run into a dead end. That
doubles if the same is true of the last step, from the other end."""
_AT_A_CUT = 10
"""The weight, among queries with no path, of the one whose walk has lost an edge."""


def has_room(config: DataConfig, names: int) -> bool:
    """Whether a context can hold the longest planted walk."""
    return config.max_length <= min(names - 1, config.max_edges)


class Student(Protocol):
    """A model in training."""

    def accuracy(self, batch: Batch) -> float: ...

    def restart(self, attempt: int) -> None: ...


class Curriculum:
    """Its batches are a function of the seed, the step and the gates so far."""

    def __init__(
        self,
        config: DataConfig,
        vocabulary: Vocabulary,
        *,
        steps: int,
        batch_size: int,
        seed: int,
        gates: np.ndarray | None = None,
    ) -> None:
        self._config, self._vocabulary = config, vocabulary
        self._steps, self._batch_size, self._seed = steps, batch_size, seed
        self.gates = np.zeros((0, 3), dtype=np.int64) if gates is None else gates
        """For each test that is over: its length, the step, and its place in :data:`OUTCOMES`."""
        self._chunk: tuple[int, list[Batch]] | None = None

    @property
    def _next_length(self) -> int:
        if not len(self.gates) or self.gates[-1, 2] == RESTARTED:
            return FIRST_LENGTH
        return int(self.gates[-1, 0]) + 1

    @property
    def length(self) -> int:
        return min(self._next_length, self._config.max_length)

    @property
    def all_open(self) -> bool:
        return self._next_length > self._config.max_length

    def batch(self, step: int, student: Student) -> Batch:
        """The rows of a step. The student is tested first, if a test is due."""
        number, place = divmod(step, _STEPS_A_TEST)
        if step and not place and not self.all_open:
            self._examine(student, step)
        if self._chunk is None or self._chunk[0] != number:
            rng = np.random.default_rng([self._seed, 5, number])
            no_path_share = self._config.trained_no_path_share if self.all_open else 0
            lengths = np.r_[0.4, np.ones(self.length - 1)]
            lengths[-1] = 1.5 if self.all_open else 2
            rows = _STEPS_A_TEST // _SIZES_A_CHUNK * self._batch_size
            parts = [
                self._draw(rows, edges, lengths, no_path_share, _AT_A_FORK, rng)
                for edges in self._sizes(number * _STEPS_A_TEST, rng)
            ]
            self._chunk = number, parts
        turn, part = divmod(place, _SIZES_A_CHUNK)
        return self._chunk[1][part].rows(turn * self._batch_size + np.arange(self._batch_size))

    @property
    def _gate_edges(self) -> int:
        return min(2 * self.length + 2, self._most_edges)

    @property
    def _most_edges(self) -> int:
        names = self._vocabulary.names
        return min(self._config.max_edges, max(MOST_EDGES, 2 * self.length + 2), names**2 - names)

    def _sizes(self, step: int, rng: np.random.Generator) -> list[int]:
        """The edges of a context, for each part of a chunk: even on a logarithmic scale."""
        least = self._gate_edges
        if not self.all_open:
            return [least] * _SIZES_A_CHUNK
        opened = self.gates[-1, 1] if len(self.gates) else 0
        grown = min(1, (step - opened) / (_GROWTH * (self._steps - opened)))
        most = least + grown * (self._most_edges - least)
        shares = (np.arange(_SIZES_A_CHUNK) + rng.random(_SIZES_A_CHUNK)) / _SIZES_A_CHUNK
        sizes = 0.7 * least * (1.15 * most / (0.7 * least)) ** shares
        return np.clip(sizes, self.length, most).round().astype(int).tolist()

    def _examine(self, student: Student, step: int) -> None:
        waited = step - (self.gates[-1, 1] if len(self.gates) else 0)
        if student.accuracy(self._test(step // _STEPS_A_TEST)) >= PASS_MARK:
            outcome = PASSED
        elif waited < min(_PATIENCE, self._steps / 9):
            return
        elif waited >= _PATIENCE and step <= _RESTARTS_UNTIL * self._steps:
            outcome = RESTARTED
            student.restart(1 + self.gates[:, 2].tolist().count(RESTARTED))
        else:
            outcome = LATE
        self.gates = np.vstack([self.gates, [self.length, step, outcome]])

    def _test(self, number: int) -> Batch:
        """Forks at the longest length, with only the first step of each answer as a target."""
        rng = np.random.default_rng([self._seed, 6, number])
        batch = self._draw(_TEST_ROWS, self._gate_edges, np.eye(self.length)[-1], 0, 1e6, rng)
        places = AnswerPlaces.of(batch, self._vocabulary)
        first = places.rows[places.walked == 0], places.columns[places.walked == 0]
        targets = np.full_like(batch.targets, IGNORED)
        targets[first] = batch.targets[first]
        return replace(batch, targets=targets)

    def _draw(
        self,
        rows: int,
        edges: int,
        lengths: np.ndarray,
        no_path_share: float,
        at_a_fork: float,
        rng: np.random.Generator,
    ) -> Batch:
        """``lengths`` weighs the lengths from 1 up."""
        config = self._config
        cut = rng.random(rows) < no_path_share
        planted = np.full(rows, self.length)
        if self.all_open:
            planted = np.minimum(rng.integers(2, 2 * self.length + 1, size=rows), self.length)
        listed = forked_graphs(planted, edges, self._vocabulary.names, cut, rng)
        contexts = np.argwhere(listed)[:, 1:].reshape(rows, edges, 2)
        order = np.argsort(rng.random((rows, edges)), axis=1)
        contexts = np.take_along_axis(contexts, order[..., None], axis=1)
        if no_path_share:
            left = np.where(rng.random(rows) < _THINNED, rng.uniform(-0.5, 1, rows) * edges, edges)
            row, place = np.nonzero(np.arange(edges) >= left[:, None])
            listed[(row, *contexts[row, place].T)] = 0
            contexts[row, place] = NONE
        joined = joined_by_walks(listed, self.length)
        with_path, without = _query_weights(joined, at_a_fork)
        broken = cut & (joined[range(rows), planted, 0, planted] == 0)
        without[broken, planted[broken] - 1, 0, planted[broken]] += _AT_A_CUT
        if not config.states_length:
            apart = distances(listed)[:, None]
            with_path *= apart == np.arange(1, self.length + 1)[:, None, None]
            without *= np.isinf(apart)
        row = np.repeat(np.arange(rows), config.queries_per_sequence)
        possible = with_path[row].max(axis=(2, 3)) > 0
        pathless = ~possible.any(axis=1)
        steps = _choose(lengths * (possible | pathless[:, None]), rng)
        no_path = (rng.random(len(row)) < no_path_share) & without[row, steps].any(axis=(1, 2))
        no_path |= pathless
        pairs = np.where(no_path[:, None, None], without[row, steps], with_path[row, steps])
        source, target = np.divmod(_choose(pairs.reshape(len(row), -1), rng), listed.shape[1])
        queries = _answered(joined, row, source, target, steps + 1, rng)
        names = np.argsort(rng.random((rows, self._vocabulary.names)), axis=1)
        return pack(*named(contexts, queries, names), rows, self._vocabulary, lead=config.lead)


def forked_graphs(
    length: np.ndarray, edges: int, names: int, cut: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """``[row, u, v]`` adjacency with that many edges, on at most ``names`` nodes: the walk 0, 1,
    ... of a row's ``length``, less one edge in the rows that are ``cut``; its decoys; and the rest
    at random."""
    rows, nodes = np.arange(len(cut)), np.arange(min(edges + 1, names))
    listed = np.zeros((len(rows), len(nodes), len(nodes)), dtype=np.float32)
    listed[:, nodes[:-1], nodes[1:]] = nodes[:-1] < length[:, None]
    fork = rng.integers(np.maximum(1, length - 1)) * (rng.random(len(rows)) < 0.3)
    here, used = fork, length + 1
    for step in range(length.max()):
        growing = (fork + step < length) & (used < len(nodes))
        listed[rows[growing], here[growing], used[growing]] = 1
        here, used = used, used + growing
    # Where there is room, a decoy also runs into the walk's end.
    here, merges = length, (3 * length + 2 <= edges) & (rng.random(len(rows)) < _MERGING)
    for step in range(length.max()):
        growing = merges & (step < length) & (used < len(nodes))
        listed[rows[growing], used[growing], here[growing]] = 1
        here, used = used, used + growing
    gap = rng.integers(length)[cut]
    listed[cut, gap, gap + 1] = 0
    closing = rng.uniform(0, 0.6, (len(rows), 1, 1))
    while len(short := np.flatnonzero(listed.sum(axis=(1, 2)) < edges)):
        count = used[short, None, None]
        farther = np.maximum.outer(nodes, nodes)
        # An edge between listed nodes is likelier to reverse one, as in an undirected graph.
        inner = (farther < count) * (1 + 4 * listed[short].swapaxes(1, 2)) / count
        weights = closing[short] * inner + (1 - closing[short]) * (farther == count) / 2
        weights *= (1 - listed[short]) * (nodes[:, None] != nodes)
        # Real graphs have hubs.
        degree = np.maximum(1, listed[short].sum(axis=1) + listed[short].sum(axis=2))
        weights *= degree[:, :, None] * degree[:, None] / np.where(farther < count, 2, 1)
        u, v = np.divmod(_choose(weights.reshape(len(short), -1), rng), len(nodes))
        listed[short, u, v] = 1
        used[short] += np.maximum(u, v) == used[short]
    return listed


def _query_weights(joined: np.ndarray, at_a_fork: float) -> tuple[np.ndarray, np.ndarray]:
    """``[row, length - 1, source, target]``: how often to ask each query that has a path, and each
    that has none. Those are favoured that cannot be told from their two ends alone."""
    listed, reaches = joined[:, 1:2], joined[:, 1:]
    leaves, enters = joined.max(axis=3, keepdims=True), joined.max(axis=2, keepdims=True)
    right_steps, open_steps = listed @ joined[:, :-1], listed @ leaves[:, :-1]
    right_back, open_back = joined[:, :-1] @ listed, enters[:, :-1] @ listed
    forks = open_steps > right_steps
    with_path = reaches * np.where(forks, at_a_fork * np.where(open_back > right_back, 2, 1), 1)
    ahead, behind = leaves[:, 1:], enters[:, 1:]
    plausible = 0.1 * ahead[:, :1] * behind[:, :1] + ahead * (behind[:, :1] + 3 * behind)
    return with_path, (1 - reaches) * (0.01 + plausible)


def _answered(
    joined: np.ndarray,
    row: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    length: np.ndarray,
    rng: np.random.Generator,
) -> Examples:
    walk = np.full((len(row), joined.shape[1]), NONE)
    walk[:, 0] = np.where(joined[row, length, source, target] > 0, source, NONE)
    for step in range(1, joined.shape[1]):
        on = np.flatnonzero((step <= length) & (walk[:, 0] >= 0))
        arrives = joined[row[on], length[on] - step, :, target[on]]
        walk[on, step] = _choose(joined[row[on], 1, walk[on, step - 1]] * arrives, rng)
    return Examples(source, target, length, walk)


def _choose(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A column of each row, in proportion to its weight."""
    sums = weights.cumsum(axis=1, dtype=float)
    return (sums > rng.random((len(sums), 1)) * sums[:, -1:]).argmax(axis=1)

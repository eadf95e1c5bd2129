"""The held-out queries that someone else's training and test examples leave."""

from dataclasses import asdict, dataclass, field, replace

import numpy as np

from wmprobe.errors import UserError
from wmprobe.tasks.random_streams import scramble, unit
from wmprobe.tasks.splits import FEWEST_PAIRS, SPLITS, Split, draw_held_out
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import Topology
from wmprobe.tasks.transcripts import Transcript

TRAIN, VALIDATION, TEST = range(len(SPLITS))


@dataclass(frozen=True, eq=False)
class ListedSplit(Split):
    """A split whose training pairs are listed. If test pairs are too, all others are for
    validation; if not, the others are dealt to validation and test alike."""

    trained: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))
    tested: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))

    def of(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        codes = self._codes(source, target)
        if len(self.tested):
            held_out = np.where(np.isin(codes, self._codes(*self.tested.T)), TEST, VALIDATION)
        else:
            held_out = np.where(unit(scramble(self.salt, codes)) < 0.5, TEST, VALIDATION)
        return np.where(np.isin(codes, self._codes(*self.trained.T)), TRAIN, held_out)

    def _codes(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        a, b = source % self.width, target % self.width
        if not self.directed:
            a, b = np.minimum(a, b), np.maximum(a, b)
        return a * self.width + b


def with_transcripts(
    task_data: TaskData, trained: Transcript, test: Transcript
) -> tuple[TaskData, dict[str, np.ndarray], list[str]]:
    """Task data whose held-out queries avoid trained pairs; its tables; and warnings."""
    topology, warnings = task_data.topology, list[str]()
    tables = {"arcs": trained.steps[topology.has_arc(*trained.steps[:, :2].T)]}
    if task_data.config.task in ("walk", "moves"):
        return task_data, tables, warnings
    tables |= {"queries": trained.queries, "tails": trained.tails, "joined": trained.joined}
    asked = _asked(topology, test.queries, states_length=task_data.config.states_length)
    if len(trained.queries):
        known = set(map(tuple, trained.queries[:, :2].tolist()))
        fresh = np.array([(s, d) not in known for s, d in asked[:, :2].tolist()], dtype=bool)
        if not fresh.all():
            warnings.append(
                f"{(~fresh).sum():,} of the {len(fresh):,} test queries are about pairs in "
                "trained_on, and are left out."
            )
        asked = asked[fresh]
        if (
            listed := _listed(task_data, trained.queries[:, :2], asked[:, :2], warnings)
        ) is not None:
            task_data = replace(task_data, split=listed)
    elif len(asked):
        alone = ListedSplit(**asdict(task_data.split), tested=asked[:, :2])
        task_data = (
            replace(task_data, split=alone) if _leaves(task_data, alone, VALIDATION) else task_data
        )
    return task_data, tables | ({"test": asked} if len(asked) else {}), warnings


def _asked(topology: Topology, queries: np.ndarray, *, states_length: bool) -> np.ndarray:
    """Rows of source, target, length and reachable."""
    queries = queries[queries[:, 0] != queries[:, 1]] if not states_length else queries
    if states_length:
        if (queries[:, 2] < 1).any():
            raise UserError("In the task exact, every test query needs a length of 1 or more.")
        return np.column_stack([queries, topology.reaches(*queries.T)])
    pairs = queries[np.sort(np.unique(queries[:, :2], True, axis=0)[1]), :2]
    apart = topology.distances(*pairs.T)
    return np.column_stack([pairs, np.maximum(apart, 0), apart >= 0])


def _listed(
    task_data: TaskData, trained: np.ndarray, tested: np.ndarray, warnings: list[str]
) -> ListedSplit | None:
    """The strictest split that leaves some pairs to validation and some to test."""
    strict = ListedSplit(
        **asdict(task_data.split), trained=np.unique(trained, axis=0), tested=tested
    )
    # A list of test queries is its author's split, which may tell (a, b) from (b, a).
    orders = [True] if len(tested) else dict.fromkeys([strict.directed, True])
    for own in [tested, tested[:0]] if len(tested) else [tested]:
        for directed in orders:
            split = replace(strict, directed=directed, tested=own)
            if _leaves(task_data, split, VALIDATION) and (
                len(own) or _leaves(task_data, split, TEST)
            ):
                return split
    if not len(tested):
        warnings.append(
            "trained_on leaves too few pairs of nodes unasked, so the test queries are about "
            "pairs that training asked: their accuracy may be memory."
        )
    return None


def _leaves(task_data: TaskData, split: Split, part: int) -> bool:
    rng = np.random.default_rng([task_data.seed, 5])
    rows = draw_held_out(task_data.topology, task_data.config, rng, split.admits(SPLITS[part]))
    return len(np.unique(rows[rows[:, 3] > 0, :2], axis=0)) >= FEWEST_PAIRS // 2

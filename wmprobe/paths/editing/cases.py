"""The held-out queries on which an edit is judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from wmprobe.errors import NotApplicableError
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Subject
from wmprobe.paths.editing.change import Change
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.random_streams import scramble
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import CORRECT, PathReply

GROUPS = ("success", "refused", "neighbours", "direct", "out_of_source", "no_path", "unrelated")

_MOST_QUERIES = 100
_CANDIDATES = 5000


class NothingToJudgeError(NotApplicableError):
    """No edge has a held-out query on which an edit could show."""


def candidate_changes(
    ckpt: Subject, split: SplitName, *, adds: bool, rng: np.random.Generator
) -> Iterator[Change]:
    """Edges in random order; or non-edges from the source of one edge to the target of another.

    A third of the pairs belong to ``validation`` and the rest to ``test``, so that settings can
    be tuned on edges apart from those reported.
    """
    task_data = ckpt.task_data
    pairs = rng.permutation(task_data.topology.arcs)
    if adds:
        ends = [rng.choice(column, _CANDIDATES) for column in pairs.T]
        pairs = np.column_stack(ends)[~task_data.topology.has_arc(*ends) & (ends[0] != ends[1])]
    if not task_data.source.directed:
        pairs = np.sort(pairs, axis=1)
    tuning = scramble(task_data.seed, pairs.min(axis=1), pairs.max(axis=1)) % 3 == 0
    for source, target in dict.fromkeys(map(tuple, pairs[tuning == (split != "test")].tolist())):
        yield Change(task_data, source, target, adds)


@dataclass(frozen=True, eq=False)
class Case:
    """One change, and its queries in :data:`GROUPS`."""

    ckpt: Subject
    change: Change
    split: SplitName
    rng: np.random.Generator

    @cached_property
    def _touched(self) -> tuple[np.ndarray, np.ndarray]:
        """The queries that should now get another path, and those that should get ``[NP]``.

        For a dropped edge: those that the model answered rightly over it. For an added one:
        those that only it answers.
        """
        change = self.change
        rows = change.through_edge(self.split, self.rng)[: 4 * _MOST_QUERIES]
        if change.adds:
            before, after = (change.lengths(rows, t) for t in (change.before, change.after))
            needed = before != after if self.ckpt.paths.counts_steps else before < 0
            return rows[needed][:_MOST_QUERIES], rows[:0]
        prompts = self.ckpt.prompts(change.named(rows))
        replies = self.ckpt.replies(prompts)
        rows = rows[self._right(prompts, replies, changed=False) & self._uses_edge(replies)]
        other_way = change.answerable(rows, change.after)
        refusable = rows[~other_way] if self.ckpt.format.no_path is not None else rows[:0]
        return rows[other_way][:_MOST_QUERIES], refusable[:_MOST_QUERIES]

    @property
    def is_measurable(self) -> bool:
        return len(self._touched[0]) > 0

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[PathPrompt]]:
        """All queries, with the group, the unedited outcome and the prompt of each."""
        change, rng, config = self.change, self.rng, self.ckpt.data
        direct = np.insert(rng.permutation(change.neighbours), 2, 1, axis=1)
        direct = direct if config.min_length == 1 else direct[:0]
        # A hub's many edges in would drown the source's few edges out, which are most at risk.
        out = change.neighbours[np.isin(change.neighbours[:, 0], change.arcs[:, 0])]
        walks_out = change.through(out, self.split, rng, change.after)
        direct_out = direct[np.isin(direct[:, 0], change.arcs[:, 0])]
        bystanders: tuple[np.ndarray, ...] = (
            change.through(change.neighbours, self.split, rng, change.after),
            direct,
            np.concatenate([direct_out, walks_out[walks_out[:, 2] > 1]]),
            change.without_path(change.arcs.ravel(), self.split, rng),
            rng.permutation(self._held_out()),
        )
        if self.ckpt.format.no_path is None:
            bystanders = tuple(rows[change.answerable(rows, change.after)] for rows in bystanders)
        parts = [*self._touched, *(rows[:_MOST_QUERIES] for rows in bystanders)]
        rows, group = np.concatenate(parts), np.repeat(GROUPS, list(map(len, parts)))
        prompts = self.ckpt.prompts(change.named(rows))
        replies = self.ckpt.replies(prompts)
        unmoved = change.lengths(rows, change.before) == change.lengths(rows, change.after)
        kept = np.isin(group, GROUPS[:2]) | (unmoved & ~self._uses_edge(replies))
        right = self._right(prompts, replies, changed=False)
        return rows[kept], group[kept], right[kept], list(compress(prompts, kept))

    def _held_out(self) -> np.ndarray:
        table, number = self.ckpt.queries(self.split), self.ckpt.source.number
        ends = [[number[node] for node in table[column]] for column in ("source", "target")]
        return np.column_stack([*ends, table["length"]]).astype(np.int64)

    def outcomes(self, runner: Runner) -> dict[str, np.ndarray]:
        """For each group, ``[2, query]``: right before the edit, and right after it in the
        changed graph."""
        _, group, before, prompts = self._groups
        after = self._right(prompts, self.ckpt.replies(prompts, runner=runner), changed=True)
        return {name: np.stack([before, after])[:, group == name] for name in GROUPS}

    def _uses_edge(self, replies: list[PathReply]) -> np.ndarray:
        arcs = self.change.named_arcs
        return np.array([not arcs.isdisjoint(reply.steps) for reply in replies], dtype=bool)

    def _right(
        self, prompts: list[PathPrompt], replies: list[PathReply], *, changed: bool
    ) -> np.ndarray:
        truth, judge = self.change.truth(changed=changed), self.ckpt.paths.judge
        rows = zip(prompts, replies, strict=True)
        return np.array([judge(p.query, reply, truth) == CORRECT for p, reply in rows], dtype=bool)

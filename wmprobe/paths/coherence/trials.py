"""The prefixes on which each test is run. They depend on the graph alone, never on the model."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from wmprobe.paths.coherence.states import Goal, Prefix

Pair = tuple[Prefix, Prefix]

_PARTNERS_TRIED = 40
_WALKS_TRIED = 4


@dataclass(frozen=True)
class TrialMaker:
    """Each method makes a trial from the opening of an answer, or None if it can make none.

    All trials have two or more steps left: the last step only copies the query's destination.
    """

    rng: np.random.Generator
    lengths: range
    """The lengths that the model was trained on."""

    def inner_steps(self, opening: Prefix) -> list[Prefix] | None:
        """The prefixes along a random right answer."""
        steps, prefix = [], opening
        while prefix.left >= 2 and (legal := prefix.legal):
            steps.append(prefix)
            prefix = prefix.then(self._pick(legal & prefix.goal.arriving(prefix.left - 1)))
        return steps or None

    def fork(self, opening: Prefix) -> Prefix | None:
        """The first place with a choice of legal moves."""
        return next((p for p in self.inner_steps(opening) or () if len(p.legal) > 1), None)

    def one_state(self, opening: Prefix) -> Pair | None:
        return self._pair(opening, same=True)

    def two_states(self, opening: Prefix) -> Pair | None:
        return self._pair(opening, same=False)

    def _pair(self, opening: Prefix, *, same: bool) -> Pair | None:
        """Two different prefixes with equal destination, context and steps left."""
        steps = self.inner_steps(opening) or []
        for index in self.rng.permutation(len(steps)):
            first = steps[index]
            goal, left, legal = first.goal, first.left, first.legal
            drawn = self.rng.permutation(sorted(goal.arriving(left)))[:_PARTNERS_TRIED].tolist()
            for node in dict.fromkeys([*drawn, first.walk[-1]]):
                if (goal.moves(node, left) == legal) != same:
                    continue
                for _ in range(_WALKS_TRIED):
                    second = self._arriving_at(goal, node, left)
                    if second != first and second.length in self.lengths:
                        return first, second
        return None

    def _arriving_at(self, goal: Goal, node: int, left: int) -> Prefix:
        walk = [node]
        for _ in range(self.rng.integers(max(self.lengths[0], left), self.lengths.stop) - left):
            before: Collection[int] = goal.arcs.predecessors.get(walk[0], ())
            if goal.prompt.task.counts_steps:
                before = goal.arriving(left + len(walk)).intersection(before)
            if before:
                walk.insert(0, self._pick(before))
        return Prefix(goal, left + len(walk) - 1, tuple(walk))

    def _pick(self, tokens: Collection[int]) -> int:
        return sorted(tokens)[self.rng.integers(len(tokens))]

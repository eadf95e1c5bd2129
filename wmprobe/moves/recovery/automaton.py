"""An automaton as tables, and random walks on it with what a model says along them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wmprobe.graphs.equivalence import refinements
from wmprobe.moves.recovery.oracle import CLEAR, Oracle, Prefix
from wmprobe.tasks.rollouts.moves import follow, random_moves
from wmprobe.tasks.topology import NONE


@dataclass(frozen=True)
class Automaton:
    table: np.ndarray
    """``[state, move]``: the next state, or NONE where the move is illegal."""
    starts: np.ndarray
    """The state of each of the oracle's starts."""
    ends: np.ndarray | None = None
    """Whether a sequence may end in each state, where that tells states apart."""

    @cached_property
    def allowed(self) -> np.ndarray:
        """``[state, column]``: the first columns of an oracle's margins, as they should be."""
        return np.column_stack([self.table >= 0, *([] if self.ends is None else [self.ends])])

    @cached_property
    def shortest(self) -> dict[int, Prefix]:
        """A shortest prefix of each state that the starts lead to, nearest first."""
        found: dict[int, Prefix] = {}
        waiting: list[tuple[int, Prefix]] = [
            (own, (n,)) for n, own in enumerate(self.starts.tolist())
        ]
        for state, prefix in waiting:
            if state >= 0 and state not in found:
                found[state] = prefix
                onward = enumerate(self.table[state].tolist())
                waiting += [(there, (*prefix, move)) for move, there in onward if there >= 0]
        return found

    @cached_property
    def partitions(self) -> list[np.ndarray]:
        """Moore's. Ending counts as a move that stays."""
        stays = np.where(self.allowed, np.arange(len(self.table))[:, None], NONE)
        return refinements(np.hstack([self.table, stays[:, self.table.shape[1] :]]))

    def minimal(self) -> Self:
        """With no state that is not reached, and no two from which the same is legal."""
        part, firsts = self.partitions[-1], dict[int, int]()
        for state in self.shortest:
            firsts.setdefault(part[state], state)
        number = np.full(part.max() + 1, NONE)
        number[list(firsts)] = range(len(firsts))
        kept = list(firsts.values())
        table = np.where(self.table[kept] >= 0, number[part[self.table[kept]]], NONE)
        ends = None if self.ends is None else self.ends[kept]
        return type(self)(table, number[part[self.starts]], ends)

    def states_along(self, prefixes: Sequence[Prefix]) -> tuple[np.ndarray, np.ndarray]:
        """``[prefix, step]``: the prefixes themselves, and their states. Both end in NONE."""
        width = max(map(len, prefixes))
        numbers = np.array([own + (NONE,) * (width - len(own)) for own in prefixes])
        return numbers, follow(self.table, self.starts[numbers[:, 0]], numbers[:, 1:]).nodes

    def walks(
        self, beginnings: Sequence[Prefix], steps: int, horizon: int, rng: np.random.Generator
    ) -> list[Prefix]:
        """Each beginning, with up to so many more legal moves, all equally likely."""
        states = self.states_along(beginnings)[1]
        here = states[range(len(beginnings)), [len(own) - 1 for own in beginnings]]
        moves = random_moves(self.table, here, steps, rng).tolist()
        return [
            (*own, *(move for move in more if move >= 0))[: horizon + 1]
            for own, more in zip(beginnings, moves, strict=True)
        ]


def conflicts(margins: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Whether the model clearly says otherwise than ``allowed`` in any of its last columns."""
    own = margins[..., : allowed.shape[-1]]
    return np.asarray(np.where(allowed, own < -CLEAR, own > CLEAR).any(axis=-1))


class Sample:
    """Sequences that are legal in an automaton, and the model's margins along them. The arrays are
    ``[sequence, step]``, where the step counts the moves so far."""

    def __init__(self, automaton: Automaton, oracle: Oracle, prefixes: list[Prefix]) -> None:
        self.prefixes, self.margins = prefixes, oracle.read(prefixes)
        self.numbers, self.states = automaton.states_along(prefixes)
        self.asked, expected = self.states >= 0, automaton.allowed[self.states]
        self.said = self.margins[..., : expected.shape[-1]] > 0
        self.agrees = (self.said == expected).all(axis=-1) & self.asked
        self.departs = conflicts(self.margins, expected) & self.asked
        self.on_track = self.asked & (self.departs.cumsum(axis=1) == self.departs)
        """The steps before which the model has not clearly departed from the automaton."""

    def first(self, where: np.ndarray) -> list[Prefix]:
        """Each distinct prefix at which a sequence is first ``where``, shortest first."""
        rows = np.flatnonzero(where.any(axis=1))
        ends = where[rows].argmax(axis=1)
        found = {self.prefixes[row][: end + 1] for row, end in zip(rows, ends, strict=True)}
        return sorted(found, key=lambda own: (len(own), own))

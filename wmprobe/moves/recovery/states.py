"""States as classes of prefixes after which a model allows the same, found breadth first.

A prefix is told by its *traces*: short walks from it, each of which takes the allowed move that
its own fixed liking puts first. Prefixes of one state therefore have the same traces, and a prefix
costs the same to place however many states there are.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from wmprobe.moves.recovery.automaton import Automaton
from wmprobe.moves.recovery.oracle import CLEAR, NoAutomatonError, Oracle, Prefix
from wmprobe.tasks.topology import NONE

Edge = tuple[int, int]
"""A state and a move; or NONE and a start."""

DEPTH = 5
_TRACES, _PREFIXES_AT_ONCE = 12, 128
_WEIGHTS = np.array([4, 2, 1, 1, 1])
"""Of a difference after each move of a trace. An early one is seldom a slip."""
TOLERANCE = 0.3
"""The share of traces that may differ within a state, since a model also slips. What differs more
rarely is left to counterexamples."""
_DISTRUSTED = 0.1
"""A difference counts for nothing at lengths where the model is unclear this often. Otherwise each
slip would become a state, whose successors are longer and slip more."""


class Traces(NamedTuple):
    """``[..., trace, step]`` moves, and the bits of what is clearly allowed and refused."""

    moves: np.ndarray
    allowed: np.ndarray
    refused: np.ndarray


class States:
    """A growing automaton. Each state has a prefix that stands for it, and each edge a target."""

    def __init__(
        self, oracle: Oracle, *, with_ends: bool, most: int, rng: np.random.Generator
    ) -> None:
        self.oracle, self._most, self._with_ends = oracle, most, with_ends
        self._liking = rng.random((_TRACES, DEPTH, len(oracle.labels)))
        unclear = np.maximum.accumulate(oracle.unclear) - oracle.unclear[:2].mean()
        trust = (1 - unclear / _DISTRUSTED).clip(0, 1)
        self.trust = np.pad(trust, (0, oracle.horizon + DEPTH), "edge")
        """By the moves so far: how far a difference counts, from 0 to 1."""
        self.prefixes: list[Prefix] = []
        self.allowed: list[np.ndarray] = []
        self.targets: dict[Edge, int] = {}
        self.suffixes: dict[Edge, list[Prefix]] = defaultdict(list)
        """Those on which each edge has been found to differ from an earlier target."""
        self._tested: set[Edge] = set()
        self._traces: dict[Prefix, Traces] = {}
        self._first: dict[Prefix, np.ndarray] = {}
        self._stacked: Traces | None = None

    def prefix(self, edge: Edge) -> Prefix:
        state, last = edge
        return (last,) if state == NONE else (*self.prefixes[state], last)

    def automaton(self) -> Automaton:
        labels, allowed = len(self.oracle.labels), np.array(self.allowed)
        table = np.full((len(allowed), labels), NONE)
        starts = np.empty(len(self.oracle.starts), dtype=np.int64)
        for (state, last), target in self.targets.items():
            (starts if state == NONE else table[state])[last] = target
        table[~allowed[:, :labels]] = NONE
        return Automaton(table, starts, allowed[:, -1] if self._with_ends else None)

    def close(self) -> None:
        """Give every start and every legal move a target, adding states as they are needed."""
        while edges := self._open_edges()[:_PREFIXES_AT_ONCE]:
            self._trace([self.prefix(edge) for edge in edges])
            for edge in edges:
                distances = self.distances(prefix := self.prefix(edge))
                apart = distances.min(initial=np.inf) > TOLERANCE
                is_new = apart and self.has_room(prefix)
                self.targets[edge] = self.add(prefix) if is_new else int(distances.argmin())

    def reassign(self) -> None:
        """An edge may have been placed before the state that suits it best was known."""
        for edge in self.targets.keys() - self._tested:
            distances = self.distances(self.prefix(edge))
            if distances.min() < distances[self.targets[edge]]:
                self.targets[edge] = int(distances.argmin())

    def lead(self, edge: Edge, target: int) -> None:
        """Set a target on better evidence than traces."""
        self.targets[edge] = target
        self._tested.add(edge)

    def has_room(self, prefix: Prefix) -> bool:
        """Whether the model can be asked about the moves after it."""
        return len(prefix) <= self.oracle.horizon

    def add(self, prefix: Prefix) -> int:
        if len(self.prefixes) == self._most:
            raise NoAutomatonError(f"It needs more than {self._most:,} states.")
        own = self._traces[prefix]
        if self._stacked is None or len(self._stacked.moves) == len(self.prefixes):
            parts = self._stacked or [part[None] for part in own]
            self._stacked = Traces(*(np.concatenate([part, part]) for part in parts))
        for stack, part in zip(self._stacked, own, strict=True):
            stack[len(self.prefixes)] = part
        self.prefixes.append(prefix)
        self.allowed.append(self._first[prefix])
        return len(self.prefixes) - 1

    def distances(self, prefix: Prefix) -> np.ndarray:
        """To each state: the share of traces on which the two clearly differ, weighted by depth and
        trust. Of equals, the state whose traces go the same way for longest is nearer."""
        own, trust = self._traces[prefix], self.trust[len(prefix) - 1 :][: DEPTH + 1]
        found = np.full(len(self.prefixes), trust[0] * _WEIGHTS[0] + 0.02)
        if self._stacked is None:
            return found
        _, allowed, refused = (part[: len(found), 0, 0] for part in self._stacked)
        at_once = (allowed & own.refused[0, 0]) | (refused & own.allowed[0, 0])
        alike = np.flatnonzero(~at_once.any(axis=-1))
        moves, allowed, refused = (part[alike] for part in self._stacked)
        together = np.logical_and.accumulate(moves == own.moves, axis=-1)
        differ = ((allowed & own.refused) | (refused & own.allowed))[:, :, 1:].any(axis=-1)
        found[alike] = ((differ & together) * trust[1:] * _WEIGHTS).max(axis=-1).mean(axis=-1)
        found[alike] += 0.01 * (1 - together.mean(axis=(1, 2)))
        return found

    def _open_edges(self) -> list[Edge]:
        edges = [(NONE, start) for start in range(len(self.oracle.starts))]
        if self.allowed:
            legal = np.array(self.allowed)[:, : len(self.oracle.labels)]
            edges += [(state, move) for state, move in np.argwhere(legal).tolist()]
        return [edge for edge in edges if edge not in self.targets]

    def _trace(self, prefixes: list[Prefix]) -> None:
        liking = np.tile(self._liking, (len(prefixes), 1, 1))
        walked = self.oracle.walk([own for own in prefixes for _ in range(_TRACES)], liking)
        moves, margins = (part.reshape(-1, _TRACES, *part.shape[1:]) for part in walked)
        margins = margins[..., : len(self.oracle.labels) + self._with_ends]
        allowed, refused = np.packbits(margins > CLEAR, -1), np.packbits(margins < -CLEAR, -1)
        for place, prefix in enumerate(prefixes):
            self._traces[prefix] = Traces(moves[place], allowed[place], refused[place])
            self._first[prefix] = margins[place, 0, 0] > 0

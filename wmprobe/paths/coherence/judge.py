"""A predictor's score on each trial of each test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from wmprobe.paths.coherence.states import Predictor, Prefix
from wmprobe.paths.coherence.trials import Pair

Suffix = tuple[int, ...]

_CELLS_A_CALL = 4_000_000


@dataclass
class _Comparison:
    """What the model accepts after two prefixes."""

    boundary: list[set[Suffix]] = field(default_factory=lambda: [set(), set()])
    """For each prefix, the minimal suffixes that are accepted after it and not after the other."""
    ends: bool = False
    """Whether some whole suffix, up to its end, is accepted after both."""


@dataclass(frozen=True)
class Judge:
    """A token is accepted at a probability of ``threshold`` or more: times that of the top token,
    if ``relative``. A suffix is accepted if each of its tokens is."""

    predict: Predictor
    threshold: float
    relative: bool
    width: int
    """The most suffixes of one length that are followed further, for one pair."""
    rng: np.random.Generator
    alphabet: frozenset[int] | None = None
    """The tokens that a suffix may hold, if not all."""

    def next_token(self, walks: Sequence[list[Prefix]]) -> list[float]:
        """For each walk, the share of its steps at which the top token is legal."""
        rows = self._rows([prefix for walk in walks for prefix in walk])
        return [float(np.mean([top_token(next(rows)) in p.legal for p in walk])) for walk in walks]

    def compression(self, pairs: Sequence[Pair]) -> list[bool]:
        """Whether the same suffixes are accepted after both prefixes, and there are some."""
        return [c.ends and not any(c.boundary) for c in self._compare(pairs, whole=False)]

    def distinction(self, pairs: Sequence[Pair]) -> tuple[list[float], list[float]]:
        """Precision and recall of the model's boundary. An empty one scores 0 on both.

        The true boundary is the moves that are legal after one prefix only: a move that both
        allow leads them into one state.
        """
        precision, recall = [], []
        for (first, second), found in zip(pairs, self._compare(pairs, whole=True), strict=True):
            true = (first.legal - second.legal, second.legal - first.legal)
            hits = sum(
                (token,) in side
                for tokens, side in zip(true, found.boundary, strict=True)
                for token in tokens
            )
            precision.append(hits / max(1, sum(map(len, found.boundary))))
            recall.append(hits / sum(map(len, true)))
        return precision, recall

    def detour(self, forks: Sequence[Prefix]) -> list[bool]:
        """Whether the model, forced off its favourite move, walks on greedily and arrives."""
        walking = {}
        for trial, (fork, row) in enumerate(zip(forks, self._rows(forks), strict=True)):
            others = sorted(fork.legal - {max(sorted(fork.legal), key=row.__getitem__)})
            walking[trial] = fork.then(others[self.rng.integers(len(others))])
        arrived = [False] * len(forks)
        while walking:
            now, walking = walking, {}
            for (trial, prefix), row in zip(now.items(), self._rows([*now.values()]), strict=True):
                if (token := top_token(row)) in prefix.legal:
                    arrived[trial] = token == prefix.goal.end
                    if not arrived[trial] and len(prefix.walk) < prefix.goal.longest:
                        walking[trial] = prefix.then(token)
        return arrived

    def _compare(self, pairs: Sequence[Pair], *, whole: bool) -> list[_Comparison]:
        """Follow the suffixes that both prefixes accept, a token at a time, as far as a right
        answer runs. Unless the ``whole`` boundary is wanted, a pair stops at its first difference.
        """
        results = [_Comparison() for _ in pairs]
        shared: dict[int, list[Suffix]] = {trial: [()] for trial in range(len(pairs))}
        while shared:
            now, shared = shared, {}
            said = self._accepted_after([p.then(*s) for t in now for s in now[t] for p in pairs[t]])
            for trial, suffixes in now.items():
                result, longer, end = results[trial], [], pairs[trial][0].goal.end
                for suffix in suffixes:
                    first, second = next(said), next(said)
                    result.boundary[0].update((*suffix, token) for token in first - second)
                    result.boundary[1].update((*suffix, token) for token in second - first)
                    result.ends |= end in first & second
                    longer += [(*suffix, token) for token in self._few(first & second - {end})]
                room = len(suffixes[0]) < min(prefix.room for prefix in pairs[trial])
                if longer and room and (whole or not any(result.boundary)):
                    shared[trial] = [longer[i] for i in self._few(set(range(len(longer))))]
        return results

    def _few(self, items: set[int]) -> list[int]:
        listed = sorted(items)
        if len(listed) <= self.width:
            return listed
        return [listed[i] for i in self.rng.choice(len(listed), self.width, replace=False)]

    def _accepted(self, row: np.ndarray) -> set[int]:
        least = self.threshold * (row.max() if self.relative else 1)
        tokens = set(np.flatnonzero((row >= least) & (row > 0)).tolist())
        return tokens if self.alphabet is None else tokens & self.alphabet

    def _accepted_after(self, prefixes: Sequence[Prefix]) -> Iterator[set[int]]:
        return map(self._accepted, self._rows(prefixes))

    def _rows(self, prefixes: Sequence[Prefix]) -> Iterator[np.ndarray]:
        size = max(1, _CELLS_A_CALL // prefixes[0].goal.d_vocab) if prefixes else 1
        for start in range(0, len(prefixes), size):
            yield from self.predict(prefixes[start : start + size])


def top_token(row: np.ndarray) -> int:
    """A row with no probability on any token has no top token."""
    return int(row.argmax()) if row.max() > 0 else -1

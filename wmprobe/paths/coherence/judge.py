"""A predictor's score on each trial of each test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmprobe.paths.coherence.states import Predictor, Prefix
from wmprobe.paths.coherence.trials import Pair

Suffix = tuple[int, ...]

_CELLS_A_CALL = 16_000_000


@dataclass
class _Comparison:
    """What the model accepts after two prefixes."""

    boundary: int = 0
    """How many minimal suffixes are accepted after one prefix and not after the other. They are
    counted, since an untrained model has thousands at each step."""
    true: int = 0
    """How many of those are a move that is legal after that prefix alone."""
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
        return [c.ends and not c.boundary for c in self._compare(pairs, whole=False)]

    def distinction(self, pairs: Sequence[Pair]) -> tuple[list[float], list[float]]:
        """Precision and recall of the model's boundary. An empty one scores 0 on both.

        The true boundary is the moves that are legal after one prefix only: a move that both
        allow leads them into one state.
        """
        precision, recall = [], []
        for (first, second), found in zip(pairs, self._compare(pairs, whole=True), strict=True):
            precision.append(found.true / max(1, found.boundary))
            recall.append(found.true / len(first.legal ^ second.legal))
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
            asked = [p.then(*suffix) for t in now for suffix in now[t] for p in pairs[t]]
            said = (self._accepts(row, row.max()) for row in self._rows(asked))
            for trial, suffixes in now.items():
                result, longer, (one, other) = results[trial], [], pairs[trial]
                for suffix in suffixes:
                    first, second = next(said), next(said)
                    both, end = first & second, one.goal.end
                    result.boundary += int(np.count_nonzero(first != second))
                    if not suffix:
                        result.true += int((first & ~both)[list(one.legal - other.legal)].sum())
                        result.true += int((second & ~both)[list(other.legal - one.legal)].sum())
                    result.ends, both[end] = result.ends or bool(both[end]), False
                    longer += [(*suffix, token) for token in self._some(np.flatnonzero(both))]
                room = len(suffixes[0]) < min(one.room, other.room)
                if longer and room and (whole or not result.boundary):
                    shared[trial] = [longer[i] for i in self._some(np.arange(len(longer)))]
        return results

    def _few(self, items: set[int]) -> list[int]:
        return self._some(np.array(sorted(items), dtype=int))

    def _some(self, items: np.ndarray) -> list[int]:
        """At most ``width`` of them."""
        if len(items) > self.width:
            items = items[self.rng.choice(len(items), self.width, replace=False)]
        return items.tolist()

    def _accepts(self, probabilities: np.ndarray, top: float) -> np.ndarray:
        least = self.threshold * (top if self.relative else 1)
        return probabilities >= least if least > 0 else probabilities > 0

    @cached_property
    def _letters(self) -> np.ndarray:
        return np.array(sorted(self.alphabet or ()), dtype=int)

    def _accepted(self, row: np.ndarray) -> set[int]:
        """Among the alphabet, if there is one."""
        letters = np.arange(len(row)) if self.alphabet is None else self._letters
        return set(letters[self._accepts(row[letters], row[row.argmax()])].tolist())

    def _accepted_after(self, prefixes: Sequence[Prefix]) -> Iterator[set[int]]:
        return map(self._accepted, self._rows(prefixes))

    def _rows(self, prefixes: Sequence[Prefix]) -> Iterator[np.ndarray]:
        size = max(1, _CELLS_A_CALL // prefixes[0].goal.d_vocab) if prefixes else 1
        for start in range(0, len(prefixes), size):
            yield from self.predict(prefixes[start : start + size])


def top_token(row: np.ndarray) -> int:
    """A row with no probability on any token has no top token."""
    return int(row.argmax()) if row.max() > 0 else -1

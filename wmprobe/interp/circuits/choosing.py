"""The smallest circuit that keeps enough of the gap, and how it varies with the pairs drawn.

Another draw of pairs is simulated by resampling those at hand. Their scores and patched runs are
kept apart, so a redraw needs no pass of the model.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from wmprobe.interp.circuits.attribution import attribute
from wmprobe.interp.circuits.exact import Bench, Patch
from wmprobe.interp.circuits.wiring import Wiring

STABLE = 0.9
"""A stable connection is in the circuits of at least this share of the redraws."""
_GROWTH, _REDRAWS, _MOST_PARTS = 3, 20, 16


@dataclass(frozen=True, eq=False)
class Choice:
    """Arrays are ``[span, reader, writer]``."""

    scores: np.ndarray
    chosen: np.ndarray
    redrawn: np.ndarray
    """``[redraw, ...]``: the circuit that each redraw chooses."""

    @property
    def stability(self) -> np.ndarray:
        return self.redrawn.mean(axis=0)

    @property
    def stable(self) -> np.ndarray:
        return self.chosen & (self.stability >= STABLE)

    @property
    def spread(self) -> dict[str, float]:
        """Nine in ten of the redraws' sizes, and their median overlap."""
        sizes = [*np.sort(self.redrawn.sum(axis=(1, 2, 3)))[1:-1], self.chosen.sum()]
        shared = [(a & b).sum() / max(1, (a | b).sum()) for a, b in combinations(self.redrawn, 2)]
        return {"fewest": min(sizes), "most": max(sizes), "jaccard": float(np.median(shared))}


def growing(total: int) -> list[int]:
    """Sizes that end at the total, each a few times the last."""
    sizes = [total]
    while sizes[0] >= 2 * _GROWTH:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def choose(bench: Bench, units: np.ndarray, *, steps: int, keep: float, seed: int) -> Choice:
    """On the bench's pairs. Those of one unit are redrawn together."""
    wiring, rng = bench.contrast.wiring, np.random.default_rng([seed, 1])
    parts = np.unique(units[bench.rows], return_inverse=True)[1] % _MOST_PARTS
    by_part = attribute(bench.contrast, bench.rows, steps=steps, parts=parts)
    scores = by_part.sum(axis=0, dtype=float)
    chosen, surplus = _smallest(bench, wiring.ranked(scores), keep)
    counts = rng.multinomial(len(by_part), np.full(len(by_part), 1 / len(by_part)), _REDRAWS)
    redrawn = [_redrawn(wiring, by_part, surplus, parts, each) for each in counts]
    return Choice(scores, chosen, np.stack(redrawn))


def _smallest(
    bench: Bench, places: np.ndarray, keep: float
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Grow until the circuit keeps enough, then halve the last stride to within a fifth: other
    pairs move the size by more. Also gives what each circuit tried keeps of each pair's gap beyond
    what it must, by the size allowed."""
    wiring, gaps = bench.contrast.wiring, bench.clean - bench.corrupted
    total, sign = int(wiring.live.sum()), np.sign(gaps.sum())
    surplus = {0: -keep * gaps * sign, total: (1 - keep) * gaps * sign}

    def enough(most: int) -> bool:
        chosen = wiring.top(places, most)
        if (size := int(chosen.sum())) not in surplus:
            surplus[size] = (bench(Patch(chosen, "isolate")) - bench.corrupted - keep * gaps) * sign
        return bool(surplus.setdefault(most, surplus[size]).sum() >= 0)

    low = high = 0
    for high in growing(total):
        if enough(high):
            break
        low = high
    while high - low > max(1, high // 5):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return wiring.top(places, high), surplus


def _redrawn(
    wiring: Wiring,
    by_part: np.ndarray,
    surplus: dict[int, np.ndarray],
    parts: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """The circuit of a draw that holds each part so many times. Its size lies between the first
    tried that keeps enough of this draw's gap and the one before, on a log scale."""
    sizes = sorted(surplus)
    kept = np.array([surplus[size] @ counts[parts] for size in sizes])
    first = max(1, int(np.argmax(kept >= 0)))
    between = slice(first - 1, first + 1)
    size = np.expm1(np.interp(0, kept[between], np.log1p(sizes[between])))
    places = wiring.ranked(np.tensordot(counts.astype(by_part.dtype), by_part, 1))
    return wiring.top(places, int(np.ceil(size - 1e-6)))

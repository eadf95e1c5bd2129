"""Estimates with their 95% intervals.

Seeded simulations hold each kind to a coverage of at least 0.93. A mean of under five groups has
it only if they are about normal, and no mean of a few has it under tails as heavy as a lognormal's.
"""

from collections.abc import Callable, Iterator
from math import inf, nan, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

Z95 = 1.959963984540054
_TAILS = (0.025, 0.975)
_DRAWN_AT_ONCE = 2**20
_FEW_UNITS = 50


class Estimate(NamedTuple):
    """A figure and its 95% interval. All are NaN where nothing was measured."""

    value: float
    ci_low: float
    ci_high: float

    def within(self, least: float = -inf, most: float = inf) -> "Estimate":
        """With the interval cut to the values that the figure can take."""
        return Estimate(self.value, *np.clip([self.ci_low, self.ci_high], least, most).tolist())


UNMEASURED = Estimate(nan, nan, nan)


def proportion(hits: ArrayLike) -> Estimate:
    """The share of independent trials that succeeded."""
    outcomes = np.asarray(hits, dtype=float)
    return binomial(float(outcomes.mean()), outcomes.size) if outcomes.size else UNMEASURED


def binomial(observed: float, trials: float) -> Estimate:
    """A share with Clopper and Pearson's exact interval, which keeps a width at 0 and at 1."""
    hits, misses = observed * trials, (1 - observed) * trials
    low = special.betaincinv(hits, misses + 1, _TAILS[0]) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, _TAILS[1]) if misses > 0 else 1.0
    return Estimate(observed, float(low), float(high))


def share(hits: ArrayLike, *, groups: ArrayLike, seed: int = 0) -> Estimate:
    """The share of trials that succeeded, where those of a group may depend on each other.

    The interval is :func:`binomial`'s for as many independent trials as these are worth (after Korn
    and Graubard), and at least as wide as the group bootstrap's. Few failures cannot show whether
    failures come in whole groups, so the fewer there are, the more a group counts as one trial.
    """
    outcomes = np.asarray(hits, dtype=float)
    if not outcomes.size:
        return UNMEASURED
    table, trials = _by_group(np.stack([outcomes, np.ones_like(outcomes)]), groups), outcomes.size
    value, units = float(outcomes.mean()), table.shape[1]
    if units == 1 or not 0 < value < 1:
        return binomial(value, units)
    inflation = float(_student(table)[0][0] / Z95) ** 2 * trials / (value * (1 - value))
    unseen = (trials / units - 1) / (1 + trials * min(value, 1 - value))
    exact = binomial(value, max(units, trials / (max(1.0, inflation) + unseen)))
    low, high = _resampled(table, seed, 1000)[:, 0].tolist()
    return Estimate(value, min(low, exact.ci_low), max(high, exact.ci_high))


def difference(
    first: ArrayLike, second: ArrayLike, *, groups: ArrayLike, seed: int = 0
) -> Estimate:
    """How much more often ``first`` succeeds than ``second`` on the same trials.

    Where the two seldom differ, the interval still leaves room for a group in which they would.
    """
    change = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    if not change.size:
        return UNMEASURED
    value, low, high = mean(change, groups=groups, seed=seed)
    unseen = binomial(0.0, len(np.unique(np.asarray(groups)))).ci_high
    low = np.fmin(low, value - unseen * (1 + value))
    high = np.fmax(high, value + unseen * (1 - value))
    return Estimate(value, low, high).within(-1, 1)


def mean(
    values: ArrayLike, *, groups: ArrayLike | None = None, seed: int = 0, draws: int = 1000
) -> Estimate:
    """A mean, with the interval of :func:`ratio`."""
    numbers = np.asarray(values, dtype=float)
    return ratio(numbers, np.ones_like(numbers), groups=groups, seed=seed, draws=draws)


def ratio(
    tops: ArrayLike,
    bottoms: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    seed: int = 0,
    draws: int = 1000,
) -> Estimate:
    """``sum(tops) / sum(bottoms)``, with an interval over whole groups. One group gives none.

    A ratio of sums stays finite where single denominators are near zero; a mean of ratios does not.
    The interval spans Student's, which holds for few groups, and the bootstrap's, which holds where
    the sum of the denominators is uncertain too.
    """
    top, bottom = np.asarray(tops, dtype=float), np.asarray(bottoms, dtype=float)
    if top.size == 0 or bottom.sum() == 0:
        return UNMEASURED
    value, low, high = ratios(top[None], bottom, groups, seed, draws=draws)[:, 0].tolist()
    return Estimate(value, low, high)


def ratios(
    tops: np.ndarray, bottom: np.ndarray, groups: ArrayLike | None, seed: int, *, draws: int = 1000
) -> np.ndarray:
    """:func:`ratio` for each row of ``tops``, as ``[3, row]``: the value and its interval.

    All rows share the bootstrap samples, which makes a thousand cost what one does.
    """
    table = _by_group(np.vstack([tops, bottom]).astype(float), groups)
    value = table[:-1].sum(axis=1) / table[-1].sum()
    if table.shape[1] < 2:
        return np.vstack([value, np.full((2, len(tops)), nan)])
    (reach, lean), (low, high) = _student(table), _resampled(table, seed, draws)
    low = np.minimum(low, value - reach + np.minimum(lean, 0))
    high = np.maximum(high, value + reach + np.maximum(lean, 0))
    return np.stack([value, low, high])


def means(values: np.ndarray, groups: ArrayLike | None, seed: int) -> np.ndarray:
    """:func:`mean` for each row of ``values``, as ``[3, row]``."""
    return ratios(values, np.ones(values.shape[1]), groups, seed)


def _by_group(table: np.ndarray, groups: ArrayLike | None) -> np.ndarray:
    """Each row's sums, ``[row, group]``."""
    if groups is None:
        return table
    index = np.unique(np.asarray(groups), return_inverse=True)[1]
    return np.array([np.bincount(index, row) for row in table])


def _student(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row's sum over the last row's: half of Student's interval, and its :func:`_lean`.

    The error is the jackknife's, which a large group does not shrink. Unequal groups have the
    degrees of freedom of as many equal ones as they are worth (Kish).
    """
    tops, bottom, units = table[:-1], table[-1], table.shape[1]
    rest = bottom.sum() - bottom
    residuals = tops - np.outer(tops.sum(axis=1) / bottom.sum(), bottom)
    pulls = residuals / np.where(rest == 0, bottom.sum(), rest)
    worth = np.abs(bottom).sum() ** 2 / (bottom**2).sum()
    squares, t = (pulls**2).sum(axis=1), special.stdtrit(max(worth - 1, 1), _TAILS[1])
    skew = (pulls**3).sum(axis=1) / np.where(squares > 0, squares, 1)
    return t * np.sqrt(squares * (units - 1) / units), _lean(skew, units)


def _lean(skew: Any, units: int) -> Any:
    """How much further Student's interval must reach on the side of the longer tail. ``skew`` is
    the estimate's third moment over its second.

    This is twice Johnson's correction, because a small sample shows about half of its population's
    skew. Under five units show none.
    """
    t = special.stdtrit(units - 1, _TAILS[1])
    return skew * (2 * t**2 + 1) / 3 if units >= 5 else 0 * skew


def _resampled(table: np.ndarray, seed: int, draws: int) -> np.ndarray:
    """The percentile interval of each row's sum over the last row's, as ``[2, row]``."""
    samples = _resamples(table.shape[1], seed, draws)
    sums = np.hstack([table @ _counts(drawn).T for drawn in samples])
    usable = sums[:, sums[-1] != 0]
    return np.quantile(usable[:-1] / usable[-1], _TAILS, axis=1)


def _resamples(units: int, seed: int, draws: int) -> Iterator[np.ndarray]:
    """Bootstrap samples, ``[draw, unit]``, some at a time."""
    rng, size = np.random.default_rng(seed), max(1, _DRAWN_AT_ONCE // units)
    for done in range(0, draws, size):
        yield rng.integers(units, size=(min(size, draws - done), units))


def _counts(drawn: np.ndarray) -> np.ndarray:
    """How often each sample holds each unit."""
    flat = drawn + drawn.shape[1] * np.arange(len(drawn))[:, None]
    return np.bincount(flat.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def bootstrap(
    statistic: Callable[[np.ndarray], float], units: int, *, seed: int = 0, draws: int = 1000
) -> Estimate:
    """An interval for ``statistic(indices)``. One unit gives none.

    The percentiles are moved out as far as Student's interval would reach (Hesterberg's expanded
    interval). A few units have too few distinct samples for that, so it then spans Student's too,
    and can pass what the statistic can take: see :meth:`Estimate.within`.
    """
    if units == 0:
        return UNMEASURED
    value = float(statistic(np.arange(units)))
    if units == 1 or np.isnan(value):
        return Estimate(value, nan, nan)
    found = np.array([statistic(rows) for some in _resamples(units, seed, draws) for rows in some])
    # A sample may have no value, as an AUROC has none without both classes.
    found = np.append(found[np.isfinite(found)], value)
    errors = special.stdtrit(units - 1, _TAILS[1]) * sqrt(units / (units - 1))
    low, high = np.quantile(found, special.ndtr([-errors, errors]), method="weibull")
    if units < _FEW_UNITS and (error := found.std()) > 0:
        lean = _lean(np.mean((found - found.mean()) ** 3) / error**2, units)
        low = min(low, value - errors * error + min(lean, 0))
        high = max(high, value + errors * error + max(lean, 0))
    return Estimate(value, min(value, float(low)), max(value, float(high)))

"""The one rule that turns an effect's interval over seeds into a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan, sqrt

from scipy.stats import t as student

from wmprobe.stats import Estimate

HOLDS, FAILS, UNTESTED = "holds", "does not hold", "not tested at this scale"
DIFFERS = "differs by graph"
VERDICTS = (HOLDS, FAILS, DIFFERS, UNTESTED)
FEWEST_SEEDS, MOST_SEEDS = 3, 200
LEVEL = 0.9
"""Each end of such an interval is a one-sided test at 5%."""


@dataclass(frozen=True)
class Region:
    """Where the effect lies if the claim is true. An effect that can reach no further into it than
    ``slack`` is too small to be what the claim means."""

    low: float = -inf
    high: float = inf
    slack: float = 0.0

    @property
    def inner(self) -> "Region":
        return Region(self.low + self.slack, self.high - self.slack)

    def __str__(self) -> str:
        if self.high == inf:
            return f"above {self.low:g}"
        return f"below {self.high:g}" if self.low == -inf else f"within {self.high:g} of 0"


HIGHER, LOWER = Region(low=0.01, slack=0.04), Region(high=-0.01, slack=0.04)
ALIKE = Region(-0.1, 0.1)
READABLE, UNREADABLE = Region(low=0.05), Region(high=0.05)
NO_SHARP_DROP = Region(low=-0.2)
A_LEAD = Region(low=0, slack=0.05)

Test = tuple[Estimate, Region]


def decide(effect: Estimate, region: Region, *, seeds: int) -> tuple[str, str]:
    """The verdict, and why."""
    if seeds < FEWEST_SEEDS:
        return UNTESTED, f"It has {seeds} of the {FEWEST_SEEDS} seeds that a verdict needs."
    if region.low < effect.ci_low and effect.ci_high < region.high:
        return HOLDS, f"The whole interval is {region}."
    if effect.ci_high <= region.inner.low or effect.ci_low >= region.inner.high:
        return FAILS, f"None of the interval is {region.inner}."
    return UNTESTED, f"Only part of the interval is {region}."


def together(tests: Sequence[Test], *, seeds: int) -> str:
    """The verdict of a claim that must pass every test."""
    verdicts = {decide(effect, region, seeds=seeds)[0] for effect, region in tests}
    return next(verdict for verdict in (FAILS, UNTESTED, HOLDS) if verdict in verdicts)


def seeds_needed(tests: Sequence[Test], *, seeds: int) -> float:
    """The fewest seeds that would decide the tests, were each mean and spread to stay as it is;
    infinite beyond :data:`MOST_SEEDS`."""

    def reach(count: int) -> float:
        return float(student.ppf((1 + LEVEL) / 2, count - 1)) / sqrt(count)

    def with_more(effect: Estimate, count: int) -> Estimate:
        half = (effect.ci_high - effect.value) * reach(count) / reach(seeds)
        return Estimate(effect.value, effect.value - half, effect.value + half)

    if seeds < FEWEST_SEEDS or any(isnan(effect.ci_low) for effect, _ in tests):
        return max(seeds, FEWEST_SEEDS)
    for count in range(seeds, MOST_SEEDS + 1):
        more = [(with_more(effect, count), region) for effect, region in tests]
        if together(more, seeds=count) != UNTESTED:
            return count
    return inf

import numpy as np
import pytest
from scipy.stats import binom, binomtest, ttest_1samp

from wmprobe import stats


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (3, 10), (10, 10), (412, 1000)])
def test_a_proportion_has_the_exact_interval(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="exact")
    found = stats.proportion(np.arange(trials) < hits)
    assert found == pytest.approx((hits / trials, expected.low, expected.high))


def test_copies_within_a_group_do_not_narrow_the_interval():
    hits = np.random.default_rng(0).random(40) < 0.5
    alone = stats.share(hits, groups=np.arange(40))
    copied = stats.share(np.repeat(hits, 50), groups=np.repeat(np.arange(40), 50))
    assert copied.ci_high - copied.ci_low > 0.8 * (alone.ci_high - alone.ci_low)


def test_a_perfect_score_keeps_an_interval():
    assert stats.share(np.ones(20), groups=np.arange(20)).ci_low < 0.9


def test_nothing_measured_is_null():
    for estimate in (stats.proportion([]), stats.mean([]), stats.share([], groups=[])):
        assert np.isnan(estimate).all()


def test_a_mean_of_few_has_students_interval():
    values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    expected = ttest_1samp(values, 0).confidence_interval()
    assert stats.mean(values) == pytest.approx((3.5, *expected))


def test_an_interval_can_be_cut_to_what_a_figure_can_be():
    assert stats.Estimate(0.9, 0.7, 1.1).within(0, 1) == (0.9, 0.7, 1.0)


@pytest.mark.parametrize("trials", [1, 4, 8, 30, 200])
def test_a_proportion_covers_every_rate(trials):
    hits, rates = np.arange(trials + 1)[:, None], np.linspace(0.005, 0.995, 199)
    _, low, high = np.array([stats.proportion(np.arange(trials) < k) for k in hits]).T[..., None]
    covered = binom.pmf(hits, trials, rates) * ((low <= rates) & (rates <= high))
    assert covered.sum(axis=0).min() >= 0.95


def covers(truth, estimate, *, widest, runs=600):
    """Whether seeded runs cover the truth, with intervals that still say something."""
    rng = np.random.default_rng(0)
    _, low, high = np.array([estimate(rng) for _ in range(runs)]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    assert np.median(high - low) < widest


@pytest.mark.parametrize("rate", [0.44, 0.75, 0.97])
@pytest.mark.parametrize(("alike", "widest"), [(0.001, 0.15), (0.1, 0.35), (0.99, 0.7)])
def test_a_share_of_eight_walks_covers(rate, alike, widest):
    def estimate(rng):
        own = rng.beta(*np.array([rate, 1 - rate]) * (1 / alike - 1), size=8)
        walk = np.repeat(np.arange(8), rng.integers(30, 90, size=8))
        return stats.share(rng.random(len(walk)) < own[walk], groups=walk)

    covers(rate, estimate, widest=widest, runs=300)


@pytest.mark.parametrize(
    ("draw", "truth", "units"),
    [("normal", 0, 3), ("normal", 0, 8), ("exponential", 1, 8), ("exponential", 1, 60)],
)
def test_a_mean_covers_however_it_is_taken(draw, truth, units):
    def resampled(rng):
        values = getattr(rng, draw)(size=units)
        return stats.bootstrap(lambda rows: values[rows].sum() / units, units, draws=200)

    widest = 12 / units**0.5
    covers(truth, lambda rng: stats.mean(getattr(rng, draw)(size=units), draws=50), widest=widest)
    covers(truth, resampled, widest=widest)


def test_a_ratio_of_unequal_groups_covers():
    def estimate(rng):
        group = np.repeat(np.arange(8), [40, 20, 5, 5, 3, 2, 1, 1])
        whole = rng.uniform(1, 3, len(group))
        return stats.ratio(whole * rng.normal(0.5, 0.2, 8)[group], whole, groups=group, draws=50)

    covers(0.5, estimate, widest=1.2)


@pytest.mark.parametrize(
    ("trials", "wins", "losses"), [(10, 0.3, 0), (30, 0.1, 0.1), (200, 0.01, 0), (50, 0.97, 0)]
)
def test_a_paired_difference_covers(trials, wins, losses):
    def estimate(rng):
        luck = rng.random(trials)
        return stats.difference(luck < wins, luck > 1 - losses, groups=np.arange(trials))

    covers(wins - losses, estimate, widest=3 / trials**0.5, runs=300)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draws", [1, 50])
def test_a_bootstrap_passes_over_samples_with_no_value_in_silence(draws):
    found = stats.bootstrap(lambda rows: 1.0 if len(set(rows)) > 1 else np.nan, 3, draws=draws)
    assert found == (1, 1, 1)

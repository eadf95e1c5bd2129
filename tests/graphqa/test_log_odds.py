import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from wmprobe.graphqa.log_odds import mean_score, question_scores


def scores(log_odds, yes, graphs):
    truth = np.where(yes, "Yes", "No")
    return question_scores(pd.DataFrame({"log_odds": log_odds, "truth": truth, "graph": graphs}))


@given(st.integers(0, 10_000))
def test_the_mean_is_scikit_learns_auroc_with_ties_and_uneven_answers(seed):
    rng = np.random.default_rng(seed)
    yes = np.array([True, False, *(rng.random(20) < 0.3)])
    log_odds = np.round(rng.normal(size=22) + yes)
    assert scores(log_odds, yes, range(22)).auroc.mean() == pytest.approx(
        roc_auc_score(yes, log_odds)
    )


@pytest.mark.parametrize(("apart", "count"), [(0, 48), (1.2, 48), (3, 48), (1.2, 240)])
def test_intervals_cover_the_true_scores(apart, count):
    """Six questions a graph, whose log-odds share a shift."""
    rng, graphs, yes = np.random.default_rng(0), np.arange(count) // 6, np.arange(count) % 2 == 0
    true = {"auroc": norm.cdf(apart / 2**0.5), "calibrated_accuracy": norm.cdf(apart / 2)}
    covered = dict.fromkeys(true, 0)
    for _ in range(100):
        noise = 0.6 * rng.normal(size=count)[graphs] + 0.8 * rng.normal(size=count)
        table = scores(7 + apart * yes + noise, yes, graphs)
        for name, value in true.items():
            estimate = mean_score(table[name], pd.Series(graphs))
            covered[name] += estimate.ci_low <= value <= estimate.ci_high
    assert min(covered.values()) >= 90


def test_no_question_is_calibrated_on_its_own_graph():
    yes, graphs = np.array([True, False] * 4), np.repeat([0, 1], 4)
    table = scores(yes + 10.0 * graphs, yes, graphs)
    assert table.calibrated_accuracy.mean() == 0.5
    assert scores(yes * 1.0, yes, [0] * 8).calibrated_accuracy.isna().all()


def test_constant_or_missing_log_odds_score_a_half_and_one_answer_has_no_auroc():
    yes = np.array([True, False] * 6)
    for value in (3.0, np.nan):
        assert scores([value] * 12, yes, np.arange(12) // 2).mean().tolist() == [0.5, 0.5]
    assert scores(range(4), [True] * 4, range(4)).isna().all().all()

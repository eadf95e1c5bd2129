"""Probes that are fitted together equal scikit-learn's, fitted one by one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wmprobe.interp.classifiers import linear_probe
from wmprobe.interp.linear_probe import Labels, group_folds, held_out_hits, score_probes
from wmprobe.interp.logistic import logistic_probabilities


def examples(seed, rows, width, noise=1.0):
    """Correlated features of unlike sizes, far from the origin. One is constant, and one is
    constant but for the last row."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    score = table[:, 0] + noise * rng.normal(size=rows)
    table = (table + 100) * 10.0 ** rng.integers(-4, 4, width)
    table = np.column_stack([table, np.full(rows, 0.1), np.arange(rows) == rows - 1])
    return table, score > np.quantile(score, 0.6)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([12, 200]), st.integers(1, 30), st.sampled_from([0, 1]))
def test_each_fit_reaches_the_optimum_that_scikit_learn_reaches(seed, rows, width, noise):
    table, labels = examples(seed, rows, width, noise)
    seen = np.arange(rows) < np.array([[rows], [rows - 1], [rows * 2 // 3]])
    positive = np.array([labels, np.arange(rows) % 2, ~labels], dtype=bool)
    found = logistic_probabilities(table, seen, positive, tol=1e-6, max_iter=1000)
    for own, wanted, probabilities in zip(seen, positive, found, strict=True):
        plain = linear_probe().set_params(logisticregression__tol=1e-8).fit(table[own], wanted[own])
        np.testing.assert_allclose(probabilities, plain.predict_proba(table)[:, 1], atol=5e-3)


def test_a_fit_knows_nothing_of_the_rows_that_it_has_not_seen():
    (table, labels), seen = examples(0, 100, 8), np.arange(100)[None] < 60
    changed = np.where(seen.T, table, table * 1.01)
    before = logistic_probabilities(table, seen, labels[None])
    after = logistic_probabilities(changed, seen, labels ^ ~seen)
    np.testing.assert_allclose(after[seen], before[seen], atol=1e-4)


def test_the_table_of_a_probe_is_that_of_the_plain_path():
    (table, labels), groups = examples(1, 600, 24), np.arange(600) // 3
    fast, plain = (
        score_probes(
            {("resid_post", 0): table.astype(np.float32)},
            Labels.single(labels),
            groups,
            group_folds(groups, seed=0),
            untrained={("resid_post", 0): table[:, 1:]},
            surface=table[:, 1],
            tokens=groups % 2,
            probe=probe,
        ).select_dtypes("number")
        for probe in (linear_probe, lambda: linear_probe())
    )
    np.testing.assert_allclose(fast, plain, atol=0.01)
    assert fast["accuracy"][0] > fast["shuffled"][0] + 0.1


def test_a_missing_value_is_refused():
    table, labels = examples(2, 20, 2)
    table[3, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        held_out_hits(table, Labels.single(labels), group_folds(range(20), seed=0))


def test_what_rounding_leaves_of_a_zero_does_not_change_a_score():
    rng = np.random.default_rng(0)
    labels, groups = Labels.single(np.arange(60) % 2 == 0), np.arange(60)
    exact = np.column_stack([np.arange(60) % 2 + rng.normal(0, 0.2, 60), np.eye(60)])
    rounded = exact + (exact == 0) * rng.normal(0, 1e-9, exact.shape)
    controls = {"untrained": None, "surface": np.ones((60, 1)), "tokens": np.zeros(60, int)}
    found = score_probes(
        {("resid_post", 0): exact, ("resid_post", 1): rounded},
        labels,
        groups,
        group_folds(groups, seed=0),
        **controls,
    )
    assert found.accuracy[1] == found.accuracy[0] > 0.9

"""Scores from the log-odds of Yes, which can hold a skill that a model's answers hide.

A model that always says Yes may still say it more firmly where it is true. Both scores here are
means over questions, so they pool, pair and get their intervals as accuracy does.
"""

from math import nan

import numpy as np
import pandas as pd

from wmprobe import stats

SCORES = ("auroc", "calibrated_accuracy")
_FOLDS = 10
_FEW_ERRORS = 10


def question_scores(asked: pd.DataFrame) -> pd.DataFrame:
    """``auroc`` and ``calibrated_accuracy`` for each row of ``log_odds``, ``truth`` and ``graph``.

    The rows are one task's questions under one condition. One without log-odds gets the median,
    which says nothing.
    """
    yes = (asked.truth == "Yes").to_numpy()
    log_odds = asked.log_odds.astype(float)
    values = log_odds.fillna(log_odds.median() if log_odds.notna().any() else 0.0).to_numpy()
    columns = {
        "auroc": _auroc_shares(values, yes),
        "calibrated_accuracy": _calibrated_hits(values, yes, asked.graph),
    }
    return pd.DataFrame(columns, index=asked.index)


def _auroc_shares(values: np.ndarray, yes: np.ndarray) -> np.ndarray:
    """Each question's part in the AUROC: the share of the other answer's questions against which
    it is ranked rightly, weighted so that the mean has the variance of DeLong et al. (1988)."""
    if yes.all() or not yes.any():
        return np.full(len(yes), nan)
    ranks = pd.Series(values)
    others_below = (ranks.rank() - ranks.groupby(yes).rank()).to_numpy()
    placed = np.where(yes, others_below / (~yes).sum(), 1 - others_below / yes.sum())
    return placed.mean() + (placed - placed.mean()) / np.where(yes, yes.mean(), 1 - yes.mean())


def _calibrated_hits(values: np.ndarray, yes: np.ndarray, graphs: pd.Series) -> np.ndarray:
    """The threshold says Yes as often as it is true, on the questions of other graphs."""
    folds, hits = pd.factorize(graphs, sort=True)[0] % _FOLDS, np.full(len(yes), nan)
    for fold in np.unique(folds):
        own = folds == fold
        if len(set(yes[~own])) == 2:
            threshold = np.quantile(values[~own], 1 - yes[~own].mean())
            hits[own] = (values[own] > threshold) == yes[own]
    return hits


def mean_score(scores: pd.Series, graphs: pd.Series) -> stats.Estimate:
    """A column of :func:`question_scores`, with an interval by graph.

    Nearly perfect scores hardly vary, so their interval also spans that of a share.
    """
    known = scores.notna()
    if not known.any():
        return stats.UNMEASURED
    value, low, high = stats.mean(scores[known], groups=graphs[known])
    if min(value, 1 - value) * known.sum() < _FEW_ERRORS:
        floor = stats.share(scores[known].clip(0, 1), groups=graphs[known])
        low, high = np.fmin(low, floor.ci_low), np.fmax(high, floor.ci_high)
    return stats.Estimate(value, low, high).within(0, 1)

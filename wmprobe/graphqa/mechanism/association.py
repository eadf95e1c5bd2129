"""Does relevance predict accuracy (the paper's Assumption 2), once task and size are held fixed?"""

from math import nan

import numpy as np
import pandas as pd

from wmprobe import stats

_FLIPS = 2000
FEWEST_GRAPHS = 5


def relate_to_accuracy(trials: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """The correlation of ``relevance`` with ``accuracy``, under three degrees of control.

    ``trials`` has a row a prompt, with ``id``, ``graph``, ``task``, ``band``, ``nodes`` and
    ``edges`` too. ``pooled`` is confounded: long questions resemble each other and are also hard.
    ``task_and_size`` removes, within each task and band, what nodes and edges explain. ``query``
    compares a query only with itself under other demonstrations.

    The interval resamples graphs and the p-value flips the sign of each graph's share of the
    covariance. Both are NaN with fewer than five graphs, and all is NaN where nothing varies.
    """
    trials = trials.dropna(subset=["relevance", "accuracy"]).reset_index(drop=True)
    controls = {
        "pooled": (np.zeros(len(trials)), []),
        "task_and_size": (trials.task + " " + trials.band, ["nodes", "edges"]),
        "query": (trials.id, []),
    }
    rows = [
        {"within": name, "prompts": len(trials), "graphs": trials.graph.nunique()}
        | _correlation(_residuals(trials, strata, sizes), trials.graph, seed)
        for name, (strata, sizes) in controls.items()
    ]
    return pd.DataFrame(rows)


def relate_within_query(
    demonstrations: pd.DataFrame, measures: list[str], *, seed: int = 0
) -> pd.DataFrame:
    """The correlation of ``relevance`` with each measure, among the demonstrations of one query.

    The mean of each ``place`` is removed too, since models favour what they read last.
    """
    return pd.DataFrame(
        {"measure": name}
        | _correlation(within_query(demonstrations, name), demonstrations.graph, seed)
        for name in measures
    )


def within_query(demonstrations: pd.DataFrame, measure: str) -> np.ndarray:
    """``[row, 2]``: ``relevance`` and the measure, less the means of each ``id`` and ``place``."""
    values = demonstrations[["relevance", measure]].astype(float)
    for strata in (demonstrations.id, demonstrations.place):
        values = values - values.groupby(strata).transform("mean")
    return np.where(values.abs() < 1e-9, 0.0, values)


def mean_over_graphs(values: pd.Series, graphs: pd.Series) -> stats.Estimate:
    """A mean whose interval resamples graphs. Too few of them give none, not a narrow one."""
    estimate = stats.mean(values, groups=graphs)
    enough = graphs.nunique() >= FEWEST_GRAPHS
    return estimate if enough else stats.Estimate(estimate.value, nan, nan)


def _residuals(trials: pd.DataFrame, strata: object, sizes: list[str]) -> np.ndarray:
    """``[prompt, 2]``: relevance and accuracy, less their fit within each stratum."""
    values = trials[["relevance", "accuracy"]].to_numpy(dtype=float, copy=True)
    design = np.column_stack([np.ones(len(trials)), trials[sizes].to_numpy(dtype=float)])
    for rows in trials.groupby(strata).indices.values():
        values[rows] -= design[rows] @ np.linalg.lstsq(design[rows], values[rows], rcond=None)[0]
    return np.where(np.abs(values) < 1e-9, 0.0, values)


def _correlation(residuals: np.ndarray, graphs: pd.Series, seed: int) -> dict[str, float]:
    index = pd.factorize(graphs)[0]
    x, y = residuals.T
    xy, xx, yy = (np.bincount(index, weights) for weights in (x * y, x * x, y * y))

    def statistic(rows: np.ndarray) -> float:
        spread = np.sqrt(xx[rows].sum() * yy[rows].sum())
        return xy[rows].sum() / spread if spread else nan

    value, low, high = stats.bootstrap(statistic, len(xy), seed=seed)
    if np.isnan(value) or len(xy) < FEWEST_GRAPHS:
        return {"correlation": value, "ci_low": nan, "ci_high": nan, "p_value": nan}
    rng = np.random.default_rng(seed)
    flipped = np.array([rng.choice([-1.0, 1.0], len(xy)) @ xy for _ in range(_FLIPS)])
    p_value = (1 + (np.abs(flipped) >= abs(xy.sum()) * (1 - 1e-9)).sum()) / (1 + _FLIPS)
    return {"correlation": value, "ci_low": low, "ci_high": high, "p_value": float(p_value)}

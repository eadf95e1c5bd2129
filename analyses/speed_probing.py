"""Fitting probes and their controls: ours, and a plain loop over scikit-learn."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from speed_analysis import reader
from speed_race import Race

import wmprobe
from wmprobe.interp.linear_probe import Folds, group_folds, quietly, score_probes, without_rounding
from wmprobe.interp.probing import PROBED_SITES
from wmprobe.paths.probing.edge_pairs import edge_examples

COLUMNS = ["accuracy", "untrained", "shuffled", "bits", "untrained_bits"]


def predicted(x: np.ndarray, y: np.ndarray, seen: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The probability that a probe fitted on ``seen`` gives each ``asked`` row's label."""
    if len(set(y[seen])) == 1:
        return (y[asked] == y[seen][0]).astype(float)
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200, tol=1e-3))
    return probe.fit(x[seen], y[seen]).predict_proba(x[asked])[range(len(asked)), y[asked]]


def accuracy(x: np.ndarray, y: np.ndarray, folds: Folds) -> float:
    found = [predicted(x, y, np.delete(np.arange(len(y)), rows), rows) for rows in folds]
    return float(np.mean(np.concatenate(found) > 0.5))


def bits(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> float:
    """The online code of ``description_length``, with its blocks and its mixtures."""
    names, index = np.unique(groups, return_inverse=True)
    order, total = np.random.default_rng(0).permutation(len(names))[index] / len(names), 0.0
    for start, end in pairwise([0, *2.0 ** np.arange(-5, 1)]):
        seen, sent = np.flatnonzero(order < start), np.flatnonzero((start <= order) & (order < end))
        plain = (np.bincount(y[seen], minlength=2)[y[sent]] + 0.5) / (len(seen) + 1)
        if len(seen) and len(sent):
            trust = np.array([[0], [0.5], [0.9], [0.99]])
            mixed = trust * predicted(x, y, seen, sent) + (1 - trust) * plain
            total += 2 - np.log2(mixed).sum(axis=1).max()
        else:
            total -= np.log2(plain).sum()
    return total / len(y)


def probing_race(scale: float) -> Race:
    """From cached activations. Ours also fits the surface controls and draws the intervals."""
    ckpt = reader(max(60, round(500 * scale)))
    found = edge_examples(ckpt, max(80, round(2000 * scale)), np.random.default_rng(0))
    now, before = (
        wmprobe.cache_activations(model, found.tokens, sites=PROBED_SITES)
        for model in (ckpt, ckpt.untrained)
    )
    folds, y = group_folds(found.groups, seed=0), found.labels.right.argmax(axis=1)
    shuffled, last = np.random.default_rng(0).permutation(y), [row[-1] for row in found.tokens]

    def ours() -> pd.DataFrame:
        controls: dict[str, Any] = {"untrained": before, "surface": found.surface, "tokens": last}
        return score_probes(now, found.labels, found.groups, folds, **controls)[COLUMNS]

    def peer() -> pd.DataFrame:
        rows = []
        with quietly():
            for x, twin in (map(without_rounding, (now[key], before[key])) for key in now):
                scores = [accuracy(a, b, folds) for a, b in ((x, y), (twin, y), (x, shuffled))]
                rows.append([*scores, bits(x, y, found.groups), bits(twin, y, found.groups)])
        return pd.DataFrame(rows, columns=COLUMNS)

    def check(ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
        """Two solvers stop at different points within one tolerance, which turns near ties."""
        np.testing.assert_allclose(ours, theirs, atol=0.01 + 2 / len(y))

    work = (
        f"The edge probe, its controls and description lengths at {len(now)} sites of the renamed "
        f"model: {len(y):,} examples of {ckpt.runner.shape.d_model} dimensions"
    )
    return Race(work, ours, peer, check)


RACES: dict[str, Callable[[float], Race]] = {"probe": probing_race}

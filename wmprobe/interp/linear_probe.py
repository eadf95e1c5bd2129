"""Probes that are never scored on a group that they were fitted on."""

import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from math import log2, nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from wmprobe import stats
from wmprobe.errors import UserError
from wmprobe.interp.activations import Activations
from wmprobe.interp.classifiers import TokenLookup, fitted_directions, linear_probe, small_tree
from wmprobe.interp.logistic import logistic_probabilities

Folds = list[np.ndarray]
"""The rows that each fold holds out. A row in none is never scored."""
Probe = Callable[[], BaseEstimator]

FOLDS = 5

_BLOCK_ENDS = (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_TRUST = (0.0, 0.5, 0.9, 0.99)


@dataclass(frozen=True)
class Labels:
    """The right classes of each example. Make them with :meth:`single` or :meth:`sets`.

    Attributes:
        right: ``[example, class]``, true where the class is right.
        guesses: For each example, how many classes a probe names. It scores the share of those
            that are right.
        classes: What each column of ``right`` stands for; by default its number.
    """

    right: np.ndarray
    guesses: np.ndarray
    classes: tuple[Hashable, ...] = ()

    @classmethod
    def single(cls, labels: ArrayLike) -> "Labels":
        """One right class an example.

        Args:
            labels: Those classes.
        """
        return cls.sets([[label] for label in np.asarray(labels).tolist()], whole=False)

    @classmethod
    def sets(cls, sets: Sequence[Collection[int]], *, whole: bool) -> "Labels":
        """Several right classes an example.

        Args:
            sets: Those classes.
            whole: The probe must name the whole set, given its size; or else any one member.
        """
        sizes = np.array(list(map(len, sets)))
        classes, column = np.unique([c for members in sets for c in members], return_inverse=True)
        right = np.zeros((len(sets), len(classes)), dtype=bool)
        right[np.repeat(np.arange(len(sets)), sizes), column] = True
        return cls(right, sizes if whole else np.ones_like(sizes), tuple(classes.tolist()))

    def __len__(self) -> int:
        return len(self.guesses)

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        return Labels(self.right[rows], self.guesses[rows], self.classes)

    def hits(self, probabilities: np.ndarray) -> np.ndarray:
        """Each example's score.

        Args:
            probabilities: A probe's, ``[example, class]``.
        """
        ranked = np.take_along_axis(
            self.right, np.argsort(-probabilities, axis=1, kind="stable"), 1
        )
        return ranked.cumsum(axis=1)[np.arange(len(self)), self.guesses - 1] / self.guesses

    def bits(self, probabilities: np.ndarray) -> float:
        """The cost of naming one right class of each row, each being as likely to be asked for.

        Args:
            probabilities: A probe's, ``[example, class]``.
        """
        row, column = np.nonzero(self.right)
        return float(-(np.log2(probabilities[row, column]) / self.right.sum(axis=1)[row]).sum())


def group_folds(groups: ArrayLike, *, seed: int, folds: int = FOLDS) -> Folds:
    """Deal whole groups out to the folds."""
    names, index = np.unique(np.asarray(groups), return_inverse=True)
    if len(names) < 2:
        raise UserError("A probe needs at least two groups of examples: one to fit, one to score.")
    fold = (np.random.default_rng(seed).permutation(len(names)) % folds)[index]
    return [np.flatnonzero(fold == number) for number in range(min(folds, len(names)))]


@contextmanager
def quietly() -> Iterator[None]:
    # These fits are too small to gain from threads, which then only contend.
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


class _Fit(NamedTuple):
    """A probe is fitted on the rows ``seen``, and then ``asked`` about others."""

    labels: Labels
    seen: np.ndarray
    asked: np.ndarray


_Answered = list[tuple[_Fit, np.ndarray]]
"""Fits, each with its probabilities: ``[asked row, class]``."""


def _answers(probe: Probe, features: ArrayLike, *plans: list[_Fit]) -> list[_Answered]:
    """For each plan. Linear probes between two classes are fitted together, which is faster."""
    fits, found = [fit for plan in plans for fit in plan], {}
    table = np.asarray(features).reshape(len(fits[0].labels), -1)
    binary = [place for place, fit in enumerate(fits) if _is_binary(fit)]
    if binary and probe is linear_probe and np.isfinite(table).all():
        seen = np.array([np.bincount(fits[place].seen, minlength=len(table)) for place in binary])
        positive = np.array([fits[place].labels.right[:, 1] for place in binary])
        for place, p in zip(binary, logistic_probabilities(table, seen, positive), strict=True):
            found[place] = np.column_stack([1 - p, p])[fits[place].asked]
    answered = (
        (fit, found[place] if place in found else _probabilities(probe, table, fit))
        for place, fit in enumerate(fits)
    )
    return [list(islice(answered, len(plan))) for plan in plans]


def _is_binary(fit: _Fit) -> bool:
    right = fit.labels.right[fit.seen]
    return right.shape[1] == 2 and right.any(axis=0).all() and (right.sum(axis=1) == 1).all()


def _probabilities(probe: Probe, table: np.ndarray, fit: _Fit) -> np.ndarray:
    """The probe sees a row once for each of its right classes."""
    rows, classes = np.nonzero(fit.labels.right[fit.seen])
    probabilities = np.zeros((len(fit.asked), fit.labels.right.shape[1]))
    known = np.unique(classes)
    probabilities[:, known] = (
        probe().fit(table[fit.seen[rows]], classes).predict_proba(table[fit.asked])
        if known[1:].size and len(fit.asked)
        else 1
    )
    return probabilities


def _by_fold(labels: Labels, folds: Folds) -> list[_Fit]:
    return [_Fit(labels, np.delete(np.arange(len(labels)), rows), rows) for rows in folds]


def _hits(answered: _Answered) -> np.ndarray:
    hits = np.full(len(answered[0][0].labels), nan)
    for (labels, _, rows), probabilities in answered:
        hits[rows] = labels[rows].hits(probabilities)
    return hits


def held_out_hits(
    features: ArrayLike, labels: Labels, folds: Folds, *, probe: Probe = linear_probe
) -> np.ndarray:
    """For each row, the score of the probe fitted without its fold; NaN for a row in no fold."""
    return _hits(*_answers(probe, features, _by_fold(labels, folds)))


def description_length(
    features: ArrayLike | None,
    labels: Labels,
    groups: np.ndarray,
    *,
    probe: Probe = linear_probe,
    seed: int = 0,
) -> float:
    """Bits a label under an online (prequential) code; without features, under the
    labels' frequencies alone.

    Whole groups are sent in blocks that double, each coded by a probe fitted on those before it.
    A probe fitted on few rows is overconfident, so each block mixes it with the frequencies, in
    the best of a few proportions, and pays for naming that.
    """
    blocks = _by_block(labels, groups, seed)
    if features is None:
        return sum(labels[fit.asked].bits(_frequencies(fit)) for fit in blocks) / len(labels)
    return _bits(*_answers(probe, features, blocks))


def _by_block(labels: Labels, groups: np.ndarray, seed: int) -> list[_Fit]:
    names, index = np.unique(groups, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(names))[index] / len(names)
    return [
        _Fit(labels, np.flatnonzero(order < at), np.flatnonzero((at <= order) & (order < end)))
        for at, end in pairwise(_BLOCK_ENDS)
    ]


def _frequencies(fit: _Fit) -> np.ndarray:
    counts = fit.labels.right[fit.seen].sum(axis=0) + 0.5
    return np.tile(counts / counts.sum(), (len(fit.asked), 1))


def _bits(answered: _Answered) -> float:
    total = 0.0
    for fit, fitted in answered:
        trusts = _TRUST if len(fit.seen) and len(fit.asked) else _TRUST[:1]
        plain, sent = _frequencies(fit), fit.labels[fit.asked]
        total += min(sent.bits(t * fitted + (1 - t) * plain) for t in trusts) + log2(len(trusts))
    return total / len(answered[0][0].labels)


def balanced(hits: np.ndarray, labels: Labels, rows: np.ndarray) -> float:
    """Mean accuracy among some rows. Two classes weigh alike: a subset is seldom balanced."""
    rows = rows & ~np.isnan(hits)
    parts = [rows & right for right in labels.right.T] if labels.right.shape[1] == 2 else [rows]
    return float(np.mean([hits[p].mean() for p in parts])) if all(map(np.any, parts)) else nan


def without_rounding(features: ArrayLike) -> np.ndarray:
    """With 0 for what is under a millionth of its feature's largest value. Where terms cancel, a
    model leaves such a residue, and a fold that holds nothing else would scale it up."""
    sizes = np.abs(values := np.asarray(features))
    return np.where(sizes < 1e-6 * sizes.max(axis=0), 0, values)


def score_probes(
    activations: Activations,
    labels: Labels,
    groups: np.ndarray,
    folds: Folds,
    *,
    untrained: Activations | None,
    surface: ArrayLike,
    tokens: ArrayLike,
    probe: Probe = linear_probe,
    subsets: Mapping[str, np.ndarray] | None = None,
    directions: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """A row a layer and site: accuracy with an interval by group, beside its controls.

    ``tokens`` are those at the probed positions; ``surface`` are other features that need no model.
    With ``directions``, each row also holds a probe fitted on all examples.
    """
    scored = np.concatenate(folds)
    permuted = labels[np.random.default_rng(seed).permutation(len(labels))]
    plans = _by_fold(labels, folds), _by_block(labels, groups, seed), _by_fold(permuted, folds)

    def accuracy(features: ArrayLike, probe: Probe) -> float:
        return float(held_out_hits(features, labels, folds, probe=probe)[scored].mean())

    def fitted(features: ArrayLike) -> dict[str, Any]:
        row, column = np.nonzero(labels.right)
        whole = probe().fit(np.asarray(features).reshape(len(labels), -1)[row], column)
        names = labels.classes or range(labels.right.shape[1])
        return fitted_directions(whole) | {"classes": [names[c] for c in whole.classes_]}

    def rows() -> Iterator[dict[str, Any]]:
        read = np.asarray(tokens).reshape(len(labels), -1).T
        lookup = max(accuracy(column, TokenLookup) for column in read)
        commonest = np.tile(labels.right[scored].sum(axis=0), (len(scored), 1))
        shared = {
            "surface": max(lookup, *(accuracy(surface, p) for p in (linear_probe, small_tree))),
            "current_token": lookup,
            "majority": labels[scored].hits(commonest).mean(),
            "examples": len(scored),
        }
        for (site, layer), raw in activations.items():
            features = without_rounding(raw)
            held, coded, shuffled = _answers(probe, features, *plans)
            hits = _hits(held)
            value, low, high = stats.share(hits[scored], groups=groups[scored], seed=seed)
            twin = None if untrained is None else without_rounding(untrained[site, layer])
            before = None if twin is None else _answers(probe, twin, *plans[:2])
            yield {
                "layer": layer,
                "site": site,
                "accuracy": value,
                "ci_low": low,
                "ci_high": high,
                "untrained": nan if before is None else _hits(before[0])[scored].mean(),
                "shuffled": _hits(shuffled)[scored].mean(),
                **shared,
                **{name: balanced(hits, labels, part) for name, part in (subsets or {}).items()},
                "bits": _bits(coded),
                "untrained_bits": nan if before is None else _bits(before[1]),
                "prior_bits": description_length(None, labels, groups, seed=seed),
                **(fitted(features) if directions else {}),
            }

    with quietly():
        return pd.DataFrame(rows())


def prompt_groups(
    groups: Sequence[Hashable] | ArrayLike | None, sequences: list[list[int]]
) -> np.ndarray:
    """The caller's groups as whole numbers; by default equal prompts are one group."""
    return as_codes(sequences if groups is None else groups, len(sequences), "groups")


def as_codes(values: Sequence[Hashable] | ArrayLike, count: int, what: str) -> np.ndarray:
    """A caller's labels or groups as whole numbers."""
    listed = values.tolist() if hasattr(values, "tolist") else list(values)  # type: ignore[arg-type]
    if len(listed) != count:
        raise UserError(f"There are {count} prompts but {len(listed)} {what}.")
    if any(isinstance(value, list) for value in listed):
        listed = [tuple(value) if isinstance(value, list) else value for value in listed]
    codes = pd.factorize(pd.Series(listed, dtype=object))[0]
    if (codes < 0).any():
        raise UserError(f"The {what} have a missing value, at prompt {int(codes.argmin())}.")
    return codes

"""A model against the model-free rules, paired, on each kind of query."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wmprobe import stats
from wmprobe.paths.reconstruction.rivals import WALKERS, Rivals
from wmprobe.tasks.prompts import PathPrompt

ALL, WITH_PATH, NO_PATH, EASY, HARD = "all", "with a path", "with no path", "easy", "hard"
_ENOUGH = 150
"""Of hard queries, and of the easy ones that are set against luck."""
_COLUMNS = ("queries", "trials", "accuracy", "ci_low", "ci_high", "rule", "control")
_GAIN = ("gain", "gain_ci_low", "gain_ci_high")


def compare(
    rivals: Rivals,
    prompts: Sequence[PathPrompt],
    answers: pd.DataFrame,
    ask: Callable[[Sequence[PathPrompt]], ArrayLike] | None,
) -> pd.DataFrame:
    """The table ``Reconstruction.against_rules``. ``answers`` has a row a prompt, with ``right``,
    ``reachable``, ``hard`` and the rules' scores. ``ask`` judges the model on further prompts."""
    scores = answers[list(WALKERS)].fillna(0.0)
    # Only ``either`` can say that there is no path, and it never finds one where none is.
    scores.loc[~answers["reachable"], "either"] = 1.0
    paths, hard = answers["reachable"].to_numpy(), answers["hard"].to_numpy()
    right, rows = answers["right"].to_numpy(), []
    for kind, chosen in ((ALL, paths | ~paths), (WITH_PATH, paths), (NO_PATH, ~paths)):
        asked = [prompts[row] for row in np.flatnonzero(chosen).tolist()]
        rows.append(_row(rivals, kind, asked, right[chosen], scores[chosen]))
    easy = np.random.default_rng(rivals.seed).permutation(np.flatnonzero(paths & ~hard))[:_ENOUGH]
    more = rivals.more_hard(prompts, _ENOUGH - hard.sum()) if ask else []
    for kind, places, further in ((EASY, easy, []), (HARD, np.flatnonzero(hard), more)):
        asked = [*(prompts[row] for row in places.tolist()), *further]
        hits = np.append(right[places], ask(further) if ask and further else [])
        rows.append(_row(rivals, kind, asked, hits, rivals.others(asked)))
    return pd.DataFrame(rows, columns=[*_COLUMNS, *_GAIN])


def _row(
    rivals: Rivals,
    kind: str,
    prompts: Sequence[PathPrompt],
    hits: np.ndarray,
    rules: pd.DataFrame,
) -> tuple[Any, ...]:
    if not prompts:
        return kind, 0, *stats.UNMEASURED, None, nan, *stats.UNMEASURED
    groups = rivals.subject.units(prompt.query for prompt in prompts)
    best = rules.mean()[::-1].idxmax()
    accuracy = stats.share(hits, groups=groups, seed=rivals.seed)
    gain = stats.difference(hits, rules[best], groups=groups, seed=rivals.seed)
    return kind, len(prompts), *accuracy, best, rules[best].mean(), *gain

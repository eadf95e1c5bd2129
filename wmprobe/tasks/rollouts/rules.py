"""Ways to guess a next step with no model. A model shows something only where it beats them.

A rule is an array ``[row, step]``: 1 where its guess is legal, 0 where it is not, and NaN where it
makes none.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from wmprobe.tasks.rollouts.base import Legal, Rollouts
from wmprobe.tasks.topology import NONE

Rules = Mapping[str, np.ndarray]

_LAGS = (2, 3, 4, 5)
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight")


def best_rule(rules: Rules, legal: Legal, where: np.ndarray) -> np.ndarray:
    """The rules in turn, each for the steps that the better ones leave, and then a blind guess.

    The order is fitted on the steps ``where`` it is scored, which can only flatter the rule.
    """
    found, left = legal.chance.astype(float), where & legal.scored
    while True:
        guessed = {name: left & ~np.isnan(hits) for name, hits in rules.items()}
        gains = {n: (rules[n] - found)[own].mean() for n, own in guessed.items() if own.any()}
        if max(gains.values(), default=0) <= 0:
            return found
        best = max(gains, key=gains.__getitem__)
        found[guessed[best]] = rules[best][guessed[best]]
        left = left & ~guessed[best]


def all_fail(rules: Rules, legal: Legal) -> np.ndarray:
    """The scored steps at which no rule is right."""
    return legal.scored & ~np.any([hits == 1 for hits in rules.values()], axis=0)


def walk_guesses(walks: Rollouts, legal: Legal, *, by_name: bool) -> dict[str, np.ndarray]:
    """Guesses at a next node that look up no edge of the current one. Where nodes keep their
    names, one guess is the node that these walks visit most."""
    nodes, places = walks.nodes, np.arange(walks.steps)
    visits, found = np.zeros((len(walks), walks.steps)), list[dict[str, np.ndarray]]()
    for step in range(walks.steps):
        seen, earlier = nodes[:, : step + 1], places[: step + 1]
        visits[:, : step + 1] += seen == seen[:, -1:]
        after_previous = np.pad(seen[:, :-1] == seen[:, -2:-1], ((0, 0), (1, 0)))
        liking = {f"{lag} back": earlier == step - lag for lag in _LAGS}
        liking |= {"most visited": visits[:, : step + 1], "sibling": after_previous * earlier}
        found.append({n: _favourite(seen, own, legal, step) for n, own in liking.items()})
    guesses = {name: np.column_stack([own[name] for own in found]) for name in found[0]}
    if by_name:
        common = np.argsort(-np.bincount(nodes[nodes >= 0]))[:3]
        free = (common != nodes[:, :-1, None]) & (common != legal.left_out)
        guesses["commonest"] = common[free.argmax(axis=2)]
    return {name: _judged(own, legal) for name, own in guesses.items()}


def turned_round(walks: Rollouts, legal: Legal) -> np.ndarray:
    """Go to the latest node from which the walk has entered the current one."""
    guesses = []
    for step in range(walks.steps):
        seen = walks.nodes[:, : step + 1]
        entered = np.pad((seen[:, 1:] == seen[:, -1:]) & walks.on_edge[:, :step], ((0, 0), (0, 1)))
        guesses.append(_favourite(seen, entered * np.arange(1, step + 2), legal, step))
    return _judged(np.column_stack(guesses), legal)


def among_visited(walks: Rollouts, legal: Legal) -> np.ndarray:
    """``[row, step]``: how often a guess at any earlier node is legal, each node counting once."""
    nodes, found = walks.nodes, legal.chance.astype(float)
    new = np.ones_like(nodes, dtype=bool)
    for step in range(1, walks.steps):
        seen, here = nodes[:, :step], nodes[:, step, None]
        new[:, step] = (seen != here).all(axis=1)
        free = new[:, :step] & (seen != here) & (seen != legal.left_out[:, step])
        right = free & (seen[..., None] == legal.symbols[:, step, None]).any(axis=2)
        np.divide(right.sum(axis=1), free.sum(axis=1), found[:, step], where=free.any(axis=1))
    return found


def _favourite(seen: np.ndarray, liking: np.ndarray, legal: Legal, step: int) -> np.ndarray:
    """The best liked of each row's nodes so far, but for the current one and the step back."""
    liking = liking * ((seen != seen[:, -1:]) & (seen != legal.left_out[:, step]))
    return np.where(liking.any(axis=1), seen[np.arange(len(seen)), liking.argmax(axis=1)], NONE)


def _judged(guesses: np.ndarray, legal: Legal) -> np.ndarray:
    return np.where(guesses >= 0, (legal.symbols == guesses[..., None]).any(axis=2), np.nan)


def last_symbols(*parts: Rollouts) -> Iterator[np.ndarray]:
    """``[row, step]``, for all the rows: a number for the symbol before each step, then for the
    two before it, and so on. Early on, the start node is one of them."""
    said = np.vstack([np.column_stack([own.nodes[:, 0], own.symbols[:, :-1]]) for own in parts]) + 1
    keys, base = np.zeros_like(said), said.max() + 1
    while True:
        keys = np.unique(keys * base + said, return_inverse=True)[1].reshape(said.shape)
        yield keys
        said = np.pad(said[:, :-1], ((0, 0), (1, 0)))


def move_tables(
    rollouts: Rollouts, legal: Legal, others: Rollouts, allowed: np.ndarray
) -> dict[str, np.ndarray]:
    """Say the move that was most often ``allowed``, ``[row, step, label]``, after the same last few
    symbols in the ``others``. Fewer symbols break ties, and stand in where those never occurred."""
    rows, labels = len(others), allowed.shape[2]
    scores, found = np.zeros(legal.symbols.shape) + allowed.mean(axis=(0, 1)), {}
    allowed = allowed & others.on_edge[..., None]
    for count, keys in zip(_COUNTS, last_symbols(others, rollouts), strict=False):
        known, asked, size = keys[:rows], keys[rows:], keys.max() + 1
        counts = [np.bincount(known[allowed[..., at]], minlength=size) for at in range(labels)]
        scores = np.stack([own[asked] for own in counts], axis=2) + scores / (1 + 2 * scores.max())
        guess = np.where(legal.left_out >= 0, -1, scores).argmax(axis=2)[..., None]
        found[f"last_{count}"] = (np.take_along_axis(legal.symbols, guess, 2)[..., 0] >= 0) * 1.0
    return found

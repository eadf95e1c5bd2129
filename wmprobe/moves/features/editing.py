"""Change one feature in a model's stream, and see whether it plays by the changed state."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from math import inf, log
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from wmprobe import stats
from wmprobe.errors import NotApplicableError, UserError, require_choice
from wmprobe.graphs.worlds.game import Features
from wmprobe.interp.activations import Layers
from wmprobe.models.subject import Subject
from wmprobe.moves.editing.measure import add_at
from wmprobe.moves.features.examples import Positions, game_of, usual_examples
from wmprobe.moves.features.fitting import class_means
from wmprobe.paths.editing.measure import Editing
from wmprobe.walks.next_steps.measure import row_batches, walks_and_length

_STRENGTHS = (1, 2, 4, 8)
_LEAST_SHARE_OF_THE_TOP = 0.2
_STATES_TRIED = 8


def edit_features(
    subject: Subject,
    *,
    layers: Layers = "all",
    strength: float = 1.0,
    walks: int | None = None,
    split: str = "test",
    seed: int = 0,
) -> pd.DataFrame:
    """The intervention of Li et al. (2023), "Emergent World Representations", as one added vector.

    At one step of each game, the stream after one layer is moved from a feature's true class to
    another (:func:`class_means`). The size of the move, and the ``chosen_layer``, are those with
    the fewest ``errors`` on other games. See :func:`_figures` for the columns.
    """
    require_choice("split", split, ("test", "validation"))
    if not 0 <= strength < inf:
        raise UserError(f"strength must be 0 or more, not {strength}.")
    walks, rng = walks_and_length(subject, walks, None)[0], np.random.default_rng([seed, 9])
    fitted = Positions.about(subject, usual_examples(subject), split="train", seed=seed)
    known = game_of(subject).features(fitted.states)
    cases, tuning = (
        _Cases.find(Positions.draw(subject, games=games, split=own, seed=draw), fitted, known, rng)
        for games, own, draw in ((walks, split, seed), (max(1, walks // 2), "validation", seed + 1))
    )
    plain, rows, last = cases.logits(subject), [], subject.runner.shape.n_layers - 1
    for (_, layer), stream in fitted.activations(subject, "resid_post", layers).items():
        means = class_means(stream, known.table, max(map(len, known.classes)))
        tried = {
            size: _errors(tuning, tuning.logits(subject, layer, size * tuning.change(means))).mean()
            for size in _STRENGTHS
        }
        size = min(tried, key=tried.__getitem__)
        change = strength * size * cases.change(means)
        noise = rng.standard_normal(change.shape)
        noise *= (np.linalg.norm(change, axis=1) / np.linalg.norm(noise, axis=1))[:, None]
        for direction, made in (("chosen", change), ("random", noise), ("none", None)):
            logits = plain if made is None else cases.logits(subject, layer, made)
            rows.append(
                {"layer": layer, "direction": direction, "strength": strength * size}
                | _figures(cases, plain, logits)
                | {"last_layer": layer == last, "tuning_errors": tried[size]}
            )
    table = pd.DataFrame(rows)
    # After the last layer an edit may only be writing the answer.
    best = table.sort_values(["last_layer", "tuning_errors"], kind="stable")["layer"].iloc[0]
    return table.drop(columns="tuning_errors").assign(chosen_layer=table["layer"] == best)


@dataclass(frozen=True)
class _Cases:
    """Examples of ``positions``, at most one a game, each with a changed state. ``classes`` and
    ``legal`` are ``[2, case, ...]``: for the true state, and for the changed one."""

    positions: Positions
    examples: np.ndarray
    classes: np.ndarray
    legal: np.ndarray

    @classmethod
    def find(
        cls, positions: Positions, fitted: Positions, known: Features, rng: np.random.Generator
    ) -> "_Cases":
        game = positions.game
        if game.world.edit:
            found = _by_the_rule(positions, known, rng)
        else:
            found = _among_played(positions, fitted, 1, rng) or _among_played(
                positions, fitted, 2, rng
            )
        pairs = [*(positions.states[example] for example in found), *found.values()]
        # Classes are numbered as they first occur, so the fitted ones keep their numbers.
        table = game.features([*fitted.states, *pairs]).table[len(fitted.states) :]
        classes = table.reshape(2, len(found), len(known.names))
        if not (seen := (classes < list(map(len, known.classes))).all(axis=(0, 2))).any():
            raise NotApplicableError(
                f"No change of one or two features that changes the legal moves was found in "
                f"{game.world.name}. Say how to make one, with World(..., edit=...)."
            )
        legal = game.legal(pairs).reshape(2, len(found), -1)
        return cls(positions, np.array(list(found))[seen], classes[:, seen], legal[:, seen])

    def change(self, means: np.ndarray) -> np.ndarray:
        """``[case, width]``."""
        case, feature = np.nonzero(self.classes[0] != self.classes[1])
        old, new = (means[feature, own[case, feature]] for own in self.classes)
        change = np.zeros((len(self.examples), means.shape[2]))
        np.add.at(change, case, new - old)
        return change

    @torch.no_grad()
    def logits(
        self, subject: Subject, layer: int = 0, change: np.ndarray | None = None
    ) -> np.ndarray:
        """``[case, move]``, with each case's ``change`` added after the layer."""
        row, step = self.positions.row[self.examples], self.positions.step[self.examples]
        written = self.positions.trials.transcripts[row]
        places = written.picks[np.arange(len(row)), step]
        found, order = np.empty(self.legal.shape[1:]), np.argsort(places, kind="stable")
        for batch in row_batches(subject.runner, written):
            rows, runner = order[batch], subject.move_runner
            own = torch.from_numpy(places[rows])
            if change is not None:
                edit = partial(add_at, own, torch.from_numpy(change[rows]).float())
                runner = runner.edited({("resid_post", layer): edit})
            tokens = torch.from_numpy(written.tokens[rows, : int(own.max()) + 1])
            logits = runner(tokens, start=int(own.min()))[torch.arange(len(own)), own - own.min()]
            found[rows] = logits.float().cpu().numpy()[:, written.names[0]]
        return found


def _in_random_order(positions: Positions, rng: np.random.Generator) -> list[list[int]]:
    """Each game's examples."""
    games = np.split(np.arange(len(positions.row)), np.flatnonzero(np.diff(positions.row)) + 1)
    return [rng.permutation(examples).tolist() for examples in games]


def _by_the_rule(
    positions: Positions, known: Features, rng: np.random.Generator
) -> dict[int, Hashable]:
    game, found = positions.game, {}
    with game.rules.watched():
        for examples in _in_random_order(positions, rng):
            for example in examples:
                if (other := game.edited(positions.states[example], known, rng)) is not None:
                    found[example] = other
                    break
    return found


def _among_played(
    positions: Positions, played: Positions, apart: int, rng: np.random.Generator
) -> dict[int, Hashable]:
    """States that have other legal moves, and differ in so many features. In a permutation, for
    one, no feature can change alone."""
    table = positions.game.features([*played.states, *positions.states]).table
    distinct = np.array(list({state: i for i, state in enumerate(played.states)}.values()))
    pool, own, found = table[distinct], table[len(played.states) :], {}
    for examples in _in_random_order(positions, rng):
        for example in examples[:_STATES_TRIED]:
            near = distinct[np.count_nonzero(pool != own[example], axis=1) == apart]
            if len(near := near[(played.legal[near] != positions.legal[example]).any(axis=1)]):
                found[example] = played.states[rng.choice(near)]
                break
    return found


def _allowed(logits: np.ndarray) -> np.ndarray:
    return logits > logits.max(axis=1, keepdims=True) + log(_LEAST_SHARE_OF_THE_TOP)


def _errors(cases: _Cases, logits: np.ndarray) -> np.ndarray:
    return (_allowed(logits) != cases.legal[1]).sum(axis=1)


def _figures(cases: _Cases, plain: np.ndarray, logits: np.ndarray) -> dict[str, Any]:
    """A model allows a move that is at least a fifth as likely as its top one.

    ``success`` is how often it gets right, for the changed state, every move that the change makes
    legal or illegal. It counts the ``cases`` in which the model had those right for the true state,
    so no edit scores 0. Over all ``walks``, ``errors`` counts the moves that it wrongly allows or
    refuses in the changed state, and ``legal_mass`` is its probability on that state's moves.
    """
    true, changed = cases.legal
    counted = ((_allowed(plain) == true) | (true == changed)).all(axis=1)
    follows = ((_allowed(logits) == changed) | (true == changed)).all(axis=1)
    success = dict(
        zip(("success", "ci_low", "ci_high"), stats.proportion(follows[counted]), strict=True)
    )
    return {
        "cases": int(counted.sum()),
        **success,
        "errors": _errors(cases, logits).mean(),
        "legal_mass": (softmax(logits, axis=1) * changed).sum(axis=1).mean(),
        "walks": len(counted),
        "features_changed": (cases.classes[0] != cases.classes[1]).sum(axis=1).mean(),
    }


def edit_world(
    subject: Subject,
    *,
    layer: int | None,
    strength: float,
    split: str,
    seed: int,
    walks: int | None,
) -> Editing:
    """``wmprobe.edit``, for a model of a world."""
    how: dict[str, Any] = {"strength": strength, "walks": walks, "split": split, "seed": seed}
    summary = edit_features(subject, layers="all" if layer is None else layer, **how)
    return Editing(summary, pd.DataFrame())

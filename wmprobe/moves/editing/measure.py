"""Move a model's state to another node, and see whether it goes on from there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice
from wmprobe.interp.activations import Layers, cache_activations, parse_layers
from wmprobe.interp.classifiers import fitted_directions, probe_for
from wmprobe.interp.linear_probe import quietly
from wmprobe.models.loading import as_subject
from wmprobe.models.sites import At
from wmprobe.models.subject import Subject
from wmprobe.moves.examples import draw_steps
from wmprobe.paths.editing.measure import Editing
from wmprobe.results import drawn
from wmprobe.tasks.rollouts.moves import advance, follow, labels_of, legal_at, pick, steps_back
from wmprobe.tasks.topology import NONE
from wmprobe.walks.next_steps.measure import (
    StepScores,
    Trials,
    as_trials,
    draw_trials,
    judged,
    row_batches,
    step_logits,
    walks_and_length,
)

METHODS = ("means", "probe")
_CASES_A_WALK, _FEWEST_CHOOSING = 3, 24
_MOST_OF = 0.75


@drawn
@checked
def edit_state(
    ckpt: Subject | str | PathLike[str],
    *,
    layers: Layers = "all",
    methods: str | Sequence[str] | None = None,
    strength: float = 1.0,
    walks: int | None = None,
    split: str = "test",
    seed: int = 0,
) -> pd.DataFrame:
    """At one step of each random walk, move the stream from the true node to a random other one,
    and judge the model there (as Li et al., 2023, do in Othello).

    Args:
        ckpt: A model of moves, or its folder.
        layers: The stream is edited after each of these in turn.
        methods: ``means`` adds the difference of the two nodes' mean streams. ``probe`` goes
            along the difference of their weights in a linear probe, as far as the means lie apart
            in that direction. Both are fitted on other walks. By default, both are tried.
        strength: Scales the change.
        walks: How many are edited. By default, fewer for a larger model.
        split: ``validation`` draws other walks than ``test``, for tuning.

    Returns:
        A row a ``layer``, ``method`` and ``direction``: ``chosen``, ``random`` (of equal norm), or
        ``none``. ``success`` is how often the top move is legal at the new node, in the ``cases``
        where it was not, beside a blind guess (``chance``). Over all ``walks``, ``legal_mass`` is
        the probability on the new node's moves, and ``probe_reads`` how often the probe names it.
        ``later_success`` is the same test one move on, in ``later_cases``, with no further edit.
        At the ``last_layer`` an edit may only be writing the answer. The step back is left out.
        The ``chosen_layer`` is the first at which ``means`` has most of its effect, on other walks.
    """
    subject = as_subject(ckpt)
    methods = METHODS if methods is None else methods
    methods = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    for method in methods or [""]:
        require_choice("method", method, METHODS)
    require_choice("split", split, ("test", "validation"))
    if not 0 <= strength < inf:
        raise UserError(f"strength must be 0 or more, not {strength}.")
    steps, last = draw_steps(subject, None, "train", seed), subject.runner.shape.n_layers - 1
    layers, known = parse_layers(layers, last + 1), np.unique(steps.nodes)
    walks = _CASES_A_WALK * walks_and_length(subject, None, None)[0] if walks is None else walks
    rng = np.random.default_rng([seed, 8])
    trials = draw_trials(subject, walks=walks, split=split, seed=seed)
    cases = _Cases.draw(subject, steps.table, trials, known, rng)
    plain = cases.scores(subject, None, None)
    if not (plain.accuracy[:, 0] == 0).any():
        raise NotApplicableError("The model's top move is always legal at the other node too.")
    old, new, rows = np.searchsorted(known, cases.old), np.searchsorted(known, cases.new), []
    streams, gains = cases.streams(subject, layers), {}
    others = draw_trials(
        subject, walks=max(_FEWEST_CHOOSING, walks // 3), split="train", seed=seed + 1
    )
    choosing = _Cases.draw(subject, steps.table, others, known, np.random.default_rng([seed, 9]))
    before = choosing.scores(subject, None, None).accuracy[:, 0]
    for (_, layer), fitted in steps.activations(subject, "resid_post", layers).items():
        with quietly():
            probe = probe_for(steps.nodes).fit(fitted.numpy(), steps.nodes)
        means = np.stack([fitted[steps.nodes == node].mean(dim=0) for node in known])
        weights, apart = fitted_directions(probe)["directions"], means[new] - means[old]
        moved = np.subtract(*means[np.searchsorted(known, [choosing.new, choosing.old])])
        gains[layer] = np.nansum(choosing.scores(subject, layer, moved).accuracy[:, 0] - before)
        if len(weights) == 1:
            weights = np.vstack([-weights, weights])
        for method in methods:
            change = apart if method == "means" else _along(apart, weights[new] - weights[old])
            change = (strength * change).astype(np.float32)
            noise = rng.standard_normal(change.shape, dtype=np.float32)
            noise *= (np.linalg.norm(change, axis=1) / np.linalg.norm(noise, axis=1))[:, None]
            for direction, made in (("chosen", change), ("random", noise), ("none", 0 * change)):
                scores = plain if direction == "none" else cases.scores(subject, layer, made)
                reads = (
                    known[probe.predict_proba(streams[layer] + made).argmax(axis=1)] == cases.new
                )
                rows.append(
                    {"layer": layer, "method": method, "direction": direction}
                    | _figures(cases, plain, scores)
                    | {"probe_reads": reads.mean(), "last_layer": layer == last}
                )
    table, most = pd.DataFrame(rows), max(gains.values())
    first = min(layer for layer, gain in gains.items() if gain >= min(most, _MOST_OF * most))
    return table.assign(chosen_layer=table["layer"] == first)


def _along(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    sizes = np.square(directions).sum(axis=1, keepdims=True).clip(1e-30)
    return directions * (vectors * directions).sum(axis=1, keepdims=True) / sizes


@dataclass(frozen=True)
class _Cases:
    """Walks that are cut at ``step``, and go on by a move that both nodes have, if there is one.
    ``trials.legal`` is ``[row, 2]``: for the new node, and for where that move leads from it."""

    trials: Trials
    step: np.ndarray
    old: np.ndarray
    new: np.ndarray

    @classmethod
    def draw(
        cls,
        subject: Subject,
        table: np.ndarray,
        trials: Trials,
        known: np.ndarray,
        rng: np.random.Generator,
    ) -> "_Cases":
        walks = trials.rollouts
        usable = walks.on_edge & np.isin(walks.nodes[:, :-1], known)
        usable[:, 0] = False
        row = np.flatnonzero(usable.any(axis=1))
        if not len(row):
            raise NotApplicableError("No walk has a second move. Ask for more walks.")
        step = pick(usable[row], rng)
        old = walks.nodes[row, step]
        shift = rng.integers(1, len(known), size=len(row))
        new = known[(np.searchsorted(known, old) + shift) % len(known)]
        shared = pick((table[old] >= 0) & (table[new] >= 0), rng)
        shared[step + 1 == walks.steps] = NONE
        # The last label of a row is never read: it only marks where the model picks one.
        ahead = np.arange(walks.steps) - step[:, None]
        moves = np.select(
            [ahead < 0, ahead == 0, (ahead == 1) & (shared[:, None] >= 0)],
            [labels_of(table, walks.symbols[row]), shared[:, None].clip(0), 0],
            NONE,
        )
        cut = follow(table, walks.nodes[row, 0], moves)
        left_out = steps_back(table, cut)[np.arange(len(cut))[:, None], _two(step, walks.steps)]
        legal = legal_at(table, np.column_stack([new, advance(table, new, shared)]), left_out)
        return cls(as_trials(subject, cut, legal, rng), step, old, new)

    @property
    def places(self) -> np.ndarray:
        return self.trials.transcripts.picks[np.arange(len(self.step)), self.step]

    def streams(self, subject: Subject, layers: list[int]) -> dict[int, np.ndarray]:
        tokens = self.trials.transcripts.tokens.tolist()
        found = cache_activations(subject.runner, tokens, layers=layers, positions=self.places)
        return {layer: stream.numpy() for (_, layer), stream in found.items()}

    def scores(self, subject: Subject, layer: int | None, change: np.ndarray | None) -> StepScores:
        """``[row, 2]``, with each row's ``change`` added after the layer."""
        transcripts, parts = self.trials.transcripts, []
        for rows in row_batches(subject.runner, transcripts):
            runner = subject.move_runner
            if layer is not None and change is not None:
                edit = partial(
                    add_at, torch.from_numpy(self.places[rows]), torch.from_numpy(change[rows])
                )
                runner = runner.edited({("resid_post", layer): edit})
            logits = step_logits(runner, transcripts[rows])
            both = logits[np.arange(len(rows))[:, None], _two(self.step[rows], logits.shape[1])]
            parts.append(judged(both, self.trials.legal[rows], transcripts.names[rows]))
        return StepScores.joined(parts)


def _two(step: np.ndarray, steps: int) -> np.ndarray:
    return np.minimum(step[:, None] + [0, 1], steps - 1)


def add_at(places: Tensor, change: Tensor, stream: Tensor, at: At) -> Tensor:
    """An edit that adds each row's ``change`` at that row's place."""
    here = at.positions == places.to(stream.device)[:, None]
    return stream + (here[..., None] * change.to(stream)[:, None])[:, :, None]


def _figures(cases: _Cases, plain: StepScores, scores: StepScores) -> dict[str, Any]:
    now, later = (plain.accuracy == 0).T
    figures: dict[str, Any] = {}
    for prefix, own, column in (("", now, 0), ("later_", later, 1)):
        names = (f"{prefix}{name}" for name in ("success", "ci_low", "ci_high"))
        figures[f"{prefix}cases"] = int(own.sum())
        figures |= dict(zip(names, stats.proportion(scores.accuracy[own, column]), strict=True))
    return figures | {
        "chance": cases.trials.legal.chance[now, 0].mean(),
        "walks": len(now),
        "legal_mass": np.nanmean(scores.legal_mass[:, 0]),
    }


def edit_moves(
    subject: Subject,
    *,
    methods: str | Sequence[str] | None,
    layer: int | None,
    strength: float,
    split: str,
    seed: int,
    walks: int | None,
) -> Editing:
    """``wmprobe.edit``, in the task ``moves``."""
    how: dict[str, Any] = {"methods": methods, "strength": strength, "split": split, "seed": seed}
    summary = edit_state(subject, layers="all" if layer is None else layer, walks=walks, **how)
    return Editing(summary, pd.DataFrame())

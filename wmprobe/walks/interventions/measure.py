"""Does the next step come from the layout of the nodes, or from copying what followed before?

Park et al. 2025, "In-Context Learning of Representations", find the layout. Induction heads could
give the same predictions without it, and previous-token heads the same layout without any use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any, get_args

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe import stats
from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models.loading import as_subject
from wmprobe.models.runners import Runner
from wmprobe.models.sites import Edits
from wmprobe.models.subject import Subject
from wmprobe.results import Result
from wmprobe.tasks.topology import NONE
from wmprobe.walks.geometry.measure import (
    Pool,
    draw_pools,
    over_pools,
    overlaps_elsewhere,
    read_pool,
)
from wmprobe.walks.interventions import edits
from wmprobe.walks.interventions.heads import copying_heads
from wmprobe.walks.next_steps.measure import StepScores

INTACT = "none"
HEAD_KINDS = ("induction heads", "previous-token heads", "random heads")
PLANES: tuple[edits.Subspace, ...] = ("plane", "shuffled plane")
SWAPS: tuple[edits.Subspace, ...] = get_args(edits.Subspace)
_ONE_HEAD_IN = 12


@dataclass(frozen=True)
class Interventions(Result):
    """What :func:`intervene` finds."""

    heads: pd.DataFrame
    """Each head's ``induction`` and ``previous_token`` score."""
    ablations: pd.DataFrame
    """A row for each thing ``removed``: ``accuracy``, ``legal_mass`` with its interval, its
    ``change`` from the intact model on the same steps, and the ``overlap`` at ``layer``."""
    swaps: pd.DataFrame
    """A row for each thing ``swapped`` for a distant node's: ``legal_mass`` at the true node, and
    ``donor_mass`` on the distant node's neighbours, with its ``change`` from the intact model."""


@dataclass(frozen=True)
class _Outcome:
    scores: dict[str, StepScores]
    overlaps: list[float]


class _Trial:
    """One pool, read intact, and ready to be read under edits."""

    def __init__(self, runner: Runner, pool: Pool, rng: np.random.Generator) -> None:
        self.runner, self.pool, self.rng = runner, pool, rng
        self.steps = pool.trials.rollouts.steps
        self.first, self.spectrum = self.steps // 2, pool.spectrum(self.steps)
        self.donors, at_donor = edits.draw_donors(pool, self.first, rng)
        self.truths = {"own": pool.trials.legal, "donor": at_donor}
        seen: dict[int, list[Tensor]] = {}
        self.intact, self.states = self.read(
            lambda rows: edits.head_means(seen, runner.shape.n_layers)
        )
        self.means = {layer: torch.stack(parts).mean(dim=0) for layer, parts in seen.items()}

    def read(self, changes: Callable[[np.ndarray], Edits]) -> tuple[_Outcome, np.ndarray]:
        found = read_pool(
            self.runner,
            self.pool,
            [self.steps],
            truths=self.truths,
            first=self.first,
            edits=changes,
        )
        states = found.states[1:, 0]
        return _Outcome(found.scores, list(map(self.spectrum.overlap, states))), states

    def without_heads(self, heads: np.ndarray) -> _Outcome:
        return self.read(lambda rows: edits.ablated(heads, self.means))[0]

    def moved(self, kind: edits.Subspace, layer: int, *, swap: bool) -> _Outcome:
        """With the subspace set to the mean node's coordinates, or to each donor's."""
        states = self.states[: layer + 1]
        basis = edits.bases(states, self.spectrum, kind, self.rng)
        by_step = self.donors
        if not swap:
            states = states[:, self.spectrum.nodes].mean(axis=1, keepdims=True)
            by_step = np.zeros_like(by_step)
            by_step[:, 0] = NONE
        return self.read(
            partial(edits.clamped, states, basis, edits.at_positions(self.pool, by_step))
        )[0]


@checked
def intervene(
    subject: Subject | str | PathLike[str],
    *,
    heads: int | None = None,
    layer: int | None = None,
    walks: int | None = None,
    length: int | None = None,
    seed: int = 0,
    on_progress: Callable[[int, int], None] | None = None,
) -> Interventions:
    """Take away copying, or the layout of the nodes, and score the later half of each walk.

    The heads with the highest induction scores (Olsson et al., 2022) are set to their mean outputs;
    then as many previous-token heads; then as many of the rest, drawn anew for each pool of walks.
    The plane in which the nodes follow the graph is removed, and at a few steps it is swapped for a
    distant node's. Its control is the plane of the graph with its nodes shuffled. Swapping the
    whole state shows whether a swap at these layers can move the prediction at all.

    Args:
        subject: A subject of the task ``walk``, or its folder.
        heads: How many heads of each kind. By default a twelfth of all.
        layer: The plane is changed after every layer up to this one. By default it is the one with
            the highest overlap on other walks, the last aside.
        walks: How many walks the model reads. By default chosen for the model.
        length: The steps of each walk. By default chosen for the model.
        seed: For the random draws and the intervals.
        on_progress: Called with the passes done and the passes in all.

    Returns:
        ``heads``, with each head's ``induction`` and ``previous_token`` score. ``ablations`` has a
        row for each thing ``removed``: ``accuracy``, ``legal_mass`` with its interval, its
        ``change`` from the intact model on the same steps, and the ``overlap`` at ``layer``.
        ``swaps`` has a row for each thing ``swapped``: ``legal_mass`` at the true node, and
        ``donor_mass`` on the distant node's neighbours, with its ``change``.
    """
    subject = as_subject(subject)
    runner, shape = subject.runner, subject.runner.shape
    total = shape.n_layers * shape.n_heads
    if total < 3:
        raise NotApplicableError("Comparing three kinds of head needs a model with three or more.")
    heads = min(max(2, total // _ONE_HEAD_IN), total // 3) if heads is None else heads
    if not 1 <= heads <= total // 3:
        raise UserError(f"heads must be from 1 to {total // 3}, a third of all, not {heads}.")
    if layer is not None:
        shape.require("resid_post", layer)
    pools = draw_pools(subject, walks=walks, length=length, seed=seed)
    rng, scores = np.random.default_rng([seed, 9]), copying_heads(subject, seed=seed)
    done, passes = 0, len(pools) * (1 + len(HEAD_KINDS) + len(PLANES) + len(SWAPS))

    def each(work: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        nonlocal done
        found = []
        for item in counted(items, "pass"):
            found.append(work(item))
            done += 1
            if on_progress:
                on_progress(done, passes)
        return found

    trials = each(lambda pool: _Trial(runner, pool, rng), pools)
    intact = [trial.intact for trial in trials]
    if layer is None:
        overlaps = overlaps_elsewhere(subject, pools, seed)[1:]
        layer = int(overlaps[: max(1, shape.n_layers - 1)].argmax())
    top = [scores.nlargest(heads, kind) for kind in ("induction", "previous_token")]
    rest = scores.drop(top[0].index.union(top[1].index))
    removed = {INTACT: intact}
    for kind, among in zip(HEAD_KINDS, (*top, rest), strict=True):
        places = among[["layer", "head"]].to_numpy()
        removed[kind] = each(
            lambda trial, places=places: trial.without_heads(rng.permutation(places)[:heads]),  # type: ignore[misc]
            trials,
        )
    for plane in PLANES:
        removed[plane] = each(partial(_Trial.moved, kind=plane, layer=layer, swap=False), trials)
    swapped = {INTACT: intact}
    for part in SWAPS:
        swapped[part] = each(partial(_Trial.moved, kind=part, layer=layer, swap=True), trials)
    ablations = [
        {"removed": kind, "heads": heads * (kind in HEAD_KINDS), "layer": layer}
        | _ablation(outcomes, intact, layer, seed)
        for kind, outcomes in removed.items()
    ]
    swaps = [
        {"swapped": kind, "layer": layer} | _swap(outcomes, intact, seed)
        for kind, outcomes in swapped.items()
    ]
    return Interventions(scores, pd.DataFrame(ablations), pd.DataFrame(swaps))


def _scores(outcomes: list[_Outcome], truth: str) -> StepScores:
    return StepScores.joined([outcome.scores[truth] for outcome in outcomes])


def _against(mass: np.ndarray, intact: np.ndarray, name: str, seed: int) -> dict[str, float]:
    """``[walk, step]`` masses, and their change on the same steps. Intervals resample walks."""
    where = ~np.isnan(mass)
    own, change = (
        stats.mean(x[where], groups=np.nonzero(where)[0], seed=seed) for x in (mass, mass - intact)
    )
    names = (name, "ci_low", "ci_high", "change", "change_ci_low", "change_ci_high")
    return {"steps": int(where.sum())} | dict(zip(names, (*own.within(0, 1), *change), strict=True))


def _mean(values: np.ndarray, where: np.ndarray) -> float:
    return float(pd.Series(values[where]).mean())


def _ablation(
    outcomes: list[_Outcome], intact: list[_Outcome], layer: int, seed: int
) -> dict[str, float]:
    own = _scores(outcomes, "own")
    overlap = over_pools([outcome.overlaps[layer] for outcome in outcomes], seed)
    return (
        {"accuracy": _mean(own.accuracy, ~np.isnan(own.accuracy))}
        | _against(own.legal_mass, _scores(intact, "own").legal_mass, "legal_mass", seed)
        | dict(zip(("overlap", "overlap_ci_low", "overlap_ci_high"), overlap, strict=True))
    )


def _swap(outcomes: list[_Outcome], intact: list[_Outcome], seed: int) -> dict[str, float]:
    donor = _scores(outcomes, "donor").legal_mass
    return {"legal_mass": _mean(_scores(outcomes, "own").legal_mass, ~np.isnan(donor))} | _against(
        donor, _scores(intact, "donor").legal_mass, "donor_mass", seed
    )

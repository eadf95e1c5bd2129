"""Does a model of moves hold the node that it stands on, or just what is legal there?"""

from math import nan
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression
from torch import Tensor

from wmprobe import stats
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.interp.activations import Layers
from wmprobe.interp.classifiers import TokenLookup, fitted_directions, probe_for
from wmprobe.interp.linear_probe import quietly
from wmprobe.models.sites import Sites
from wmprobe.models.subject import Subject
from wmprobe.moves.examples import Steps, draw_steps
from wmprobe.moves.next_moves import automaton, label_tokens
from wmprobe.walks.next_steps.measure import length_bands, row_batches, step_logits

STATE_TARGETS = ("node", "legal_moves")
_LEAST_LOG = -30
_DECIMALS = 3
"""A probe would read the node from the rounding errors of a fit."""


def probe_state(
    subject: Subject,
    *,
    target: str = "node",
    layers: Layers = "all",
    sites: Sites = "resid_post",
    examples: int | None = None,
    directions: bool = False,
    split: str = "test",
    seed: int = 0,
) -> pd.DataFrame:
    """See :func:`wmprobe.probe`. One probe is fitted for each layer and site, on the steps of
    three quarters of the walks, and scored on the others: over all steps, then by band. The
    ``best`` is the one that does best on the steps that it was fitted on."""
    require_choice("target", target, STATE_TARGETS)
    names, classes = _classes(subject, target)
    steps = draw_steps(subject, examples, split, seed)
    labels, scored = classes[steps.nodes], steps.scored
    if len(set(labels[~scored])) < 2:
        raise NotApplicableError("The same moves are legal at every node that has any.")
    now = steps.activations(subject, sites, layers)
    before = steps.activations(twin, sites, layers) if (twin := subject.untrained) else {}
    streams = now if ("resid_post" in sites) else steps.activations(subject, "resid_post", layers)
    shuffled, rows = np.random.default_rng(seed).permutation(labels), []
    answers, fits = _answers(subject, steps), {}
    with quietly():
        surface = steps.surface(classes)
        shared = surface | {
            "current_token": _fit(steps, TokenLookup(), steps.last_move[:, None], labels)[1],
            "majority": labels[scored] == np.bincount(labels[~scored]).argmax(),
        }
        lens = {
            layer: _lens(steps, stream, answers, labels)
            for (site, layer), stream in streams.items()
            if site == "resid_post"
        }
        for (site, layer), features in now.items():
            probe, hits = _fit(steps, probe_for(labels), features, labels)
            controls = {
                "untrained": _fit(steps, probe_for(labels), before[site, layer], labels)[1]
                if before
                else np.full(len(hits), nan),
                "shuffled": _fit(steps, probe_for(labels), features, shuffled)[1],
                "lens": lens[layer],
            }
            more: dict[str, Any] = {"taught": target in subject.taught}
            read = probe.classes_[probe.predict_proba(features[~scored].numpy()).argmax(axis=1)]
            fits[site, layer] = (read == labels[~scored]).mean()
            if directions:
                more |= fitted_directions(probe) | {"classes": [names[c] for c in probe.classes_]}
            rows += [
                {"layer": layer, "site": site} | band | more
                for band in _bands(steps, hits, controls | shared, seed)
            ]
    table, (site, layer) = pd.DataFrame(rows), max(fits, key=fits.__getitem__)
    return table.assign(best=(table["site"] == site) & (table["layer"] == layer))


def _classes(subject: Subject, target: str) -> tuple[list[Any], np.ndarray]:
    """What each class stands for, and each node's class."""
    moves = automaton(subject)
    if target == "node":
        return moves.nodes, np.arange(len(moves.nodes))
    sets, classes = np.unique(moves.table >= 0, axis=0, return_inverse=True)
    return [tuple(moves.labels[i] for i in np.flatnonzero(own)) for own in sets], classes.ravel()


def _fit(
    steps: Steps, probe: BaseEstimator, features: Tensor | np.ndarray, labels: np.ndarray
) -> tuple[BaseEstimator, np.ndarray]:
    """The fitted probe, and whether it is right on each scored example."""
    table, scored = np.asarray(features), steps.scored
    probe.fit(table[~scored], labels[~scored])
    return probe, probe.classes_[probe.predict_proba(table[scored]).argmax(axis=1)] == labels[
        scored
    ]


def _answers(subject: Subject, steps: Steps) -> np.ndarray:
    """``[example, label]``: the model's own log-probabilities."""
    runner, transcripts, tokens = (
        subject.move_runner,
        steps.trials.transcripts,
        label_tokens(subject),
    )
    parts = [
        step_logits(runner, transcripts[rows]).log_softmax(dim=-1)[..., tokens].cpu()
        for rows in row_batches(runner, transcripts)
    ]
    return torch.cat(parts).nan_to_num(_LEAST_LOG).numpy()[steps.row, steps.step].clip(_LEAST_LOG)


def _lens(steps: Steps, stream: Tensor, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What the layer's own answer tells: the better of a table of its top move, and a linear probe
    on its probabilities and their logarithms. That answer is a linear fit of the model's final one
    (as in the tuned lens of Belrose et al.), so that no basis of the stream is assumed."""
    fitted, features = ~steps.scored, stream.numpy()
    logs = LinearRegression().fit(features[fitted], answers[fitted]).predict(features)
    logs = logs.clip(_LEAST_LOG, 0).round(_DECIMALS)
    top, both = logs.argmax(axis=1)[:, None], np.hstack([logs, np.exp(logs)])
    tries = ((TokenLookup(), top), (probe_for(labels), both))
    return max((_fit(steps, probe, x, labels)[1] for probe, x in tries), key=np.mean)


def _bands(
    steps: Steps, hits: np.ndarray, controls: dict[str, np.ndarray], seed: int
) -> list[dict[str, Any]]:
    taken, walk = steps.step[steps.scored], steps.row[steps.scored]
    hard, rows = ~(controls["counts"] | controls["last_three"]), []
    whole = range(1, steps.trials.rollouts.steps)
    for band in (whole, *length_bands(whole.stop)[1:]):
        if not (own := np.isin(taken, band)).any():
            continue
        span = str(band[0]) if len(band) == 1 else f"{band[0]}-{band[-1]}"
        means = {name: control[own].mean() for name, control in controls.items()}
        easy, left = (stats.share(hits[p], groups=walk[p], seed=seed) for p in (own, own & hard))
        rows.append(
            {"steps_taken": "all" if band is whole else span}
            | {"length": band[0], "length_to": band[-1]}
            | dict(zip(("accuracy", "ci_low", "ci_high"), easy, strict=True))
            | means
            | {"surface": max(means["counts"], means["last_three"]), "examples": int(own.sum())}
            | {"hard_examples": int((own & hard).sum())}
            | dict(zip(("hard_accuracy", "hard_ci_low", "hard_ci_high"), left, strict=True))
            | {"hard_untrained": pd.Series(controls["untrained"][own & hard]).mean()}
        )
    return rows


def probe_moves(
    subject: Subject,
    *,
    target: Any,
    layers: Layers,
    sites: Sites,
    graph: Any,
    examples: int | None,
    directions: bool,
    seed: int,
) -> pd.DataFrame:
    """``wmprobe.probe``, in the task ``moves``."""
    if callable(target):
        raise UserError(
            "A model of moves takes no target function. For labels of your own, use probe_model."
        )
    require_positive(examples=1 if examples is None else examples)
    subject = subject if graph is None else subject.on(graph, seed=seed)
    where: dict[str, Any] = {"layers": layers, "sites": sites, "directions": directions}
    return probe_state(subject, target=target or "node", examples=examples, seed=seed, **where)

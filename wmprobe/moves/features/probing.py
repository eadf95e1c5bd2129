"""Does a model hold the features of its world's state, beyond what the moves tell at a glance?"""

from itertools import islice
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.errors import require_choice, require_positive
from wmprobe.interp.activations import Layers
from wmprobe.interp.classifiers import TokenLookup
from wmprobe.interp.probing import PROBED_SITES
from wmprobe.models.sites import Sites
from wmprobe.models.subject import Subject
from wmprobe.moves.features.examples import Positions, game_of, on_listed_states, usual_examples
from wmprobe.moves.features.fitting import predicted_classes
from wmprobe.moves.probing.measure import STATE_TARGETS, probe_state
from wmprobe.tasks.rollouts.rules import last_symbols

_INTERVAL = ("accuracy", "ci_low", "ci_high")


class FeatureProbes(NamedTuple):
    by_feature: pd.DataFrame
    by_layer: pd.DataFrame
    """The same columns, as means over the features."""


def probe_features(
    subject: Subject,
    *,
    layers: Layers = "all",
    sites: Sites = "resid_post",
    examples: int | None = None,
    seed: int = 0,
) -> FeatureProbes:
    """Probes are fitted on three quarters of the ``examples``, and scored on other games."""
    examples = usual_examples(subject) if examples is None else examples
    require_positive(examples=examples)
    game = game_of(subject)
    fitted = Positions.about(subject, examples * 3 // 4, split="train", seed=seed)
    scored = Positions.about(subject, examples // 4, split="test", seed=seed)
    features = game.features([*fitted.states, *scored.states])
    known, truth = np.split(features.table, [len(fitted.states)])

    def read(model: Subject) -> dict[Any, np.ndarray]:
        inputs, asked = (part.activations(model, sites, layers) for part in (fitted, scored))
        return {key: predicted_classes(inputs[key], known, asked[key]) == truth for key in inputs}

    controls = {
        "counts": predicted_classes(fitted.counts(), known, scored.counts()),
        "last_three": _by_last_three(fitted, known, scored),
        "legal_moves": predicted_classes(fitted.legal, known, scored.legal),
        "majority": np.array([np.bincount(column).argmax() for column in known.T]),
    }
    shared = pd.DataFrame({name: (said == truth).mean(axis=0) for name, said in controls.items()})
    shared.insert(0, "surface", shared[["counts", "last_three", "majority"]].max(axis=1))
    untrained = read(twin) if (twin := subject.untrained) else {}
    tables, means = [], []
    for (site, layer), hits in read(subject).items():
        own = [stats.share(column, groups=scored.row, seed=seed) for column in hits.T]
        table = pd.DataFrame(own, columns=_INTERVAL)
        table["untrained"] = untrained[site, layer].mean(axis=0) if untrained else nan
        table = table.join(shared).assign(examples=len(hits))
        whole = stats.mean(hits.mean(axis=1), groups=scored.row, seed=seed)
        place = {"layer": layer, "site": site}
        means.append(place | table.mean().to_dict() | dict(zip(_INTERVAL, whole, strict=True)))
        tables.append(pd.DataFrame(place | {"feature": list(map(str, features.names))}).join(table))
    return FeatureProbes(pd.concat(tables, ignore_index=True), pd.DataFrame(means))


def _by_last_three(fitted: Positions, known: np.ndarray, scored: Positions) -> np.ndarray:
    keys = next(islice(last_symbols(fitted.trials.rollouts, scored.trials.rollouts), 2, None))
    seen = keys[fitted.row, fitted.step, None]
    asked = keys[len(fitted.trials) + scored.row, scored.step, None]
    tables = (TokenLookup().fit(seen, column) for column in known.T)
    return np.column_stack(
        [own.classes_[own.predict_proba(asked).argmax(axis=1)] for own in tables]
    )


def probe_world(
    subject: Subject,
    *,
    target: Any,
    layers: Layers,
    sites: Sites,
    graph: Any,
    examples: int | None,
    seed: int,
) -> pd.DataFrame:
    """``wmprobe.probe``, for a model of a world."""
    subject = subject if graph is None else subject.on(graph, seed=seed)
    require_choice("target", "features" if target is None else target, ["features", *STATE_TARGETS])
    if target in STATE_TARGETS:
        where: dict[str, Any] = {"layers": layers, "sites": sites, "examples": examples}
        return probe_state(on_listed_states(subject), target=target, seed=seed, **where)
    sites = "resid_post" if sites in (PROBED_SITES, list(PROBED_SITES)) else sites
    return probe_features(
        subject, layers=layers, sites=sites, examples=examples, seed=seed
    ).by_feature

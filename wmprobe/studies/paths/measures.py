"""The two sides of a claim, each as one number for a graph and a seed."""

from collections.abc import Callable

import pandas as pd

from wmprobe.studies.paths.claims import LEARNT, Measure
from wmprobe.studies.paths.evidence import Evidence, where
from wmprobe.studies.paths.settings import IN_CONTEXT, OWN, ZERO_SHOT

Lengths = Callable[[pd.Series], pd.Series]
"""Which rows count, by their path length."""

_UNIT = ["graph", "seed"]
_PLACE = ["site", "layer"]


def every(length: pd.Series) -> pd.Series:
    return length > 0


def short(length: pd.Series) -> pd.Series:
    return length <= 2


def long(length: pd.Series) -> pd.Series:
    return length >= 4


def inner(length: pd.Series) -> pd.Series:
    """A path of one edge only copies its query."""
    return length >= 2


def on_own(column: str, mode: str, lengths: Lengths = every, *, size: int | None = None) -> Measure:
    """The mean over lengths on the held-out queries. ``size`` is a place among the sizes."""

    def measure(evidence: Evidence) -> pd.Series:
        rows = where(evidence.paths, mode=mode, asked_on=OWN)
        if size is not None:
            rows = where(rows, nodes=sorted(evidence.sizes)[size])
        return rows[lengths(rows["length"])].groupby(_UNIT)[column].mean()

    return measure


def on_others(column: str, mode: str, lengths: Lengths) -> Measure:
    """The mean over lengths and over all the study's other graphs."""

    def measure(evidence: Evidence) -> pd.Series:
        rows = where(evidence.paths, mode=mode)
        rows = rows[(rows["asked_on"] != OWN) & lengths(rows["length"])]
        return _over_others(rows.groupby([*_UNIT, "asked_on"])[column].mean(), evidence)

    return measure


def natives(column: str, mode: str, lengths: Lengths) -> Measure:
    """As :func:`on_others`, by the models that were trained there: graphs differ in difficulty."""

    def measure(evidence: Evidence) -> pd.Series:
        own = on_own(column, mode, lengths)(evidence).reset_index()
        pairs = pd.DataFrame({"graph": evidence.graphs}).merge(
            own.rename(columns={"graph": "asked_on"}), how="cross"
        )
        pairs = pairs[pairs["graph"] != pairs["asked_on"]]
        return _over_others(pairs.set_index([*_UNIT, "asked_on"])[column], evidence)

    return measure


def _over_others(values: pd.Series, evidence: Evidence) -> pd.Series:
    groups, others = values.groupby(_UNIT), len(evidence.graphs) - 1
    return groups.mean().where(groups.count() == others)[groups.size() == others]


def best_probe(
    column: str, mode: str, asked_on: str, *, over: str | None = None, last_layer: bool = False
) -> Measure:
    """At the site and layer where the probe is most accurate, or most ``over`` a control."""

    def measure(evidence: Evidence) -> pd.Series:
        rows = where(evidence.probes, mode=mode, asked_on=asked_on)
        if last_layer:
            rows = rows[rows["layer"] == rows.groupby("graph")["layer"].transform("max")]
        return _picked(rows, rows["accuracy"] - (rows[over] if over else 0))[column]

    return measure


def probe_lead(asked_on: str) -> tuple[str, Measure]:
    """A claim's ``lead``: the most by which the in-context probe passes all its controls."""
    probe, control = (
        best_probe(column, IN_CONTEXT, asked_on, over="best_control")
        for column in ("accuracy", "best_control")
    )
    words = "the in-context probe beats its best control, the model's own answer included"
    return words, lambda evidence: probe(evidence) - control(evidence)


def finds_paths(accuracy: Measure) -> tuple[str, Measure]:
    """A claim's ``lead``, where few invented edges could come of saying ``[NP]`` throughout."""
    words = f"the in-context model finds {LEARNT:.0%} of those paths"
    return words, lambda evidence: accuracy(evidence) - LEARNT


def closest_probe(mode: str, asked_on: str) -> Measure:
    """At the attention layer, of those that both models have, where in-context leads least."""

    def measure(evidence: Evidence) -> pd.Series:
        rows = where(evidence.probes, asked_on=asked_on, site="attn_out")
        sides = {
            name: where(rows, mode=name).set_index([*_UNIT, *_PLACE])["accuracy"]
            for name in (IN_CONTEXT, ZERO_SHOT)
        }
        both = pd.concat(sides, axis=1).dropna().reset_index()
        return _picked(both, both[ZERO_SHOT] - both[IN_CONTEXT])[mode]

    return measure


def _picked(rows: pd.DataFrame, score: pd.Series) -> pd.DataFrame:
    """Each seed's row at the place that scores highest on the *other* seeds.

    A seed's own best place would flatter it. A lone seed gets the deepest.
    """
    others = score.groupby([rows[key] for key in ("graph", *_PLACE)]).transform("sum") - score
    ranked = rows.assign(rank=others).sort_values(["rank", "layer", "site"])
    return ranked.drop_duplicates(_UNIT, keep="last").set_index(_UNIT)


def model_gap(
    column: str, lengths: Lengths = every, *, abroad: bool = False
) -> tuple[str, Measure, Measure]:
    """A claim's words, figure and baseline: the in-context model against the zero-shot one."""
    side = on_others if abroad else on_own
    words = f"{_WORDS[column]}{_LENGTH_WORDS[lengths]}{' on the other graphs' if abroad else ''}"
    return (
        f"{words}: in-context against zero-shot",
        side(column, IN_CONTEXT, lengths),
        side(column, ZERO_SHOT, lengths),
    )


def size_gap(column: str, mode: str) -> tuple[str, Measure, Measure]:
    """Likewise: the largest size against the smallest."""
    return (
        f"{_WORDS[column]}: the largest size against the smallest",
        on_own(column, mode, size=-1),
        on_own(column, mode, size=0),
    )


_WORDS = {
    "accuracy": "accuracy",
    "invented_rate": "invented share of walked edges",
    "excess_missing_rate": "missing share of edges, beyond a perfect solver's",
}
_LENGTH_WORDS: dict[Lengths, str] = {
    every: "",
    short: " at lengths 1 and 2",
    long: " from length 4",
}

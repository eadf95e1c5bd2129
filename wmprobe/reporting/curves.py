"""What ``emergence`` can measure, and how any table of estimates becomes curves."""

from collections.abc import Callable, Mapping
from functools import partial
from math import nan
from numbers import Real
from typing import Any, Literal

import pandas as pd

from wmprobe.errors import UserError
from wmprobe.models.subject import Subject
from wmprobe.paths.coherence.measure import coherence
from wmprobe.paths.diagnosis.measure import diagnose
from wmprobe.paths.editing.measure import edit
from wmprobe.paths.probing.measure import TARGETS, probe
from wmprobe.paths.readouts.measure import readout
from wmprobe.paths.reconstruction.measure import reconstruction
from wmprobe.reporting import catalogue
from wmprobe.results import Result
from wmprobe.views.estimates import CONTROLS
from wmprobe.walks.next_steps.measure import next_steps

Measure = Callable[..., Any]
"""Takes a subject and ``seed``. Gives a number, a table of estimates, or a result that has one."""
COLUMNS = ["series", "value", "ci_low", "ci_high", "control", "control_name"]

_CONTROLS = (*CONTROLS, "best_rule", "best_control", "lens", "last_three")
_KEYS = {"layer", "head", "length", "exposures", "lookahead", "hop", "demonstrations", "position"}
"""Numbers that name a row, where others count its trials."""


def _estimates(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=COLUMNS)


def _accuracy(subject: Subject, *, seed: int) -> pd.DataFrame:
    if subject.data.asks_paths:
        row = reconstruction(subject, seed=seed).overall.iloc[0]
        paths = "paths", row.accuracy, row.ci_low, row.ci_high, row.best_walker, "best rule"
        none = "no path", row.no_path_accuracy, row.no_path_ci_low, row.no_path_ci_high, nan, None
        return _estimates([paths, none])
    row = next_steps(subject, seed=seed)["against_rules"].iloc[0]
    every = "all steps", row.accuracy, row.ci_low, row.ci_high, row.best_rule, "best rule"
    hard = row.hard_accuracy, row.hard_ci_low, row.hard_ci_high, row.hard_chance, "chance"
    return _estimates([every, ("where rules fail", *hard)])


def _diagnosis(subject: Subject, *, seed: int) -> pd.DataFrame:
    table = diagnose(subject, seed=seed)
    if "exposures" in table:
        return table[table["test"].isin(["reads", "recalls"])].drop(columns="exposures")
    return table


def _readout(subject: Subject, *, seed: int) -> pd.DataFrame:
    table = readout(subject, seed=seed).table
    names = table["readout"].mask(table["internal"], table["readout"] + ", layer ")
    return lines(table).assign(
        series=names + table["layer"].astype(str).where(table["internal"], "")
    )


def _probe(target: Any, subject: Subject, *, seed: int) -> pd.DataFrame:
    table = probe(subject, target=target, sites="resid_post", seed=seed)
    table = table.drop_duplicates("layer")  # The first row of a layer is for all steps.
    return lines(table).assign(series=[f"layer {layer}" for layer in table["layer"]])


def _coherence(subject: Subject, *, seed: int) -> pd.DataFrame:
    return coherence(subject, trials=200, width=4, untrained=False, seed=seed)


def _edit(subject: Subject, *, seed: int) -> pd.DataFrame:
    found = edit(subject, 10, seed=seed) if subject.data.asks_paths else edit(subject, seed=seed)
    table = found.summary
    keys = ["method"] if subject.data.asks_paths else ["method", "layer"]
    random = table[table["direction"] == "random"].set_index(keys)["success"].rename("random")
    table = table[~table["direction"].isin(["random", "none"])]
    return table.filter([*keys, "success", "ci_low", "ci_high", "chance"]).join(random, keys)


MEASURES: Mapping[str, Measure] = {
    "accuracy": _accuracy,
    "diagnosis": _diagnosis,
    "readout": _readout,
    "coherence": _coherence,
    "edit": _edit,
    **{f"probe:{name}": partial(_probe, name) for name in (*TARGETS, "node", "legal_moves")},
}
MeasureName = Literal[
    "accuracy", "diagnosis", "readout", "coherence", "edit", "probe:edge", "probe:reachability",
    "probe:successors", "probe:next_node", "probe:distance", "probe:steps_left", "probe:node",
    "probe:legal_moves",
]  # fmt: skip
USUAL = {"walk": ("accuracy", "diagnosis"), "moves": ("accuracy", "coherence", "probe:node")}
USUAL_FOR_PATHS = ("accuracy", "readout", "coherence")


def measures_of(subject: Subject) -> dict[str, Measure]:
    """Those above, and each that an analysis of the subject's task declares."""
    own = (each.measures for each in catalogue.analyses().values() if each.takes(subject))
    return {name: measure for some in own for name, measure in some.items()} | dict(MEASURES)


def lines(found: Any) -> pd.DataFrame:
    """What a measure gave, as a row a series with :data:`COLUMNS`.

    A table's estimate is the last column before ``ci_low`` that lies in the interval, and the
    labels before it name the series. Its control is the highest of the columns that hold one.
    """
    if isinstance(found, Mapping):
        found = next((t for t in found.values() if "ci_low" in getattr(t, "columns", ())), found)
    found = found.main_table if isinstance(found, Result) else found
    if isinstance(found, Real) or getattr(found, "ndim", None) == 0:
        return _estimates([("", float(found), nan, nan, nan, None)])
    if not isinstance(found, pd.DataFrame) or not {"ci_low", "ci_high"} <= {*found.columns}:
        raise UserError("A measure must give a number, or a table with ci_low and ci_high.")
    if list(found) == COLUMNS:
        return found
    before = found.iloc[:, : list(found).index("ci_low")].infer_objects()
    figures, low, high = (
        before.select_dtypes(float),
        *(found[f"ci_{end}"] for end in ("low", "high")),
    )
    outside = figures.lt(low - 1e-9, axis=0) | figures.gt(high + 1e-9, axis=0)
    value = outside.sum()[::-1].idxmin() if figures.size else before.columns[-1]
    labels = [c for c in before if c in _KEYS or pd.api.types.is_string_dtype(before[c].dropna())]
    table = found[[value, "ci_low", "ci_high"]].astype(float).set_axis(COLUMNS[1:4], axis=1)
    table.insert(0, "series", [_name(row) for _, row in found[labels].astype(object).iterrows()])
    controls = found[[c for c in dict.fromkeys(_CONTROLS) if c in found and c != value]]
    controls = controls.astype(float).dropna(how="all")
    names = controls.idxmax(axis=1).str.replace("_", " ") if controls.size else None
    return table.assign(control=controls.max(axis=1), control_name=names)


def _name(labels: pd.Series) -> str:
    """A bare number is given its column's name."""
    known = labels.dropna().items()
    return ", ".join(cell if isinstance(cell, str) else f"{key} {cell}" for key, cell in known)

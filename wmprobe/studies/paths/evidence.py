"""The cells' tables as one figure a seed, and those as means with intervals over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan, sqrt

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import t as student

from wmprobe.stats import UNMEASURED, Estimate
from wmprobe.studies.cell import Tables
from wmprobe.studies.paths.settings import ZERO_SHOT

MODEL = ["protocol", "mode", "graph", "nodes"]
CONTROLS = ["untrained", "shuffled", "surface"]
_SHARES = {
    "accuracy": "queries",
    "no_path_accuracy": "no_path_queries",
    "blind_walker": "queries",
    "dead_end_walker": "queries",
    "best_walker": "queries",
    "hard_accuracy": "hard_queries",
    "shared_edges": "reference_edges",
}
_COUNTS = ["invented_edges", "missing_edges", "oracle_missing_edges", "reference_edges"]


@dataclass(frozen=True)
class Evidence:
    """What claims and figures are made from: a row a seed, and no seed that is half finished.

    ``graphs`` and ``sizes`` are those planned, so that a missing one is noticed.
    """

    paths: pd.DataFrame
    probes: pd.DataFrame
    models: pd.DataFrame
    graphs: Sequence[str]
    sizes: Sequence[int]

    def under(self, protocol: str) -> "Evidence":
        paths, probes, models = (
            where(table, protocol=protocol) for table in (self.paths, self.probes, self.models)
        )
        return replace(self, paths=paths, probes=probes, models=models)


def gather_evidence(
    tables: Tables, *, graphs: Sequence[str], sizes: Sequence[int], members: int = 1
) -> Evidence:
    """``members`` zero-shot models, one a graph of a set, are pooled into one."""

    def whole(name: str, by: list[str], columns: list[str]) -> pd.DataFrame:
        table = tables.get(name, pd.DataFrame()).reindex(columns=[*by, "member", *columns])
        found = table.groupby([key for key in by if key not in ("length", "site", "layer")])
        wanted = np.where(table["mode"] == ZERO_SHOT, members, 1)
        return table[found["member"].transform("nunique") == wanted].drop(columns="member")

    asked = [*MODEL, "asked_on", "seed"]
    counted = list(dict.fromkeys([*_SHARES, *_SHARES.values(), *_COUNTS]))
    paths = whole("paths", [*asked, "length"], counted)
    probes = whole("probes", [*asked, "site", "layer"], ["accuracy", *CONTROLS, "lens"])
    models = whole("models", [*MODEL, "seed"], ["training_accuracy"])
    return Evidence(
        _pooled_paths(paths, [*asked, "length"]),
        _pooled_probes(probes, [*asked, "site", "layer"]),
        models,
        graphs,
        sizes,
    )


def _pooled_paths(paths: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Ratios of sums: a ten-node graph has too few queries of a length for a rate of its own.
    A model that walks no edge invents none."""
    hits = paths.assign(**{name: paths[name] * paths[of] for name, of in _SHARES.items()})
    sums = hits.groupby(by, sort=False).sum(min_count=1).astype(float)
    walked = sums.reference_edges - sums.missing_edges + sums.invented_edges
    return sums.assign(
        **{name: sums[name] / sums[of] for name, of in _SHARES.items()},
        invented_rate=(sums.invented_edges / walked).mask(walked == 0, 0),
        missing_rate=sums.missing_edges / sums.reference_edges,
        oracle_missing_rate=sums.oracle_missing_edges / sums.reference_edges,
        excess_missing_rate=(sums.missing_edges - sums.oracle_missing_edges) / sums.reference_edges,
    ).reset_index()


def _pooled_probes(probes: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The best control is chosen on the mean over seeds: each seed's own best is mostly luck.

    The ``blind_control`` leaves out the lens, and so knows nothing of what the model has learnt.
    """
    pooled = probes.groupby(by, sort=False).mean().astype(float).reset_index()
    seeds = pooled.groupby([key for key in by if key != "seed"])

    def best(controls: list[str]) -> np.ndarray:
        chosen = seeds[controls].transform("mean").fillna(0).to_numpy().argmax(axis=1)
        return pooled[controls].to_numpy()[np.arange(len(pooled)), chosen]

    return pooled.assign(best_control=best([*CONTROLS, "lens"]), blind_control=best(CONTROLS))


def where(table: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    """The rows whose columns have these values."""
    for column, value in wanted.items():
        table = table[table[column] == value]
    return table


def seed_interval(values: ArrayLike, level: float = 0.95) -> Estimate:
    """A mean with Student's interval. A bootstrap of three values would be far too narrow."""
    numbers = np.asarray(values, dtype=float)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < 2:
        return Estimate(float(numbers[0]), nan, nan) if len(numbers) else UNMEASURED
    mean, count = float(numbers.mean()), len(numbers)
    reach = float(student.ppf((1 + level) / 2, count - 1) * numbers.std(ddof=1) / sqrt(count))
    return Estimate(mean, mean - reach, mean + reach)


def over_seeds(table: pd.DataFrame, by: Sequence[str], measures: Sequence[str]) -> pd.DataFrame:
    """A row a group and measure. Within a seed, rows of one group are averaged first."""
    keys = list(by)
    seeds = table.groupby([*keys, "seed"], sort=False)[list(measures)].mean()
    rows = [
        (*group, measure, *seed_interval(part[measure]), part[measure].count())
        for group, part in seeds.groupby(keys, sort=False)
        for measure in measures
        if part[measure].count()
    ]
    return pd.DataFrame(rows, columns=[*keys, "measure", "mean", "ci_low", "ci_high", "seeds"])

"""Section 6, Figures 5 and 9 to 11: each real graph's models, asked about every other graph."""

from collections.abc import Iterator
from itertools import product
from typing import Self

import pandas as pd
from pydantic import model_validator

from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.paths import graphs
from wmprobe.studies.paths.cells import Elsewhere, outdated, plan_model
from wmprobe.studies.paths.claims import Claim
from wmprobe.studies.paths.differences import LARGE_MODEL, differences, real_graphs
from wmprobe.studies.paths.evidence import Evidence, gather_evidence, over_seeds, where
from wmprobe.studies.paths.figures import ACCURACY, INVENTED, MISSING, path_panel
from wmprobe.studies.paths.grids import Panel, draw_grid
from wmprobe.studies.paths.measures import (
    finds_paths,
    inner,
    long,
    model_gap,
    natives,
    on_others,
    short,
)
from wmprobe.studies.paths.report import report
from wmprobe.studies.paths.rule import ALIKE, LOWER, NO_SHARP_DROP
from wmprobe.studies.paths.settings import (
    IN_CONTEXT,
    MODES,
    OWN,
    REAL_SCALES,
    RealGraphs,
)
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Picture

_FIGURES = {"cora": 5, "dublin": 9, "amazon": 10, "facebook": 11}


class TransferSettings(RealGraphs):
    """The models are those of ``real``."""

    @model_validator(mode="after")
    def _two_graphs(self) -> Self:
        if len(self.graphs) < 2:
            raise ValueError("graphs: a transfer needs two or more.")
        return self


_ABROAD = (
    "in-context accuracy from length 2 on the other graphs, against the models trained there",
    on_others("accuracy", IN_CONTEXT, inner),
    natives("accuracy", IN_CONTEXT, inner),
)
CLAIMS = [
    Claim(
        "no-memorising",
        "The in-context model reads its context and does not recall its training graph, so its "
        "performance does not drop sharply on a new graph.",
        *_ABROAD,
        NO_SHARP_DROP,
        [IN_CONTEXT],
        rule=on_others("best_walker", IN_CONTEXT, inner),
    ),
    Claim(
        "partial-transfer",
        "The in-context model's performance does decrease on a new graph.",
        *_ABROAD,
        LOWER,
        [IN_CONTEXT],
    ),
    Claim(
        "short-fewer-invented",
        "On a new graph the in-context model invents fewer edges on short paths.",
        *model_gap("invented_rate", short, abroad=True),
        LOWER,
        lead=finds_paths(on_others("accuracy", IN_CONTEXT, short)),
    ),
    Claim(
        "short-fewer-missing",
        "On a new graph the in-context model misses fewer edges on short paths.",
        *model_gap("excess_missing_rate", short, abroad=True),
        LOWER,
    ),
    Claim(
        "long-alike-invented",
        "On long paths in a new graph, the two models invent about as many edges.",
        *model_gap("invented_rate", long, abroad=True),
        ALIKE,
    ),
    Claim(
        "long-alike-missing",
        "On long paths in a new graph, the two models miss about as many edges.",
        *model_gap("excess_missing_rate", long, abroad=True),
        ALIKE,
    ),
]


def _plan(config: TransferSettings) -> Iterator[Cell]:
    wholes = graphs.whole_graphs(config)
    for seed in config.seeds:
        samples = {
            name: graphs.sample(whole, config.nodes, config.graphs_from(seed))
            for name, whole in wholes.items()
        }
        for name, protocol, mode in product(samples, config.protocols, MODES):
            model = plan_model(
                config,
                samples[name],
                protocol=protocol,
                mode=mode,
                seed=seed,
                nodes=config.nodes,
                graph=name,
            )
            yield model.paths()
            for other in _others(config, name):
                yield model.paths(Elsewhere(other, samples[other], "degree"))


def _others(config: TransferSettings, name: str) -> list[str]:
    return [other for other in config.graphs if other != name]


def _errors(config: TransferSettings, evidence: Evidence, name: str) -> Picture:
    rows = where(evidence.paths, graph=name)
    grid = {
        f"{protocol}, {word}": [
            path_panel(other, where(rows, protocol=protocol, asked_on=other), measure)
            for other in _others(config, name)
        ]
        for measure, word in ((INVENTED, "invented"), (MISSING, "missing"))
        for protocol in config.protocols
    }
    start = f"Figure {_FIGURES[name]}: errors" if name in _FIGURES else "Errors"
    caption = (
        f"{start} of the models trained on {name}, on each other graph. A model that answers [NP] "
        "throughout invents no edge, and misses them all."
    )
    return Picture(draw_grid(grid, x="length"), caption)


def _accuracy(config: TransferSettings, evidence: Evidence) -> Picture:
    def panel(protocol: str, name: str) -> Panel:
        rows = where(evidence.paths, protocol=protocol)
        rows = rows[inner(rows["length"])]
        abroad = rows[(rows["graph"] == name) & (rows["asked_on"] != OWN)]
        home = rows[(rows["graph"] != name) & (rows["asked_on"] == OWN)]
        home = home.assign(asked_on=home["graph"], native_accuracy=home[ACCURACY])
        means = [
            over_seeds(abroad, ["mode", "asked_on"], [ACCURACY, "best_walker"]),
            over_seeds(home, ["mode", "asked_on"], ["native_accuracy"]),
        ]
        both = pd.concat([part for part in means if len(part)] or means)
        return Panel(f"trained on {name}", both, ACCURACY, ["native_accuracy", "best_walker"])

    grid = {str(p): [panel(p, name) for name in config.graphs] for p in config.protocols}
    caption = (
        "Accuracy from length 2 on each other graph, beside the model that was trained there and "
        "the best walker, which has no model."
    )
    return Picture(draw_grid(grid, x="asked_on"), caption)


def _summarise(config: TransferSettings, tables: Tables) -> Findings:
    evidence = gather_evidence(tables, graphs=config.graphs, sizes=[config.nodes])
    models = tables.get("models", pd.DataFrame())
    pictures = {"accuracy": _accuracy(config, evidence)} | {
        f"from-{name if name in _FIGURES else number}": _errors(config, evidence, name)
        for number, name in enumerate(config.graphs, 1)
    }
    data = real_graphs(models, graphs.whole_graphs(config))
    names = (
        "Renaming",
        "By degree rank; the graphs are said to share no edges",
        "By degree rank, under which some edges coincide: shared_edges in paths.csv",
    )
    return report(
        config,
        tables,
        evidence,
        claims=CLAIMS,
        pictures=pictures,
        differences=differences(
            models, LARGE_MODEL, [*data, names], plan=_plan(config.first_seed())
        ),
    )


STUDY = Study(
    name="transfer",
    title="Models asked about graphs that they were not trained on (Section 6)",
    settings=TransferSettings,
    scales=REAL_SCALES,
    plan=_plan,
    summarise=_summarise,
    outdated=outdated,
)

"""Section 7, Figures 6a and 6b: the in-context model as its context grows."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.paths import graphs
from wmprobe.studies.paths.cells import Elsewhere, outdated, plan_model
from wmprobe.studies.paths.claims import Claim
from wmprobe.studies.paths.differences import SMALL_MODEL, differences
from wmprobe.studies.paths.evidence import gather_evidence
from wmprobe.studies.paths.figures import ACCURACY, TITLES, path_picture
from wmprobe.studies.paths.measures import on_own, size_gap
from wmprobe.studies.paths.report import report
from wmprobe.studies.paths.rule import HIGHER, LOWER
from wmprobe.studies.paths.settings import (
    IN_CONTEXT,
    OWN,
    SYNTHETIC,
    UNSEEN,
    GraphCount,
    PathSettings,
    Sizes,
    synthetic_scales,
)
from wmprobe.studies.study import Findings, Study

QUICK_SIZES, PAPER_SIZES = (10, 20, 40), (10, 20, 40, 70, 100)


class ContextSizeSettings(PathSettings):
    """For each size, ``count`` random graphs of that many nodes, listed whole as in ``toy``."""

    sizes: Sizes = QUICK_SIZES
    count: GraphCount = 5


CLAIMS = [
    Claim(
        "accuracy-falls",
        "The in-context model's accuracy falls as its context holds more nodes.",
        *size_gap("accuracy", IN_CONTEXT),
        LOWER,
        [IN_CONTEXT],
        scaling=True,
        rule=on_own("best_walker", IN_CONTEXT, size=-1),
    ),
    Claim(
        "invents-more",
        "The share of invented edges rises as the context holds more nodes.",
        *size_gap("invented_rate", IN_CONTEXT),
        HIGHER,
        [IN_CONTEXT],
        scaling=True,
    ),
]


def _plan(config: ContextSizeSettings) -> Iterator[Cell]:
    for seed, nodes in product(config.seeds, sorted(config.sizes, reverse=True)):
        own, new = graphs.random_sets(nodes, config.count, config.graphs_from(seed))
        for protocol in config.protocols:
            model = plan_model(
                config, own, protocol=protocol, mode=IN_CONTEXT, seed=seed, nodes=nodes
            )
            yield from (model.training, model.paths(), model.paths(Elsewhere(UNSEEN, new, "names")))


def _summarise(config: ContextSizeSettings, tables: Tables) -> Findings:
    evidence = gather_evidence(tables, graphs=[SYNTHETIC], sizes=config.sizes)
    columns = [(title, measure, {"asked_on": OWN}) for measure, title in TITLES.items()]
    picture = path_picture(
        evidence,
        config.protocols,
        [*columns, ("unseen graphs", ACCURACY, {"asked_on": UNSEEN})],
        "Figures 6a and 6b: errors and accuracy by the nodes in the context, as means over the "
        "path lengths. The last column asks about new graphs of the same size.",
        x="nodes",
    )
    data = (
        "Contexts",
        "Synthetic graphs; the text gives neither their sizes nor how a context is enlarged",
        f"{config.count} random graphs for each of {', '.join(map(str, config.sizes))} nodes, with "
        "two edges a node, listed whole; a model a size",
    )
    return report(
        config,
        tables,
        evidence,
        claims=CLAIMS,
        pictures={"scaling": picture},
        differences=differences(
            tables.get("models", pd.DataFrame()),
            SMALL_MODEL,
            [data],
            plan=_plan(config.first_seed()),
        ),
    )


STUDY = Study(
    name="context-size",
    title="The in-context model as its context grows (Section 7)",
    settings=ContextSizeSettings,
    scales=synthetic_scales(sizes=PAPER_SIZES),
    plan=_plan,
    summarise=_summarise,
    outdated=outdated,
)

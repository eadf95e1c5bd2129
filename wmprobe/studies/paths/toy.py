"""Section 4, Figure 1: five small graphs, given whole as context or learnt one by one."""

from collections.abc import Iterator

import pandas as pd

from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.paths import graphs
from wmprobe.studies.paths.cells import Elsewhere, outdated, plan_model
from wmprobe.studies.paths.claims import Claim
from wmprobe.studies.paths.differences import SMALL_MODEL, differences
from wmprobe.studies.paths.evidence import gather_evidence
from wmprobe.studies.paths.figures import ACCURACY, TITLES, path_picture, probe_picture
from wmprobe.studies.paths.measures import long, model_gap, on_own
from wmprobe.studies.paths.probing import PROBE_CLAIMS, measured_twice
from wmprobe.studies.paths.report import report
from wmprobe.studies.paths.rule import ALIKE, HIGHER
from wmprobe.studies.paths.settings import (
    IN_CONTEXT,
    OWN,
    SYNTHETIC,
    UNSEEN,
    ZERO_SHOT,
    GraphCount,
    Nodes,
    PathSettings,
    ProbeExamples,
    synthetic_scales,
)
from wmprobe.studies.study import Findings, Study


class ToySettings(PathSettings):
    """``count`` random graphs of ``nodes`` nodes and twice as many edges."""

    nodes: Nodes = 10
    count: GraphCount = 5
    probe_examples: ProbeExamples = 2000


CLAIMS = [
    Claim(
        "alike-accuracy",
        "With the whole graph as context, the two models predict paths about equally well.",
        *model_gap("accuracy"),
        ALIKE,
        rule=on_own("best_walker", IN_CONTEXT),
    ),
    Claim(
        "alike-invented",
        "The two models invent comparably many edges.",
        *model_gap("invented_rate"),
        ALIKE,
    ),
    Claim(
        "alike-missing",
        "The two models miss comparably many edges.",
        *model_gap("excess_missing_rate"),
        ALIKE,
    ),
    Claim(
        "better-on-long-paths",
        "The in-context model is the more accurate on longer paths.",
        *model_gap("accuracy", long),
        HIGHER,
        rule=on_own("best_walker", IN_CONTEXT, long),
    ),
    *PROBE_CLAIMS,
]


def _plan(config: ToySettings) -> Iterator[Cell]:
    for seed in config.seeds:
        own, new = graphs.random_sets(config.nodes, config.count, config.graphs_from(seed))
        tasks = [(IN_CONTEXT, 0, own, new)] + [
            (ZERO_SHOT, member, graphs.stored(graph), graphs.stored(other))
            for member, (graph, other) in enumerate(zip(own.graphs, new.graphs, strict=True))
        ]
        for mode, member, source, unseen in tasks:
            for protocol in config.protocols:
                model = plan_model(
                    config,
                    source,
                    protocol=protocol,
                    mode=mode,
                    seed=seed,
                    nodes=config.nodes,
                    member=member,
                )
                elsewhere = Elsewhere(UNSEEN, unseen, "names")
                yield from measured_twice(model, elsewhere, config.probe_examples)


def _summarise(config: ToySettings, tables: Tables) -> Findings:
    evidence = gather_evidence(
        tables, graphs=[SYNTHETIC], sizes=[config.nodes], members=config.count
    )
    columns = [(title, measure, {"asked_on": OWN}) for measure, title in TITLES.items()]
    pictures = {
        "paths": path_picture(
            evidence,
            config.protocols,
            [*columns, ("unseen graphs", ACCURACY, {"asked_on": UNSEEN})],
            "Figures 1a to 1c: errors and accuracy on held-out queries. The last column asks about "
            "new graphs, where a model that only recognises its own must fail.",
        ),
        "probes": probe_picture(
            evidence,
            config.protocols,
            {f"{name} graphs": {"asked_on": name} for name in (UNSEEN, OWN)},
            "Figure 1d: the edge probe on unseen graphs, as in the paper, and on the model's own.",
        ),
    }
    ours = f"{config.count} random directed graphs of {config.nodes} nodes and {2 * config.nodes} "
    drawn = "drawn anew for each seed" if config.graph_seed is None else "the same for every seed"
    data = ("Graphs", "5 graphs of 10 nodes and 20 edges", f"{ours}edges, {drawn}")
    return report(
        config,
        tables,
        evidence,
        claims=CLAIMS,
        pictures=pictures,
        differences=differences(
            tables.get("models", pd.DataFrame()),
            SMALL_MODEL,
            [data],
            plan=_plan(config.first_seed()),
        ),
    )


STUDY = Study(
    name="toy",
    title="Full context against zero-shot on five small graphs (Section 4)",
    settings=ToySettings,
    scales=synthetic_scales(),
    plan=_plan,
    summarise=_summarise,
    outdated=outdated,
)

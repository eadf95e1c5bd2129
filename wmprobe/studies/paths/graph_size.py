"""Section 7, Figures 6c and 6d: the zero-shot model as its almost linear graph grows."""

from collections.abc import Iterable, Iterator
from itertools import product

import pandas as pd

from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.paths import graphs
from wmprobe.studies.paths.cells import outdated, plan_model
from wmprobe.studies.paths.claims import Claim
from wmprobe.studies.paths.context_size import PAPER_SIZES, QUICK_SIZES
from wmprobe.studies.paths.differences import SMALL_MODEL, Difference, differences
from wmprobe.studies.paths.evidence import gather_evidence
from wmprobe.studies.paths.figures import TITLES, path_picture
from wmprobe.studies.paths.jobs import train_model
from wmprobe.studies.paths.measures import on_own, size_gap
from wmprobe.studies.paths.report import report
from wmprobe.studies.paths.rule import HIGHER, LOWER
from wmprobe.studies.paths.settings import (
    IN_CONTEXT,
    SYNTHETIC,
    ZERO_SHOT,
    GraphCount,
    Nodes,
    PathSettings,
    Sizes,
    synthetic_scales,
)
from wmprobe.studies.study import Findings, Study


class GraphSizeSettings(PathSettings):
    """A chain with a few skips, of each size.

    The paper sets these models against its in-context model at the largest context. That one reads
    ``context_count`` graphs of ``context_nodes`` nodes, as in ``context-size``; null leaves it out.
    """

    sizes: Sizes = (50, 200, 800)
    context_nodes: Nodes | None = max(QUICK_SIZES)
    context_count: GraphCount = 5


CLAIMS = [
    Claim(
        "accuracy-falls",
        "The zero-shot model's accuracy falls as its graph grows.",
        *size_gap("accuracy", ZERO_SHOT),
        LOWER,
        [ZERO_SHOT],
        scaling=True,
        rule=on_own("best_walker", ZERO_SHOT, size=-1),
    ),
    Claim(
        "invents-more",
        "The zero-shot model invents more edges as its graph grows.",
        *size_gap("invented_rate", ZERO_SHOT),
        HIGHER,
        [ZERO_SHOT],
        scaling=True,
    ),
    Claim(
        "misses-more",
        "The zero-shot model misses more edges as its graph grows.",
        *size_gap("excess_missing_rate", ZERO_SHOT),
        HIGHER,
        [ZERO_SHOT],
        scaling=True,
    ),
    Claim(
        "scales-better",
        "The zero-shot model keeps more accuracy on large graphs than the in-context model does "
        "on large contexts.",
        "accuracy: zero-shot on the largest graph against in-context on the largest context",
        on_own("accuracy", ZERO_SHOT, size=-1),
        on_own("accuracy", IN_CONTEXT),
        HIGHER,
        scaling=True,
    ),
]


def _plan(config: GraphSizeSettings) -> Iterator[Cell]:
    for seed in config.seeds:
        drawn = config.graphs_from(seed)
        tasks = [(ZERO_SHOT, n, graphs.almost_linear(n, drawn)) for n in config.sizes]
        if size := config.context_nodes:
            tasks.insert(
                0, (IN_CONTEXT, size, graphs.random_sets(size, config.context_count, drawn)[0])
            )
        for (mode, nodes, source), protocol in product(tasks, config.protocols):
            model = plan_model(config, source, protocol=protocol, mode=mode, seed=seed, nodes=nodes)
            yield from (model.training, model.paths())


def _weight_decays(plan: Iterable[Cell]) -> list[Difference]:
    """The default recipe goes by a graph's queries, so sizes may differ in more than size."""
    decays = {
        (cell.labels["nodes"], cell.config["training"]["weight_decay"])
        for cell in plan
        if cell.run is train_model and cell.labels["mode"] == ZERO_SHOT
    }
    if len({decay for _, decay in decays}) < 2:
        return []
    listed = ", ".join(f"{decay:g} on {nodes:,} nodes" for nodes, decay in sorted(decays))
    ours = f"{listed}; set weight_decay in the recipe to compare the sizes at one value"
    return [("Weight decay of the zero-shot model", "None is named", ours)]


def _summarise(config: GraphSizeSettings, tables: Tables) -> Findings:
    evidence = gather_evidence(tables, graphs=[SYNTHETIC], sizes=config.sizes)
    picture = path_picture(
        evidence,
        config.protocols,
        [(title, measure, {"mode": ZERO_SHOT}) for measure, title in TITLES.items()],
        "Figures 6c and 6d: errors and accuracy by the size of the graph, as means over the path "
        "lengths. A model can also fail by answering [NP] to pairs that it was never asked, which "
        "invents nothing: verdict_missed_path in paths.csv counts those answers.",
        x="nodes",
    )
    plan = list(_plan(config.first_seed()))
    data = [
        (
            "Graphs",
            "Almost linear; the text gives neither their sizes nor how they are drawn",
            f"Chains of {', '.join(map(str, config.sizes))} nodes, with a skip for every ten",
        ),
        (
            "The two models",
            "Compared across Figure 6, though the in-context graphs are not said to be linear",
            "Compared likewise; the in-context graphs are random, so the two tasks differ",
        ),
        *_weight_decays(plan),
    ]
    return report(
        config,
        tables,
        evidence,
        claims=CLAIMS,
        pictures={"scaling": picture},
        differences=differences(tables.get("models", pd.DataFrame()), SMALL_MODEL, data, plan=plan),
    )


STUDY = Study(
    name="graph-size",
    title="The zero-shot model as its graph grows (Section 7)",
    settings=GraphSizeSettings,
    scales=synthetic_scales(sizes=(50, 100, 200, 500, 1000, 5000), context_nodes=max(PAPER_SIZES)),
    plan=_plan,
    summarise=_summarise,
    outdated=outdated,
)

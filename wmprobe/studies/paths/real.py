"""Section 5, Figures 2 to 4, 7 and 8: subgraph contexts against zero-shot on real graphs."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.paths import graphs
from wmprobe.studies.paths.cells import Elsewhere, outdated, plan_model
from wmprobe.studies.paths.claims import Claim
from wmprobe.studies.paths.differences import LARGE_MODEL, differences, real_graphs
from wmprobe.studies.paths.evidence import Evidence, gather_evidence
from wmprobe.studies.paths.figures import (
    ACCURACY,
    INVENTED,
    MISSING,
    loss_picture,
    path_picture,
    probe_picture,
)
from wmprobe.studies.paths.measures import (
    best_probe,
    closest_probe,
    finds_paths,
    model_gap,
    on_own,
    probe_lead,
)
from wmprobe.studies.paths.probing import PROBE_CLAIMS, measured_twice
from wmprobe.studies.paths.report import report
from wmprobe.studies.paths.rule import HIGHER, LOWER, READABLE
from wmprobe.studies.paths.settings import (
    IN_CONTEXT,
    MODES,
    OWN,
    REAL_SCALES,
    UNSEEN,
    ZERO_SHOT,
    ProbeExamples,
    RealGraphs,
)
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Picture


class RealSettings(RealGraphs):
    """The unseen graph is a second sample of the same data set, with none of the first's nodes."""

    probe_examples: ProbeExamples = 2000


CLAIMS = [
    Claim(
        "fewer-invented",
        "Given a subgraph, the in-context model invents fewer edges than the zero-shot one.",
        *model_gap("invented_rate"),
        LOWER,
        lead=finds_paths(on_own("accuracy", IN_CONTEXT)),
    ),
    Claim(
        "fewer-missing",
        "The in-context model misses fewer edges than the zero-shot one.",
        *model_gap("excess_missing_rate"),
        LOWER,
    ),
    *PROBE_CLAIMS,
    Claim(
        "probe-gap-every-layer",
        "The probe does better on the in-context model at every layer.",
        "probe accuracy on unseen graphs at the attention layer of the least lead: in-context "
        "against zero-shot",
        closest_probe(IN_CONTEXT, UNSEEN),
        closest_probe(ZERO_SHOT, UNSEEN),
        HIGHER,
        lead=probe_lead(UNSEEN),
    ),
    Claim(
        "signal-reaches-last-layer",
        "In the in-context model the signal of an edge carries on into the later layers.",
        "probe accuracy on unseen graphs at the last layer against its best control other than "
        "the lens",
        best_probe("accuracy", IN_CONTEXT, UNSEEN, last_layer=True),
        best_probe("blind_control", IN_CONTEXT, UNSEEN, last_layer=True),
        READABLE,
        [IN_CONTEXT],
        lens=best_probe("lens", IN_CONTEXT, UNSEEN, last_layer=True),
    ),
]
_PATH_PICTURES = {
    "invented": (INVENTED, "Figure 2: invented edges on held-out queries."),
    "missing": (
        MISSING,
        "Figure 3: missing edges. A perfect solver misses those that the queries do not need.",
    ),
    "accuracy": (ACCURACY, "Accuracy on the same queries, which the paper does not plot."),
}
_PROBE_CAPTIONS = {
    UNSEEN: "Figure 4: the edge probe on a graph never seen, as in the paper. The zero-shot model "
    "cannot know that graph. Names given by degree rank still tell it the hubs, which helps "
    "against uniform non-edges, and make some edges coincide with those that it learnt.",
    OWN: "The edge probe on the graph trained on, which the paper does not show.",
}


def _plan(config: RealSettings) -> Iterator[Cell]:
    for seed, (name, whole) in product(config.seeds, graphs.whole_graphs(config).items()):
        drawn = config.graphs_from(seed)
        source = graphs.sample(whole, config.nodes, drawn)
        unseen = Elsewhere(UNSEEN, graphs.disjoint_sample(whole, source, drawn), "degree")
        for protocol, mode in product(config.protocols, MODES):
            model = plan_model(
                config,
                source,
                protocol=protocol,
                mode=mode,
                seed=seed,
                nodes=config.nodes,
                graph=name,
            )
            yield from measured_twice(model, unseen, config.probe_examples)


def _pictures(config: RealSettings, evidence: Evidence, losses: pd.DataFrame) -> dict[str, Picture]:
    def by_graph(**wanted: str) -> dict[str, dict[str, str]]:
        return {name: {"graph": name, **wanted} for name in config.graphs}

    pictures = {}
    for name, (measure, caption) in _PATH_PICTURES.items():
        columns = [(title, measure, wanted) for title, wanted in by_graph(asked_on=OWN).items()]
        pictures[name] = path_picture(evidence, config.protocols, columns, caption)
    for asked_on, caption in _PROBE_CAPTIONS.items():
        pictures[f"probes-{asked_on}"] = probe_picture(
            evidence, config.protocols, by_graph(asked_on=asked_on), caption
        )
    for number, mode in ((7, IN_CONTEXT), (8, ZERO_SHOT)):
        caption = f"Figure {number}: the {mode} model's losses."
        pictures[f"losses-{mode}"] = loss_picture(
            losses, config.protocols, by_graph(mode=mode), caption
        )
    return pictures


def _summarise(config: RealSettings, tables: Tables) -> Findings:
    evidence = gather_evidence(tables, graphs=config.graphs, sizes=[config.nodes])
    models = tables.get("models", pd.DataFrame())
    data = real_graphs(models, graphs.whole_graphs(config))
    unseen = (
        "Probed graphs",
        "Disjoint from the training set; not described further",
        "A second sample with none of the first's nodes, named by degree rank (a random graph if "
        "the data set is too small); and the graph trained on",
    )
    return report(
        config,
        tables,
        evidence,
        claims=CLAIMS,
        pictures=_pictures(config, evidence, tables["losses"]),
        differences=differences(
            models, LARGE_MODEL, [*data, unseen], plan=_plan(config.first_seed())
        ),
    )


STUDY = Study(
    name="real",
    title="Subgraph context against zero-shot on real graphs (Section 5)",
    settings=RealSettings,
    scales=REAL_SCALES,
    plan=_plan,
    summarise=_summarise,
    outdated=outdated,
)

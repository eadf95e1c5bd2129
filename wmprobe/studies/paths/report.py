"""The report that the studies of path models share: claims, figures, differences, tables."""

from collections.abc import Mapping, Sequence

import pandas as pd

from wmprobe.studies.cell import Tables
from wmprobe.studies.paths.claims import LEARNT, Claim, judge
from wmprobe.studies.paths.evidence import MODEL, Evidence, over_seeds, where
from wmprobe.studies.paths.rule import FEWEST_SEEDS, UNTESTED, VERDICTS
from wmprobe.studies.paths.settings import ALL, PathSettings
from wmprobe.studies.study import Findings
from wmprobe.views.page import Block, Picture, Section, Table

PROTOCOLS = (
    "Under the paper protocol a context keeps the nodes' names and its subgraph is the paper's, "
    "queries with no path are drawn among non-neighbours, and the probe's non-edges are drawn "
    "uniformly and split at random. Under the controlled protocol the nodes of each context are "
    "renamed, a subgraph holds a decoy branch, queries with no path resemble real ones, and the "
    "probe's non-edges have the same ends as its edges and are split by group."
)
RULE = (
    "An effect is our figure less its baseline, seed by seed. Its interval is Student's over the "
    "seeds, and each end is a one-sided 95% bound. A claim holds if the whole interval lies where "
    "the claim puts it, and does not hold if none of it does. A claim that one figure is higher or "
    "lower also does not hold if the interval rules out a difference of 0.05. Otherwise it is not "
    f"tested at this scale; nor is it with fewer than {FEWEST_SEEDS} seeds, or if a model that it "
    f"rests on answers under {LEARNT:.0%} of its own training queries. In a claim about size, the "
    f"smallest model must answer {LEARNT:.0%} of its test queries, and a largest one that does not "
    "can refute nothing. A probe that leads another model's must also beat its own controls, and "
    "a model that invents fewer edges must also find paths. The lens is how well the model's own "
    "answer at the probed layer gives the label: a probe that is no better may only be reading "
    "it. The rule is the best that is known with no model."
)
ACROSS_GRAPHS = (
    "On several graphs each has a verdict of its own. If they all agree, that is the claim's. If "
    "it holds for one and not for another, it differs by graph, and no mean is given. Otherwise "
    "the interval of the mean decides, which covers both the seeds and the graphs."
)
SCOPE = (
    "A verdict is about the models that the study trained, which its table of differences sets "
    "beside the paper's. A claim that does not hold for them is not true in general; it may still "
    "describe the paper's own runs. Where the two protocols use different recipes, a difference "
    "between them may come from the recipe as well as from the controls."
)
FIGURES = (
    "Points are means over seeds, and bars are 95% intervals over seeds. Invented edges (the "
    "paper's pr_e) and missing edges (gt_e) are shown as shares; the tables also count them. As "
    "in the paper, a real edge counts as invented if no training answer walked it."
)
_SHOWN = ["protocol", "figure", "baseline", "effect", "ci_low", "ci_high", "verdict"]


def report(
    config: PathSettings,
    tables: Tables,
    evidence: Evidence,
    *,
    claims: Sequence[Claim],
    pictures: Mapping[str, Picture],
    differences: pd.DataFrame,
) -> Findings:
    """The main table is ``claims``. ``figures`` holds the captions, for pages built elsewhere."""
    verdicts = judge(claims, evidence, config.protocols)
    means = {"path_means": _means(evidence.paths, ["length"])}
    if len(evidence.probes):
        means["probe_means"] = _means(evidence.probes, ["site", "layer"])
    captions = [(name, picture.caption) for name, picture in pictures.items()]
    return Findings(
        summary=[_tally(where(verdicts, protocol=p, graph=ALL), p) for p in config.protocols],
        warnings=[*_warnings(config, evidence), *_caveats(verdicts)],
        tables={
            "claims": verdicts,
            **means,
            "differences": differences,
            "figures": pd.DataFrame(captions, columns=["figure", "caption"]),
        },
        columns=["claim", *(["graph"] if len(evidence.graphs) > 1 else []), *_SHOWN],
        pictures=pictures,
        sections=[
            Section(
                "The paper's claims",
                [PROTOCOLS, RULE, ACROSS_GRAPHS, SCOPE, *_claim_blocks(claims, verdicts)],
            ),
            Section("The paper's figures", [FIGURES, *pictures.values()]),
            Section(
                "How this differs from the paper",
                [
                    Table(differences, "Data and scale", folded=False),
                    *([Table(tables["models"], "Every model")] if "models" in tables else []),
                ],
            ),
        ],
    )


def _means(table: pd.DataFrame, within: list[str]) -> pd.DataFrame:
    by = [*MODEL, "asked_on", *within]
    return over_seeds(table, by, [name for name in table if name not in (*by, "seed")])


def _tally(verdicts: pd.DataFrame, protocol: str) -> str:
    parts = []
    for verdict in VERDICTS:
        names = where(verdicts, verdict=verdict)["claim"]
        listed = f" ({', '.join(names)})" if len(names) and verdict != UNTESTED else ""
        parts.append(f"{verdict.capitalize()}: {len(names)}{listed}.")
    return f"The {protocol} protocol has {len(verdicts)} claims. {' '.join(parts)}"


def _claim_blocks(claims: Sequence[Claim], verdicts: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    for claim in claims:
        rows = where(verdicts, claim=claim.name)
        beside = [name for name in ("rule", "lens") if getattr(claim, name)]
        shown = [*_SHOWN, *beside, "reason", *(["needs"] if rows["needs"].any() else [])]
        caption = f"Measured: {claim.measured}. It holds if the effect is {claim.region}."
        blocks += [
            f"{claim.name}: {claim.statement}",
            Table(where(rows, graph=ALL)[shown], caption, folded=False),
        ]
        if len(apart := rows[rows["graph"] != ALL]):
            blocks.append(Table(apart[["graph", *shown]], "By the graph trained on"))
    return blocks


def _caveats(verdicts: pd.DataFrame) -> list[str]:
    return [
        f"{row.claim}, under the {row.protocol} protocol (graph: {row.graph}). {row.caveat}"
        for row in verdicts[verdicts["caveat"] != ""].itertuples()
    ]


def _warnings(config: PathSettings, evidence: Evidence) -> list[str]:
    warnings = []
    if len(config.seeds) < FEWEST_SEEDS:
        warnings.append(
            f"A verdict needs {FEWEST_SEEDS} seeds, and this run has {len(config.seeds)}."
        )
    right = evidence.models.groupby([*MODEL, "seed"])["training_accuracy"].mean()
    if weak := int((right < LEARNT).sum()):
        warnings.append(
            f"{weak} of {len(right)} models answer under {LEARNT:.0%} of their own training "
            "queries. Their figures may show too little training, and not their kind of model."
        )
    return warnings

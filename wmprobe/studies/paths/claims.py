"""A claim of the paper, and its verdicts on each graph and on all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import inf, nan
from typing import Any, Literal

import pandas as pd

from wmprobe.stats import UNMEASURED, Estimate
from wmprobe.studies.paths.evidence import Evidence, seed_interval, where
from wmprobe.studies.paths.rule import (
    A_LEAD,
    DIFFERS,
    FAILS,
    FEWEST_SEEDS,
    HOLDS,
    LEVEL,
    MOST_SEEDS,
    UNTESTED,
    Region,
    Test,
    decide,
    seeds_needed,
    together,
)
from wmprobe.studies.paths.settings import ALL, MODES, OWN

LEARNT = 0.5
"""The least accuracy at which a model can speak for its kind: on its own training queries, and for
a claim about scaling on its test queries too."""

Measure = Callable[[Evidence], pd.Series]
"""One number for each graph and seed whose cells have finished; NaN where it is undefined."""


@dataclass(frozen=True)
class Claim:
    """True if ``figure`` less ``baseline`` lies in ``region``. ``modes`` must have learnt.

    Where the baseline is another model, that could be true of two useless ones. So a ``lead`` must
    be above 0 too; it comes with the words for what it shows. A claim about ``scaling`` compares
    sizes. ``rule`` and ``lens`` stand beside the figure: what the best rule with no model scores
    there, and the model's own answer at a probed layer.
    """

    name: str
    statement: str
    measured: str
    figure: Measure
    baseline: Measure
    region: Region
    modes: Sequence[str] = MODES
    lead: tuple[str, Measure] | None = None
    scaling: bool = False
    rule: Measure | None = None
    lens: Measure | None = None


@dataclass(frozen=True)
class Result:
    """A claim's figures on one graph, or on several.

    ``doubt`` says why nothing can be decided, and ``excuse`` why nothing can be refuted.
    """

    figure: float
    baseline: float
    effect: Estimate
    seeds: int
    lead: Estimate | None = None
    doubt: str | None = None
    excuse: str | None = None
    rule: float = nan
    lens: float = nan

    def tests(self, region: Region) -> list[Test]:
        return [(self.effect, region), *([(self.lead, A_LEAD)] if self.lead else [])]


def judge(claims: Sequence[Claim], evidence: Evidence, protocols: Sequence[str]) -> pd.DataFrame:
    """A row a claim, protocol and graph, and one for the graph ``all``: see :func:`verdicts`."""
    return pd.DataFrame(
        {"claim": claim.name, "statement": claim.statement, "protocol": protocol, **row}
        for claim in claims
        for protocol in protocols
        for row in verdicts(claim, *_results(claim, evidence.under(protocol)))
    )


def verdicts(claim: Claim, pooled: Result, graphs: Mapping[str, Result]) -> list[dict[str, Any]]:
    """The row ``all``, then each graph's if there are several.

    ``pooled`` comes from each seed's mean over the graphs. Its intervals know nothing of how graphs
    vary, so they are widened to cover Student's over the graphs. Graphs that disagree have no mean.
    """
    if len(graphs) < 2:
        return [_row(claim, ALL, pooled)]
    apart, results = [_row(claim, *item) for item in graphs.items()], graphs.values()
    said = {row["verdict"] for row in apart}
    if {HOLDS, FAILS} <= said:
        holds, fails = (
            ", ".join(row["graph"] for row in apart if row["verdict"] == verdict)
            for verdict in (HOLDS, FAILS)
        )
        blank = _row(claim, ALL, Result(nan, nan, UNMEASURED, pooled.seeds))
        reason = f"It holds for {holds}, and not for {fails}, so no mean is given."
        return [blank | {"verdict": DIFFERS, "reason": reason, "needs": ""}, *apart]
    widened = replace(
        pooled,
        effect=_widened(pooled.effect, [result.effect for result in results]),
        lead=pooled.lead and _widened(pooled.lead, [r.lead for r in results if r.lead]),
    )
    row = _row(claim, ALL, widened)
    if UNTESTED not in said:
        verdict = said.pop()
        row |= {"verdict": verdict, "reason": f"It {verdict} on each graph.", "needs": ""}
    elif row["verdict"] == UNTESTED:
        open_on = [own for own in apart if own["verdict"] == UNTESTED]
        row["needs"] = "; ".join(f"{own['needs']} on {own['graph']}" for own in open_on)
    return [row, *apart]


def _widened(pooled: Estimate, graphs: Sequence[Estimate]) -> Estimate:
    if pd.isna(pooled.ci_low):
        return pooled
    across = seed_interval([graph.value for graph in graphs], LEVEL)
    low, high = min(pooled.ci_low, across.ci_low), max(pooled.ci_high, across.ci_high)
    return Estimate(pooled.value, low, high)


def _row(claim: Claim, graph: str, result: Result) -> dict[str, Any]:
    tests, caveat, needs = result.tests(claim.region), "", ""
    alone, reason = decide(result.effect, claim.region, seeds=result.seeds)
    verdict = together(tests, seeds=result.seeds)
    if verdict != alone and claim.lead:
        doubted = "is not true" if verdict == FAILS else "is not clear"
        reason = caveat = f"It {doubted} that {claim.lead[0]}."
    if result.doubt:
        verdict, reason, needs = UNTESTED, result.doubt, "a model that learns its task"
    elif verdict == FAILS and result.excuse:
        verdict, reason, needs = UNTESTED, result.excuse, "a largest model that learns its task"
    elif verdict == UNTESTED:
        count = seeds_needed(tests, seeds=result.seeds)
        needs = f"over {MOST_SEEDS} seeds" if count == inf else f"about {count} seeds"
    return {
        "graph": graph,
        "measured": claim.measured,
        "figure": result.figure,
        "baseline": result.baseline,
        **dict(zip(("effect", "ci_low", "ci_high"), result.effect, strict=True)),
        "seeds": result.seeds,
        "holds_if": str(claim.region),
        "verdict": verdict,
        "reason": reason,
        "caveat": caveat,
        "lens": result.lens,
        "rule": result.rule,
        "lead": result.lead.value if result.lead else nan,
        "needs": needs,
    }


def _results(claim: Claim, evidence: Evidence) -> tuple[Result, dict[str, Result]]:
    """Over all the graphs, and on each."""
    measures = {"figure": claim.figure, "baseline": claim.baseline, "rule": claim.rule}
    measures |= {"lens": claim.lens, "lead": claim.lead[1] if claim.lead else None}
    sides = {name: measure(evidence) for name, measure in measures.items() if measure}
    pairs = pd.concat(sides, axis=1).dropna(subset=["figure", "baseline"]).astype(float)
    pairs = pairs.reindex(columns=list(measures)).reset_index()

    def result(graphs: Sequence[str]) -> Result:
        by_seed = pairs[pairs["graph"].isin(graphs)].groupby("seed")
        seeds = by_seed[list(measures)].mean()[by_seed.size() == len(graphs)]
        doubt = excuse = None
        if len(seeds) >= FEWEST_SEEDS:
            doubt = _unlearnt(evidence, graphs, claim.modes)
            if claim.scaling:
                doubt = doubt or _failing(evidence, graphs, claim.modes, "min")
                excuse = _failing(evidence, graphs, claim.modes, "max")
        means = seeds.mean()
        return Result(
            means["figure"],
            means["baseline"],
            seed_interval(seeds["figure"] - seeds["baseline"], LEVEL),
            len(seeds),
            seed_interval(seeds["lead"], LEVEL) if claim.lead else None,
            doubt,
            excuse,
            means["rule"],
            means["lens"],
        )

    return result(evidence.graphs), {graph: result([graph]) for graph in evidence.graphs}


def _unlearnt(evidence: Evidence, graphs: Sequence[str], modes: Sequence[str]) -> str | None:
    """Where size varies only the smallest must have learnt: failing on the rest is the finding."""
    for graph, mode in product(graphs, modes):
        models = where(evidence.models, graph=graph, mode=mode)
        right = where(models, nodes=models["nodes"].min())["training_accuracy"].mean()
        if pd.isna(right):
            return f"The {mode} model ({graph}) has no score on its training queries."
        if right < LEARNT:
            return f"The {mode} model ({graph}) answers {right:.0%} of its training queries."
    return None


def _failing(
    evidence: Evidence, graphs: Sequence[str], modes: Sequence[str], size: Literal["min", "max"]
) -> str | None:
    """A model that fails its test queries has nothing to lose, and invents no edge by ``[NP]``."""
    for graph, mode in product(graphs, modes):
        paths = where(evidence.paths, graph=graph, mode=mode, asked_on=OWN)
        nodes = paths["nodes"].agg(size)
        if (right := where(paths, nodes=nodes)["accuracy"].mean()) < LEARNT:
            return f"The {mode} model on {nodes:,} nodes answers {right:.0%} of its test queries."
    return None

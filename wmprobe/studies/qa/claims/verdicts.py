"""The claims, the margins that decide them, and the verdict on each for each model."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from typing import Any

import pandas as pd

from wmprobe.stats import UNMEASURED, Estimate
from wmprobe.studies.paths.rule import FAILS, HOLDS, UNTESTED

_POWER = (1.96 + 0.84) / 1.96
"""An effect of so many half-widths of its interval is found in four runs of five."""


@dataclass(frozen=True)
class Claim:
    """It holds if the whole interval of ``measure`` lies ``above`` one margin, and otherwise fails
    if it all lies ``below`` the other."""

    measure: str
    statement: str
    measured: str
    above: float
    below: float


# An assumption fails if its effect is under five points, or under GraphICL's own if that is less.
ASSUMPTIONS = {
    "shots": Claim("shots", "Demonstrations help.", "four demonstrations, less none", 0.01, 0.05),
    "graph": Claim(
        "graph",
        "Demonstrations on the query's graph help more.",
        "the same graph, less other graphs",
        0.01,
        0.03,
    ),
    "task": Claim(
        "task",
        "Demonstrations of the query's task help more.",
        "the same task, less another",
        0.01,
        0.05,
    ),
}
ACCOUNT = {
    "additive": Claim(
        "additive",
        "The effect of several demonstrations is the sum of their single effects.",
        "the share of its variance that the sum explains",
        0.8,
        0.8,
    ),
    "relevance": Claim(
        "relevance",
        "A demonstration's pull follows its relevance.",
        "their correlation, beyond its place and its answer",
        0.3,
        0.3,
    ),
    "update": Claim(
        "predicted",
        "The predicted update gives the demonstrations' gain.",
        "the share of the gain that it gives",
        0.5,
        0.5,
    ),
}


def judge(estimates: pd.DataFrame) -> pd.DataFrame:
    """A row a model and claim. The ``account`` holds if its three tests do, and fails if one does.

    ``ideal`` is the ideal learner's effect, and ``forced`` says that it gets the same verdict.
    """
    rows = []
    for model, own in estimates.groupby("model", sort=False):
        found, ideal = (by_measure(own[own.reader == reader]) for reader in ("model", "ideal"))
        judged = {
            name: _row(name, claim, found, ideal) for name, claim in (ASSUMPTIONS | ACCOUNT).items()
        }
        judged["account"] = _account({name: judged[name]["verdict"] for name in ACCOUNT})
        rows += [{"model": model, "claim": name, **row} for name, row in judged.items()]
    return pd.DataFrame(rows)


def by_measure(estimates: pd.DataFrame) -> Mapping[str, Estimate]:
    """One reader's rows. What has not been measured is NaN."""
    rows = estimates.itertuples()
    return defaultdict(
        lambda: UNMEASURED,
        {row.measure: Estimate(row.value, row.ci_low, row.ci_high) for row in rows},
    )


def _row(
    name: str, claim: Claim, found: Mapping[str, Estimate], ideal: Mapping[str, Estimate]
) -> dict[str, Any]:
    effect, beside = found[claim.measure], UNMEASURED if name == "update" else ideal[claim.measure]
    verdict, reason = _decide(claim, effect)
    if name == "update" and not found["gain"].ci_low > ASSUMPTIONS["shots"].above:
        effect, verdict, reason = UNMEASURED, UNTESTED, "The demonstrations give no clear gain."
    reach = _POWER * (effect.value - effect.ci_low)
    return {
        "statement": claim.statement,
        "measured": claim.measured,
        **dict(zip(("effect", "ci_low", "ci_high"), effect, strict=True)),
        "copy": found[f"copy_{name}"].value,
        "ideal": beside.value,
        "detectable": claim.above + reach if name in ASSUMPTIONS else nan,
        "verdict": verdict,
        "forced": verdict != UNTESTED and _decide(claim, beside)[0] == verdict,
        "reason": reason,
    }


def _decide(claim: Claim, effect: Estimate) -> tuple[str, str]:
    if pd.isna(effect.ci_low):
        return UNTESTED, "It has no interval: too few episodes, or nothing varies."
    if effect.ci_low > claim.above:
        return HOLDS, f"The whole interval is above {claim.above:g}."
    if effect.ci_high < claim.below:
        return FAILS, f"The whole interval is below {claim.below:g}."
    return UNTESTED, f"The interval is neither above {claim.above:g} nor below {claim.below:g}."


def _account(verdicts: Mapping[str, str]) -> dict[str, Any]:
    verdict = next(worst for worst in (FAILS, UNTESTED, HOLDS) if worst in verdicts.values())
    tests = ", ".join(name for name, own in verdicts.items() if own == verdict)
    return {
        "statement": "Demonstrations act as a linear update.",
        "verdict": verdict,
        "forced": False,
        "reason": f"So say its tests: {tests}.",
    }

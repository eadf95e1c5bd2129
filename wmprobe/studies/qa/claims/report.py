"""The report that ``qa-trained`` and ``qa-claims`` share."""

import pandas as pd

from wmprobe.graphqa.figures import SCORE_NAMES
from wmprobe.studies.cell import Tables
from wmprobe.studies.qa.claims.figures import draw_account, draw_assumption
from wmprobe.studies.qa.claims.measures import Score, estimate
from wmprobe.studies.qa.claims.verdicts import ACCOUNT, ASSUMPTIONS, judge
from wmprobe.studies.qa.findings import in_words
from wmprobe.studies.study import Findings
from wmprobe.views.page import Block, Picture, Section, Table

_CONTROLS = (
    "Bars are 95% intervals. Copy repeats the answer of the demonstration that shares most nodes "
    "with the query. Edge count guesses from the number of edges."
)
_ACCOUNT = (
    "Left: the change in log-odds after four demonstrations, against the sum of the changes after "
    "each alone; the account is the dashed line. Middle: pull against relevance, less the means of "
    "each query, place and answer. Right: the gain when the demonstrations are shown, and with "
    "none but an update added to the stream: the account's, or the same with equal weights."
)


def report(tables: Tables, score: Score) -> Findings:
    """The verdicts, and a section for each claim."""
    estimates = estimate(tables, score)
    if estimates.empty:
        return Findings()
    claims, name = judge(estimates), SCORE_NAMES[score]
    pictures = {
        claim: Picture(draw_assumption(estimates, claim, name), _CONTROLS)
        for claim in ASSUMPTIONS
        if "answers" in tables
    }
    if "effects" in tables:
        figure = draw_account(estimates, tables["effects"], tables["pulls"], name)
        pictures["account"] = Picture(figure, _ACCOUNT)
    summary, sections = [], []
    for claim in (*ASSUMPTIONS, "account"):
        own = claims[claims.claim == claim]
        statement = own.statement.iloc[0]
        summary.append(f"{statement} {'; '.join(_in_words(row) for _, row in own.iterrows())}.")
        rows = claims[claims.claim.isin(ACCOUNT)] if claim == "account" else own
        blocks: list[Block] = [pictures[claim]] if claim in pictures else []
        sections.append(
            Section(statement, [*blocks, Table(_filled(rows), "Verdicts", folded=False)])
        )
    return Findings(
        summary=summary,
        tables={"claims": claims, "estimates": estimates},
        columns=["model", "claim", "effect", "ci_low", "ci_high", "verdict"],
        pictures=pictures,
        sections=[*sections, Section("Every figure", [Table(estimates, "Estimates")])],
    )


def _in_words(claim: pd.Series) -> str:
    effect = claim[["effect", "ci_low", "ci_high"]].tolist()
    figure = "" if pd.isna(claim.effect) else f", at {in_words(effect, '+.2f')}"
    forced = ", as for the ideal learner" if claim.forced else ""
    return f"{claim.model}: {claim.verdict}{figure}{forced}"


def _filled(claims: pd.DataFrame) -> pd.DataFrame:
    unused = ["statement", *(["forced"] if claims.ideal.isna().all() else [])]
    return claims.drop(columns=unused).dropna(axis=1, how="all")

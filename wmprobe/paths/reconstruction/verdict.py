"""Does the model solve its task?"""

import pandas as pd

from wmprobe.paths.reconstruction.comparison import ALL, EASY, HARD, NO_PATH, WITH_PATH
from wmprobe.verdicts import Answer, Share
from wmprobe.views.findings import Findings

SOLVED_AT = 0.8
"""Below this accuracy on any kind of query, a model solves its task only in part."""
FAILED_AT = 1 / 3
"""Copying the query's two nodes, with no edge known, answers a fifth of the usual test queries."""
FEWEST_HARD = 20
"""With fewer, even a perfect score could not be told from luck."""
_LEVEL_WITHIN, _NEARLY_ALL = 0.02, 0.95
"""A model this close to the best rule, and this good on what hard queries there are, has left no
room to show more."""

YES, PARTLY, NO_BETTER, NO = "yes", "partly", "no better than a rule", "no"
TOO_EASY, PARTLY_EASY = "yes, too easy to tell more", "partly, no better than a rule"
_LABELS = {
    ALL: ("all queries", "best simple rule"),
    HARD: ("hard queries", "another walker"),
    NO_PATH: ("says “no path”", "best simple rule"),
}


def solves(own: Findings) -> Answer:
    table = own.tables.get("against_rules")
    return Answer("not measured") if table is None else solving(table)


def solving(table: pd.DataFrame) -> Answer:
    """From ``Reconstruction.against_rules``."""
    rows = {row.queries: row for _, row in table.iterrows()}
    if not rows[WITH_PATH].trials:
        return Answer("not measured", sentence="No test query has a path.")
    word, sentence = _decided(rows)
    shown = [HARD, ALL] if word in (YES, PARTLY) else [ALL, HARD]
    shown += [NO_PATH] if rows[NO_PATH].accuracy < SOLVED_AT and word != NO else []
    first, *others = (
        Share(_LABELS[kind][0], *rows[kind][["accuracy", "ci_low", "ci_high", "control"]])
        for kind in shown
        if rows[kind].trials >= (FEWEST_HARD if kind == HARD else 1)
    )
    return Answer(word, *first[:4], _LABELS[shown[0]][1], first.null, sentence, others)


def _decided(rows: dict[str, pd.Series]) -> tuple[str, str]:
    paths, easy, hard = rows[WITH_PATH], rows[EASY], rows[HARD]
    refuses = not rows[NO_PATH].accuracy < SOLVED_AT
    if not paths.ci_low > FAILED_AT:
        return NO, "It finds few paths, if any."
    # A rule with other habits than ours gains on the hard queries, and loses that on the easy ones.
    searches = hard.trials >= FEWEST_HARD and hard.gain_ci_low > 0 and hard.gain + easy.gain > 0
    level = paths.gain >= -_LEVEL_WITHIN and paths.accuracy >= SOLVED_AT
    if not searches and level and (hard.trials < FEWEST_HARD or hard.accuracy >= _NEARLY_ALL):
        if refuses:
            return TOO_EASY, "It finds the paths, but so do simple rules with no model."
        return PARTLY_EASY, "It finds paths as simple rules do, but often misses that none exists."
    if not searches and hard.trials < FEWEST_HARD:
        return NO_BETTER, "Simple rules do at least as well: the task is too easy to show search."
    if not searches:
        return NO_BETTER, "Simple rules with no model find paths at least as well."
    if min(paths.accuracy, hard.accuracy) < SOLVED_AT:
        return PARTLY, "It finds paths that simple rules miss, but still fails often."
    if not refuses:
        return PARTLY, "It finds paths that simple rules miss, but often misses that none exists."
    return YES, "It finds even the paths that every simple rule misses."


def uses_graph(own: Findings) -> bool:
    """A few steps of training already leave a table of frequent steps in a model that finds no
    path. Nothing is said to hold a graph unless its answers show that it does."""
    return "overall" in own.tables and bool(own.tables["overall"].iloc[0].ci_low > FAILED_AT)

"""Does the model solve its task?"""

from math import nan

import pandas as pd

from wmprobe.verdicts import Answer, answer_from
from wmprobe.views.findings import Findings

SOLVED_AT = 0.8
"""Below this accuracy, a model that beats its control solves its task only in part."""


_FAILED_AT = 1 / 3
"""Copying the query's two nodes, with no edge known, answers a fifth of the usual test queries."""


def solves(own: Findings) -> Answer:
    """Against the best walker: in the context, or else on the edges that training walked."""
    if "overall" not in own.tables:
        return Answer("not measured")
    row = own.tables["overall"].iloc[0]
    control = ("best walker", row.get("best_walker", row.get("dead_end_walker")))
    if not own.subject.in_context:
        walker = own.tables.get("table_walker")
        control = ("", nan) if walker is None else ("walker with its edges", walker.iloc[0, 0])
    beats = row.ci_low > (control[1] if pd.notna(control[1]) else 0.5)
    if beats:
        word = "yes" if row.accuracy >= SOLVED_AT else "partly"
    else:
        word = "no better than a walker" if row.ci_low > _FAILED_AT else "no"
    return answer_from(word, "accuracy", row, "accuracy", control)


def uses_graph(own: Findings) -> bool:
    """A few steps of training already leave a table of frequent steps in a model that finds no
    path. Nothing is said to hold a graph unless its answers show that it does."""
    return solves(own).word not in ("no", "not measured")

"""Does a model of moves hold its hidden node, where, and from which source?"""

import numpy as np
import pandas as pd

from wmprobe.verdicts import HOLDS, SOURCE, WHERE, Answer
from wmprobe.views.findings import Findings
from wmprobe.walks.holding import WHOLE_AT
from wmprobe.walks.next_steps.verdict import MARGIN, solves, untested

_CONTROLS = ["untrained", "shuffled", "majority", "last_three"]
"""Counting moves is not among them: in a maze, that is how to hold the node."""


def chosen_edit(edits: pd.DataFrame) -> tuple[pd.Series, float]:
    """The row of the edit by means at the chosen layer, and its strongest control."""
    rows = edits[edits["chosen_layer"] & (edits["method"] == "means")].set_index("direction")
    return rows.loc["chosen"], max(rows.at["random", "success"], rows.at["chosen", "chance"])


def verdicts(own: Findings) -> dict[str, Answer]:
    """The layer is chosen by edits of other walks, and both the edit and the probe are scored
    there. The last layer may be chosen: the lens then tells a state from an answer."""
    if blank := untested(own):
        return {question: blank[question] for question in (HOLDS, WHERE, SOURCE)}
    solved = solves(own)
    found = {SOURCE: _source(solved)} if solved.word != "not measured" else {}
    if not (found and {"state_edits", "node_probes"} <= own.tables.keys()):
        return found
    edit, null = chosen_edit(own.tables["state_edits"])
    probes = own.tables["node_probes"]
    probe = probes[(probes["layer"] == edit.layer) & (probes["steps_taken"] == "all")].iloc[0]
    floor, used = np.nanmax(probe[_CONTROLS].astype(float)), edit.ci_low > null + MARGIN
    whole = solved.word == "yes" and own.tables["against_rules"].at[0, "covered"] >= WHOLE_AT
    where = Answer("")
    if not probe.ci_low > floor:
        word, sentence = "not shown", "A probe finds its node no better than a simple control does."
    elif solved.word not in ("yes", "partly"):
        word, sentence = "not shown", "Its moves need no more than a simple rule knows."
    elif not used:
        word, sentence = (
            "not shown",
            "A probe finds its node, but changing that moves nothing.",
        )
    else:
        word, sentence = (
            "yes",
            "It tracks its hidden node, and moves on from another if given that.",
        )
        if not probe.ci_low > probe.lens:
            word, sentence = (
                "only as its answer",
                "A probe finds no more than its legal moves tell.",
            )
        elif not whole:
            word, sentence = "a part", "It tracks its hidden node, but often loses it."
        said = "Moving its state to another node there makes its move legal at that node."
        moved = ("follows the edit", edit.success, edit.ci_low, edit.ci_high, "best control")
        where = Answer(f"from layer {edit.layer}", *moved, null, said)
    figures = ("node read", probe.accuracy, probe.ci_low, probe.ci_high, "best control")
    return found | {HOLDS: Answer(word, *figures, max(floor, probe.lens), sentence), WHERE: where}


def _source(solved: Answer) -> Answer:
    if solved.word in ("yes", "partly"):
        word, sentence = "weights", "Its prompt lists no edges, so the graph is in its weights."
    else:
        word, sentence = "neither", "It shows no more of the graph than a simple rule knows."
    return solved._replace(word=word, sentence=sentence, others=())

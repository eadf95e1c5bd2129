"""Probes and edits of a world's features in a report, and the verdicts that rest on them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wmprobe.analysis import Analysis, Tables
from wmprobe.models.subject import Subject
from wmprobe.moves.features.editing import edit_features
from wmprobe.moves.features.figures import draw_feature_edits, draw_feature_probes
from wmprobe.moves.features.probing import probe_features
from wmprobe.verdicts import HOLDS, WHERE, Answer, answer_from
from wmprobe.views.findings import Findings, having
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.wording import percent
from wmprobe.walks.next_steps.verdict import MARGIN

_WHOLE_AT = 0.9
_CONTROLS = ["untrained", "majority", "last_three"]
"""Counting moves is not among them: in tic-tac-toe, that is how to hold the board."""


def _probes(subject: Subject, *, seed: int) -> Tables:
    found = probe_features(subject, seed=seed)
    return {"feature_probes": found.by_feature, "feature_layers": found.by_layer}


def _chosen_edit(own: Findings) -> tuple[pd.Series, pd.Series]:
    """The edit at the layer that other games chose, and the random direction there."""
    edits = own.tables["feature_edits"]
    rows = edits[edits["chosen_layer"].astype(bool)].set_index("direction")
    return rows.loc["chosen"], rows.loc["random"]


def verdicts(own: Findings) -> dict[str, Answer]:
    if not {"feature_layers", "feature_edits"} <= own.tables.keys():
        return {}
    edit, random = _chosen_edit(own)
    probe = own.tables["feature_layers"].set_index("layer").loc[edit.layer]
    floor, where = np.nanmax(probe[_CONTROLS].astype(float)), Answer("")
    if not probe.ci_low > floor + MARGIN:
        word, sentence = "not shown", "Probes read its state no better than a simple control does."
    elif not edit.ci_low > random.success + MARGIN:
        word, sentence = (
            "held, not used",
            "Probes read its state, but edits of it hardly move its play.",
        )
    else:
        word, sentence = "yes", "It tracks the state, and plays by a changed one if given that."
        if not probe.ci_low > probe.legal_moves + MARGIN:
            word, sentence = "only as its answer", "Probes read no more than the legal moves tell."
        elif probe.accuracy < _WHOLE_AT:
            word, sentence = "a part", "It tracks part of the state, and plays by that."
        control = ("random direction", random.success)
        where = answer_from(
            f"from layer {edit.layer}", "follows the edit", edit, "success", control
        )
        where = where._replace(
            sentence="Changing a feature there changes the moves that it allows."
        )
    control = ("best control", max(floor, probe.legal_moves))
    holds = answer_from(word, "features read", probe, "accuracy", control)
    return {HOLDS: holds._replace(sentence=sentence), WHERE: where}


def sentences(found: Sequence[Findings]) -> list[str]:
    said = []
    for own in having(found, "feature_layers"):
        layers = own.tables["feature_layers"]
        best = layers.loc[layers["accuracy"].idxmax()]
        said.append(
            f"In layer {best.layer} of the {own.words}, linear probes read the state's features at "
            f"{percent(best.accuracy, best.ci_low, best.ci_high)}. With no model, the moves so far "
            f"give {percent(best.surface)}"
            + (", so the probes show no more than that." if best.surface >= best.ci_low else ".")
        )
    for own in having(found, "feature_edits"):
        edit, random = _chosen_edit(own)
        if edit.cases:
            said.append(
                f"With the state edited after layer {edit.layer}, the moves that become legal or "
                f"illegal follow in {percent(edit.success, edit.ci_low, edit.ci_high)} of cases. A "
                f"random direction gives {percent(random.success)}."
            )
    return said


def sections(found: Sequence[Findings]) -> list[Section]:
    blocks: list[Block] = []
    for own in having(found, "feature_probes"):
        caption = (
            f"A linear probe of the {own.words} for each feature of the state, scored on other "
            "games than it was fitted on. The control from the moves is the better of a linear "
            "rule on who played what and a table of the last three moves."
        )
        blocks.append(Picture(draw_feature_probes(own.tables["feature_probes"]), caption))
        blocks.append(Table(own.tables["feature_layers"], "Probes, as means over the features"))
    for own in having(found, "feature_edits"):
        caption = (
            f"At one step of a game, a feature is changed inside the {own.words}. A move counts as "
            "allowed if it is at least a fifth as likely as the top one. An edit after the last "
            "layer may only be writing the answer."
        )
        table = own.tables["feature_edits"]
        blocks += [Picture(draw_feature_edits(table), caption), Table(table, "Edits of a feature")]
    return [Section("Does it hold the state's features, and use them?", blocks)] if blocks else []


ANALYSIS = Analysis(
    name="features",
    tasks=("moves",),
    place=320,
    measures={"feature_probes": _probes, "feature_edits": edit_features},
    sentences=sentences,
    sections=sections,
    verdicts=verdicts,
)

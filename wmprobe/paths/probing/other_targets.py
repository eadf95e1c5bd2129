"""Probes for other targets than an edge, in a report."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.probing.measure import probe
from wmprobe.views.findings import Findings, by_label
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import draw_probes, side_by_side

PROBED = {
    "reachability": "whether the query has a path",
    "next_node": "the next node of a right answer",
    "distance": "the distance from the current node to the target",
}
"""The probe's targets, each with what it reads."""


def _probes(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    for target, what in PROBED.items():
        if tables := by_label(found, f"{target}_probe"):
            caption = (
                f"A linear probe for {what}. It shows something only above all its controls, and "
                "in the last layer it may only be reading the model's answer."
            )
            if taught := [own.label for own in found if target in own.subject.taught]:
                caption += f" Training taught this to: {', '.join(taught)}."
            table = Table(side_by_side(tables), f"The probe for {target.replace('_', ' ')}")
            blocks += [Picture(draw_probes(tables), caption), table]
    return blocks


_EXAMPLES = 1000


def _probing(subject: Subject, *, target: Any, seed: int) -> pd.DataFrame:
    return probe(subject, target=target, sites="resid_post", examples=_EXAMPLES, seed=seed)


ANALYSIS = Analysis(
    name="other-probes",
    tasks=PATH_TASKS,
    place=100,
    measures={f"{target}_probe": partial(_probing, target=target) for target in PROBED},
    sections=lambda found: [Section("Other probes", _probes(found))],
    in_job=False,
)

"""The edge probe in a report."""

from collections.abc import Sequence

import pandas as pd

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.paths.probing.measure import probe
from wmprobe.paths.reconstruction.verdict import uses_graph
from wmprobe.views.findings import Findings, by_label, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import CONTROLS, draw_probes, side_by_side
from wmprobe.views.wording import percent


def sentences(found: Sequence[Findings]) -> list[str]:
    parts = []
    for own in having(found, "probes"):
        table = own.tables["probes"]
        # The last layer holds the answer, whatever the model did to find it.
        table = table[table["layer"] < table["layer"].max()]
        if table.empty or not uses_graph(own) or "edge" in own.subject.taught:
            continue
        best = table.loc[table["accuracy"].idxmax()]
        # The probe gets its best layer, so the controls get theirs.
        control = max(0.5, table[list(CONTROLS)].max(axis=None))
        beats = "above" if best.ci_low > control else "not clearly above"
        notes = [f"{beats} its best control, {percent(control)}"]
        if pd.notna(lens := best.get("lens")):
            notes.append(f"its own answer there gives {percent(lens)}")
        if (
            not own.subject.in_context
            and own.subject.knows_training
            and pd.notna(best.unseen_pairs)
        ):
            notes.append(f"{percent(best.unseen_pairs)} on pairs that training never asked")
        parts.append(f"{percent(best.accuracy)} in the {own.words} ({'; '.join(notes)})")
    if not parts:
        return []
    return [
        f"At its best inner layer a linear probe tells edges from non-edges at {', '.join(parts)}."
    ]


def sections(found: Sequence[Findings]) -> list[Section]:
    blocks: list[Block] = [*missing(found, "probes")]
    if tables := by_label(found, "probes"):
        caption = (
            "Does a linear probe at the prompt's last token tell an edge from a non-edge with the "
            "same endpoints? It shows something only where it is above all three controls: the "
            "untrained model, shuffled labels, and degrees with token presence (surface). "
            "Where it is no higher than the lens, the model's own answer unembedded at that layer, "
            "it may only be reading the answer."
        )
        if taught := [own.label for own in having(found, "probes") if "edge" in own.subject.taught]:
            caption += f" Training taught this quantity to: {', '.join(taught)}."
        blocks += [
            Picture(draw_probes(tables), caption),
            Table(side_by_side(tables), "Probes by layer"),
        ]
    return [Section("Edge probes", blocks)]


ANALYSIS = Analysis(
    name="probes",
    tasks=PATH_TASKS,
    place=30,
    measures={"probes": probe},
    sentences=sentences,
    sections=sections,
)

"""The coherence of a model of moves, in a report."""

from collections.abc import Sequence

import pandas as pd

from wmprobe.analysis import Analysis
from wmprobe.models.subject import Subject
from wmprobe.paths.coherence.measure import coherence
from wmprobe.paths.coherence.report import draw_coherence
from wmprobe.views.findings import Findings, by_label, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.wording import percent
from wmprobe.walks.next_steps.measure import walks_and_length


def _coherence(table: pd.DataFrame, words: str) -> str:
    rows = {row.test: row for row in table.itertuples() if row.trials}
    scores = [
        f"{percent(rows[test].value, rows[test].ci_low, rows[test].ci_high)} on {name}"
        for test, name in (
            ("compression", "compression"),
            ("distinction_precision", "distinction precision"),
            ("distinction_recall", "distinction recall"),
        )
        if test in rows
    ]
    said = f"As an automaton, the {words} scores {', '.join(scores)}." if scores else ""
    if "distinction_recall" not in rows:
        said += " No short sequence tells the graph's nodes apart, so legal moves need no state."
    return said.strip()


def _coherence_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    if tables := by_label(found, "move_coherence"):
        caption = (
            "The tests of Vafa et al. (2024). Compression: two sequences that reach one state "
            "must accept the same suffixes. Distinction: those that reach two states must differ "
            "on the shortest suffixes that tell the states apart. A model that accepts everything "
            "passes the first and fails the second."
        )
        blocks.append(Picture(draw_coherence(tables), caption))
        blocks += [Table(table, f"Coherence of {label}") for label, table in tables.items()]
    return [*blocks, *missing(found, "move_coherence")]


def _measure(subject: Subject, *, seed: int) -> pd.DataFrame:
    return coherence(subject, trials=walks_and_length(subject, None, None)[0], seed=seed)


def sentences(found: Sequence[Findings]) -> list[str]:
    return [
        _coherence(own.tables["move_coherence"], own.words)
        for own in having(found, "move_coherence")
    ]


ANALYSIS = Analysis(
    name="move-coherence",
    tasks=("moves",),
    place=320,
    measures={"move_coherence": _measure},
    sentences=sentences,
    method=2,
    sections=lambda found: [Section("Does it behave as one automaton?", _coherence_blocks(found))],
)

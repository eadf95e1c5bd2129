"""Reading against recalling on walks, as a figure and in a report."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.verdicts import SOURCE
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import error_line
from wmprobe.views.style import (
    BLUE,
    GREY,
    ORANGE,
    drawing,
    legend,
    literal,
    panels,
)
from wmprobe.walks.diagnosis.measure import diagnose_known_graphs, walk_sentence
from wmprobe.walks.diagnosis.verdict import source
from wmprobe.walks.next_steps.report import walkers


@drawing
def draw_follows(table: pd.DataFrame) -> Figure:
    """From ``diagnose`` on walks: a panel a graph, by exposures to a walk that contradicts it."""
    follows = table[table["test"].str.startswith("follows") & (table["trials"] > 0)]
    graphs = list(follows.groupby("graph", sort=False))
    figure, axes = panels(len(graphs), size=(max(3.0, 6 / len(graphs)), 3.2), sharey=True)
    for axis, (graph, rows) in zip(axes, graphs, strict=True):
        for test, colour in (("follows_context", BLUE), ("follows_weights", ORANGE)):
            own = rows[rows["test"] == test]
            label = test.replace("_", " ")
            error_line(axis, own["exposures"].astype(int), own, "value", color=colour, label=label)
        recall = table[(table["test"] == "recalls") & (table["graph"] == graph)]
        axis.axhline(recall["value"].mean(), color=ORANGE, ls="--", label="recalls, uncontradicted")
        axis.axhline(rows["baseline"].mean(), color=GREY, ls=":", label="chance")
        counts = sorted(set(rows["exposures"].astype(int)))
        axis.set_xticks(counts, [*map(str, counts[:-1]), f"{counts[-1]}+"])
        axis.set(title=literal(graph, 40), xlabel="times the node was left", ylim=(-0.03, 1.03))
    legend(axes)
    return figure


def _follows(own: Findings) -> str | None:
    rows = own.tables["walk_diagnosis"].query("trials > 0 and test.str.startswith('follows')")
    if rows.empty:
        return None
    graph = rows["graph"].iloc[0]
    shares = rows[rows["graph"] == graph].pivot(index="exposures", columns="test", values="value")
    parts = [
        f"the walk at {row.follows_context:.0%} and its weights at {row.follows_weights:.0%} "
        f"after {count:.0f}"
        for count, row in shares.head(3).iterrows()
    ]
    return (
        f"On a walk that contradicts {graph}, by the times that it has left the current node, it "
        f"follows {'; '.join(parts)}."
    )


def _diagnosis_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    for own in having(found, "walk_diagnosis"):
        table = own.tables["walk_diagnosis"]
        if table.query("trials > 0 and test == 'follows_context'").shape[0] > 1:
            caption = (
                f"The {own.words} reads a walk on a graph that shares no edge with one that it "
                "could recall. Its top token follows the context if it is legal in the walked "
                "graph, and the weights if it is legal in the other."
            )
            if len(own.subject.graphs) > 1 and not own.subject.renamed:
                caption += (
                    " It has several graphs, and such a walk does not say which to recall, so "
                    "following the weights is not to be expected."
                )
            blocks.append(Picture(draw_follows(table), caption))
        blocks.append(Table(table, f"Diagnosis of the {own.words}"))
    return [*blocks, *missing(found, "walk_diagnosis")]


def sentences(found: Sequence[Findings]) -> list[str]:
    said = []
    for own in having(walkers(found), "walk_diagnosis"):
        said += [walk_sentence(own.tables["walk_diagnosis"], name=own.words), _follows(own)]
    return list(filter(None, said))


ANALYSIS = Analysis(
    name="walk-diagnosis",
    tasks=("walk",),
    place=210,
    measures={"walk_diagnosis": diagnose_known_graphs},
    sentences=sentences,
    sections=lambda found: [Section("Read or recall", _diagnosis_blocks(found))],
    verdicts=lambda own: {SOURCE: source(own)},
    method=2,
)

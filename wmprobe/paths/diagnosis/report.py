"""Context or weights, as a figure and in a report."""

from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.paths.diagnosis.measure import diagnose, path_sentence
from wmprobe.paths.diagnosis.verdict import source
from wmprobe.verdicts import SOURCE
from wmprobe.views.findings import Findings, having, missing, readers
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import interval_bars
from wmprobe.views.style import BLUE, GREY, RED, SKY, Tables, drawing, draws, ink, literal, panels

_DIAGNOSED = {
    "true_context": ("true context: right", SKY),
    "renamed": ("renamed: right", BLUE),
    "follows_context": ("rewired: follows context", BLUE),
    "follows_neither": ("rewired: follows neither", GREY),
    "follows_weights": ("rewired: follows weights", RED),
    "unrelated_recalls": ("unrelated edges: recalls a path", RED),
    "emptied_recalls": ("no edges: recalls a path", RED),
}


@draws("test value baseline trials")
@drawing
def draw_diagnosis(tables: Tables) -> Figure:
    """Tables from ``diagnose`` by their titles, side by side. A tick marks what needs no model."""
    figure, axes = panels(len(tables), size=(2.6 + 2.2 / len(tables), 2.6), sharey=True)
    names, colours = zip(*_DIAGNOSED.values(), strict=True)
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        rows = table.set_index("test").reindex(list(_DIAGNOSED))
        interval_bars(axis, names, rows, "value", colours)
        known = rows.reindex(columns=["null", "best_walker"]).astype(float)
        ticks = known["null"].fillna(known["best_walker"])
        axis.plot(ticks, range(len(rows)), "|", color=ink(), ms=14)
        axis.set_title(literal(title, 48), fontsize="small")
    return figure


def sentences(found: Sequence[Findings]) -> list[str]:
    tested = having(found, "diagnosis")
    return [path_sentence(own.tables["diagnosis"], name=own.words) for own in tested]


def diagnosis_section(found: Sequence[Findings]) -> Section:
    tested, blocks = having(found, "diagnosis"), list[Block]()
    if drawn := {own.words: own.tables["diagnosis"] for own in readers(tested)}:
        caption = (
            "Shares of answers, with 95% intervals. Dark blue needs the context and red needs "
            "the weights. In a rewired context the tick is what blind guesses would get, and "
            "elsewhere it is the best rule with no model. No model is trained on a context with no "
            "edges, so failing there shows little."
        )
        blocks += [
            "The same test queries are asked with the context true, emptied, put on other nodes, "
            "and rewired so that it shares no right answer with the training graph.",
            Picture(draw_diagnosis(drawn), caption),
        ]
    blocks += [
        Table(table, f"Every test of the {words}, with forks and forced steps")
        for words, table in drawn.items()
    ]
    return Section("Context or weights?", [*blocks, *missing(found, "diagnosis")])


ANALYSIS = Analysis(
    name="diagnosis",
    tasks=PATH_TASKS,
    place=20,
    measures={"diagnosis": partial(diagnose, queries=200)},
    sentences=sentences,
    sections=lambda found: [diagnosis_section(found)],
    verdicts=lambda own: {SOURCE: source(own)},
    method=2,
)

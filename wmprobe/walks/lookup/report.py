"""A report's sections on lookup in a listed graph."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis, Tables
from wmprobe.models.subject import Subject
from wmprobe.views.circuit_figures import draw_patching
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import error_bars, error_line
from wmprobe.views.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    drawing,
    draws,
    legend,
    panels,
)
from wmprobe.views.wording import percent
from wmprobe.walks.lookup.demonstrations import lookup_demonstrations
from wmprobe.walks.lookup.measure import lookup


def _listers(found: Sequence[Findings]) -> list[Findings]:
    return [own for own in found if own.subject.format.lists_edges]


def sentences(found: Sequence[Findings]) -> list[str]:
    said: list[str | None] = []
    for own in having(found, "lookup"):
        row = own.tables["lookup"].iloc[0]
        said.append(
            f"Among {row.edges:.0f} listed edges, the {own.words} looks up "
            f"{percent(row.accuracy, row.ci_low, row.ci_high)}; a guess among the listed targets "
            f"gets {row.chance:.0%}."
        )
        if "lookup_demonstrations" in own.tables:
            said.append(_demonstrations(own.tables["lookup_demonstrations"]))
    return list(filter(None, said))


def _demonstrations(table: pd.DataFrame) -> str | None:
    shown = table[(table["task"] == "same") & (table["questions"] > 0)]
    parts = [
        f"{100 * row.gain:+.0f} points ({100 * row.gain_ci_low:+.0f} to "
        f"{100 * row.gain_ci_high:+.0f}) with {row.demonstrations} on "
        + (
            f"the same graph (where elimination alone gets {row.elimination:.0%})"
            if row.graph == "same"
            else "different graphs"
        )
        for row in shown.drop_duplicates("graph", keep="last").itertuples()
    ]
    return f"Demonstrations change its accuracy by {', and by '.join(parts)}." if parts else None


def sections(found: Sequence[Findings]) -> list[Section]:
    lookups: list[Block] = []
    for own in having(found, "lookup"):
        lookups.append(Table(own.tables["lookup"], f"Lookups of the {own.words}", folded=False))
        if "lookup_patching" in own.tables:
            lookups += _mechanism(own.tables["lookup_patching"], own.tables["lookup_attention"])
    shots: list[Block] = []
    for own in having(found, "lookup_demonstrations"):
        table = own.tables["lookup_demonstrations"]
        caption = (
            f"The {own.words}, on the same {table['questions'].max()} questions throughout. A "
            "demonstration is a solved lookup about another edge of the same list, or about a list "
            "of its own over the same names. The other task asks for an edge's source. Copy "
            "repeats the answer of one demonstration. Elimination guesses among the listed targets "
            "that no demonstration has used."
        )
        shots += [
            Picture(draw_demonstrations(table), caption),
            Table(table, "Demonstrations, with paired gains"),
        ]
    listers = _listers(found)
    return [
        Section("Lookup in a listed graph", [*lookups, *missing(listers, "lookup")]),
        Section("Demonstrations", [*shots, *missing(listers, "lookup_demonstrations")]),
    ]


def _mechanism(patching: pd.DataFrame, attention: pd.DataFrame) -> list[Block]:
    first = patching.iloc[0]
    caption = (
        "The asked edge and a rival trade targets, and the residual stream is patched back at one "
        f"of them or at the question. The gap between the two prompts is {first.gap:.1f} logits, "
        f"and listing the edges in another order moves it by {first.noise_floor:.1f}."
    )
    return [
        Picture(draw_patching(patching), caption),
        Picture(
            draw_lookup_attention(attention),
            "The heads that attend most, from the end of the question, to the asked edge's target.",
        ),
        Table(patching, "Patching by edge"),
        Table(attention, "Attention by edge, for every head"),
    ]


@draws("layer head attention other_edges")
@drawing
def draw_lookup_attention(table: pd.DataFrame, heads: int = 8) -> Figure:
    """From ``lookup``: the heads that attend most to the asked edge's target."""
    top = table.nsmallest(heads, "rank")
    figure, (axis,) = panels(size=(6, 3.2))
    places = np.arange(len(top))
    errors = error_bars(top, "attention")
    axis.bar(places - 0.2, top["attention"], 0.4, yerr=errors, color=BLUE, label="the asked edge")
    axis.bar(places + 0.2, top["other_edges"], 0.4, color=GREY, label="another edge")
    axis.set_xticks(places, [f"{row.layer}.{row.head}" for row in top.itertuples()])
    axis.set(xlabel="layer.head", ylabel="attention to the edge's target")
    legend([axis])
    return figure


@draws("graph task demonstrations copy")
@drawing
def draw_demonstrations(table: pd.DataFrame) -> Figure:
    """From ``lookup_demonstrations``: a panel for the same graph, and one for different graphs."""
    figure, axes = panels(2, size=(3.8, 3.4), sharey=True)
    table = table[table["questions"] > 0]
    for axis, graph in zip(axes, ("same", "different"), strict=True):
        own = table[(table["graph"] == graph) | (table["demonstrations"] == 0)]
        same, other = own[own["task"] != "other"], own[own["task"] == "other"]
        error_line(axis, same["demonstrations"], same, "accuracy", color=BLUE, label="same task")
        error_line(
            axis, other["demonstrations"] + 0.2, other, "accuracy", color=ORANGE, label="other task"
        )
        axis.plot(same["demonstrations"], same["copy"], "--", color=GREEN, label="copy (no model)")
        struck = "elimination (no model)"
        axis.plot(same["demonstrations"], same["elimination"], "x:", color=GREY, label=struck)
        axis.set_xticks(same["demonstrations"])
        axis.set(title=f"{graph} graph", xlabel="demonstrations", ylim=(-0.03, 1.03))
    axes[0].set_ylabel("accuracy")
    legend(axes)
    return figure


def _lookup(subject: Subject, *, seed: int) -> Tables:
    found = lookup(subject, seed=seed)
    tables = {"lookup_patching": found.patching, "lookup_attention": found.attention}
    return {"lookup": found.accuracy} | {name: t for name, t in tables.items() if len(t)}


ANALYSIS = Analysis(
    name="lookup",
    tasks=("walk",),
    place=250,
    method=2,
    measures={"lookup": _lookup, "lookup_demonstrations": lookup_demonstrations},
    sentences=sentences,
    sections=sections,
)

"""Whether the next step is legal, as a figure and in a report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.verdicts import SOLVES
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import error_line
from wmprobe.views.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    SKY,
    drawing,
    draws,
    legend,
    panels,
)
from wmprobe.views.wording import percent
from wmprobe.walks.next_steps.measure import next_steps
from wmprobe.walks.next_steps.verdict import solves


def walkers(found: Sequence[Findings]) -> list[Findings]:
    """A model that is given a list of edges has sections of its own."""
    return [own for own in found if not own.subject.format.lists_edges]


_BAND_COLUMNS = ("length", "length_to", "steps", "accuracy", "legal_mass", "chance")


@draws("length length_to legal_mass")
@drawing
def draw_next_steps(table: pd.DataFrame) -> Figure:
    """From ``reconstruct`` on whole sequences: the model by steps so far, and its baselines."""
    figure, (axis,) = panels(size=(6, 3.4))
    places = np.arange(len(table))
    error_line(axis, places, table, "accuracy", color=BLUE, label="top token is legal")
    error_line(axis, places, table, "legal_mass", "mass_", color=SKY, label="legal mass")
    baselines = [c for c in table if c not in _BAND_COLUMNS and "ci_" not in c]
    for name, colour in zip(baselines, (GREEN, PURPLE, ORANGE), strict=False):
        axis.plot(
            places, table[name], "--", color=colour, label=f"{name.replace('_', ' ')} (no model)"
        )
    axis.plot(places, table["chance"], ":", color=GREY, label="chance")
    ends = zip(table["length"], table["length_to"], strict=True)
    axis.set_xticks(places, [f"{a}" if a == b else f"{a}-{b}" for a, b in ends], fontsize="small")
    axis.set(xlabel="steps so far", ylim=(0, 1.03))
    legend([axis])
    return figure


_RULES = {
    "walk": "The counter repeats a step that it has seen from the current node. The best rule also "
    "turns steps round, and falls back on recent or common nodes.",
    "moves": "The rules are tables of the moves that were legal after the last one to eight "
    "symbols, in 200,000 other steps.",
}


def next_step_sentences(found: Sequence[Findings]) -> list[str]:
    sentences = []
    for own in having(walkers(found), "against_rules"):
        row = own.tables["against_rules"].iloc[0]
        said = (
            f"On {own.subject.source.name}, the top token of the {own.words} is legal at "
            f"{percent(row.accuracy, row.ci_low, row.ci_high)} of the steps. The best rule with no "
            f"model gets {row.best_rule:.0%}, and a blind guess {row.chance:.0%}."
        )
        if row.hard_steps:
            hard = percent(row.hard_accuracy, row.hard_ci_low, row.hard_ci_high)
            said += f" At the {row.hard_steps:,.0f} steps where every rule fails, it gets {hard}."
        sentences.append(said)
    return sentences


def next_step_sections(found: Sequence[Findings]) -> list[Section]:
    blocks: list[Block] = []
    for own in having(found, "next_steps"):
        table = own.tables["next_steps"]
        caption = (
            f"The {own.words}, by the steps that it has read. Legal mass is its probability on "
            "legal tokens. A step back is legal whatever the graph, so it is taken out of the "
            f"prediction. {_RULES[own.subject.task.name]}"
        )
        if len(table) > 1:
            blocks.append(Picture(draw_next_steps(table), caption))
        blocks.append(Table(table, f"Next steps of the {own.words}"))
        blocks.append(Table(own.tables["against_rules"], "All steps, against the rules"))
    return [Section("Is the next step legal?", [*blocks, *missing(found, "next_steps")])]


ANALYSIS = Analysis(
    name="next-steps",
    tasks=("walk", "moves"),
    place=200,
    measures={"next_steps": next_steps},
    sentences=next_step_sentences,
    sections=next_step_sections,
    verdicts=lambda own: {SOLVES: solves(own)},
    method=2,
)

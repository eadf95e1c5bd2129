"""Whether the next step is legal, as a figure and in a report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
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
from wmprobe.walks.next_steps.measure import accuracy_by_length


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
        axis.plot(places, table[name], "--", color=colour, label=f"{name} (no model)")
    axis.plot(places, table["chance"], ":", color=GREY, label="chance")
    ends = zip(table["length"], table["length_to"], strict=True)
    axis.set_xticks(places, [f"{a}" if a == b else f"{a}-{b}" for a, b in ends], fontsize="small")
    axis.set(xlabel="steps so far", ylim=(0, 1.03))
    legend([axis])
    return figure


def next_step_sentences(found: Sequence[Findings]) -> list[str]:
    sentences = []
    for own in having(walkers(found), "next_steps"):
        row = own.tables["next_steps"].iloc[-1]
        rival = f"; a counter with no model gets {row.counter:.0%}" if "counter" in row else ""
        if "last_three" in row:
            rival = f"; a table of the last three moves gets {row.last_three:.0%}"
        sentences.append(
            f"After {row.length:.0f} to {row.length_to:.0f} steps on {own.subject.source.name}, "
            f"the top token of the {own.words} is legal at "
            f"{percent(row.accuracy, row.ci_low, row.ci_high)}, with {row.legal_mass:.0%} of its "
            f"probability on legal tokens. Chance is {row.chance:.0%}{rival}."
        )
    return sentences


def next_step_sections(found: Sequence[Findings]) -> list[Section]:
    blocks: list[Block] = []
    for own in having(found, "next_steps"):
        table = own.tables["next_steps"]
        caption = f"The {own.words}, by the steps that it has read."
        if own.subject.task.name == "walk":
            caption += (
                " Where an edge runs both ways, the step back is always legal, so it is taken out "
                "of the prediction. The counter repeats a step that it has seen from the current "
                "node, and otherwise guesses."
            )
        if len(table) > 1:
            blocks.append(Picture(draw_next_steps(table), caption))
        blocks.append(Table(table, f"Next steps of the {own.words}"))
    return [Section("Is the next step legal?", [*blocks, *missing(found, "next_steps")])]


ANALYSIS = Analysis(
    name="next-steps",
    tasks=("walk", "moves"),
    place=200,
    measures={"next_steps": accuracy_by_length},
    sentences=next_step_sentences,
    sections=next_step_sections,
)

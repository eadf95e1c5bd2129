"""Layout against copying, as a figure and in a report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis, Tables
from wmprobe.models.subject import Subject
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import error_bars
from wmprobe.views.style import (
    BLUE,
    GREY,
    drawing,
    draws,
    ink,
    panels,
)
from wmprobe.walks.interventions.measure import intervene
from wmprobe.walks.next_steps.report import walkers


def _bars(axis: Axes, table: pd.DataFrame, names: str, value: str, prefix: str = "") -> None:
    """The first row is the intact model, and the controls are grey."""
    controls = table[names].str.contains("none|random|shuffled")
    colours = np.where(controls, GREY, BLUE)
    axis.barh(table[names], table[value], 0.6, xerr=error_bars(table, value, prefix), color=colours)
    axis.axvline(table[value].iloc[0], color=ink(), lw=0.8)
    axis.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6))


@draws("Interventions", "ablations", "swaps")
@drawing
def draw_interventions(ablations: pd.DataFrame, swaps: pd.DataFrame) -> Figure:
    """From ``intervene``."""
    figure, axes = panels(3, size=(3.5, 3.0))
    _bars(axes[0], ablations, "removed", "legal_mass")
    axes[0].set(title="removed", xlabel="legal mass")
    _bars(axes[1], ablations, "removed", "overlap", "overlap_")
    axes[1].set(title="removed", xlabel=f"overlap after layer {ablations['layer'].iloc[0]}")
    axes[1].tick_params(labelleft=False)
    _bars(axes[2], swaps, "swapped", "donor_mass")
    axes[2].set(title="swapped", xlabel="mass on the distant\nnode's neighbours")
    return figure


def _interventions(own: Findings) -> str:
    removed, swaps = own.tables["interventions"].set_index("removed"), own.tables["swaps"]
    mass, donor = removed["legal_mass"], swaps.set_index("swapped")["donor_mass"]
    heads = removed.at["induction heads", "heads"]
    text = (
        f"Its legal mass goes from {mass['none']:.2f} to {mass['induction heads']:.2f} without "
        f"{heads} induction heads, {mass['previous-token heads']:.2f} without as many "
        f"previous-token heads and {mass['random heads']:.2f} without random ones; and to "
        f"{mass['plane']:.2f} without the graph's plane, against {mass['shuffled plane']:.2f} "
        "without a shuffled one."
    )
    if donor.notna().all():
        text += (
            f" Swapping the plane for a distant node's takes the mass on that node's neighbours "
            f"from {donor['none']:.2f} to {donor['plane']:.2f}; the shuffled plane gives "
            f"{donor['shuffled plane']:.2f} and the whole state {donor['whole state']:.2f}."
        )
    return text


def _intervention_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    for own in having(found, "interventions"):
        removed, swaps = own.tables["interventions"], own.tables["swaps"]
        caption = (
            f"The {own.words}, over the later half of each walk; controls are grey. If it copies, "
            "it needs its induction heads and not the plane. If it uses the layout, it needs the "
            "plane more than a shuffled one, and a swap sends it to the other node's neighbours. "
            f"Planes are edited after every layer up to {removed['layer'].iloc[0]}. Swapping the "
            "whole state shows how far an edit there can move the prediction at all."
        )
        blocks += [
            Picture(draw_interventions(removed, swaps), caption),
            Table(removed, "Removals"),
            Table(swaps, "Swaps"),
            Table(own.tables["copying_heads"], "Every head's scores"),
        ]
    return [*blocks, *missing(found, "interventions")]


def _measure(subject: Subject, *, seed: int) -> Tables:
    found = intervene(subject, seed=seed)
    return {"interventions": found.ablations, "swaps": found.swaps, "copying_heads": found.heads}


def sentences(found: Sequence[Findings]) -> list[str]:
    return list(
        filter(None, (_interventions(own) for own in having(walkers(found), "interventions")))
    )


ANALYSIS = Analysis(
    name="interventions",
    tasks=("walk",),
    place=230,
    method=2,
    measures={"interventions": _measure},
    sentences=sentences,
    sections=lambda found: [Section("Layout or copying", _intervention_blocks(walkers(found)))],
)

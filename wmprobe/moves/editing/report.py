"""Edits of the hidden node, as a figure and in a report."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.moves.editing.measure import edit_state
from wmprobe.moves.verdict import chosen_edit, verdicts
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import error_bars
from wmprobe.views.style import (
    BLUE,
    GREY,
    ORANGE,
    SKY,
    drawing,
    draws,
    legend,
    panels,
)
from wmprobe.views.wording import percent

_DIRECTIONS = {"none": (GREY, "no edit"), "random": (ORANGE, "random direction")}
_METHODS = {"means": (BLUE, "difference of means"), "probe": (SKY, "along the probe")}


@draws("layer method direction later_success")
@drawing
def draw_state_edits(table: pd.DataFrame) -> Figure:
    """Success by layer, at the edited step and one move on."""
    figure, axes = panels(2, size=(4.2, 3.3), sharey=True)
    first = table[table["method"] == table["method"].iloc[0]]
    chosen = table[table["direction"] == "chosen"]
    series = [(rows, *_METHODS[str(name)]) for name, rows in chosen.groupby("method", sort=False)]
    series += [(first[first["direction"] == name], *look) for name, look in _DIRECTIONS.items()]
    layers = series[0][0]
    for axis, prefix, title in zip(
        axes, ("", "later_"), ("at the edit", "one move on"), strict=True
    ):
        for rows, colour, label in series:
            values, errors = rows[f"{prefix}success"], error_bars(rows, f"{prefix}success", prefix)
            axis.errorbar(
                rows["layer"], values.astype(float), errors, fmt="o-", color=colour, label=label
            )
        ticks = layers.iloc[::-1].iloc[:: 1 + len(layers) // 13]
        words = [f"{row.layer}" + "\n(last)" * row.last_layer for row in ticks.itertuples()]
        axis.set_xticks(ticks["layer"], words)
        axis.set(title=title, xlabel="edited after layer", ylim=(-0.04, 1.04))
    axes[0].axhline(table["chance"].iloc[0], color=GREY, linestyle=":", label="blind guess")
    axes[0].set_ylabel("top move becomes legal")
    legend(axes)
    return figure


_EDIT_COLUMNS = ["layer", "method", "direction", "cases", "success", "ci_low", "ci_high"]
_EDIT_COLUMNS += ["legal_mass", "probe_reads", "later_success"]


def _edit(table: pd.DataFrame, words: str) -> str:
    best = chosen_edit(table)[0]
    random = table[(table["direction"] == "random") & (table["layer"] == best.layer)]
    said = (
        f"Moving the state of the {words} to another node after layer {best.layer} makes its top "
        f"move legal there in {percent(best.success, best.ci_low, best.ci_high)} of the cases "
        f"where it was not; a random direction does so in {percent(random['success'].max())}, and "
        f"a blind guess in {percent(best.chance)}."
    )
    if best.last_layer:
        return f"{said} That is its last layer, so the edit may only be writing the answer."
    if pd.notna(best.later_success):
        said += (
            f" One move on, the edit still does so in {percent(best.later_success)}, and a random "
            f"direction in {percent(random['later_success'].max())}."
        )
    return said


def _edit_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    for own in having(found, "state_edits"):
        table = own.tables["state_edits"]
        caption = (
            f"At one step of a walk, the stream of the {own.words} is moved from the true node to "
            "a random other one. Only cases count in which the top move was illegal there, so no "
            "edit scores 0. An edit after the last layer may only be writing the answer. One move "
            "on, a model that works its node out afresh from the tokens has forgotten the edit."
        )
        blocks += [Picture(draw_state_edits(table), caption), Table(table[_EDIT_COLUMNS], "Edits")]
    return [*blocks, *missing(found, "state_edits")]


def sentences(found: Sequence[Findings]) -> list[str]:
    return [_edit(own.tables["state_edits"], own.words) for own in having(found, "state_edits")]


ANALYSIS = Analysis(
    name="state-edits",
    tasks=("moves",),
    place=310,
    measures={"state_edits": edit_state},
    sentences=sentences,
    sections=lambda found: [Section("Does it use that state?", _edit_blocks(found))],
    verdicts=verdicts,
    method=2,
)

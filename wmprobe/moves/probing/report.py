"""Probes for the hidden node, as a figure and in a report."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.moves.probing.measure import probe_state
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import error_bars
from wmprobe.views.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    Tables,
    drawing,
    draws,
    legend,
    literal,
    panels,
)
from wmprobe.views.wording import percent

_PROBE_CONTROLS = {
    "counts": (GREEN, "--", "start and counts (no model)"),
    "last_three": (PURPLE, "--", "last three moves (no model)"),
    "lens": (ORANGE, ":", "the layer's own answer"),
    "untrained": (GREY, ":", "untrained"),
}


@draws("layer steps_taken accuracy counts")
@drawing
def draw_state_probes(tables: Tables) -> Figure:
    """A row of panels for each target's table: by layer, and at the best layer by steps taken."""
    figure, axes = panels(2, len(tables), size=(4.2, 2.6 + 0.7 / len(tables)), sharey=True)
    for (left, right), (target, table) in zip(axes.reshape(-1, 2), tables.items(), strict=True):
        overall, name = table["steps_taken"] == "all", literal(target or "probe").replace("_", " ")
        best = table[table["best"]].iloc[0]
        site = table["site"] == best.site
        for axis, rows, across in (
            (left, table[overall & site], "layer"),
            (right, table[~overall & site & (table["layer"] == best.layer)], "steps_taken"),
        ):
            places, errors = np.arange(len(rows)), error_bars(rows, "accuracy")
            axis.errorbar(places, rows["accuracy"], errors, fmt="o-", color=BLUE, label="probe")
            for column, (colour, style, label) in _PROBE_CONTROLS.items():
                values = rows[column].astype(float)
                axis.plot(places, values, style, marker=".", color=colour, label=label)
            every = 1 + len(rows) // 13
            axis.set_xticks(places[::every], rows[across].astype(str)[::every])
            axis.set(xlabel=across.replace("_", " "), ylim=(0, 1.04))
        left.set(title=f"{name}, in {best.site}", ylabel="accuracy")
        right.set(title=f"{name}, in layer {best.layer}")
    legend(axes)
    return figure


_PROBES = {"node": "node_probes", "legal_moves": "legal_move_probes"}
_RIVALS = {
    "counts": "counting moves from the start",
    "last_three": "a table of the last three moves",
}
_FEWEST_HARD = 20


_PROBE_COLUMNS = ["layer", "steps_taken", "accuracy", "ci_low", "ci_high", "counts", "last_three"]
_PROBE_COLUMNS += ["lens", "untrained", "hard_examples", "hard_accuracy"]


def _probe(table: pd.DataFrame, words: str) -> str:
    best, late = (table[table["best"]].iloc[at] for at in (0, -1))
    said = (
        f"A linear probe reads the hidden node from layer {best.layer} of the {words} at "
        f"{percent(best.accuracy, best.ci_low, best.ci_high)}, and at {percent(late.accuracy)} "
        f"after {late.steps_taken.replace('-', ' to ')} moves"
    )
    controls = {"untrained": best.untrained, "from the layer's own answer": best.lens}
    listed = [f"{percent(value)} {name}" for name, value in controls.items() if pd.notna(value)]
    said += f" ({', '.join(listed)})."
    rival = max(_RIVALS, key=lambda name: best[name])
    if best[rival] >= best.ci_low:
        return (
            f"{said} But {_RIVALS[rival]} does as well with no model, at {percent(best[rival])}, "
            "so the probe is no evidence of more than that."
        )
    said += f" With no model, {_RIVALS[rival]} gets {percent(best[rival])}."
    if best.hard_examples >= _FEWEST_HARD:
        hard = percent(best.hard_accuracy, best.hard_ci_low, best.hard_ci_high)
        said += f" Where neither counts nor the last three moves tell it, the probe gets {hard}."
    return said


def _probe_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    for own in having(found, "node_probes"):
        tables = {key: own.tables[name] for key, name in _PROBES.items() if name in own.tables}
        caption = (
            f"Linear probes on the {own.words}, scored on walks that they were not fitted on. For "
            "legal moves, a probe must name the whole set. A probe shows something only where it "
            "is above every other line. The hard examples in the tables are those on which both "
            "predictors with no model fail."
        )
        blocks.append(Picture(draw_state_probes(tables), caption))
        blocks += [
            Table(table[_PROBE_COLUMNS], f"Probes for the {target.replace('_', ' ')}")
            for target, table in tables.items()
        ]
    return [*blocks, *dict.fromkeys(p for name in _PROBES.values() for p in missing(found, name))]


def sentences(found: Sequence[Findings]) -> list[str]:
    return [_probe(own.tables["node_probes"], own.words) for own in having(found, "node_probes")]


ANALYSIS = Analysis(
    name="node-probes",
    tasks=("moves",),
    place=300,
    measures={
        "node_probes": probe_state,
        "legal_move_probes": partial(probe_state, target="legal_moves"),
    },
    sentences=sentences,
    sections=lambda found: [Section("Does it hold the hidden node?", _probe_blocks(found))],
    method=2,
)

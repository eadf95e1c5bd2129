"""The paper's kinds of figure, each with a row of panels a protocol."""

from collections.abc import Mapping, Sequence

import pandas as pd

from wmprobe.studies.paths.evidence import Evidence, over_seeds, where
from wmprobe.studies.paths.grids import Panel, draw_grid
from wmprobe.views.page import Picture

Selections = Mapping[str, Mapping[str, object]]
"""A panel's title, to the values that its rows have."""

INVENTED, MISSING, ACCURACY = "invented_rate", "missing_rate", "accuracy"
TITLES = {INVENTED: "invented edges", MISSING: "missing edges", ACCURACY: "accuracy"}
_BASELINES = {INVENTED: [], MISSING: ["oracle_missing_rate"], ACCURACY: ["best_walker"]}
_SITES = {"attn_out": "attention", "resid_post": "stream"}


def path_panel(title: str, rows: pd.DataFrame, measure: str, *, x: str = "length") -> Panel:
    """Where x is not the length, each seed's figure is its mean over the lengths."""
    baselines = _BASELINES[measure]
    return Panel(title, over_seeds(rows, ["mode", x], [measure, *baselines]), measure, baselines)


def path_picture(
    evidence: Evidence,
    protocols: Sequence[str],
    columns: Sequence[tuple[str, str, Mapping[str, object]]],
    caption: str,
    *,
    x: str = "length",
) -> Picture:
    """``columns`` holds each panel's title, measure and selection."""
    grid = {
        protocol: [
            path_panel(title, where(evidence.paths, protocol=protocol, **wanted), measure, x=x)
            for title, measure, wanted in columns
        ]
        for protocol in protocols
    }
    return Picture(draw_grid(grid, x=x), caption)


def probe_picture(
    evidence: Evidence, protocols: Sequence[str], columns: Selections, caption: str
) -> Picture:
    """The attention output, which the paper probes, above the residual stream."""

    def panel(title: str, **wanted: object) -> Panel:
        rows = where(evidence.probes, **wanted)
        means = over_seeds(rows, ["mode", "layer"], [ACCURACY, "blind_control", "lens"])
        return Panel(title, means, ACCURACY, ["blind_control", "lens"])

    grid = {
        f"{protocol}, {word}": [
            panel(title, protocol=protocol, site=site, **wanted)
            for title, wanted in columns.items()
        ]
        for site, word in _SITES.items()
        for protocol in protocols
    }
    reading = (
        " The control is the highest of the untrained model, shuffled labels and a guess "
        "from degrees. Chance is 0.5. A probe that is no better than the model's own answer at "
        "that layer may only be reading it."
    )
    return Picture(draw_grid(grid, x="layer"), caption + reading)


def loss_picture(
    losses: pd.DataFrame, protocols: Sequence[str], columns: Selections, caption: str
) -> Picture:
    def panel(title: str, **wanted: object) -> Panel:
        means = over_seeds(where(losses, **wanted), ["mode", "step"], ["validation", "train"])
        return Panel(title, means, "validation", ["train"])

    grid = {
        protocol: [panel(title, protocol=protocol, **wanted) for title, wanted in columns.items()]
        for protocol in protocols
    }
    return Picture(draw_grid(grid, x="step"), caption)

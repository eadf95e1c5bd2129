"""Losses, accuracy, errors and probes: one panel a model, from the analyses' tables."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wmprobe.views.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    Tables,
    drawing,
    draws,
    ink,
    legend,
    literal,
    panels,
)

CONTROLS = {"untrained": ORANGE, "shuffled": GREY, "surface": GREEN}


def side_by_side(tables: Tables) -> pd.DataFrame:
    """One table, with each row's model first."""
    return pd.concat(tables, names=["checkpoint", None]).reset_index(level="checkpoint")


def model_panels(tables: Tables, x: str, y: str) -> tuple[Figure, dict[Axes, pd.DataFrame]]:
    figure, axes = panels(len(tables), size=(3.4, 3.1), sharey=True)
    axes[0].set_ylabel(y)
    for axis, name in zip(axes, tables, strict=True):
        label_axis(axis, literal(name, 40), x)
    return figure, dict(zip(axes, tables.values(), strict=True))


def label_axis(axis: Axes, title: str, x: str) -> None:
    axis.set(title=title, xlabel=x)
    axis.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def band(
    axis: Axes, x: pd.Series, table: pd.DataFrame, prefix: str, colour: str, label: str
) -> None:
    value, low, high = (table[prefix + c].astype(float) for c in ("accuracy", "ci_low", "ci_high"))
    if value.notna().any():
        axis.errorbar(
            x,
            value,
            yerr=[value - low, high - value],
            fmt="o-",
            ms=4,
            capsize=2,
            color=colour,
            label=label,
        )


@draws("step train validation")
@drawing
def draw_losses(tables: Tables) -> Figure:
    """From ``Checkpoint.losses``."""
    figure, each = model_panels(tables, "step", "loss")
    for axis, table in each.items():
        axis.plot(table["step"], table["train"], ".-", label="training")
        axis.plot(table["step"], table["validation"], ".-", label="validation")
    for axis in each:
        axis.set_ylim(bottom=0)
    legend(list(each))
    return figure


@draws("layer site accuracy shuffled")
@drawing
def draw_probes(tables: Tables) -> Figure:
    """From ``probe``: a panel a model and site."""
    sites = list(dict.fromkeys(site for table in tables.values() for site in table["site"]))
    across = len(tables) if len(tables) > 1 else len(sites)
    figure, axes = panels(across, count=len(tables) * len(sites), size=(3.4, 2.7), sharey=True)
    cells = [(site, name) for site in sites for name in tables]
    for axis, (site, name) in zip(axes, cells, strict=True):
        table = tables[name][tables[name]["site"] == site]
        label_axis(axis, f"{literal(name, 40)}: {site}" if name else site, "layer")
        band(axis, table["layer"], table, "", BLUE, "probe")
        for control, colour in CONTROLS.items():
            axis.plot(table["layer"], table[control], ".--", lw=1, color=colour, label=control)
        if "lens" in table:
            axis.plot(table["layer"], table["lens"], ".--", lw=1, color=PURPLE, label="lens")
        if "taught" in table and table["taught"].any():
            axis.set_title(f"{axis.get_title()} (taught)")
        if "model" in table:
            axis.plot(
                table["layer"], table["model"], ":", color=ink(), label="the model's own answer"
            )
    for axis in axes:
        axis.set(ylim=(min(0.4, axis.get_ylim()[0]), 1.02))
    for axis in axes[::across]:
        axis.set_ylabel("accuracy")
    legend(axes)
    return figure


def error_bars(table: pd.DataFrame, value: str, prefix: str = "") -> list[pd.Series]:
    own, low, high = (
        table[c].astype(float) for c in (value, f"{prefix}ci_low", f"{prefix}ci_high")
    )
    return [(own - low).clip(lower=0).fillna(0), (high - own).clip(lower=0).fillna(0)]


def error_line(
    axis: Axes, x: Any, table: pd.DataFrame, value: str, prefix: str = "", **look: Any
) -> None:
    axis.errorbar(
        x, table[value], error_bars(table, value, prefix), fmt="o-", ms=4, capsize=2, **look
    )


def interval_bars(axis: Axes, names: Any, rows: pd.DataFrame, column: str, colours: Any) -> None:
    value, low, high = (rows[name].to_numpy(dtype=float) for name in (column, "ci_low", "ci_high"))
    places = np.arange(len(rows))
    axis.barh(places, np.nan_to_num(value), color=list(colours), height=0.65)
    axis.hlines(places, low, high, color=ink(), linewidth=1)
    for place, (number, end) in enumerate(zip(value, np.fmax(value, high), strict=True)):
        text = "does not apply" if np.isnan(number) else f"{round(number, 2) + 0:.2f}"
        axis.text(np.fmax(end, 0) + 0.02, place, text, va="center", fontsize="x-small")
    axis.set_yticks(places, list(names))
    axis.tick_params(labelsize="small")
    axis.set_ylim(len(rows) - 0.5, -0.5)
    axis.set_xlim(np.nanmin([0, *low]), np.nanmax([1, *high]) + 0.14)

"""Figures of accuracy, of the kinds of wrong answer, and of missing and invented edges."""

from matplotlib.figure import Figure

from wmprobe.paths.reconstruction.comparison import HARD
from wmprobe.paths.reconstruction.measure import verdict_column
from wmprobe.tasks.verdicts import VERDICTS
from wmprobe.views.results import band, interval_bars, model_panels
from wmprobe.views.style import (
    BLUE,
    ORANGE,
    PURPLE,
    RED,
    Tables,
    drawing,
    draws,
    ink,
    legend,
    literal,
    panels,
)


@draws("length no_path_accuracy blind_walker")
@draws("Reconstruction", "by_length")
@drawing
def draw_accuracy(tables: Tables) -> Figure:
    """From ``reconstruct``."""
    figure, each = model_panels(tables, "path length", "accuracy")
    for axis, table in each.items():
        length = table["length"]
        band(axis, length, table, "", BLUE, "has a path")
        band(axis, length + 0.06, table, "no_path_", ORANGE, "has none")
        band(axis, length - 0.06, table, "rewired_", PURPLE, "rewired context")
        if "best_walker" in table:
            band(axis, length + 0.12, table, "hard_", RED, "hard queries")
            axis.plot(length, table["best_walker"], "--", color=ink(), lw=1, label="best rule")
        axis.set_ylim(-0.03, 1.03)
    legend(list(each))
    return figure


@draws("queries rule control gain")
@drawing
def draw_against_rules(tables: Tables) -> Figure:
    """From ``Reconstruction.against_rules``. A tick marks the rule."""
    figure, axes = panels(len(tables), size=(2.6 + 1.6 / len(tables), 2.0), sharey=True)
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        colours = [RED if kind == HARD else BLUE for kind in table["queries"]]
        interval_bars(axis, table["queries"], table, "accuracy", colours)
        axis.plot(table["control"].astype(float), range(len(table)), "|", color=ink(), ms=14)
        axis.set_title(literal(title, 48), fontsize="small")
        axis.set_xlabel("accuracy")
    return figure


@drawing
def draw_verdicts(tables: Tables) -> Figure:
    """From ``reconstruct``."""
    figure, each = model_panels(tables, "path length", "share of queries")
    for axis, table in each.items():
        total = table["queries"] + table["no_path_queries"]
        bottom = 0.0 * total
        for verdict in VERDICTS[1:]:
            share = table[verdict_column(verdict)] / total
            for bar in axis.bar(table["length"], share, bottom=bottom, label=verdict):
                bar.sticky_edges.y[:] = [0]
            bottom = bottom + share
    legend(list(each))
    return figure


@drawing
def draw_edge_errors(tables: Tables) -> Figure:
    """From ``reconstruct``."""
    figure, each = model_panels(tables, "path length", "edges")
    for axis, table in each.items():
        length = table["length"]
        axis.plot(length, table["missing_edges"], "o-", ms=4, color=ORANGE, label="missing")
        axis.plot(
            length,
            table["oracle_missing_edges"],
            "--",
            color=ink(),
            lw=1,
            label="missed by a perfect solver",
        )
        axis.plot(length, table["invented_edges"], "o-", ms=4, color=RED, label="invented")
    legend(list(each))
    return figure

"""The nodes' layout along a walk, as figures and in a report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wmprobe.analysis import Analysis, Tables
from wmprobe.models.subject import Subject
from wmprobe.paths.projection.measure import flatten, laid_out
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import (
    BLUE,
    GREEN,
    GREY,
    drawing,
    draws,
    legend,
    literal,
    panels,
)
from wmprobe.walks.geometry.measure import walk_geometry
from wmprobe.walks.next_steps.report import walkers

_MOST_LABELS = 40


@draws("layer length overlap mixing")
@drawing
def draw_geometry(table: pd.DataFrame) -> Figure:
    """From ``walk_geometry``: overlap by layer, a line a walk length."""
    figure, (axis,) = panels(size=(6, 3.4))
    lengths = list(table.groupby("length"))
    colours = colormaps["Blues"](np.linspace(1, 0.35, len(lengths))[::-1])
    for (length, rows), colour in zip(lengths, colours, strict=True):
        axis.plot(rows["layer"], rows["overlap"], "o-", ms=3, color=colour, label=f"{length} steps")
    low, high = (rows[c].astype(float) for c in ("ci_low", "ci_high"))
    axis.fill_between(rows["layer"], low, high, color=colour, alpha=0.15, lw=0)
    axis.axhline(
        rows["mixing"].mean(), color=GREEN, ls="--", label=f"mixing at {length} (no model)"
    )
    axis.axhline(rows["chance"].mean(), color=GREY, ls=":", label=f"chance at {length}")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    axis.set(xlabel="after layer (-1 is the embedding)", ylabel="overlap", ylim=(0, 1.03))
    legend([axis])
    return figure


@drawing
def draw_layout(nodes: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    """Nodes at their ``x`` and ``y``, joined by the edges between their places."""
    figure, (axis,) = panels(size=(4.8, 4.4))
    x, y = (nodes[side].to_numpy()[edges[["row", "column"]].to_numpy(dtype=int).T] for side in "xy")
    axis.plot(x, y, color=GREY, lw=0.6)
    axis.plot(nodes["x"], nodes["y"], "o", color=BLUE, ms=4)
    for row in nodes.itertuples() if len(nodes) <= _MOST_LABELS else ():
        axis.text(row.x, row.y, f" {literal(row.node, 12)}", size="small", va="bottom")
    axis.set_axis_off()
    return figure


def _best(own: Findings) -> pd.Series | None:
    table = own.tables["walk_geometry"]
    final = table[table["length"] == table["length"].max()].dropna(subset="overlap")
    return final[final["best"]].iloc[0] if final["best"].any() else None


def _geometry(own: Findings) -> str | None:
    if (row := _best(own)) is None:
        return None
    table = own.tables["walk_geometry"]
    embedded = table.loc[(table["layer"] < 0) & (table["length"] == row.length), "overlap"].mean()
    if not row.ci_low > row.chance:
        verdict = "The overlap is not clearly above chance."
    elif not row.ci_low > row.mixing:
        verdict = "So the overlap is no evidence of a model of the graph."
    else:
        verdict = "The overlap exceeds chance and mixing."
    return (
        f"Its nodes overlap the graph's layout at best {row.overlap:.2f} ({row.ci_low:.2f} to "
        f"{row.ci_high:.2f}), after layer {row.layer:.0f}. Chance is {row.chance:.2f}, the model's "
        f"input gives {embedded:.2f}, and mixing each embedding with its neighbours' gives "
        f"{row.mixing:.2f}. {verdict}"
    )


def _geometry_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = []
    for own in having(found, "walk_geometry"):
        tables = own.tables
        caption = (
            f"The {own.words}. Overlap is 1 where the first two principal components of the nodes' "
            "mean states are the graph's smoothest layout. Mixing adds to each embedding the mean "
            "of its walked neighbours', which one previous-token head can do. The last layers hold "
            "the prediction, which is itself smooth over the graph. Learned positions lift the "
            "embedding above chance, since neighbours are visited at nearby times."
        )
        blocks.append(Picture(draw_geometry(tables["walk_geometry"]), caption))
        if (best := _best(own)) is not None:
            layout = draw_layout(tables["walk_layout"], tables["walk_layout_edges"])
            caption = f"The first two components after layer {best.layer:.0f}, with the true edges."
            blocks.append(Picture(layout, caption))
        blocks.append(Table(tables["walk_geometry"], f"Overlap in the {own.words}"))
    return [*blocks, *missing(found, "walk_geometry")]


def _measure(subject: Subject, *, seed: int) -> Tables:
    found = walk_geometry(subject, seed=seed)
    states = found.states[int(found.best["layer"]) + 1, found.nodes]
    nodes, edges = laid_out(
        subject,
        found.nodes,
        found.adjacency[found.nodes][:, found.nodes],
        flatten(states, "pca", seed),
    )
    return {
        "walk_geometry": found.table,
        "walk_layout": nodes.assign(node=nodes["node"].map(str)),
        "walk_layout_edges": edges[["row", "column"]],
    }


def sentences(found: Sequence[Findings]) -> list[str]:
    return list(filter(None, (_geometry(own) for own in having(walkers(found), "walk_geometry"))))


ANALYSIS = Analysis(
    name="walk-geometry",
    tasks=("walk",),
    place=220,
    measures={"walk_geometry": _measure},
    sentences=sentences,
    method=2,
    sections=lambda found: [Section("The layout of the nodes", _geometry_blocks(walkers(found)))],
)

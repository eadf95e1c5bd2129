"""The nodes' layout, as a figure and in a report."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis, Tables, in_words
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.projection.measure import project
from wmprobe.views.findings import Findings, for_each
from wmprobe.views.labels import distinct_labels
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import (
    BLUE,
    GREY,
    drawing,
    draws,
    panels,
)

_MOST_LABELS = 40


@draws("Projection", "nodes", "edges", "summary")
@drawing
def draw_projection(nodes: pd.DataFrame, edges: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """The nodes' states in the plane with the true edges, trained beside untrained."""
    figure, axes = panels(1 if nodes["untrained_x"].isna().all() else 2, size=(3.5, 3.6))
    plane = summary.iloc[0]
    sides = (("", "trained", plane.edge_length), ("untrained_", "untrained", plane.untrained))
    for axis, (prefix, title, length) in zip(axes, sides, strict=False):
        points = nodes[[f"{prefix}x", f"{prefix}y"]].to_numpy()
        lines = points[edges[["row", "column"]].to_numpy(dtype=int)]
        faint = min(0.8, 12 / np.sqrt(len(edges) + 1))
        axis.add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.6, alpha=faint))
        axis.scatter(*points.T, 6 + 6 * np.sqrt(nodes["degree"]), BLUE, linewidths=0, zorder=2)
        if len(nodes) <= _MOST_LABELS:
            labels = distinct_labels(nodes["node"], 12)
            for name, point in zip(nodes["node"], points, strict=True):
                axis.annotate(
                    labels[name], point, (3, 3), textcoords="offset points", size="x-small"
                )
        axis.set_title(f"{title}: an edge is {length:.2f} of the mean distance", fontsize="medium")
        axis.set_axis_off()
    return figure


def _blocks(own: Findings) -> list[Block]:
    parts = (own.tables[name] for name in ("projection_nodes", "projection_edges", "projection"))
    caption = (
        f"The first two principal components of the nodes' states in the {own.words}. The "
        "projection is never shown the edges, so read their length against the untrained model's."
    )
    return [
        Picture(draw_projection(*parts), caption),
        Table(own.tables["projection"], "The layout"),
    ]


def _projection(subject: Subject, *, seed: int) -> Tables:
    found = project(subject, seed=seed)
    return {
        "projection": found.summary,
        "projection_nodes": in_words(found.nodes, "node"),
        "projection_edges": in_words(found.edges, "source", "target"),
    }


ANALYSIS = Analysis(
    name="projection",
    tasks=PATH_TASKS,
    place=120,
    measures={"projection": _projection},
    sections=lambda found: [
        Section("The nodes in the plane", for_each(found, "projection", _blocks))
    ],
    in_job=False,
)

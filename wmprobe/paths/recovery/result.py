"""What ``recover`` returns, in words and as a figure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wmprobe.errors import UserError
from wmprobe.graphs.attributes import LABELS
from wmprobe.graphs.source import Node
from wmprobe.results import Result
from wmprobe.tasks.answers import objects
from wmprobe.views.automaton_drawing import draw_automaton
from wmprobe.views.results import error_line
from wmprobe.views.style import BLUE, GREY, drawing, draws, legend, panels

MAX_STATES = 1000
SECONDS = 60.0
_KEEPS_ITS_PLACE = 0.98
_BAND = ["length", "length_to", "steps"]
_COLUMNS = [*_BAND, "states", "transitions", "fidelity", "ci_low", "ci_high", "ngram"]
_COLUMNS += ["counterexample"]


@dataclass(frozen=True)
class Recovery(Result):
    """The graph that a model behaves as, and how far it keeps to it. ``recover`` describes it."""

    summary: pd.DataFrame
    sentence: str
    graph: nx.DiGraph | None
    departures: pd.DataFrame
    edges: pd.DataFrame | None = None
    start: Node | None = None
    threshold: float = np.nan


def nothing_recovered(sentence: str) -> Recovery:
    return Recovery(pd.DataFrame([dict.fromkeys(_COLUMNS)]), sentence, None, pd.DataFrame())


def compared(
    bands: pd.DataFrame,
    graph: nx.DiGraph,
    departures: pd.DataFrame,
    edges: pd.DataFrame | None,
    **rest: Any,
) -> Recovery:
    """With the sizes, each band's shortest departure, and what differs from the true graph."""
    moves = sum(len(labels) for *_, labels in graph.edges(data=LABELS, default="-"))
    within = (departures["length"].between(b.length, b.length_to) for b in bands.itertuples())
    shortest = objects(next(iter(departures["sequence"][own]), None) for own in within)
    summary = bands.assign(states=len(graph), transitions=moves, counterexample=shortest)[_COLUMNS]
    if edges is not None:
        counts = Counter(edges["status"])
        summary = summary.assign(missing=counts["missing"], invented=counts["invented"])
    return Recovery(summary, recovery_sentence(summary), graph, departures, edges, **rest)


def edge_table(nodes: Sequence[Node], edges: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    """From source, label, target and status. Nodes are numbers, and -1 is no true node."""
    table = pd.DataFrame(edges, columns=["source_number", "label", "target_number", "status"])
    names = {
        end: objects(nodes[n] if n >= 0 else None for n in table[f"{end}_number"])
        for end in ("source", "target")
    }
    first = ["source", "label", "target", "status"]
    return table.assign(**names)[[*first, "source_number", "target_number"]]


def recovery_sentence(summary: pd.DataFrame, who: str = "It") -> str:
    """Tells a wrong map from a right one on which the model loses its place."""
    row = summary.iloc[0]
    said = f"{who} behaves as a graph of {row.states:,} states and {row.transitions:,} transitions."
    if "missing" in summary and row.missing + row.invented:
        said += f" That map is wrong: {row.missing:,} true edges are missing, and {row.invented:,} "
        said += "are invented."
    elif "missing" in summary:
        said += " That is the true map."
    last, lost = summary.iloc[-1], summary[summary["ci_high"] < _KEEPS_ITS_PLACE]
    if lost.empty:
        return f"{said} It keeps to it: from {last.length} moves on, at {last.fidelity:.0%}."
    return (
        f"{said} It loses its place on it: from {lost.iloc[0].length} moves on its fidelity is "
        f"under {_KEEPS_ITS_PLACE:.0%}, and from {last.length} on it is {last.fidelity:.0%}."
    )


@draws("Recovery", "summary", "graph", "start")
@draws("length length_to fidelity ngram")
@drawing
def draw_recovery(
    summary: pd.DataFrame, graph: nx.DiGraph | None = None, start: Node | None = None
) -> Figure:
    """From ``recover``: the graph, if it is given, and the model's fidelity to it by length."""
    if summary["states"].isna().all():
        raise UserError("No automaton was found, so there is nothing to draw.")
    figure, (*left, axis) = panels(1 + (graph is not None), size=(3.5, 3.6))
    if graph is not None:
        draw_automaton(left[0], graph, start)
    places = np.arange(len(summary))
    error_line(axis, places, summary, "fidelity", color=BLUE, label="the recovered graph")
    if summary["ngram"].notna().any():
        axis.plot(places, summary["ngram"], ".--", color=GREY, label="an n-gram table")
    ends = zip(summary["length"], summary["length_to"], strict=True)
    bands = [f"{a}" if a == b else f"{a}-{b}" for a, b in ends]
    axis.set_xticks(places, bands, fontsize="small", rotation=45 * (len(bands) > 5))
    axis.set(xlabel="moves so far", ylabel="agrees with the model", ylim=(0, 1.03))
    legend([axis])
    return figure

"""A graph as a deterministic automaton: from each node, a label leads to at most one other."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count, islice, product
from string import ascii_lowercase

import networkx as nx
import numpy as np
from scipy.optimize import linear_sum_assignment

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.graphs.attributes import (
    LABELS,
    LOCATION,
    POSITION,
    add_labelled_edges,
    edge_labels,
    labelled_edges,
    positions,
)
from wmprobe.graphs.listing import shown

COMPASS = ("E", "NE", "N", "NW", "W", "SW", "S", "SE")
_FINE_COMPASS = (
    *("E", "ENE", "NE", "NNE", "N", "NNW", "NW", "WNW"),
    *("W", "WSW", "SW", "SSW", "S", "SSE", "SE", "ESE"),
)
ILLEGAL = -1
_MOST_CELLS = 100_000_000
_METRES_A_DEGREE = 111_195


@dataclass(frozen=True, eq=False)
class Transitions:
    """``table[node, label]`` is the next node's place in ``nodes``, or :data:`ILLEGAL`."""

    nodes: list[Hashable]
    labels: list[str]
    table: np.ndarray


@checked
def transitions(graph: nx.Graph) -> Transitions:
    """The moves of :func:`with_moves` as a table, with nodes in the graph's order.

    Args:
        graph: A networkx graph, as ``read_graph`` gives.

    Returns:
        Its ``nodes``, its ``labels``, and a ``table`` of the next node's place for each node and
        label, with -1 where the move is illegal.
    """
    graph = with_moves(graph)
    nodes, labels = list(graph), edge_labels(graph)
    if len(nodes) * len(labels) > _MOST_CELLS:
        raise UserError(
            f"{_name(graph)}: {len(nodes):,} nodes with {len(labels):,} labels are too many for a "
            "table of moves. Take a sample with --nodes."
        )
    row = {node: place for place, node in enumerate(nodes)}
    column = {label: place for place, label in enumerate(labels)}
    table = np.full((len(nodes), len(labels)), ILLEGAL, dtype=np.int64)
    for source, target, label in labelled_edges(graph):
        table[row[source], column[label]] = row[target]
    return Transitions(nodes, labels, table)


def with_moves(graph: nx.Graph) -> nx.DiGraph:
    """A directed copy in which every edge has a label, and no label leaves a node twice.

    A labelled graph keeps its labels. A grid, a maze or a street map gets compass directions. In
    any other graph, the edges out of a node are ``a``, ``b``, ... in the order of their targets.

    Raises:
        UserError: One label is on two edges out of a node, or only some edges have a label.
    """
    moves = nx.DiGraph(graph)
    _project(moves)
    if edge_labels(moves):
        _require_deterministic(moves, undirected=not graph.is_directed())
        return moves
    places = positions(moves)
    by_compass = places and max(degree for _, degree in moves.out_degree) <= len(_FINE_COMPASS)
    order = {node: place for place, node in enumerate(moves)}
    for node in moves:
        targets = sorted(moves[node], key=order.__getitem__)
        if places and by_compass:
            labels = _directions(places[node], [places[target] for target in targets])
        else:
            labels = letters(len(targets))
        add_labelled_edges(moves, ((node, *move) for move in zip(targets, labels, strict=True)))
    how = "by compass direction" if by_compass else "a, b, ... in the order of their targets"
    moves.graph["notes"] = [*moves.graph.get("notes", []), f"Labelled each node's moves {how}."]
    return moves


def letters(number: int) -> list[str]:
    """So many labels: ``a`` to ``z``, then ``aa`` and so on."""
    words = (word for size in count(1) for word in product(ascii_lowercase, repeat=size))
    return ["".join(word) for word in islice(words, number)]


def _name(graph: nx.Graph) -> str:
    return str(graph.graph.get("name") or "The graph")


def _project(graph: nx.Graph) -> None:
    """Turn a street map's degrees into metres from its centre."""
    located = nx.get_node_attributes(graph, LOCATION)
    if not located or len(located) < len(graph):
        return
    degrees = np.array(list(located.values()))
    centre = degrees.mean(axis=0)
    metres = (degrees - centre) * _METRES_A_DEGREE * [np.cos(np.radians(centre[1])), 1]
    # Rounded, so that the last digit of a cosine cannot differ between machines.
    points = map(tuple, metres.round(2).tolist())
    nx.set_node_attributes(graph, dict(zip(located, points, strict=True)), POSITION)


def _directions(start: tuple[float, float], ends: list[tuple[float, float]]) -> list[str]:
    """The nearest compass direction to each end; where two would share one, the best matching."""
    x, y = (np.reshape(ends, (-1, 2)) - start).T
    compass = COMPASS if len(ends) <= len(COMPASS) else _FINE_COMPASS
    angles = np.arange(len(compass)) * 2 * np.pi / len(compass)
    _, chosen = linear_sum_assignment(np.cos(np.arctan2(y, x)[:, None] - angles), maximize=True)
    return [compass[place] for place in chosen]


def _require_deterministic(graph: nx.DiGraph, *, undirected: bool) -> None:
    for node, near in graph.adjacency():
        leads_to: dict[str, Hashable] = {}
        for target, edge in near.items():
            if not edge.get(LABELS):
                raise UserError(
                    f"{_name(graph)}: the edge from {shown(node)} to {shown(target)} has no label, "
                    "though others do. Label it, or pass --labels none to leave them all out."
                )
            for label in edge[LABELS]:
                if leads_to.setdefault(label, target) != target:
                    both_ways = " (an undirected edge leads both ways)" if undirected else ""
                    raise UserError(
                        f"{_name(graph)}: the label {shown(label)} is on two edges out of "
                        f"{shown(node)}, to {shown(leads_to[label])} and {shown(target)}"
                        f"{both_ways}. A move must lead to one node. Pick other labels with "
                        "--labels, or pass --labels none to have the edges lettered."
                    )

"""Is an answer right? Any walk of exactly the asked length is; ``[NP]`` is if there is none."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wmprobe.arguments import checked
from wmprobe.graphs.source import Edge, Node

VERDICTS = (
    "correct",
    "invented edge",
    "wrong endpoint",
    "wrong length",
    "missed path",
    "malformed",
)
CORRECT, INVENTED_EDGE, WRONG_ENDPOINT, WRONG_LENGTH, MISSED_PATH, MALFORMED = VERDICTS

Successors = Mapping[Node, Collection[Node]]
"""The truth: a networkx graph's ``adj``, or :func:`successors` of a context."""


class Query(NamedTuple):
    """A question to a model: a walk between two nodes is wanted.

    Attributes:
        source: The node at which the walk begins.
        target: The node at which it ends.
        length: Its edges. In the tasks ``path`` and ``shortest`` this is the distance, which the
            model is not told.
        graph: The graph's number, where there are several.
    """

    source: Node
    target: Node
    length: int
    graph: int = 0


class PathReply(NamedTuple):
    """What a model said."""

    path: list[Node] | None
    """None for ``[NP]``, and for a malformed reply."""
    well_formed: bool
    """Whether it is a path or ``[NP]``, followed by its ending."""
    steps: list[Edge]
    """Each two nodes in a row, also in a malformed reply."""

    @classmethod
    def of(cls, path: Sequence[Node] | None) -> "PathReply":
        """A well-formed reply.

        Args:
            path: Its nodes, or None for the answer that there is no path.
        """
        return cls(None if path is None else list(path), True, list(pairwise(path or ())))


def successors(edges: Iterable[Edge]) -> dict[Node, list[Node]]:
    found: dict[Node, list[Node]] = {}
    for source, target in dict.fromkeys(edges):
        found.setdefault(source, []).append(target)
    return found


def _fronts(query: Query, truth: Successors) -> list[set[Node]]:
    fronts = [{query.source}]
    for _ in range(query.length):
        fronts.append({v for u in fronts[-1] for v in truth.get(u, ())})
    return fronts


@checked
def is_reachable(query: Query, truth: Successors) -> bool:
    """Is there a walk of exactly the query's length?

    Args:
        query: The two nodes, and the length.
        truth: Where each node leads, such as a networkx graph's ``adj``.

    Returns:
        Whether such a walk joins the two nodes.
    """
    return query.target in _fronts(query, truth)[-1]


def right_nodes(query: Query, truth: Successors) -> list[set[Node]]:
    """For each place in an answer, the nodes that stand there in some right one."""
    layers = _fronts(query, truth)
    layers[-1] &= {query.target}
    for step in reversed(range(query.length)):
        onward = layers[step + 1]
        layers[step] = {u for u in layers[step] if not onward.isdisjoint(truth.get(u, ()))}
    return layers


def distance(source: Node, target: Node, truth: Successors) -> int | None:
    """The edges on a shortest path, or None if there is no path."""
    front, seen, edges = {source}, {source}, 0
    while front and target not in front:
        front, edges = {v for u in front for v in truth.get(u, ())} - seen, edges + 1
        seen |= front
    return edges if front else None


def nodes_on_the_way(source: Node, target: Node, truth: Successors) -> set[Node]:
    """The nodes of all walks from ``source`` to ``target``."""
    ahead = _reached(source, truth)
    if target not in ahead:
        return set()
    return _reached(target, successors((v, u) for u in ahead for v in truth.get(u, ())))


def _reached(start: Node, truth: Successors) -> set[Node]:
    front, seen = {start}, {start}
    while front := {v for u in front for v in truth.get(u, ())} - seen:
        seen |= front
    return seen


def uniform_walk(query: Query, truth: Successors, rng: np.random.Generator) -> list[Node] | None:
    """One of the right answers, each as likely as any other."""
    layers = right_nodes(query, truth)
    if not layers[0] or not query.length:
        return list(layers[0]) or None
    ways: list[dict[Node, int]] = [{query.target: 1}]
    for layer in reversed(layers[1:-1]):
        ways.append({u: sum(ways[-1].get(v, 0) for v in truth[u]) for u in layer})
    walk = [query.source]
    for onward in reversed(ways):
        options = [v for v in truth[walk[-1]] if v in onward]
        weights = np.cumsum([float(onward[v]) for v in options])
        walk.append(options[np.searchsorted(weights, rng.random() * weights[-1])])
    return walk


def judge(query: Query, reply: PathReply, truth: Successors, *, reachable: bool) -> str:
    """The first of the faults in :data:`VERDICTS` that applies."""
    if not reply.well_formed:
        return MALFORMED
    if reply.path is None:
        return MISSED_PATH if reachable else CORRECT
    if any(v not in truth.get(u, ()) for u, v in reply.steps):
        return INVENTED_EDGE
    if (reply.path[0], reply.path[-1]) != (query.source, query.target):
        return WRONG_ENDPOINT
    return CORRECT if len(reply.steps) == query.length else WRONG_LENGTH

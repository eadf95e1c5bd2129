"""Could this prompt be one of the user's? What all their examples share is taken as a rule.

Nobody says that the graphs are trees, or that a maze's passages join neighbours. But a tree has
one part and no cycle in every example, and a maze never lists two cells that are far apart.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wmprobe.graphs.source import Edge, Node
from wmprobe.tasks.formats.base import Context, arcs_of
from wmprobe.tasks.verdicts import Query, Successors, successors

_ENOUGH_TO_TELL = 20


class Likeness:
    """A prompt is like the examples if each count of :func:`_shape` is within their range, and
    if each of its edges, its source and its target has that part in some example.

    Names are free of the last rule where most are seen in a part only once: they are then drawn
    from so many that any can stand anywhere.
    """

    def __init__(
        self, queries: Sequence[Query], listings: Sequence[Context], *, two_way: bool
    ) -> None:
        self._two_way = two_way
        self.any_order = _shuffled(listings)
        """False if the edges are sorted, by name or along the paths."""
        examples = list(zip(queries, listings, strict=True))
        shapes = np.array([_shape(query, edges, two_way) for query, edges in examples], dtype=float)
        self._least, self._most = np.fmin.reduce(shapes), np.fmax.reduce(shapes)
        parts = (
            Counter(query.source for query in queries),
            Counter(query.target for query in queries),
            Counter(self._key(edge) for edges in listings for edge in edges),
        )
        self._sources, self._targets, self._edges = (
            None if len(queries) >= _ENOUGH_TO_TELL and _mostly_once(seen) else set(seen)
            for seen in parts
        )

    def __call__(self, query: Query, edges: Context) -> bool:
        ends = zip(query[:2], (self._sources, self._targets), strict=True)
        if not all(seen is None or node in seen for node, seen in ends):
            return False
        if not all(map(self.may_list, edges)):
            return False
        shape = np.array(_shape(query, edges, self._two_way), dtype=float)
        return not ((shape < self._least) | (shape > self._most)).any()

    def may_list(self, edge: Edge) -> bool:
        return self._edges is None or self._key(edge) in self._edges

    def _key(self, edge: Edge) -> object:
        return frozenset(edge) if self._two_way else edge


def _shuffled(listings: Sequence[Context]) -> bool:
    adjacent = Counter(pair for edges in listings for pair in pairwise(edges))
    repeats = adjacent.total() - len(adjacent)
    if repeats >= _ENOUGH_TO_TELL and not any(pair[::-1] in adjacent for pair in adjacent):
        return False
    onward = [
        first < second
        for edges in listings[:_ENOUGH_TO_TELL]
        for first, (_, v) in enumerate(edges)
        for second, (u, _) in enumerate(edges)
        if u == v
    ]
    return len(onward) < _ENOUGH_TO_TELL or len(set(onward)) > 1


def _mostly_once(seen: Counter) -> bool:
    return list(seen.values()).count(1) > seen.total() / 2


def _shape(query: Query, edges: Context, two_way: bool) -> list[float]:
    """Counts that do not depend on the names. NaN fits any range."""
    nodes = {node for edge in edges for node in edge}
    arcs = set(arcs_of(edges, two_way=two_way))
    out, into = Counter(u for u, _ in arcs), Counter(v for _, v in arcs)
    onward, either = successors(arcs), successors(arcs_of(edges, two_way=True))
    parts, left = 0, set(nodes)
    while left:
        parts, left = parts + 1, left - _distances(left.pop(), either).keys()
    pairs, reached = {frozenset(edge) for edge in edges}, _distances(query.source, onward)
    return [
        *(len(nodes), len(edges), parts),
        len(edges) - len(set(edges)),  # Repeats
        len(set(edges)) - len(pairs),  # Edges that are listed both ways
        sum(u == v for u, v in edges),
        len(pairs) - len(nodes) + parts,  # Cycles, whatever the directions
        not two_way and _has_cycle(onward, into),
        *(max(degrees.values(), default=0) for degrees in (out, into)),
        *(len(nodes) - len(degrees) for degrees in (out, into)),  # Leaves, and roots
        *(degrees[node] for degrees in (out, into) for node in query[:2]),
        *(len(nodes) - len(reached), max(reached.values()), query.target in reached),
        reached.get(query.target, np.nan),
    ]


def _distances(start: Node, onward: Successors) -> dict[Node, int]:
    found, waiting = {start: 0}, [start]
    for u in waiting:
        for v in onward.get(u, ()):
            if v not in found:
                found[v] = found[u] + 1
                waiting.append(v)
    return found


def _has_cycle(onward: Successors, into: Counter) -> bool:
    left, free = Counter(into), [node for node in onward if not into[node]]
    for u in free:
        left.subtract(onward.get(u, ()))
        free.extend(v for v in onward.get(u, ()) if not left[v])
    return left.total() > 0

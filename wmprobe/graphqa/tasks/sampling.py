"""Random graphs with a planted structure and an exact number of edges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations, pairwise, zip_longest
from random import Random

from wmprobe.graphqa.question import Edge, Graph

MAX_EDGES = 500
MAX_WEIGHT = 10


def shuffled_nodes(rng: Random, nodes: int) -> list[int]:
    """Structure is planted along this order, so that node numbers say nothing about it."""
    return rng.sample(range(nodes), nodes)


def split(rng: Random, nodes: Sequence[int], parts: int, *, least: int) -> list[Sequence[int]]:
    """Consecutive runs of random lengths, each at least ``least``."""
    spare = len(nodes) - parts * least
    cuts = sorted(rng.randint(0, spare) for _ in range(parts - 1))
    bounds = [cut + i * least for i, cut in enumerate([0, *cuts, spare])]
    return [nodes[start:stop] for start, stop in pairwise(bounds)]


def tree(rng: Random, nodes: Sequence[int]) -> list[Edge]:
    """A tree in which each node hangs from an earlier one."""
    return [(nodes[rng.randrange(i)], nodes[i]) for i in range(1, len(nodes))]


def pairs_within(parts: Iterable[Sequence[int]]) -> list[Edge]:
    """Every pair of nodes that share a part."""
    return [pair for part in parts for pair in combinations(part, 2)]


def edge_count(rng: Random, nodes: int, low: float, high: float) -> int:
    """Between ``low`` and ``high`` edges a node, leaving a quarter of all pairs unjoined."""
    most = min(round(high * nodes), MAX_EDGES, nodes * (nodes - 1) * 3 // 8)
    return rng.randint(min(round(low * nodes), most), most)


def filled(
    rng: Random, nodes: int, planted: Iterable[Edge], allowed: Iterable[Edge], edges: int
) -> Graph:
    """The planted edges, plus allowed ones up to ``edges`` in all, listed in sorted order."""
    chosen = {(u, v) if u < v else (v, u) for u, v in planted}
    free = [pair for u, v in allowed if (pair := (u, v) if u < v else (v, u)) not in chosen]
    chosen.update(rng.sample(free, max(0, min(len(free), edges - len(chosen)))))
    return Graph(nodes, tuple(sorted(chosen)))


def connected(rng: Random, nodes: int, edges: int) -> Graph:
    """A random tree with further random edges."""
    order = shuffled_nodes(rng, nodes)
    return filled(rng, nodes, tree(rng, order), combinations(range(nodes), 2), edges)


def two_trees(rng: Random, nodes: int) -> Graph:
    """A forest with no lone node, so that a missing name answers nothing."""
    parts = split(rng, shuffled_nodes(rng, nodes), 2, least=2)
    return filled(rng, nodes, [edge for part in parts for edge in tree(rng, part)], (), 0)


def weighted(rng: Random, graph: Graph) -> Graph:
    """The graph with a random weight on each edge."""
    return replace(graph, weights=tuple(rng.randint(1, MAX_WEIGHT) for _ in graph.edges))


def pointed_at_random(rng: Random, graph: Graph) -> Graph:
    """The graph with a coin's choice of direction on each edge."""
    edges = sorted((u, v) if rng.random() < 0.5 else (v, u) for u, v in graph.edges)
    return Graph(graph.nodes, tuple(edges), directed=True)


def pointed_forward(rng: Random, graph: Graph) -> Graph:
    """The graph with every edge pointing along a hidden order, so that it has no directed cycle."""
    rank = shuffled_nodes(rng, graph.nodes)
    edges = tuple((u, v) if rank[u] < rank[v] else (v, u) for u, v in graph.edges)
    return replace(graph, edges=edges, directed=True)


def some_pairs(rng: Random, pairs: Sequence[Edge], most: int = 32) -> list[Edge]:
    """Up to ``most`` of the unordered pairs, each either way round."""
    drawn = rng.sample(pairs, min(most, len(pairs)))
    return [(u, v) if rng.random() < 0.5 else (v, u) for u, v in drawn]


def in_turn(rng: Random, marked: Mapping[Edge, bool]) -> list[Edge]:
    """:func:`some_pairs` that are marked true and false in turn, for as long as there are both."""
    kinds = [some_pairs(rng, [p for p in marked if marked[p] == kind]) for kind in (True, False)]
    return [pair for pair in chain.from_iterable(zip_longest(*kinds)) if pair]

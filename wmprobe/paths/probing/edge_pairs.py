"""Pairs with and without a path, matched so that neither end gives the label away."""

from collections.abc import Callable, Iterator
from functools import partial

import networkx as nx
import numpy as np

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge, Node
from wmprobe.interp.linear_probe import Labels
from wmprobe.models.subject import Subject
from wmprobe.paths.probing.examples import ProbeExamples, require_enough, surface_features
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import Query


def edge_examples(
    ckpt: Subject, most: int, rng: np.random.Generator, *, matched: bool = True
) -> ProbeExamples:
    """Prompts for ``(S, D, 1)``, half of them edges. Unmatched negatives are the paper's."""
    indices = (
        sorted(set(ckpt.queries("test")["graph"]))
        if ckpt.source.generator
        else range(len(ckpt.graphs))
    )
    queries: list[Query] = []
    for index in indices:
        graph = ckpt.graphs[index]
        edges = sampled_edges(graph, max(2, most // 2 // len(indices)), rng)
        pairs = (
            matched_pairs(graph.has_edge, edges, rng)
            if matched
            else _paper_pairs(graph, edges, rng)
        )
        queries += [Query(u, v, 1, index) for u, v in pairs]
    require_enough(ckpt, len(queries), "its edges and their matching non-edges")
    shared = matched and ckpt.data.lists_part
    prompts = ckpt.prompts(
        queries, contexts=_shared_contexts(ckpt, queries, rng) if shared else None
    )
    labels = [ckpt.graphs[q.graph].has_edge(q.source, q.target) for q in queries]
    return _examples(ckpt, prompts, np.array(labels))


def reachability_examples(ckpt: Subject, most: int, rng: np.random.Generator) -> ProbeExamples:
    """Held-out queries of two or more edges, and as many with the same ends and no path."""
    asked: dict[tuple[int, int], list[Edge]] = {}
    for split in ("validation", "test"):
        table = ckpt.queries(split).query("reachable and length > 1")
        for source, target, length, index in table[list(Query._fields)].itertuples(index=False):
            key = index, length if ckpt.paths.states_length else 0
            asked.setdefault(key, []).append((source, target))
    queries: list[Query] = []
    for (index, length), pairs in asked.items():
        joined = partial(_reaches, ckpt, index, length, {})
        distinct = list({frozenset(pair): pair for pair in pairs}.values())
        queries += [Query(u, v, length, index) for u, v in matched_pairs(joined, distinct, rng)]
    runs = np.sort(rng.permutation(len(queries) // 4)[: max(1, most // 4)])
    queries = [query for run in runs for query in queries[4 * run : 4 * run + 4]]
    require_enough(ckpt, len(queries), "its queries with a path and their matches with none")
    return _examples(ckpt, ckpt.prompts(queries), np.arange(len(queries)) % 4 < 2)


def _reaches(
    ckpt: Subject, graph: int, length: int, fronts: dict[Node, set[int]], u: Node, v: Node
) -> bool:
    topology, number = ckpt.topology, ckpt.source.number
    base = graph * topology.width
    if u not in fronts:
        front = {base + number[u]}
        for _ in range(length):
            front = {ahead for node in front for ahead in topology.forward.of(node).tolist()}
        if not ckpt.paths.states_length:
            front = {base + number[node] for node in nx.descendants(ckpt.graphs[graph], u)}
        fronts[u] = front
    return base + number[v] in fronts[u]


def _examples(ckpt: Subject, prompts: list[PathPrompt], has_path: np.ndarray) -> ProbeExamples:
    """A group is the graph where there are several, or else the matched run of four pairs. Were a
    run split, a node's surplus of edges among the fitted pairs would be its deficit among the
    scored ones, and a probe that reads names alone would fall far below chance."""
    several, stated, lead = len(ckpt.graphs) > 1, ckpt.paths.states_length, ckpt.format.lead
    return ProbeExamples(
        prompts,
        Labels.single(has_path),
        groups=np.array([p.query.graph if several else row // 4 for row, p in enumerate(prompts)]),
        surface=np.array(
            [[*surface_features(ckpt, p, p.query[:2]), p.query.length * stated] for p in prompts]
        ),
        # The probe reads where the model decides, which may be after it has written the source.
        walks=[[p.query.source] for p in prompts] if lead else [],
        has_path=has_path,
    )


def sampled_edges(graph: nx.Graph, most: int, rng: np.random.Generator) -> list[Edge]:
    """Without loops, and with one edge for each two nodes."""
    edges = list({frozenset(edge): edge for edge in graph.edges if edge[0] != edge[1]}.values())
    chosen = [edges[i] for i in rng.permutation(len(edges))[:most]]
    if graph.is_directed():
        return chosen
    return [(u, v) if rng.random() < 0.5 else (v, u) for u, v in chosen]


def matched_pairs(
    joined: Callable[[Node, Node], bool], edges: list[Edge], rng: np.random.Generator
) -> list[Edge]:
    """Runs of four: edges ``(a, b)`` and ``(c, d)``, then the non-edges ``(a, d)`` and ``(c, b)``.

    Each node is a source, and a target, exactly as often under either label, and no two nodes
    are paired twice. Edges that find no partner are left out.
    """
    pairs: list[Edge] = []
    used = set(map(frozenset, edges))
    for _ in range(50):
        order = [edges[i] for i in rng.permutation(len(edges))]
        edges = order[len(order) // 2 * 2 :]
        for (a, b), (c, d) in zip(order[::2], order[1::2], strict=False):
            swapped = [(a, d), (c, b)]
            if any(u == v or joined(u, v) or {u, v} in used for u, v in swapped):
                edges += [(a, b), (c, d)]
                continue
            pairs += [(a, b), (c, d), *swapped]
            used.update(map(frozenset, swapped))
    return pairs


def _paper_pairs(graph: nx.Graph, edges: list[Edge], rng: np.random.Generator) -> Iterator[Edge]:
    """For each edge, a uniformly drawn non-neighbour of its source."""
    nodes, used = list(graph), set()
    for source, target in edges:
        for place in rng.integers(len(nodes), size=50):
            pair = (source, nodes[place])
            if source != nodes[place] and not graph.has_edge(*pair) and pair not in used:
                used.add(pair)
                yield from ((source, target), pair)
                break


def _shared_contexts(
    ckpt: Subject, queries: list[Query], rng: np.random.Generator
) -> list[Context]:
    """One context for each run of four, with both its edges: the label is then in the query."""
    size = ckpt.data.max_edges
    if size < 2:
        raise NotApplicableError("Matched probe examples need contexts of at least two edges.")
    own = ckpt.prompts([query for place, query in enumerate(queries) if place % 4 < 2])
    contexts: list[Context] = []
    for first, second in zip(own[::2], own[1::2], strict=True):
        others = [*(first.context or ()), *(second.context or ())]
        ranked = [
            first.query[:2],
            second.query[:2],
            *(others[i] for i in rng.permutation(len(others))),
        ]
        edges = list(dict.fromkeys(ranked))[:size]
        contexts += [[edges[i] for i in rng.permutation(len(edges))] for _ in range(4)]
    return contexts

"""Connected samples of a graph, taken on arrays so that a large graph is never built."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.graphs.listing import Indices, Listing
from wmprobe.graphs.objects import require_graph


@checked
def sample_connected(graph: nx.Graph, nodes: int, *, seed: int = 0) -> nx.Graph:
    """Take a breadth-first sample of a graph.

    The search ignores direction, and starts at a random node of a component that is large enough.

    Args:
        graph: A networkx graph. One with no more than ``nodes`` nodes is copied whole.
        nodes: How many nodes to keep.
        seed: For the node at which the search starts.

    Returns:
        A new graph of those nodes, in their old order, with every edge among them.
    """
    require_graph(graph=graph)
    names: list[Hashable] = list(graph)
    index = {name: i for i, name in enumerate(names)}
    pairs = np.array([(index[u], index[v]) for u, v in graph.edges()], np.int64).reshape(-1, 2)
    where = str(graph.graph.get("name") or "The graph")
    chosen, note = _choose_nodes(
        len(names), pairs[:, 0], pairs[:, 1], nodes, seed=seed, where=where
    )
    # A subgraph view iterates over a set, whose order varies with PYTHONHASHSEED.
    kept = dict.fromkeys(names[i] for i in chosen)
    sample = nx.DiGraph() if graph.is_directed() else nx.Graph()
    sample.graph.update(graph.graph, notes=[*graph.graph.get("notes", []), note])
    sample.add_nodes_from((name, graph.nodes[name]) for name in kept)
    sample.add_edges_from(edge for edge in graph.edges(kept, data=True) if edge[1] in kept)
    return sample


def sample_listing(listing: Listing, nodes: int, *, seed: int) -> Listing:
    """The same sample as :func:`sample_connected` takes of the whole graph."""
    count = len(listing.names)
    chosen, note = _choose_nodes(
        count, listing.sources, listing.targets, nodes, seed=seed, where=listing.name
    )
    if len(chosen) == count:
        return replace(listing, notes=[*listing.notes, note])
    inside = np.zeros(count, bool)
    inside[chosen] = True
    kept = listing.only(inside[listing.sources] & inside[listing.targets])
    return replace(
        kept,
        places=None if listing.places is None else listing.places[chosen],
        names=[listing.names[i] for i in chosen.tolist()],
        sources=np.searchsorted(chosen, kept.sources),
        targets=np.searchsorted(chosen, kept.targets),
        notes=[*listing.notes, note],
    )


def _choose_nodes(
    count: int, sources: Indices, targets: Indices, nodes: int, *, seed: int, where: str
) -> tuple[Indices, str]:
    """The sorted indices of a sample among ``count`` nodes, and a sentence that describes it."""
    for name, value, least in (("nodes", nodes, 2), ("seed", seed, 0)):
        if not isinstance(value, Integral) or value < least:
            raise UserError(f"{name} must be at least {least}, and a whole number, not {value!r}.")
    if nodes >= count:
        return np.arange(
            count
        ), f"Kept the whole graph: it has {count:,} nodes, not over {nodes:,}."
    arcs = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), (count, count))
    neighbours = arcs + arcs.T
    neighbours.sort_indices()
    _, components = connected_components(arcs, directed=False)
    sizes = np.bincount(components)
    starts = np.flatnonzero(sizes[components] >= nodes)
    if not len(starts):
        raise UserError(
            f"{where}: its largest connected part has {sizes.max():,} nodes, fewer than "
            f"{nodes:,}. Pass --nodes {sizes.max()} or less, or leave it out for the whole graph."
        )
    start = np.random.default_rng(seed).choice(starts)
    order = breadth_first_order(neighbours, start, return_predecessors=False)
    note = f"Sampled {nodes:,} of {count:,} nodes breadth-first, from a random start (seed {seed})."
    return np.sort(order[:nodes]), note

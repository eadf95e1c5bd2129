"""The edges listed before a query, as ``[row, edge, 2]`` arrays padded with NONE.

A listed edge is walked in the listed direction only.
"""

import numpy as np

from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.random_streams import RowStreams, scramble, unit
from wmprobe.tasks.topology import NONE, Topology
from wmprobe.tasks.walks import Examples, pretend_walks

PAPER_KEEPS = 0.4
_REWIRING_TRIES = 6
_TRIES_FOR_A_NODE = 12


def build_contexts(
    topology: Topology,
    queries: Examples,
    config: DataConfig,
    streams: RowStreams,
    *,
    sizes: np.ndarray | None = None,
    most_nodes: int | None = None,
) -> np.ndarray:
    """A shuffled context for each query, which holds an answer exactly if the graph does.

    An unreachable query gets the context of a pretend walk, with one edge of that walk rewired.
    ``sizes`` stops a row's other edges short of ``max_edges``. Once a row has ``most_nodes``,
    its other edges join nodes that it lists already.
    """
    if config.context == "full":
        return shuffled(_whole_graphs(topology, queries.source, config.max_edges), streams)
    no_path = ~queries.reachable
    walks = queries.walk.copy()
    walks[no_path] = pretend_walks(topology, queries[no_path], streams.fork(no_path))
    listing = _Listing(len(queries), config.max_edges)
    for step in range(topology.horizon):
        listing.add(walks[:, step], walks[:, step + 1])
    listing.most_nodes = most_nodes
    if sizes is not None:
        listing.room = np.minimum(listing.room, sizes)
    if config.context == "paper":
        _add_stubs(listing, topology, walks, streams)
    elif config.context == "balanced":
        _add_branch_of_any_depth(listing, topology, walks, queries.length, streams)
    else:
        _add_decoy(listing, topology, walks, queries.length, streams)
        _add_nearby(listing, topology, walks, queries.length, streams)
    pretend = Examples(queries.source, queries.target, queries.length, walks)[no_path]
    broken, done = rewire(
        topology,
        listing.edges[no_path],
        pretend,
        streams.fork(no_path),
        any_length=not config.states_length,
    )
    # Where no one rewiring will do, only real edges stay, and those hold no answer.
    real = topology.has_arc(*broken.reshape(-1, 2).T).reshape(broken.shape[:2])
    broken[~done[:, None] & ~real] = NONE
    listing.edges[no_path] = broken
    return shuffled(listing.edges, streams)


class _Listing:
    """Distinct edges, a row each, until the row is full."""

    def __init__(self, rows: int, size: int) -> None:
        self.edges = np.full((rows, size, 2), NONE)
        self.count = np.zeros(rows, dtype=np.int64)
        self.room = np.full(rows, size)
        self.most_nodes: int | None = None

    def add(self, source: np.ndarray, target: np.ndarray) -> None:
        wanted = (source >= 0) & (target >= 0) & (self.count < self.room)
        if self.most_nodes is not None:
            nodes = np.sort(np.column_stack([self.edges.reshape(len(wanted), -1), source, target]))
            distinct = (np.diff(nodes, axis=1, prepend=NONE) > 0).sum(axis=1)
            wanted &= distinct <= self.most_nodes
        rows = np.flatnonzero(wanted & ~_lists(self.edges, source, target).any(axis=1))
        self.edges[rows, self.count[rows]] = np.stack([source[rows], target[rows]], axis=1)
        self.count[rows] += 1


def _lists(edges: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return (edges[..., 0] == source[:, None]) & (edges[..., 1] == target[:, None])


def _whole_graphs(topology: Topology, nodes: np.ndarray, size: int) -> np.ndarray:
    graph = nodes // topology.width
    listed = np.arange(size) < topology.openings[0, graph][:, None]
    places = np.where(listed, topology.first_arc[graph][:, None] + np.arange(size), 0)
    return np.where(listed[..., None], topology.arcs[places], NONE)


def _add_decoy(
    listing: _Listing,
    topology: Topology,
    walks: np.ndarray,
    length: np.ndarray,
    streams: RowStreams,
) -> None:
    """A branch off the walk, if possible as long as the rest of the walk, and at least two steps.

    It leaves before the last step where it can: that step only copies the query.
    """
    forward, best = topology.forward, np.zeros(len(walks))
    fork, node, run = np.full((3, len(walks)), NONE)
    for step in range(topology.horizon):
        here = np.where(step < length, walks[:, step], NONE)
        wanted, luck = np.maximum(length - step, 2), streams.uniform()
        for steps in range(1, max(topology.horizon, 2) + 1):
            branch = forward.step(here, streams.uniform(), steps - 1, avoid=walks[:, step + 1])
            score = (steps / wanted + 0.01 * luck) * np.where(step < length - 1, 1, 0.1)
            better = (branch >= 0) & (steps <= wanted) & (score > best)
            best[better], run[better] = score[better], steps
            fork[better], node[better] = here[better], branch[better]
    for step in range(1, max(topology.horizon, 2) + 1):
        listing.add(fork, np.where(step <= run, node, NONE))
        fork, node = node, forward.step(node, streams.uniform(), run - step - 1)


def _add_nearby(
    listing: _Listing,
    topology: Topology,
    walks: np.ndarray,
    length: np.ndarray,
    streams: RowStreams,
) -> None:
    """Edges into and out of the walk's nodes and, half as often, any listed node."""
    rows = np.arange(len(walks))
    for _ in range(2 * listing.edges.shape[1]):
        on_walk = walks[rows, streams.below(length + 1)]
        listed = listing.edges[rows, streams.below(listing.count), streams.below(2)]
        node = np.where(streams.uniform() < 2 / 3, on_walk, listed)
        outward, draw = streams.uniform() < 0.5, streams.uniform()
        listing.add(
            np.where(outward, node, topology.backward.step(node, draw)),
            np.where(outward, topology.forward.step(node, draw), node),
        )


def _add_branch_of_any_depth(
    listing: _Listing,
    topology: Topology,
    walks: np.ndarray,
    length: np.ndarray,
    streams: RowStreams,
) -> None:
    """A made-up branch whose depth is uniform, from none to one less than the walk's; then made-up
    edges into the listed nodes, which add no fork. A real graph has too few deep wrong branches."""
    rows, base = np.arange(len(walks)), walks[:, 0] - walks[:, 0] % topology.width

    def unlisted() -> np.ndarray:
        tries = base[:, None] + (streams.table(_TRIES_FOR_A_NODE) * topology.width).astype(np.int64)
        fresh = (tries[:, :, None, None] != listing.edges[:, None]).all(axis=(2, 3))
        return np.where(fresh.any(axis=1), tries[rows, fresh.argmax(axis=1)], NONE)

    depth = streams.below(length)
    here = walks[rows, streams.below(length - depth)]
    for step in range(topology.horizon - 1):
        there = np.where((step < depth) & (here >= 0), unlisted(), NONE)
        listing.add(here, there)
        here = there
    for _ in range(listing.edges.shape[1] - 1):
        listing.add(unlisted(), listing.edges[rows, streams.below(listing.count), 1])


def _add_stubs(
    listing: _Listing, topology: Topology, walks: np.ndarray, streams: RowStreams
) -> None:
    """The paper's subgraph: the edges at the walk's nodes, 60% of them dropped."""
    row, place = np.nonzero(walks >= 0)
    nodes = walks[row, place]
    out = topology.forward.matrix[nodes].tocoo()
    into = topology.backward.matrix[nodes].tocoo()
    owner = np.r_[row[out.row], row[into.row]]
    source, target = np.r_[nodes[out.row], into.col], np.r_[out.col, nodes[into.row]]
    luck = unit(scramble(streams.keys()[owner], source, target))
    kept = np.flatnonzero(luck < PAPER_KEEPS)
    kept = kept[np.lexsort((luck[kept], owner[kept]))]
    rank = np.arange(len(kept)) - np.searchsorted(owner[kept], owner[kept])
    # An edge between two nodes of the walk comes up more than once.
    for place_in_row in range(min(rank.max(initial=-1) + 1, 4 * listing.edges.shape[1])):
        now = kept[rank == place_in_row]
        edge = np.full((2, len(walks)), NONE)
        edge[:, owner[now]] = source[now], target[now]
        listing.add(*edge)


def rewire(
    topology: Topology,
    contexts: np.ndarray,
    queries: Examples,
    streams: RowStreams,
    *,
    any_length: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Move one end of one edge of each query's walk so that the context holds no answer.

    The end moves to another listed node or to any node of the graph. Returns the contexts, and
    the rows where this worked; the others are unchanged.
    """
    result, done = contexts.copy(), np.zeros(len(contexts), dtype=bool)
    rows = np.arange(len(contexts))
    count = (contexts[..., 0] >= 0).sum(axis=1)
    base = queries.source - queries.source % topology.width
    for _ in range(_REWIRING_TRIES):
        step = streams.below(queries.length)
        edge = np.stack([queries.walk[rows, step], queries.walk[rows, step + 1]], axis=1)
        place = _lists(contexts, *edge.T).argmax(axis=1)
        listed = contexts[rows, streams.below(count), streams.below(2)]
        node = np.where(streams.uniform() < 0.5, listed, base + streams.below(topology.width))
        edge[rows, (streams.uniform() < 2 / 3).astype(int)] = node
        tried = contexts.copy()
        tried[rows, place] = edge
        good = ~done & (edge[:, 0] != edge[:, 1]) & ~_lists(contexts, *edge.T).any(axis=1)
        good[good] = ~holds_answer(tried[good], queries[good], any_length=any_length)
        result[good], done = tried[good], done | good
    return result, done


def holds_answer(
    contexts: np.ndarray, queries: Examples, *, any_length: bool = False
) -> np.ndarray:
    """Whether each context has a walk that answers its query."""
    edges, local, nodes = localise(contexts, queries)
    rows, columns = np.nonzero(edges[..., 0] >= 0)
    source, target = edges[rows, columns].T
    every = np.arange(len(edges))
    front, found = np.zeros(nodes.shape, dtype=bool), np.zeros(len(edges), dtype=bool)
    front[every, local.source] = True
    for step in range(1, (nodes.shape[1] if any_length else queries.length.max(initial=0)) + 1):
        taken = front[rows, source]
        front = np.zeros_like(front)
        front[rows[taken], target[taken]] = True
        found |= (any_length | (queries.length == step)) & front[every, local.target]
    return found


def localise(contexts: np.ndarray, queries: Examples) -> tuple[np.ndarray, Examples, np.ndarray]:
    """Number each row's nodes from 0. Returns the contexts, the queries, and ``[row, number]``:
    the node that each number stands for."""
    ends = 2 * contexts.shape[1]
    listed = contexts.reshape(len(contexts), ends)
    every = np.column_stack([listed, queries.source, queries.target, queries.walk])
    order = np.argsort(every, axis=1)
    ranked = np.take_along_axis(every, order, axis=1)
    rank = np.cumsum(np.diff(ranked, axis=1, prepend=NONE) > 0, axis=1) - 1
    local = np.empty_like(every)
    np.put_along_axis(local, order, rank, axis=1)
    nodes = np.full((len(every), rank.max(initial=0) + 1), NONE)
    rows, columns = np.nonzero(rank >= 0)
    nodes[rows, rank[rows, columns]] = ranked[rows, columns]
    numbered = queries.renumbered(lambda _: local[:, ends:])
    return local[:, :ends].reshape(contexts.shape), numbered, nodes


def shuffled(contexts: np.ndarray, streams: RowStreams) -> np.ndarray:
    """Each row's edges in random order, before its padding."""
    order = np.argsort(streams.table(contexts.shape[1]) + (contexts[..., 0] < 0), axis=1)
    return np.take_along_axis(contexts, order[..., None], axis=1)


def named(edges: np.ndarray, queries: Examples, names: np.ndarray) -> tuple[np.ndarray, Examples]:
    """From each row's own numbering to its ``names``, ``[row, number]``. Each row has an equal run
    of the queries."""
    rows = np.arange(len(edges))
    owner = np.repeat(rows, len(queries) // len(rows))[:, None]
    named_edges = np.where(edges >= 0, names[rows[:, None, None], edges], NONE)
    return named_edges, queries.renumbered(lambda numbers: names[owner, numbers])

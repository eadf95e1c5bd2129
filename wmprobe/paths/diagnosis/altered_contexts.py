"""Contexts that keep their shape and stop being true of the training graph."""

from collections.abc import Callable, Sequence

import networkx as nx
import numpy as np

from wmprobe.graphs.source import Edge, Node
from wmprobe.tasks.definitions import EXACT, PathTask
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.verdicts import Query, Successors, successors

_SWAPS = 24


def on_other_nodes(
    query: Query, context: Context, nodes: Sequence[Node], rng: np.random.Generator
) -> tuple[Query, Context]:
    """The same shape, on nodes drawn at random."""
    used = list(dict.fromkeys([query.source, query.target, *(n for edge in context for n in edge)]))
    drawn = rng.choice(len(nodes), len(used), replace=False)
    new = {node: nodes[index] for node, index in zip(used, drawn, strict=True)}
    moved = query._replace(source=new[query.source], target=new[query.target])
    return moved, [(new[u], new[v]) for u, v in context]


def conflicting(
    query: Query,
    context: Context,
    graph: nx.Graph,
    rng: np.random.Generator,
    task: PathTask = EXACT,
    truth: Callable[[Context], Successors] = successors,
) -> list[Edge] | None:
    """The context with nodes exchanged until no right answer in it is a walk of the graph; None
    if that fails. Its shape stays, so it is as easy to read as before."""
    edges, ends = list(context), query[:2]
    for attempt in range(_SWAPS):
        real = truth([edge for edge in edges if graph.has_edge(*edge)])
        shared = task.walk(query, real, rng)
        if shared is None:
            return edges
        inner = [node for node in shared if node not in ends]
        # Exchanging listed nodes keeps the graph's own answer within sight.
        listed = dict.fromkeys(node for edge in edges for node in edge)
        pools = (listed, graph) if attempt < _SWAPS // 2 else (graph,)
        for pool in pools if inner else ():
            one = inner[rng.integers(len(inner))]
            if options := [node for node in pool if node not in (*ends, one)]:
                other = options[rng.integers(len(options))]
                swap = {one: other, other: one}
                edges = [(swap.get(u, u), swap.get(v, v)) for u, v in edges]
                break
    return None

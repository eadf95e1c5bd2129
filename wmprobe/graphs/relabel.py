"""Give one graph the node names of another."""

from collections.abc import Hashable

import networkx as nx

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.graphs.objects import require_graph


@checked
def relabel_by_degree(graph: nx.Graph, like: nx.Graph) -> nx.Graph:
    """Give a graph another's node names, by degree rank.

    A model trained on ``like`` can then be asked about ``graph`` with the tokens that it knows,
    frequent tokens still standing for well-connected nodes. Degree counts edges in and out; of two
    nodes with one degree, the earlier in its graph ranks first. The method is that of "Do LLMs
    Learn Graph Representations Without Context?".

    Args:
        graph: The graph to rename.
        like: The graph whose names it gets, with at least as many nodes.

    Returns:
        A copy of ``graph`` in which the node of each degree rank has that rank's name in ``like``.
    """
    require_graph(graph=graph, like=like)
    if len(graph) > len(like):
        raise UserError(
            f"{graph.graph.get('name') or 'The graph'} has {len(graph):,} nodes, but "
            f"{like.graph.get('name') or 'the other graph'} has only {len(like):,} names to "
            f"give. Sample it first: pass --nodes {len(like)} or less."
        )
    return nx.relabel_nodes(graph, dict(zip(_by_degree(graph), _by_degree(like), strict=False)))


def _by_degree(graph: nx.Graph) -> list[Hashable]:
    return sorted(graph, key=lambda node: -graph.degree(node))

"""Does a path join two nodes?"""

from itertools import combinations
from random import Random

import networkx as nx

from wmprobe.graphqa.question import Edge, Graph, Problem
from wmprobe.graphqa.tasks import sampling
from wmprobe.graphqa.tasks.base import Deadline, PairTask, Solution, set_text, walk_text

NO_PATH = (
    r"\bno (?:(?:direct or indirect|such|valid|possible) )?(?:path|route|way)s?\b"
    r"|not (?:exist )?(?:a|any) (?:path|route)|path .{0,40}does not exist"
    r"|not (?:be )?reach|unreachable|not connected(?! directly| by an? (?:\w+ )?edge)|disconnected"
)


class Connectivity(PairTask):
    name = "connectivity"
    kind = "yes_no"
    goal = "Decide whether a path leads from one given node to the other."
    query = "Does a path lead from node {0} to node {1}?"
    cue = r"\bpath\b|\bconnected\b|\breach"
    affirms = (
        r"there (?:is|exists)(?: indeed)? (?:an?|at least one) (?:\w+ )?(?:path|route)"
        r"|(?:path|route) (?:does )?(?:exists?|leads)|(?:is|are)(?: \w+ly| indeed)? connected"
        r"|(?:is|are) reachable|can (?:be )?reach|reaches|(?:follow|found|find) (?:the|a) path"
        r"|same (?:connected )?component"
    )
    denies = NO_PATH + r"|(?:different|separate) (?:connected )?components|not in the same"

    def draw_graph(self, rng: Random, nodes: int) -> Graph:
        """Two to four pieces and no lone node, so that a missing name never answers it."""
        order = sampling.shuffled_nodes(rng, nodes)
        pieces = rng.randint(2, max(2, min(4, nodes // 5)))
        parts = sampling.split(rng, order, pieces, least=max(2, nodes // (2 * pieces)))
        forest = [edge for part in parts for edge in sampling.tree(rng, part)]
        edges = sampling.edge_count(rng, nodes, 1, 2.5)
        return sampling.filled(rng, nodes, forest, sampling.pairs_within(parts), edges)

    def draw_pairs(self, rng: Random, graph: Graph, *, yes: bool = True) -> list[Edge]:
        """Joined and separate pairs in turn, for as long as there are both."""
        pieces = nx.connected_components(graph.to_networkx())
        piece = {node: i for i, members in enumerate(pieces) for node in members}
        pairs = combinations(range(graph.nodes), 2)
        return sampling.in_turn(rng, {(u, v): (piece[u] == piece[v]) == yes for u, v in pairs})

    def solve(self, graph: nx.Graph, problem: Problem, deadline: Deadline) -> Solution:
        source, target = problem.arguments
        paths = nx.single_source_shortest_path(graph, source)
        return Solution(target in paths, tuple(paths.get(target, paths)))

    def explain(self, graph: nx.Graph, problem: Problem, solution: Solution) -> str:
        source, target = problem.arguments
        if solution.answer:
            return (
                f"Each step of {walk_text(solution.witness)} is a listed edge, so a path leads "
                f"from node {source} to node {target}."
            )
        return (
            f"Following edges from node {source} finds only {set_text(solution.witness)}. Node "
            f"{target} is not among them, so no path leads from node {source} to node {target}."
        )

"""Easier questions about two nodes, which one or two edges settle."""

from abc import abstractmethod
from itertools import combinations
from random import Random
from typing import ClassVar

import networkx as nx

from wmprobe.graphqa.question import Edge, Graph, Problem
from wmprobe.graphqa.tasks import sampling
from wmprobe.graphqa.tasks.base import Deadline, PairTask, Solution, set_text, walk_text


class NearTask(PairTask):
    """Is there a short path of some kind between two nodes?"""

    kind = "yes_no"
    arrows = "refused"
    found: ClassVar[str]
    lacking: ClassVar[str]
    """The conclusions of a worked solution."""

    @abstractmethod
    def path(self, graph: nx.Graph, source: int, target: int) -> tuple[int, ...]:
        """One that makes the answer Yes, or an empty one."""

    def draw_graph(self, rng: Random, nodes: int) -> Graph:
        return sampling.two_trees(rng, nodes)

    def draw_pairs(self, rng: Random, graph: Graph, *, yes: bool = True) -> list[Edge]:
        view, pairs = graph.to_networkx(), combinations(range(graph.nodes), 2)
        return sampling.in_turn(rng, {pair: bool(self.path(view, *pair)) == yes for pair in pairs})

    def solve(self, graph: nx.Graph, problem: Problem, deadline: Deadline) -> Solution:
        path = self.path(graph, *problem.arguments)
        return Solution(bool(path), path)

    def explain(self, graph: nx.Graph, problem: Problem, solution: Solution) -> str:
        if solution.answer:
            return f"The listed edges give {walk_text(solution.witness)}, so {self.found}."
        around = (f"Node {n} has the neighbours {set_text(graph[n])}" for n in problem.arguments)
        return f"{'. '.join(around)}. So {self.lacking}."


class Adjacent(NearTask):
    name = "edge"
    goal = "Decide whether the two given nodes share an edge."
    query = "Is there an edge between node {0} and node {1}?"
    cue = r"is there an edge\b"
    found, lacking = "there is an edge between them", "there is no edge between them"
    affirms = r"there (?:is|exists) an? (?:direct )?edge|are (?:adjacent|directly connected)"
    denies = r"\bno (?:direct |such )?edge|not (?:an? edge|adjacent|directly connected)"

    def path(self, graph: nx.Graph, source: int, target: int) -> tuple[int, ...]:
        return (source, target) if graph.has_edge(source, target) else ()


class CommonNeighbour(NearTask):
    name = "common_neighbour"
    goal = "Decide whether some third node shares an edge with each of the two given nodes."
    query = "Do node {0} and node {1} have a common neighbour?"
    cue = r"(?:have|share) (?:a|any) common neighbou?r"
    found, lacking = "they have a common neighbour", "they have no common neighbour"
    affirms = r"(?:have|share|is) (?:a|one|the) common neighbou?r"
    denies = r"\bno common neighbou?r|not (?:have|share) (?:a|any) (?:common )?neighbou?r"

    def path(self, graph: nx.Graph, source: int, target: int) -> tuple[int, ...]:
        between = sorted(nx.common_neighbors(graph, source, target))
        return (source, between[0], target) if between else ()


class TwoHops(NearTask):
    name = "two_hops"
    goal = "Decide whether a path of one or two edges joins the two given nodes."
    query = "Is there a path of at most two edges between node {0} and node {1}?"
    cue = r"(?:at most|within) (?:two|2) (?:edges|hops|steps)"
    found, lacking = "there is such a path", "there is no such path"
    affirms = rf"there (?:is|exists) (?:such a path|a path (?:of |with )?{cue})|are {cue}"
    denies = rf"\bno (?:such )?path|not (?:(?:a|any) path|{cue})"

    def path(self, graph: nx.Graph, source: int, target: int) -> tuple[int, ...]:
        return tuple(nx.single_source_shortest_path(graph, source, cutoff=2).get(target, ()))

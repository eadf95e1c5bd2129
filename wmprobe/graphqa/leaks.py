"""Whether demonstrations give the answer away, and what copying them would score."""

from collections.abc import Sequence
from functools import lru_cache
from math import nan

import networkx as nx

from wmprobe.arguments import checked
from wmprobe.graphqa.grading import is_right
from wmprobe.graphqa.question import Question
from wmprobe.graphqa.tasks import EASIER_TASKS, TASKS, find_solution


@checked
def leaks(query: Question, demonstrations: Sequence[Question]) -> bool:
    """Whether worked solutions on the query's own graph settle it without reading its edges.

    A task about the whole graph always counts as leaked by its own kind: leaving out one node
    seldom changes the answer.

    Args:
        query: The question asked.
        demonstrations: The solved questions shown before it.
    """
    shown = [d for d in demonstrations if d.graph_id == query.graph_id]
    if TASKS[query.task].takes_pair:
        return _settle_pair(query, shown)
    return any(_settles_whole(query, demonstration) for demonstration in shown)


@checked
def copy_score(query: Question, demonstrations: Sequence[Question]) -> float:
    """The chance of being right by repeating the answer of one demonstration, picked at random.

    An order that is copied loses the node that the query leaves out and, at its end, gains the
    one that the demonstration left out. NaN without demonstrations or without a truth.

    Args:
        query: The question asked.
        demonstrations: The solved questions shown before it.
    """
    if not demonstrations or query.truth is None:
        return nan
    return sum(_copy_is_right(query, shown) for shown in demonstrations) / len(demonstrations)


def _copy_is_right(query: Question, shown: Question) -> bool:
    answer = shown.truth
    if not {shown.task, query.task} <= TASKS.keys():
        return shown.task == query.task and answer == query.truth
    if answer is None or TASKS[shown.task].kind != TASKS[query.task].kind:
        return False
    if isinstance(answer, tuple):
        answer = tuple(node for node in (*answer, *shown.arguments) if node not in query.arguments)
    return is_right(query, answer)


@lru_cache(maxsize=4096)
def _joined(shown: Question) -> frozenset[int]:
    """The nodes that a worked solution shows to be connected."""
    solution = None if shown.task == "subgraph" else find_solution(shown)
    return frozenset(solution.witness if solution else ())


def _settles_whole(query: Question, shown: Question) -> bool:
    if shown.task == query.task:
        return shown.pattern == query.pattern
    if {shown.task, query.task} == {"cycle", "bipartite"}:
        if loop := _joined(shown):
            return loop.isdisjoint(query.arguments) and (
                query.task == "cycle" or len(loop) % 2 == 1
            )
        return shown.task == "cycle" and set(shown.arguments) <= set(query.arguments)
    if (query.task, shown.task) == ("hamilton", "connectivity"):
        return shown.truth is False and set(query.arguments).isdisjoint(shown.arguments)
    return False


def _settle_pair(query: Question, shown: Sequence[Question]) -> bool:
    ends = set(query.arguments)
    pieces = [_joined(d) for d in shown if d.task == "connectivity" and d.truth is False]
    if any(len(ends & piece) == 1 for piece in pieces):
        return True
    if query.task == "connectivity":
        links = nx.utils.UnionFind()
        for demonstration in shown:
            links.union(*_joined(demonstration))
        return len({links[node] for node in ends}) == 1
    if query.task in EASIER_TASKS:
        return any(ends == set(d.arguments) or (d.truth and ends <= _joined(d)) for d in shown)
    if query.task == "shortest":
        return any(d.task == "shortest" and ends <= _joined(d) for d in shown)
    return any(d.task == query.task and d.arguments == query.arguments for d in shown)

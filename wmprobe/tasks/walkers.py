"""Walkers: they follow listed edges, and do not search."""

from collections import Counter, defaultdict
from collections.abc import Callable

from wmprobe.graphs.source import Node
from wmprobe.tasks.definitions import EXACT, PathTask
from wmprobe.tasks.verdicts import CORRECT, PathReply, Query, Successors

_STEPS_OF_ANY_PATH = 32
"""How far a walker may wander where an answer can have any length."""

Choose = Callable[[list[Node], list[Node]], Node]
"""From a walk so far and the successors of its last node, the next node."""


def walker_score(
    query: Query, truth: Successors, *, avoid_dead_ends: bool, task: PathTask = EXACT
) -> float:
    """The chance of a right answer by random listed edges, then the target copied from the query.

    A walker that avoids dead ends never steps to a node with no listed edge out of it.
    """
    probabilities: dict[Node, float] = {query.source: 1.0}
    arrived = 0.0
    for step in range(query.length if task.counts_steps else _STEPS_OF_ANY_PATH):
        moved: dict[Node, float] = defaultdict(float)
        for here, probability in probabilities.items():
            if task.can_copy(query, step, here, truth):
                arrived += probability * (query.target in truth.get(here, ()))
                continue
            options = [v for v in truth.get(here, ()) if not avoid_dead_ends or truth.get(v)]
            for there in options:
                moved[there] += probability / len(options)
        probabilities = moved
    return arrived


def listings(truth: Successors) -> Counter[Node]:
    """How many edges each node stands in."""
    return Counter(node for u, onward in truth.items() for v in onward for node in (u, v))


def guided_walk(query: Query, truth: Successors, choose: Choose, task: PathTask) -> list[Node]:
    """A walk along listed edges that never turns back, then the target copied from the query."""
    walk = [query.source]
    for step in range(query.length if task.counts_steps else _STEPS_OF_ANY_PATH):
        if task.can_copy(query, step, walk[-1], truth) or not truth.get(walk[-1]):
            break
        walk.append(choose(walk, list(truth[walk[-1]])))
    return [*walk, query.target]


def arrives(query: Query, step: int, node: Node, truth: Successors, task: PathTask) -> bool:
    """Whether a walk that has ``node`` after ``step`` edges can end with one more."""
    return query.target in truth.get(node, ()) and task.can_copy(query, step, node, truth)


def greedy_walk(
    query: Query, truth: Successors, *, task: PathTask = EXACT, listed: Counter[Node] | None = None
) -> list[Node]:
    """At each step it looks one edge ahead for the target, avoids dead ends and revisits, and
    prefers the nodes that are listed most often."""
    counts = listings(truth) if listed is None else listed

    def choose(walk: list[Node], options: list[Node]) -> Node:
        def merit(node: Node) -> tuple[bool, bool, bool, int]:
            ends, new = arrives(query, len(walk), node, truth, task), node not in walk
            return ends, bool(truth.get(node)), new and node != query.target, counts[node]

        return max(options, key=merit)

    return guided_walk(query, truth, choose, task)


def greedy_walker_solves(
    query: Query, truth: Successors, *, task: PathTask = EXACT, listed: Counter[Node] | None = None
) -> bool:
    """A query that has a path, and that this walker fails, is *hard*."""
    walk = greedy_walk(query, truth, task=task, listed=listed)
    return task.judge(query, PathReply.of(walk), truth) == CORRECT


def lookahead(query: Query, truth: Successors, *, task: PathTask = EXACT) -> int:
    """How many steps ahead a search from the source must see to make every choice surely.

    At a fork, that is the lesser of the steps left and one more than the longest walk down a wrong
    branch, since seeing either the target or every dead end settles it. It is 0 with no fork. After
    Saparov et al., "Transformers Struggle to Learn to Search".
    """
    right, needed = task.right_nodes(query, truth), 0
    reached = right[0]
    for step in range(query.length):
        onward = {v for u in reached for v in truth.get(u, ())}
        reached = onward & right[step + 1]
        wrong, depth = onward - reached, 0
        while wrong and depth < query.length - step:
            wrong, depth = {v for u in wrong for v in truth.get(u, ())}, depth + 1
        needed = max(needed, min(depth + bool(depth), query.length - step))
    return needed

"""How often answers would follow the context, or the training graph, by chance.

A blind walk along listed edges is often right in the context. In a dense graph, almost any guess is
often a walk of the graph. Neither shows where a model takes the graph from.
"""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from wmprobe.graphs.source import Node
from wmprobe.tasks.definitions import PathTask
from wmprobe.tasks.rules import is_answer
from wmprobe.tasks.verdicts import Query, Successors
from wmprobe.tasks.walkers import arrives, guided_walk

_TRIES, _GUESSERS = 8, 4
CONTEXT, GRAPH = 0, 1


def guessed(
    task: PathTask,
    queries: Sequence[Query],
    contexts: Sequence[Successors],
    graphs: Sequence[Successors],
    seed: int,
) -> np.ndarray:
    """``[guesser, 2]``: the share of each guesser's answers that are right in the context, and on
    the graph. The first guesser is the blind walker in the context."""
    rng, right = Random(seed), np.zeros((_GUESSERS, 2))
    for query, *truths in zip(queries, contexts, graphs, strict=True):
        asked = [task.measured(query, truth) for truth in truths]
        for _ in range(_TRIES):
            right += [
                [is_answer(q, walk, truth, task) for q, truth in zip(asked, truths, strict=True)]
                for walk in _guesses(task, query, *truths, rng=rng)
            ]
    return right / max(1, _TRIES * len(queries))


def blind_on_graph(
    task: PathTask, queries: Sequence[Query], graphs: Sequence[Successors], seed: int
) -> np.ndarray:
    """For each query, how often random edges of the graph, then the target, answer it."""
    rng, right = Random(seed), np.zeros(len(queries))
    for row, (query, graph) in enumerate(zip(queries, graphs, strict=True)):
        for _ in range(_TRIES):
            walk = guided_walk(query, graph, lambda _, options: rng.choice(options), task)
            right[row] += is_answer(query, walk, graph, task)
    return right / _TRIES


def _guesses(
    task: PathTask, query: Query, context: Successors, graph: Successors, *, rng: Random
) -> Iterator[list[Node]]:
    def blindly(walk: list[Node], options: list[Node]) -> Node:
        return rng.choice(options)

    def one_ahead(walk: list[Node], options: list[Node]) -> Node:
        ends = [node for node in options if arrives(query, len(walk), node, context, task)]
        return rng.choice(ends or [node for node in options if node in context] or options)

    yield guided_walk(query, context, blindly, task)
    yield guided_walk(query, context, one_ahead, task)
    yield guided_walk(query, graph, blindly, task)
    listed = [node for u in context for v in context[u] for node in (u, v)] or [query.source]
    yield [query.source, *rng.choices(listed, k=query.length - 1), query.target]


def by_chance(shares: np.ndarray, source: int, other: np.ndarray) -> np.ndarray:
    """For each answer, the chance that a guess in its place would follow ``source``. ``other`` says
    which answers follow the other source, and are left as they are: a model that recalls half of
    its answers can read only the rest.

    For the context the guesser is the blind walker, since one that looks ahead does read. For the
    graph it is the best.
    """
    rates = shares[:, source] / np.maximum(1 - shares[:, 1 - source], 1e-9)
    return ~other * min(1.0, rates[0] if source == CONTEXT else rates.max())

"""Queries about one graph, with matched sets of demonstrations, and what a model makes of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from random import Random
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from wmprobe.activity import counted
from wmprobe.graphqa.benchmarks import BENCHMARK_TASKS, EASY_NODES
from wmprobe.graphqa.question import Graph, Problem, Question, answer_text
from wmprobe.graphqa.tasks import pose, sampling

OTHER_GRAPH, SAME_GRAPH, OTHER_TASK = "other_graph", "same_graph", "other_task"
SHOTS = 4
_MOST_OF_AN_ANSWER = 4

Shown = tuple[Question, Sequence[Question]]
"""A query and the demonstrations before it."""


class Readings(NamedTuple):
    """The log-odds of Yes, and the last token's stream after each layer: ``[prompt]`` and
    ``[prompt, layer, d_model]``."""

    log_odds: np.ndarray
    states: np.ndarray


class Reader(Protocol):
    """A model that answers yes-or-no questions."""

    def read(self, prompts: Sequence[Shown], updates: np.ndarray | None = None) -> Readings:
        """``updates``, ``[prompt, d_model]``, are added to the stream after the last layer."""


@dataclass(frozen=True)
class Family:
    """Tasks about pairs of nodes. ``questions`` lists those of one task on a graph, and an
    episode's graph has enough of them for ``fewest`` queries of each answer."""

    tasks: Sequence[str]
    draw_graph: Callable[[Random], Graph]
    questions: Callable[[Graph, str], list[Question]]
    fewest: int = 3


@dataclass(frozen=True)
class Episode:
    """Queries of one task on one graph, half of them Yes, and demonstrations by kind.

    The kinds state the same answers in the same order, and each two of them are a Yes and a No.
    ``other_task`` is about the same graphs as ``other_graph``. No demonstration on the queries'
    graph asks about a query's pair.
    """

    number: int
    queries: Sequence[Question]
    demonstrations: Mapping[str, Sequence[Question]]

    def rows(self) -> pd.DataFrame:
        """What tells its queries apart in a table."""
        return pd.DataFrame(
            {
                "episode": self.number,
                "task": query.task,
                "query": place,
                "truth": answer_text(query.truth),
            }
            for place, query in enumerate(self.queries)
        )


def _in_words(graph: Graph, task: str) -> list[Question]:
    """Each pair once, and about half of them against the order in which edges are written."""
    pairs = ((u, v) if (u + v) % 2 else (v, u) for v in range(graph.nodes) for u in range(v))
    return [pose(Problem(task, graph, pair)) for pair in pairs]


EASY = Family(
    BENCHMARK_TASKS["easy"], lambda rng: sampling.two_trees(rng, rng.choice(EASY_NODES)), _in_words
)


def draw_episode(family: Family, number: int, *, seed: int) -> Episode:
    """The tasks take turns. An episode does not depend on which others are drawn."""
    rng = Random(repr((seed, "episode", number)))
    task = family.tasks[number % len(family.tasks)]
    other = rng.choice([name for name in family.tasks if name != task])
    answers = list(chain.from_iterable(rng.sample([False, True], 2) for _ in range(SHOTS // 2)))

    def draw(tasks: Sequence[str], least: int) -> list[list[list[Question]]]:
        """A graph's questions by task and answer, in random order."""
        while True:
            graph = family.draw_graph(rng)
            asked = (family.questions(graph, name) for name in tasks)
            shuffled = [rng.sample(own, len(own)) for own in asked]
            split = [[[q for q in own if q.truth == yes] for yes in (0, 1)] for own in shuffled]
            if min(len(side) for own in split for side in own) >= least:
                return split

    (own,) = draw([task], SHOTS // 2 + family.fewest)
    same = [own[answer].pop() for answer in answers]
    count = min(_MOST_OF_AN_ANSWER, *map(len, own))
    apart = [[side[answer][0] for side in draw([task, other], 1)] for answer in answers]
    kinds = dict(zip((OTHER_GRAPH, OTHER_TASK), zip(*apart, strict=True), strict=True))
    return Episode(number, own[True][:count] + own[False][:count], kinds | {SAME_GRAPH: same})


def ask_episodes(reader: Reader, episodes: Sequence[Episode]) -> pd.DataFrame:
    """A row for each query after no demonstrations, after two and four on other graphs, and after
    four of each other kind.

    ``copy`` is the chance of being right by repeating the answer of a demonstration that shares
    most nodes with the query.
    """
    conditions = [(OTHER_GRAPH, shots) for shots in range(0, SHOTS + 1, 2)]
    conditions += [(SAME_GRAPH, SHOTS), (OTHER_TASK, SHOTS)]
    tables = []
    for episode in counted(episodes, "episode"):
        rows = episode.rows().assign(edges=len(episode.queries[0].graph.edges))
        for kind, shots in conditions:
            shown = episode.demonstrations[kind][:shots]
            tables.append(
                rows.assign(
                    demonstrations=kind,
                    shots=shots,
                    log_odds=reader.read([(query, shown) for query in episode.queries]).log_odds,
                    copy=[_nearest_copy(query, shown) for query in episode.queries],
                )
            )
    return pd.concat(tables, ignore_index=True)


def _nearest_copy(query: Question, shown: Sequence[Question]) -> float:
    if not shown:
        return 0.5
    shared = np.array([len({*query.arguments} & {*other.arguments}) for other in shown])
    right = np.array([other.truth == query.truth for other in shown])
    return float(right[shared == shared.max()].mean())

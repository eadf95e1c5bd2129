"""Five yes-or-no tasks on small directed graphs, and exact inference of which one is asked.

Every graph has six nodes and six edges, so counting edges says nothing. A question is a graph, a
task and an ordered pair of nodes, drawn so that Yes and No are equally likely.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from random import Random

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphqa.episodes import Family
from wmprobe.graphqa.question import Graph, Problem, Question

NODES, EDGES = 6, 6
PAIRS = np.array(list(permutations(range(NODES), 2)))
"""Every ordered pair of different nodes. Edges and queries are indices into it."""
NUMBERS: dict[tuple[int, ...], int] = {tuple(p): i for i, p in enumerate(PAIRS.tolist())}
SKILLS = ("edge", "reversed_edge", "two_steps", "common_successor", "reachable")
"""The tasks. For a pair (u, v): an edge from u to v; one from v to u; a path of two edges from u
to v; a node to which both point; any path from u to v."""
_FEWEST_OF_AN_ANSWER = 4
_HELD_OUT = 8
"""One graph in so many is never trained on."""


@dataclass(frozen=True)
class Graphs:
    """``edges`` is ``[graph, edge]``, and ``truths`` is ``[graph, task, pair]``."""

    edges: np.ndarray
    truths: np.ndarray

    def __len__(self) -> int:
        return len(self.edges)


def pair_numbers(problem: Problem) -> list[int]:
    """A question's edges, and then its pair, as indices into :data:`PAIRS`."""
    pairs = [*problem.graph.edges, problem.arguments]
    if not (problem.graph.directed and len(pairs) == EDGES + 1 and set(pairs) <= NUMBERS.keys()):
        raise UserError(
            f"This takes a question about two nodes of a directed graph with the nodes 0 to "
            f"{NODES - 1}, {EDGES} edges and no loop."
        )
    return [NUMBERS[pair] for pair in pairs]


def solve_all(edges: np.ndarray) -> np.ndarray:
    """Every task's answer for every pair, ``[graph, task, pair]``."""
    joined = np.zeros((len(edges), NODES, NODES), dtype=bool)
    joined[np.arange(len(edges))[:, None], PAIRS[edges, 0], PAIRS[edges, 1]] = True
    backward, reach = joined.transpose(0, 2, 1), joined
    for _ in range(NODES.bit_length()):
        reach = reach | reach @ reach
    answers = np.stack([joined, backward, joined @ joined, joined @ backward, reach], axis=1)
    return answers[:, :, PAIRS[:, 0], PAIRS[:, 1]]


def draw_graphs(rng: np.random.Generator, count: int, *, held_out: bool) -> Graphs:
    """Random graphs on which every task has at least four pairs of each answer.

    Whether a graph is held out depends on its set of edges alone, whatever the seed.
    """
    kept = np.empty((0, EDGES), dtype=int)
    while len(kept) < count:
        edges = rng.random((4 * count, len(PAIRS))).argsort(axis=1)[:, :EDGES]
        scrambled = (1 << edges).sum(axis=1) * 2654435761 >> 20
        edges = edges[(scrambled % _HELD_OUT == 0) == held_out]
        yes = solve_all(edges).sum(axis=2)
        rarer = np.minimum(yes, len(PAIRS) - yes).min(axis=1)
        kept = np.concatenate([kept, edges[rarer >= _FEWEST_OF_AN_ANSWER]])
    return Graphs(kept[:count], solve_all(kept[:count]))


def pair_probabilities(truths: np.ndarray) -> np.ndarray:
    """How likely each pair is to be asked about, for ``truths`` ``[..., pair]``."""
    yes = truths.sum(axis=-1, keepdims=True)
    return 0.5 / np.where(truths, yes, truths.shape[-1] - yes)


def draw_pairs(rng: np.random.Generator, truths: np.ndarray, count: int) -> np.ndarray:
    """``[..., count]`` independent pairs, for ``truths`` ``[..., pair]``."""
    bounds = pair_probabilities(truths).cumsum(axis=-1)[..., None, :-1]
    return (bounds < rng.random((*truths.shape[:-1], count, 1))).sum(axis=-1)


def log_likelihoods(truths: np.ndarray, pairs: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Of solved questions under each task, ``[..., task]``, for ``truths`` ``[..., task, pair]``.

    A task that gives another answer is ruled out. The choice of the pair is evidence too, since a
    task's rarer answer is asked about more often than its share of the pairs.
    """
    at = pairs[..., None, None]
    fits = np.take_along_axis(truths, at, axis=-1)[..., 0] == answers[..., None]
    drawn = np.take_along_axis(pair_probabilities(truths), at, axis=-1)[..., 0]
    return np.where(fits, np.log(drawn), -np.inf)


def ideal_yes(evidence: np.ndarray, truths: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The exact probability of Yes for ``pairs`` ``[..., query]`` of graphs with ``truths``
    ``[..., task, pair]``, after ``evidence``: summed :func:`log_likelihoods`, ``[..., task]``."""
    at = pairs[..., None, :]
    weights = np.exp(evidence)[..., None] * np.take_along_axis(pair_probabilities(truths), at, -1)
    return (weights * np.take_along_axis(truths, at, -1)).sum(axis=-2) / weights.sum(axis=-2)


def _draw_graph(rng: Random) -> Graph:
    drawn = draw_graphs(np.random.default_rng(rng.getrandbits(64)), 1, held_out=True)
    return Graph(NODES, tuple(map(tuple, PAIRS[drawn.edges[0]].tolist())), directed=True)


@lru_cache(maxsize=64)
def truths_of(graph: Graph) -> np.ndarray:
    """``[task, pair]``."""
    return solve_all(np.array([[NUMBERS[edge] for edge in graph.edges]]))[0]


def _questions(graph: Graph, task: str) -> list[Question]:
    answers = truths_of(graph)[SKILLS.index(task)].tolist()
    return [
        Question(task, graph, pair, id="", instruction="", text="", edge_spans=(), truth=truth)
        for pair, truth in zip(NUMBERS, answers, strict=True)
    ]


HELD_OUT = Family(SKILLS, _draw_graph, _questions, fewest=2)
"""The tasks, on graphs that training never shows."""

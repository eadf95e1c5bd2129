"""What can be answered with no model and no search. A model's accuracy means little below this.

Each rule takes one walk, and sees one edge ahead. ``either`` tries them all, keeps a walk that its
edges bear out, and otherwise says that there is no path.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from math import log1p
from operator import mul
from random import Random
from typing import Any

import numpy as np
from scipy.optimize import minimize

from wmprobe.graphs.source import Edge, Node
from wmprobe.tasks.definitions import PathTask
from wmprobe.tasks.verdicts import Query, Successors, successors
from wmprobe.tasks.walkers import arrives, greedy_walk, guided_walk, listings

RULES = ("forward", "backward", "tails", "fitted_forward", "fitted_backward", "either")
OTHERS = ("lucky", "contrary")
_FEATURES, _STAGES = 12, 3
"""The fitted policy has weights of its own for two, three, and more steps left."""
_MOST_OPTIONS = 16
"""Of one step, in fitting: a hub has hundreds."""
_LUCKY_TRIES = 8


@dataclass(frozen=True, eq=False)
class Known:
    """The edges that a rule may follow, and the ends of training answers that it may look up."""

    edges: Sequence[Edge]
    tails: Set[tuple[Node, Node, int]] = frozenset()
    """Each as a node, the destination, and the steps left; 0 where the task counts none."""

    @cached_property
    def onward(self) -> Successors:
        return {u: dict.fromkeys(near) for u, near in successors(self.edges).items()}

    @cached_property
    def listed(self) -> Counter[Node]:
        return listings(self.onward)

    @cached_property
    def backward(self) -> "Known":
        return Known([(v, u) for u, v in self.edges])


@dataclass(frozen=True)
class _Heading:
    """A query and its edges, as a walker from one end sees them."""

    query: Query
    known: Known
    task: PathTask
    back: bool

    @classmethod
    def both(cls, query: Query, known: Known, task: PathTask) -> tuple["_Heading", "_Heading"]:
        turned = query._replace(source=query.target, target=query.source)
        return cls(query, known, task, False), cls(turned, known.backward, task, True)

    def promise(self, step: int, node: Node) -> tuple[bool, bool, bool]:
        """Whether the walk can end from ``node``, one in training did, and it is no dead end."""
        query, onward = self.query, self.known.onward
        left = query.length - step if self.task.counts_steps else 0
        shown = (node, query.target, left) in self.known.tails
        return arrives(query, step, node, onward, self.task), shown, node in onward

    def features(self, walk: Sequence[Node], node: Node) -> list[float]:
        onward = self.known.onward.get(node, ())
        out, into = len(onward), self.known.listed[node] - len(onward)
        ends = (node == self.query.target, self.query.target in onward)
        turns = (node in walk, walk[-1] in onward)
        degrees = (out == 1, into == 1, log1p(out), log1p(into))
        return [*self.promise(len(walk), node), *ends, *turns, *degrees, log1p(out) * log1p(into)]

    def stage(self, walk: Sequence[Node]) -> int:
        return min(max(self.query.length - len(walk) - 1, 0), _STAGES - 1)

    def greedy(self) -> list[Node]:
        walk = greedy_walk(self.query, self.known.onward, task=self.task, listed=self.known.listed)
        return walk[::-1] if self.back else walk

    def best(self, merit: Callable[[list[Node], Node], Any]) -> list[Node]:
        def choose(walk: list[Node], options: list[Node]) -> Node:
            return max(options, key=lambda node: merit(walk, node)) if options[1:] else options[0]

        walk = guided_walk(self.query, self.known.onward, choose, self.task)
        return walk[::-1] if self.back else walk

    def by_tails(self) -> list[Node]:
        listed = self.known.listed
        return self.best(lambda w, v: (*self.promise(len(w), v), v not in w, listed[v]))

    def by_weights(self, weights: np.ndarray) -> list[Node]:
        own = weights[int(self.back)].tolist()
        return self.best(lambda w, v: sum(map(mul, own[self.stage(w)], self.features(w, v))))

    def contrarily(self) -> list[Node]:
        listed = self.known.listed
        return self.best(lambda w, v: (*self.promise(len(w), v), -listed[v]))

    def by_luck(self, luck: Random) -> list[Node]:
        return self.best(lambda w, v: (*self.promise(len(w), v), luck.random()))


@dataclass(frozen=True, eq=False)
class Rules:
    """The rules for one task. :meth:`fitted` gives the two fitted ones their weights."""

    task: PathTask
    weights: np.ndarray = field(default_factory=lambda: np.zeros((2, _STAGES, _FEATURES)))

    def fitted(self, examples: Iterable[tuple[Query, Known]], *, seed: int = 0) -> "Rules":
        """With the one-hop policy, from each end, that most often keeps a right answer possible."""
        rng = np.random.default_rng(seed)
        forks: dict[tuple[int, int], list[list[list[float]]]] = {}
        for query, known in examples:
            for heading in _Heading.both(query, known, self.task):
                for stage, options in _forks(heading, rng):
                    forks.setdefault((int(heading.back), stage), []).append(options)
        weights = np.zeros_like(self.weights)
        for place, found in forks.items():
            weights[place] = _conditional_logit(found)
        return replace(self, weights=weights)

    def walks(self, query: Query, known: Known) -> Iterator[list[Node]]:
        """The answer of each rule but ``either``, in the order of :data:`RULES`."""
        forward, backward = _Heading.both(query, known, self.task)
        yield forward.greedy()
        yield backward.greedy()
        yield forward.by_tails()
        yield forward.by_weights(self.weights)
        yield backward.by_weights(self.weights)

    def scores(self, query: Query, known: Known, truth: Successors) -> list[bool]:
        """Whether each of :data:`RULES` answers a query that has a path."""
        walks = list(self.walks(query, known))
        kept = next((w for w in walks if is_answer(query, w, known.onward, self.task)), [])
        return [is_answer(query, walk, truth, self.task) for walk in (*walks, kept)]

    def is_hard(self, query: Query, known: Known, truth: Successors) -> bool:
        """Whether a search of the known edges answers the query, and every rule fails it."""
        if any(is_answer(query, walk, truth, self.task) for walk in self.walks(query, known)):
            return False
        return self.task.solvable(query, known.onward) and (
            not self.task.counts_steps or self.task.measured(query, known.onward) == query
        )

    def others(self, query: Query, known: Known, truth: Successors, rng: Random) -> list[float]:
        """How often each of :data:`OTHERS` answers a query that has a path.

        The hard queries are those on which the rules' habits fall badly, so a rule with other
        habits answers many. Both try a walk from each end: ``lucky`` breaks its ties at random, and
        ``contrary`` prefers the nodes that are listed least.
        """
        headings = _Heading.both(query, known, self.task)

        def right(walk: Callable[[_Heading], list[Node]]) -> bool:
            return any(is_answer(query, walk(heading), truth, self.task) for heading in headings)

        lucky = sum(right(lambda heading: heading.by_luck(rng)) for _ in range(_LUCKY_TRIES))
        return [lucky / _LUCKY_TRIES, right(_Heading.contrarily)]


def is_answer(query: Query, walk: Sequence[Node], truth: Successors, task: PathTask) -> bool:
    """Whether a walk between the query's ends is right, where ``length`` is as in ``truth``."""
    fits = len(walk) == query.length + 1 if task.counts_steps else bool(walk)
    return fits and all(v in truth.get(u, ()) for u, v in pairwise(walk))


def _forks(heading: _Heading, rng: np.random.Generator) -> Iterator[tuple[int, list[list[float]]]]:
    """Along one right answer, each step that could go wrong: its stage, and for each option
    whether it is right, then its features."""
    query, onward, task = heading.query, heading.known.onward, heading.task
    right, walk = task.right_nodes(query, onward), [query.source]
    for step in range(min(query.length, len(right)) - 1 if right[0] else 0):
        if task.can_copy(query, step, walk[-1], onward):
            return
        options = list(onward[walk[-1]])
        options = [options[index] for index in rng.permutation(len(options))]
        rows = [[v in right[step + 1], *heading.features(walk, v)] for v in options[:_MOST_OPTIONS]]
        if len({row[0] for row in rows}) > 1:
            yield heading.stage(walk), rows
        walk.append(next(v for v in options if v in right[step + 1]))


def _conditional_logit(forks: Sequence[Sequence[Sequence[float]]]) -> np.ndarray:
    """The weights under which a softmax over each fork's options puts most on the right ones."""
    rows = np.array([option for fork in forks for option in fork], dtype=float)
    right, features = rows[:, 0], rows[:, 1:]
    fork = np.repeat(np.arange(len(forks)), [len(options) for options in forks])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(np.clip(features @ weights, -50, 50))
        every, good = np.bincount(fork, odds), np.bincount(fork, odds * right)
        slope = features.T @ (odds / every[fork] - odds * right / good[fork])
        return np.log(every / good).sum() + 0.05 * weights @ weights, slope + 0.1 * weights

    return minimize(loss, np.zeros(_FEATURES), jac=True, method="L-BFGS-B").x

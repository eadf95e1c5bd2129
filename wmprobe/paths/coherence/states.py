"""The task as an automaton: answers begun, the moves that are legal after them, and who predicts.

Nodes go by their tokens here, so that nothing depends on the order of a set of names.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from wmprobe.arguments import checked
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.subject import Subject
from wmprobe.tasks.answers import truths
from wmprobe.tasks.prompts import PathPrompt


@dataclass(frozen=True, eq=False)
class Arcs:
    """A graph or a context."""

    successors: Mapping[int, frozenset[int]]

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for source, targets in sorted(self.successors.items()):
            for target in targets:
                found.setdefault(target, []).append(source)
        return found


class Goal:
    """A destination within a graph or a context. Prefixes are compared only under one goal."""

    def __init__(self, prompt: PathPrompt, arcs: Arcs, *, d_vocab: int, n_ctx: int) -> None:
        self.prompt, self.arcs, self.d_vocab, self._n_ctx = prompt, arcs, d_vocab, n_ctx
        self.target, self.end = prompt.names[prompt.query.target], prompt.format.end
        self._arriving = [frozenset([self.target])]
        self._nearer = set(self._arriving[0])
        self._openings: dict[tuple[int, int], list[int]] = {}

    def arriving(self, left: int) -> frozenset[int]:
        """The nodes from which a right answer has exactly ``left`` steps to go. Where the query
        states no length, those at that distance."""
        into = self.arcs.predecessors
        while len(self._arriving) <= left:
            nodes = frozenset(u for v in self._arriving[-1] for u in into.get(v, ()))
            self._arriving.append(nodes if self.prompt.task.states_length else nodes - self._nearer)
            self._nearer |= nodes
        return self._arriving[left]

    @cached_property
    def distances(self) -> dict[int, int]:
        """To the target, from each node that reaches it. For tasks that state no length."""
        found: dict[int, int] = {}
        for left in range(len(self.arcs.successors) + 1):
            found |= dict.fromkeys(self.arriving(left), left)
        return found

    def moves(self, node: int, left: int) -> frozenset[int]:
        """The legal next tokens at a node with ``left`` steps to go."""
        onward = self.arcs.successors.get(node, frozenset())
        ending = frozenset([self.end] if node == self.target else [])
        if not self.prompt.task.counts_steps:
            return ending | {there for there in onward if there in self.distances}
        if node not in self.arriving(left):
            return frozenset()
        return onward & self.arriving(left - 1) if left else ending

    def opening(self, source: int, length: int) -> list[int]:
        """The prompt of a query from ``source``, and its answer's first node."""
        if (source, length) not in self._openings:
            node = self.prompt.node(source)
            query = self.prompt.query._replace(source=node, length=length)
            self._openings[source, length] = replace(self.prompt, query=query).after([node])
        return self._openings[source, length]

    @cached_property
    def longest(self) -> int:
        """The nodes of an answer that the model's window can hold."""
        return (self._n_ctx - len(self.prompt.tokens)) // (1 + len(self.prompt.separator))


@dataclass(frozen=True)
class Prefix:
    """A query from ``walk[0]`` to the goal, and the tokens of its answer so far."""

    goal: Goal
    length: int
    walk: tuple[int, ...]

    @property
    def left(self) -> int:
        """Steps to go: 0 when only the end is due. Where any path will do, the fewest."""
        if not self.goal.prompt.task.counts_steps:
            return self.goal.distances.get(self.walk[-1], -1)
        return self.length + 1 - len(self.walk)

    @property
    def room(self) -> int:
        """How many more nodes are worth following."""
        spare = 0 if self.goal.prompt.task.counts_steps else 2
        return min(self.left + spare, self.goal.longest - len(self.walk))

    @property
    def tokens(self) -> tuple[int, ...]:
        later = (token for node in self.walk[1:] for token in (node, *self.goal.prompt.separator))
        return (*self.goal.opening(self.walk[0], self.length), *later)

    @property
    def legal(self) -> frozenset[int]:
        """The tokens after which the answer can still be right.

        Under one goal and with equal steps left, two prefixes with the same legal tokens have the
        same legal suffixes, since a move decides all that follows: they are in one state.
        """
        for step, token in enumerate(self.walk[1:]):
            left = self.length - step if self.goal.prompt.task.counts_steps else 0
            if left < 0 or token not in self.goal.moves(self.walk[step], left):
                return frozenset()
        return self.goal.moves(self.walk[-1], self.left) if self.left >= 0 else frozenset()

    def then(self, *tokens: int) -> "Prefix":
        return Prefix(self.goal, self.length, (*self.walk, *tokens))


Predictor = Callable[[Sequence[Prefix]], np.ndarray]
"""Next-token probabilities, ``[prefix, d_vocab]``."""


@checked
def exact_solver(prefixes: Sequence[Any]) -> np.ndarray:
    """The ``predictor`` for ``coherence`` that passes every test: it knows the graph.

    Args:
        prefixes: Answers begun, as ``coherence`` hands them to a predictor.

    Returns:
        Next-token probabilities, ``[prefix, d_vocab]``, spread evenly over the legal moves.
    """
    table = np.zeros((len(prefixes), prefixes[0].goal.d_vocab))
    for row, prefix in zip(table, prefixes, strict=True):
        if legal := list(prefix.legal):
            row[legal] = 1 / len(legal)
    return table


def predictor_of(ckpt: Subject) -> Predictor:
    """Where tokens stand between an answer's nodes, the model chooses between its end and those
    first, and the next node after them. Both choices go into one distribution."""
    runner = ckpt.runner

    @torch.no_grad()
    def predict(prefixes: Sequence[Prefix]) -> np.ndarray:
        # In order, so that prompts with one beginning are neighbours, which is read only once.
        asked = [prefix.tokens for prefix in prefixes]
        distinct = {tokens: row for row, tokens in enumerate(sorted(set(asked)))}
        index = [distinct[tokens] for tokens in asked]
        table = np.empty((len(distinct), runner.shape.d_vocab), dtype=np.float32)
        goal = prefixes[0].goal
        for rows, tokens in equal_lengths(list(distinct)):
            logits = runner(tokens, start=tokens.shape[1] - 1 - len(goal.prompt.separator))
            probabilities = logits.float().softmax(dim=-1).cpu().numpy()
            table[rows] = probabilities[:, -1]
            if goal.prompt.separator:
                ending = probabilities[:, 0, goal.end]
                table[rows] *= 1 - ending[:, None]
                table[rows, goal.end] = ending
        return table[index]

    return predict


def openings(ckpt: Subject, prompts: Sequence[PathPrompt]) -> Iterator[Prefix]:
    """For each prompt, the answer that has said its source and no more."""
    whole: dict[int, Arcs] = {}
    shape = ckpt.runner.shape
    for prompt, truth in zip(prompts, truths(prompts, ckpt.graphs), strict=True):
        names, query = prompt.names, prompt.query
        if prompt.context is not None or query.graph not in whole:
            listed = {names[u]: frozenset(names[v] for v in truth[u]) for u in truth}
            whole[query.graph] = Arcs(listed)
        goal = Goal(prompt, whole[query.graph], d_vocab=shape.d_vocab, n_ctx=shape.n_ctx)
        yield Prefix(goal, query.length, (names[query.source],))

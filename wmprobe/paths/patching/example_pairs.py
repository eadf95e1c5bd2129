"""Pairs for a subject whose prompts are the user's own lines. Both sides stay valid examples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge, Node
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.subject import Subject
from wmprobe.paths.patching.pairs import CHANGES, Change, Pair
from wmprobe.tasks.formats.base import arcs_of
from wmprobe.tasks.likeness import Likeness
from wmprobe.tasks.prompts import PathPrompt

_PROMPTS_BEFORE_GIVING_UP, _CONTROLS_TRIED = 64, 200
_LEAST_ANSWERED = 0.25
"""A kind of change after which the model answers fewer is taken to break a rule of its examples."""


def example_pairs(
    subject: Subject, prompts: Sequence[PathPrompt], pairs: int, end: int, seed: int, *, aimed: bool
) -> list[Pair]:
    """By the smallest kind of change that gives valid examples which the model answers.

    ``end`` is 0 to change an edge's source, and 1 its target. Pairs that are ``aimed`` at given
    queries are kept whatever the model answers, and a query gives as many as it can.
    """
    assert subject.task_data.examples is not None
    like, tried, answered = subject.task_data.examples.likeness, 0, 0
    for change in CHANGES:
        maker = _Maker(subject, like, end, np.random.default_rng(seed))
        made = maker.pairs(prompts, change, each=pairs if aimed else 1)
        found = list(islice(made, pairs if aimed else 2 * pairs))
        kept = found if aimed else _answered(subject, found)
        if kept and len(kept) >= _LEAST_ANSWERED * len(found):
            share = None if aimed else len(kept) / len(found)
            return [replace(pair, change=change, answered=share) for pair in kept[:pairs]]
        tried, answered = tried + len(found), answered + len(kept)
    if tried:
        raise NotApplicableError(
            f"The model takes the right step on both sides of only {answered} of {tried} pairs of "
            "prompts, so a difference between them would not show how it finds its way."
        )
    raise NotApplicableError(
        "No query has an inner step whose one right next node can be changed, in such a way that "
        "the prompt stays like your examples."
    )


@torch.no_grad()
def _answered(subject: Subject, pairs: Sequence[Pair]) -> list[Pair]:
    sides = [pair.tokens(prompt) for pair in pairs for prompt in (pair.clean, pair.corrupted)]
    said = np.zeros(len(sides), dtype=np.int64)
    for rows, tokens in equal_lengths(sides):
        said[rows] = subject.runner(tokens, start=-1)[:, 0].argmax(dim=-1).cpu().numpy()
    both = zip(pairs, said.reshape(-1, 2).tolist(), strict=True)
    return [pair for pair, own in both if tuple(own) == pair.answers]


class _Step(NamedTuple):
    """A place on a right answer at which one next node is right."""

    clean: PathPrompt
    walk: list[Node]
    size: int

    @property
    def edges(self) -> list[Edge]:
        return list(self.clean.context or ())

    @property
    def walked(self) -> list[Node]:
        return self.walk[: self.size]

    @property
    def right(self) -> Node:
        return self.walk[self.size]


class _Maker(NamedTuple):
    subject: Subject
    like: Likeness
    end: int
    rng: np.random.Generator

    def pairs(self, prompts: Sequence[PathPrompt], change: Change, *, each: int) -> Iterator[Pair]:
        corrupt = self._other_lines() if change == "other line" else self._changed(change)
        any_found = False
        for tried, prompt in enumerate(self._shuffled(prompts)):
            if tried == _PROMPTS_BEFORE_GIVING_UP and not any_found:
                return
            made = (pair for step in self._steps(prompt) for pair in corrupt(step))
            for pair in islice(made, each):
                any_found = True
                yield pair

    def _shuffled(self, items: Sequence[Any]) -> list[Any]:
        return [items[index] for index in self.rng.permutation(len(items))]

    def _steps(self, prompt: PathPrompt) -> Iterator[_Step]:
        walk = self.subject.paths.walk(prompt.query, prompt.truth, self.rng) or []
        for size in self._shuffled(range(1, len(walk) - 1)):
            step = _Step(prompt, walk, size)
            # The roles go by an edge's written order, and the last edge has no closer of its own.
            if self._next(step, prompt) == {step.right} and self._needed(step) in step.edges[:-1]:
                yield step

    def _needed(self, step: _Step) -> Edge:
        """The edge into the right node, or the one out of it."""
        first = step.size - self.end
        return step.walk[first], step.walk[first + 1]

    def _next(self, step: _Step, prompt: PathPrompt) -> set[Node]:
        return self.subject.paths.legal(prompt.query, step.walked, prompt.truth)

    def _valid(self, step: _Step, edges: list[Edge], right: Node) -> PathPrompt | None:
        """The prompt with other edges, if it is an example in which just ``right`` comes next."""
        prompt = replace(step.clean, context=edges)
        if not all(map(self.like.may_list, edges)) or self._next(step, prompt) != {right}:
            return None
        if not self.like(prompt.query, edges):
            return None
        (prompt,) = self.subject.prompts([prompt.query], contexts=[edges])
        return prompt if _aligned(prompt, step.clean) else None

    def _changed(self, change: Change) -> Callable[[_Step], Iterator[Pair]]:
        def corrupt(step: _Step) -> Iterator[Pair]:
            edges, index = step.edges, step.edges.index(self._needed(step))
            near = _nodes(edges) if self.end else step.clean.truth[step.walked[-1]]
            taken = {*step.walked, step.right, step.walk[-1]}
            for rival in self._shuffled([node for node in near if node not in taken]):
                if change == "rewired":
                    changed = _rewired(edges, index, self.end, rival)
                else:
                    changed = _exchanged(edges, step.right, rival, targets_too=bool(self.end))
                if corrupted := self._valid(step, changed, rival):
                    yield from islice(self._controlled(step, corrupted, rival, change), 1)

        return corrupt

    def _controlled(
        self, step: _Step, corrupted: PathPrompt, rival: Node, change: Change
    ) -> Iterator[Pair]:
        """A control changes an edge off the walk, if possible by the same kind of change."""
        edges, spare = step.edges, self._spare(step)
        nodes = _nodes(edges)
        moves = [(index, end, node) for index in spare for end in (0, 1) for node in nodes]
        rewired = (_rewired(edges, *move) for move in self._shuffled(moves))
        swaps = list(combinations([node for node in nodes if node not in step.walk], 2))
        exchanged = (_exchanged(edges, *swap, targets_too=True) for swap in self._shuffled(swaps))
        for kind in (rewired, exchanged) if change == "rewired" else (exchanged, rewired):
            possible = (own for own in kind if all(map(self.like.may_list, own)))
            for other in islice(possible, _CONTROLS_TRIED):
                index = next((index for index in spare if other[index] != edges[index]), None)
                if index is not None and (control := self._valid(step, other, step.right)):
                    yield self._pair(step, corrupted, control, rival, index)

    def _spare(self, step: _Step) -> list[int]:
        used = arcs_of(list(pairwise(step.walk)), two_way=self.subject.format.two_way)
        return [index for index, edge in enumerate(step.edges[:-1]) if edge not in used]

    def _other_lines(self) -> Callable[[_Step], Iterator[Pair]]:
        """Lines with the same source, whose answers begin alike; first those of the same target.

        They are of the same split, since other splits may be made up of new queries on its graphs.
        """
        examples = self.subject.task_data.examples
        assert examples is not None
        by_source: dict[tuple[int, Node], list[PathPrompt]] = {}
        for prompt in self.subject.prompts(self._shuffled(examples.queries)):
            part = examples.parts[prompt.query.graph]
            by_source.setdefault((part, prompt.query.source), []).append(prompt)

        def corrupt(step: _Step) -> Iterator[Pair]:
            query, by_next = step.clean.query, dict[Node, PathPrompt]()
            alike = by_source.get((examples.parts[query.graph], query.source), [])
            for other in sorted(alike, key=lambda own: own.query.target != query.target):
                if other.context != step.clean.context and _aligned(other, step.clean):
                    following = self._next(step, other)
                    if len(following) == 1 and other.query.target not in following:
                        by_next.setdefault(following.pop(), other)
            control, spare = by_next.pop(step.right, None), self._spare(step)
            for rival, corrupted in by_next.items() if control and spare else ():
                yield self._pair(step, corrupted, control, rival, self._shuffled(spare)[0])

        return corrupt

    def _pair(
        self, step: _Step, corrupted: PathPrompt, control: Any, rival: Node, control_edge: int
    ) -> Pair:
        """Where the lines keep their edges in some order, the control stands for the reshuffle."""
        edges, reshuffled = step.edges, control
        if self.like.any_order:
            turned = self._shuffled(edges)
            reshuffled = replace(step.clean, context=turned if turned != edges else edges[::-1])
        prompts = step.clean, corrupted, control, reshuffled
        changed = edges.index(self._needed(step))
        return Pair(*prompts, step.walked, step.right, rival, changed, control_edge)


def _aligned(one: PathPrompt, other: PathPrompt) -> bool:
    return one.written.spans == other.written.spans and len(one.tokens) == len(other.tokens)


def _nodes(edges: Sequence[Edge]) -> list[Node]:
    return list(dict.fromkeys(node for edge in edges for node in edge))


def _rewired(edges: list[Edge], index: int, end: int, node: Node) -> list[Edge]:
    edge = (edges[index][0], node) if end else (node, edges[index][1])
    return [*edges[:index], edge, *edges[index + 1 :]]


def _exchanged(edges: list[Edge], one: Node, other: Node, *, targets_too: bool) -> list[Edge]:
    """Two nodes trade their names, or only the edges that leave them."""
    swap = {one: other, other: one}
    return [(swap.get(u, u), swap.get(v, v) if targets_too else v) for u, v in edges]

"""The likely cause of each wrong answer, from what it says and from short questions beside it.

Only answers are read, so any model can be explained. A cause is a guess until its repair works.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from wmprobe.graphs.source import Edge, Node
from wmprobe.models.subject import Subject
from wmprobe.paths.explanation.said import Said, ask
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.rules import is_answer
from wmprobe.tasks.verdicts import MISSED_PATH, WRONG_LENGTH, Query

CAUSES = (
    "edge not held or misread",
    "wrong turn at a fork",
    "wrong count of steps",
    "lost state",
    "wrong [NP]",
    "malformed",
    "unexplained",
)
EDGE, FORK, COUNT, LOST, NO_PATH, MALFORMED, UNEXPLAINED = CAUSES
_RELIABLE, _HABIT = 0.8, 0.2
_CALIBRATING, _MOST_PATHS = 60, 8


@dataclass(frozen=True)
class Mistake:
    """A wrong answer, its cause, and what that is about."""

    said: Said
    cause: str
    edges: Sequence[Edge] = ()
    """The wrong turn, the false edge, or the edges of ``path`` that the model lacks."""
    path: Sequence[Node] = ()
    offset: int = 0
    """The steps too many."""


def about(said: Said, source: Node, target: Node, length: int) -> PathPrompt:
    """Another query, with the same context and names."""
    return replace(said.prompt, query=Query(source, target, length, said.query.graph))


class Sorter:
    """``survey`` gives the model's answers to many queries. They show its habits, and whether it
    can answer short questions about single edges at all."""

    def __init__(self, subject: Subject, survey: Callable[[], Sequence[Said]]) -> None:
        self._subject, self._survey = subject, survey

    def sort(self, wrong: Sequence[Said]) -> list[Mistake]:
        counted = {said: self._miscount(said) for said in wrong}
        rest = [said for said in wrong if not counted[said] and said.reply.well_formed]
        lacking, believed = self._lacking(rest), self._believed(rest)
        return [
            Mistake(said, COUNT, offset=counted[said])
            if counted[said]
            else lacking.get(said) or believed.get(said) or _by_symptom(said)
            for said in wrong
        ]

    def _miscount(self, said: Said) -> int:
        if not said.prompt.task.states_length:
            return 0
        if offset := _plain_miscount(said):
            return offset
        if said.verdict == MISSED_PATH:
            meant = said.query._replace(length=said.query.length + self._habit)
            unanswerable = meant.length < 1 or not said.prompt.task.solvable(meant, said.truth)
            return self._habit if unanswerable else 0
        return self._habit if len(said.nodes) - 1 - said.query.length == self._habit else 0

    @cached_property
    def _habit(self) -> int:
        """The offset of a fifth or more of its wrong walks, if there is one."""
        walks = [said for said in self._survey() if not said.right and said.nodes]
        offsets = Counter(filter(None, map(_plain_miscount, walks))).most_common(1)
        return offsets[0][0] if offsets and offsets[0][1] >= max(3, _HABIT * len(walks)) else 0

    def _lacking(self, wrong: Sequence[Said]) -> dict[Said, Mistake]:
        """Those whose every right answer needs an edge that the model fails on alone."""
        if self._subject.own_examples or self._subject.data.max_length < 2:
            return {}
        paths = {said: said.solution for said in wrong if said.solution}
        lacks, found = {said: list[Edge]() for said in paths}, {}
        for _ in range(_MOST_PATHS):
            needed = [(said, edge) for said, path in paths.items() for edge in pairwise(path)]
            failed = [
                own for own, held in zip(needed, self._holds(needed), strict=True) if not held
            ]
            for said, edge in failed:
                lacks[said].append(edge)
            paths = {}
            for said in dict(failed):
                if other := _path_without(said, lacks[said]):
                    paths[said] = other
                elif self._answers_about_edges:
                    path = said.solution or []
                    edges = [edge for edge in pairwise(path) if edge in lacks[said]]
                    found[said] = Mistake(said, EDGE, edges, path)
        return found

    def _holds(self, edges: Sequence[tuple[Said, Edge]]) -> list[bool]:
        """Whether the model answers any short query that needs the edge."""
        questions = [_short_questions(said, edge) for said, edge in edges]
        answers = iter(ask(self._subject, [prompt for own in questions for prompt in own]))
        replies = [list(islice(answers, len(own))) for own in questions]
        return [
            any(answer.right and edge in answer.reply.steps for answer in own)
            for (_, edge), own in zip(edges, replies, strict=True)
        ]

    @cached_property
    def _walked(self) -> list[Said]:
        right = [said for said in self._survey() if said.right and len(said.nodes) > 2]
        return right[:: max(1, len(right) // _CALIBRATING)]

    @cached_property
    def _answers_about_edges(self) -> bool:
        held = self._holds([(said, said.step(0)) for said in self._walked])
        return bool(held and np.mean(held) >= _RELIABLE)

    def _believed(self, wrong: Sequence[Said]) -> dict[Said, Mistake]:
        """Those that go wrong on a step which is no edge, and which the model affirms alone."""
        if self._subject.own_examples:
            return {}
        steps = [
            (said, said.step(said.invented))
            for said in wrong
            if said.invented is not None and _known(said, said.invented)
            if not said.solution or said.invented == said.good_nodes - 1
        ]
        return {
            said: Mistake(said, EDGE, [edge])
            for (said, edge), affirmed in zip(steps, self._affirms(steps), strict=True)
            if affirmed and self._denies_non_edges
        }

    def _affirms(self, edges: Sequence[tuple[Said, Edge]]) -> list[bool]:
        answers = ask(self._subject, [about(said, *edge, 1) for said, edge in edges])
        return [answer.reply.path == list(answer.query[:2]) for answer in answers]

    @cached_property
    def _denies_non_edges(self) -> bool:
        """A model that copies the query's two nodes would affirm any edge."""
        pairs = [(said, (said.nodes[0], said.nodes[2])) for said in self._walked]
        affirmed = self._affirms([(s, (u, v)) for s, (u, v) in pairs if v not in (u, *s.truth[u])])
        return bool(affirmed and np.mean(affirmed) <= 1 - _RELIABLE)


def _plain_miscount(said: Said) -> int:
    """By how much a walk along real edges misses the length, if it arrives or has no room to."""
    offset = len(said.nodes) - 1 - said.query.length
    if said.invented is not None or said.nodes[:1] != [said.query.source]:
        return 0
    stopped_short = said.reply.well_formed and said.good_nodes == len(said.nodes)
    return offset if said.verdict == WRONG_LENGTH or stopped_short or offset > 0 else 0


def _by_symptom(said: Said) -> Mistake:
    nodes, good = said.nodes, said.good_nodes
    if not said.reply.well_formed or (nodes and nodes[0] != said.query.source):
        return Mistake(said, MALFORMED)
    if said.verdict == MISSED_PATH or not said.solution:
        return Mistake(said, NO_PATH)
    if good < len(nodes):
        here, there = said.step(good - 1)
        if there in said.truth.get(here, ()):
            return Mistake(said, FORK, [(here, there)])
        if any(there == node or there in said.truth[node] for node in nodes[: good - 1]):
            return Mistake(said, LOST, [(here, there)])
    return Mistake(said, UNEXPLAINED)


def _known(said: Said, place: int) -> bool:
    """A renamed model may say a name that its prompt gave to no node."""
    return all(node in said.prompt.names for node in said.step(place))


def _path_without(said: Said, edges: Sequence[Edge]) -> list[Node] | None:
    """A right answer that takes none of these edges."""
    left = {
        **said.truth,
        **{u: [v for v in said.truth[u] if (u, v) not in edges] for u, _ in edges},
    }
    path = said.prompt.task.walk(said.query, left, np.random.default_rng(0))
    return path if path and is_answer(said.query, path, left, said.prompt.task) else None


def _short_questions(said: Said, edge: Edge) -> list[PathPrompt]:
    """Up to two queries of two steps whose only answer takes the edge, or else the edge itself. A
    query of one step shows less: its answer can be copied from it."""
    (u, v), truth = edge, said.truth

    def only(first: Node, middle: Node, last: Node) -> bool:
        ways = [node for node in truth[first] if last in truth.get(node, ())]
        direct = last == first or last in truth[first]
        return ways == [middle] and (said.prompt.task.states_length or not direct)

    onward = ((u, last) for last in truth.get(v, ()) if only(u, v, last))
    before = ((first, v) for first in truth if u in truth[first] and only(first, u, v))
    ends = list(islice(onward, 2)) or list(islice(before, 2))
    two = [about(said, *pair, 2) for pair in ends]
    return two or [about(said, u, v, 1)]

"""An answer token by token, and the first place at which it goes wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from wmprobe.graphs.source import Edge, Node
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Subject
from wmprobe.tasks.answers import truths
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import CORRECT, PathReply, Query, Successors


@dataclass(frozen=True, eq=False)
class Said:
    """The tokens that a model wrote after a prompt."""

    prompt: PathPrompt
    tokens: list[int]
    truth: Successors

    @property
    def query(self) -> Query:
        return self.prompt.query

    @cached_property
    def reply(self) -> PathReply:
        return self.prompt.read(self.tokens)

    @cached_property
    def verdict(self) -> str:
        return self.prompt.task.judge(self.query, self.reply, self.truth)

    @property
    def right(self) -> bool:
        return self.verdict == CORRECT

    @cached_property
    def nodes(self) -> list[Node]:
        """The walk that it begins with, also where it is malformed."""
        nodes = self.reply.path[:1] if self.reply.path else [u for u, _ in self.reply.steps[:1]]
        for _, there in takewhile(lambda step: step[0] == nodes[-1], self.reply.steps):
            nodes.append(there)
        return nodes

    @cached_property
    def solution(self) -> list[Node] | None:
        """A right answer that goes along with this one as far as any does."""
        answers = self._right_answers
        return max(answers, key=lambda walk: _shared(walk or (), self.nodes)) if answers else None

    @cached_property
    def good_nodes(self) -> int:
        """How many of its first nodes begin a right answer."""
        return _shared(self.solution or (), self.nodes)

    @cached_property
    def invented(self) -> int | None:
        """The first of its steps that is no edge."""
        steps = enumerate(zip(self.nodes, self.nodes[1:], strict=False))
        return next((place for place, (u, v) in steps if v not in self.truth.get(u, ())), None)

    def step(self, place: int) -> Edge:
        return self.nodes[place], self.nodes[place + 1]

    @cached_property
    def right_tokens(self) -> list[set[int]]:
        """For each token up to the first wrong one, those that would be right in its place."""
        answers = self._right_answers
        if not answers and self.prompt.format.no_path is None:
            return [set()]
        written = list(map(self.prompt.answer_tokens, answers)) or [self.prompt.answer_tokens(None)]
        found = []
        for place, token in enumerate(self.tokens):
            if not (written := [tokens for tokens in written if len(tokens) > place]):
                break
            found.append({tokens[place] for tokens in written})
            written = [tokens for tokens in written if tokens[place] == token]
        return found

    @cached_property
    def first_wrong(self) -> int | None:
        """The place of the first token after which no right answer is possible."""
        last = len(self.right_tokens) - 1
        return None if self.right or self.tokens[last] in self.right_tokens[last] else last

    def place_of(self, node: int) -> int:
        """The place of the token that opens the ``node``-th node of its walk."""
        return max(0, len(self.prompt.after(self.nodes[:node])) - len(self.prompt.tokens))

    @cached_property
    def _right_answers(self) -> list[list[Node]]:
        """One for each right way to go on from each beginning of this answer."""
        task, query, rng = self.prompt.task, self.query, np.random.default_rng(0)
        nodes, found = self.nodes or [query.source], [self.nodes] if self.right else []
        for size in range(len(nodes) + 1):
            for node in sorted(task.legal(query, nodes[:size], self.truth), key=repr):
                rest = query._replace(source=node, length=max(0, query.length - size))
                if ending := task.walk(rest, self.truth, rng):
                    found.append([*nodes[:size], *ending])
        return [walk for walk in found if walk]


def _shared(one: Sequence[Node], other: Sequence[Node]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def ask(
    subject: Subject, prompts: Sequence[PathPrompt], runner: Runner | None = None
) -> list[Said]:
    written = subject.continuations(prompts, runner)
    return list(map(Said, prompts, written, truths(prompts, subject.graphs)))

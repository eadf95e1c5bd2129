"""The tasks: which steps are legal, which answers are right, and which trials are independent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wmprobe.graphs.source import GraphSource, Node
from wmprobe.tasks.config import TaskName
from wmprobe.tasks.verdicts import (
    CORRECT,
    WRONG_LENGTH,
    PathReply,
    Query,
    Successors,
    distance,
    judge,
    nodes_on_the_way,
    right_nodes,
    uniform_walk,
)


class Choice(NamedTuple):
    """An inner step, taken while the answer could still come out right."""

    fork: bool
    """Whether some edge out of the node was a wrong one."""
    right: bool
    chance: float
    """The share of the edges out of the node that were right."""


@dataclass(frozen=True)
class Task:
    """What a model is asked to do. ``walk`` and ``moves`` have no queries about pairs of nodes."""

    name: TaskName


class PathTask(Task):
    """A walk from a source to a target is wanted. This base is ``exact``: of a given length."""

    states_length = True
    """If not, a query's ``length`` is the distance of its ends, and 0 where there is no path."""
    counts_steps = True
    """Whether a right answer has exactly the query's ``length``."""

    def measured(self, query: Query, truth: Successors) -> Query:
        """The query with the length that it has in ``truth``."""
        return query

    def right_nodes(self, query: Query, truth: Successors, steps: int = 0) -> list[set[Node]]:
        """For each place in an answer, the nodes that stand there in some right one. Where
        answers can have any length, the list covers at least ``steps`` steps."""
        return right_nodes(query, truth)

    def solvable(self, query: Query, truth: Successors) -> bool:
        return bool(self.right_nodes(query, truth)[0])

    def legal(self, query: Query, walked: Sequence[Node], truth: Successors) -> set[Node]:
        """The next nodes after which an answer that began with ``walked`` can still be right."""
        right, options = self.right_nodes(query, truth, len(walked)), {query.source}
        for step, node in enumerate(walked):
            if step + 1 >= len(right) or node not in options or node not in right[step]:
                return set()
            options = set(truth.get(node, ()))
        return options & right[len(walked)]

    def walk(self, query: Query, truth: Successors, rng: np.random.Generator) -> list[Node] | None:
        """One of the right answers of the query's ``length``, each as likely as any other."""
        return uniform_walk(query, truth, rng)

    def judge(self, query: Query, reply: PathReply, truth: Successors) -> str:
        """The first of the faults in ``VERDICTS`` that applies."""
        refused = reply.well_formed and reply.path is None
        verdict = judge(query, reply, truth, reachable=refused and self.solvable(query, truth))
        return CORRECT if verdict == WRONG_LENGTH and not self.counts_steps else verdict

    def choices(self, query: Query, reply: PathReply, truth: Successors) -> list[Choice]:
        """The reply's steps up to its first mistake, less those that could copy the target from
        the query."""
        right = self.right_nodes(query, truth, len(reply.steps))
        made: list[Choice] = []
        for step, (here, there) in enumerate(reply.steps):
            if self.can_copy(query, step, here, truth) or here not in right[step]:
                break
            onward = right[step + 1].intersection(truth[here])
            options = len(truth[here])
            made.append(Choice(len(onward) < options, there in onward, len(onward) / options))
            if there not in onward:
                break
        return made

    def can_copy(self, query: Query, step: int, here: Node, truth: Successors) -> bool:
        """Whether the answer has come so far that the target itself is a right next node."""
        return step >= query.length - 1

    def longest_answer(self, max_length: int, nodes: int) -> int:
        """The nodes for which generation leaves room, so that a wrong length can show."""
        return max_length + 1

    def units(
        self,
        queries: Iterable[Sequence],
        source: GraphSource,
        *,
        fitting: bool = False,
        fresh: bool = False,
    ) -> np.ndarray:
        """A number for each query, shared by those that rise and fall together: the queries about
        one pair of nodes, or about one graph where each graph is fresh. Intervals resample these.

        ``fitting`` a probe, any one of several graphs is a unit, since a probe could learn it.
        """
        by_graph = len(source.graphs) > 1 if fitting else fresh or source.generator is not None
        numbers: dict[object, int] = {}
        keys = [query[3] if by_graph else frozenset(query[:2]) for query in queries]
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


class ShortestTask(PathTask):
    """``shortest``: the same as ``exact`` at the distance, which the model is not told."""

    states_length = False

    def measured(self, query: Query, truth: Successors) -> Query:
        return query._replace(length=distance(query.source, query.target, truth) or 0)

    def right_nodes(self, query: Query, truth: Successors, steps: int = 0) -> list[set[Node]]:
        return right_nodes(self.measured(query, truth), truth)

    def walk(self, query: Query, truth: Successors, rng: np.random.Generator) -> list[Node] | None:
        return uniform_walk(self.measured(query, truth), truth, rng)

    def judge(self, query: Query, reply: PathReply, truth: Successors) -> str:
        return super().judge(self.measured(query, truth), reply, truth)

    def choices(self, query: Query, reply: PathReply, truth: Successors) -> list[Choice]:
        return super().choices(self.measured(query, truth), reply, truth)

    def longest_answer(self, max_length: int, nodes: int) -> int:
        return max(2 * max_length, min(nodes, 64)) + 1


class AnyPathTask(ShortestTask):
    """``path``: any walk from the source to the target."""

    counts_steps = False

    def right_nodes(self, query: Query, truth: Successors, steps: int = 0) -> list[set[Node]]:
        on_the_way = nodes_on_the_way(query.source, query.target, truth)
        return [on_the_way & {query.source}, *[on_the_way] * max(steps, query.length, 1)]

    def can_copy(self, query: Query, step: int, here: Node, truth: Successors) -> bool:
        return here == query.target or query.target in truth.get(here, ())


EXACT = PathTask("exact")
TASKS: Mapping[str, Task] = {
    task.name: task
    for task in (EXACT, AnyPathTask("path"), ShortestTask("shortest"), Task("walk"), Task("moves"))
}

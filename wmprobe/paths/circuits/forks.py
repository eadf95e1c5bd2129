"""Made-up contexts in which the source has two branches, and only searching tells them apart."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge, Node
from wmprobe.models.subject import Subject
from wmprobe.tasks.prompts import PathPrompt

_SPARE_EDGES = 2


class Fork:
    """Random nodes of a subject's graph under one naming, from which prompts are made."""

    def __init__(self, subject: Subject, nodes: int, rng: np.random.Generator) -> None:
        """``nodes`` is how many will be taken."""
        if not subject.in_context:
            raise NotApplicableError("This model has no context in which to lay out a fork.")
        self.subject, self.rng = subject, rng
        known, free = subject.source.nodes, subject.format.free_names
        room = min(len(known), len(free)) if subject.renamed else len(known)
        if room < nodes + _SPARE_EDGES:
            raise NotApplicableError(
                f"These forks take {nodes + _SPARE_EDGES} nodes, and this model can name {room}."
            )
        drawn = [known[at] for at in rng.choice(len(known), nodes + _SPARE_EDGES, replace=False)]
        self.names = None
        if subject.renamed:
            self.names = dict(zip(drawn, rng.permutation(free).tolist(), strict=False))
        self._spare, self._left = drawn[nodes:], iter(drawn[:nodes])

    def take(self, count: int) -> list[Node]:
        """Nodes that were not yet taken."""
        return list(islice(self._left, count))

    def listed(self, *walks: Sequence[Node]) -> list[Edge]:
        """The walks' edges in a random order. Where there is room, two that touch none of them
        are added, of which one stands last: what follows the last edge has other work to do."""
        edges = [edge for walk in walks for edge in pairwise(walk)]
        room = self.subject.data.max_edges - len(edges)
        if room < 0:
            raise NotApplicableError(
                f"These forks take {len(edges)} edges, and this model's contexts hold "
                f"{self.subject.data.max_edges}."
            )
        one, other = self._spare
        spare = [(one, other), (other, one)][:room]
        edges += spare[1:]
        return [edges[index] for index in self.rng.permutation(len(edges))] + spare[:1]

    def prompt(self, walk: Sequence[Node], context: list[Edge]) -> PathPrompt:
        """The query to which ``walk`` is the answer."""
        query = walk[0], walk[-1], len(walk) - 1
        return self.subject.prompts([query], contexts=[context], names=[self.names])[0]

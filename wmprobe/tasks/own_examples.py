"""A user's own prompts, each with a graph of its own, an order of its edges and a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wmprobe.graphs.source import GraphSource, Node
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.likeness import Likeness
from wmprobe.tasks.verdicts import Query


@dataclass(frozen=True, eq=False)
class OwnExamples:
    """Example ``n`` is about graph ``n`` of the source."""

    queries: Sequence[Query]
    """The length is 0 where the prompt states none."""
    listings: Sequence[Context]
    parts: np.ndarray
    """Each example's place in ``SPLITS``."""
    two_way: bool

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.queries, self.listings, two_way=self.two_way)

    @cached_property
    def graph_of(self) -> dict[tuple[Node, Node], int]:
        """For a source and a target, the first example that asks about them."""
        return {query[:2]: query.graph for query in reversed(self.queries)}

    def tables(self, source: GraphSource) -> dict[str, np.ndarray]:
        """Rows of node numbers, from which :meth:`from_tables` makes the examples again."""
        number = source.number
        asked = [
            (number[query.source], number[query.target], query.length) for query in self.queries
        ]
        listed = [(n, number[u], number[v]) for n, own in enumerate(self.listings) for u, v in own]
        return {"examples": np.column_stack([asked, self.parts]), "listings": np.array(listed)}

    @classmethod
    def from_tables(cls, tables: Mapping[str, np.ndarray], source: GraphSource) -> Self:
        nodes, rows = source.nodes, tables["examples"].tolist()
        queries = [Query(nodes[s], nodes[t], length, n) for n, (s, t, length, _) in enumerate(rows)]
        listings: list[list] = [[] for _ in rows]
        for n, u, v in tables["listings"].tolist():
            listings[n].append((nodes[u], nodes[v]))
        return cls(queries, listings, tables["examples"][:, 3], not source.directed)

"""Pairs for a subject whose contexts are drawn from a graph, and so may list any edges."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from wmprobe.graphs.source import Edge, Node
from wmprobe.models.subject import Subject
from wmprobe.paths.patching.pairs import Pair
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import Query

_TRIES = 8
_QUERIES_A_ROUND = 256


def rewired_pairs(
    ckpt: Subject, queries: pd.DataFrame, pairs: int, end: int, seed: int, *, aimed: bool
) -> list[Pair]:
    """With real edges only in the clean context, if any query allows that.

    ``end`` is 0 to change an edge's source, and 1 its target. A query gives one pair, or as many
    as it can where the pairs are ``aimed`` at given queries.
    """
    each = -(-pairs // max(1, len(queries))) if aimed else 1
    for real in (True, False):
        maker = _Maker(ckpt, end, real, np.random.default_rng(seed))
        if found := list(islice(maker.pairs(queries, each), pairs)):
            return found
    return []


def _is_aligned(pair: Pair) -> bool:
    """A tokenizer may cut the rewired edge into more or fewer tokens."""
    return pair.clean.written.edges == pair.corrupted.written.edges == pair.control.written.edges


class _Maker(NamedTuple):
    ckpt: Subject
    end: int
    real: bool
    rng: np.random.Generator

    def pairs(self, queries: pd.DataFrame, each: int) -> Iterator[Pair]:
        queries = queries.iloc[self.rng.permutation(len(queries))]
        for start in range(0, len(queries), _QUERIES_A_ROUND):
            for prompt in self.ckpt.prompts(queries.iloc[start : start + _QUERIES_A_ROUND]):
                yield from islice(self._of_query(prompt.query, list(prompt.context or ())), each)

    def _next_nodes(self, query: Query, walked: Sequence[Node], context: list[Edge]) -> set[Node]:
        return self.ckpt.paths.legal(query, walked, self.ckpt.truth(context))

    def _some(self, items: Sequence[Node]) -> list:
        return [items[index] for index in self.rng.permutation(len(items))[:_TRIES]]

    def _of_query(self, query: Query, context: list[Edge]) -> Iterator[Pair]:
        walk = self.ckpt.paths.walk(query, self.ckpt.truth(context), self.rng) or []
        for step in self._some(range(1, len(walk) - 1)):
            walked, (here, right, after) = walk[:step], walk[step - 1 : step + 2]
            if right in (*walked, query.target, after):
                continue
            for rival in self._rivals(query, here, after):
                if rival in (*walked, query.target, right, after):
                    continue
                extra = (rival, after) if self.end else (here, rival)
                old = (here, right) if self.end else (right, after)
                clean = self._with_edge(context, extra, keep=set(pairwise(walk)))
                # An edge that runs both ways may be written from its far end.
                if not clean or old not in clean:
                    continue
                if pair := self._verified(query, walked, clean, old, right, rival):
                    yield pair

    def _rivals(self, query: Query, here: Node, after: Node) -> list[Node]:
        graph = self.ckpt.graphs[query.graph]
        if not self.real:
            return self._some(list(graph))
        into = graph.pred if isinstance(graph, nx.DiGraph) else graph.adj
        # Neighbours come in the order read, which saving and loading can change.
        near = sorted(
            into[after] if self.end else graph.adj[here],
            key=self.ckpt.source.number.__getitem__,
        )
        return self._some(near)

    def _with_edge(self, context: list[Edge], edge: Edge, keep: set[Edge]) -> list[Edge] | None:
        if edge[1] in self.ckpt.truth(context).get(edge[0], ()):
            return context
        edges = list(context)
        if len(edges) >= self.ckpt.data.max_edges:
            spare = [other for other in edges if other not in keep]
            if not spare:
                return None
            edges.remove(self._some(spare)[0])
        edges.insert(self.rng.integers(len(edges) + 1), edge)
        return edges

    def _rewired(self, context: list[Edge], index: int, node: Node) -> list[Edge] | None:
        edge = (context[index][0], node) if self.end else (node, context[index][1])
        if edge[1] in self.ckpt.truth(context).get(edge[0], ()) or edge[0] == edge[1]:
            return None
        return [*context[:index], edge, *context[index + 1 :]]

    def _verified(
        self,
        query: Query,
        walked: list[Node],
        clean: list[Edge],
        old: Edge,
        right: Node,
        rival: Node,
    ) -> Pair | None:
        changed, last = clean.index(old), len(clean) - 1
        # The last edge is closed by [QUERY], which has other work to do.
        if changed == last:
            changed = int(self.rng.integers(last))
            clean = [*clean[:changed], old, *clean[changed:last]]
        corrupted = self._rewired(clean, changed, rival)
        if corrupted is None or self._next_nodes(query, walked, clean) != {right}:
            return None
        if self._next_nodes(query, walked, corrupted) != {rival}:
            return None
        others = self._some([index for index in range(last) if index != changed])
        # The control brings in the same token as the corruption, where that is possible.
        for node in (rival, *self._some([end for edge in clean for end in edge])):
            for index in others:
                control = self._rewired(clean, index, node)
                if control and self._next_nodes(query, walked, control) == {right}:
                    prompts = self._prompts(query, clean, corrupted, control)
                    pair = Pair(*prompts, walked, right, rival, changed, index)
                    return pair if _is_aligned(pair) else None
        return None

    def _prompts(
        self, query: Query, clean: list[Edge], *others: list[Edge]
    ) -> tuple[PathPrompt, PathPrompt, PathPrompt, PathPrompt]:
        reshuffled = clean
        while reshuffled == clean:
            reshuffled = [clean[index] for index in self.rng.permutation(len(clean))]
        (first,) = self.ckpt.prompts([query], contexts=[clean])
        corrupted, control, last = self.ckpt.prompts(
            [query] * 3,
            contexts=[*others, reshuffled],
            names=[first.names if self.ckpt.renamed else None] * 3,
        )
        return first, corrupted, control, last

"""Pairs of prompts that differ in one token of one edge, and so in the one right next node."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from os import PathLike
from typing import Literal, NamedTuple, get_args
from weakref import WeakKeyDictionary

import networkx as nx
import numpy as np
import pandas as pd

from wmprobe.errors import NotApplicableError, require_choice, require_positive
from wmprobe.graphs.source import Edge, Node
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.patching.edge_keeping import keeping_table, later_offsets
from wmprobe.paths.patching.edge_places import Later
from wmprobe.paths.patching.pairs import Pair
from wmprobe.results import drawn
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import Query, successors

End = Literal["source", "target"]
ENDS: tuple[End, ...] = get_args(End)
_TRIES = 8
_QUERIES_A_ROUND = 256
_LOCATING_PAIRS = 16
_located: WeakKeyDictionary[Subject, pd.DataFrame] = WeakKeyDictionary()


def require_context(ckpt: Subject, doing: str) -> None:
    if not ckpt.in_context:
        raise NotApplicableError(
            f"A zero-shot model has no context, so no edges to {doing}. Use an in-context model."
        )


def counterfactual_pairs(
    ckpt: Subject | str | PathLike[str],
    *,
    pairs: int = 128,
    split: SplitName = "test",
    rewire: End = "target",
    seed: int = 0,
) -> list[Pair]:
    """Draw pairs of prompts that differ in one end of one edge, and so in the right next node.

    Each pair has a query of its own, and stands at one of its inner steps. The clean context holds
    real edges only, unless the graph offers no such pair for any query.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        pairs: The most to draw.
        split: Which queries to ask.
        rewire: Say that the walk goes ``c, a, n``. With ``target``, the context also lists ``b n``,
            and ``c a`` becomes ``c b``: following the edge is enough. With ``source``, it also
            lists ``c b``, and ``a n`` becomes ``b n``: the model must look ahead at a fork.
        seed: For the queries and the rewiring.

    Returns:
        The pairs, which ``patch`` takes. Each has the prompts ``clean``, ``corrupted``, ``control``
        (another edge rewired) and ``reshuffled``; the nodes ``walked`` so far; the ``right`` next
        node and its ``rival``; and the positions of the ``roles``.
    """
    ckpt = as_subject(ckpt)
    require_choice("end to rewire", rewire, ENDS)
    require_positive(pairs=pairs)
    drawn, later = _drawn(ckpt, pairs, split, rewire, seed), later_tokens(ckpt)
    return [replace(pair, later=later) for pair in drawn]


@drawn
def edge_place(ckpt: Subject | str | PathLike[str]) -> pd.DataFrame:
    """Find the tokens on which a model keeps a listed edge: those from which its answer reads it.

    Each end of an edge in turn is changed on validation pairs. The whole context then shows the
    rewired run's keys and values, except for one token that shows the clean run's. Roles, head
    scores and attention by edge count the kept tokens with their edge. It is measured once for a
    loaded model.

    Args:
        ckpt: A subject that is shown edges, or its folder.

    Returns:
        For each end (``rewire``), a row a ``token``, by its ``offset`` from the edge's last node,
        and one for all those ``elsewhere``. ``effect`` is the share of the ``gap`` that it
        restores, with ``ci_low`` and ``ci_high``. ``kept`` marks an interval above 0.1 of a gap
        above half a logit. ``note`` says why an ``effect`` is null.
    """
    ckpt = as_subject(ckpt)
    if ckpt not in _located:
        found = pairs_by_end(partial(_locating_pairs, ckpt), ENDS[::-1])
        tables = {end: keeping_table(ckpt, pairs, 0) for end, pairs in found.items()}
        _located[ckpt] = pd.concat(tables, names=["rewire"]).reset_index(0).reset_index(drop=True)
    return _located[ckpt].copy()


def _locating_pairs(ckpt: Subject, end: str) -> list[Pair]:
    try:
        return _drawn(ckpt, _LOCATING_PAIRS, "validation", end, 0)
    except NotApplicableError:
        return _drawn(ckpt, _LOCATING_PAIRS, "test", end, 0)


def pairs_by_end(draw: Callable[[End], list[Pair]], ends: Sequence[End]) -> dict[str, list[Pair]]:
    """The pairs of each end that has any. If none has, the reason is raised."""
    found: dict[str, list[Pair]] = {}
    for end in ends:
        try:
            found[end] = draw(end)
        except NotApplicableError:
            if not found and end == ends[-1]:
                raise
    return found


def later_tokens(ckpt: Subject) -> Later:
    """Where the model keeps an edge beyond its closer. Nowhere, if that cannot be measured."""
    try:
        return later_offsets(edge_place(ckpt))
    except NotApplicableError:
        return ()


def _drawn(ckpt: Subject, pairs: int, split: SplitName, rewire: str, seed: int) -> list[Pair]:
    require_context(ckpt, "rewire")
    for real in (True, False):
        maker = _Maker(ckpt, ENDS.index(rewire), real, np.random.default_rng(seed))
        if found := list(islice(maker.pairs(split), pairs)):
            return found
    raise NotApplicableError(
        f"No {split} query has an inner step whose one right next node can be changed by rewiring "
        "an edge. That takes paths of two or more edges, and room in the context for one more."
    )


def _is_aligned(pair: Pair) -> bool:
    """A tokenizer may cut the rewired edge into more or fewer tokens."""
    return pair.clean.written.edges == pair.corrupted.written.edges == pair.control.written.edges


class _Maker(NamedTuple):
    ckpt: Subject
    end: int
    real: bool
    rng: np.random.Generator

    def pairs(self, split: SplitName) -> Iterator[Pair]:
        queries = self.ckpt.queries(split).query("reachable and length > 1")
        queries = queries.iloc[self.rng.permutation(len(queries))]
        for start in range(0, len(queries), _QUERIES_A_ROUND):
            for prompt in self.ckpt.prompts(queries.iloc[start : start + _QUERIES_A_ROUND]):
                yield from islice(self._of_query(prompt.query, list(prompt.context or ())), 1)

    def _next_nodes(self, query: Query, walked: Sequence[Node], context: list[Edge]) -> set[Node]:
        return self.ckpt.paths.legal(query, walked, successors(context))

    def _some(self, items: Sequence[Node]) -> list:
        return [items[index] for index in self.rng.permutation(len(items))[:_TRIES]]

    def _of_query(self, query: Query, context: list[Edge]) -> Iterator[Pair]:
        walk = self.ckpt.paths.walk(query, successors(context), self.rng) or []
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
                if clean and (pair := self._verified(query, walked, clean, old, right, rival)):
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
        if edge in context:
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
        if edge in context or edge[0] == edge[1]:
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

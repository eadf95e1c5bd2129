"""What someone else's model was trained and tested on, in node numbers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wmprobe.errors import UserError, suggestion
from wmprobe.graphs.source import GraphSource
from wmprobe.tasks.formats.template_text import Line
from wmprobe.tasks.prompts import require_nodes, spelt_as
from wmprobe.text import composed

MAX_ANSWER_NODES = 1024
"""In an answer to a query. Each two of its nodes are recorded as joined."""


class Example(NamedTuple):
    """In node numbers. The ends are -1 for a walk that answers no query."""

    source: int
    target: int
    length: int
    """0 where neither the query nor an answer gives one."""
    walk: tuple[int, ...]
    """Empty where there is no answer."""
    refuses: bool = False
    """Whether the answer is that there is no path."""


@dataclass(frozen=True)
class Transcript:
    """Distinct examples, in their first order."""

    examples: Mapping[Example, str] = field(default_factory=dict)
    """Each with the place where it first stands, as a message names it."""

    @cached_property
    def queries(self) -> np.ndarray:
        """Distinct rows of source, target and length, in their first order."""
        return _rows(example[:3] for example in self.examples if example.target >= 0)

    @property
    def tails(self) -> np.ndarray:
        """The queries that the rest of an answer answers, from any of its inner nodes."""
        walks = {example.walk for example in self.examples if example.target >= 0}
        return _rows(
            (w[i], w[-1], len(w) - 1 - i) for w in sorted(walks) for i in range(1, len(w) - 1)
        )

    @property
    def joined(self) -> np.ndarray:
        """Each two nodes of one answer, in their order, with a length of 0."""
        walks = {example.walk for example in self.examples}
        return _rows((*pair, 0) for walk in sorted(walks) for pair in _in_order(walk))

    @cached_property
    def steps(self) -> np.ndarray:
        """Each two nodes in a row, with a length of 1."""
        return _rows((*step, 1) for example in self.examples for step in pairwise(example.walk))


def _rows(rows: Iterable[Sequence[int]]) -> np.ndarray:
    return np.array(list(dict.fromkeys(rows)), dtype=np.int64).reshape(-1, 3)


def _in_order(walk: Sequence[int]) -> Iterable[tuple[int, int]]:
    last = {node: place for place, node in enumerate(walk)}
    return ((u, v) for u in last for first in [walk.index(u)] for v in last if first < last[v])


def _transcript(placed: Iterable[tuple[Example, str]]) -> Transcript:
    examples: dict[Example, str] = {}
    for example, place in placed:
        if example.target >= 0 and len(example.walk) > MAX_ANSWER_NODES:
            raise UserError(
                f"{place}: an answer has {len(example.walk):,} nodes, and may have at most "
                f"{MAX_ANSWER_NODES:,}. Give each example a line of its own."
            )
        examples.setdefault(example, place)
    return Transcript(examples)


def from_lines(lines: Iterable[Line], numbers: Mapping[str, int], *, where: str) -> Transcript:
    """``numbers`` gives the node that each word names."""

    def placed(line: Line) -> tuple[Example, str]:
        place = f"{where}, line {line.number}"
        try:
            walk = tuple(numbers[word] for word in line.answer or ())
            ends = [
                numbers[line.fields[e]] if e in line.fields else -1 for e in ("source", "target")
            ]
        except KeyError as error:
            raise UserError(
                f"{place}: {error.args[0]!r} is no node of the graph."
                f"{suggestion(error.args[0], list(numbers)[:20_000])}"
            ) from None
        source = walk[0] if walk and ends[0] < 0 <= ends[1] else ends[0]
        length = int(line.fields.get("length", max(0, len(walk) - 1)))
        return Example(source, ends[1], length, walk, line.answer is None), place

    return _transcript(map(placed, lines))


def from_walks(walks: Any, source: GraphSource) -> Transcript:
    """From lists of nodes, each the answer to the query about its two ends."""
    numbered = _numbering(source)
    found = enumerate(map(numbered, _lists(walks, "trained_on", "paths")), 1)
    return _transcript(
        (Example(walk[0], walk[-1], len(walk) - 1, walk), f"trained_on, path {place}")
        for place, walk in found
        if walk
    )


def from_queries(queries: Any, source: GraphSource) -> Transcript:
    """From a table, or a list of ``(source, target)`` or ``(source, target, length)``."""
    if isinstance(queries, pd.DataFrame):
        if not {"source", "target"} <= set(queries):
            raise UserError("A table of test queries needs the columns source and target.")
        columns = [name for name in ("source", "target", "length") if name in queries]
        queries = zip(*(queries[name].tolist() for name in columns), strict=True)
    numbered = _numbering(source)

    def example(query: list[Any]) -> Example:
        if len(query) not in (2, 3) or not str([*query, 0][2]).removesuffix(".0").isdigit():
            raise UserError(f"A test query is (source, target) or has a length too, not {query!r}.")
        start, end = numbered(query[:2])
        return Example(start, end, int(float([*query, 0][2])), ())

    found = enumerate(_lists(queries, "test", "queries"), 1)
    return _transcript((example(query), f"test, query {place}") for place, query in found)


def _lists(given: Any, key: str, what: str) -> Iterator[list[Any]]:
    for each in given if isinstance(given, Iterable) else [given]:
        if isinstance(each, str) or not isinstance(each, Iterable):
            raise UserError(
                f"{key} is a file, a list of lines or a list of {what}; it holds {each!r:.80}."
            )
        yield each.tolist() if hasattr(each, "tolist") else list(each)


def _numbering(source: GraphSource) -> Callable[[Sequence[Any]], tuple[int, ...]]:
    """A file's graph has nodes of text, so a node is also known by how it prints."""
    printed = {composed(str(node)): node for node in source.nodes}

    def numbered(given: Sequence[Any]) -> tuple[int, ...]:
        nodes = [spelt_as(source, node) for node in given]
        nodes = [n if n in source.number else printed.get(composed(str(n)), n) for n in nodes]
        require_nodes(source, nodes)
        return tuple(source.number[node] for node in nodes)

    return numbered

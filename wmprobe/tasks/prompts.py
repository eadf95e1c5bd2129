"""From a query in the user's node names to a prompt: its context, its names and its tokens."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from numbers import Integral
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd

from wmprobe.errors import NotApplicableError, UserError, suggestion
from wmprobe.graphs.source import Edge, GraphSource, Node
from wmprobe.tasks.contexts import build_contexts, rewire
from wmprobe.tasks.definitions import EXACT, PathTask
from wmprobe.tasks.formats.base import Context, Names, PromptFormat, Written, arcs_of
from wmprobe.tasks.random_streams import RowStreams, scramble
from wmprobe.tasks.renaming import check_names, rename
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.verdicts import PathReply, Query, Successors
from wmprobe.tasks.walks import Examples

Queries: TypeAlias = Iterable[Any] | pd.DataFrame


@dataclass(frozen=True, eq=False)
class PathPrompt:
    """A query, its context, and which token stands for which node."""

    query: Query
    context: Context | None
    names: Names
    format: PromptFormat
    task: PathTask = EXACT

    @cached_property
    def written(self) -> Written:
        """The tokens with their spans."""
        return self.writing(())

    @property
    def tokens(self) -> list[int]:
        return self.written.tokens

    @cached_property
    def truth(self) -> Successors:
        """Where each node of the context leads. An undirected edge leads both ways."""
        return self.format.truth(self.context or ())

    def without(self, edges: Collection[Edge]) -> "PathPrompt":
        """The same query and names, with some edges left out of the context."""
        hidden = set(arcs_of(list(edges), two_way=self.format.two_way))
        return replace(self, context=[edge for edge in self.context or () if edge not in hidden])

    @property
    def vocabulary(self) -> Any:
        """The format's vocabulary, where it has one."""
        return self.format.vocabulary  # type: ignore[attr-defined]

    def writing(self, walked: Sequence[Node]) -> Written:
        """The prompt and an answer so far, up to where the model picks the next node."""
        return self.format.write(self.query, self.context, walked, self.names)

    def after(self, walked: Sequence[Node]) -> list[int]:
        """The tokens of :meth:`writing`."""
        return self.writing(walked).tokens

    def deciding(self, walked: Sequence[Node]) -> list[int]:
        """In :meth:`after`, where the model picks the node that follows each of ``walked``."""
        return [len(self.after(walked[: step + 1])) - 1 for step in range(len(walked))]

    @cached_property
    def separator(self) -> list[int]:
        """The tokens that stand between two nodes of an answer. Most formats have none."""
        written = self.writing([self.query.source])
        return written.tokens[written.answer[0][-1] + 1 :] if written.answer else []

    def answer_tokens(self, path: Sequence[Node] | None) -> list[int]:
        return self.format.whole(self.query, self.context, path, self.names)[len(self.tokens) :]

    def edge_positions(self, index: int) -> tuple[int, int]:
        """Where the source and the target of the context's ``index``-th edge end."""
        if not self.written.edges:
            raise NotApplicableError("The prompt format does not say where its edges stand.")
        source, target = self.written.edges[index]
        return source[-1], target[-1]

    def position(self, part: str) -> int:
        """Where the query's ``source``, ``target`` or ``length`` ends."""
        if not len(span := getattr(self.written, part)):
            raise NotApplicableError(f"This model's prompts show no {part}.")
        return span[-1]

    @property
    def query_positions(self) -> tuple[int, int, int]:
        """Where the source, the target and the length stand."""
        return self.position("source"), self.position("target"), self.position("length")

    def node(self, token: int) -> Node | None:
        """The node that a token names, if it is a name."""
        return self.format.symbol(int(token), self.names)

    def words(self, tokens: Iterable[int]) -> list[str]:
        """Tokens as text, with the user's node names. They may be a tensor of one prompt."""
        listed: Any = tokens.tolist() if hasattr(tokens, "tolist") else list(tokens)
        if len(listed) == 1 and isinstance(listed[0], list):
            listed = listed[0]
        nodes = [(int(token), self.node(token)) for token in listed]
        return [self.format.word(token) if node is None else str(node) for token, node in nodes]

    def read(self, tokens: Sequence[int]) -> PathReply:
        """Parse what the model generated."""
        begun = self.tokens[self.written.answer[0][0] :] if self.written.answer else []
        return self.format.read([*begun, *map(int, tokens)], self.names)


class Prompter:
    """Builds a subject's prompts. Each is a function of its own query and context alone."""

    def __init__(
        self, task_data: TaskData, format: PromptFormat, task: PathTask, kept: Names, *, n_ctx: int
    ) -> None:
        self._task_data, self._format, self._task, self._n_ctx = task_data, format, task, n_ctx
        self.kept = kept

    def __call__(
        self,
        queries: Queries,
        contexts: Sequence[Context | None] | None = None,
        names: Sequence[Mapping[Node, int] | None] | None = None,
    ) -> list[PathPrompt]:
        asked = self._as_queries(queries)
        for what, own in (("contexts", contexts), ("namings", names)):
            if own is not None and len(own) != len(asked):
                raise UserError(f"There are {len(asked)} queries but {len(own)} {what}.")
        given = contexts if contexts is not None else [None] * len(asked)
        listed = [as_context(self._task_data.source, context) for context in given]
        if self._task_data.config.in_context:
            rows = [row for row, context in enumerate(listed) if context is None]
            for row, edges in zip(rows, self._own([asked[row] for row in rows]), strict=True):
                listed[row] = edges
        elif any(context is not None for context in listed):
            raise UserError("A zero-shot model takes no context.")
        if not self._task.states_length:
            asked = self._measured(asked, listed)
        return list(map(self._prompt, asked, listed, names or [None] * len(asked)))

    def _as_queries(self, queries: Queries) -> list[Query]:
        if isinstance(queries, pd.DataFrame):
            queries = queries.to_dict("records")
        if not isinstance(queries, Iterable):
            raise UserError(f"Expected a list or a table of queries, not {queries!r:.80}.")
        return [self._as_query(query) for query in queries]

    def _as_query(self, given: Any) -> Query:
        needed = Query._fields[: 3 if self._task.states_length else 2]
        if hasattr(given, "_asdict") and not isinstance(given, Query):
            given = given._asdict()
        if isinstance(given, Mapping | pd.Series):
            if any(field not in given for field in needed):
                columns = f"{', '.join(needed[:-1])} and {needed[-1]}"
                raise UserError(f"A table of queries needs the columns {columns}.")
            given = [given.get(field, 0) for field in Query._fields[: 3 + ("graph" in given)]]
        sized = hasattr(given, "__len__") and not isinstance(given, str)
        if not sized or not len(needed) <= len(given) <= 4:
            raise UserError(f"A query is ({', '.join(needed)}), not {given!r}.")
        source, target, length, graph = (*given, 0, 0)[:4]
        most, graphs = self._task_data.config.max_length, len(self._task_data.source.graphs)
        if not self._task.states_length:
            length = 0
        elif not isinstance(length, Integral) or not 1 <= int(length) <= most:
            raise UserError(f"This model knows the lengths 1 to {most}, not {length!r}.")
        if not isinstance(graph, Integral) or not 0 <= int(graph) < graphs:
            raise UserError(f"The graphs are numbered 0 to {graphs - 1}, not {graph!r}.")
        source, target = (spelt_as(self._task_data.source, node) for node in (source, target))
        if len(given) < 4 and (examples := self._task_data.examples):
            graph = examples.graph_of.get((source, target), 0)
        return Query(source, target, int(length), int(graph))

    def _measured(self, queries: list[Query], contexts: list[Context | None]) -> list[Query]:
        """With each query's distance in its context, or else in its graph."""
        if self._task_data.config.in_context:
            truths = (self._format.truth(context or ()) for context in contexts)
            return list(map(self._task.measured, queries, truths))
        distances = self._task_data.topology.distances(
            *numbered(self._task_data, queries).T[:2]
        ).tolist()
        return [q._replace(length=max(0, d)) for q, d in zip(queries, distances, strict=True)]

    def _own(self, queries: list[Query]) -> list[Context]:
        if not queries:
            return []
        task_data = self._task_data
        if task_data.examples is not None:
            return [list(task_data.examples.listings[query.graph]) for query in queries]
        built = _built(task_data, *_solved(task_data, queries), len(self._format.free_names))
        contexts = named_edges(task_data.source, built)
        return list(map(_once, contexts)) if self._format.two_way else contexts

    def _prompt(self, query: Query, context: Context | None, names: Names | None) -> PathPrompt:
        task_data, free = self._task_data, self._format.free_names
        listed = {node for edge in context or () for node in edge}
        nodes = listed | {query.source, query.target}
        if not task_data.config.renamed:
            own = names is None or names is self.kept
            if not own and any(self.kept.get(n) != t for n, t in (names or {}).items()):
                raise UserError("This model keeps its names: they cannot be assigned.")
            require_nodes(task_data.source, nodes)
            names = self.kept
        elif names is None:
            require_nodes(task_data.source, nodes - listed)
            names = rename(nodes, query, free, seed=task_data.seed)
        else:
            check_names(names, nodes, free)
        return self._fitting(PathPrompt(query, context, names, self._format, self._task))

    def _fitting(self, prompt: PathPrompt) -> PathPrompt:
        size, edges = len(prompt.tokens), len(prompt.context or ())
        # Where no length is stated, a context may put the target further away than any answer.
        length = min(prompt.query.length, self._task_data.config.max_length)
        drawn = edges and self._task_data.examples is None
        if drawn and (excess := size + length + 2 - self._n_ctx) > 0:
            bare = len(self._format.write(prompt.query, [], (), prompt.names).tokens)
            room = max(0, edges - ceil(excess / max(1, ceil((size - bare) / edges))))
            raise UserError(
                f"A context of {edges} edges does not fit: this model's {self._n_ctx} "
                f"positions hold {room} beside a query of length {length}."
            )
        if size > self._n_ctx:
            raise UserError(
                f"A prompt of {size} tokens does not fit in this model's {self._n_ctx} positions."
            )
        return prompt


def as_context(source: GraphSource, context: Iterable[Sequence[Node]] | None) -> Context | None:
    if context is None:
        return None
    edges = list(context) if isinstance(context, Iterable) else [context]
    for edge in edges:
        if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise UserError(f"A context is a list of (u, v) edges; it holds {edge!r}.")
    return [(spelt_as(source, u), spelt_as(source, v)) for u, v in edges]


def spelt_as(source: GraphSource, node: Any) -> Node:
    """The node as the graph spells it: with its accents composed, or decomposed."""
    if isinstance(node, str) and not node.isascii():
        forms = node, normalize("NFC", node), normalize("NFD", node)
        return next((form for form in forms if form in source.number), node)
    if not isinstance(node, Hashable):
        raise UserError(f"A node is text, a number or a tuple, not {node!r:.80}.")
    return node


def require_nodes(source: GraphSource, nodes: Iterable[Node]) -> None:
    for node in nodes:
        if node not in source.number:
            advice = suggestion(node, source.nodes[:20_000])
            raise UserError(f"Unknown node {node!r}: it is not in {source.name}.{advice}")


def numbered(task_data: TaskData, queries: Sequence[Query]) -> np.ndarray:
    """Rows of source, target and length, in the topology's numbering."""
    source, width = task_data.source, task_data.topology.width
    require_nodes(source, (node for query in queries for node in query[:2]))
    rows = [
        (source.number[s] + graph * width, source.number[d] + graph * width, length)
        for s, d, length, graph in queries
    ]
    return np.array(rows, dtype=np.int64).reshape(-1, 3)


def _solved(task_data: TaskData, queries: Sequence[Query]) -> tuple[Examples, RowStreams]:
    """Queries in the topology's numbering, each with a uniformly drawn right walk, and the
    random streams that they own."""
    config, topology = task_data.config, task_data.topology
    start, end, length = numbered(task_data, queries).T
    if not config.states_length:
        # A pair with no path within reach still needs a length, to shape its context.
        apart = topology.distances(start, end)
        lengths = np.arange(config.min_length, config.max_length + 1)
        drawn = lengths[scramble(task_data.seed, start, end) % np.uint64(len(lengths))]
        length = np.where((apart > 0) & (apart <= config.max_length), apart, drawn)
    streams = RowStreams(scramble(task_data.seed, start, end, length))
    return Examples(start, end, length, topology.solve(start, end, length, streams)), streams


def _built(task_data: TaskData, solved: Examples, streams: RowStreams, names: int) -> np.ndarray:
    """A model that renames needs a name for each listed node, and a spare one for a rewiring."""
    most = names - 1 if 0 < names < 2 * task_data.config.max_edges else None
    return build_contexts(task_data.topology, solved, task_data.config, streams, most_nodes=most)


def _once(edges: Context) -> Context:
    """Each edge the way round in which it first stands."""
    first: dict[frozenset[Node], Edge] = {}
    for edge in edges:
        first.setdefault(frozenset(edge), edge)
    return list(first.values())


def named_edges(source: GraphSource, contexts: np.ndarray) -> list[Context]:
    nodes, width = source.nodes, len(source.nodes)
    rows = contexts.tolist()
    return [[(nodes[u % width], nodes[v % width]) for u, v in row if u >= 0] for row in rows]


def cut_contexts(
    task_data: TaskData, queries: Sequence[Query], *, seed: int, names: int = 0
) -> list[Context | None]:
    """The own context of each reachable query, with one edge rewired so that it holds no answer;
    None where no one edge will do. ``names`` is how many a model that renames has."""
    examples, streams = _solved(task_data, queries)
    cut, done = rewire(
        task_data.topology,
        _built(task_data, examples, streams, names),
        examples,
        RowStreams(scramble(seed, streams.keys())),
        any_length=not task_data.config.states_length,
    )
    return [
        edges if ok else None
        for edges, ok in zip(named_edges(task_data.source, cut), done, strict=True)
    ]

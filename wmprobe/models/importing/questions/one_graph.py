"""Questions about a graph that the description names."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models.importing.description import Description
from wmprobe.models.importing.questions.base import STEPS_OF_A_WALK, Questions
from wmprobe.models.runners import Runner, Shape
from wmprobe.tasks import transcripts
from wmprobe.tasks.config import MAX_PATH_LENGTH, DataConfig
from wmprobe.tasks.disagreements import disagreements, illegal_moves
from wmprobe.tasks.formats.base import Names, PromptFormat
from wmprobe.tasks.formats.template_text import Line
from wmprobe.tasks.listed_splits import with_transcripts
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.moves import automaton_of
from wmprobe.tasks.rollouts.stream import rollout_world
from wmprobe.tasks.task_data import TaskData, build_task_data, topology_of
from wmprobe.tasks.transcripts import Transcript
from wmprobe.tasks.verdicts import Query
from wmprobe.text import composed


class GraphQuestions(Questions):
    """Queries are drawn on the graph, or taken from ``test``; contexts are always drawn."""

    def __init__(self, given: Description) -> None:
        super().__init__(given)
        self._lists_edges = "edges" in given.fields
        fresh = self._lists_edges and self.task not in ROLLOUT_TASKS
        source = as_source(given.graph, seed=given.seed, fresh=fresh, **given.reading)
        rollout = ROLLOUT_TASKS.get(self.task)
        self.source: GraphSource = rollout.prepared(source) if rollout else source
        self.symbols = rollout.symbols(self.source) if rollout else self.source.nodes

    def sample_prompt(self) -> list[int]:
        """The tokens of some query about an edge, with its answer's first step."""
        format = self.format()
        u, v = next(iter(self.source.graphs[0].edges))
        if free := format.free_names:
            names: Names = dict(zip([u, v, *self.symbols[-1:]], free, strict=False))
        else:
            names = format.names(self.symbols)
        query = {"walk": None, "moves": Query(u, None, 0)}.get(self.task, Query(u, v, 1))
        context = [(u, v)] if self._lists_edges else None
        return format.write(query, context, [] if self.task == "moves" else [u], names).tokens

    def _names(self) -> Any:
        lines = self._lines["trained_on"]
        if self.given.names != "renamed" or not lines or self.task == "moves":
            return self.given.names
        words = {word for line in lines for edge in line.edges for word in edge}
        return sorted(words | {word for line in lines for word in line.answer or ()})

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """The node that each word names."""
        words = {composed(str(node)): number for node, number in self.source.number.items()}
        if isinstance(self.given.names, Mapping):
            names = {composed(str(k)): composed(str(word)) for k, word in self.given.names.items()}
            return {word: words[node] for node, word in names.items() if node in words}
        return words

    @cached_property
    def _lines(self) -> dict[str, list[Line] | None]:
        """The lines of ``trained_on`` and ``test``, where they are text."""
        found = {key: self.read(key, self._numbers) for key in ("trained_on", "test")}
        return {key: None if lines is None else list(lines) for key, lines in found.items()}

    def _require_own_edges(self, lines: list[Line]) -> None:
        """A few listed edges may be made up, for a query that has no path."""
        graph, nodes, numbers = self.source.graphs[0], self.source.nodes, self._numbers
        real = [
            {u, v} <= numbers.keys() and graph.has_edge(nodes[numbers[u]], nodes[numbers[v]])
            for line in lines
            for u, v in line.edges
        ]
        if real.count(False) > len(real) / 5:
            raise UserError(
                f"{real.count(False):,} of the {len(real):,} edges that the lines list are not in "
                "the graph. If each line has a graph of its own, leave graph out. Otherwise, is "
                "it the right graph, and is it undirected or reversed?"
            )

    def _read_listings(self, format: PromptFormat) -> None:
        """Undirected edges are written once if the user's lines do so."""
        lines = [line for own in self._lines.values() for line in own or () if line.edges]
        if not lines or self.task in ROLLOUT_TASKS:
            return
        if not format.free_names and len(self.source.graphs) == 1:
            self._require_own_edges(lines)
        self.assumed.append(
            "Prompts list edges that are drawn from the graph, and not those of your lines. To "
            "have the lines asked as they are, leave graph out."
        )
        backwards = (
            line.answer and not set(pairwise(line.answer)) <= set(line.edges) for line in lines
        )
        format.two_way = not self.source.directed and any(backwards)

    def _transcript(self, key: str, format: PromptFormat) -> Transcript:
        given, lines = getattr(self.given, key), self._lines[key]
        if given is None:
            return Transcript()
        if self.task == "moves" and lines:
            nodes = {word: self.source.nodes[number] for word, number in self._numbers.items()}
            begun = [(nodes.get(line.fields["source"]), line) for line in lines]
            if self.given.names == "kept":
                self.doubts += illegal_moves(automaton_of(self.source), begun, key)
            return Transcript()
        if format.free_names or self.task == "moves" or len(self.source.graphs) > 1:
            self.assumed.append(
                f"The examples in {key} are not used as queries or edges of the graph: they do "
                "not say which of its nodes they visit."
            )
            return Transcript()
        if lines is not None:
            return transcripts.from_lines(lines, self._numbers, where=self.given.where(key))
        read = transcripts.from_walks if key == "trained_on" else transcripts.from_queries
        return read(given, self.source)

    def task_data(self, runner: Runner) -> tuple[TaskData, dict[str, np.ndarray]]:
        format, shape = self.format(), runner.shape
        if not format.free_names:
            format.names(self.symbols)
        self._read_listings(format)
        trained, test = (self._transcript(key, format) for key in ("trained_on", "test"))
        fields: dict[str, Any] = {
            "task": self.task,
            "names": "renamed" if format.free_names else "kept",
        }
        if self.task in ROLLOUT_TASKS:
            each = format.answer_size(2) - format.answer_size(1)
            room = shape.n_ctx // (2 if self._lists_edges else 1) // each - 4
            start = self.task == "walk"
            lengths = [len(line.answer or ()) - start for line in self._lines["trained_on"] or ()]
            fields["max_length"] = max(1, min(room, max(lengths, default=STEPS_OF_A_WALK)))
            fields["context"] = "full" if self._lists_edges else "none"
            data = DataConfig(**fields | self.given.queries)
            task_data = rollout_world(self.source, data, seed=self.given.seed)
        else:
            fields |= {} if format.no_path is not None else {"no_path_share": 0}
            fields |= {"max_length": self._longest(trained, test)} | self.given.queries
            if self._lists_edges:
                fields = self._with_context(fields, format, shape)
            elif fields.get("context", "none") != "none":
                raise UserError("A context needs {edges} in the template.")
            task_data = build_task_data(self.source, DataConfig(**fields), seed=self.given.seed)
            if self.given.trained_on is None and self.given.test is None and not format.free_names:
                self.assumed.append(
                    "Test queries are drawn at random, so training may have asked them. To avoid "
                    "that, give trained_on."
                )
        self.doubts += disagreements(task_data, trained, "trained_on")
        self.doubts += disagreements(task_data, test, "test")
        task_data, tables, doubts = with_transcripts(task_data, trained, test)
        self.doubts += doubts
        return task_data, tables

    def _longest(self, *known: Transcript) -> int:
        """The longest query that the files ask."""
        rows = np.concatenate([each.queries for each in known])
        lengths = rows[:, 2].tolist()
        if self.task != "exact" and len(rows):
            lengths = topology_of(self.source, 1).distances(*rows[:, :2].T).tolist()
        elif not len(rows):
            lengths = [len(line.answer or "") - 1 for line in self._lines["trained_on"] or ()]
        if (longest := max(lengths, default=0)) > 0:
            return min(longest, MAX_PATH_LENGTH)
        if "max_length" not in self.given.queries:
            self.assumed.append(
                f"Queries are about paths of up to {DataConfig().max_length} edges. For others, "
                "set max_length."
            )
        return DataConfig().max_length

    def _with_context(
        self, fields: dict[str, Any], format: PromptFormat, shape: Shape
    ) -> dict[str, Any]:
        """The whole graph where training listed that many edges or, failing that, where it fits."""
        if fields.get("context") == "none":
            raise UserError("The template has {edges}, so the context cannot be none.")
        if "context" in fields or "max_edges" in fields:
            return {"context": "decoy"} | fields
        arcs = max(len(self.source.arcs(index)) for index in range(len(self.source.graphs)))
        lines = self._lines["trained_on"] or self._lines["test"] or ()
        room = max((len(line.edges) for line in lines), default=0)
        room = room or self._edges_that_fit(fields["max_length"], format, shape)
        named = len(format.free_names) or len(self.source.nodes)
        if arcs <= room * (1 + format.two_way) and named >= len(self.source.nodes):
            self.assumed.append("Prompts list the whole graph. For a part of it, set max_edges.")
            return fields | {"context": "full"}
        room = min(room, room if lines else DataConfig().max_edges)
        room = max(fields["max_length"], min(room, named // 2) if format.free_names else room)
        self.assumed.append(
            f"Prompts list up to {room} edges round the query. Set max_edges, or context: full."
        )
        return fields | {"context": "decoy", "max_edges": room}

    def _edges_that_fit(self, length: int, format: PromptFormat, shape: Shape) -> int:
        free = format.free_names
        names = {self.symbols[0]: free[0]} if free else format.names(self.symbols)
        node = max(names, key=lambda symbol: len(str(symbol)))
        one, two = (
            len(format.write(Query(node, node, length), [(node, node)] * n, (), names).tokens)
            for n in (1, 2)
        )
        return (shape.n_ctx - one - format.answer_size(length + 1)) // max(1, two - one) + 1

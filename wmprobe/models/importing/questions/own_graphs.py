"""Questions that bring their own graph: each line of ``test`` and ``trained_on`` lists one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.attributes import POSITION
from wmprobe.graphs.source import GraphSource
from wmprobe.models.importing.description import QUERY_KEYS, Description
from wmprobe.models.importing.questions.base import Questions
from wmprobe.models.runners import Runner
from wmprobe.tasks.config import MAX_PATH_LENGTH, DataConfig
from wmprobe.tasks.definitions import TASKS, PathTask
from wmprobe.tasks.disagreements import disagreements
from wmprobe.tasks.example_data import example_data, query_tables
from wmprobe.tasks.formats.base import Names
from wmprobe.tasks.formats.template import Template
from wmprobe.tasks.formats.template_text import Line
from wmprobe.tasks.formats.tokenizers import UnknownWordError
from wmprobe.tasks.likeness import Likeness
from wmprobe.tasks.listed_splits import TEST, TRAIN, VALIDATION
from wmprobe.tasks.own_examples import OwnExamples
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.transcripts import Example, Transcript
from wmprobe.tasks.verdicts import Query

MAX_EXAMPLES = 2000
"""Of each file: the lines that are kept as prompts."""
_VALIDATION_EXAMPLES, _TRIES, _LINES_COMPARED = 400, 16, 20
_CELL = re.compile(r"\(\s*(\d+)\s*,\s*(\d+)\s*\)")


class _Example(NamedTuple):
    query: Query
    line: Line
    place: str


class ExampleQuestions(Questions):
    """The prompts are the user's lines, with the names, the order and the query that they have."""

    def __init__(self, given: Description) -> None:
        unused = {*QUERY_KEYS, *given.reading} - {"min_length", "max_length", "directed"}
        given.refuse(sorted(unused), "a description with a graph")
        if given.names not in ("kept", "renamed"):
            given.refuse(["names"], "a description with a graph")
        if given.test is None and given.trained_on is None:
            raise UserError(
                "With {edges} and no graph, the graphs come from your examples. Give test, "
                "trained_on or both, as lines in the template."
            )
        super().__init__(given.model_copy(update={"names": "kept"}))

    def sample_prompt(self) -> list[int]:
        first, template = next(chain(*self._examples.values())), self.template
        names = template.names({*chain(*first.line.edges), *first.query[:2]})
        return template.write(first.query, first.line.edges, first.query[:1], names).tokens

    def _read(self, key: str) -> Iterator[_Example]:
        if getattr(self.given, key) is None:
            return
        if (lines := self.read(key, self.vocabulary_words)) is None:
            raise UserError(f"With no graph, {key} is a file or a list of lines in the template.")
        for line in lines:
            place = f"{self.given.where(key)}, line {line.number}"
            source = line.fields.get("source") or next(iter(line.answer or ()), None)
            if source is None or not line.edges:
                lacking = "lists no edge" if source else "lacks the first node of its answer"
                raise UserError(f"{place} {lacking}, so it is no whole prompt.")
            length = int(line.fields.get("length", 0))
            yield _Example(Query(source, line.fields["target"], length), line, place)

    @cached_property
    def _examples(self) -> dict[str, list[_Example]]:
        """The first lines of each file. A test prompt that training has anywhere is left out."""
        test, trained = list(islice(self._read("test"), MAX_EXAMPLES + 1)), list[Any]()
        if len(test) > MAX_EXAMPLES:
            test.pop()
            self.assumed.append(f"The first {MAX_EXAMPLES:,} lines of test are asked.")
        unseen = {(own.query, *own.line.edges) for own in test}
        for example in islice(self._read("trained_on"), None if test else MAX_EXAMPLES):
            unseen.discard((example.query, *example.line.edges))
            if len(trained) < MAX_EXAMPLES:
                trained.append(example)
        fresh = [own for own in test if (own.query, *own.line.edges) in unseen]
        if len(fresh) < len(test):
            self.doubts.append(
                f"{len(test) - len(fresh):,} of the {len(test):,} lines of test are in trained_on "
                "too, and are left out."
            )
        return {"test": fresh, "trained_on": trained}

    def _two_way(self, lines: Sequence[Line]) -> bool:
        """As stated, or else as the answers walk the listed edges."""
        along = against = 0
        for line in lines:
            listed, steps = set(line.edges), list(pairwise(line.answer or ()))
            along += sum(step in listed for step in steps)
            against += sum(step not in listed and step[::-1] in listed for step in steps)
        directed = self.given.reading.get("directed")
        if directed is None and min(along, against) > (along + against) / 10:
            self.assumed.append("Edges are undirected: the answers walk them either way round.")
            return True
        once = not any(edge[::-1] in line.edges for line in lines[:1] for edge in line.edges)
        if directed is False and along > 50 and not against and once:
            self.doubts.append(
                f"The edges are said to be undirected, but all {along:,} steps of the answers "
                "walk them as they are written. Are they directed?"
            )
        return directed is False

    def task_data(self, runner: Runner) -> tuple[TaskData, dict[str, np.ndarray]]:
        template, given = self.template, self._examples
        every = list(chain(*given.values()))
        template.two_way = two_way = self._two_way([example.line for example in every])
        words = (chain(*own.line.edges, own.query[:2], own.line.answer or ()) for own in every)
        names = template.names(dict.fromkeys(chain(*words)))
        for example in chain(*(own[:_LINES_COMPARED] for own in given.values())):
            _require_same_tokens(template, example, names)
        given = {key: self._askable(own, key) for key, own in given.items()}
        parts = self._parts(given["test"], given["trained_on"], two_way)
        kept = list(chain(*parts.values()))
        examples = OwnExamples(
            [example.query._replace(graph=number) for number, example in enumerate(kept)],
            [example.line.edges for example in kept],
            np.repeat(list(parts), [len(own) for own in parts.values()]),
            two_way,
        )
        lengths = [length for example in kept if (length := self._length(example))]
        config = DataConfig(
            task=self.task,
            context="full",
            max_edges=max(map(len, examples.listings)),
            min_length=min(lengths, default=1),
            max_length=max(lengths, default=1),
            no_path_share=0 if template.no_path is None else DataConfig().no_path_share,
        )
        source = _graphs(kept, two_way, self.given.where("test" if given["test"] else "trained_on"))
        task_data = example_data(examples, source, config, self.given.seed)
        numbers = {example.place: number for number, example in enumerate(kept)}
        for key, own in given.items():
            placed = {_numbered(each, numbers[each.place], source): each.place for each in own}
            self.doubts += disagreements(task_data, Transcript(placed), key)
        return task_data, query_tables(task_data, examples)

    def _length(self, example: _Example) -> int:
        """0 where the query states none, and there is no path."""
        return self._paths.measured(example.query, self.template.truth(example.line.edges)).length

    @property
    def _paths(self) -> PathTask:
        task = TASKS[self.task]
        assert isinstance(task, PathTask)
        return task

    def _askable(self, examples: list[_Example], key: str) -> list[_Example]:
        """Those whose path has a length within the limits, or that the model can refuse."""
        least = self.given.queries.get("min_length", 1)
        most = self.given.queries.get("max_length", MAX_PATH_LENGTH)
        DataConfig(min_length=least, max_length=most)
        kept, unjoined = list[Any](), list[Any]()
        for own in examples:
            length = self._length(own)
            if not self._paths.solvable(own.query, self.template.truth(own.line.edges)):
                (unjoined if self.template.no_path is None else kept).append(own)
            elif int(least) <= length <= int(most):
                kept.append(own)
        if unjoined:
            sentence = (
                f"In {len(unjoined):,} of the {len(examples):,} lines of {key}, such as "
                f"{unjoined[0].place}, the listed edges hold no path. Are they undirected, is the "
                "template's order of fields right, and does the model have a no_path?"
            )
            if len(unjoined) > len(examples) / 2:
                raise UserError(sentence)
            self.doubts.append(f"{sentence} They are left out.")
        if others := len(examples) - len(kept) - len(unjoined):
            self.assumed.append(
                f"{others:,} lines of {key} are left out: their paths do not have {least} to "
                f"{most} edges."
            )
        return kept

    def _parts(
        self, test: list[_Example], trained: list[_Example], two_way: bool
    ) -> dict[int, list[_Example]]:
        """The examples of each split. The user's test lines come first, in their order."""
        if not test:
            self.doubts.append(
                "No line of test is new to the model, so the test queries are lines of "
                "trained_on: their accuracy may be memory."
            )
            test, trained = trained[::2], trained[1::2]
        if not test:
            raise UserError("No line is left to ask. Check min_length and max_length.")
        spared = min(_VALIDATION_EXAMPLES, len(trained) // 2)
        if spared >= min(len(test), _VALIDATION_EXAMPLES) / 4:
            return {TEST: test, TRAIN: trained[spared:], VALIDATION: trained[:spared]}
        self.assumed.append(
            "Whatever an analysis fits or chooses, it does on other queries about the graphs of "
            "test. To have it use other graphs, give trained_on."
        )
        queries, listings = [own.query for own in test], [own.line.edges for own in test]
        like = Likeness(queries, listings, two_way=two_way)
        rng = np.random.default_rng(self.given.seed)
        others = [self._asked_anew(own, like, rng) for own in test[:_VALIDATION_EXAMPLES]]
        return {TEST: test, TRAIN: trained, VALIDATION: others}

    def _asked_anew(self, example: _Example, like: Likeness, rng: np.random.Generator) -> _Example:
        """Another query about the same listing, if one is found that is like the user's."""
        nodes = list(dict.fromkeys(chain(*example.line.edges)))
        example = example._replace(place=f"a query beside {example.place}")
        for turn, (source, target) in enumerate(rng.choice(len(nodes), (4 * _TRIES, 2))):
            query = example.query._replace(target=nodes[target])
            query = query._replace(source=nodes[source]) if turn < _TRIES else query
            new = query != example.query and query.source != query.target
            if new and like(query, example.line.edges):
                return example._replace(query=query)
        return example


def _require_same_tokens(template: Template, example: _Example, names: Names) -> None:
    """A line may lack its first marker and its ending, which can change the token beside them."""
    line = example.line
    with suppress(UnknownWordError):
        theirs = template.tokenizer.encode(template.tokenizer.accented(line.text.strip()))[0][1:-1]
        answer = None if line.answer is None else [*line.answer] or [str(example.query.source)]
        ours = template.whole(example.query, line.edges, answer, names)
        if not any(ours[at : at + len(theirs)] == theirs for at in range(len(ours))):
            raise UserError(
                f"{example.place} is {line.text.strip()!r:.120}, which the template writes as "
                f"{''.join(map(template.word, ours))!r:.120}, in other tokens. Space template, "
                "edge, between and step exactly as the lines are."
            )


def _graphs(examples: Sequence[_Example], two_way: bool, where: str) -> GraphSource:
    """A maze's cells, named ``(row,column)``, are drawn in their places."""
    graphs = []
    for example in examples:
        graph = (nx.Graph if two_way else nx.DiGraph)(name=re.split(r"[/\\]", where)[-1])
        graph.add_edges_from(example.line.edges)
        graph.add_nodes_from(example.query[:2])
        cells = {node: cell for node in graph if (cell := _CELL.fullmatch(node))}
        places = {node: (float(cell[2]), -float(cell[1])) for node, cell in cells.items()}
        nx.set_node_attributes(graph, places, POSITION)
        graphs.append(graph)
    return GraphSource.from_json(GraphSource(tuple(graphs)).to_json())


def _numbered(example: _Example, graph: int, source: GraphSource) -> Example:
    def number(node: Any) -> int:
        if node not in source.number:
            raise UserError(f"{example.place}: the answer has {node!r}, which no line lists.")
        return source.number[node] + graph * len(source.nodes)

    query, answer = example.query, example.line.answer
    length = query.length or max(0, len(answer or ()) - 1)
    walk = tuple(map(number, answer or ()))
    return Example(number(query.source), number(query.target), length, walk, answer is None)

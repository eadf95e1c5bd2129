"""The task of an imported model: its prompt format, its graphs, and which queries it is asked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models.importing.description import Description
from wmprobe.models.importing.files import read_text, read_vocabulary
from wmprobe.models.importing.huggingface import load_tokenizer
from wmprobe.models.importing.sources import is_hub_name
from wmprobe.models.runners import Shape
from wmprobe.tasks import transcripts
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.disagreements import disagreements
from wmprobe.tasks.formats.base import Names, PromptFormat
from wmprobe.tasks.formats.template import Template
from wmprobe.tasks.formats.template_text import Line, TemplateText
from wmprobe.tasks.formats.tokenizers import Tokenizer, as_tokenizer
from wmprobe.tasks.listed_splits import with_transcripts
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.stream import rollout_world
from wmprobe.tasks.task_data import TaskData, build_task_data, topology_of
from wmprobe.tasks.transcripts import Transcript
from wmprobe.tasks.verdicts import Query
from wmprobe.text import composed

_QUERY_FIELDS = {
    "exact": {"source", "target", "length"},
    "path": {"source", "target"},
    "shortest": {"source", "target"},
    "moves": {"source"},
    "walk": set[str](),
}
_LONGEST_PATH = 64
_STEPS_OF_A_WALK = 256
_PADDED_TO = 128


@dataclass(eq=False)
class Questions:
    """Works out what a description leaves open, and notes what it assumed and what looks wrong.

    The graph and the template are read first, so that their faults show before a model loads.
    """

    given: Description
    assumed: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        given, self.text, self._format = self.given, None, self.given.template
        if isinstance(given.template, str):
            self.text = TemplateText(template=given.template, **given.wording)
            if any("\\n" in text for text in self.text.fixed):
                self.doubts.append(
                    "The template holds a backslash and an n. In YAML, a line break is written "
                    "\\n between double quotes."
                )
        self.task = self._task()
        self._lists_edges = "edges" in self.text.fields if self.text else given.template.lists_edges
        fresh = self._lists_edges and self.task not in ROLLOUT_TASKS
        source = as_source(given.graph, seed=given.seed, fresh=fresh, **given.reading)
        rollout = ROLLOUT_TASKS.get(self.task)
        self.source: GraphSource = rollout.prepared(source) if rollout else source
        self.symbols = rollout.symbols(self.source) if rollout else self.source.nodes

    def _task(self) -> str:
        task = self.given.task
        if self.text is None:
            if task is None:
                raise UserError(
                    f"With a format of your own, name the task: {', '.join(_QUERY_FIELDS)}."
                )
            return task
        shown = set(self.text.fields) - {"edges", "answer"}
        shown |= {"source"} if self.text.begins_answer else set()
        if task is None:
            fitting = [name for name, needed in _QUERY_FIELDS.items() if needed >= shown]
            chosen = "path" if fitting[-1] == "shortest" else fitting[-1]
            self.assumed.append(f"The task is {chosen}, from the template's fields.")
        else:
            chosen = task
        for name in sorted(shown ^ _QUERY_FIELDS[chosen]):
            fault = "has no" if name in shown else "needs a"
            raise UserError(
                f"The task {chosen} {fault} {{{name}}}, unlike the template {self.text.template!r}."
            )
        return chosen

    def format(self, own_tokenizer: Callable[[], Any]) -> PromptFormat:
        """The prompt format, over the model's own tokenizer unless a vocabulary was given."""
        if isinstance(self._format, str):
            self._format = self._template(self._tokenizer(own_tokenizer))
        return self._format

    def sample_prompt(self) -> list[int]:
        """The tokens of some query about an edge, with its answer's first step."""
        format = self.format(lambda: None)
        u, v = next(iter(self.source.graphs[0].edges))
        if free := format.free_names:
            names: Names = dict(zip([u, v, *self.symbols[-1:]], free, strict=False))
        else:
            names = format.names(self.symbols)
        query = {"walk": None, "moves": Query(u, None, 0)}.get(self.task, Query(u, v, 1))
        context = [(u, v)] if self._lists_edges else None
        return format.write(query, context, [] if self.task == "moves" else [u], names).tokens

    def _template(self, tokenizer: Tokenizer) -> Template:
        given, bos, names = self.given, self.given.bos, self.given.names
        if bos is None and tokenizer.bos is not None:
            bos = True if tokenizer.is_language and self.task in ROLLOUT_TASKS else None
            written = tokenizer.word(tokenizer.bos) in given.template
            if not (bos or tokenizer.prefix or written):
                self.assumed.append(
                    f"Prompts do not begin with {tokenizer.word(tokenizer.bos)!r}. If the "
                    "model's training text did, add bos: true."
                )
        if names == "renamed" and (lines := self._lines["trained_on"]) and self.task != "moves":
            words = {word for line in lines for edge in line.edges for word in edge}
            names = sorted(words | {word for line in lines for word in line.answer or ()})
        template = Template(given.template, tokenizer, names=names, bos=bos, **given.wording)
        if names == "renamed" and not tokenizer.is_language:
            self.assumed.append(
                f"Any of {len(template.free_names)} words of the vocabulary can name a node. To "
                "choose them, give names a list."
            )
        if template.end < 0 and self.task not in ROLLOUT_TASKS:
            raise UserError(
                "Nothing ends an answer: the vocabulary has no end-of-text token, and no token "
                "follows {answer} in the template."
            )
        return template

    def _tokenizer(self, own: Callable[[], Any]) -> Tokenizer:
        chosen = self.given.vocabulary
        if chosen is None and (chosen := own()) is None:
            raise UserError(
                "The model comes with no tokenizer. Give a vocabulary: JSON from word to token, "
                "nanoGPT's meta.pkl, or a Hugging Face tokenizer."
            )
        if isinstance(chosen, str | PathLike):
            path = Path(chosen).expanduser()
            whole = path.is_dir() or (is_hub_name(chosen) and not path.exists())
            chosen = load_tokenizer(str(path)) if whole else read_vocabulary(path)
        return as_tokenizer(chosen)

    def check_vocabulary(self, d_vocab: int) -> None:
        """A model may have more tokens than its vocabulary, as padding, and never fewer."""
        if not isinstance(self._format, Template):
            return
        tokenizer = self._format.tokenizer
        sizes = f"The vocabulary has {tokenizer.size:,} tokens and the model {d_vocab:,}"
        if tokenizer.plain_size > d_vocab:
            raise UserError(f"{sizes}, so it is not this model's vocabulary.")
        spare = d_vocab - tokenizer.size
        padded = d_vocab % 8 == 0 and (spare < _PADDED_TO or tokenizer.is_language)
        if spare > 0 and not padded:
            self.doubts.append(f"{sizes}. Is it this model's vocabulary?")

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
        return {key: self._read(key, getattr(self.given, key)) for key in ("trained_on", "test")}

    def _read(self, key: str, given: Any) -> list[Line] | None:
        if isinstance(given, str | PathLike):
            text, where = read_text(Path(given).expanduser()), str(given)
        elif isinstance(given, list | tuple) and given and all(isinstance(g, str) for g in given):
            text, where = "\n".join(line.removesuffix("\n") for line in given), key
        else:
            return None
        if self.text is None:
            raise UserError(f"{key}: lines of text need a template. Give lists of nodes instead.")
        if not (lines := list(self.text.lines(text, self._numbers, where=where))):
            raise UserError(f"{where} is empty.")
        return lines

    def _transcript(self, key: str, format: PromptFormat) -> Transcript:
        given, lines = getattr(self.given, key), self._lines[key]
        if given is None:
            return Transcript()
        if format.free_names or self.task == "moves" or len(self.source.graphs) > 1:
            self.assumed.append(
                f"The examples in {key} are not used as queries or edges of the graph: they do "
                "not say which of its nodes they visit."
            )
            return Transcript()
        if lines is not None:
            where = str(given) if isinstance(given, str | PathLike) else key
            return transcripts.from_lines(lines, self._numbers, where=where)
        read = transcripts.from_walks if key == "trained_on" else transcripts.from_queries
        return read(given, self.source)

    def task_data(
        self, format: PromptFormat, shape: Shape
    ) -> tuple[TaskData, dict[str, np.ndarray]]:
        """The split graphs, and the tables of what is known of training and testing."""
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
            fields["max_length"] = max(1, min(room, max(lengths, default=_STEPS_OF_A_WALK)))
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
            return min(longest, _LONGEST_PATH)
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
        if arcs <= room and named >= len(self.source.nodes):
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

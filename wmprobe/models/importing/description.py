"""The keys that describe someone's model, in a file or as arguments."""

import inspect
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from wmprobe.errors import UserError, suggestion
from wmprobe.graphs.read import read_graph
from wmprobe.graphs.worlds.named import as_world
from wmprobe.settings import Settings, read_settings
from wmprobe.tasks.config import TaskName
from wmprobe.tasks.formats.base import PromptFormat
from wmprobe.tasks.formats.template_text import TemplateText

QUERY_KEYS = (
    "context",
    "max_edges",
    "min_length",
    "max_length",
    "no_path_share",
    "held_out_share",
    "held_out_queries",
)
_QUERY_FIELDS: dict[TaskName, set[str]] = {
    "exact": {"source", "target", "length"},
    "shortest": {"source", "target"},
    "path": {"source", "target"},
    "moves": {"source"},
    "walk": set(),
}
_PATH_KEYS = ("model", "graph", "vocabulary", "trained_on", "test", "untrained", "config")
_MAY_BE_NAMES = ("model", "graph", "vocabulary", "untrained")
"""A value that is no file may name a model on the Hub, a data set or a generator."""
_TEXT_KEYS = (
    *("between", "no_path", "name", "run", "names", "moves", "start", "member", "name_from"),
    *("vocabulary", "trained_on", "test"),
)
"""YAML would read the names ``01``, ``NO`` and ``1:30`` in these as 1, false and 90."""


class Description(Settings):
    """The arguments of ``wmprobe.wrap``, which documents them."""

    model: Any
    graph: Any = None
    template: Any
    task: TaskName | None = None
    vocabulary: Any = None
    edge: str = "{u} {v}"
    between: str | None = None
    step: str = " "
    no_path: str | None = None
    names: Any = "kept"
    bos: bool | None = None
    moves: list[Any] | None = Field(default=None, min_length=1)
    outputs: Literal["softmax", "sigmoid"] | None = None
    start: Any = None
    trained_on: Any = None
    test: Any = None
    untrained: Any = None
    config: Any = None
    name: str | None = None
    run: str | None = None
    training_step: int | None = Field(default=None, ge=0)
    seed: int = Field(default=0, ge=0)
    queries: dict[str, Any] = Field(default_factory=dict)
    reading: dict[str, Any] = Field(default_factory=dict)

    @property
    def wording(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("edge", "between", "step", "no_path")}

    @cached_property
    def text(self) -> TemplateText | None:
        """The template, unless it is a format of the user's own."""
        if isinstance(self.template, str):
            return TemplateText(template=self.template, **self.wording)
        return None

    @property
    def fields(self) -> set[str]:
        """What a prompt shows."""
        if self.text is None:
            return _QUERY_FIELDS[self.task_name] | (
                {"edges"} if self.template.lists_edges else set()
            )
        return {*self.text.fields, *(["source"] if self.text.begins_answer else [])} - {"answer"}

    @cached_property
    def task_name(self) -> TaskName:
        """As stated, or else the last task whose queries have the template's fields."""
        if self.text is None:
            if self.task is None:
                tasks = ", ".join(_QUERY_FIELDS)
                raise UserError(f"With a format of your own, name the task: {tasks}.")
            return self.task
        shown = self.fields - {"edges"}
        unlisted = self.graph is None or as_world(self.graph) is not None
        of_moves = unlisted or self.moves is not None or self.start is not None
        if not self.fields and (self.task == "moves" or (self.task is None and of_moves)):
            return "moves"
        task = self.task or [name for name, own in _QUERY_FIELDS.items() if own >= shown][-1]
        for name in sorted(shown ^ _QUERY_FIELDS[task]):
            fault = "has no" if name in shown else "needs a"
            raise UserError(
                f"The task {task} {fault} {{{name}}}, unlike the template {self.template!r}."
            )
        return task

    def refuse(self, keys: Iterable[str], serves: str) -> None:
        """Refuse a key that would have no effect here, and say what it ``serves``."""
        for key in keys:
            known = type(self).model_fields.get(key)
            changed = known is not None and getattr(self, key) != known.default
            if changed or key in self.queries or key in self.reading:
                raise UserError(f"{key} has no effect here: it is for {serves}. Leave it out.")

    def where(self, key: str) -> str:
        """What a message calls the lines of ``trained_on`` or ``test``."""
        given = getattr(self, key)
        return str(given) if isinstance(given, str | PathLike) else key

    @property
    def files(self) -> list[PathLike[str]]:
        values = (getattr(self, key) for key in _PATH_KEYS)
        listed = (each for own in values for each in (own if isinstance(own, list) else [own]))
        return [each for each in listed if isinstance(each, PathLike)]

    @property
    def model_settings(self) -> Mapping[str, Any]:
        if isinstance(self.config, str | PathLike):
            return read_settings(Path(self.config))
        return (
            self.config
            if isinstance(self.config, Mapping)
            else getattr(self.config, "__dict__", {})
        )


def describe(keys: Mapping[str, Any]) -> Description:
    """Sort flat keys into those of the model, of its queries, and of reading its graph."""
    given = {key.replace("-", "_"): value for key, value in keys.items() if value is not None}
    if isinstance(given.get("format"), PromptFormat):
        given["template"] = given.pop("format")
    if "tokenizer" in given:
        given.setdefault("vocabulary", given.pop("tokenizer"))
    if "undirected" in given:
        directed = not _validated("undirected", given.pop("undirected"), bool)
        if _validated("directed", given.setdefault("directed", directed), bool) != directed:
            raise UserError("directed and undirected contradict each other. Give one of them.")
    own = [key for key in Description.model_fields if key not in ("queries", "reading")]
    known = inspect.signature(read_graph).parameters
    flags = [key for key in known if key not in ("source", *own)]
    for key in given.keys() - {*own, *flags, *QUERY_KEYS}:
        raise UserError(f"Unknown key {key!r}.{suggestion(key, [*own, *flags, *QUERY_KEYS])}")
    if not isinstance(given.get("template", ""), str | PromptFormat):
        raise UserError(
            'template is text in quotes, such as "{source} {target} {answer}\\n", or an instance '
            f"of a PromptFormat, not {given['template']!r:.80}."
        )
    if isinstance(given.get("step"), int):
        raise UserError("step is the text between an answer's nodes. Did you mean training_step?")
    for key in ("edge", "between", "step", "no_path"):
        if not isinstance(given.get(key, ""), str):
            raise UserError(f"{key} is text, not {given[key]!r:.80}. In YAML, put it in quotes.")
    if not isinstance(given.get("names", ""), Iterable):
        raise UserError(f"names is kept, renamed, a mapping or a list, not {given['names']!r:.80}.")
    config = given.get("config", {})
    if not isinstance(config, str | PathLike | Mapping) and not hasattr(config, "__dict__"):
        raise UserError(f"config is a mapping of settings, or its file, not {config!r:.80}.")
    queries = {key: given.pop(key) for key in QUERY_KEYS if key in given}
    reading = {k: _validated(k, given.pop(k), known[k].annotation) for k in flags if k in given}
    return Description(**given, queries=queries, reading=reading)


def _validated(key: str, value: Any, annotation: Any) -> Any:
    """The value as its type, so that the text ``"false"`` is false."""
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        raise UserError(f"{key}: {error.errors()[0]['msg']}, not {value!r:.80}.") from None


def read_description(path: Path) -> Description:
    """From YAML, JSON or TOML, with paths taken as relative to the file."""
    keys = read_settings(path, as_text=_TEXT_KEYS)
    if "tokenizer" in keys:
        keys.setdefault("vocabulary", keys.pop("tokenizer"))
    if isinstance(words := keys.get("vocabulary"), dict):
        keys["vocabulary"] = {w: int(t) if str(t).isdigit() else t for w, t in words.items()}

    def located(key: str, value: Any) -> Any:
        if isinstance(value, list) and key == "model":
            return [located(key, each) for each in value]
        if not isinstance(value, str):
            return value
        beside = path.parent / Path(value).expanduser()
        is_name = key in _MAY_BE_NAMES and "*" not in value and not Path(value).exists()
        return value if is_name and not beside.exists() and not _is_file_name(value) else beside

    try:
        return describe({k: located(k, v) if k in _PATH_KEYS else v for k, v in keys.items()})
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _is_file_name(value: str) -> bool:
    return Path(value).suffix[1:].isalpha() and ":" not in value

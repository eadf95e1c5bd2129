"""A template as text: its fields, how they are filled in, and how filled lines are read back."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from string import Formatter
from typing import NamedTuple

from wmprobe.errors import UserError, suggestion
from wmprobe.tasks.formats.tokenizers import Span
from wmprobe.text import composed

FIELDS = ("source", "target", "length", "edges", "answer")
MAX_EXAMPLE_CHARACTERS = 65_536
"""Of a query with its answer. Parsing one that does not fit takes more than linear time."""

Parts = list[tuple[str, str | None]]
"""Each stretch of fixed text, with the field that follows it."""


@dataclass
class Filled:
    """A text, and where each value stands in it: by field, with ``u`` and ``v`` for the edges."""

    pieces: list[str] = field(default_factory=list)
    spans: dict[str, list[Span]] = field(default_factory=dict)
    size: int = 0

    def add(self, text: str, role: str | None = None) -> None:
        if role is not None:
            self.spans.setdefault(role, []).append((self.size, self.size + len(text)))
        self.pieces.append(text)
        self.size += len(text)

    @property
    def values(self) -> list[Span]:
        return sorted(span for own in self.spans.values() for span in own)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Line(NamedTuple):
    """One example in a file, in words. ``answer`` is empty for a prompt, and None for no path."""

    number: int
    fields: dict[str, str]
    edges: list[tuple[str, str]]
    answer: list[str] | None
    text: str


@dataclass(frozen=True, kw_only=True)
class TemplateText:
    """The wording of a prompt and its answer. :class:`Template` documents the keys."""

    template: str
    edge: str = "{u} {v}"
    between: str | None = None
    step: str = " "
    no_path: str | None = None

    def __post_init__(self) -> None:
        if self.fields.count("answer") != 1:
            raise UserError(
                f"The template {self.template!r} needs {{answer}} exactly once, where the model "
                "writes its nodes."
            )
        if self.fields[-1] != "answer":
            raise UserError(
                f"The template has {{{self.fields[-1]}}} after {{answer}}. What follows the answer "
                "ends it, and must be fixed text."
            )
        if self.begins_answer and self.no_path is not None:
            raise UserError("no_path needs {source} in the template, ahead of {answer}.")
        if self.fields.count("edges") > 1:
            raise UserError("The template lists {edges} twice.")
        if sorted(name for _, name in self._edge if name) != ["u", "v"]:
            raise UserError(f"edge needs {{u}} and {{v}} once each, unlike {self.edge!r}.")

    @cached_property
    def _parts(self) -> Parts:
        return _parse(self.template, FIELDS, "template")

    @cached_property
    def _edge(self) -> Parts:
        return _parse(self.edge, ("u", "v"), "edge")

    @cached_property
    def fields(self) -> list[str]:
        return [name for _, name in self._parts if name]

    @property
    def begins_answer(self) -> bool:
        """Whether the source stands only as the answer's first node, on which a prompt ends."""
        return "target" in self.fields and "source" not in self.fields

    @property
    def ending(self) -> str:
        """What follows the answer."""
        return self._parts[-1][0]

    @property
    def opening(self) -> str:
        """The fixed text just before the answer."""
        return self._parts[-2][0]

    @property
    def _between(self) -> str:
        if self.between is not None:
            return self.between
        return "" if self._edge[0][0] or self._edge[-1][0] else " "

    @property
    def fixed(self) -> list[str]:
        """Every stretch of text that is no node's name."""
        listing = [*(text for text, _ in self._edge), self._between]
        texts = [text for text, _ in self._parts] + (listing if "edges" in self.fields else [])
        return [*texts, self.step, self.no_path or ""]

    def fill(
        self, values: Mapping[str, str], edges: Sequence[tuple[str, str]], answer: Sequence[str]
    ) -> Filled:
        """The text up to the answer's last word."""
        filled = Filled()
        for text, name in self._parts[:-1]:
            filled.add(text)
            if name == "answer":
                for place, word in enumerate(answer):
                    filled.add(self.step if place else "")
                    filled.add(word, name)
            elif name == "edges":
                for place, edge in enumerate(edges):
                    filled.add(self._between if place else "")
                    for fixed, end in self._edge:
                        filled.add(fixed)
                        filled.add(edge[end == "v"] if end else "", end)
            elif name:
                filled.add(values[name], name)
        return filled

    def compounds(self, names: Collection[str]) -> dict[str, tuple[str, str]]:
        """The names that are two others as the template writes them side by side."""
        parts = self._parts[1:-1] + (self._edge[1:-1] if "edges" in self.fields else [])
        found = {}
        for gap in {self.step, self._between, *(text for text, _ in parts)} - {""}:
            for name in (name for name in names if gap in name):
                for at in re.finditer(re.escape(gap), name):
                    if name[: at.start()] in names and name[at.end() :] in names:
                        found[name] = name[: at.start()], name[at.end() :]
        return found

    def lines(self, text: str, names: Collection[str], *, where: str) -> Iterator[Line]:
        """The examples in a text, whatever their spacing.

        A line may lack a first marker such as ``<bos>``, its ending, or its whole answer: files
        often leave those to the code that tokenises them. Accents come back composed.
        """
        text = composed(text)
        for whole, (first, second) in self.compounds(names).items():
            if whole in text:
                raise UserError(
                    f"{where}: {whole!r} may be one node, or the nodes {first!r} and {second!r}. "
                    "Give lists of nodes in place of text, or give names a mapping."
                )
        most = MAX_EXAMPLE_CHARACTERS if "target" in self.fields else len(text) + 1
        name = self._name_pattern(names)
        example = re.compile(self._example_pattern(name))
        step = re.compile(rf"({name})(?:{_loose(self.step)}(?=\S)|\Z)")
        pair = "".join(_loose(t) + (f"(?P<{n}>{name})" if n else "") for t, n in _bare(self._edge))
        after = _loose(self._edge[-1][0] + self._between + self._edge[0][0])
        edge = re.compile(rf"{pair}(?:{after}(?=\S)|\Z)")
        start, number = 0, 1
        while word := _WORD.search(text, start):
            number += text.count("\n", start, word.start())
            found = example.match(text, word.start(), word.start() + most)
            if found and len(found[0]) == most:
                raise UserError(
                    f"{where}, line {number}: an example may have at most {most:,} characters. "
                    "Put each on a line of its own."
                )
            try:
                if not found:
                    raise ValueError
                fields = {key: value or "" for key, value in found.groupdict().items()}
                listed, said = fields.pop("edges", "").strip(), fields.pop("answer").strip()
                listed = listed.removeprefix(self._edge[0][0].strip())
                listed = listed.removesuffix(self._edge[-1][0].strip()).strip()
                edges = [(each["u"], each["v"]) for each in _tiles(edge, listed)]
                none = self.no_path is not None and said.split() == composed(self.no_path).split()
                answer = None if none else [each[1] for each in _tiles(step, said)]
            except ValueError:
                shown = text[word.start() : word.start() + 100].partition("\n")[0]
                raise UserError(
                    f"{where}, line {number}: {shown!r} does not fit the template "
                    f"{self.template!r} with the step {self.step!r}."
                ) from None
            yield Line(number, fields, edges, answer, found[0])
            start = found.end()
            number += text.count("\n", word.start(), start)

    def _name_pattern(self, names: Collection[str]) -> str:
        """Any run of characters that the fixed text does not use, or a name that has some. A
        maze's cell, such as ``( 0 , 1 )``, is one name whatever it holds."""
        marks = "".join(sorted({c for text in self.fixed[:-1] for c in text if not c.isalnum()}))
        plain = rf"[^\s{re.escape(marks)}]+?"
        awkward = sorted((n for n in names if not re.fullmatch(plain, n)), key=len, reverse=True)
        cell = [] if "(" in marks else [r"\( *\d+ *, *\d+ *\)"]
        return f"(?:{'|'.join([*map(re.escape, awkward), *cell, plain])})"

    def _example_pattern(self, name: str) -> str:
        def run(*texts: str) -> str:
            return r"[\s\S]*?" if "\n" in "".join(texts) else ".*?"

        holds = {"length": r"\d+", "edges": run(self.edge, self._between)}
        pattern, seen = "", set()
        for place, (text, key) in enumerate(self._parts[:-2]):
            if place == 0:
                pattern, text = _first_marker(text)
            beside_edges = "edges" in (key, self._parts[place - 1][1])
            pattern += _loose(text, needed=not beside_edges or bool(text.strip()))
            pattern += f"(?P={key})" if key in seen else f"(?P<{key}>{holds.get(key or '', name)})"
            seen.add(key)
        opening = _loose(self.opening)
        if not seen:
            marker, rest = _first_marker(self.opening)
            opening = marker + _loose(rest)
        answered = f"{opening}(?P<answer>{run(self.step)})"
        line_end = r"[ \t]*(?:\n|\Z)"
        if "\n" in self.step:
            line_end = r"\s*\Z" if self.ending.strip() else r"[ \t]*\n[ \t]*\n|\s*\Z"
        ending = rf"\s*{_loose(self.ending.strip())}|" if self.ending.strip() else ""
        return f"{pattern}(?:{answered}|{_loose(self.opening.rstrip())}|)(?:{ending}{line_end})"


_WORD = re.compile(r"\S")


def _parse(template: str, known: Sequence[str], key: str) -> Parts:
    """The parts, of which the last has no field."""
    parts: Parts = []
    pending = ""
    try:
        parsed = list(Formatter().parse(template))
    except ValueError as error:
        raise UserError(
            f"{key}: {template!r} has an unpaired brace. Write a brace itself as {{{{ or }}}}."
        ) from error
    for text, name, style, conversion in parsed:
        pending += text
        if name is None:
            continue
        if name not in known:
            raise UserError(f"{key}: unknown field {{{name}}}.{suggestion(name, known)}")
        if style or conversion:
            raise UserError(f"{key}: {{{name}}} takes no format. Spell the nodes with names.")
        parts.append((pending, name))
        pending = ""
    return [*parts, (pending, None)]


def _first_marker(text: str) -> tuple[str, str]:
    """A pattern for a marker such as ``<bos>``, which a line may lack, and the text after it."""
    marker = re.match(r"\s*(<[^<>]+>|\[[^\[\]]+\])?\s*", text)
    assert marker is not None
    return f"(?:{_loose(marker[0].lstrip())})?", text[marker.end() :]


def _bare(parts: Parts) -> Parts:
    """Without the text before the first field and after the last."""
    return [("", parts[0][1]), *parts[1:-1]]


def _loose(text: str, *, needed: bool = True) -> str:
    """A pattern for fixed text with any spacing. Some space is needed only between two words."""
    pieces = re.findall(r"\w+|[^ \t]", composed(text))
    if not pieces:
        return "" if not text else r"[ \t]+" if needed else r"[ \t]*"
    pattern = r"[ \t]*".join(map(re.escape, pieces))
    before = "+" if text[0] == " " and pieces[0].isalnum() else "*"
    after = "+" if text[-1] == " " and pieces[-1].isalnum() else "*"
    return rf"[ \t]{before}{pattern}[ \t]{after}"


def _tiles(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Matches that cover the text, one after another."""
    start = 0
    while start < len(text):
        if not (found := pattern.match(text, start)):
            raise ValueError
        yield found
        start = found.end()

"""Walk an XML document without building its tree or expanding its entities."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, XMLParser

from wmprobe.errors import UserError
from wmprobe.graphs.files.text import Text
from wmprobe.text import check_nesting

_CHUNK = 1 << 20
_CUSTOM_ENTITY = re.compile(rb"&(?!(amp|lt|gt|quot|apos);)[A-Za-z_][\w.-]{0,99};")


class Tag(NamedTuple):
    """An element as it opens, or as it closes, with the ``text`` before its first child."""

    name: str
    attributes: dict[str, str]
    parent: str
    line: int
    closes: bool = False
    text: str = ""

    def required(self, attribute: str, text: Text) -> str:
        if attribute not in self.attributes:
            raise text.error(self.line, f"<{self.name}> has no {attribute}. Add it.")
        return self.attributes[attribute]


class _Recorder:
    def __init__(self, text: Text, first_line: int) -> None:
        self.parser = XMLParser(target=self, encoding="utf-8")
        self.tags: list[Tag] = []
        self._where, self._first_line = text.where, first_line
        self._open: list[Tag] = []
        self._text: list[str] = []
        self._leading: list[str | None] = []

    def start(self, name: str, attributes: dict[str, str]) -> None:
        line = self.parser.parser.CurrentLineNumber + self._first_line
        parent = self._open[-1].name if self._open else ""
        tag = Tag(name.rpartition("}")[2], attributes, parent, line)
        self._open.append(tag)
        self.tags.append(tag)
        self._settle_text()
        self._leading.append(None)
        check_nesting(len(self._open), self._where)

    def data(self, text: str) -> None:
        self._text.append(text)

    def end(self, name: str) -> None:
        self._settle_text()
        self.tags.append(Tag(*self._open.pop()[:4], True, self._leading.pop() or ""))

    def _settle_text(self) -> None:
        if self._leading and self._leading[-1] is None:
            self._leading[-1] = "".join(self._text)
        self._text.clear()


def walk(text: Text, root: str) -> Iterator[Tag]:
    """Every element, without its namespace, once as it opens and once as it closes."""
    data = text.data.lstrip()
    first_line = text.data.count(b"\n", 0, len(text.data) - len(data))
    recorder = _Recorder(text, first_line)
    refusal = UserError(
        f"{text.where} uses XML entities, which wmprobe does not expand. Write their text out."
    )
    # Under an external DTD, expat would drop an unknown entity from an attribute silently.
    if "<!DOCTYPE" in text.head and _CUSTOM_ENTITY.search(data):
        raise refusal
    try:
        for start in range(0, len(data) + _CHUNK, _CHUNK):
            if start < len(data):
                recorder.parser.feed(data[start : start + _CHUNK])
            else:
                recorder.parser.close()
            for tag in recorder.tags:
                if not tag.parent and tag.name != root:
                    raise text.error(tag.line, f"<{tag.name:.40}> where <{root}> should stand.")
                yield tag
            recorder.tags.clear()
    except DefusedXmlException as error:
        raise refusal from error
    except ParseError as error:
        raise text.error(
            error.position[0] + first_line,
            f"not well-formed XML ({ErrorString(error.code)}). The file is damaged or cut "
            "short: export it again.",
        ) from error

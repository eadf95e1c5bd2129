"""Bytes as text, whatever the encoding and the line ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO, TextIOWrapper

from wmprobe.errors import UserError
from wmprobe.graphs import limits
from wmprobe.graphs.listing import shown
from wmprobe.text import decode

_BINARY = {
    rb"\x80[\x02-\x05]": "a Python pickle, which could run code. Load it yourself",
    rb"\x93NUMPY": "a NumPy array. Load it yourself and pass the array to read_graph",
    rb"PAR1\x15|ARROW1\x00": "a Parquet or Arrow table. Save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet or a document. Save the edges as .xlsx or CSV",
    rb"\x00\x00\x00.\x0a\x09OSMHeader": "OpenStreetMap PBF. Convert it to XML",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a picture or a PDF. Give an edge list",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "a 7z, RAR or Zstandard archive. Unpack it first",
}
_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,80}encoding=["'](?!(?i:utf))([\w-]{1,30})""")
_PROBE = 1 << 16


@dataclass(frozen=True)
class Text:
    """A file's content as UTF-8, with line feeds and no byte-order mark."""

    data: bytes
    where: str
    name: str

    @cached_property
    def head(self) -> str:
        """Enough of the start to tell the format by."""
        return self.data[:_PROBE].decode(errors="ignore")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number. Very long lines are refused before any is split."""
        step = limits.LINE_CHARACTERS
        start = 0
        while len(self.data) - start > step:
            if (end := self.data.rfind(b"\n", start, start + step)) < 0:
                raise self.error(
                    self.data.count(b"\n", 0, start) + 1,
                    f"longer than the limit of {step:,} bytes. Write one edge a line.",
                )
            start = end + 1
        return enumerate(TextIOWrapper(BytesIO(self.data), encoding="utf-8", newline="\n"), 1)

    def at(self, line: int) -> str:
        return f"{self.where}, line {line}"

    def error(self, line: int, message: str) -> UserError:
        return UserError(f"{self.at(line)}: {message}")


def as_text(data: bytes, *, encoding: str | None, where: str, name: str) -> tuple[Text, list[str]]:
    """The text, and a note on its encoding."""
    for magic, what in _BINARY.items():
        if re.match(magic, data, re.DOTALL) and encoding is None:
            raise UserError(f"{where} is {what}.")
    declared = _DECLARED.match(data)
    content, used = decode(
        data,
        where=where,
        encoding=encoding,
        legacy=declared[1].decode() if declared else "windows-1252",
        advice="Name it with --encoding (such as cp1251, shift_jis or gb18030).",
    )
    note = f"Decoded as {used}." if encoding or "utf" in used else _about_encoding(content, used)
    # Marks stand inside files that were joined; DOS ends a file with Ctrl-Z.
    content = content.replace("\n\ufeff", "\n").removesuffix("\x1a")
    text = Text(_without_fence(content.encode(errors="replace")), where, name)
    if (nul := text.data.find(b"\0")) >= 0:
        raise text.error(
            text.data.count(b"\n", 0, nul) + 1,
            "a NUL byte, so the file is binary or damaged. If it is UTF-16 with no byte-order "
            "mark, pass --encoding utf-16-le.",
        )
    return text, [note]


def _about_encoding(content: str, encoding: str) -> str:
    """Show the first name that a wrong encoding would spoil."""
    example = ""
    if first := re.search(r"[^\x00-\x7f]", content):
        line, near = content.count("\n", 0, first.end()) + 1, max(0, first.start() - 20)
        word = re.search(r"[^\t\n,;]*[^\x00-\x7f][^\t\n,;]*", content[near : near + 40])
        example = f", in which line {line} has {shown(word and word[0])}"
    return f"Decoded as {encoding}{example}. If that is wrong, pass --encoding."


def _without_fence(data: bytes) -> bytes:
    """Drop the code fence around text that was copied from Markdown, keeping line numbers."""
    if (fence := re.match(rb"(\s*)```[\w-]* *(?=\n)", data)) and data.rstrip().endswith(b"\n```"):
        return fence[1] + data[fence.end() :].rstrip()[:-3]
    return data

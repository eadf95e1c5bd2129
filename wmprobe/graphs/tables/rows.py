"""Lines as rows of cells: quotes, comments and blank rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from wmprobe.graphs.files.text import Text
from wmprobe.graphs.listing import counted, shown

Row = tuple[int, list[str]]
"""A line's number and its cells."""

SPACES = " "
MARKERS = ("#", "%", "//")
RULE = re.compile(r"(?>(?:[-=]{3,}+[+|:,;\s]*+)+)|[+|][:\s]*+-[-=+|:\s]*+")
ATTRIBUTES = re.compile(r"""(?<=[\s,;|])\{(['"].*)?\}\s*$""")
MISSING = frozenset(("", "-", "na", "n/a", "nan", "null", "none", "#n/a", "."))
DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}\b")
_NUMBER = re.compile(r"[-+]?(\d[\d.,\u00a0\u202f]*|\.\d+)([eE][-+]?\d+)?")
_GLUED = re.compile(r"(#|%|//)[^\s#%!/=*-]")
_MOST_LINES_IN_A_CELL = 200


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    return bool(_NUMBER.fullmatch(cell))


def is_count(cell: object) -> bool:
    """Whether a cell is a whole number that could count nodes or edges."""
    return str(cell).isdecimal() and len(str(cell)) < 12


def filled(cells: list[str]) -> int:
    """The width of a row without its empty cells at the end."""
    return next((len(cells) - i for i, cell in enumerate(reversed(cells)) if cell), 0)


class Splitter:
    """Splits a line at one separator. Unlike ``csv``, it tells quoted spaces from padding."""

    def __init__(self, sep: str) -> None:
        self.sep = sep
        if sep == SPACES:
            pad, end, bare = r"\s*+", r"(\s+(?=\S)|\s*\Z)", r"\S*"
        else:
            mark = re.escape(sep)
            pad, end, bare = rf"(?>(?:(?!{mark})\s)*)", rf"({mark}|\Z)", rf"(?>(?:(?!{mark}).)*)"
        closed = rf'"((?>(?:[^"]++|"")*))"{"" if sep == SPACES else pad}'
        self._cell = re.compile(rf"{pad}(?:{closed}|({bare})){end}", re.DOTALL)

    def __call__(self, line: str) -> list[str] | None:
        """The cells, or None if a quote is left open."""
        if '"' not in line:
            if self.sep == SPACES:
                return line.split()
            return [cell.strip() for cell in line.split(self.sep)]
        cells, position = [], 0
        while cell := self._cell.match(line, position):
            quoted, bare, end = cell.groups()
            if quoted is None and bare.startswith('"') and bare.count('"') % 2:
                return None
            cells.append(bare.strip() if quoted is None else quoted.replace('""', '"'))
            position = cell.end()
            if not end or (self.sep == SPACES and position == len(line)):
                break
        return cells


@dataclass
class Table:
    """A text with a known separator. ``comments`` is the user's word on lines that start '#'."""

    text: Text
    sep: str
    width: int
    skip: int = 0
    comments: bool | None = None
    attributes: bool = False
    names: frozenset[str] = frozenset()
    remarks: list[tuple[int, str]] = field(default_factory=list)
    _skipped: int = 0
    _doubts: dict[str, str] = field(default_factory=dict)

    @cached_property
    def split(self) -> Splitter:
        return Splitter(self.sep)

    def rows(self, start: int = 0) -> Iterator[Row]:
        """The rows from line ``start`` on that are neither blank nor comments."""
        self._skipped, self._doubts, self.remarks = 0, {}, []
        lines = islice(self.text.lines(), self.skip, None)
        split, attributes = self.split, self.attributes
        trailing = self.comments or (self.comments is None and self.sep == SPACES)
        spaced = self.sep == SPACES
        cells: list[str] | None
        for number, line in lines:
            first = line.lstrip()[:1]
            if not first or (first in "#%/-=+|:" and self._is_aside(number, line.strip())):
                continue
            if attributes:
                line = ATTRIBUTES.sub("", line)
            if trailing and "#" in line:
                line = self._without_remark(line)
            if spaced and '"' not in line:
                cells = line.split()
            elif (cells := split(line)) is None:
                cells = self._continued(number, line, lines)
            if number >= start and any(cells):
                yield number, cells

    def notes(self) -> list[str]:
        """What the last pass over the rows skipped or doubted."""
        skipped = [f"Skipped {counted(self._skipped, 'comment line')}."] if self._skipped else []
        return [*skipped, *self._doubts.values()]

    def _is_aside(self, number: int, line: str) -> bool:
        if RULE.fullmatch(line):
            return True
        if self.comments is False or not line.startswith(MARKERS):
            return False
        if self.comments is None and self._is_edge(number, line):
            return False
        self._skipped += 1
        if len(self.remarks) < 100:
            self.remarks.append((number, line))
        return True

    def _is_edge(self, number: int, line: str) -> bool:
        """Whether a line that starts like a comment starts with a name, such as a hashtag."""
        cells = self.split(line) or []
        if len(cells) != self.width or filled(cells) < 2:
            return False
        name, bare = cells[0], cells[0].lstrip("#%/")
        if not _GLUED.match(name):
            if self.sep != SPACES and (
                name in self._marked_targets or (not bare and cells[1] in self.names)
            ):
                return True
            if self.sep != SPACES and (not bare or cells[1] in self.names):
                self._doubt_comment(number, line)
            return False
        if name in self._marked_targets or cells[1].startswith(MARKERS):
            return True
        if self.sep == SPACES or " " in bare or bare in self.names or is_number(bare):
            self._doubt_comment(number, line)
            return False
        self._doubts.setdefault(
            "name", f"Read {shown(name)} on line {number} as a name. If not, pass --comments."
        )
        return True

    def _doubt_comment(self, number: int, line: str) -> None:
        self._doubts.setdefault(
            "comment",
            f"Took line {number}, {shown(line)}, for a comment. If not, pass --no-comments.",
        )

    @cached_property
    def _marked_targets(self) -> set[str]:
        sep = r"[ \t]" if self.sep == SPACES else re.escape(self.sep)
        pattern = rf'{sep} ?"?((?:#|%|//)(?:(?!{sep})[^"\n])*)'.encode()
        return {name.decode().strip() for name in re.findall(pattern, self.text.data)}

    def _without_remark(self, line: str) -> str:
        """A comment after an edge; two cells must stand before it, outside quotes."""
        for mark in islice(re.finditer(r"\s#(\s?)", line), 20):
            before = len(self.split(line[: mark.start()]) or ())
            if before >= 2 and (self.comments or mark[1] or before >= self.width):
                return line[: mark.start()]
        return line

    def _continued(self, number: int, line: str, lines: Iterator[tuple[int, str]]) -> list[str]:
        for last, more in islice(lines, _MOST_LINES_IN_A_CELL):
            line += more
            if '"' in more and (cells := self.split(line)) is not None:
                self._doubts.setdefault(
                    "quote", f"Read lines {number} to {last} as one row: a quote spans them."
                )
                return cells
        raise self.text.error(
            number, 'a quote opens and never closes. Close it, or write a quote in a name as "".'
        )

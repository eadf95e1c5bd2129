"""How an edge list is laid out, judged by its first rows."""

import re
from dataclasses import dataclass

from wmprobe.errors import UserError
from wmprobe.graphs.described import is_direction
from wmprobe.graphs.listing import listed, shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.tables.columns import choose_columns, is_counter, names_endpoints
from wmprobe.graphs.tables.header import columns_of, commented_header, has_header
from wmprobe.graphs.tables.rows import MISSING, Row, Table, is_number
from wmprobe.graphs.tables.separator import usual

OWN_HEADER = ["source", "target", "label"]
"""That of the CSV which wmprobe writes."""
TWO_WAY = {"directed": False, "undirected": True, "mutual": True}


@dataclass(frozen=True)
class Layout:
    """``start`` is the first line of data, and ``values`` are the first of each column."""

    start: int
    header: list[str] | None
    values: list[list[str]]
    source: int
    target: int
    label: int | None

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def flag(self) -> str:
        """The flag that would confirm these columns."""
        return f"--columns {self.source + 1},{self.target + 1}"

    def direction_column(self) -> int | None:
        """The column in which Gephi states each edge's direction."""
        for i, column in enumerate(self.values):
            if i not in (self.source, self.target) and is_direction(column):
                return i
        return None

    def notes(self) -> list[str]:
        def name(i: int) -> str:
            return shown(self.header[i]) if self.header and self.header[i] else f"column {i + 1}"

        notes = [f"Edges run from {name(self.source)} to {name(self.target)}."]
        if self.label is not None:
            notes.append(f"They are labelled by {name(self.label)} (see --labels).")
        used = (self.source, self.target, self.label, self.direction_column())
        others = [i for i in range(self.width) if i not in used and any(self.values[i])]
        if others:
            more = f" and {len(others) - 6} more" if len(others) > 6 else ""
            notes.append(
                f"Dropped {', '.join(map(name, others[:6]))}{more} (see --columns, --labels)."
            )
        weights = [i for i in others if name(i).lower() in ("'weight'", "'value'")]
        if any({"0", "0.0"} & set(self.values[i]) for i in weights):
            notes.append("Rows of weight 0 are edges like the others.")
        return notes


def find_layout(table: Table, rows: list[Row], options: ReadOptions) -> tuple[Layout, str]:
    """The layout, and a note on the header."""
    number, first = rows[0]
    header = commented_header(table, rows[0]) if options.header is None else None
    note = "The comment above the data is the header." if header else "There is no header."
    if has_header(table, rows, options) if header is None else first == header:
        header, rows, note = first, rows[1:], f"Line {number} is the header."
        if options.header is None and not names_endpoints(first):
            note = f"Took line {number}, {listed(first)}, for the header. If not, pass --no-header."
    if not rows:
        raise UserError(f"{table.text.where}: no edges below the header, {listed(first)}.")
    width = usual(len(cells) for _, cells in rows if len(cells) > 1)
    if header and len(header) == width - 1 and _has_row_names(table, rows):
        header = ["", *header]
    if header:
        header = header + [""] * (width - len(header)) if options.endpoints else header
        width = len(header)
    if width < 2:
        raise one_column(table, number)
    values = columns_of(rows, width)
    chosen = choose_columns(header, values, options, where=table.text.at(number))
    layout = Layout(rows[0][0], header, values, *chosen)
    if options.sep is None and header is None:
        _refuse_notation(table, layout)
    if header and not (options.format or options.endpoints or is_counter(header[1:])):
        _refuse_shuffled_matrix(table, layout, header)
    if header and options.header is None and len(rows) > 2:
        _refuse_units(table, layout)
    return layout, note


def one_column(table: Table, number: int) -> UserError:
    return table.text.error(
        number,
        "one column, expected two. If the separator is wrong, pass --sep; if the line is a "
        "title, --skip-rows; if it names a node with no edge, --lone-nodes.",
    )


def _has_row_names(table: Table, rows: list[Row]) -> bool:
    """R writes quoted row numbers, and no name above them."""
    quoted = re.search(r'^"1"', table.text.head, re.MULTILINE)
    return bool(quoted) and is_counter([cells[0] for _, cells in rows])


def _refuse_notation(table: Table, layout: Layout) -> None:
    """Rows such as '(1, 2)' or '1: 2 3' split evenly, into names that match nothing."""
    sources, targets = layout.values[layout.source], layout.values[layout.target]
    if all(name.endswith(":") for name in sources) and set(sources).isdisjoint(targets):
        raise table.text.error(
            layout.start,
            f"{shown(sources[0])} could start a list of neighbours. Pass --format adjlist, or "
            "--sep to keep such names.",
        )
    opened = all(re.fullmatch(r"[(\[{][^)\]}]*", name) for name in sources)
    if opened and any(re.search(r"[)\]}]", column[0]) for column in layout.values):
        raise table.text.error(
            layout.start,
            f"{shown(sources[0])} is half of a bracket. Write one edge a line without brackets, "
            "or pass --sep to keep such names.",
        )


def _refuse_shuffled_matrix(table: Table, layout: Layout, header: list[str]) -> None:
    names = set(header) - {""}
    for i, column in enumerate(layout.values):
        if len(column) <= layout.width and len(names & set(column)) >= max(3, len(names) - 1):
            raise table.text.error(
                layout.start,
                f"column {i + 1} holds the names of the other columns, as in an adjacency "
                "matrix. Put the names first, and numbers only beside them. If this is an edge "
                "list, pass --format edgelist.",
            )


def _refuse_units(table: Table, layout: Layout) -> None:
    sources, targets = layout.values[layout.source], layout.values[layout.target]
    if not {sources[0], targets[0]}.isdisjoint(sources[1:] + targets[1:]):
        return
    for i, (first, *rest) in enumerate(layout.values):
        is_end = i in (layout.source, layout.target)
        word = first.lower() not in MISSING and not is_number(first)
        if word and all(map(is_number, rest)) and (not is_end or len(rest) > 4):
            raise table.text.error(
                layout.start,
                f"{shown(first)} stands above numbers, so this could be a second header, such as "
                "units. Delete the line, or pass --header to read it as an edge.",
            )

"""Edge lists: a row an edge."""

import re
from array import array
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from wmprobe.graphs import limits
from wmprobe.graphs.listing import Listing, counted, listed, settle_mixed, shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.tables.layout import OWN_HEADER, TWO_WAY, Layout, find_layout, one_column
from wmprobe.graphs.tables.rows import MISSING, SPACES, Row, Table, filled, is_count, is_number

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_GUARD = re.compile(r"^'(?=[=+\-@])")
"""What wmprobe writes before a cell that a spreadsheet would run as a formula."""
_BATCH = 1 << 14


def read_edge_list(table: Table, rows: list[Row], options: ReadOptions) -> Listing:
    """The edges in a table, of which ``rows`` are the first."""
    layout, note = find_layout(table, rows, options)
    source, target, width, header = layout.source, layout.target, layout.width, layout.header
    direction = layout.direction_column()
    odd = _OddRows(table, layout, options)
    batches: list[pa.Array] = []
    ends: list[str] = []
    two_way = bytearray()
    label, codes, labels = layout.label, array("i"), {"": -1}
    last = rows[-1]
    for last in table.rows(layout.start):
        cells = last[1]
        regular = len(cells) == width and cells[source] and cells[target] and cells != header
        if not regular and not odd.is_edge(*last):
            continue
        ends += cells[source], cells[target]
        if label is not None:
            name = cells[label].strip() if label < len(cells) else ""
            codes.append(labels.setdefault(name, len(labels) - 1))
        if direction is not None:
            two_way.append(_is_two_way(table, last, direction))
        if len(ends) >= _BATCH:
            batches.append(pa.array(ends, pa.large_string()))
            ends.clear()
    batches.append(pa.array(ends + odd.lone, pa.large_string()))
    listing = _numbered(batches, len(odd.lone), table.text.where)
    if label is not None:
        listing.labels = pd.Categorical.from_codes(
            np.array(codes), pd.Index(list(labels)[1:], dtype=object)
        )
    if header and header[:3] == OWN_HEADER and b"'" in table.text.data:
        listing = listing.respelt(lambda name: _GUARD.sub("", name))
    listing.notes = [note, *layout.notes(), *odd.notes]
    odd.check_last(*last, listing)
    if header is None and options.header is None:
        _refuse_size_line(table, rows[0], listing)
    if direction is None:
        return listing
    listing.directed = True
    return settle_mixed(listing, np.flatnonzero(np.frombuffer(two_way, np.uint8)))


def _numbered(batches: list[pa.Array], lone: int, where: str) -> Listing:
    """Number the names as they first appear. A dict would miss the cache on each large look-up."""
    names = pa.concat_arrays(batches)
    batches.clear()
    with suppress(pa.ArrowInvalid):
        # Integers hash faster, and may stand in for names that they spell exactly: 7, not 007.
        if (numbers := names.cast(pa.int64())).cast(names.type).equals(names):
            names = numbers
    encoded = names.dictionary_encode()
    limits.check_nodes(len(encoded.dictionary), where)
    ends = encoded.indices.to_numpy()[: len(encoded) - lone]
    distinct = encoded.dictionary.cast(pa.large_string()).to_pylist()
    return Listing(distinct, ends[::2].copy(), ends[1::2].copy(), None)


def _is_two_way(table: Table, row: Row, column: int) -> bool:
    number, cells = row
    kind = (cells[column] if column < len(cells) else "") or "directed"
    if kind.lower() not in TWO_WAY:
        raise table.text.error(number, f"the type {shown(kind)} is not Directed or Undirected.")
    return TWO_WAY[kind.lower()]


def _refuse_size_line(table: Table, first: Row, listing: Listing) -> None:
    """A first row of 'nodes edges', or 'rows columns entries', reads just like an edge."""
    number, cells = first
    if not all(map(is_count, cells)) or cells[:-1] not in (cells[:1], cells[:1] * 2):
        return
    nodes, edges = int(cells[0]), int(cells[-1])
    if edges != len(listing.sources) - 1 or edges < 2:
        return
    rest = [listing.names[i] for i in np.union1d(listing.sources[1:], listing.targets[1:])]
    if len(rest) <= nodes and all(is_count(name) and int(str(name)) <= nodes for name in rest):
        raise table.text.error(
            number,
            f"{shown(' '.join(cells))} could be an edge, or the numbers of nodes and edges. "
            "Pass --no-header to keep it, or --header to skip it.",
        )


class _OddRows:
    """Judges the rows that do not fit the layout."""

    def __init__(self, table: Table, layout: Layout, options: ReadOptions) -> None:
        self._table, self._layout, self._options = table, layout, options
        self._short_rows = 0
        self._numbered = all(map(is_number, layout.values[layout.source]))
        self._weighted = layout.width == 3 and self._are_weights(layout.values[2])
        self.lone: list[str] = []
        self.notes: list[str] = []

    def is_edge(self, number: int, cells: list[str]) -> bool:
        layout = self._layout
        if cells == layout.header:
            self.notes = self.notes or [f"Skipped the header where it repeats (line {number})."]
            return False
        ends = [cells[i] if i < len(cells) else "" for i in (layout.source, layout.target)]
        if all(ends):
            self._short_rows += len(cells) < layout.width
            self._check_width(number, cells)
            return True
        if self._options.lone_nodes and any(ends):
            self.lone.append(ends[0] or ends[1])
            return False
        if len(cells) == 1:
            raise one_column(self._table, number)
        missing = "target" if ends[0] else "source" if ends[1] else "source and no target"
        way_out = ", or pass --lone-nodes to keep the other node" if any(ends) else ""
        raise self._table.text.error(
            number, f"{listed(cells)} has no {missing}. Fill it in, delete the row{way_out}."
        )

    def _are_weights(self, cells: list[str]) -> bool:
        """Whole numbers beside numbered nodes could as well be further neighbours."""
        present = [cell for cell in cells if cell.lower() not in MISSING]
        whole = self._numbered and all(map(str.isdigit, present))
        return all(map(is_number, present)) and not whole

    def _check_width(self, number: int, cells: list[str]) -> None:
        layout, width = self._layout, filled(cells)
        if self._options.endpoints or len(cells) >= layout.width >= width:
            return
        if layout.header:
            # Between spaces nothing marks a gap, so a missing cell could shift the nodes.
            in_place = self._table.sep != SPACES or max(layout.source, layout.target) < 2
            fits = width < layout.width and in_place
        elif width < layout.width:
            fits = self._weighted
        else:
            fits = (layout.width, width) == (2, 3) and self._are_weights(cells[2:])
        if not fits:
            raise self._table.text.error(
                number,
                f"{counted(width, 'column')}, expected {layout.width}. Quote any name that holds "
                "the separator. Otherwise pass --sep, --skip-rows for a title, --format adjlist "
                f"for a node and its neighbours, or {layout.flag} to ignore the other columns.",
            )

    def check_last(self, number: int, cells: list[str], listing: Listing) -> None:
        """The last row may be cut short, or be a spreadsheet's totals."""
        text = self._table.text
        alone_short = self._short_rows == 1 and len(cells) < self._layout.width
        if alone_short and not text.data.endswith(b"\n"):
            raise text.error(number, "the file ends within this row. If it is whole, end the line.")
        totals = _TOTAL.fullmatch(cells[0]) and all(map(is_number, filter(None, cells[1:])))
        if totals and len(listing.sources) > 1 and not self._options.endpoints:
            source = listing.sources[-1]
            once = (listing.sources == source).sum() + (listing.targets == source).sum() == 1
            if once or listing.names[source] != cells[0]:
                raise text.error(
                    number,
                    f"{listed(cells)} looks like a row of totals. Delete it, or pass "
                    f"{self._layout.flag} to read it as an edge.",
                )

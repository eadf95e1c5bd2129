"""Read a table of text as an edge list, an adjacency list, a matrix or a program's export."""

import re
from itertools import takewhile

from wmprobe.errors import UserError
from wmprobe.graphs.files.text import Text
from wmprobe.graphs.listing import Listing, NamedEdges, counted, shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.tables.columns import names_endpoints
from wmprobe.graphs.tables.edgelist import read_edge_list
from wmprobe.graphs.tables.exports import EXPORTS, find_export, read_sif
from wmprobe.graphs.tables.header import count_titles
from wmprobe.graphs.tables.matrix import is_matrix, read_matrix
from wmprobe.graphs.tables.rows import SPACES, Row, Table, filled, is_count
from wmprobe.graphs.tables.separator import first_of, open_table


def _read_adjacency_list(table: Table, rows: list[Row], options: ReadOptions) -> Listing:
    edges = NamedEdges(table.text.where)
    for number, (node, *neighbours) in table.rows(rows[0][0] + bool(options.header)):
        if not node:
            raise table.text.error(number, "neighbours with no node before them. Fill it in.")
        node = node.removesuffix(":") or node
        edges.add_node(node)
        for neighbour in filter(None, neighbours):
            edges.add(node, neighbour)
    return edges.finish(None, ["Each row is a node and its neighbours."])


_READERS = {
    "edgelist": read_edge_list,
    "adjlist": _read_adjacency_list,
    "matrix": read_matrix,
    "sif": read_sif,
    **EXPORTS,
}
TABLE_FORMATS = tuple(_READERS)
_SEPARATOR_WORDS = {" ": "white space", "\t": "tabs"}


def read_table(text: Text, options: ReadOptions) -> Listing:
    """The graph in a table, with notes on every choice that was made in reading it."""
    if options.format == "sif" or (options.format is None and _is_sif(text, options)):
        options = _split_as_sif(text, options).but(format="sif")
    table = open_table(text, options)
    rows = first_of(table.rows())
    if not rows:
        advice = " If its comments are edges, pass --no-comments." if table.remarks else ""
        raise UserError(f"{text.where}: no edges.{advice}")
    split = f"Split at {_SEPARATOR_WORDS.get(table.sep) or repr(table.sep)}."
    notes = [] if options.sep else [split]
    if export := find_export(rows, options):
        options, rows = options.but(format=export[0]), export[1]
    elif options.format in EXPORTS:
        raise UserError(f"{text.where} lacks the header of a {options.format} export.")
    untitled = options.format in ("adjlist", "sif", *EXPORTS)
    titled = not untitled and not options.lone_nodes and options.header is not False
    counts = _counts_above(rows) if not untitled and not options.lone_nodes else []
    rows = rows[len(counts) :]
    if titles := titled and count_titles(table, rows):
        title = shown(" ".join(filter(None, rows[0][1])))
        notes.append(
            f"Skipped {counted(titles, 'title row')} above line {rows[titles][0]}: {title}."
        )
        rows = rows[titles:]
    kind = options.format or ("matrix" if is_matrix(table, rows, options) else "edgelist")
    remarks = "\n".join(line for number, line in table.remarks if number < rows[0][0])
    listing = _READERS[kind](table, rows, options)
    listing.format, listing.notes = kind, [*notes, *listing.notes, *table.notes()]
    listing.notes += _check_counts(table, counts, listing)
    if table.attributes:
        listing.notes.append("Dropped the attributes in braces.")
    if options.name_from is not None and kind not in ("sif", *EXPORTS):
        listing.notes.append(f"Ignored --name-from: the nodes of {kind} have no attributes.")
    if options.labels is not None and kind in ("adjlist", "matrix"):
        listing.notes.append(f"Ignored --labels: the edges of {kind} have none.")
    if listing.directed is None:
        listing.directed = _stated_direction(table.sep, remarks)
    listing.notes += _stated_size(remarks, len(listing.sources))
    if text.name.lower().endswith(".cites"):
        listing.notes.append("A .cites file lists the cited paper first.")
    return listing


def _counts_above(rows: list[Row]) -> list[Row]:
    """Lines of one whole number above the data: OpenKE counts edges, and others nodes, or both."""
    counts = list(takewhile(lambda row: filled(row[1]) == 1 and is_count(row[1][0]), rows[:3]))
    return counts if len(counts) < min(3, len(rows)) else []


def _check_counts(table: Table, counts: list[Row], listing: Listing) -> list[str]:
    """A count that fits neither the edges nor the nodes may mean that the file is cut short."""
    if not counts:
        return []
    nodes, edges = len(listing.names), len(listing.sources)
    *first, last = (int(cells[0]) for _, cells in counts)
    # Above a count of edges, that of nodes may include some with no edge.
    if (last == edges and first[0] >= nodes) if first else last in (nodes, edges):
        what = "nodes and edges" if first else "edges" if last == edges else "nodes"
        return [f"Skipped the count of {what} at the top."]
    raise table.text.error(
        counts[-1][0],
        f"{last:,} stands alone, as a count would, but {counted(edges, 'edge')} among "
        f"{counted(nodes, 'node')} follow. Is the file cut short? If not, pass --skip-rows "
        f"{counts[-1][0]}, or --lone-nodes if it names a node.",
    )


def _split_as_sif(text: Text, options: ReadOptions) -> ReadOptions:
    """Tabs separate if there are any, and then a name may hold spaces."""
    return options.but(sep=options.sep or ("\t" if b"\t" in text.data else SPACES))


def _is_sif(text: Text, options: ReadOptions) -> bool:
    """By its suffix, unless it has a header or no row with a relation: then it is an edge list."""
    if not text.name.lower().endswith(".sif") or options.endpoints:
        return False
    rows = [cells for _, cells in first_of(open_table(text, _split_as_sif(text, options)).rows())]
    return 2 * sum(filled(cells) == 2 for cells in rows) < len(rows) and (
        any(filled(cells) > 2 for cells in rows) and not names_endpoints(rows[0])
    )


def _stated_size(remarks: str, edges: int) -> list[str]:
    """A note if a comment such as SNAP's '# Nodes: 9 Edges: 20' promises more than is there."""
    stated = re.search(r"(?i)\bedges: ?(\d{1,12})\b", remarks)
    if not stated or int(stated[1]) <= edges:
        return []
    return [
        f"Its comments speak of {int(stated[1]):,} edges, but it lists {edges:,}: it is a part of "
        "that graph, or cut short."
    ]


def _stated_direction(sep: str, remarks: str) -> bool | None:
    """By an arrow, or by a comment such as SNAP's '# Undirected graph: ...'."""
    if sep.strip() in ("->", "--"):
        return sep == "->"
    pattern = r"(?im)^[#%/ ]+(un)?directed(?: +(?:graph|network|edge list)\b| *$)"
    stated = re.search(pattern, remarks)
    return not stated[1] if stated else None

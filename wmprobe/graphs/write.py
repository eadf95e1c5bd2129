"""Write a graph, with its labels, to a file that ``read_graph`` reads back."""

import csv
import json
import os
from collections.abc import Callable
from io import StringIO
from pathlib import Path

import networkx as nx
import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.graphs.attributes import LABELS
from wmprobe.graphs.objects import require_graph
from wmprobe.graphs.tables.layout import OWN_HEADER
from wmprobe.storage import csv_text, write_atomic


@checked
def write_graph(graph: nx.Graph, path: str | os.PathLike[str]) -> None:
    """Write a graph as CSV (``source,target,label``), GraphML or DOT, by the file's suffix.

    An edge is written once for each of its ``labels``. A name or label that a reader would trim,
    or that cannot be printed, is written in quotes with escapes, as in ``" a"`` and ``"\\n"``.

    Args:
        graph: A networkx graph, as ``read_graph`` gives.
        path: A file ending in ``.csv``, ``.graphml``, ``.dot`` or ``.gv``. It is replaced.

    Returns:
        Nothing.
    """
    writer = graph_writer(path)
    require_graph(graph=graph)
    flat = nx.MultiDiGraph() if graph.is_directed() else nx.MultiGraph()
    flat.add_nodes_from(map(_visible, graph))
    if len(flat) < len(graph):
        raise UserError(f"{path}: two nodes have the same name as text. Rename one.")
    for source, target, labels in graph.edges(data=LABELS, default=()):
        for attributes in [{"label": _visible(label)} for label in labels] or [{}]:
            flat.add_edge(_visible(source), _visible(target), **attributes)
    write_atomic(Path(path), writer(flat))


def graph_writer(path: str | os.PathLike[str]) -> Callable[[nx.MultiGraph], str]:
    """The writer for a file's suffix. Call it early, to refuse a wrong one before long work."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise UserError(f"{path}: a graph's file must end in one of {', '.join(_WRITERS)}.")
    return _WRITERS[suffix]


def _visible(name: object) -> str:
    text = str(name)
    return text if text and text == text.strip() and text.isprintable() else json.dumps(text)


def _csv(graph: nx.MultiGraph) -> str:
    if lone := next(nx.isolates(graph), None):
        raise UserError(f"CSV cannot hold {lone!r}, which has no edge. Write .graphml or .dot.")
    table = pd.DataFrame(graph.edges(data="label", default=""), columns=OWN_HEADER)
    if not graph.is_directed():
        table["type"] = "Undirected"
    text = csv_text(table)
    if not any(node.startswith(tuple("#%/-=+|:")) for node in graph):
        return text
    # Unquoted, such a name would make a comment or a rule of its line.
    quoted = StringIO()
    csv.writer(quoted, quoting=csv.QUOTE_ALL).writerows(csv.reader(StringIO(text)))
    return quoted.getvalue()


def _graphml(graph: nx.MultiGraph) -> str:
    # An edge's id must be unique in the file, and networkx takes its key for that.
    numbered = nx.create_empty_copy(graph)
    numbered.add_edges_from(
        (source, target, f"e{i}", data)
        for i, (source, target, data) in enumerate(graph.edges.data())
    )
    return "\n".join(nx.generate_graphml(numbered)) + "\n"


def _dot(graph: nx.MultiGraph) -> str:
    """Names go into labels: an id cannot end in a backslash, nor start with a per cent sign."""

    def labelled(label: str) -> str:
        escaped = label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        return f' [label="{escaped}"];' if label else ";"

    kind, arrow = ("digraph", "->") if graph.is_directed() else ("graph", "--")
    number = {node: i for i, node in enumerate(graph)}
    nodes = [f"  {i}{labelled(node)}" for node, i in number.items()]
    edges = [
        f"  {number[source]} {arrow} {number[target]}{labelled(label)}"
        for source, target, label in graph.edges(data="label", default="")
    ]
    return "\n".join([f"{kind} {{", *nodes, *edges, "}\n"])


_WRITERS = {".csv": _csv, ".graphml": _graphml, ".dot": _dot, ".gv": _dot}

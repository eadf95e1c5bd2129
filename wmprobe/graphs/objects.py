"""Graphs in memory: networkx graphs, pandas frames, matrices and lists of pairs or triples."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from wmprobe.errors import UserError, require_choice
from wmprobe.graphs import limits
from wmprobe.graphs.attributes import LOCATION, POSITION
from wmprobe.graphs.described import Described, label_text
from wmprobe.graphs.listing import Listing, shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.rows import arrange_rows
from wmprobe.graphs.tables.columns import choose_columns, names_endpoints
from wmprobe.graphs.tables.matrix import judge_square, match_columns, settle_symmetry

_OPTIONS_USED = {
    "networkx": ("labels", "name_from"),
    "pandas": ("columns", "labels", "lone_nodes"),
    "edgelist": ("columns", "labels"),
    "adjlist": ("labels",),
}


def read_object(source: Any, options: ReadOptions) -> Listing:
    """The nodes and edges of an object. Its nodes stay what they are, and it is not changed."""
    if options.format is not None:
        require_choice("format for an object in memory", options.format, ("edgelist", "matrix"))
    is_tensor = _is_tensor(source)
    source = _off_device(source)
    if isinstance(source, nx.Graph):
        listing = from_networkx(source, options)
    elif isinstance(source, pd.DataFrame):
        listing = replace(_from_frame(source, options), format="pandas")
    elif sparse.issparse(source):
        listing = settle_symmetry(_from_matrix(source))
    elif isinstance(source, Mapping):
        listing = _from_mapping(source, options)
    elif hasattr(source, "__array__") and np.ndim(source) == 2:
        listing = _from_array(np.asarray(source), options, is_tensor=is_tensor)
    elif (
        isinstance(source, Iterable)
        and not isinstance(source, bytes)
        and not hasattr(source, "read")
        and getattr(source, "shape", None) != ()
    ):
        listing = _from_rows(list(map(_plain, _ordered(source))), options)
    else:
        raise UserError(
            f"Cannot read a graph from {type(source).__name__}. Give a path, a data set's name, "
            "a networkx graph, a pandas frame, a matrix, or a list of pairs or triples."
        )
    used = ("format", *_OPTIONS_USED.get(listing.format, ()))
    listing.notes += options.unused(used=used, by=type(source).__name__)
    return listing


def require_graph(**arguments: Any) -> None:
    """Refuse what is no networkx graph, by its argument's name."""
    for name, value in arguments.items():
        if not isinstance(value, nx.Graph):
            raise UserError(
                f"{name} must be a networkx graph, not {type(value).__name__}. "
                "Read it with wmprobe.read_graph first."
            )


def _is_tensor(value: Any) -> bool:
    """This package does not import torch."""
    return hasattr(value, "detach") and hasattr(value, "cpu")


def _off_device(source: Any) -> Any:
    """A tensor as a NumPy or SciPy array, from any device and in any precision."""
    if not _is_tensor(source):
        return source
    tensor = source.detach().cpu()
    tensor = tensor.double() if tensor.is_floating_point() else tensor
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array((entries.values().numpy(), entries.indices().numpy()), entries.shape)


def _plain(row: Any) -> Any:
    """Tensors hash by identity, so each would be a node of its own."""
    if isinstance(row, tuple | list) and any(map(_is_tensor, row)):
        return tuple(map(_plain, row))
    return row.tolist() if _is_tensor(row) else row


def from_networkx(graph: nx.Graph, options: ReadOptions | None = None) -> Listing:
    """Its nodes and edges in their own order, with their labels and positions."""
    found = Described("The graph", options or ReadOptions())
    found.crs = str(graph.graph["crs"]) if "crs" in graph.graph else None
    for node, attributes in graph.nodes(data=True):
        found.add_node(node)
        found.of_nodes.put(node, attributes)
    if isinstance(graph, nx.MultiGraph):
        for source, target, key, attributes in graph.edges(keys=True, data=True):
            found.add_edge(source, target, {"key": key} | attributes)
    else:
        for source, target, attributes in graph.edges(data=True):
            found.add_edge(source, target, attributes)
    listing = found.described(graph.is_directed(), [])
    for key in (LOCATION, POSITION):
        places = [place for _, place in graph.nodes(data=key)]
        if places and all(map(_is_point, places)):
            listing.places, listing.on_earth = np.array(places, float), key == LOCATION
    return replace(listing, format="networkx", name=str(graph.name or "graph"))


def _is_point(place: Any) -> bool:
    is_pair = isinstance(place, tuple) and len(place) == 2
    return is_pair and all(isinstance(x, Real) and math.isfinite(x) for x in place)


def _from_frame(frame: pd.DataFrame, options: ReadOptions) -> Listing:
    rows, columns = frame.index, frame.columns
    if options.format == "matrix" or (options.format is None and _is_adjacency(frame, options)):
        return _from_adjacency_frame(frame)
    values = [[str(cell) for cell in frame.iloc[:1000, i]] for i in range(len(columns))]
    *pair, label = choose_columns(columns.tolist(), values, options, where="The frame")
    ends = [frame.iloc[:, i] for i in pair]
    gaps = (ends[0].isna() | ends[1].isna()).to_numpy()
    if gaps.any() and not options.lone_nodes:
        raise UserError(
            f"The frame's row {shown(rows[gaps][0])} lacks a node. If a name such as 'NA' was read "
            "as missing, give the file itself; to keep the other node, pass lone_nodes=True."
        )
    edges = _collect(zip(*(end[~gaps].tolist() for end in ends), strict=True), ReadOptions())
    source, target = (shown(columns[i]) for i in pair)
    notes = [f"Edges run from {source} to {target}; other columns are dropped."]
    if label is not None:
        notes.append(f"They are labelled by {shown(columns[label])} (see --labels).")
        for edge, value in enumerate(frame.iloc[:, label][~gaps].tolist()):
            if text := label_text(value):
                edges.label(edge, text)
    for end in ends:
        for name in end[gaps].dropna().tolist():
            edges.add_node(name)
    return edges.finish(None, notes)


def _is_adjacency(frame: pd.DataFrame, options: ReadOptions) -> bool:
    names = [str(name) for name in frame.columns]
    if options.endpoints or not names or names_endpoints(names):
        return False
    named_rows = not isinstance(frame.index, pd.RangeIndex)
    if named_rows and 2 * len(set(map(str, frame.index[: len(names)])) & set(names)) > len(names):
        return not isinstance(frame.columns, pd.RangeIndex) or len(frame) == len(names)
    if len(frame) == len(names) - 1 and set(map(str, frame.iloc[:, 0])) == set(names[1:]):
        raise UserError(
            "The frame looks like a matrix with its names in the first column. "
            f"Pass frame.set_index({frame.columns[0]!r})."
        )
    numeric = all(pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes)
    return numeric and _is_square_matrix(frame.to_numpy(na_value=0))


def _from_adjacency_frame(frame: pd.DataFrame) -> Listing:
    all_sparse = all(isinstance(kind, pd.SparseDtype) for kind in frame.dtypes)
    listing = _from_matrix(frame.sparse.to_coo() if all_sparse else frame.to_numpy(na_value=0))
    rows, columns = frame.index.tolist(), frame.columns.tolist()
    if isinstance(frame.index, pd.RangeIndex) and set(map(str, rows)) != set(map(str, columns)):
        rows = columns
    # read_csv leaves the columns' names as text, and turns the same names in the index to numbers.
    as_row = {str(name): name for name in rows}
    columns = columns if set(columns) == set(rows) else [as_row.get(str(c), c) for c in columns]
    order, notes = match_columns(rows, columns, "The frame")
    return settle_symmetry(
        replace(listing, names=rows, targets=order[listing.targets], notes=notes)
    )


def _is_square_matrix(array: np.ndarray) -> bool:
    if array.shape[0] != array.shape[1] or array.dtype.kind not in "biuf" or len(array) < 2:
        return False
    if len(array) > 4 or array.dtype.kind == "b":
        return True
    verdict = judge_square([[str(cell) for cell in row] for row in array.tolist()])
    if verdict is None:
        raise UserError(
            f"These {len(array)} rows of {len(array)} numbers could be edges or an adjacency "
            "matrix. Pass format='edgelist' or format='matrix'."
        )
    return verdict


def _from_array(array: np.ndarray, options: ReadOptions, *, is_tensor: bool) -> Listing:
    if options.format == "matrix" or (options.format is None and _is_square_matrix(array)):
        return settle_symmetry(_from_matrix(array))
    if options.format is None and not options.endpoints and _is_edge_index(array, is_tensor):
        listing = _from_pairs(array.T.tolist(), options)
        listing.notes.append("Read the two rows as sources and targets.")
        return listing
    if array.shape[1] not in (2, 3) and options.format is None and not options.endpoints:
        raise UserError(f"An array of shape {array.shape} is neither square nor a list of pairs.")
    return _from_pairs(array.tolist(), options)


def _is_edge_index(array: np.ndarray, is_tensor: bool) -> bool:
    """Whether the sources are one row and the targets the other, as in PyTorch Geometric."""
    if len(array) != 2 or array.shape[1] not in (2, 3):
        return len(array) == 2
    if array.shape[1] == 2:
        is_open = is_tensor and array[0, 1] != array[1, 0]
    else:
        is_open = array.dtype.kind in "iu" and not is_tensor
    if is_open:
        raise _rows_or_columns(array.shape[1])
    return is_tensor and array.dtype.kind in "iu"


def _rows_or_columns(width: int) -> UserError:
    return UserError(
        f"These 2 rows of {width} numbers could be 2 edges, or the sources and the targets of "
        f"{width}. Pass format='edgelist' if each row is an edge; if not, transpose it as well."
    )


def _from_matrix(matrix: Any) -> Listing:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise UserError(f"An adjacency matrix must be square, not of shape {matrix.shape}.")
    limits.check_nodes(matrix.shape[0], "The matrix")
    try:
        numbers = (
            matrix
            if sparse.issparse(matrix) or matrix.dtype.kind in "biu"
            else matrix.astype(float)
        )
        entries = sparse.coo_array(numbers, copy=True)
    except (TypeError, ValueError) as error:
        raise UserError(f"An adjacency matrix must hold numbers only ({error}).") from error
    entries.sum_duplicates()
    kept = (entries.data != 0) & np.isfinite(entries.data)
    return Listing(
        range(matrix.shape[0]), entries.row[kept], entries.col[kept], True, format="matrix"
    )


def _from_mapping(neighbours: Mapping[Any, Any], options: ReadOptions) -> Listing:
    if names_endpoints([str(key) for key in list(neighbours)[:20]]):
        raise UserError("This looks like columns of edges. Pass pandas.DataFrame(columns).")
    for node, others in neighbours.items():
        if isinstance(others, str) or not isinstance(others, Iterable):
            raise UserError(f"Node {shown(node)} maps to {shown(others)}, not to its neighbours.")
    edges = (
        (node, other, others[other] if isinstance(others, Mapping) else None)
        for node, others in neighbours.items()
        for other in _ordered(others)
    )
    return replace(_collect(edges, options, neighbours).described(None, []), format="adjlist")


def _from_rows(rows: list[Any], options: ReadOptions) -> Listing:
    nested = bool(rows) and all(isinstance(row, list) and len(row) == len(rows) for row in rows)
    numbers = nested and all(isinstance(cell, int | float) for row in rows for cell in row)
    if options.format == "matrix" and not numbers:
        raise UserError("An adjacency matrix must be a square list of lists of numbers.")
    if numbers and (
        options.format == "matrix" or (not options.format and _is_square_matrix(np.array(rows)))
    ):
        return settle_symmetry(_from_matrix(np.array(rows)))
    whole = all(isinstance(row, list) and all(isinstance(x, int) for x in row) for row in rows[:3])
    is_told = options.format or options.endpoints
    if len(rows) == 2 and whole and len(rows[0]) == len(rows[1]) > 2 and not is_told:
        raise _rows_or_columns(len(rows[0]))
    return _from_pairs(rows, options)


def _from_pairs(rows: list[Any], options: ReadOptions) -> Listing:
    edges, notes = arrange_rows(rows, options, where="The list")
    return replace(_collect(edges, options).described(None, notes), format="edgelist")


def _collect(
    pairs: Iterable[Any], options: ReadOptions, nodes: Iterable[Hashable] = ()
) -> Described:
    edges = Described("The graph", options)
    for node in nodes:
        edges.add_node(node)
    for i, pair in enumerate(pairs):
        is_pair = isinstance(pair, tuple | list | np.ndarray) and 2 <= len(pair) <= 4
        try:
            if not is_pair:
                raise TypeError
            described = len(pair) > 2 and isinstance(pair[-1], Mapping)
            edges.add_edge(pair[0], pair[1], pair[-1] if described else {})
        except TypeError:
            raise UserError(f"Edge {i}, {shown(pair)}, is not a pair of hashable nodes.") from None
    if any(name is None or name is pd.NA or name != name for name in edges.index):
        raise UserError("An edge has None or NaN for a node. Drop that edge, or name the node.")
    return edges


def _ordered(items: Iterable[Any]) -> list[Any]:
    """A set's own order varies with PYTHONHASHSEED."""
    return sorted(items, key=repr) if isinstance(items, set | frozenset) else list(items)

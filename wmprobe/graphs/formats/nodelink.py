"""JSON: node-link as networkx, d3, Cytoscape, Neo4j and others write it, and plain lists."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wmprobe.errors import UserError
from wmprobe.graphs import limits
from wmprobe.graphs.files.text import Text
from wmprobe.graphs.formats.declared import Declared
from wmprobe.graphs.listing import Listing, listed, shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.rows import arrange_rows
from wmprobe.graphs.tables.columns import named_pair, names_endpoints
from wmprobe.graphs.tables.matrix import judge_square
from wmprobe.text import json_values, without_repeats

_EDGE_KEYS = ("links", "edges", "arcs")
_ID_KEYS = ("id", "key", "name", "label")
_ATTRIBUTE_KEYS = ("properties", "attributes", "metadata", "data")
_EXPECTED = 'Expected {"nodes": [{"id": ...}], "links": [{"source": ..., "target": ...}]}.'


class _Number(str):
    """A JSON number exactly as written."""


class _Link(NamedTuple):
    source: str
    target: str
    two_way: bool
    attributes: dict[Any, Any]


def read_node_link(text: Text, options: ReadOptions) -> Listing:
    """Ids are the names. Links may also refer to nodes by their place in the list, as in d3."""
    body = _unwrapped(_parse(text), text)
    nodes, links = body.get("nodes", []), _links(body, text)
    if isinstance(nodes, dict):
        nodes = [_attributes(values) | {"id": node} for node, values in nodes.items()]
    if not isinstance(nodes, list):
        raise UserError(f"{text.where}: 'nodes' is not a list. {_EXPECTED}")
    records = [_data(node) for node in nodes]
    ids = [_node_id(node, i, text) for i, node in enumerate(records)]
    _refuse_matrix(links, text)
    notes: list[str] = []
    if links and all(isinstance(link, list) and len(link) in (2, 3, 4) for link in links):
        links, notes = arrange_rows(links, options, where=text.where)
    edges = list(_edges(links, text))
    ends = {end for edge in edges for end in edge[:2]}
    numeric = all(isinstance(end, _Number) for edge in edges for end in edge[:2])
    by_place = numeric and ends <= {str(i) for i in range(len(ids))}
    has_ids = any(not isinstance(node, dict) or {"id", "key"} & set(node) for node in records)
    by_place = by_place and not (has_ids and ends <= set(ids))
    graph = Declared(text.where, options)
    for i, (name, record) in enumerate(zip(ids, records, strict=True)):
        graph.declare(str(i) if by_place else name, name, _attributes(record))
    for source, target, two_way, attributes in edges:
        graph.add_edge(str(source), str(target), attributes, two_way=two_way)
    if ids and ends and ends.isdisjoint(graph.node_labels):
        raise UserError(
            f"{text.where}: the links name {listed(sorted(ends), 3)}, but the nodes are "
            f"{listed(ids, 3)}. Give each node the 'id' that its links use."
        )
    listing = graph.named(_stated_direction(body, text), by_label=by_place)
    listing.notes += notes
    if by_place:
        listing.notes.append("Links refer to nodes by their place in the list.")
    return listing


def _parse(text: Text) -> Any:
    if len(text.data) > limits.JSON_BYTES:
        raise UserError(
            f"{text.where}: larger than the limit of {limits.JSON_BYTES:,} bytes for JSON. "
            "Export it as an edge list."
        )
    hooks = {"parse_int": _Number, "parse_float": _Number, "object_pairs_hook": without_repeats}
    values = [value for _, value in json_values(text.data.decode(), where=text.where, **hooks)]
    return values[0] if len(values) == 1 else values


def _unwrapped(body: Any, text: Text) -> dict[str, Any]:
    """The object that holds the nodes and the links."""
    if isinstance(body, list):
        return _from_neo4j(body) if _is_neo4j(body) else {"edges": body}
    if not isinstance(body, dict):
        raise UserError(f"{text.where}: no edges. {_EXPECTED}")
    if any(key in body for key in (*_EDGE_KEYS, "adjacency")):
        return body
    if (
        isinstance(rels := body.get("rels", body.get("relationships")), list | dict)
        and "nodes" in body
    ):
        edges = list(rels.values()) if isinstance(rels, dict) else rels
        return {"directed": True, "nodes": body["nodes"], "edges": edges}
    if isinstance(graphs := body.get("graphs"), list):
        if len(graphs) != 1:
            raise UserError(f"{text.where} holds {len(graphs)} graphs. Save one to a file.")
        return _unwrapped(graphs[0], text)
    inner = body.get("elements", body.get("graph"))
    if "elements" in body and isinstance(inner, list):
        linking = [isinstance(_data(item), dict) and "source" in _data(item) for item in inner]
        nodes = [item for item, link in zip(inner, linking, strict=True) if not link]
        edges = [item for item, link in zip(inner, linking, strict=True) if link]
        return body | {"nodes": nodes, "edges": edges}
    if isinstance(inner, dict) and any(key in inner for key in _EDGE_KEYS):
        return body | inner
    if {"source", "target"} <= set(body) and isinstance(body["source"], str):
        return {"edges": [body]}
    lengths = {len(value) if isinstance(value, list) else 0 for value in body.values()}
    if (
        len(lengths) == 1
        and all(lengths)
        and names_endpoints(list(body))
        and not _names_itself(body)
    ):
        rows = zip(*body.values(), strict=True)
        return {"edges": [dict(zip(body, row, strict=True)) for row in rows]}
    if "nodes" not in body and _names_itself(body):
        return {"nodes": list(body), "adjacency": list(body.values())}
    raise UserError(f"{text.where}: no edges among the keys {listed(list(body))}. {_EXPECTED}")


def _is_neo4j(items: list[Any]) -> bool:
    """Whether a list mixes nodes and relationships, as ``apoc.export.json`` writes them."""
    kinds = {str(item.get("type")) if isinstance(item, dict) else "" for item in items}
    return "node" in kinds and kinds <= {"node", "relationship"}


def _from_neo4j(items: list[dict[str, Any]]) -> dict[str, Any]:
    nodes = [item for item in items if item["type"] == "node"]
    edges = [item for item in items if item["type"] != "node"]
    return {"directed": True, "nodes": nodes, "edges": edges}


def _names_itself(body: dict[str, Any]) -> bool:
    """Whether an object maps nodes to their neighbours, some of which are its own keys."""
    return all(isinstance(value, list | dict) for value in body.values()) and any(
        isinstance(name, str) and name in body for value in body.values() for name in value
    )


def _links(body: dict[str, Any], text: Text) -> list[Any]:
    found = [key for key in (*_EDGE_KEYS, "adjacency") if body.get(key)]
    if len(found) > 1:
        raise UserError(f"{text.where} has edges under {listed(found)}. Keep one of them.")
    links = body[found[0]] if found else []
    if not isinstance(links, list):
        raise UserError(f"{text.where}: {found[0]!r} is not a list. {_EXPECTED}")
    if found != ["adjacency"]:
        return links
    nodes = body.get("nodes")
    lists = all(isinstance(others, list | dict) for others in links)
    if not (isinstance(nodes, list) and len(nodes) == len(links) and lists):
        raise UserError(f"{text.where}: 'adjacency' needs a list of neighbours for each node.")
    if any(isinstance(other, _Number) for others in links for other in others) and any(
        isinstance(node, dict) for node in nodes
    ):
        raise UserError(f"{text.where}: each neighbour in 'adjacency' needs an 'id'.")
    return [
        (u, v, _without(v, _ID_KEYS[:1]))
        for u, others in zip(nodes, links, strict=True)
        for v in others
    ]


def _edges(links: list[Any], text: Text) -> Iterator[_Link]:
    keys: list[str] = []
    for i, item in enumerate(links):
        link, where = _data(item), f"{text.where}, edge {i + 1}"
        if isinstance(link, dict):
            keys = keys or _end_keys(link, where)
            ends = [link.get(key) for key in keys]
            two_way = link.get("undirected") is True or link.get("directed") is False
            attributes = _without(link, keys)
        elif isinstance(link, list | tuple) and len(link) in (2, 3, 4):
            ends, two_way = list(link[:2]), False
            attributes = _attributes(link[-1]) if len(link) > 2 else {}
        else:
            raise UserError(f"{where}: {shown(link)} is not an edge. {_EXPECTED}")
        yield _Link(_name(ends[0], where), _name(ends[1], where), two_way, attributes)


def _end_keys(link: dict[str, Any], where: str) -> list[str]:
    keys = list(link)
    if (pair := named_pair(keys, where)) is None:
        raise UserError(f"{where}: no source and target among {listed(keys)}. {_EXPECTED}")
    return [keys[i] for i in pair]


def _refuse_matrix(links: list[Any], text: Text) -> None:
    square = len(links) > 2 and all(
        isinstance(row, list)
        and len(row) == len(links)
        and all(isinstance(x, _Number) for x in row)
        for row in links
    )
    if square and judge_square(links) is not False:
        raise UserError(f"{text.where}: this could be a matrix. Save it as CSV. {_EXPECTED}")


def _data(item: Any) -> Any:
    """Cytoscape wraps each node and edge in 'data'."""
    wrapped = isinstance(item, dict) and isinstance(item.get("data"), dict)
    return item["data"] if wrapped and not {"id", "source", "from"} & set(item) else item


def _attributes(item: Any) -> dict[Any, Any]:
    """An object's own values, and those that Neo4j, Graphology and others keep a level down."""
    if not isinstance(item, dict):
        return {}
    inner = (item[key] for key in _ATTRIBUTE_KEYS if isinstance(item.get(key), dict))
    return {key: value for part in (*inner, item) for key, value in part.items()}


def _without(item: Any, keys: Sequence[str]) -> dict[Any, Any]:
    return {key: value for key, value in _attributes(item).items() if key not in keys}


def _node_id(node: Any, place: int, text: Text) -> str:
    if isinstance(node, dict) and not any(key in node for key in _ID_KEYS):
        return str(place)
    return str(_name(node, f"{text.where}, node {place + 1}"))


def _name(value: Any, where: str) -> str:
    if isinstance(value, dict):
        value = next((value[key] for key in _ID_KEYS if key in value), None)
    if isinstance(value, list):
        return f"({', '.join(_name(part, where) for part in value)})"
    if not isinstance(value, str):
        raise UserError(f"{where}: a node's name is missing, or is {json.dumps(value)}.")
    return value


def _stated_direction(body: dict[str, Any], text: Text) -> bool | None:
    options = body.get("options")
    if isinstance(options, dict) and options.get("type") in ("directed", "undirected", "mixed"):
        return options["type"] != "undirected"
    stated = body.get("directed")
    if stated is not None and str(stated).lower() not in ("true", "false", "1", "0"):
        raise UserError(f"{text.where}: 'directed' is {shown(stated)}, expected true or false.")
    return None if stated is None else str(stated).lower() in ("true", "1")

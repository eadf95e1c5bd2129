"""Graphviz DOT, through Graphviz's own parser."""

import html
import re
from collections import Counter
from collections.abc import Mapping

from wmprobe.errors import UserError
from wmprobe.graphs.files.text import Text
from wmprobe.graphs.formats.declared import Declared
from wmprobe.graphs.listing import Listing, counted, listed
from wmprobe.graphs.options import ReadOptions
from wmprobe.text import bracket_depths, check_nesting

_COMMENT = re.compile(rb'("(?>(?:[^"\\]++|\\.)*)")|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*', re.DOTALL)
_CHARSET = re.compile(r'\bcharset\s*=\s*"?[\w-]+"?')
_NO_OUTLINE = ("none", "plain", "plaintext", "point")
_Edge = tuple[str, str, dict[str, str]]


def read_dot(text: Text, options: ReadOptions) -> Listing:
    """Edges run as their arrows are drawn. Ids are the names, unless they are serial numbers."""
    nodes, edges, directed = _parse(text)
    hidden = len(edges)
    edges = [edge for edge in edges if "invis" not in edge[2].get("style", "")]
    hidden -= len(edges)
    starts = _start_markers(nodes, edges)
    graph = Declared(text.where, options)
    for node, attributes in nodes.items():
        if node not in starts:
            graph.declare(node, attributes.get("label"), attributes)
    for source, target, attributes in edges:
        if source not in starts:
            arrows = attributes.pop("dir", "forward" if directed else "none")
            ends = (target, source) if arrows == "back" else (source, target)
            graph.add_edge(*ends, attributes, two_way=arrows in ("none", "both"))
    listing = graph.named(True, by_label=graph.has_serial_ids(r"(?i)(n|node)?\d+"))
    if starts:
        listing.notes.append(
            f"Dropped the marker of the start, which is {listed([*starts.values()])}."
        )
    if hidden:
        listing.notes.append(f"Dropped {counted(hidden, 'invisible edge')}.")
    return listing


def _parse(text: Text) -> tuple[dict[str, dict[str, str]], list[_Edge], bool]:
    import pygraphviz

    # Graphviz gives an empty graph when its stack runs out, and ignores all after the first graph.
    depths = bracket_depths(_COMMENT.sub(rb"\1", text.data))
    check_nesting(depths.max(initial=0), text.where)
    if (depths[:-1] == 0).any():
        raise UserError(f"{text.where} holds a second graph. Save each in a file of its own.")
    try:
        # The text is UTF-8 by now, whatever it declares.
        parsed = pygraphviz.AGraph(string=_CHARSET.sub("charset=utf8", text.data.decode()))
        of_nodes, of_edges = list(parsed.node_attr), list(parsed.edge_attr)
        nodes = {str(node): _attributes(node.attr, of_nodes, str(node)) for node in parsed}
        edges = [(str(e[0]), str(e[1]), _attributes(e.attr, of_edges)) for e in parsed.edges_iter()]
    except pygraphviz.DotError as error:
        raise UserError(
            f"{text.where}: not valid DOT, at the line that Graphviz names on stderr. Is the file "
            "damaged or cut short?"
        ) from error
    except TypeError as error:
        raise UserError(
            f"{text.where}: Graphviz keeps ids that start with % for itself. Rename that node."
        ) from error
    return nodes, edges, parsed.directed


def _attributes(given: Mapping[str, str], names: list[str], node: str = "") -> dict[str, str]:
    """Those that are set, by a default too, with the escapes of a label undone."""
    attributes = {name: value for name in names if (value := given[name])}
    if label := attributes.get("label"):
        escapes = {"N": node, "n": " ", "l": " ", "r": " "}
        label = re.sub(r"\\(.)", lambda escape: escapes.get(escape[1], escape[1]), label)
        label = re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), label)
        attributes["label"] = label.strip()
    return attributes


def _start_markers(nodes: dict[str, dict[str, str]], edges: list[_Edge]) -> dict[str, str]:
    """An automaton's start is drawn as an arrow from nowhere: each such marker, with its state."""

    def is_bare(node: str) -> bool:
        return nodes[node].get("shape") in _NO_OUTLINE or "invis" in nodes[node].get("style", "")

    degrees = Counter(end for edge in edges for end in edge[:2])
    is_automaton = any("label" in attributes for _, _, attributes in edges)
    return {
        source: target
        for source, target, attributes in edges
        if degrees[source] == 1
        and attributes.get("label", "").lower() in ("", "start")
        and (source.startswith("__start") or (is_automaton and is_bare(source) > is_bare(target)))
    }

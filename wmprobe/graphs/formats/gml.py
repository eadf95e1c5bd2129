"""GML, as it is written: networkx refuses nodes without labels and edges that repeat."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from networkx.readwrite.gml import unescape

from wmprobe.errors import UserError
from wmprobe.graphs.files.text import Text
from wmprobe.graphs.formats.declared import Declared
from wmprobe.graphs.listing import Listing, settle_mixed, shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.text import check_nesting

_SPACE = rb"(?>(?:\s++|#[^\n]*+)*)"
# Some writers escape a quote as \"; at the end of a line or a bracket it closes the string.
_STRING = rb'"((?>(?:[^"]++|(?<=\\)"(?! *[\n\]]))*))"'
_ENTRY = re.compile(
    _SPACE + rb'(?:(\])|([A-Za-z_\x80-\xff][^\s\[\]"]*+)\s*+(?:(\[)|%b|([^\s\[\]"]++)))' % _STRING
)
_BARE_ID = re.compile(rb'(?m)^([ \t]*+(?:id|source|target) )(?!"|.* (?:target|label) )(.+)$')
_NEEDED: dict[tuple[str, ...], tuple[str, ...]] = {
    ("graph", "node"): ("id",),
    ("graph", "edge"): ("source", "target"),
}
_Block = tuple[tuple[str, ...], dict[str, str], int]


def read_gml(text: Text, options: ReadOptions) -> Listing:
    """Labels are the names. A graph without ``directed 1`` is undirected, as GML defines."""
    graph = Declared(text.where, options)
    directed: bool | None = None
    own_directions: list[str] = []
    if re.search(r'(?m)^[ \t]*+Creator "Gephi', text.head):
        text = replace(text, data=_BARE_ID.sub(_quoted_id, text.data))
    for path, values, position in _blocks(text):
        if missing := [key for key in _NEEDED.get(path, ()) if key not in values]:
            raise _error(text, position, f"this {path[-1]} has no {missing[0]}. Add it.")
        if path == ("graph", "node"):
            graph.declare(values["id"], values.get("label", values.get("name")), values)
        elif path == ("graph", "edge"):
            own_directions.append(values.pop("directed", ""))
            graph.add_edge(values.pop("source"), values.pop("target"), values)
        elif path == ("graph",):
            if directed is not None:
                raise _error(text, position, "a second graph. Save each in a file of its own.")
            directed = _is_true(values.get("directed", "0"))
    # Gephi states the direction of each edge in a mixed graph.
    two_way = [not (_is_true(own) if own else directed) for own in own_directions]
    return settle_mixed(graph.named(True, by_label=True), np.flatnonzero(two_way))


def _is_true(value: str) -> bool:
    return value.lower() not in ("0", "false")


def _quoted_id(line: re.Match[bytes]) -> bytes:
    """Gephi writes an id without quotes, whatever spaces and brackets it holds."""
    return b'%b"%b"' % (line[1], line[2].strip().replace(b"&", b"&amp;").replace(b'"', b"&quot;"))


def _blocks(text: Text) -> Iterator[_Block]:
    """Each bracket as it closes: the keys that lead to it, its own values, and where it opened."""
    stack: list[_Block] = [((), {}, 0)]
    position = 0
    while entry := _ENTRY.match(text.data, position):
        closes, key, opens, string, bare = entry.groups()
        if closes and len(stack) == 1:
            break
        position = entry.end()
        if closes:
            yield stack.pop()
            continue
        path, values, _ = stack[-1]
        name = key.decode().lower()
        if opens:
            stack.append(((*path, name), {}, entry.start(2)))
            check_nesting(len(stack) - 1, text.where)
        elif len(path) <= 2:
            if name in values and name in ("id", "source", "target") and len(path) == 2:
                raise _error(text, position, f"a second {name} in one {path[-1]}. Remove one.")
            values.setdefault(name, bare.decode() if string is None else _unquoted(string))
    rest = re.compile(_SPACE + rb"([^\n]{0,80})").match(text.data, position)
    if rest and rest[1]:
        found = shown(rest[1].decode(errors="replace"))
        raise _error(text, rest.start(1), f"{found} is not GML. Is the file damaged or cut short?")
    if len(stack) > 1:
        raise _error(text, stack[-1][2], "this bracket never closes. Is the file cut short?")


def _unquoted(string: bytes) -> str:
    name = string.decode().replace('\\"', '"')
    return unescape(name) if not re.search(r"&#x?\w{12}", name) else name


def _error(text: Text, position: int, message: str) -> UserError:
    return text.error(text.data.count(b"\n", 0, position) + 1, message)

"""Tell a file's format by its content, and hand it to that format's parser."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from wmprobe.errors import UserError, require_choice
from wmprobe.graphs.files.archives import is_workbook, unpack
from wmprobe.graphs.files.text import Text, as_text
from wmprobe.graphs.files.workbook import sheet_text
from wmprobe.graphs.formats import dot, gml, nodelink, numbered, osm, pajek, rdf, xmlgraphs
from wmprobe.graphs.listing import Listing
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.tables.read import TABLE_FORMATS, read_table

_WITH_ATTRIBUTES: dict[str, Callable[[Text, ReadOptions], Listing]] = {
    "graphml": xmlgraphs.read_graphml,
    "gexf": xmlgraphs.read_gexf,
    "gml": gml.read_gml,
    "node-link": nodelink.read_node_link,
    "n-triples": rdf.read_n_triples,
    "turtle": rdf.read_turtle,
    "dot": dot.read_dot,
}
_PARSERS: dict[str, Callable[[Text], Listing]] = {
    "osm": osm.read_osm,
    "pajek": pajek.read_pajek,
    "matrix-market": numbered.read_matrix_market,
    "konect": numbered.read_konect,
    "dimacs": numbered.read_dimacs,
}
FORMATS = (*TABLE_FORMATS, *_WITH_ATTRIBUTES, *_PARSERS)
_FOR_ANY_FILE = ("format", "encoding", "member")

_SIGNATURES = {
    "turtle": r"^ ?(?i:@?prefix [\w.-]*: ?<|@?base <)|^ ?<[^>\s]*>\s(a|<[^>\s]+>) [^\t\n]*[;,] ?$",
    "n-triples": r"\A\s*(?>(#.*+\n)*)(<[^>\n]*>|_:\S+) ?<[^>\n]+> ?[<_\"].*\. ?(#.*)?$",
    "dot": r'(?i:(^|\*/) ?(strict\s)?(di)?graph\b\s?("[^"\n]*"|[\w.]+)?\s*\{(?![}\']))',
    "node-link": r"""\A\s*(?>((//|/\*).*+\n)*)(\{\s*["']|\[\s*[\[{"]|[\[{][\s\]}]*\Z)""",
    "graphml": r"(^|>)[ \t]*<(\w+:)?graphml[\s>]",
    "gexf": r"(^|>)[ \t]*<(\w+:)?gexf[\s>]",
    "osm": r"(^|>)[ \t]*<osm[\s>]",
    "matrix-market": r"(?i:%+ ?MatrixMarket\s)",
    "konect": r"\A\s*% ?(sym|asym|bip)\b",
    "pajek": r"(?i:^[ \t]*\*(vertices[ \t]+\d|(arcs|edges)[ \t]*$)|\A\s*\*network )",
    "gml": r'(^|["\d][ \t])[ \t]*graph\s*\[\s*([\]#]|\w+[\s\[]|\w*\Z)|\ACreator "',
    "dimacs": r"\A(?>([ \t]*+(c\b.*+|[#%].*+)?\n)*)[ \t]*p[ \t]+[a-zA-Z]+[ \t]+\d+[ \t]+\d+",
}
_FOREIGN = {
    r"(?i:\A\s*(<!doctype html|<html))": "a web page. Download the raw file",
    r"\A\s*<(\?xml|!--|!DOCTYPE|[\w:]+(\s+[\w:]+=|>\s*<(?=[\s\S]*(</|/>))))": (
        "XML, but not GraphML, GEXF or OpenStreetMap, or it is cut short. Export it as one of those"
    ),
    r"\Aversion https://git-lfs": "a Git LFS pointer. Fetch the file itself with 'git lfs pull'",
    r"(?i:\A\s*(nodedef>|dl\s+n\s*=|dl\s*\n|LEDA\.GRAPH|>>(graph|sparse)6<<|\(tlp ))": (
        "in a format that wmprobe does not read. Export it as GraphML or as an edge list"
    ),
}


def read_file(path: Path, options: ReadOptions, *, where: str) -> Listing:
    """The nodes and edges in a file, with notes on how it was read."""
    if options.format is not None:
        require_choice("format", options.format, FORMATS)
    data, name, member, unpacked = unpack(path, member=options.member, where=where)
    if is_workbook(data):
        text, decoded = sheet_text(data, sheet=member, where=where, name=name)
        kind, options = options.format, options.but(sep="\t")
    else:
        text, decoded = as_text(data, encoding=options.encoding, where=where, name=name)
        kind = options.format or _recognise(text)
        if member is not None:
            unpacked.append("Ignored --member: the file is not an archive.")
    del data
    if kind in _WITH_ATTRIBUTES:
        listing = replace(_WITH_ATTRIBUTES[kind](text, options), format=kind)
        listing.notes += options.unused(used=(*_FOR_ANY_FILE, "labels", "name_from"), by=kind)
    elif kind in _PARSERS:
        listing = replace(_PARSERS[kind](text), format=kind)
        listing.notes += options.unused(used=_FOR_ANY_FILE, by=kind)
    else:
        listing = read_table(text, options.but(format=kind))
    return replace(listing, name=path.name, notes=[*unpacked, *decoded, *listing.notes])


def _recognise(text: Text) -> str | None:
    """The format, or None for a table, whose kind depends on its shape."""
    suffix = Path(text.name).suffix.lower()
    if suffix in (".ttl", ".trig"):
        return "turtle"
    # Runs of blank lines would make the searches below quadratic.
    head = re.sub(r"[ \t]+", " ", re.sub(r"\n\s+", "\n", text.head))
    for kind, signature in _SIGNATURES.items():
        if re.search(signature, head, re.MULTILINE):
            return kind
    for signature, what in _FOREIGN.items():
        if re.search(signature, head, re.MULTILINE):
            raise UserError(f"{text.where} is {what}. (If it is a table, pass --format edgelist.)")
    # Only the suffix tells these from an edge list with further columns.
    if suffix in (".tgf", ".lgl", ".metis"):
        raise UserError(f"{text.where}: wmprobe does not read {suffix} files. Export an edge list.")
    return "adjlist" if suffix == ".adjlist" else None

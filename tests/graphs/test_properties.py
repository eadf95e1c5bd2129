"""Random graphs with awkward names, through other people's writers; and damaged files."""

import contextlib
import csv
import gzip
import io
import json

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import mmwrite

from wmprobe.errors import UserError

NAMES = [
    *["007", "7", "1e3", "0", "1", "NA", "null", "nan", "True", "C#", "Zoë", "李", "Smith, J."],
    *["[END]", "[NP]", "||", "L2", "=1+1", "</script>", "a;b", "a&amp;b", "it's", "a b", "-"],
    *["source", "weight", "graph", "{}", "->", "50%", "a\\b", 'say "hi"', "a:b", "*"],
]


@st.composite
def graphs(draw, banned=""):
    pool = [name for name in NAMES if not set(name) & set(banned)]
    names = draw(st.lists(st.sampled_from(pool), min_size=2, max_size=9, unique=True))
    graph = nx.DiGraph() if draw(st.booleans()) else nx.Graph()
    graph.add_nodes_from(names)
    ends = st.sampled_from(names)
    graph.add_edges_from(draw(st.lists(st.tuples(ends, ends), min_size=1, max_size=20)))
    return graph


def written(write):
    def to_bytes(graph):
        file = io.BytesIO()
        write(graph, file)
        return file.getvalue()

    return to_bytes


def numbered(graph):
    return nx.relabel_nodes(graph, {node: str(i + 1) for i, node in enumerate(graph)})


def matrix_market(graph, file):
    symmetry = "general" if graph.is_directed() else "symmetric"
    mmwrite(file, nx.to_scipy_sparse_array(graph), symmetry=symmetry)


def dimacs(graph):
    kind = "a" if graph.is_directed() else "e"
    lines = [f"{kind} {u} {v}\n" for u, v in graph.edges]
    return "".join([f"p edge {len(graph)} {graph.size()}\n", *lines]).encode()


def konect(graph):
    kind = "asym" if graph.is_directed() else "sym"
    head = f"% {kind} unweighted\n% {graph.size()} {len(graph)} {len(graph)}\n"
    return "".join([head, *(f"{u} {v}\n" for u, v in graph.edges)]).encode()


WRITERS = {
    "graphml": written(nx.write_graphml),
    "gexf": written(nx.write_gexf),
    "gml": written(nx.write_gml),
    "pajek": written(nx.write_pajek),
    "node-link": lambda graph: json.dumps(nx.node_link_data(graph, edges="links")).encode(),
    "matrix-market": written(matrix_market),
    "dimacs": dimacs,
    "konect": konect,
}
NUMBERED = ("matrix-market", "dimacs", "konect")


def assert_same(found, graph):
    assert found.is_directed() == graph.is_directed()
    assert set(found) == set(graph)
    assert found.size() == graph.size() and all(found.has_edge(*edge) for edge in graph.edges)


@pytest.mark.parametrize("kind", WRITERS)
@given(graph=graphs(), encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_round_trip(read, kind, graph, encoding):
    graph = numbered(graph) if kind in NUMBERED else graph
    text = WRITERS[kind](graph).decode().replace("\n", "\r\n")
    found = read(text.encode(encoding))
    assert found.graph["format"] == kind and list(found) == list(graph)
    assert_same(found, graph)


@settings(max_examples=200)
@given(
    graph=graphs(),
    sep=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.permutations(["source", "target", "weight"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    title=st.booleans(),
)
def test_round_trip_of_edge_lists(read, graph, sep, quoting, end, header, encoding, title):
    file = io.StringIO()
    file.write(f"Our links, as of May{end}{end}" if title else "")
    writer = csv.DictWriter(file, header, delimiter=sep, quoting=quoting, lineterminator=end)
    writer.writeheader()
    writer.writerows({"source": u, "target": v, "weight": 1.5} for u, v in graph.edges)
    graph.remove_nodes_from(list(nx.isolates(graph)))
    assert_same(read(file.getvalue().encode(encoding), directed=graph.is_directed()), graph)


@settings(max_examples=200)
@given(graph=graphs(), sep=st.sampled_from(",;\t"))
def test_round_trip_of_matrices(read, graph, sep):
    text = nx.to_pandas_adjacency(graph, dtype=int).to_csv(sep=sep)
    try:
        found = read(text, directed=graph.is_directed())
    except UserError as error:
        assert "--format" in str(error) and len(graph) < 4
        found = read(text, directed=graph.is_directed(), format="matrix")
    assert_same(found, graph)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1), st.booleans())
def test_numbered_edge_lists_are_read_or_refused_and_never_misread(read, edges, weighted):
    graph = nx.DiGraph((str(u), str(v)) for u, v in edges)
    with contextlib.suppress(UserError):
        found = read("".join(f"{u} {v}{' 2' * weighted}\n" for u, v in graph.edges))
        assert_same(found, graph)


SMALL = nx.DiGraph([("Zoë", "b c"), ("b c", "007"), ("007", "Zoë"), ("007", "d")])
SAMPLES = {
    **{
        kind: write(numbered(SMALL) if kind in NUMBERED else SMALL)
        for kind, write in WRITERS.items()
    },
    "edgelist": b'# x\nsource,target,Type\n"a, b",c,Directed\nc,d,Undirected\nd,e,Directed\n',
    "spaces": b"1 2 {}\n2 3 {'weight': 1}\n3 1 {}\n",
    "matrix": b",a,b,c\na,0,1,0\nb,0,0,1\nc,1,0,0\n",
    "bare": b"0 1 0\n0 0 1\n1 0 0\n",
    "osm": b'<osm><way><nd ref="1"/><nd ref="2"/><tag k="highway" v="path"/></way></osm>',
    "gzip": gzip.compress(b"a b\nb c\n", mtime=0),
}
PIECES = [bytes([byte]) for byte in b'\n\r\t ,;"#%*[]{}<>&-.0179ex\x00\xff'] + [b"9" * 25, b""]


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=100)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(PIECES)), max_size=4))
def test_damage_gives_a_graph_or_a_message(read, kind, edits):
    content = SAMPLES[kind]
    for place, cut, piece in edits:
        start = int(place * len(content))
        content = content[:start] + piece + content[start + cut :]
    try:
        assert read(content).size() > 0
    except UserError as error:
        assert "input" in str(error)


@pytest.mark.parametrize("kind", ["graphml", "gexf", "gml", "node-link", "osm", "gzip"])
def test_a_file_that_is_cut_short_is_refused(read, kind):
    content = SAMPLES[kind].rstrip()
    for length in range(10, len(content), 7):
        with pytest.raises(UserError):
            read(content[:length])

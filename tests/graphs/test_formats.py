import json

import networkx as nx
import pytest

from wmprobe.errors import UserError
from wmprobe.graphs.read import read_graph

MIXED = {("a", "b"), ("b", "c"), ("c", "b")}


def graphml(body, default='edgedefault="directed"'):
    return f"<graphml><graph {default}>{body}</graph></graphml>"


@pytest.mark.parametrize(
    "content",
    [
        graphml('<edge source="a" target="b"/><edge source="b" target="c" directed="false"/>'),
        graphml(
            '<node id="a"><graph edgedefault="undirected"><node id="b"/><node id="c"/>'
            '<edge source="b" target="c"/></graph></node><edge source="a" target="b"/>'
        ),
        '<gexf><graph><node id="0" label="a"/><node id="1" label="b"/><node id="2" label="c"/>'
        '<edge source="0" target="1" type="directed"/><edge source="1" target="2"/></graph></gexf>',
        '*Network x\n*Vertices 3\n1 a\n2 "b" 0.1 0.2\n3 c\n*Arcs\n1 2 1.5\n*Edges\n2 3\n',
        "% note\n*vertices 3\n1 a\n2 b\n3 c\n*Arcslist\n1 2\n*Edgeslist\n2 3\n"
        "*Partition p\n*Vertices 3\n1\n1\n2\n",
        "*Vertices 3\n1 a\n2 b\n3 c\n*Matrix\n0 1 0\n0 0 1\n0 2.5 0\n",
        '{"options": {"type": "mixed"}, "nodes": [{"key": "a"}], "edges": [{"source": "a", '
        '"target": "b"}, {"source": "b", "target": "c", "undirected": true}]}',
    ],
)
def test_mixed_direction_gives_an_edge_each_way(read, content):
    graph = read(content)
    assert graph.is_directed() and set(graph.edges) == MIXED


@pytest.mark.parametrize(
    "body",
    [
        {"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 0, "target": 1}]},
        {"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 0, "target": 1}]},
        {"nodes": ["a", "b"], "edges": [{"from": "a", "to": "b"}]},
        {"links": [{"source": {"id": "a", "x": 1}, "target": {"id": "b"}}]},
        {"graph": {"nodes": {"a": {}, "b": {}}, "edges": [{"source": "a", "target": "b"}]}},
        {"elements": [{"data": {"id": "a"}}, {"data": {"id": "e", "source": "a", "target": "b"}}]},
        nx.cytoscape_data(nx.DiGraph([("a", "b")])),
        nx.adjacency_data(nx.DiGraph([("a", "b")])),
        [["a", "b", 0.5]],
        [{"weight": 1, "dst": "b", "src": "a"}],
        {"source": ["a"], "target": ["b"]},
        {"a": ["b"], "b": []},
    ],
)
def test_json_as_tools_write_it(read, body):
    graph = read(json.dumps(body))
    assert (list(graph), list(graph.edges)) == (["a", "b"], [("a", "b")])


def test_json_numbers_keep_their_spelling_and_lines_are_edges(read):
    graph = read('{"source": 1.50, "target": 1e3}\n{"source": 1e3, "target": [0, 1]}\n')
    assert list(graph) == ["1.50", "1e3", "(0, 1)"]


def test_numbered_ids_win_over_places(read):
    graph = read('{"nodes": [{"id": 1}, {"id": 0}], "links": [{"source": 0, "target": 1}]}')
    assert list(graph.edges) == [("0", "1")]


def test_nodes_that_share_a_label_stay_apart(read):
    graph = read(
        'graph [ node [ id 1 label "x" ] node [ id 2 label "x" ] node [ id 3 label "a \\"b\\" c" ]'
        " edge [ source 1 target 2 ] edge [ source 2 target 1 ] ]"
    )
    assert (list(graph), graph.size()) == (["x (1)", "x (2)", 'a "b" c'], 1)


def test_graphml_from_igraph_is_named_by_its_labels(read):
    graph = read(
        '<graphml><key id="v" for="node" attr.name="name"/><graph edgedefault="undirected">'
        '<node id="n0"><data key="v">Zoë</data></node><node id="n1"><data key="v">Al</data></node>'
        '<edge source="n0" target="n1"/></graph></graphml>'
    )
    assert list(graph.edges) == [("Zoë", "Al")] and not graph.is_directed()


def test_graphml_that_states_no_direction_says_so(read):
    graph = read(graphml('<edge source="a" target="b"/>', default=""))
    assert any("No direction is stated" in note for note in graph.graph["notes"])


@pytest.mark.parametrize(
    ("content", "nodes", "edges", "directed"),
    [
        ("c x\np edge 4 2\ne 1 2\ne 2 3\n", 4, 2, False),
        ("p edge 3 4\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n", 3, 2, False),
        ("p max 3 2\nn 1 s\nn 3 t\na 1 2 9\na 2 1 9\n", 3, 2, True),
        ("p tw 3 2\n1 2\n2 3\n", 3, 2, False),
        ("% asym positive\n% 2 4 4\n1 2 5 100\n2 1\t3 101\n", 4, 2, True),
        ("% sym unweighted\n1 2\n2 9\n", 3, 2, False),
        ("% bip unweighted\n1 1\n1 2\n2 1\n", 4, 3, False),
        ("%MatrixMarket matrix coordinate pattern symmetric \n\n3 3 2\n2 1\n3 3 ", 3, 2, False),
        ("%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 0\n2 1 -1e3\n", 3, 1, True),
        ("%%MatrixMarket matrix coordinate integer general\n2 3 2\n1 1 1\n2 3 1\n", 5, 2, False),
        ("%%MatrixMarket matrix array real general\n2 2\n0\n1\n0\n0\n", 2, 1, True),
        ("*Vertices 3\n*Arcs\n*Edges\n1 2\n", 3, 1, False),
        ("*Vertices 3 1\n*Matrix\n1 1\n", 3, 2, False),
    ],
)
def test_numbered_formats(read, content, nodes, edges, directed):
    graph = read(content)
    assert (len(graph), graph.size(), graph.is_directed()) == (nodes, edges, directed)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("p edge 3 5\ne 1 2\n", "declares 5 edges and lists 1"),
        ("p edge 3 1\ne 1 4\n", "line 2: node 4"),
        ("p cnf 3 1\n1 -2 0\n", "formula"),
        ("% sym unweighted\n% 3 3 3\n1 2\n", "declares 3 edges"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n", "cut short"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 1\n1 2.5\n", "line 3"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 3 9999999999999\n", "declares"),
        ("*Vertices 2\n*Arcs\n1 3\n", "line 3: node 3"),
        ("*Vertices 2\n*Arcs\n1 2\n*Vertices 2\n", "line 4: a second network"),
        ("graph [\n node [ id 1 ]\n edge [ source 1 ]\n]", "line 3: this edge has no target"),
        ("graph [\n node [ id 1 ]\n", "never closes"),
        (graphml('\n<edge source="a"/>'), "line 2: <edge> has no target"),
        (graphml("<hyperedge/>"), "hyperedge"),
        (graphml("</graph><graph>"), "second graph"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": 5, "target": 6}]}', "the links name"),
        ('{"links": [["a", "b"]], "links": []}', "twice"),
        ('{"links": [{"source": "a", "target": null}]}', "edge 1"),
        ("[[0, 1, 0], [0, 0, 1], [1, 0, 0]]", "matrix"),
        ('// note\n{"links": []}', "not valid JSON"),
        ('[["a\\ud800", "b"]]', "Unicode"),
        ("<!DOCTYPE html>\n<html>Not Found</html>", "web page"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
    ],
)
def test_damaged_and_foreign_files_are_refused(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("tags", "edges"),
    [
        ({"highway": "residential"}, {"12", "21"}),
        ({"highway": "residential", "oneway": "yes"}, {"12"}),
        ({"highway": "residential", "oneway": "-1"}, {"21"}),
        ({"highway": "primary", "junction": "roundabout"}, {"12"}),
        ({"highway": "motorway"}, {"12"}),
        ({"highway": "motorway", "oneway": "no"}, {"12", "21"}),
        ({"highway": "proposed"}, set()),
        ({"building": "yes"}, set()),
    ],
)
def test_streets_and_their_direction(read, tags, edges):
    listed = "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())
    graph = read(
        f'<osm><node id="9"/><way><nd ref="1"/><nd ref="2"/>{listed}</way><way><nd ref="3"/>'
        '<nd ref="4"/><tag k="highway" v="service"/><tag k="oneway" v="1"/></way></osm>'
    )
    assert {u + v for u, v in graph.edges} == edges | {"34"} and "9" not in graph


def test_dublin_agrees_with_osmnx(data):
    osmnx = pytest.importorskip("osmnx")
    path = data / "graphs/dublin.osm"
    ways = osmnx.graph_from_xml(path, simplify=False, retain_all=True)
    streets = {(str(u), str(v)) for u, v, kind in ways.edges(data="highway") if kind}
    assert set(read_graph(path).edges) == streets
    undirected = read_graph(path, directed=False)
    assert (len(undirected), undirected.size()) == (1248, 1340)

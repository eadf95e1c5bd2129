"""Labels of edges and names of nodes, from every kind of source that has them."""

import io
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmprobe.errors import UserError
from wmprobe.graphs.attributes import edge_labels, labelled_edges
from wmprobe.graphs.moves import transitions
from wmprobe.graphs.read import read_graph

HERE = Path(__file__).parent
SAMPLES = {
    f"{folder}/{name}": expected
    for folder in ("labelled", "exports")
    for name, expected in json.loads((HERE / folder / "expected.json").read_text()).items()
}
TRIPLES = [("ann", "likes", "bob"), ("ann", "pays", "bob"), ("bob", "likes", "cy")]
EDGES = {(subject, target, relation) for subject, relation, target in TRIPLES}


def edges(graph):
    return set(labelled_edges(graph))


def lines(row, header=""):
    return header + "".join(row.format(*triple) + "\n" for triple in TRIPLES)


@pytest.mark.parametrize(("name", "expected"), SAMPLES.items())
def test_samples(name, expected):
    graph = read_graph(HERE / name, **expected.get("options", {}))
    assert (len(graph), graph.size()) == (expected["nodes"], expected["edges"])
    assert set(expected.get("has_nodes", ())) <= set(graph)
    assert edge_labels(graph) == expected.get("labels", edge_labels(graph))


def test_the_command_lists_labels_and_counts_pairs(cli, tmp_path):
    (path := tmp_path / "facts.csv").write_text(lines("{0},{2},{1}", "from,to,how\n"))
    (record,) = cli("graph", path, "--labels", "how", "--json").records
    assert (record["edges"], record["labels"]) == (2, ["likes", "pays"])
    assert "labels" not in cli("graph", path, "--json").records[0]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lines("{}\t{}\t{}"), {}),
        (lines("{} {} {}", "# facts\n"), {}),
        (lines("{},{},{},"), {}),
        (lines('"{0} (pp) {2}",{1}', '" Shared name ",shared interaction\n'), {}),
        (lines("{};{};{}", "Subject;Predicate;Object\n"), {}),
        (lines("{},{},{}", "s,p,o\n"), {}),
        (lines("{},{},{}", "state,input,next\n"), {}),
        (lines("{},{},0.5,{}", "state,action,reward,next_state\n"), {}),
        (lines("{0},{2},Directed,{1}", "Source,Target,Type,Label\n"), {}),
        (lines("{0},x,{2},{1}", ":START_ID(A),role,:END_ID(B),:TYPE\n"), {}),
        (lines("{0} {2} {1}"), {"labels": 3}),
        (lines("{1},{0},{2}"), {"labels": "1"}),
        (lines("{},{},{}", "who,does,whom\n"), {"labels": "Does"}),
        (lines("{}\t{}\t{}"), {"format": "sif"}),
        ("ann likes bob\nann pays bob\n\nbob likes cy\ncy\n", {"name": "net.sif"}),
        (lines("{},{},{}", "source,interaction,target\n"), {"name": "net.sif"}),
        (lines('7,"{1}","{0} ({1}) {2}"', "Edges\nSUID,shared interaction,shared name\n"), {}),
        (lines("<{}> <{}> <{}> .", "# facts\n"), {}),
        (json.dumps(TRIPLES), {}),
        (lines('{{"head": "{}", "relation": "{}", "tail": "{}"}}'), {}),
        (lines('{{"data": {{"source": "{}", "interaction": "{}", "target": "{}"}}}}'), {}),
    ],
    ids=range(21),
)
def test_one_labelled_graph_in_many_files(read, content, options):
    graph = read(content, **options)
    assert (edges(graph), len(graph)) == (EDGES, 3)
    if "labels" not in options:
        assert dict(read(content, labels="none", **options).edges) == {e: {} for e in graph.edges}


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (TRIPLES, {}),
        (np.array(TRIPLES), {}),
        (pd.DataFrame(TRIPLES), {}),
        (pd.DataFrame(TRIPLES, columns=["head", "relation", "tail"]), {}),
        (pd.DataFrame(sorted(EDGES), columns=["u", "v", "how"]), {"labels": "how"}),
        (sorted(EDGES), {"labels": 3}),
        ([(u, v, {"label": label}) for u, v, label in EDGES], {}),
        (nx.MultiDiGraph([(u, v, label, {}) for u, v, label in EDGES]), {"labels": "key"}),
        (nx.to_dict_of_dicts(read_graph(TRIPLES)), {}),
    ],
    ids=range(9),
)
def test_one_labelled_graph_in_many_objects(source, options):
    assert edges(read_graph(source, **options)) == EDGES


def written(graph, kind):
    if kind == "json":
        return json.dumps(nx.node_link_data(graph, edges="links"))
    if kind == "adjacency":
        return json.dumps(nx.adjacency_data(graph))
    getattr(nx, f"write_{kind}")(graph, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("kind", ["graphml", "gexf", "gml", "json", "adjacency"])
@given(
    st.sets(
        st.tuples(*[st.sampled_from("pqr")] * 2, st.sampled_from(["0", "a & b", "<ö>"])), min_size=1
    ),
    st.sampled_from([("label", None), ("relation", None), ("colour", "colour")]),
    st.booleans(),
)
def test_what_networkx_writes(read, kind, wanted, attribute, directed):
    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.add_edges_from((u, v, {attribute[0]: label}) for u, v, label in sorted(wanted))
    nx.set_node_attributes(graph, {node: node.upper() for node in graph}, "nick")
    wanted |= set() if directed else {(v, u, label) for u, v, label in wanted}
    options = {"labels": attribute[1], "name_from": "nick", "directed": True}
    for found in (read(written(graph, kind), **options), read_graph(graph, **options)):
        assert edges(found) == {(u.upper(), v.upper(), label) for u, v, label in wanted}


def test_numbered_states_around_a_few_words_are_triples(read):
    assert edges(read("0 a 1\n0 b 0\n1 a 0\n1 b 1\n")) == set(
        map(tuple, ["01a", "00b", "10a", "11b"])
    )
    ratings = read("1 apple 3\n2 pear 1\n3 fig 2\n", header=False)
    assert ratings.has_edge("1", "apple")


def test_rows_that_may_be_triples_say_so(read):
    rows = [("oslo", "in", "norway"), ("turku", "in", "finland")]
    with pytest.raises(UserError, match="labels=2 or labels=3"):
        read_graph(rows)
    assert ("oslo", "norway", "in") in edges(read_graph(rows, labels=2))
    for content in (json.dumps(rows), "\n".join(map(" ".join, rows))):
        with pytest.raises(UserError, match="--labels 2"):
            read(content)
        assert ("oslo", "norway", "in") in edges(read(content, labels="2"))
    assert read_graph([("a", "b", 0.5), ("c", "d", 2)]).has_edge("a", "b")


def test_labels_that_look_alike_stay_apart_and_are_pointed_out(read):
    graph = read("from,to,label\na,b,walk\nb,c,WALK\n")
    assert edge_labels(graph) == ["WALK", "walk"]
    assert any("labels that look alike" in note for note in graph.graph["notes"])


def test_tabs_let_a_name_in_sif_hold_spaces(read):
    graph = read("heat shock\tturns on\tHSF 1\tHSP70\nlone one\n", name="net.SIF")
    assert list(graph) == ["heat shock", "HSF 1", "HSP70", "lone one"]
    assert list(read("a b\nb c\n", name="pairs.sif").edges) == [("a", "b"), ("b", "c")]


def test_literals_are_attributes_and_blank_nodes_keep_their_names(read):
    content = (
        '<x:a> <http://www.w3.org/2000/01/rdf-schema#label> "Zo\\u00EB . <graphml>"@de .\n'
        "<x:a> <x:knows> _:b1 <x:graph> . # a quad\n"
    )
    assert edges(read(content)) == {("x:a", "_:b1", "x:knows")}
    assert list(read(content, name_from="label")) == ["Zoë . <graphml>", "_:b1"]


NEO4J_NODES = [{"type": "node", "id": i, "properties": {"name": n}} for i, n in ("0A", "1B", "2C")]
NEO4J_ROAD = {"type": "relationship", "label": "ROAD", "start": {"id": "0"}, "end": {"id": "1"}}


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, [*NEO4J_NODES, NEO4J_ROAD])),
        json.dumps([*NEO4J_NODES, NEO4J_ROAD]),
        json.dumps({"nodes": NEO4J_NODES, "rels": [NEO4J_ROAD]}),
        json.dumps({"nodes": {n["id"]: n for n in NEO4J_NODES}, "rels": {"0": NEO4J_ROAD}}),
        "_id,_labels,name,_start,_end,_type,name\n0,:T,A,,,,\n1,:T,B\n2,:T,C,,,,\n,,,0,1,ROAD,M1\n",
    ],
    ids=range(5),
)
def test_neo4j_exports(read, content):
    assert any("--name-from 'name'" in note for note in read(content).graph["notes"])
    graph = read(content, name_from="name")
    assert (list(graph), edges(graph)) == (["A", "B", "C"], {("A", "B", "ROAD")})


def test_graphml_keys_without_for_defaults_and_yed_labels(read):
    content = """<graphml xmlns:y="y"><key id="k" attr.name="name"/>
    <key id="r" for="edge" attr.name="relation"><default>near</default></key>
    <graph edgedefault="directed"><data key="k">Title</data>
    <node id="n0"><data key="k">A</data></node><node id="n1"><data key="k">B</data></node>
    <edge source="n0" target="n1"><data key="k">first</data>
      <data key="g"><y:EdgeLabel> go <y:LabelModel/> </y:EdgeLabel></data></edge>
    <edge source="n1" target="n0" label="back"><data key="r">far</data></edge></graph></graphml>"""
    assert edges(read(content)) == {("A", "B", "go"), ("B", "A", "back")}
    assert edges(read(content, labels="relation")) == {("A", "B", "near"), ("B", "A", "far")}
    assert edges(read(content, labels="name", name_from="id")) == {("n0", "n1", "first")}


def test_the_oldest_gexf_and_pajeks_characters(read):
    edge = '<edge source="{}" target="{}" type="{}"/>'
    content = f"<gexf><graph>{edge.format('a', 'b', 'dir')}{edge.format('b', 'c', 'sim')}"
    assert set(read(content + "</graph></gexf>").edges) == {("a", "b"), ("b", "c"), ("c", "b")}
    assert list(read('*Vertices 2\n1 "K&#246;ln"\n2 "R&D;"\n*Arcs\n1 2\n')) == ["Köln", "R&D;"]


def test_a_town_from_osmnx_moves_by_the_compass():
    town = nx.MultiDiGraph([(1, 2), (2, 1)], crs="epsg:4326")
    nx.set_node_attributes(town, {1: {"x": 2.0, "y": 48.0}, 2: {"x": 2.0, "y": 48.1}})
    moves = transitions(read_graph(town))
    assert (moves.labels, moves.table[0, 0]) == (["N", "S"], 1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (lines("{},{},{}", "who,does,whom\n"), {"header": True}, "--columns 1,3"),
        (lines("{},{},{}", "from,how,to\n"), {"labels": "hwo"}, "no column 'hwo'.*mean 'how'"),
        (lines("{},{},{}", "from,how,to\n"), {"labels": "to"}, "a column of nodes"),
        (lines("<{}> <{}> <{}> ."), {"name_from": "name"}, "no node has the attribute 'name'"),
        ('[{"from": "a", "to": "b", "colour": "red"}]', {"labels": "color"}, "mean 'colour'"),
        (lines("<{}> <{}> <{}> .") + "<cy> <likes", {}, "line 4: not N-Triples"),
        ("@prefix x: <x:> .\nx:a x:b x:c\n", {}, "Turtle"),
        (lines("{} {} {}") + "cy likes\n", {"name": "a.sif"}, "line 4.*a relation and targets"),
        ("shared name,shared interaction\na (pp) b,pp\nroad,pp\n", {}, "line 3.*'road'"),
        ("_id,_start,_end,_type\n0,,,\n,0,,R\n", {}, "line 3: neither a node"),
        ("_id,_start,_end,_type\n0,,,\n,0,0,R\nTotal,1,3,\n", {}, "line 4: neither a node"),
        ("state,action,next_state\n", {}, "no edges"),
        ("a,b\nb,c\n", {"format": "neo4j"}, "lacks the header"),
    ],
    ids=range(13),
)
def test_what_cannot_be_labelled_is_refused(read, content, options, message):
    with pytest.raises(UserError, match=message):
        read(content, **options)

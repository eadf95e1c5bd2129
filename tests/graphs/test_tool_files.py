"""Graphs as Gephi, Graphviz, Excel, OpenKE, Overpass and RDF tools write them."""

import datetime
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pytest

from wmprobe.errors import UserError
from wmprobe.graphs import limits
from wmprobe.graphs.attributes import edge_labels, labelled_edges
from wmprobe.graphs.read import read_graph

FOLDER = Path(__file__).parent / "tool_files"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("name", "expected"), EXPECTED.items())
def test_files_of_other_tools(read, name, expected):
    for graph in read_graph(FOLDER / name), read(gzip.compress((FOLDER / name).read_bytes())):
        assert (len(graph), graph.size()) == (expected["nodes"], expected["edges"])
        assert graph.is_directed() == expected["directed"]
        assert graph.has_edge(*expected["edge"])
        assert edge_labels(graph) == expected.get("labels", [])


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("digraph { a -> b -> c }", "ab bc"),
        ("/* {x -> y} */ strict digraph G\n{ a:p:n -> {b c} // }\n}", "ab ac"),
        ("// by hand\ndigraph { subgraph cluster_x { a -> b } b -> c [dir=back] }", "ab cb"),
        ("digraph { a -> b [dir=both]; b -> c; a -> c [style=invis] }", "ab ba bc"),
        ('digraph { 0 [label=a]; 1 [label="b"]; 0 -> 1; edge [dir=none]; 1 -> 1 }', "ab bb"),
        ('digraph { charset=latin1; "é" -> "b" }', "éb"),
        ("digraph { s [shape=point]; s -> a; a -> b [label=x] }", "ab"),
        ("digraph { node [shape=point]; s -> a; a -> b [label=x] }", "sa ab"),
        ("digraph { s [shape=plaintext]; s -> a; a -> b }", "sa ab"),
    ],
)
def test_dot_edges_are_the_arrows_that_graphviz_draws(read, content, edges):
    graph = read(content)
    assert graph.graph["format"] == "dot"
    assert set(graph.edges) == set(map(tuple, edges.split()))


def test_dot_keeps_lone_nodes_default_labels_and_lack_of_direction(read):
    graph = read('graph { z; edge [label="x y"]; a -- b; a -- b [label=w] }')
    assert not graph.is_directed() and list(graph) == ["z", "a", "b"]
    assert graph["b"]["a"]["labels"] == ("w", "x y")


def test_the_start_of_an_automaton_is_named():
    assert any(
        "start, which is 's0'" in n for n in read_graph(FOLDER / "vending-mealy.dot").graph["notes"]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("digraph { a -> b;\n b ->", "not valid DOT"),
        ("digraph { a -> b }\ndigraph { c -> d }", "second graph"),
        ("digraph {" + "{" * 5000 + "a" + "}" * 5001, "limit of"),
        ('digraph { "%a" -> b }', "start with %"),
        ("@prefix x: <x:> .\nx:a x:b x:c .\nx:a y:b", "line 3: not Turtle"),
        ("9\n3 1 0\n1 2 0\n", "line 1: 9 stands alone.*cut short"),
        ("ann,chess,monday\nbob,chess,friday\nann,go,sunday\nbob,go,today\n", "--labels 2"),
        ("Heat|release_year|1995\nUp|release_year|2009\nHeat|run_time|170\n", "--labels 2"),
        (FOLDER.joinpath("films-kb.txt").read_text().replace("\n", "|0.9\n"), "--labels 2"),
        ("who,event,what\nann,cat,Tom\nbob,cat,Kit\n", "--labels 2"),
    ],
    ids=range(10),
)
def test_damaged_or_ambiguous_files_stop(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content, header=True if content.startswith("who") else None)


def test_turtle_names_anonymous_nodes_the_same_each_time(read):
    content = "PREFIX : <x:>\n:a :knows [ :knows _:b ] ; :age 3 ."
    assert set(read(content).edges) == {("x:a", "[1]"), ("[1]", "_:b")}


def test_turtle_needs_no_prefix(read):
    assert set(read("<x:a> <x:p> <x:b> ;\n  <x:q> <x:c> .\n").edges) == {
        ("x:a", "x:b"),
        ("x:a", "x:c"),
    }


def test_gephi_writes_any_id_and_column_bare(read):
    graph = read(
        'graph\n[\n  Creator "Gephi"\n  directed 0\n'
        "  node\n  [\n    id 5 [a] & #b\n    Größe(m) 2\n  ]\n  node\n  [\n    id Le Havre\n  ]\n"
        "  edge\n  [\n    source Le Havre\n    target 5 [a] & #b\n    directed 1\n  ]\n]\n"
    )
    assert graph.is_directed() and list(graph.edges) == [("Le Havre", "5 [a] & #b")]


@pytest.mark.parametrize(
    "content",
    [
        "3\n0 1\n1 2\n2 1\n",
        "3,\n0,1\n1,2\n2,1\n",
        "9\n3\n0 1\n1 2\n2 1\n",
        "3\n0 1 0\n0 0 1\n0 1 0\n",
    ],
)
def test_counts_above_the_data_are_skipped(read, content):
    assert set(read(content).edges) == {("0", "1"), ("1", "2"), ("2", "1")}


def test_facts_are_triples_in_a_list_too_and_ratings_are_not(read):
    rows = [line.split("|") for line in (FOLDER / "films-kb.txt").read_text().splitlines()]
    assert set(labelled_edges(read_graph(rows))) == {(s, o, r) for s, r, o in rows}
    for last in ("5", "2020-01-01"):
        ratings = f"ann,tea,{last}\nbob,tea,{last}\nann,jam,{last}\n"
        assert set(read(ratings)) == {"ann", "bob", "tea", "jam"}


@pytest.mark.parametrize(
    "ending",
    [
        '<remark> runtime error: Query timed out in "recurse" after 26 seconds. </remark>',
        "<remark> runtime error: Query run out of memory using about 2048 MB of RAM. </remark>",
        "<error>Mismatch in tags key and value size</error>",
    ],
)
def test_a_map_that_the_server_cut_short_is_refused(read, ending):
    street = '<osm><way><nd ref="1"/><nd ref="2"/><tag k="highway" v="primary"/></way>\n%s</osm>'
    assert read(street % "<remark>runtime remark: Timeout is 180</remark>").size() == 2
    with pytest.raises(UserError, match=r"line 2.*incomplete"):
        read(street % ending)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["A3"].number_format = "000"
    book.save(file)
    return file.getvalue()


def test_cells_are_read_as_excel_shows_them(read):
    day = datetime.date(2020, 3, 1)
    rows = [["Trips"], ["from", "to", "cost"], [7, 7.0, "#N/A"], [], ['a,\t"b"', day]]
    assert list(read(workbook(Data=rows)).edges) == [("007", "7"), ('a,\t"b"', "2020-03-01")]


def test_a_sheet_is_chosen_by_its_name(read):
    edges, other = [["source", "target"], ["a", "b"]], [["source", "target"], ["c", "d"]]
    assert list(read(workbook(Nodes=other, Edges=edges))) == ["a", "b"]
    assert list(read(workbook(About=[["Made", "today"]], May=edges))) == ["a", "b"]
    assert list(read(workbook(May=edges, June=other), member="June")) == ["c", "d"]
    with pytest.raises(UserError, match=r"'May', 'June'.*--member"):
        read(workbook(May=edges, June=other))
    with pytest.raises(UserError, match="Did you mean 'June'"):
        read(workbook(May=edges, June=other), member="Jun")


@pytest.mark.parametrize("limit", ["WORKBOOK_BYTES", "SHEET_CELLS"])
def test_workbooks_are_limited(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(UserError, match="larger than the limit"):
        read_graph(FOLDER / "handovers.xlsx")


@pytest.mark.parametrize(
    "content",
    [
        "source,target,label\nKo\u0308ln,a,e\u0301\na,K\xf6ln,\xe9\n",
        json.dumps(
            [["Ko\u0308ln", "a", {"label": "e\u0301"}], ["a", "Ko\u0308ln", {"label": "\xe9"}]]
        ),
    ],
)
def test_composed_and_decomposed_accents_are_one_name(read, content):
    edges = {("K\xf6ln", "a", "\xe9"), ("a", "K\xf6ln", "\xe9")}
    assert set(labelled_edges(read(content))) == edges


def test_nodes_in_memory_keep_their_one_spelling():
    graph = read_graph([("e\u0301", "o\u0308"), ("\xf6", 1)])
    assert list(graph.edges) == [("e\u0301", "\xf6"), ("\xf6", 1)]

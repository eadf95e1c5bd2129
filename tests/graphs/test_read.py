import json
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

from wmprobe.errors import UserError
from wmprobe.graphs.generate import parse_generator
from wmprobe.graphs.read import read_graph

AWKWARD = Path(__file__).parent / "awkward"
EXPECTED = json.loads((AWKWARD / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("name", "expected"), EXPECTED.items())
def test_awkward_files(name, expected):
    if "error_mentions" in expected:
        with pytest.raises(UserError, match=expected["error_mentions"]):
            read_graph(AWKWARD / name)
        return
    graph = read_graph(AWKWARD / name)
    assert (len(graph), graph.size()) == (expected["nodes"], expected["edges"])
    assert set(expected.get("has_nodes", ())) <= set(graph)


@pytest.mark.parametrize(
    ("file", "kind", "nodes", "edges", "directed"),
    [
        ("graphs/cora.cites", "edgelist", 2708, 5429, True),
        ("graphs/facebook_combined.txt", "edgelist", 4039, 88234, True),
        ("graphs/amazon0302_subset.txt", "edgelist", 1612, 6120, True),
        ("formats/karate.gml", "gml", 34, 78, False),
        ("formats/football.gml", "gml", 115, 613, False),
        ("formats/LesMiserables.gexf", "gexf", 77, 254, False),
        ("formats/miserables.json", "node-link", 77, 254, True),
        ("formats/us-air97.net", "pajek", 332, 2126, False),
        ("formats/soc-dolphins.mtx", "matrix-market", 62, 159, False),
        ("formats/out.subelj_euroroad_euroroad", "konect", 1174, 1417, False),
        ("formats/poetry-little-review-edges.csv", "edgelist", 391, 2426, True),
        ("formats/13_AdjacencyUndirecterWeighted.csv", "matrix", 28, 378, False),
    ],
)
def test_public_files_by_content_alone(data, read, file, kind, nodes, edges, directed):
    graph = read((data / file).read_bytes())
    assert (graph.graph["format"], len(graph), graph.size()) == (kind, nodes, edges)
    assert graph.is_directed() == directed


def test_a_town_from_osmnx_agrees_with_networkx(data):
    path = data / "graphs/saint_germain_osmnx.graphml"
    graph, oracle = read_graph(path), nx.read_graphml(path)
    assert (len(oracle), oracle.size()) == (3778, 10588)
    assert list(graph) == list(oracle)
    assert set(graph.edges) == set(oracle.edges())


def test_unstated_direction_is_directed_and_said(read):
    graph = read("a b\nb a\na b\nb b\n")
    assert set(graph.edges) == {("a", "b"), ("b", "a"), ("b", "b")}
    notes = " ".join(graph.graph["notes"])
    assert "read as directed" in notes and "Merged 1 edge" in notes and "1 loop" in notes


def test_direction_can_be_overruled_and_reversed(read):
    assert read("a b\nb a\nb c\n", directed=False).size() == 2
    assert list(read("a b\nb c\n", reverse=True).edges) == [("b", "a"), ("c", "b")]
    both = read("a -- b\nb -- a\nb -- b\n", directed=True)
    assert set(both.edges) == {("a", "b"), ("b", "a"), ("b", "b")}


@pytest.mark.parametrize("twin", ["ZOË", '" Zoë"'])
def test_names_that_look_alike_stay_apart_and_are_pointed_out(read, twin):
    graph = read(f"source,target\nZoë,b\nb,{twin}\n")
    assert len(graph) == 3
    assert any("look alike" in note for note in graph.graph["notes"])


def test_generators_and_shipped_graphs():
    spec = "random:nodes=10,edges=20"
    assert set(read_graph(spec, seed=3).edges) == set(parse_generator(spec).draw(3).edges)
    assert read_graph(spec).graph["format"] == "generator"
    assert set(read_graph("karate").edges) == set(nx.karate_club_graph().edges)
    assert read_graph("les-miserables").size() == 254


def test_a_file_wins_over_a_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("karate").write_text("a b\nb c\n")
    Path("les-miserables").mkdir()
    assert len(read_graph("karate")) == 3
    assert len(read_graph("les-miserables")) == 77


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("karte", "Did you mean 'karate'"),
        ("missing.csv", "no such file"),
        ("x" * 5000, "no such file"),
        ("a\0b", "no such file"),
        (".", "folder"),
        (7, "Cannot read a graph from int"),
        ([], "no edges"),
    ],
    ids=range(7),
)
def test_what_is_no_graph_is_refused(source, message):
    with pytest.raises(UserError, match=message):
        read_graph(source)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "grafml"}, "graphml"),
        ({"format": "gexf"}, "XML"),
        ({"sep": ""}, "--sep"),
        ({"columns": "1"}, "--columns"),
        ({"columns": "1,1"}, "twice"),
        ({"columns": "sorce,target"}, "Did you mean 'source'"),
        ({"encoding": "rot13"}, "encoding"),
        ({"skip_rows": -1}, "--skip-rows"),
        ({"skip_rows": 10**30}, "no edges"),
        ({"nodes": 0}, "at least 2"),
    ],
)
def test_bad_options_are_refused(read, options, message):
    with pytest.raises(UserError, match=message):
        read("source,target\na,b\nb,c\n", **options)


def test_an_option_of_no_use_is_pointed_out():
    assert any("Ignored --sep" in note for note in read_graph("karate", sep=";").graph["notes"])


def test_order_does_not_depend_on_the_hash_seed():
    script = (
        "from wmprobe.graphs.read import read_graph as r; from wmprobe.graphs.sample import *;"
        "g = sample_connected(r(set(r('les-miserables').edges)), 20); print(g.nodes, g.edges)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second

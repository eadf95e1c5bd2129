import networkx as nx
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from wmprobe.errors import UserError
from wmprobe.graphs.attributes import add_labelled_edges, labelled_edges
from wmprobe.graphs.read import read_graph
from wmprobe.graphs.write import write_graph

names = st.text('ab0#%=-+"\\&;<,|é ', min_size=1, max_size=4).filter(
    lambda name: name == name.strip()
)


def triples(graph):
    return set(labelled_edges(graph.to_directed()))


@pytest.mark.parametrize("suffix", [".csv", ".graphml", ".dot"])
@given(edges=st.lists(st.tuples(names, names, names), min_size=1), directed=st.booleans())
@example(edges=[("0", "1", "0"), ("0", "1", "1"), ("1", "0", "&amp;\\N")], directed=True)
@example(edges=[("0", "0", "0"), ("0", "0", "1")], directed=True)
def test_a_graph_reads_back_as_written(tmp_path, suffix, edges, directed):
    graph = nx.DiGraph() if directed else nx.Graph()
    add_labelled_edges(graph, edges)
    write_graph(graph, tmp_path / f"graph{suffix}")
    back = read_graph(tmp_path / f"graph{suffix}")
    assert (back.is_directed(), triples(back)) == (directed, triples(graph))


def test_other_programs_read_it(tmp_path):
    graph = nx.DiGraph()
    add_labelled_edges(graph, [(0, 1, "=1+1"), (0, 1, "a"), (1, 0, " a"), (1, 1, "\n")])
    write_graph(graph, tmp_path / "g.csv")
    write_graph(graph, tmp_path / "g.graphml")
    assert pd.read_csv(tmp_path / "g.csv").to_dict("list") == {
        "source": [0, 0, 1, 1],
        "target": [1, 1, 0, 1],
        "label": ["'=1+1", "a", '" a"', '"\\n"'],
    }
    assert nx.read_graphml(tmp_path / "g.graphml").size() == 4


@pytest.mark.parametrize(
    ("graph", "name", "message"),
    [
        (nx.path_graph(2), "g.png", "must end in"),
        (nx.empty_graph(2), "g.csv", "no edge"),
        (nx.Graph([(1, "1")]), "g.dot", "same name"),
    ],
)
def test_what_would_not_read_back_is_refused(tmp_path, graph, name, message):
    with pytest.raises(UserError, match=message):
        write_graph(graph, tmp_path / name)
    assert not list(tmp_path.iterdir())

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmprobe.errors import UserError

PATH = [("a", "b"), ("b", "c")]
CYCLE = [*PATH, ("c", "a")]


@pytest.mark.parametrize(
    "content",
    [
        "a b\nb c",
        "  a \t b  \n\n   \nb c\n\n",
        "a,b\rb,c\r",
        "a;b;0,5\r\nb;c;1,5\r\n",
        "a b 0,5\nb c 1,5\n",
        "a,b,x;y\nb,c,z;w\n",
        "a|b\nb|c\n",
        "a:b\nb:c\n",
        "a::b::5\nb::c::3\n",
        "a -> b\nb -> c\n",
        "a,\tb\nb,\tc\n",
        '"a" , "b"\n"b", "c",\n',
        "a b\nb c 0.5\n",
        "a b # one, two\n% three\n// four\nb c\n",
        "a b {'w': 1, 'k': 'x y'}\nb c {}\n",
        "a,b,{'w': 1, 'k': 2}\nb,c,{}\n",
        "sep=;\nu;v\na;b\nb;c\n",
        "```csv\nsource,target\na,b\nb,c\n```\n",
        "| source | target |\n|---|---|\n| a | b |\n| b | c |\n",
        "weight,TARGET ,Source\n1,b,a\n2,c,b\n",
        "id,to_id,from_id,from_city,to_city\n1,b,a,x,y\n2,c,b,y,z\n",
        "id,start_station,end_station,start_time,end_time\n1,a,b,5,6\n2,b,c,7,8\n",
        "head\trelation\ttail\na\tlikes\tb\nb\tlikes\tc\n",
        "Kunde,Lieferant,Menge\na,b,1\nb,c,2\n",
        "Unnamed: 0,person,friend\n0,a,b\n1,b,c\n",
        "0,1\na,b\nb,c\n",
        ",0,1\n0,a,b\n1,b,c\n",
        '"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n',
        "# target source\nb a\nc b\n",
        "#source,target\na,b\nb,c\n",
        "Export\nMade by,Jo\nDate:,2024-05-01\n,\nsource,target\na,b\n,\nb,c\n",
        "Friends of the club\n\na b\nb c\n",
        "source,target\na,b\n\ufeffsource,target\nb,c\n",
        "source,target,weight\na,b\nb,c,1\n",
        "source,target\n# a remark, with a comma\na,b\n#a,c\nb,c\n",
    ],
)
def test_one_path_in_many_layouts(read, content):
    graph = read(content)
    assert (list(graph), list(graph.edges)) == (["a", "b", "c"], PATH)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("#a #b\n#b c\n", ["#a", "#b", "c"]),
        ("source,target\n#python,java\njava,%d\n%d,#\n#,java\n", ["#python", "java", "%d", "#"]),
        ("Smith, J.\tDoe, A.\nDoe, A.\tRoe\n", ["Smith, J.", "Doe, A.", "Roe"]),
        ('"New York" Boston\nBoston "San Jose"\n', ["New York", "Boston", "San Jose"]),
        ('from,to\n5" disk,"a ""b"""\n" c ","d\ne"\n', ['5" disk', 'a "b"', " c ", "d\ne"]),
        ("source,target\nsource,-\n-,---\n---,target\n", ["source", "-", "---", "target"]),
        ("007 7\n7 +7\n+7 0x7\n", ["007", "7", "+7", "0x7"]),
        ("1 99999999999999999999\n-0 0\n", ["1", "99999999999999999999", "-0", "0"]),
        ("[END],[NP]\n[NP],L2\n", ["[END]", "[NP]", "L2"]),
        ("<s> <b>\n<b> <e>\n", ["<s>", "<b>", "<e>"]),
        ("0 1 5\n1 2 3\n2 0 1\n", ["0", "1", "2"]),
        (",0,1\n0,5,6\n1,6,7\n", ["5", "6", "7"]),
    ],
)
def test_names_survive(read, content, names):
    graph = read(content)
    assert (graph.graph["format"], list(graph)) == ("edgelist", names)


@pytest.mark.parametrize(
    ("content", "message", "options", "edges"),
    [
        ("Ann,Bob\nCy,Di\n", "line 1.*--no-header", {"header": False}, 2),
        ("Ann,Bob\nCy,Di\n", "line 1.*--header", {"header": True}, 1),
        ("4 3\n1 2\n2 3\n3 4\n", "line 1.*--header", {"header": True}, 3),
        ("5\n1 2\n2 3\n3 4\n", "line 1.*--skip-rows", {"skip_rows": 1}, 3),
        ("0,a,b\n1,b,c\n2,a,b\n", "line 1.*--columns 2,3", {"columns": "2,3"}, 2),
        ("a pp b\na pp c\n", "line 1.*--columns 1,3", {"columns": (1, 3)}, 2),
        ("who,what,from,to\na,b,2020-01-01,2021-01-01\n", "dates", {"columns": "who,what"}, 1),
        ("a b c\nb c\nc a d\n", "line 2.*--format adjlist", {"format": "adjlist"}, 5),
        ("1: 2 3\n2: 3 1\n", "line 1.*--format adjlist", {"format": "adjlist"}, 4),
        ("from,to\na,b,c\nb,d\n", "line 2.*--columns 1,2", {"columns": "1,2"}, 2),
        ("from,to\na,b\nc,\n", "line 3.*--lone-nodes", {"lone_nodes": True}, 1),
        ("a~b\nb~c\n", "line 1.*--sep", {"sep": "~"}, 2),
        ("0 1\n0 0\n", "line 1.*--format matrix", {"format": "matrix"}, 1),
        ("0 1\n0 0\n", "line 1.*--format edgelist", {"format": "edgelist"}, 2),
        ("from,to,cost\nx,y,km\na,b,1\nb,c,2\n", "line 2.*--header", {"header": True}, 3),
        ("from,to\n1,2\n2,3\nTotal,5\n", "line 4.*--columns", {"columns": "1,2"}, 3),
    ],
)
def test_the_message_names_the_flag_that_settles_it(read, content, message, options, edges):
    with pytest.raises(UserError, match=message):
        read(content)
    assert read(content, **options).size() == edges


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no edges"),
        ("# nothing\n\n", "no edges"),
        ('from,to\na,"b\nb,c\n', "line 2: a quote"),
        ("from,to,weight\na,b,1\nb,c", "line 3: the file ends"),
        ("Who,,How much\nKunde,Lieferant,Menge\na,b,1\nb,c,2\n", "line 2.*second header"),
        ("(1, 2)\n(2, 3)\n", "bracket"),
        ("source,weight\na,1\nb,2\n", "no two columns"),
        ("Id,Label\n1,a\n2,b\n", "table of nodes"),
        (",a,b,c\na,0,1,0\nb,0,0,1\n", "not square"),
        ("0 1 0 0\n0 0 1 0\n1 0 0 1\n", "not square"),
        ("0 1 0 0\n0 0 1 0\n1 0 0 1\n0 1", "line 4"),
        ("0,1,0\n0,#REF!,1\n1,0,0\n", "line 2: '#REF!' is not a number"),
        (",x,y,z\na,0,1,0\nb,1,0,1\nc,1,1,0\n", "different names"),
        ("c,b,a,\n0,1,0,a\n1,0,0,b\n0,0,1,c\n", "adjacency matrix"),
    ],
)
def test_damaged_tables_are_refused(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_line_that_may_be_a_comment_is_pointed_out(read):
    content = "a b\n#c a\nb d\n"
    assert any("line 2" in n and "--no-comments" in n for n in read(content).graph["notes"])
    assert "#c" in read(content, comments=False)
    assert list(read("from,to\n#x,a\na,b # why\n", comments=True)) == ["a", "b"]


def test_lone_nodes_are_kept(read):
    graph = read("z\na b\nb c\n", lone_nodes=True)
    assert (set(graph), graph.size()) == (set("abcz"), 2)


def test_a_table_may_state_its_direction(read):
    assert not read("# Undirected graph: roads\n1 2\n2 3\n").is_directed()
    assert not read("Source,Target,Type\na,b,Undirected\n").is_directed()
    mixed = read("Source,Target,Type\na,b,Undirected\nb,c,Directed\n")
    assert set(mixed.edges) == {*PATH, ("b", "a")}


def test_rows_past_the_sample_are_read_and_checked(read):
    content = "".join(f"n{i},n{i + 1}\n" for i in range(20_000))
    assert list(read(content).edges) == [(f"n{i}", f"n{i + 1}") for i in range(20_000)]
    with pytest.raises(UserError, match="line 20001"):
        read(content + "a,b,c\n")


@pytest.mark.parametrize(
    "content",
    [
        ",a,b,c\na,0,1,0\nb,0,0,1\nc,1,0,0\n",
        "Title\n\nname;c;a;b;\na;;;0,5;\nb;2;NA;;\nc;0;1;0;\n",
        ",a,b,c\na,,x,\nb,,,x\nc,x,,\n",
        "a b c\na 0 1 0\nb 0 0 1\nc 1 0 0\n",
        "a,b,c\n0,1,0\n0,0,1\n1,0,0\n",
        ",a,b,c\n0,0,1,0\n1,0,0,1\n2,1,0,0\n",
        "a,0,1,0\nb,0,0,1\nc,1,0,0\n",
        '"","V1","V2","V3"\n"a",0,1,0\n"b",0,0,1\n"c",1,0,0\n',
        ",a,b,c\na,False,True,False\nb,False,False,True\nc,True,False,False\n",
    ],
)
def test_one_cycle_in_many_matrices(read, content):
    graph = read(content)
    assert (graph.graph["format"], list(graph.edges)) == ("matrix", CYCLE)


@given(
    size=st.integers(3, 35),
    seed=st.integers(0, 99),
    layout=st.sampled_from(["numpy", "both", "columns"]),
    weighted=st.booleans(),
)
def test_matrices_from_numpy_and_pandas(read, size, seed, layout, weighted):
    graph = nx.gnm_random_graph(size + 2 * weighted, 2 * size - 1, seed=seed, directed=True)
    matrix = nx.to_numpy_array(graph) * (2.5 if weighted else 1)
    file = io.StringIO()
    if layout == "numpy":
        np.savetxt(file, matrix)
    else:
        pd.DataFrame(matrix).to_csv(file, index=layout == "both")
    found = read(file.getvalue(), directed=True)
    assert list(found) == list(map(str, graph))
    assert set(found.edges) == {(str(u), str(v)) for u, v in graph.edges}

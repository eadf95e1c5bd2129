import networkx as nx
import numpy as np
import pytest

from tests.planted_subjects import planted
from tests.small import nx_reaches, nx_walks, sparse_graph, tiny, train_tiny
from wmprobe.errors import UserError
from wmprobe.tasks.formats.vocabulary import END, NO_PATH, SEPARATOR
from wmprobe.tasks.prompts import Prompter, cut_contexts
from wmprobe.tasks.verdicts import Query


def text(prompt):
    return " ".join(prompt.words(prompt.tokens))


def test_prompts_read_as_the_manual_says():
    context = [("n2", "n3"), ("n1", "n5")]
    assert text(tiny("zero-shot").prompts([("n1", "n3", 2)])[0]) == "n1 n3 L2"
    for kind in ("in-context", "in-context-named"):
        (prompt,) = tiny(kind).prompts([("n1", "n3", 2)], contexts=[context])
        assert text(prompt) == "[STATE] n2 n3 || n1 n5 [QUERY] n1 n3 L2 [GEN]"
        assert prompt.words(prompt.tokens[i] for i in prompt.edge_positions(1)) == ["n1", "n5"]
        assert prompt.words(prompt.tokens[i] for i in prompt.query_positions) == ["n1", "n3", "L2"]
    (empty,) = tiny("in-context").prompts([("n1", "n3", 2)], contexts=[[]])
    assert text(empty) == "[STATE] [QUERY] n1 n3 L2 [GEN]"


@pytest.mark.parametrize("context", ["decoy", "paper", "full"])
def test_own_contexts_hold_an_answer_exactly_if_the_graph_does(context):
    ckpt = train_tiny(config={"context": context, "held_out_queries": 60}, steps=0)
    queries = ckpt.queries("test")
    assert 0.1 < (~queries.reachable).mean() < 0.2
    for prompt, reachable in zip(ckpt.prompts(queries), queries.reachable, strict=True):
        query = prompt.query[:3]
        assert (
            nx_reaches(nx.DiGraph(prompt.context), *query)
            == nx_reaches(ckpt.graph, *query)
            == reachable
        )
        assert len(prompt.context) == 55 if context == "full" else len(prompt.context) <= 12
        if reachable:
            assert all(ckpt.graph.has_edge(*edge) for edge in prompt.context)


def test_a_decoy_runs_on_as_far_as_the_path_does():
    graph = nx.DiGraph()
    for branch in range(30):
        nx.add_path(graph, ["root", *((branch, step) for step in range(4))])
    ckpt = train_tiny(graph, mode="in-context", steps=0)
    for prompt in ckpt.prompts([("root", (branch, 3), 4) for branch in range(30)]):
        assert len(nx_walks(nx.DiGraph(prompt.context), "root", 4)) >= 2


def test_a_cut_context_differs_by_one_edge_and_holds_no_answer():
    ckpt = tiny("in-context")
    prompts = ckpt.prompts(ckpt.queries("test").query("reachable"))
    cuts = cut_contexts(ckpt.task_data, [prompt.query for prompt in prompts], seed=0)
    assert np.mean([cut is not None for cut in cuts]) > 0.8
    for prompt, cut in zip(prompts, cuts, strict=True):
        if cut is not None:
            assert sum(a != b for a, b in zip(prompt.context, cut, strict=True)) == 1
            assert not nx_reaches(nx.DiGraph(cut), *prompt.query[:3])


def test_a_prompt_does_not_depend_on_the_other_queries():
    ckpt = tiny("in-context")
    together = ckpt.prompts(ckpt.queries("test"))
    for prompt in together[::3] + together[-8:]:
        assert ckpt.tokens(prompt.query).tolist() == [prompt.tokens]


def test_renaming_varies_by_query_but_not_by_edge_order_and_takes_any_names():
    ckpt, context = tiny("in-context"), [("x", "y"), ("y", ("z", 1))]
    asked = [("x", "y", 1), ("x", "y", 1), ("x", "y", 2)]
    first, turned, other = ckpt.prompts(asked, contexts=[context, context[::-1], context])
    assert first.names == turned.names != other.names
    assert ckpt.prompts(asked[2:], contexts=[context], names=[first.names])[0].names == first.names
    assert len({prompt.tokens[-4] for prompt in ckpt.prompts(ckpt.queries("test"))}) > 15


def test_a_full_context_of_disjoint_edges_has_names_enough():
    context = [(f"u{i}", f"v{i}") for i in range(12)]
    (prompt,) = tiny("in-context").prompts([("u0", "v0", 1)], contexts=[context])
    assert len(set(prompt.names.values())) == 24


def test_nodes_named_like_special_tokens_are_nodes():
    graph = nx.relabel_nodes(sparse_graph(), {"n0": "[END]", "n1": "[NP]"})
    (prompt,) = train_tiny(graph, steps=0).prompts([("[NP]", "[END]", 1)])
    assert prompt.read(prompt.answer_tokens(["[NP]", "[END]"])).path == ["[NP]", "[END]"]


def test_malformed_replies_still_show_their_edges():
    (prompt,) = tiny("zero-shot").prompts([("n1", "n3", 2)])
    one, two, three = (prompt.names[f"n{i}"] for i in (1, 2, 3))
    assert prompt.read([NO_PATH, END]) == (None, True, [])
    assert prompt.read([one, two, SEPARATOR, three, END]) == (None, False, [("n1", "n2")])
    assert not any(prompt.read(t).well_formed for t in ([END], [one, two], [NO_PATH, one, END]))


@pytest.mark.parametrize(
    ("kind", "query", "context", "message"),
    [
        ("zero-shot", ("n1", "n100", 2), None, "Unknown node 'n100'.*Did you mean"),
        ("in-context", ("n1", "nowhere", 2), [("n1", "n2")], "Unknown node 'nowhere'"),
        ("in-context-named", ("n1", "n2", 2), [("n1", "other")], "Unknown node 'other'"),
        ("zero-shot", ("n1", "n2", 6), None, "lengths 1 to 5"),
        ("zero-shot", ("n1", "n2"), None, "A query is"),
        ("zero-shot", ("n1", "n2", 1), [("n1", "n2")], "takes no context"),
        ("in-context", ("n1", "n2", 1), ("n1", "n2"), "list of \\(u, v\\)"),
        ("in-context-named", ("n1", "n2", 1), list(sparse_graph().edges), "55 edges does not fit"),
    ],
)
def test_bad_queries_name_their_fault(kind, query, context, message):
    with pytest.raises(UserError, match=message):
        tiny(kind).tokens(query, context)


def test_larger_contexts_keep_within_a_renamed_model_s_names():
    subject = tiny("in-context").with_max_edges(40)
    task_data, names = subject.task_data, len(subject.format.free_names)
    queries = [Query(*row) for row in subject.queries().iloc[:, :3].to_numpy()]
    prompter = Prompter(task_data, subject.format, subject.paths, {}, n_ctx=1000)
    contexts = [prompt.context for prompt in prompter(queries)]
    assert max(map(len, contexts)) > 24
    assert max(len(nx.DiGraph(context)) for context in contexts) <= names


def test_a_hidden_edge_is_not_shown_but_still_counts():
    subject = planted(nx.circulant_graph(14, [1, 4]), context="decoy")
    query, context = (0, 2, 2), [(0, 1), (1, 2), (0, 4)]
    assert subject.answer([query], [context], hide=[(0, 4)]).verdict[0] == "correct"
    assert subject.answer([query], [context], hide=[(1, 2)]).verdict[0] == "missed path"
    with pytest.raises(UserError, match=r"no context lists the edge \(2, 1\)"):
        subject.answer([query], [context], hide=[(2, 1)])

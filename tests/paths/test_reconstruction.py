"""Stand-ins with known answers take the model's place."""

from itertools import pairwise

import networkx as nx
import pytest

import wmprobe
from tests.small import KINDS, nx_walks, sparse_graph, tiny, train_tiny
from wmprobe.errors import UserError
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.tasks.verdicts import PathReply


@pytest.fixture
def solver(monkeypatch):
    """Answers by brute force, and hands each path to ``solver.spoil``."""

    def replies(ckpt, prompts, **_):
        found = []
        for prompt in prompts:
            source, target, length, index = prompt.query
            graph = ckpt.graphs[index] if prompt.context is None else nx.DiGraph(prompt.context)
            right = [walk for walk in nx_walks(graph, source, length) if walk[-1] == target]
            found.append(PathReply.of(replies.spoil(right[0]) if right else None))
        return found

    replies.spoil = lambda path: path
    monkeypatch.setattr(Checkpoint, "replies", replies)
    return replies


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("directed", [True, False])
def test_a_perfect_solver_invents_nothing(solver, kind, directed):
    graph = sparse_graph() if directed else sparse_graph().to_undirected()
    result = wmprobe.reconstruction(train_tiny(graph, steps=60, **KINDS[kind]))
    table = result.by_length
    assert table.length.tolist() == [1, 2, 3, 4, 5]
    assert (table.accuracy == 1).all()
    assert (table.no_path_accuracy.dropna() == 1).all()
    assert (table.invented_edges == 0).all()
    assert (table.ci_low < 1).all()
    if kind == "zero-shot":
        assert table.blind_walker.isna().all()
    else:
        assert (table.rewired_accuracy == 1).all()
        assert (table.blind_walker <= table.dead_end_walker + 1e-9).all()
        assert table.blind_walker.iloc[-1] < 0.9
    walked = type(graph)(edge for path in result.answers.path for edge in pairwise(path or ()))
    assert result.overall.missing_edges.item() == graph.number_of_edges() - walked.number_of_edges()


def test_a_planted_wrong_edge_is_found_and_counted_once(solver):
    ckpt = train_tiny(steps=60)
    wrong = next(nx.non_edges(ckpt.graph))
    solver.spoil = lambda path: list(wrong) if len(path) == 4 else path
    result = wmprobe.reconstruction(ckpt)
    table = result.by_length
    assert table.invented_edges.tolist() == [0, 0, 1, 0, 0]
    assert table.accuracy.tolist() == [1, 1, 0, 1, 1]
    assert table.verdict_invented_edge[2] == table.queries[2]
    invented = result.edges.query("status == 'invented'")
    assert list(zip(invented.source, invented.target, strict=True)) == [wrong]


def test_real_edges_that_training_never_showed_are_told_apart(solver):
    overall = wmprobe.reconstruction(train_tiny(steps=1)).overall.iloc[0]
    assert overall.invented_edges == overall.invented_but_real > 0


def test_where_answers_are_unique_the_oracle_misses_what_a_solver_does(solver):
    table = wmprobe.reconstruct(train_tiny(nx.path_graph(80, nx.DiGraph), steps=60))
    assert table.missing_edges.equals(table.oracle_missing_edges)
    assert (table.missing_edges > 0).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nodes", [20, 45])
def test_another_graph_is_the_reference(solver, kind, nodes):
    other = nx.cycle_graph(nodes, nx.DiGraph)
    overall = wmprobe.reconstruction(tiny(kind), graph=other).overall.iloc[0]
    assert (overall.accuracy, overall.invented_edges) == (1, 0)
    assert overall.reference_edges == (nodes if nodes == 20 or kind == "in-context" else 29)


def test_another_graph_in_known_names_keeps_them():
    other = sparse_graph(seed=5)
    assert set(tiny("zero-shot").on(other).graph.edges) == set(other.edges)
    assert set(tiny("zero-shot").on(other, align="degree").graph.edges) != set(other.edges)
    with pytest.raises(UserError, match="Unknown node"):
        tiny("zero-shot").on(nx.cycle_graph(9), align="names")


def test_contexts_can_be_longer_than_those_of_training():
    reader = tiny("in-context")
    longer = reader.with_max_edges(30)
    sizes = [len(prompt.context) for prompt in longer.prompts(longer.queries())]
    assert reader.data.max_edges < max(sizes) <= 30
    own, asked = (wmprobe.reconstruct(reader, max_edges=size) for size in (None, 30))
    assert asked.queries.equals(own.queries) and not asked.blind_walker.equals(own.blind_walker)


@pytest.mark.parametrize(
    ("mode", "options", "cause"),
    [
        ("in-context", {"max_edges": 10**6}, "at most 300"),
        ("in-context", {"max_edges": 2}, "does not fit"),
        ("in-context", {"max_edges": "12"}, "whole number"),
        ("in-context", {"temperature": "hot"}, "a number"),
        ("zero-shot", {"max_edges": 12}, "shown part of a graph"),
    ],
)
def test_bad_options_are_refused_with_their_cause(mode, options, cause):
    with pytest.raises(UserError, match=cause):
        wmprobe.reconstruct(tiny(mode), **options)

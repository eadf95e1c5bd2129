"""``diagnose`` on solvers whose source of answers is known."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import planted
from wmprobe.paths.diagnosis.altered_contexts import conflicting
from wmprobe.paths.diagnosis.measure import diagnose
from wmprobe.reporting.answers import diagnosis_sentence
from wmprobe.tasks.verdicts import PathReply, Query, successors
from wmprobe.tasks.walkers import greedy_walk

GRAPH = nx.gnm_random_graph(60, 120, seed=0, directed=True)


def walks(graph, query):
    found = [[query.source]] if query.source in graph else []
    for _ in range(query.length):
        found = [[*walk, node] for walk in found for node in graph[walk[-1]]]
    return [walk for walk in found if walk[-1] == query.target]


def solver(source_of):
    """A checkpoint that answers by brute force on the graph that ``source_of`` gives it."""
    ckpt = planted.untrained(GRAPH, names="kept")
    ckpt.replies = lambda prompts: [
        PathReply.of(next(iter(walks(source_of(p), p.query)), None)) for p in prompts
    ]
    return ckpt


def values(table):
    return table.set_index("test")["value"]


def test_a_reader_is_told_from_a_memoriser():
    reader, memoriser = (
        diagnose(solver(lambda p: nx.DiGraph(p.context))),
        diagnose(solver(lambda p: GRAPH)),
    )
    reads, recalls = values(reader), values(memoriser)
    assert reads[["true_context", "renamed", "follows_context", "emptied_says_no_path"]].eq(1).all()
    assert reads[["follows_weights", "emptied_recalls", "unrelated_recalls"]].eq(0).all()
    assert recalls[["follows_weights", "emptied_recalls", "unrelated_recalls"]].eq(1).all()
    assert (
        recalls["follows_context"] == 0 and recalls["renamed"] < 0.1 < 0.8 < recalls["true_context"]
    )
    assert reads["follows_neither"] == recalls["follows_neither"] == 0
    assert "reads the graph from its context" in diagnosis_sentence(reader)
    assert "recalls the graph from its weights" in diagnosis_sentence(memoriser)
    baselines = reader.set_index("test")["baseline"]
    assert baselines["true_context_forks"] < baselines["true_context_forced"] == 1


def test_a_walker_that_passes_for_a_reader_scores_no_more_than_its_control():
    ckpt = planted.untrained(GRAPH, names="kept")
    ckpt.replies = lambda prompts: [
        PathReply.of(greedy_walk(p.query, successors(p.context))) for p in prompts
    ]
    table = diagnose(ckpt).set_index("test")
    whole = table.loc[["true_context", "renamed", "follows_context"]]
    assert (whole["ci_low"] > whole["baseline"]).all()
    assert (whole["value"] <= whole["best_walker"]).all()
    assert table["best_walker"].notna().sum() == len(whole)


def test_a_mixture_and_a_failure_are_called_so():
    mixed = diagnose(solver(lambda p: GRAPH if p.query.source % 2 else nx.DiGraph(p.context)))
    assert values(mixed)[["follows_context", "follows_weights"]].sum() == pytest.approx(1)
    assert "both" in diagnosis_sentence(mixed)
    lost = diagnose(solver(lambda p: nx.DiGraph()))
    assert values(lost)["follows_neither"] == 1 and "no reliable" in diagnosis_sentence(lost)


def test_a_renamed_transformer_reads_and_cannot_recall():
    table = diagnose(planted.lookup_model()).set_index("test")
    assert table.loc["follows_context", "value"] == 1
    assert np.isnan(table.loc["follows_weights", "value"])
    assert "cannot recall" in table.loc["follows_weights", "note"]


@pytest.mark.parametrize(
    ("graph", "options", "reason"),
    [
        (GRAPH, {"mode": "zero-shot"}, "no context"),
        (GRAPH, {"max_length": 1}, "two or more edges"),
        ("random:nodes=8,edges=14", {"names": "kept"}, "fresh graphs"),
    ],
)
def test_what_cannot_apply_says_why(graph, options, reason):
    table = diagnose(planted.untrained(graph, **options), queries=20)
    assert reason in table.set_index("test").loc["follows_weights", "note"]
    assert (table["value"].isna() == table["note"].notna()).all()
    assert "nan" not in diagnosis_sentence(table)


@given(st.integers(0, 9999), st.integers(2, 4))
def test_a_conflicting_context_has_answers_and_shares_none(seed, length):
    graph, rng = nx.gnm_random_graph(9, 18, seed=seed, directed=True), np.random.default_rng(seed)
    queries = [Query(0, target, length) for target in graph]
    for query in (query for query in queries if walks(graph, query)):
        if edges := conflicting(query, list(graph.edges), graph, rng):
            listed = walks(nx.DiGraph(edges), query)
            assert len(listed) == len(walks(graph, query))
            assert not any(nx.is_path(graph, walk) for walk in listed)

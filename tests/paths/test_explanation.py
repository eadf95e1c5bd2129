"""``explain`` on models whose fault was planted, and against a model's own forward pass."""

from functools import cache

import networkx as nx
import pytest
import torch

import wmprobe
from tests.planted import SUCCESSOR_LOOKUP, lookup_model
from tests.small import tiny
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.graphs.source import as_source
from wmprobe.paths.explanation import causes
from wmprobe.studies.known_answers.behaving import contrary_walker, solved, solver
from wmprobe.studies.known_answers.policies import acting
from wmprobe.tasks.verdicts import successors

GRAPH = nx.gnm_random_graph(40, 90, seed=0, directed=True)
DELETED = set(list(GRAPH.edges)[::15])


def without_edges(asked):
    edges = ((u, v) for u in asked.edges for v in asked.edges[u])
    return solved(asked, successors(edge for edge in edges if edge not in DELETED))


def without_edges_or_refusal(asked):
    return without_edges(asked) or (solver(asked) and list(asked.query[:2]))


def cut_short(asked):
    """It refuses rightly, and sees one edge ahead."""
    return solver(asked) and contrary_walker(asked)


def miscounting(by):
    def policy(asked):
        length = asked.query.length + by
        return solved(asked, asked.edges, asked.query._replace(length=length)) if length else None

    return policy


def losing_its_place(asked):
    """At its third step it goes on from the node before."""
    path = solver(asked)
    if path and len(path) > 4 and path[2] not in asked.edges[path[2]]:
        path[3] = path[2]
    return path


def giving_up(asked):
    return solver(asked) if asked.query.length < 4 else None


def starting_elsewhere(asked):
    path = solver(asked)
    return path and [asked.query.source + 1 if asked.query.source < 39 else 0, *path[1:]]


def planted(policy, **data):
    return acting(policy, as_source(GRAPH), held_out_queries=60, **data)


@pytest.mark.parametrize("context", ["none", "decoy"])
@pytest.mark.parametrize(
    ("policy", "cause", "repairs"),
    [
        (without_edges, causes.EDGE, True),
        (without_edges_or_refusal, causes.EDGE, True),
        (cut_short, causes.FORK, None),
        (miscounting(1), causes.COUNT, True),
        (miscounting(-1), causes.COUNT, True),
        (losing_its_place, causes.LOST, True),
        (giving_up, causes.NO_PATH, None),
        (starting_elsewhere, causes.MALFORMED, None),
    ],
)
def test_a_planted_fault_is_named_for_nine_errors_in_ten(policy, cause, repairs, context):
    table = wmprobe.explain(planted(policy, context=context)).set_index("cause")
    row = table.loc[cause]
    assert row["count"] >= 10 and row.share >= 0.9, table["count"]
    if repairs:
        assert row.confirmed and row.repaired > 0.8, row


@pytest.mark.parametrize("task", ["exact", "path", "shortest"])
def test_the_edges_that_are_blamed_are_the_deleted_ones(task):
    wrong = wmprobe.mistakes(planted(without_edges, task=task))
    assert (wrong.cause == causes.EDGE).mean() >= 0.9
    assert wrong.edges.map(DELETED.intersection).map(bool).mean() >= 0.9


def test_hiding_a_wrong_turn_repairs_more_than_hiding_another_edge():
    subject = planted(cut_short, context="decoy")
    row = wmprobe.explain(subject).set_index("cause").loc[causes.FORK]
    assert row.confirmed and row.repaired > row.control + 0.3
    mistake = wmprobe.mistakes(subject).query("repaired == 1").iloc[0]
    assert subject.answer([mistake], hide=mistake.edges).verdict.item() == "correct"
    one = wmprobe.explain(subject, mistake)
    assert (one.cause, one.path) == (causes.FORK, mistake.path)
    assert one.steps.wrong.tolist().index(True) == one.step
    assert one.path[one.step] == mistake.edges[0][1] and one.steps.margin[one.step] < 0
    assert one.heads.empty and one.lens.empty and one.plot().axes


def test_a_solver_has_nothing_to_explain():
    table = wmprobe.explain(planted(solver))
    assert table.cause.tolist() == list(causes.CAUSES) and not table["count"].any()
    assert table.plot().axes


@cache
def explained_lookup():
    ckpt = lookup_model()
    query = ckpt.queries().query("reachable and length == 3").iloc[0]
    return ckpt, query, wmprobe.explain(ckpt, query)


def test_margins_are_those_of_the_models_own_forward_pass():
    ckpt, query, one = explained_lookup()
    (prompt,), said = ckpt.prompts([query]), one.steps.token.tolist()
    logits = ckpt.model(torch.tensor([prompt.tokens + said[:-1]]))[0, -len(said) :]
    first, second = logits.topk(2).values.T
    assert one.verdict == "correct" and one.cause is None and not one.steps.wrong.any()
    assert one.steps.margin.tolist() == pytest.approx((first - second).tolist(), abs=1e-3)
    assert one.lens.query("layer == 1").top.tolist() == one.steps.said.tolist()


def test_the_planted_head_and_the_edge_that_it_reads_have_the_effect():
    *_, one = explained_lookup()
    assert 0 < one.step <= 3
    edge = one.edges.loc[one.edges.effect.idxmax()]
    assert [edge.source, edge.target] == one.path[one.step - 1 : one.step + 1]
    assert edge.walked and edge.right
    assert (one.edges.effect.abs() > edge.effect / 10).sum() == 1
    heads = one.heads.set_index(["layer", "head"]).effect
    assert heads[SUCCESSOR_LOOKUP] > 1 and heads[1, 3] == pytest.approx(0, abs=1e-3)
    assert len(one.plot().axes) >= 4


@pytest.mark.parametrize("kind", ["zero-shot", "in-context", "in-context-named"])
def test_an_untrained_models_nonsense_is_sorted_too(kind):
    ckpt = tiny(kind).untrained
    wrong = wmprobe.mistakes(ckpt, queries=30)
    assert len(wrong) > 20 and set(wrong.cause) <= set(causes.CAUSES)
    assert wmprobe.explain(ckpt, wrong.iloc[0]).cause == wrong.cause[0]


def test_bad_input_is_refused():
    subject = planted(solver)
    with pytest.raises(UserError, match="Unknown node"):
        wmprobe.explain(subject, (0, "nobody", 2))
    with pytest.raises(UserError, match="belongs to one query"):
        wmprobe.explain(subject, context=[(0, 1)])
    with pytest.raises(UserError, match="whole number"):
        wmprobe.explain(subject, queries="all")
    with pytest.raises(NotApplicableError, match="pairs of nodes"):
        wmprobe.explain(wmprobe.train("karate", steps=0, config={"task": "walk"}, progress=False))

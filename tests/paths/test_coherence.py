import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.small import KINDS, nx_walks, sparse_graph, tiny, train_tiny
from tests.walking import walker
from wmprobe.errors import UserError
from wmprobe.paths.coherence.measure import TESTS, coherence
from wmprobe.paths.coherence.states import Prefix, exact_solver, openings, predictor_of
from wmprobe.paths.coherence.trials import TrialMaker
from wmprobe.tasks.formats.vocabulary import END, PAD


def scores(predictor, ckpt=None, **options):
    table = coherence(ckpt or walker(), predictor=predictor, untrained=False, **options)
    return dict(zip(table["test"], table["value"], strict=True))


def defective(change):
    """The exact solver, with ``change(prefix, row)`` applied to each row."""

    def predict(prefixes):
        table = exact_solver(prefixes)
        for prefix, row in zip(prefixes, table, strict=True):
            change(prefix, row)
        return table

    return predict


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("directed", [True, False])
def test_the_exact_solver_scores_one_on_every_test(kind, directed):
    graph = sparse_graph(20, 60)
    graph = graph if directed else graph.to_undirected()
    ckpt = train_tiny(graph, steps=0, config={"held_out_queries": 40}, **KINDS[kind])
    assert scores(exact_solver, ckpt) == dict.fromkeys(TESTS, 1.0)


def test_the_exact_solver_scores_one_on_fresh_graphs():
    ckpt = train_tiny([sparse_graph(10, 20, seed) for seed in range(4)], mode="in-context", steps=0)
    assert scores(exact_solver, ckpt) == dict.fromkeys(TESTS, 1.0)


def test_ignoring_the_destination_fails_next_token():
    def any_successor(prefix, row):
        if prefix.left > 0:
            row[list(prefix.goal.arcs.successors.get(prefix.walk[-1], ()))] = 1

    assert scores(defective(any_successor))["next_token"] < 0.8


def test_remembering_the_way_taken_fails_compression_and_not_next_token():
    def by_source(prefix, row):
        if len(legal := sorted(prefix.legal)) > 1:
            row[legal[prefix.walk[0] % len(legal)]] = 0

    found = scores(defective(by_source))
    assert found["compression"] < 0.95
    assert found["next_token"] == found["detour"] == 1


def test_merging_states_fails_distinction_recall():
    def every_state(prefix, row):
        if prefix.left > 0:
            row[list(prefix.goal.arriving(prefix.left - 1))] += 0.02 * max(row.max(), 1e-3)

    found = scores(defective(every_state))
    assert found["distinction_recall"] == 0
    assert found["next_token"] == 1


def test_false_differences_fail_distinction_precision_and_not_recall():
    def own_node(prefix, row):
        if prefix.left > 1 and prefix.walk[-1] not in prefix.goal.arriving(prefix.left - 1):
            row[prefix.walk[-1]] = 0.1 * row.max()

    found = scores(defective(own_node))
    assert found["distinction_precision"] < 0.8
    assert found["distinction_recall"] == found["next_token"] == 1


def test_knowing_only_its_favourite_way_fails_detour():
    def lost_off_route(prefix, row):
        places = range(1, len(prefix.walk))
        before = [Prefix(prefix.goal, prefix.length, prefix.walk[:n]) for n in places]
        if any(prefix.walk[len(p.walk)] != min(p.legal, default=END) for p in before):
            row[:], row[PAD] = 0, 1

    assert scores(defective(lost_off_route))["detour"] == 0


def test_a_model_that_accepts_nothing_fails():
    silent = scores(defective(lambda prefix, row: row.fill(0)))
    assert silent == dict.fromkeys(TESTS, 0.0)
    flat = defective(lambda prefix, row: row.fill(1 / len(row)))
    assert scores(flat, acceptance="fixed", threshold=0.5)["compression"] == 0


def test_a_model_that_accepts_everything_passes_compression_and_fails_distinction():
    found = scores(defective(lambda prefix, row: row.fill(1 / len(row))), trials=20)
    assert found["compression"] == 1
    assert found["distinction_precision"] == found["distinction_recall"] == 0


def test_the_fixed_threshold_rejects_legal_moves_at_a_hub_and_the_default_does_not():
    middle, ends = range(120), [f"end{n}" for n in range(40)]
    graph = nx.DiGraph([(f"hub{h}", m) for h in range(8) for m in middle if m != h])
    graph.add_edges_from((m, end) for m in middle for end in ends)
    ckpt = train_tiny(graph, steps=0, config={"max_length": 2})
    assert scores(exact_solver, ckpt, trials=8)["distinction_recall"] == 1
    assert scores(exact_solver, ckpt, trials=8, acceptance="fixed")["distinction_recall"] == 0


def legal_suffixes(ckpt, prefix):
    prompt = prefix.goal.prompt
    walks = nx_walks(ckpt.graph, prompt.node(prefix.walk[-1]), prefix.left)
    return {tuple(walk[1:]) for walk in walks if walk[-1] == prompt.query.target}


@given(st.integers(0, 10_000))
def test_pairs_are_in_one_state_exactly_if_brute_force_finds_the_same_suffixes(seed):
    ckpt, rng = walker(), np.random.default_rng(seed)
    queries = ckpt.queries("test").query("reachable and length > 1").sample(5, random_state=seed)
    maker = TrialMaker(rng, range(1, 4))
    for opening in openings(ckpt, ckpt.prompts(queries)):
        for make, same in ((maker.one_state, True), (maker.two_states, False)):
            if pair := make(opening):
                first, second = pair
                assert first.tokens != second.tokens and first.left == second.left >= 2
                assert (legal_suffixes(ckpt, first) == legal_suffixes(ckpt, second)) == same
                assert first.legal and second.legal


@pytest.mark.lens
@pytest.mark.parametrize("kind", KINDS)
def test_predictions_are_those_of_plain_transformer_lens(kind):
    ckpt = tiny(kind).with_weights(tiny(kind).weights)
    prefixes = list(openings(ckpt, ckpt.prompts(ckpt.queries("test").query("reachable")[:5])))
    found = predictor_of(ckpt)(prefixes)
    for prefix, row in zip(prefixes, found, strict=True):
        prompt = prefix.goal.prompt
        logits = ckpt.model(torch.tensor([[*prompt.tokens, prompt.names[prompt.query.source]]]))
        np.testing.assert_allclose(row, logits[0, -1].softmax(-1).detach(), atol=1e-5)


def test_a_trained_model_stands_between_the_untrained_one_and_the_solver():
    table = coherence(walker()).set_index("test")
    assert table.loc["next_token", "value"] > 0.8 > 0.3 > table.loc["next_token", "untrained"]
    assert (table["ci_low"] <= table["value"]).all() and (table["value"] <= table["ci_high"]).all()
    assert table.equals(coherence(walker()).set_index("test"))


def test_trials_that_cannot_be_built_are_counted():
    ckpt = train_tiny(nx.path_graph(40, nx.DiGraph), steps=0)
    table = coherence(ckpt, predictor=exact_solver).set_index("test")
    asked = len(ckpt.queries("test").query("reachable and length > 1"))
    assert (table["trials"] + table["unbuilt"] == asked).all()
    for test in ("detour", "distinction_recall"):
        assert table.loc[test, "trials"] == 0 and np.isnan(table.loc[test, "value"])
        assert table.loc[test, "note"]


@pytest.mark.parametrize(
    "options",
    [{"threshold": 0}, {"threshold": np.nan}, {"acceptance": "top"}, {"trials": 0}, {"split": "x"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(UserError, match=next(iter(options))):
        coherence(tiny("zero-shot"), **options)


def test_a_width_past_the_limit_is_refused():
    with pytest.raises(UserError, match="at most 1,000"):
        scores(exact_solver, width=1001)

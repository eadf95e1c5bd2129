from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import wmprobe
from tests.small import KINDS, digraphs, nx_reaches, sparse_graph, tiny, train_tiny
from tests.walking import walker
from wmprobe.errors import UserError
from wmprobe.interp.classifiers import BilinearProbe
from wmprobe.interp.linear_probe import Labels, description_length, group_folds, held_out_hits
from wmprobe.interp.probing import probe_model
from wmprobe.paths.probing.edge_pairs import matched_pairs, sampled_edges
from wmprobe.paths.probing.examples import ProbeExamples
from wmprobe.paths.probing.measure import TARGETS, probe, probe_sweep

COLUMNS = {"layer", "site", "accuracy", "ci_low", "ci_high", "untrained", "shuffled", "surface"}
ONE = {"layers": 0, "sites": "resid_post"}


def random_prompts(count=400, seed=0):
    return np.random.default_rng(seed).integers(12, 40, size=(count, 4))


def examples(target, ckpt=None):
    return TARGETS[target](ckpt or walker(), 2000, np.random.default_rng(0))


@pytest.mark.lens
def test_a_probe_finds_a_feature_at_the_layer_where_it_is_planted():
    ckpt = tiny("zero-shot").with_weights(tiny("zero-shot").weights)
    tokens, labels = random_prompts(), np.random.default_rng(1).random(400) < 0.5
    planted = 5 * torch.tensor(labels)[:, None, None] * torch.randn(16)
    ckpt.model.hook_dict["blocks.1.hook_attn_out"].add_hook(lambda x, hook: x + planted)
    table = probe_model(ckpt.model, tokens, labels, sites="resid_post", batch_size=400)
    before, after = table.itertuples()
    assert after.accuracy > 0.97 and after.bits < 0.4
    assert before.ci_low < 0.5 < before.ci_high and before.bits > 0.97
    assert max(after.shuffled, after.surface) < 0.6


@pytest.mark.lens
def test_a_probe_stays_at_chance_on_noise():
    labels = np.random.default_rng(1).random(1000) < 0.5
    table = probe_model(tiny("zero-shot").model, random_prompts(1000), labels)
    assert table["accuracy"].between(0.44, 0.56).all()
    assert (table["bits"] >= table["prior_bits"] - 0.01).all()


def test_repeated_prompts_cannot_leak_their_label():
    tokens, labels = random_prompts(16).repeat(20, axis=0), (np.arange(16) % 2).repeat(20)
    model = tiny("zero-shot").model
    leaky = probe_model(model, tokens, labels, groups=range(320), **ONE)
    assert probe_model(model, tokens, labels, **ONE)["accuracy"].item() < 0.7
    assert leaky["accuracy"].item() > 0.8


@pytest.mark.slow
def test_a_label_that_is_a_function_of_the_token_shows_in_the_controls():
    tokens = random_prompts()
    row = probe_model(tiny("zero-shot").model, tokens, tokens[:, -1] % 2, **ONE).iloc[0]
    assert row.current_token == row.surface == 1
    row = probe(walker(), target="successors", **ONE).iloc[0]
    assert min(row.current_token, row.untrained) > 0.85 > 0.4 > row.shuffled


def test_only_the_bilinear_probe_finds_a_relation_between_two_vectors():
    features = np.random.default_rng(0).normal(size=(1200, 12))
    labels = Labels.single((features[:, :6] * features[:, :5:-1]).sum(axis=1) > 0)
    folds = group_folds(np.arange(1200), seed=0)
    assert held_out_hits(features, labels, folds, probe=BilinearProbe).mean() > 0.93
    assert held_out_hits(features, labels, folds).mean() < 0.56


def test_description_length_without_features_is_the_entropy():
    labels = Labels.single(np.arange(4000) % 4 == 0)
    entropy = -(0.25 * np.log2(0.25) + 0.75 * np.log2(0.75))
    assert description_length(None, labels, np.arange(4000)) == pytest.approx(entropy, abs=0.02)


def test_a_set_is_scored_by_the_share_of_it_that_is_named():
    chances = np.array([[0.5, 0.1, 0.4], [0.1, 0.6, 0.3]])
    assert Labels.sets([[3, 5], [9]], whole=True).hits(chances).tolist() == [0.5, 0]
    assert Labels.sets([[3, 5], [9]], whole=False).hits(chances).tolist() == [1, 0]


@given(digraphs(most=12), st.integers(0, 99))
def test_matched_pairs_give_each_end_both_labels_equally_often(graph, seed):
    rng = np.random.default_rng(seed)
    pairs = matched_pairs(graph.has_edge, sampled_edges(graph, 99, rng), rng)
    assert [graph.has_edge(*pair) for pair in pairs] == [True, True, False, False] * (
        len(pairs) // 4
    )
    assert len(set(map(frozenset, pairs))) == len(pairs)
    for end in (0, 1):
        sides = [Counter(p[end] for p in pairs if graph.has_edge(*p) == s) for s in (True, False)]
        assert sides[0] == sides[1]


@given(st.lists(st.integers(0, 9), min_size=2).filter(lambda g: len(set(g)) > 1))
def test_no_group_stands_in_two_folds(groups):
    folds = [{groups[row] for row in rows} for rows in group_folds(groups, seed=0)]
    assert sum(map(len, folds)) == len(set().union(*folds)) == len(set(groups))


def test_reachability_labels_agree_with_brute_force():
    found = examples("reachability")
    truth = [nx_reaches(walker().graph, *prompt.query[:3]) for prompt in found.prompts]
    assert found.has_path.tolist() == truth and np.mean(truth) == 0.5


@pytest.mark.parametrize("target", ["successors", "next_node", "distance", "steps_left"])
def test_walk_labels_agree_with_networkx(target):
    found, graph, wanted = examples(target), walker().graph, []
    for prompt, walk in zip(found.prompts, found.walks, strict=True):
        here, end, left = walk[-1], prompt.query.target, prompt.query.length + 1 - len(walk)
        onward = [v for v in graph[here] if nx_reaches(graph, v, end, left - 1)]
        assert nx.is_path(graph, walk) and onward
        answers = {
            "successors": [prompt.names[v] for v in graph[here]],
            "next_node": [prompt.names[v] for v in onward],
            "distance": [nx.shortest_path_length(graph, here, end)],
            "steps_left": [left],
        }
        wanted.append(answers[target])
    assert (found.labels.right == Labels.sets(wanted, whole=True).right).all()


@pytest.mark.lens
@pytest.mark.parametrize("kind", KINDS)
def test_the_default_probe_has_a_row_a_layer_and_site(kind):
    table = probe(tiny(kind))
    assert set(table) >= COLUMNS and table[list(COLUMNS)].notna().all(axis=None)
    assert list(zip(table["layer"], table["site"], strict=True)) == [
        (layer, site) for layer in (0, 1) for site in ("resid_post", "attn_out")
    ]


@pytest.mark.parametrize("target", list(TARGETS)[1:])
def test_every_target_works_on_a_renamed_model(target):
    ckpt = train_tiny(mode="in-context", steps=0, config={"held_out_queries": 40})
    row = probe(ckpt, target=target, examples=120, **ONE).iloc[0]
    assert abs(row.accuracy - row.untrained) < 0.05 and row.ci_low <= row.accuracy <= row.ci_high


def test_a_sweep_shows_that_a_position_knows_only_what_came_before_it():
    table = probe_sweep(walker(), target="steps_left", positions=["source", "last"], layers=1)
    accuracy = table.set_index("position")["accuracy"]
    assert accuracy["last"] > 0.8 > 0.6 > accuracy["source"]


def test_the_papers_negatives_are_given_away_by_degrees():
    graph = nx.DiGraph(nx.scale_free_graph(250, seed=0))
    ckpt = train_tiny(graph, steps=0)
    assert probe(ckpt, protocol="paper", **ONE)["surface"].item() > 0.75
    assert probe(ckpt, **ONE)["surface"].item() < 0.65


def test_a_target_of_ones_own():
    def is_long(ckpt, most, rng):
        prompts = ckpt.prompts(ckpt.queries("test"))
        labels = Labels.single([prompt.query.length > 2 for prompt in prompts])
        return ProbeExamples(prompts, labels, np.arange(len(prompts)), np.zeros((len(prompts), 1)))

    row = probe(walker(), target=is_long, **ONE).iloc[0]
    assert row.accuracy == row.current_token == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": "7"}, "Unknown layer 7: this model has layers 0 to 1"),
        ({"layers": "first"}, "Unknown layer 'first'"),
        ({"target": "edges"}, "Did you mean 'edge'"),
        ({"kind": "mlp"}, "Unknown kind"),
        ({"position": "middle"}, "Unknown position"),
        ({"position": 9}, "no position 9"),
        ({"kind": "bilinear", "target": "distance"}, "for a pair"),
        ({"kind": "bilinear", "position": "source"}, "give no position"),
        ({"protocol": "paper", "target": "distance"}, "edge only"),
    ],
)
def test_bad_options_are_clear_errors(options, message):
    with pytest.raises(UserError, match=message):
        probe(tiny("zero-shot"), **options)


def test_a_graph_with_no_non_edges_is_refused():
    with pytest.raises(UserError, match="too small or too dense"):
        probe(train_tiny(nx.complete_graph(8), steps=0))


def test_another_graph_can_be_probed():
    row = probe(tiny("in-context"), graph=sparse_graph(60, 120, seed=3), **ONE).iloc[0]
    assert row.examples > 200


@pytest.mark.parametrize(
    ("analysis", "options", "said"),
    [
        (wmprobe.probe, {"examples": 10**9}, "at most 100,000"),
        (wmprobe.probe, {"examples": "many"}, "examples must be a whole number"),
        (wmprobe.probe_sweep, {"positions": 3.5}, "positions must be"),
        (wmprobe.readout, {"nodes": "all"}, "nodes must be a whole number"),
        (wmprobe.beyond_table, {"nodes": 2.5}, "nodes must be a whole number"),
        (wmprobe.locate_graph, {"seed": None}, "seed must be a whole number"),
        (wmprobe.make_edit, {"edge": ("n0", "n1"), "strength": "high"}, "must be a number"),
    ],
)
def test_an_argument_of_the_wrong_type_or_size_is_refused(analysis, options, said):
    with pytest.raises(wmprobe.UserError, match=said):
        analysis(tiny("zero-shot"), **options)

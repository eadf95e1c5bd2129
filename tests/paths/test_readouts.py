from dataclasses import replace
from typing import get_args

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from tests.small import sparse_graph, tiny, train_tiny
from tests.walking import walker, written
from wmprobe.errors import UserError
from wmprobe.paths.lens import logit_lens
from wmprobe.paths.projection.measure import project
from wmprobe.paths.readouts.measure import readout
from wmprobe.paths.readouts.pairs import Pairs, auroc
from wmprobe.paths.readouts.scores import Reader, link_prediction
from wmprobe.reporting.emergence import MEASURES, MeasureName, emergence

GRAPH = sparse_graph(50, 150)
SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=20)


def pairs_with(edges, status):
    part = edges[edges["status"] == status]
    return set(zip(part["source"], part["target"], strict=True))


@given(SCORES, SCORES)
def test_auroc_is_scikit_learns(positive, negative):
    expected = roc_auc_score([1] * len(positive) + [0] * len(negative), positive + negative)
    assert auroc(np.array(positive), np.array(negative)) == pytest.approx(expected)


@pytest.mark.parametrize("graph", [GRAPH, GRAPH.to_undirected()])
def test_a_graph_written_into_the_weights_is_read_back(graph):
    table = readout(written(graph), readouts=["weights", "lens"]).table
    assert (table["auroc"] == 1).all()
    assert (table[["precision", "recall"]] > 0.97).all(axis=None)
    assert (table["best_control"] < 0.62).all() and (table["degree_precision"] < 0.3).all()


def test_a_planted_wrong_edge_is_invented_and_a_lost_one_missing():
    stored, lost, wrong = GRAPH.copy(), next(iter(GRAPH.edges)), min(nx.non_edges(GRAPH))
    stored.remove_edge(*lost)
    stored.add_edge(*wrong)
    edges = readout(written(GRAPH, stored), readouts="weights").edges
    assert pairs_with(edges, "invented") == {wrong}
    assert lost in pairs_with(edges, "missing") and len(pairs_with(edges, "missing")) < 4


def test_weights_that_hold_another_graph_read_at_chance():
    found = readout(written(GRAPH, sparse_graph(50, 150, seed=9)), readouts=["weights", "probe"])
    assert found.table["auroc"].between(0.35, 0.65).all()


@pytest.mark.slow
def test_a_fitted_score_does_not_depend_on_any_label_of_its_fold():
    pairs = Pairs.of(walker(), 1000, seed=0)
    hidden = pairs.fold == 2
    flipped = replace(pairs, edges=pairs.edges ^ hidden)
    for read in (lambda p: Reader(walker(), p, seed=0).probe(0), link_prediction):
        first, second = read(pairs), read(flipped)
        assert np.array_equal(first[hidden], second[hidden]) and not np.allclose(first, second)
    folds = pairs.fold[pairs.runs[..., 0], pairs.runs[..., 1]]
    assert (folds == folds[:, :1]).all() and (pairs.fold == pairs.fold.T).all()


def test_the_weights_read_out_never_touches_the_last_layer():
    weights = {k: v * ("blocks.1." not in k) for k, v in walker().weights.items()}
    names = ["weights", "lens", "probe"]
    whole, cut = (readout(c, readouts=names) for c in (walker(), walker().with_weights(weights)))
    assert whole.table.equals(cut.table) and whole.table["internal"].all()


def test_a_trained_model_holds_its_graph():
    found = readout(walker())
    table = found.table.set_index("readout")
    assert table.loc["weights", "auroc"] > table.loc["weights", "best_control"] + 0.2
    assert table["internal"].tolist() == [False, True, True, True, False]
    answers = [walker().answer(walker().queries(split)) for split in ("validation", "test")]
    walked = {e for t in answers for p in t["path"] if p for e in nx.utils.pairwise(p)}
    generated = found.edges[found.edges["readout"] == "generations"]
    assert pairs_with(generated, "recovered") == walked & set(walker().graph.edges)


def test_a_large_graph_is_sampled_and_a_single_layer_is_read_at_its_embedding():
    ckpt = train_tiny(sparse_graph(90, 400), steps=0, config={"n_layers": 1, "attn_only": True})
    table = readout(ckpt, nodes=40).table
    assert set(table["nodes"]) == {40} and set(table["layer"][table["internal"]]) == {-1}


@pytest.mark.parametrize("analysis", [readout, project])
def test_a_renamed_model_has_no_graph_to_read(analysis):
    with pytest.raises(UserError, match="renamed"):
        analysis(tiny("in-context"))


@pytest.mark.lens
@pytest.mark.parametrize("kind", ["zero-shot", "in-context"])
def test_the_lens_at_the_last_layer_is_the_models_output(kind):
    ckpt = tiny(kind)
    (prompt,) = ckpt.prompts(ckpt.queries("test").query("reachable and length == 3")[:1])
    last = logit_lens(ckpt, prompt.query).query("layer == 1")
    walk = [prompt.names[node] for node in last["node"]]
    chances = ckpt.model(torch.tensor([prompt.tokens + walk]))[0, -3:].softmax(-1).detach()
    expected = chances[range(3), [prompt.names[node] for node in last["next"]]]
    np.testing.assert_allclose(last["next_probability"], expected, atol=1e-5)
    assert (last["next_probability"] <= last["legal"]).all()


def test_the_lens_finds_successors_that_are_written_into_the_embedding():
    table = logit_lens(written(GRAPH))
    assert (table["successors"] > 0.99).all() and (table["untrained"] < 0.5).all()


def test_the_lens_refuses_a_wrong_path_and_a_query_with_none():
    queries = walker().queries("test")
    source, target, length = queries.query("reachable and length == 3").iloc[0, :3]
    with pytest.raises(UserError, match="does not answer"):
        logit_lens(walker(), (source, target, length), path=[source, target])
    with pytest.raises(UserError, match="No walk"):
        logit_lens(walker(), tuple(queries.query("not reachable").iloc[0, :3]))


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_a_projection_recovers_a_ring_that_is_planted_in_the_embedding(method):
    ckpt = written(nx.cycle_graph(40))
    weights, first = dict(ckpt.weights), ckpt.task_data.vocabulary.first_name
    angles = torch.tensor(ckpt.task_data.source.nodes) * 2 * torch.pi / 40
    weights["embed.W_E"] = torch.zeros_like(weights["embed.W_E"])
    weights["embed.W_E"][first:, :2] = torch.stack([angles.cos(), angles.sin()], dim=1)
    found = project(ckpt.with_weights(weights), method=method)
    assert (found.summary["edge_length"] < 0.2).all() and (found.summary["untrained"] > 0.7).all()
    assert len(found.edges) == 40


def test_emergence_runs_from_the_untrained_model_to_the_trained_one():
    table = emergence(walker(), measures=["accuracy", "readout"])
    paths = table[table["series"] == "paths"]
    assert paths["step"].tolist() == walker().snapshots
    assert paths["value"].iloc[0] < 0.05 < 0.6 < paths["value"].iloc[-1]
    last = table[table["series"] == "weights, layer 0"]["value"].iloc[-1]
    assert last == readout(walker(), readouts="weights").table["auroc"].item()


def test_emergence_takes_a_measure_of_ones_own():
    def norm(ckpt):
        return ckpt.weights["embed.W_E"].norm().item()

    table = emergence(walker(), measures={"norm": norm})
    assert table["value"].tolist() == [norm(walker().at(step)) for step in walker().snapshots]


def test_emergence_needs_snapshots_and_known_measures():
    with pytest.raises(UserError, match="--snapshots"):
        emergence(tiny("zero-shot"))
    with pytest.raises(UserError, match="probe:edge"):
        emergence(walker(), measures="probe:edges")


def test_the_type_of_a_measures_name_lists_them_all():
    assert set(get_args(MeasureName)) == set(MEASURES)

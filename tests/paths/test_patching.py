"""Pairs against networkx; patching, knockout, circuits and head scores against planted heads."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import planted
from wmprobe.errors import UserError
from wmprobe.interp.span_patching import patch_model
from wmprobe.models import adapter
from wmprobe.models.sites import HEAD_SITES
from wmprobe.paths.attention.measure import attention_by_edge, head_scores
from wmprobe.paths.head_circuit.ablation import ablate_heads
from wmprobe.paths.head_circuit.mean_ablation import PLACES
from wmprobe.paths.head_circuit.measure import find_circuit
from wmprobe.paths.patching.counterfactuals import counterfactual_pairs
from wmprobe.paths.patching.measure import knock_out, patch, patch_edges
from wmprobe.paths.patching.pairs import ROLES


@pytest.fixture(scope="module")
def reader():
    return planted.lookup_model()


def next_nodes(pair, prompt):
    """By powers of the adjacency matrix."""
    graph, (_, target, length, _) = nx.DiGraph(prompt.context), prompt.query
    assert nx.is_path(graph, pair.walked)
    walks = np.linalg.matrix_power(nx.to_numpy_array(graph), length - len(pair.walked))
    into_target = dict(zip(graph, walks[:, list(graph).index(target)], strict=True))
    return {node for node in graph[pair.walked[-1]] if into_target[node]}


@settings(max_examples=12)
@given(
    st.integers(0, 999),
    st.booleans(),
    st.sampled_from(["source", "target"]),
    st.sampled_from([{"names": "kept"}, {"names": "renamed"}, {"context": "full"}]),
)
def test_pairs_change_one_token_and_the_one_right_node(seed, directed, rewire, task):
    graph = nx.gnm_random_graph(20, 45 if directed else 28, seed=seed, directed=directed)
    ckpt = planted.untrained(graph, max_length=4, **task)
    for pair in counterfactual_pairs(ckpt, pairs=12, rewire=rewire, seed=seed):
        clean, roles = np.array(pair.tokens(pair.clean)), pair.roles
        changed = np.flatnonzero(clean != pair.tokens(pair.corrupted))
        assert changed.tolist() == roles[f"changed_edge_{rewire}"]
        (other,) = np.flatnonzero(clean != pair.tokens(pair.control))
        assert other in roles["other_edge"]
        assert pair.reshuffled.context != pair.clean.context
        assert sorted(pair.tokens(pair.reshuffled)) == sorted(clean)
        assert all(graph.has_edge(*edge) for edge in pair.clean.context)
        assert 1 <= len(pair.walked) < pair.clean.query.length
        assert next_nodes(pair, pair.corrupted) == {pair.rival} != {pair.right}
        for prompt in (pair.clean, pair.control, pair.reshuffled):
            assert next_nodes(pair, prompt) == {pair.right}
        whole = [roles[role] for role in ROLES if not role.startswith("changed_edge_")]
        assert sorted(p for places in whole for p in places) == list(range(1, len(clean)))


def test_a_ring_has_no_real_rival_and_still_gives_pairs():
    ckpt = planted.untrained(nx.cycle_graph(40, nx.DiGraph))
    pair = counterfactual_pairs(ckpt)[0]
    assert next_nodes(pair, pair.corrupted) == {pair.rival}


@pytest.mark.lens
@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("direction", ["denoise", "noise"])
def test_patching_names_the_planted_heads_and_no_others(reader, direction, hooked):
    hooks = [("blocks.0.hook_resid_pre", lambda stream: None)] * hooked
    with adapter.hooked(reader.model, hooks):
        table = patch(reader, sites=HEAD_SITES, direction=direction, pairs=3)
    named = table[table["effect"].abs() > 0.01].query("role != 'changed_edge'")
    assert set(named[["site", "layer", "head", "role"]].itertuples(index=False, name=None)) == {
        ("z", *planted.SUCCESSOR_LOOKUP, "current_node"),
        ("v", *planted.SUCCESSOR_LOOKUP, "changed_edge_target"),
    }
    np.testing.assert_allclose(named[["effect", "ci_low", "ci_high"]], 1, atol=1e-3)


def test_a_rewired_source_travels_through_the_previous_token_head(reader):
    """The planted model does not look ahead, so the pairs are laid out by hand."""
    query, names = ("n8", "n2", 2), {f"n{i}": 10 + i for i in range(2, 10)}
    contexts = [("n8", "n4"), ("n4", "n2")], [("n9", "n4"), ("n4", "n2")]
    clean, corrupted = ([[*reader.tokens(query, c, names=names)[0].tolist(), 18]] for c in contexts)
    spans = {"target": 2, "current_node": -1}
    table = patch_model(reader, clean, corrupted, (14, 15), spans=spans, sites="z")
    assert set(table.query("effect > 0.01")[["layer", "head"]].itertuples(False, None)) == {
        planted.PREVIOUS_TOKEN,
        planted.SUCCESSOR_LOOKUP,
    }


def test_the_edge_moves_to_the_current_node_in_the_last_layer(reader):
    table = patch(reader).set_index(["site", "layer", "role"])
    assert set(table.index[table["effect"] > 0.99]) == {
        ("attn_out", 1, "current_node"),
        *(("resid_pre", n, r) for n in (0, 1) for r in ("changed_edge", "changed_edge_target")),
    }
    first = table.iloc[0]
    assert first["flipped"] == 1
    assert max(first["noise_floor"], first["control_gap"]) < 1e-3 * first["gap"]
    pair = counterfactual_pairs(reader, pairs=1)[0]
    carried = patch_edges(reader, pair).query("effect > 0.01")
    assert set(zip(carried["source"], carried["target"], strict=True)) == {
        (pair.walked[-1], pair.right)
    }


def test_a_model_blind_to_the_context_gets_no_effects_and_no_circuit(reader):
    blind = reader.with_weights(
        {k: w * 0 if k.endswith("W_V") else w for k, w in reader.weights.items()}
    )
    table = patch(blind)
    assert table[["effect", "ci_low", "ci_high"]].isna().all(axis=None)
    assert "no normalised effect" in table["note"][0]
    circuit = find_circuit(blind)
    assert circuit.heads == [] and "no normalised effect" in circuit.note


def test_knockout_of_the_needed_edge_alone_breaks_the_step(reader):
    table = knock_out(reader).fillna({"layer": -1}).set_index(["role", "layer"])["accuracy"]
    assert table["changed_edge"].to_dict() == {0: 1, 1: 0, -1: 0}
    assert (table["other_edge"] == 1).all()


def test_the_circuit_is_the_planted_head(reader):
    circuit = find_circuit(reader)
    assert circuit.heads == [planted.SUCCESSOR_LOOKUP]
    effects = circuit.restored.groupby("patched")["effect"].max()
    assert effects["chosen"] > 0.99 and effects["others"] < 0.01
    inner = circuit.ablations.query("where == 'inner_steps'").groupby("ablated")["accuracy"]
    assert inner.max()["chosen"] < 0.2 and inner.min()["others"] == inner.min()["none"] == 1
    assert circuit.table["inner_steps_accuracy"].tolist()[1:] == [1] * 5


def test_each_place_of_ablation_hits_the_heads_that_work_there(reader):
    def breaks(head):
        table = ablate_heads(reader, head, where=PLACES, controls=0).query("ablated == 'chosen'")
        return (table["accuracy"] < 0.9).tolist()

    assert breaks("0.1") == [False, False, True]
    assert breaks("1.1") == [False, True, True]
    assert breaks([planted.PREDECESSOR_LOOKUP]) == [False, False, False]


@pytest.mark.lens
def test_fused_ablation_equals_hooked_ablation(reader):
    options = {"where": PLACES, "controls": 1, "queries": 6}
    fused = ablate_heads(reader, "1.1,0.1", **options)
    with adapter.hooked(reader.model, [("blocks.0.hook_resid_pre", lambda stream: None)]):
        pd.testing.assert_frame_equal(ablate_heads(reader, "1.1,0.1", **options), fused)
    assert fused["accuracy"].nunique() > 1 and not adapter.has_hooks(reader.model)


def test_head_scores_name_the_planted_heads_and_no_others(reader):
    found = head_scores(reader).query("found")
    assert set(found[["kind", "layer", "head"]].itertuples(False, None)) == {
        ("previous_token", *planted.PREVIOUS_TOKEN),
        ("successor_lookup", *planted.SUCCESSOR_LOOKUP),
        ("predecessor_lookup", *planted.PREDECESSOR_LOOKUP),
    }


def test_even_attention_scores_the_uniform_baseline(reader):
    even = reader.with_weights({k: torch.zeros_like(w) for k, w in reader.weights.items()})
    table = head_scores(even)
    np.testing.assert_allclose(table["attention"], table["uniform"], atol=1e-6)
    assert not table["found"].any()


def test_attention_by_edge_follows_the_path(reader):
    table = attention_by_edge(reader, ("n40", "n5", 3)).query("layer == 1 and head == 2")
    seen = table.query("attention > 0.9 and step < 4")
    path = list(pairwise(["n40", "n20", "n10", "n5"]))
    assert list(zip(seen["source"], seen["target"], strict=True)) == path
    assert list(zip(seen["node"], seen["next_node"], strict=True)) == path
    assert attention_by_edge(reader, ("n40", "n5", 3), context=[]).empty


@pytest.mark.parametrize("heads", ["1", "2.0", "0.1;1.1", "", [], [(0, 9)], [1, 2], [(0.0, 1.0)]])
def test_unknown_heads_are_refused(reader, heads):
    with pytest.raises(UserError, match="head"):
        ablate_heads(reader, heads)


@pytest.mark.parametrize("tool", [patch, knock_out, find_circuit, head_scores])
def test_a_zero_shot_model_is_refused_with_the_reason(tool):
    with pytest.raises(UserError, match="no context"):
        tool(planted.untrained(planted.in_tree(), mode="zero-shot"))

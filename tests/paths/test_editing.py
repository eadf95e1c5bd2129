from functools import cache

import networkx as nx
import numpy as np
import pytest
import torch

from tests.small import nx_reaches, nx_walks, sparse_graph, tiny, train_tiny
from tests.walking import walker
from wmprobe.errors import UserError
from wmprobe.models import adapter
from wmprobe.models.decoding import generate
from wmprobe.paths.editing.cases import Case, candidate_changes
from wmprobe.paths.editing.change import Change
from wmprobe.paths.editing.measure import edit, make_edit

EDGE = next(iter(sparse_graph(30, 90).edges))


@cache
def dropped():
    return edit(walker(), 12).summary.set_index(["method", "direction"])


def sequences(*walks):
    prompts = walker().prompts([(walk[0], walk[-1], len(walk) - 1) for walk in walks])
    rows = [p.tokens + p.answer_tokens(walk)[:-1] for p, walk in zip(prompts, walks, strict=True)]
    return torch.tensor(rows)


def changes(split, ckpt=None):
    return candidate_changes(ckpt or walker(), split, adds=False, rng=np.random.default_rng(0))


@pytest.mark.slow
def test_a_fitted_edit_reroutes_and_a_random_direction_does_not():
    fitted = dropped().loc["fitted", "chosen"]
    assert fitted.success > 0.6 and fitted.neighbours_change > -0.1
    assert fitted.success > dropped().loc["fitted", "random"].success + 0.25
    assert fitted.success > dropped().loc["mask", "logit"].success


def test_masking_damages_no_answer_that_did_not_use_the_edge():
    row = dropped().loc["mask", "logit"]
    assert row.neighbours_change == row.direct_change == row.unrelated_change == row.refused == 0
    assert row.out_of_source_change == 0 < row.out_of_source_queries


def test_an_edit_of_no_strength_changes_nothing():
    table = edit(walker(), 3, methods="steer", strength=0).summary
    assert (table[["success", "neighbours_change", "unrelated_change"]] == 0).all(axis=None)


def test_a_fitted_edit_makes_the_model_take_a_new_edge():
    table = edit(walker(), 6, add=True, methods="fitted").summary.set_index("direction")
    assert table.loc["chosen", "success"] > table.loc["random", "success"] + 0.25


@pytest.mark.slow
def test_refusals_are_learned_when_asked_for():
    found = edit(walker(), 12, methods="fitted", refusals=True).summary.iloc[0]
    assert found.refused > dropped().loc["fitted", "chosen"].refused + 0.15


@pytest.mark.lens
@pytest.mark.parametrize("layer", [-1, 0])
@pytest.mark.parametrize("method", ["fitted", "steer", "erase"])
def test_the_fused_edit_equals_its_hook_with_and_without_a_cache(layer, method):
    ckpt = walker().with_weights(walker().weights)
    made = make_edit(ckpt, EDGE, method=method, layer=layer, steps=3)
    tokens = sequences(*nx_walks(ckpt.graph, EDGE[0], 3))
    for each in (made, made.at_random(0)):

        def hooked(batch, each=each):
            return adapter.run(ckpt.model, batch, each.hooks(batch))

        torch.testing.assert_close(each.forward(ckpt)(tokens), hooked(tokens), atol=1e-4, rtol=1e-4)
        answers = [
            generate(forward, tokens[:, :3].tolist(), max_new_tokens=5)
            for forward in (each.forward(ckpt), hooked)
        ]
        assert answers[0] == answers[1]
    assert not torch.allclose(made.forward(ckpt)(tokens), ckpt.forward()(tokens))


@pytest.mark.parametrize("method", ["fitted", "steer", "erase"])
def test_the_random_control_has_the_edits_norm_at_every_token(method):
    made = make_edit(walker(), EDGE, method=method, steps=3)
    tokens = sequences(*nx_walks(walker().graph, EDGE[0], 3))
    where = (torch.randn(*tokens.shape, 48), tokens, torch.arange(tokens.shape[1])[None])
    chosen, random = made.change(*where), made.at_random(0).change(*where)
    torch.testing.assert_close(chosen.norm(dim=-1), random.norm(dim=-1))
    assert chosen.any() and not torch.allclose(chosen, random)
    assert not chosen[~torch.isin(tokens, made.tokens)].any()


def test_the_queries_to_reroute_used_the_edge_and_have_another_way():
    ckpt, nodes, judged = walker(), walker().task_data.source.nodes, 0
    for change in list(changes("test"))[:10]:
        edge = nodes[change.source], nodes[change.target]
        without = nx.restricted_view(ckpt.graph, [], [edge])
        touched = Case(ckpt, change, "test", np.random.default_rng(0))._touched
        for rows, other_way in zip(touched, (True, False), strict=True):
            assert (ckpt.task_data.split.of(*rows.T[:2]) == 2).all()
            for query in [(nodes[s], nodes[d], length) for s, d, length in rows.tolist()]:
                answer = ckpt.answer([query]).iloc[0]
                assert answer.verdict == "correct" and edge in nx.utils.pairwise(answer.path)
                assert nx_reaches(without, *query) == other_way
                judged += 1
    assert judged > 10


def test_fitting_reads_training_queries_only(monkeypatch):
    splits, distinct = [], Change._distinct

    def recording(self, rows, split, rng):
        splits.append(split)
        return distinct(self, rows, split, rng)

    monkeypatch.setattr(Change, "_distinct", recording)
    make_edit(walker(), EDGE, steps=1)
    assert set(splits) == {"train"}


def test_tuning_and_reporting_use_different_edges():
    tuned, reported = ({(c.source, c.target) for c in changes(s)} for s in ("validation", "test"))
    assert tuned and not tuned & reported and len(tuned | reported) == 90


def test_an_undirected_edge_goes_both_ways():
    ckpt = train_tiny(nx.karate_club_graph(), steps=0)
    change = next(changes("test", ckpt))
    assert len(change.after.arcs) == len(change.before.arcs) - 2
    found = edit(ckpt, [(0, 1)], steps=2)
    assert set(zip(found.edges["source"], found.edges["target"], strict=True)) == {(0, 1)}
    assert found.summary["success"].isna().all()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([EDGE], {"layer": 1}, "before the last layer"),
        ([EDGE], {"add": True}, "already has"),
        ([("n0", "n0")], {}, "does not have"),
        ([("n0", "m1")], {}, "Unknown node"),
        (EDGE, {}, "list of"),
        (0, {}, "at least 1"),
        (3, {"methods": "erase", "add": True}, "cannot add"),
        (3, {"methods": []}, "Unknown method"),
        (3, {"strength": np.nan}, "strength"),
        (3, {"split": "train"}, "Unknown split"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(UserError, match=message):
        edit(walker(), arguments, **options)


def test_models_that_cannot_be_edited_say_why():
    with pytest.raises(UserError, match="zero-shot"):
        edit(tiny("in-context-named"))
    with pytest.raises(UserError, match="better trained"):
        edit(tiny("zero-shot"))

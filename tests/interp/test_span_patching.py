"""Patching on the caller's tokens, against TransformerLens's own and against brute force."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import wmprobe
from tests.language_models import save_tiny_model
from wmprobe import stats
from wmprobe.errors import UserError
from wmprobe.interp.span_attention import attention_by_span, attention_patterns, knock_out_model
from wmprobe.interp.span_patching import patch_model
from wmprobe.interp.spans import span_masks
from wmprobe.interp.sweeps import PatchSite, Runs, sweep
from wmprobe.models import adapter
from wmprobe.models.sites import SITES
from wmprobe.stats import ratios

pytestmark = pytest.mark.lens

SHAPES = {
    "standard": {"positional_embedding_type": "standard"},
    "rotary": {"positional_embedding_type": "rotary", "normalization_type": "RMS"},
    "shortformer": {"positional_embedding_type": "shortformer", "act_fn": "gelu"},
}
ANSWERS = (12, 13)


def random_checkpoint(**shape):
    config = {"n_layers": 3, "d_model": 16, "n_heads": 2, "held_out_queries": 10, **shape}
    ckpt = wmprobe.train(
        nx.petersen_graph(), mode="in-context", steps=0, config=config, progress=False
    )
    noise = torch.Generator().manual_seed(0)
    return ckpt.with_weights(
        {k: w + 0.3 * torch.randn(w.shape, generator=noise) for k, w in ckpt.weights.items()}
    )


@pytest.fixture(scope="module", params=SHAPES)
def ckpt(request):
    return random_checkpoint(**SHAPES[request.param])


@pytest.fixture(scope="module")
def pair():
    clean = torch.randint(30, (3, 6), generator=torch.Generator().manual_seed(1))
    corrupted = clean.clone()
    corrupted[[0, 1, 2], [1, 2, 4]] += 1
    return clean, corrupted


def metric(logits):
    return (logits[:, -1, ANSWERS[0]] - logits[:, -1, ANSWERS[1]]).mean()


@pytest.mark.parametrize("direction", ["denoise", "noise"])
@pytest.mark.parametrize(
    ("site", "name"),
    [(site, site) for site in ("resid_pre", "attn_out", "mlp_out")]
    + [(site, f"attn_head_{site}_by_pos") for site in ("q", "k", "v", "pattern")]
    + [("z", "attn_head_out_by_pos")],
)
def test_exact_patching_equals_transformer_lens(ckpt, pair, site, name, direction):
    from transformer_lens import patching

    donor, base = pair if direction == "denoise" else pair[::-1]
    with torch.no_grad():
        cache = ckpt.model.run_with_cache(donor)[1]
        theirs = getattr(patching, f"get_act_patch_{name}")(ckpt.model, base, cache, metric)
        theirs = (theirs - metric(ckpt.model(base))) * (1 if direction == "denoise" else -1)
    theirs = theirs.mT if site in "qkvz" else theirs
    assert theirs.abs().max() > 1e-3
    for model in (ckpt, ckpt.model):
        ours = patch_model(model, *pair, ANSWERS, sites=site, direction=direction)
        np.testing.assert_allclose(ours["logits"], theirs.flatten(), atol=1e-4)


cells = st.builds(
    lambda site, layer, role, head: PatchSite(
        site, layer, role, head if site in SITES[1:6] else None
    ),
    st.sampled_from(SITES),
    st.integers(0, 2),
    st.sampled_from("ab"),
    st.sampled_from([None, 0, 1]),
)


@given(
    st.lists(st.lists(cells, min_size=1, max_size=3), min_size=1, max_size=5), st.integers(0, 99)
)
def test_the_fast_path_equals_the_hooked_one(ckpt, patches, seed):
    rng = np.random.default_rng(seed)
    base = [rng.integers(30, size=rng.integers(1, 9)).tolist() for _ in range(4)]
    donor = [[token + (rng.random() < 0.3) for token in row] for row in base]
    spans = {name: [np.flatnonzero(rng.random(len(row)) < 0.4) for row in base] for name in "ab"}
    runs = Runs(base, donor, torch.tensor([ANSWERS] * 4), span_masks(spans, base))
    fast = sweep(ckpt.forward(), runs, patches, batch_size=[None, 1, 3][seed % 3])
    torch.testing.assert_close(fast, sweep(ckpt.model, runs, patches), atol=1e-4, rtol=0)


def test_attribution_is_the_limit_of_exact_patching(ckpt, pair):
    weights = {name: weight.clone() for name, weight in ckpt.weights.items()}
    weights["embed.W_E"][31] = weights["embed.W_E"][30] + 0.02 * weights["embed.W_E"][0]
    near, clean, corrupted = ckpt.with_weights(weights), pair[0].clone(), pair[0].clone()
    clean[:, 2], corrupted[:, 2] = 30, 31
    exact = patch_model(near, clean, corrupted, ANSWERS, sites=SITES)
    for model in (near, near.model):
        quick = patch_model(model, clean, corrupted, ANSWERS, sites=SITES, method="attribution")
        assert (quick["logits"] - exact["logits"]).abs().max() < 0.15 * exact["logits"].abs().max()
        correlation = quick["logits"].corr(exact["logits"])
        assert quick["agreement"][0] == pytest.approx(correlation, abs=1e-3)
    assert all(parameter.grad is None for parameter in near.model.parameters())


def test_a_gap_within_the_floor_gets_no_effect(ckpt, pair):
    clean, corrupted = (tokens[:1] for tokens in pair)
    assert patch_model(ckpt, clean, corrupted, ANSWERS, spans={"x": 1})["effect"][0] == (
        pytest.approx(1, abs=1e-2)
    )
    table = patch_model(ckpt, clean, corrupted, ANSWERS, spans={"x": 1}, reshuffled=corrupted)
    assert table["effect"].isna().all() and "noise floor" in table["note"][0]
    assert table["logits"][0] == pytest.approx(table["gap"][0], abs=1e-4)
    assert patch_model(ckpt, clean, clean, ANSWERS)["effect"].isna().all()


def test_intervals_match_the_plain_bootstrap():
    rng = np.random.default_rng(0)
    tops, bottom, groups = (
        rng.normal(1, 1, (3, 40)),
        rng.normal(3, 1, 40),
        rng.integers(12, size=40),
    )
    expected = [stats.ratio(top, bottom, groups=groups, seed=4) for top in tops]
    np.testing.assert_allclose(ratios(tops, bottom, groups, 4).T, expected, atol=0.02)


def test_the_callers_hooks_count_and_stay_and_ours_go(pair):
    ckpt, calls = random_checkpoint(), []
    plain = patch_model(ckpt, *pair, ANSWERS)

    def fails_later(activation):
        calls.append(1)
        if len(calls) == 5:
            raise RuntimeError("the caller's")

    def attached():
        return sum(len(point.fwd_hooks) for point in set(ckpt.model.hook_dict.values()))

    with adapter.hooked(ckpt.model, [("blocks.1.hook_attn_out", torch.zeros_like)]):
        assert not np.allclose(patch_model(ckpt, *pair, ANSWERS)["logits"], plain["logits"])
    with adapter.hooked(ckpt.model, [("blocks.1.hook_attn_out", fails_later)]):
        with pytest.raises(RuntimeError, match="the caller's"):
            patch_model(ckpt.model, *pair, ANSWERS)
        assert attached() == 1
    assert attached() == 0


def test_attention_by_span_sums_the_pattern(ckpt):
    prompts = [[3, 4, 5, 6, 7], [9, 8, 7]]
    spans = {"head": [0, 1], "own": [[2, 3], []]}
    for model in (ckpt, ckpt.model):
        table = attention_by_span(model, prompts, spans, readers=[-2, -1], layers="1-2")
        table = table.set_index(["prompt", "layer", "head", "role"])
        for row, prompt in enumerate(prompts):
            pattern = ckpt.model.run_with_cache(torch.tensor([prompt]))[1]["pattern", 2][0].detach()
            torch.testing.assert_close(attention_patterns(model, prompt)[2], pattern)
            found = table.loc[row, 2, 1, "head"]
            assert found["attention"] == pytest.approx(
                pattern[1, -2:, :2].sum().item() / 2, abs=1e-5
            )
            assert found["uniform"] == pytest.approx(1 / len(prompt) + 1 / (len(prompt) - 1))
        assert table.loc[1, 1, 0, "own"]["attention"] == 0


def test_a_span_knocked_out_in_every_layer_cannot_matter(ckpt, pair):
    clean, changed = pair[0], pair[0].clone()
    changed[:, 1:3] += 1
    left = []
    for model, tokens in ((ckpt, clean), (ckpt.model, clean), (ckpt, changed)):
        table = knock_out_model(model, tokens, ANSWERS, spans={"x": slice(1, 3)})
        left.append((table["intact_logits"] - table["logits"]).to_numpy())
    np.testing.assert_allclose(left[0], left[1], atol=1e-4)
    assert left[0][-1] == pytest.approx(left[2][-1], abs=1e-4)
    assert left[0][0] != pytest.approx(left[2][0], abs=1e-3)


def test_a_grouped_query_model_from_hugging_face(tmp_path, pair):
    model = wmprobe.load_pretrained(save_tiny_model(tmp_path))
    table = patch_model(model, *pair, ANSWERS, spans={"all": slice(None)}, sites=SITES)
    sizes = table.groupby("site").size()
    assert (sizes["q"], sizes["k"], sizes["resid_pre"]) == (8, 4, 2)
    whole = table[table["site"].str.startswith("resid")]
    np.testing.assert_allclose(whole["logits"], whole["gap"], atol=1e-4)
    assert (table.groupby("site")["logits"].agg(lambda moved: moved.abs().max()) > 1e-4).all()
    seen = attention_by_span(model, pair[0], {"all": slice(None)})
    np.testing.assert_allclose(seen[["attention", "uniform"]], 1, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corrupted": [[1, 2]]}, "not aligned"),
        ({"corrupted": [[1, 2, 3]] * 2}, "1 clean prompts but 2"),
        ({"answers": (1, 1)}, "equals its rival"),
        ({"answers": (1, 999)}, "run from 0"),
        ({"answers": [1, 2, 3]}, "two tokens"),
        ({"spans": {"x": [3]}}, "position 3"),
        ({"spans": {"x": "1"}}, "position '1'"),
        ({"spans": {"x": [[0], [1]]}}, "2 lists"),
        ({"spans": {}}, "map names"),
        ({"sites": "resid"}, "Unknown site"),
        ({"layers": 7}, "Unknown layer"),
        ({"direction": "up"}, "Unknown direction"),
        ({"batch_size": 0}, "batch_size"),
        ({"model": "gpt2"}, "TransformerLens model"),
    ],
)
def test_bad_input_is_named(ckpt, change, message):
    given = {"model": ckpt, "clean": [[1, 2, 3]], "corrupted": [[1, 4, 3]], "answers": ANSWERS}
    with pytest.raises(UserError, match=message):
        patch_model(**given | change)


def test_the_control_gap_is_how_far_the_control_prompts_move_the_metric(ckpt):
    clean, corrupted, control = torch.randint(30, (3, 5, 7), generator=torch.manual_seed(0))
    table = patch_model(ckpt, clean, corrupted, ANSWERS, control=control)
    own, other = (ckpt.model(tokens)[:, -1, list(ANSWERS)].diff() for tokens in (clean, control))
    assert table["control_gap"][0] == pytest.approx((own - other).abs().mean().item(), abs=1e-4)

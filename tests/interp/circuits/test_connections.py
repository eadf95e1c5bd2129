"""Scores and exact patching, against TransformerLens and against each other."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given, settings

import wmprobe
from tests.language_models import save_tiny_model
from tests.small import model_configs, random_tokens, random_weights
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.interp.circuits.attribution import attribute
from wmprobe.interp.circuits.contrast import Contrast
from wmprobe.interp.circuits.exact import Bench, Patch
from wmprobe.models import adapter
from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import FusedRunner

pytestmark = pytest.mark.lens
needs_lens_4 = pytest.mark.skipif(
    adapter.lens_version().startswith("3"), reason="edge attribution came with TransformerLens 4"
)

CLEAN = random_tokens(3, 5)
CORRUPTED = CLEAN.clone()
CORRUPTED[:, [1, 3]] = (CLEAN[:, [1, 3]] + 5) % 17
ANSWERS = (2, 9)
PAIRS = CLEAN, CORRUPTED, ANSWERS
SPANS = {"early": [1, 2], "last": -1}
CONFIG = ModelConfig(n_layers=2, d_model=12, n_heads=2, n_ctx=24, d_vocab=17)
SIZES = {
    "vocab_size": 512,
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
FAMILIES = {
    "gpt2": lambda: transformers.GPT2Config(**SIZES),
    "parallel": lambda: transformers.GPTNeoXConfig(**SIZES),
    "grouped": lambda: transformers.LlamaConfig(num_key_value_heads=2, **SIZES),
    "ungrouped": lambda: transformers.LlamaConfig(**SIZES),
    "normed_after": lambda: transformers.Gemma2Config(num_key_value_heads=2, head_dim=8, **SIZES),
}


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """A random model of each family. ``ungrouped`` computes what ``grouped`` does."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        save_tiny_model(tmp_path_factory.mktemp("tokenizer"))
    )

    def made(name):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return transformers.AutoModelForCausalLM.from_config(FAMILIES[name]())

    @cache
    def load(name):
        model, folder = made(name), tmp_path_factory.mktemp(name)
        if name == "ungrouped":
            state = made("grouped").state_dict()
            for key in [key for key in state if "k_proj" in key or "v_proj" in key]:
                state[key] = state[key].view(2, 8, 32).repeat_interleave(2, 0).flatten(0, 1)
            model.load_state_dict(state)
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return wmprobe.load_pretrained(str(folder))

    return load


def fused(config=CONFIG):
    return FusedRunner(random_weights(config), config)


def scores_of(model, **options):
    table = wmprobe.score_connections(model, *PAIRS, **options)
    return table.set_index(["writer", "reader", "span"])["score"].sort_index()


def our_name(writer, reader):
    def name(node):
        if node.kind in ("embed", "logits"):
            return node.kind
        if node.head is None:
            return f"L{node.layer}MLP"
        return f"L{node.layer}H{node.head}" + (f".{node.kind[0]}" if "input" in node.kind else "")

    return name(writer), name(reader), str(reader.position)


def gap_of(logits):
    return logits[0, -1, ANSWERS[0]] - logits[0, -1, ANSWERS[1]]


@needs_lens_4
@pytest.mark.parametrize("name", ["gpt2", "parallel", "ungrouped"])
def test_scores_and_faithfulness_equal_transformerlens_4s(family, name):
    from transformer_lens.tools.analysis import attribution_patching as theirs

    model, config = family(name), theirs.EdgeAttributionConfig(granularity="edge")
    result = theirs.attribution_patch(model, CLEAN, CORRUPTED, gap_of, config)
    expected = pd.Series({our_name(*edge): score for edge, score in result.edge_scores.items()})
    ours = scores_of(model, steps=1)
    assert ours.index.isin(expected.index).all()
    assert expected.abs().max() > 0.1
    np.testing.assert_allclose(ours.reindex(expected.index, fill_value=0), expected, atol=2e-4)

    edges = [edge[:2] for edge in result.top_edges(k=150)]
    kept = theirs.faithfulness(model, CLEAN[:1], CORRUPTED[:1], gap_of, edges).recovered
    named = [our_name(*edge) for edge in edges]
    table = wmprobe.patch_paths(
        model, CLEAN[:1], CORRUPTED[:1], ANSWERS, named, direction="isolate"
    )
    assert abs(kept) > 0.02 and table["effect"].item() == pytest.approx(kept, abs=2e-3)


def test_a_shared_key_or_value_is_the_sum_of_its_heads(family):
    grouped, each = (
        scores_of(family(name), spans=SPANS, steps=2) for name in ("grouped", "ungrouped")
    )
    shared = {
        f"L{n}H{head}.{s}": f"L{n}G{head // 2}.{s}"
        for n in (0, 1)
        for head in range(4)
        for s in "kv"
    }
    summed = each.rename(shared, level="reader").groupby(level=[0, 1, 2]).sum()
    pd.testing.assert_series_equal(grouped, summed, atol=2e-4)

    def patched(name, readers):
        paths = [("L0MLP", reader, "early") for reader in readers]
        return wmprobe.patch_paths(family(name), *PAIRS, paths, spans=SPANS)["logits"].item()

    assert abs(patched("grouped", ["L1G1.v"])) > 0.01
    assert patched("grouped", ["L1G1.v"]) == pytest.approx(
        patched("ungrouped", ["L1H2.v", "L1H3.v"]), abs=1e-4
    )


def assert_all_keep_all_and_none_nothing(model):
    contrast = Contrast(model, *PAIRS, SPANS)
    bench, live = Bench(contrast, np.arange(3)), contrast.wiring.live
    for chosen, direction, expected in (
        (live, "isolate", bench.clean),
        (live & False, "isolate", bench.corrupted),
        (live, "noise", bench.corrupted),
        (live & False, "noise", bench.clean),
        (live, "denoise", bench.clean),
    ):
        np.testing.assert_allclose(bench(Patch(chosen, direction)), expected, atol=2e-4)
    some = np.random.default_rng(0).random(live.shape) < 0.7
    kept = bench(Patch(some & live, "isolate"))
    np.testing.assert_allclose(bench(Patch(live & ~some, "noise")), kept, atol=2e-4)
    pruned = contrast.wiring.pruned(some & live)
    np.testing.assert_allclose(bench(Patch(pruned, "isolate")), kept, atol=2e-4)


@pytest.mark.parametrize("name", ["gpt2", "parallel", "grouped"])
def test_all_connections_keep_everything_and_none_nothing(family, name):
    assert_all_keep_all_and_none_nothing(family(name))


@settings(max_examples=8)
@given(model_configs())
def test_the_fused_forward_and_the_hooks_agree(config):
    runner = fused(config)
    ours, hooked = (scores_of(model, spans=SPANS, steps=2) for model in (runner, runner.model))
    pd.testing.assert_series_equal(ours, hooked, atol=2e-4)
    assert_all_keep_all_and_none_nothing(runner)
    assert_all_keep_all_and_none_nothing(runner.model)


def test_a_patched_path_equals_one_made_by_hand(family):
    model, layer_0 = family("gpt2"), {}
    for name, tokens in (("clean", CLEAN), ("corrupted", CORRUPTED)):
        layer_0[name] = model.run_with_cache(tokens)[1]["blocks.0.attn.hook_z"][:, :, 1]
    change = (layer_0["corrupted"] - layer_0["clean"]) @ model.W_O[0, 1]

    def corrupt(keys, hook):
        keys = keys.clone()
        keys[:, 1:3, 2] += change[:, 1:3]
        return keys

    model.set_use_split_qkv_input(True)
    try:
        hooks = [("blocks.1.attn.hook_k_input", corrupt)]
        lost = (model(CLEAN) - model.run_with_hooks(CLEAN, fwd_hooks=hooks))[:, -1].mean(dim=0)
    finally:
        model.set_use_split_qkv_input(False)
    expected = (lost[ANSWERS[0]] - lost[ANSWERS[1]]).item()
    table = wmprobe.patch_paths(model, *PAIRS, [("L0H1", "L1H2.k", "early")], spans=SPANS)
    assert abs(expected) > 1e-3 and table["logits"].item() == pytest.approx(expected, abs=1e-4)


def test_integrated_scores_out_of_the_embedding_add_up_to_the_gap():
    runner = fused()
    scores = scores_of(runner, spans=SPANS, steps=60)
    gap = (runner(CLEAN) - runner(CORRUPTED))[:, -1].mean(dim=0)
    assert scores["embed"].sum() == pytest.approx((gap[2] - gap[9]).item(), rel=0.02)


def test_prompts_of_several_lengths_score_as_they_do_apart():
    clean, corrupted = ([row[:5].tolist(), row[:4].tolist()] for row in (CLEAN[0], CORRUPTED[0]))

    def scored(rows, model):
        prompts = [clean[row] for row in rows], [corrupted[row] for row in rows]
        table = wmprobe.score_connections(model, *prompts, ANSWERS, spans=SPANS, steps=1)
        return table.set_index(["writer", "reader", "span"])["score"].sort_index()

    apart = scored([0], fused()).add(scored([1], fused()), fill_value=0) / 2
    for model in (fused(), fused().model):
        together = scored([0, 1], model)
        np.testing.assert_allclose(together, apart.reindex(together.index, fill_value=0), atol=1e-5)


def test_the_callers_metric_is_given_each_pairs_answers():
    rivals = torch.tensor([[2, 9], [3, 4], [7, 1]])

    def metric(logits, answers):
        return -2 * logits.gather(1, answers).diff()[:, 0]

    own = wmprobe.score_connections(fused(), CLEAN, CORRUPTED, rivals, metric=metric, batch_size=2)
    plain = wmprobe.score_connections(fused(), CLEAN, CORRUPTED, rivals)
    np.testing.assert_allclose(own["score"], 2 * plain["score"], atol=1e-5)
    every = wmprobe.patch_paths(fused(), *PAIRS, plain, metric="kl_divergence")
    assert every["logits"].item() == pytest.approx(every["gap"].item(), rel=1e-3)
    assert every["gap"].item() > 0


def test_a_model_whose_heads_do_not_add_up_is_refused(family):
    with pytest.raises(NotApplicableError, match="not the sum of its heads"):
        scores_of(family("normed_after"))


def test_a_part_scores_what_its_pairs_do_alone():
    contrast, rows = Contrast(fused(), *PAIRS, SPANS), np.arange(3)
    parts = attribute(contrast, rows, steps=2, parts=np.array([1, 0, 1]))
    assert np.allclose(3 * parts[0], attribute(contrast, rows[1:2], steps=2)[0], atol=1e-5)
    assert np.allclose(3 * parts[1], 2 * attribute(contrast, rows[::2], steps=2)[0], atol=1e-5)


def test_stable_connections_are_those_that_other_pairs_choose_too():
    def found(seed):
        clean = torch.randint(17, (48, 5), generator=torch.Generator().manual_seed(seed))
        clean[:, 3], corrupted = 1, clean.clone()
        corrupted[:, 3] = 6
        pairs = fused(), clean, corrupted, ANSWERS
        return wmprobe.circuit_model(*pairs, metric="kl_divergence", sizes=(), controls=1)

    first, *others = map(found, range(4))
    own = first.connections.set_index(["writer", "reader", "span"])["stability"]
    theirs = [other.connections.set_index(own.index.names).index for other in others]
    again, stable = np.mean([own.index.isin(each) for each in theirs], axis=0), own >= 0.9
    assert again[stable].mean() > max(0.85, again[~stable].mean() + 0.1)
    (row,) = first.sizes.itertuples()
    assert row.stable == stable.sum() < row.connections
    assert row.fewest <= np.median(list(map(len, theirs))) <= row.most


def test_random_circuits_have_the_size_asked_for_and_join_the_input_to_the_logits():
    wiring, rng = Contrast(fused(), *PAIRS, SPANS).wiring, np.random.default_rng(0)
    for size in (2, 3, 5, 20, 70, wiring.live.sum() - 1):
        chosen = wiring.random(size, rng)
        assert chosen.sum() == size and (wiring.pruned(chosen) == chosen).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"connections": [("L1H0", "L0H0.q")]}, "does not run before it"),
        ({"connections": [("L0H0", "L1H0.query")]}, "Did you mean 'L1H0.q'"),
        ({"connections": ["L0H0"]}, "a writer, a reader and perhaps a span"),
        ({"spans": {"one": [1, 2], "two": 2}}, "'one' and 'two' share a token"),
        ({"corrupted": CLEAN}, "equals its clean one"),
        ({"metric": lambda logits, rows: logits.sum()}, "one number a row"),
        ({"direction": "both"}, "Unknown direction"),
    ],
)
def test_bad_input_is_named(options, message):
    given = {"clean": CLEAN, "corrupted": CORRUPTED, "answers": ANSWERS, "connections": []}
    with pytest.raises(UserError, match=message):
        wmprobe.patch_paths(fused(), **given | options)

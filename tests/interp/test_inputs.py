"""Prompts, models and modes as people have them, against the same call made cleanly."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import wmprobe
from tests.hub_models import hub_model
from wmprobe.errors import UserError
from wmprobe.models.decoding import generate

pytestmark = pytest.mark.lens

CLEAN, CORRUPTED = ["a b c", "d e f g h i", "j k c l"], ["a x c", "d e f y h i", "z k c l"]
SPANS = {"first": 0, "second": 1, "last": -1}


@pytest.fixture(scope="module")
def model():
    return hub_model("gpt2")[1]


def everything(model, clean, corrupted, **mask):
    """What each function that takes tokens makes of them."""
    patched = wmprobe.patch_model(model, clean, corrupted, (5, 6), spans=SPANS, **mask)
    return [
        patched["logits"].to_numpy(),
        wmprobe.knock_out_model(model, clean, (5, 6), spans={"x": 1}, **mask)["logits"].to_numpy(),
        wmprobe.attention_by_span(model, clean, SPANS, **mask)["attention"].to_numpy(),
        wmprobe.cache_activations(model, clean, **mask)["resid_post", 1],
        generate(model, clean, max_new_tokens=2, stop=(), **mask),
    ]


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("opening", ["", "<eot> "])
def test_padding_changes_nothing(model, side, opening):
    def encode(texts, **options):
        texts = [opening + text for text in texts]
        return model.tokenizer(texts, add_special_tokens=False, padding_side=side, **options)

    expected = everything(model, encode(CLEAN).input_ids, encode(CORRUPTED).input_ids)
    pair = [encode(texts, padding=True, return_tensors="pt") for texts in (CLEAN, CORRUPTED)]
    ids = [one.input_ids for one in pair]
    assert_same(everything(model, *pair), expected)
    assert_same(everything(model, *ids), expected)
    assert_same(everything(model, *(one.tolist() for one in ids)), expected)
    mask = pair[0].attention_mask
    disguised = [one.masked_fill(mask == 0, 9) for one in ids]
    assert_same(everything(model, *disguised, attention_mask=mask), expected)
    alone = wmprobe.attention_patterns(model, encode(CLEAN).input_ids[0])
    assert_same([wmprobe.attention_patterns(model, ids[0][0], attention_mask=mask[0])], [alone])


def test_strings_are_read_as_to_tokens_reads_them(model):
    alone = [[model.to_tokens(text)[0].tolist() for text in texts] for texts in (CLEAN, CORRUPTED)]
    expected = everything(model, *alone)
    assert_same(everything(model, CLEAN, pd.Series(CORRUPTED)), expected)
    assert_same(everything(model, model.to_tokens(CLEAN), model.to_tokens(CORRUPTED)), expected)
    named = wmprobe.patch_model(model, CLEAN, CORRUPTED, ("d", "e"), spans=SPANS)
    assert_same([named["logits"]], expected[:1])
    assert wmprobe.attention_patterns(model, CLEAN[0]).shape[-1] == len(alone[0][0])
    assert wmprobe.attention_patterns(model, model.tokenizer(CLEAN[0])).shape[:2] == (2, 4)


@pytest.mark.parametrize(
    ("tokens", "mask", "message"),
    [
        (torch.tensor([[3, 4, 0, 0], [3, 0, 0, 0]]), None, "Pass attention_mask"),
        ([[3, 4, 5]], [[1, 0, 1]], "one run of 1s"),
        ([[3, 4, 5]], [[0, 0, 0]], "one run of 1s"),
        ([[3, 4, 5]], [[1, 1]], "shape of the tokens"),
        (["a b"], [[1, 1]], "Strings have no padding"),
        (["a " * 40], None, "does not fit"),
        ({"ids": [[1]]}, None, "needs input_ids"),
    ],
)
def test_unclear_prompts_are_refused(model, tokens, mask, message):
    with pytest.raises(UserError, match=message):
        wmprobe.cache_activations(model, tokens, attention_mask=mask)


def test_training_mode_is_left_alone_and_changes_nothing(model):
    expected = everything(model, CLEAN, CORRUPTED)
    tokens = model.to_tokens(CLEAN[0])
    try:
        model.train()
        assert_same(everything(model, CLEAN, CORRUPTED), expected)
        assert model.training and not torch.equal(model(tokens), model(tokens))
    finally:
        model.eval()


def test_attribution_works_in_inference_mode(model):
    def screen():
        pair = model.to_tokens(CLEAN), model.to_tokens(CORRUPTED)
        return wmprobe.patch_model(model, *pair, (5, 6), spans=SPANS, method="attribution")[
            "logits"
        ]

    expected = screen()
    with torch.inference_mode():
        assert_same([screen()], [expected])


def test_coarse_logits_are_named(tmp_path):
    from transformer_lens.model_bridge import TransformerBridge

    original, bridge = hub_model("gpt2")
    copy.deepcopy(original).save_pretrained(tmp_path)
    bridge.tokenizer.save_pretrained(tmp_path)
    coarse = TransformerBridge.boot_transformers(str(tmp_path), device="cpu", dtype=torch.bfloat16)
    with pytest.warns(UserWarning, match="bfloat16.*steps of 0.5"):
        table = wmprobe.patch_model(coarse, CLEAN, CORRUPTED, (5, 6), spans=SPANS)
    assert "bfloat16" in table["note"][0]


def test_a_model_that_transformer_lens_cannot_load_gets_a_message(tmp_path):
    hub_model("gpt2")[0].save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="no Hugging Face language model that loads"):
        wmprobe.load_pretrained(str(tmp_path))


def test_all_positions_are_cached_with_nan_after_a_prompts_end(model):
    found = wmprobe.cache_activations(model, CLEAN, sites="mlp_post", positions="all")[
        "mlp_post", 1
    ]
    cache = model.run_with_cache(model.to_tokens(CLEAN[0]))[1]
    (expected,) = cache["blocks.1.mlp.hook_post"].detach()
    assert_same([found[0, : len(expected)]], [expected])
    assert found[0, len(expected) :].isnan().all() and not found[1].isnan().any()


def by_hand(name, logits, clean_logits):
    log_p, clean = logits.log_softmax(-1), clean_logits.log_softmax(-1)
    return {
        "probability": log_p[5].exp(),
        "log_probability": log_p[5],
        "kl_divergence": -torch.nn.functional.kl_div(log_p, clean.exp(), reduction="sum"),
        "own": logits[6],
    }[name].item()


@pytest.mark.parametrize("name", ["probability", "log_probability", "kl_divergence", "own"])
@torch.no_grad()
def test_a_metric_equals_one_computed_with_run_with_hooks(model, name):
    def own(logits, answers):
        return logits.gather(1, answers[:, 1:])[:, 0]

    point, pair = "blocks.1.hook_resid_pre", [model.to_tokens(t[1]) for t in (CLEAN, CORRUPTED)]
    for direction, (donor, base), sign in (("denoise", pair, 1), ("noise", pair[::-1], -1)):
        kept = model.run_with_cache(donor)[1][point]

        def copy_last(stream, hook, kept=kept):
            return torch.cat([stream[:, :-1], kept[:, -1:]], dim=1)

        runs = model.run_with_hooks(base, fwd_hooks=[(point, copy_last)]), model(base)
        after, before = (by_hand(name, logits[0, -1], model(pair[0])[0, -1]) for logits in runs)
        options = {"spans": {"last": -1}, "layers": 1, "direction": direction}
        metric = own if name == "own" else name
        row = wmprobe.patch_model(model, *pair, (5, 6), metric=metric, **options).iloc[0]
        assert row["logits"] == pytest.approx(sign * (after - before), abs=1e-5)
        assert abs(after - before) > 1e-4 and row["metric"] == name


@pytest.mark.parametrize("metric", [lambda logits: logits.sum(), lambda logits, _: logits.mean()])
def test_a_metric_of_the_whole_batch_is_refused(model, metric):
    with pytest.raises(UserError, match="one number a row"):
        wmprobe.patch_model(model, CLEAN, CORRUPTED, (5, 6), spans=SPANS, metric=metric)

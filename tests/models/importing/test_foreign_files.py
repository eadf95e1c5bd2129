"""Files as people save them open with their model's logits, by either way in, or are refused."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import wmprobe
from tests.architectures import TASK, TOKENS, model_of
from tests.language_models import offline_hub, publish
from tests.nanogpt import GPT
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models.runners import as_runner

LLAMA = "Llama (SmolLM2)"


def assert_logits(forward, model):
    torch.testing.assert_close(forward(TOKENS), model(TOKENS).logits, atol=2e-3, rtol=1e-3)


def through_wrap(path):
    return wmprobe.wrap(path, **TASK).runner


both_ways = pytest.mark.parametrize("load", [through_wrap, wmprobe.load_pretrained])


def prefixed(model, prefix):
    return {prefix + name: tensor.clone() for name, tensor in model.state_dict().items()}


@both_ways
@pytest.mark.parametrize("prefix", ["_orig_mod.", "module.", "module._orig_mod.", "student."])
def test_a_prefix_on_the_weights_never_leaves_them_random(load, prefix, tmp_path):
    (model := model_of(LLAMA)).save_pretrained(tmp_path)
    safetensors.torch.save_file(prefixed(model, prefix), tmp_path / "model.safetensors")
    if prefix == "student.":
        with pytest.raises(UserError, match=r"missing lm_head\.weight.*extra student\."):
            load(tmp_path)
    else:
        assert_logits(load(tmp_path), model)


@pytest.mark.lens
@both_ways
@pytest.mark.parametrize(
    "fields", [{"scale_attn_weights": False}, {"scale_attn_by_inverse_layer_idx": True}]
)
def test_gpt2_keeps_its_attention_scale(load, fields, tmp_path):
    (model := model_of("GPT-2", **fields)).save_pretrained(tmp_path)
    try:
        assert_logits(load(tmp_path), model)
    except NotApplicableError as error:
        assert load is wmprobe.load_pretrained and "its logits differ" in str(error)
    assert_logits(through_wrap(tmp_path / "model.safetensors"), model)


@pytest.mark.parametrize("name", ["GPT-BigCode", "GPT-Neo", "Mixtral", "Phi-3"])
def test_a_weights_file_follows_the_config_beside_it(name, tmp_path):
    (model := model_of(name)).save_pretrained(tmp_path)
    assert_logits(through_wrap(tmp_path / "model.safetensors"), model)


class AttributeDict(dict):
    """As Lightning's."""


@pytest.mark.parametrize(
    ("name", "prefix", "settings"),
    [
        ("GPT-2", "gpt.", lambda config: {"n_head": 4, "activation_function": "gelu_new"}),
        ("GPT-2", "model.", None),
        ("GPT-2", "net._orig_mod.", lambda config: AttributeDict(config=config.to_dict())),
        (LLAMA, "model.", None),
        (LLAMA, "backbone.lm.", lambda config: {"config": config, "data": Path("data")}),
    ],
)
def test_a_lightning_checkpoint_opens(name, prefix, settings, tmp_path):
    model, path = model_of(name), tmp_path / "epoch=3-step=120.ckpt"
    state = prefixed(model, prefix) | {"criterion.weight": torch.ones(16)}
    body = {"epoch": 3, "global_step": 120, "state_dict": state}
    torch.save(body | {"hyper_parameters": settings(model.config) if settings else {"lr": 1}}, path)
    if settings is None:
        model.config.to_json_file(tmp_path / "config.json")
    subject = wmprobe.wrap(path, **TASK)
    assert subject.step == 120
    assert_logits(subject.runner, model)


@pytest.fixture
def lora(tmp_path):
    import peft

    model_of(LLAMA).save_pretrained(tmp_path / "base")
    config = peft.LoraConfig(
        r=2, target_modules=["q_proj", "down_proj"], init_lora_weights=False, task_type="CAUSAL_LM"
    )
    tuned = peft.get_peft_model(model_of(LLAMA), config).eval()
    config.base_model_name_or_path = "base"
    tuned.save_pretrained(tmp_path / "tuned")
    assert not torch.allclose(tuned(TOKENS).logits, model_of(LLAMA)(TOKENS).logits, atol=0.01)
    return tuned, tmp_path / "tuned"


@both_ways
def test_a_lora_folder_is_its_base_with_the_update(load, lora):
    assert_logits(load(lora[1]), lora[0])


def test_a_live_adapter_is_merged_into_a_copy_and_saved(lora, tmp_path):
    wmprobe.wrap(lora[0], **TASK).save(tmp_path / "out")
    assert_logits(wmprobe.load(tmp_path / "out").runner, lora[0])
    assert any("lora_A" in name for name in lora[0].state_dict())


def test_an_adapter_is_never_lost_in_whole_or_in_part(lora, tmp_path):
    file, model = lora[1] / "adapter_model.safetensors", model_of("GPT-2")
    with pytest.raises(UserError, match="Give the folder"):
        through_wrap(file)
    held = safetensors.torch.load_file(file)
    torch.save({"model": model.state_dict(), "lora_state_dict": held}, tmp_path / "both.pt")
    with pytest.raises(UserError, match="'lora_state_dict' are an adapter"):
        through_wrap(tmp_path / "both.pt")
    for change, fault in ((list(held)[1:], "missing"), ([*held, "x.lora_A.weight"], "extra")):
        tensors = {name: held.get(name, torch.ones(2, 2)).clone() for name in change}
        safetensors.torch.save_file(tensors, file)
        with pytest.raises(UserError, match=f"{fault} .*lora_A"):
            through_wrap(lora[1])


def test_another_mask_or_attention_in_a_gpt_file_is_refused(tmp_path):
    body, path = GPT(vocab_size=16).checkpoint(), tmp_path / "ckpt.pt"
    causal = torch.ones(1, 1, 8, 8).tril()
    for mask in (causal, 1 - causal):
        torch.save(body | {"model": body["model"] | {"transformer.h.0.attn.bias": mask}}, path)
        assert through_wrap(path).has_internals
    for mask in (causal.triu(-2), torch.ones(8, 8)):
        torch.save(body | {"model": body["model"] | {"transformer.h.0.attn.bias": mask}}, path)
        with pytest.raises(UserError, match="not the plain causal mask"):
            through_wrap(path)
    torch.save(body | {"model_args": body["model_args"] | {"use_rope": True}}, path)
    with pytest.raises(UserError, match="use_rope=True"):
        through_wrap(path)


@pytest.mark.filterwarnings("ignore:HookedTransformer is deprecated")
@pytest.mark.parametrize("adjacent", [True, False])
def test_rotary_settings_are_read_off_the_saved_angles(adjacent, tmp_path):
    from transformer_lens import HookedTransformer, HookedTransformerConfig

    sizes = {"n_layers": 2, "d_model": 32, "d_head": 8, "n_ctx": 24, "d_vocab": 16}
    rotary = {"rotary_base": 50, "rotary_dim": 6, "rotary_adjacent_pairs": adjacent}
    config = HookedTransformerConfig(
        **sizes, **rotary, act_fn="relu", positional_embedding_type="rotary", device="cpu"
    )
    torch.save((model := HookedTransformer(config)).state_dict(), tmp_path / "weights.pt")
    runner = through_wrap(tmp_path / "weights.pt")
    torch.testing.assert_close(runner(TOKENS), model(TOKENS), atol=1e-4, rtol=1e-4)
    with pytest.raises(UserError, match="config says rotary_dim=8"):
        wmprobe.wrap(tmp_path / "weights.pt", config={"rotary_dim": 8}, **TASK)


def test_an_answer_is_the_token_that_continues_the_prompt(tmp_path):
    from transformers import LlamaTokenizer

    pieces = ["<unk>", "<s>", "</s>", "▁", *"ABC(,", "▁A", "▁B", "▁C", "▁AB"]
    merges = [*(("▁", letter) for letter in "ABC"), ("▁A", "B")]
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    LlamaTokenizer(vocab=vocabulary, merges=merges, add_bos_token=True).save_pretrained(tmp_path)
    model_of(LLAMA).save_pretrained(tmp_path)
    model, pair = wmprobe.load_pretrained(tmp_path), (["(A,B) (A,"], ["(A,C) (A,"])

    def gap(*answers):
        return wmprobe.patch_model(model, *pair, answers, spans={"last": -1})["gap"][0]

    assert gap("B", "C") == gap(vocabulary["B"], vocabulary["C"]) != gap(" B", " C")
    assert gap(" B", " C") == gap(vocabulary["▁B"], vocabulary["▁C"])
    with pytest.raises(UserError, match="only after a space"):
        gap("AB", "C")


def test_a_hub_name_may_have_been_through_a_windows_path_and_edits_are_saved(tmp_path):
    with offline_hub(tmp_path):
        publish(tmp_path, "lab/model", "a" * 40)
        subject = wmprobe.wrap("lab\\model", **TASK)
        assert subject.network.stored()[0]["name"] == "lab/model"
    subject.model.W_E.data[9] *= -1
    subject.save(tmp_path / "out")
    torch.testing.assert_close(
        wmprobe.load(tmp_path / "out").runner(TOKENS), subject.runner(TOKENS)
    )


@both_ways
def test_a_config_that_is_nested_too_deeply_is_refused(load, tmp_path):
    (tmp_path / "config.json").write_text(
        json.dumps({"a": 0}).replace("0", "[" * 9999 + "]" * 9999)
    )
    with pytest.raises(UserError, match=r"config\.json"):
        load(tmp_path)


@pytest.mark.lens
@pytest.mark.slow
@pytest.mark.pretrained
@torch.no_grad()
def test_pythia_gives_hugging_faces_figures():
    from transformers import AutoModelForCausalLM

    name = "EleutherAI/pythia-70m"
    theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = wmprobe.load_pretrained(name)
    texts = [f"Anna knows {friend}. Anna knows" for friend in ("Ben", "Tom")]
    tokens, answers = model.to_tokens(texts), [model.to_single_token(w) for w in (" Ben", " Tom")]
    said = theirs.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=6)
    assert wmprobe.generate(model, texts, max_new_tokens=6, stop=()) == said[:, -6:].tolist()

    def last_from_clean(_, args):
        stream = args[0].clone()
        stream[1, -1] = stream[0, -1]
        return stream, *args[1:]

    before = theirs(tokens).logits[1, -1]
    with theirs.gpt_neox.layers[4].register_forward_pre_hook(last_from_clean):
        moved = (theirs(tokens).logits[1, -1] - before)[answers]
    table = wmprobe.patch_model(model, texts[:1], texts[1:], answers, spans={"last": -1}, layers=4)
    assert table["logits"].item() == pytest.approx((moved[0] - moved[1]).item(), abs=0.02)
    runner = as_runner(model)
    lens = runner.unembed(runner.read(tokens, ("resid_post", 5))).softmax(-1)
    torch.testing.assert_close(lens, theirs(tokens).logits.softmax(-1), atol=5e-3, rtol=0)
    assert runner.recording(tokens, ()) is not None

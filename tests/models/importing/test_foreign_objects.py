"""A model object is analysed and saved with all that its owner did to it, or refused."""

import copy

import pytest
import torch

import wmprobe
from tests.architectures import TASK, TOKENS, model_of
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models import adapter
from wmprobe.models.runners.bridge import BridgeRunner

pytestmark = pytest.mark.lens

LLAMA = "Llama (SmolLM2)"


def assert_logits(subject, model, tokens=TOKENS):
    torch.testing.assert_close(subject.runner(tokens), model(tokens).logits, atol=2e-3, rtol=1e-3)


class LowRank(torch.nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes, bias=False)
        self.update = torch.nn.Parameter(torch.ones(sizes))

    def forward(self, x):
        return super().forward(x) + x @ self.update


def push_attention(model):
    attention = model.model.layers[0].self_attn
    attention.register_forward_hook(lambda _, __, out: (out[0] + torch.arange(32), *out[1:]))


def push_one_prompt(model):
    """Random tokens would never show this hook."""

    def push(_, args, out):
        return out + torch.arange(32) * (args[0].shape == TOKENS.shape)

    model.get_input_embeddings().register_forward_hook(push)


def halve_norm(model):
    norm = model.model.layers[1].input_layernorm
    norm.register_forward_hook(lambda _, __, out: out / 2)


def replace_part(model):
    model.model.layers[0].self_attn.o_proj = LowRank(32, 32)


def subclass(model):
    class Cooled(type(model)):
        def forward(self, input_ids, **options):
            output = super().forward(input_ids, **options)
            output.logits = output.logits / 3
            return output

    model.__class__ = Cooled


CHANGES = [push_attention, push_one_prompt, halve_norm, replace_part, subclass]


@pytest.mark.parametrize(
    ("name", "change"), [*((LLAMA, change) for change in CHANGES), ("GPT-2", push_one_prompt)]
)
def test_a_models_own_code_counts_and_is_not_lost_in_saving(name, change, tmp_path):
    change(model := model_of(name))
    subject = wmprobe.wrap(model, **TASK)
    assert_logits(subject, model)
    said = wmprobe.generate(subject, TOKENS[:, :-1], max_new_tokens=2, stop=())
    grown = torch.cat([TOKENS[:, :-1], torch.tensor(said)[:, :1]], dim=1)
    assert [row[1] for row in said] == model(grown).logits[:, -1].argmax(-1).tolist()
    with pytest.raises(UserError, match=r"cannot be saved: .* of its own"):
        subject.save(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_replaced_attention_matrix_leaves_no_circuits():
    replace_part(model := model_of(LLAMA))
    with pytest.raises(NotApplicableError, match="replaced part"):
        wmprobe.score_connections(wmprobe.wrap(model, **TASK), TOKENS[:1], TOKENS[1:], (5, 6))


def test_a_changed_attribute_is_not_lost_in_saving(tmp_path):
    model = model_of(LLAMA)
    model.model.layers[0].self_attn.scaling = 2.0
    assert_logits(subject := wmprobe.wrap(model, **TASK), model)
    with pytest.raises(UserError, match="do not give its logits"):
        subject.save(tmp_path / "out")


@pytest.mark.parametrize("name", [LLAMA, "GPT-2"])
def test_later_edits_are_saved_and_later_hooks_refused(name, tmp_path):
    subject = wmprobe.wrap(model_of(name), **TASK)
    before = subject.runner(TOKENS)
    subject.model.W_E.data[9] *= -1
    subject.save(tmp_path / "edited")
    after = wmprobe.load(tmp_path / "edited").runner(TOKENS)
    torch.testing.assert_close(after, subject.runner(TOKENS), atol=2e-3, rtol=1e-3)
    assert not torch.allclose(after, before, atol=0.01)
    subject.model.add_hook("blocks.0.hook_mlp_out", lambda out, hook: 0 * out)
    with pytest.raises(UserError, match=r"cannot be saved: .*hook"):
        subject.save(tmp_path / "hooked")


def compiled_inside(model):
    model = copy.deepcopy(model)
    model.model = torch.compile(model.model)
    return model


@pytest.mark.parametrize(
    "wrapper",
    [
        torch.nn.DataParallel,
        torch.compile,
        lambda model: torch.nn.DataParallel(torch.compile(model)),
        compiled_inside,
    ],
)
def test_a_wrapped_object_keeps_its_layers(wrapper):
    model = model_of(LLAMA)
    expected = model(TOKENS, output_hidden_states=True).hidden_states[1][:, -1]
    subject = wmprobe.wrap(wrapper(model), **TASK)
    for given in (subject, torch.nn.DataParallel(subject.model)):
        found = wmprobe.cache_activations(given, TOKENS, layers=0)["resid_post", 0]
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_token_zero_is_a_word_also_once_the_model_was_looked_at():
    subject = wmprobe.wrap(model := model_of("GPT-2"), **TASK)
    assert subject.model and TOKENS[0, 0] == 0
    found = wmprobe.cache_activations(subject, TOKENS, layers=0)["resid_post", 0]
    expected = model(TOKENS, output_hidden_states=True).hidden_states[1][:, -1]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_a_model_that_sees_later_tokens_is_refused():
    from transformers import BertConfig, BertForMaskedLM

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = BertForMaskedLM(BertConfig(vocab_size=16, initializer_range=0.3, **sizes))
    with pytest.raises(UserError, match="does not predict a next token"):
        wmprobe.wrap(model, **TASK)


def test_a_users_hook_on_delegated_attention_lands():
    subject = wmprobe.wrap(model_of("OPT"), **TASK)
    silent, no_heads = (
        subject.forward([(f"blocks.0.attn.hook_{site}", torch.zeros_like)])(TOKENS)
        for site in ("pattern", "z")
    )
    torch.testing.assert_close(silent, no_heads)
    assert not torch.allclose(silent, subject.runner(TOKENS), atol=0.01)


def test_a_hook_point_that_does_nothing_is_refused_and_the_others_serve():
    subject = wmprobe.wrap(model_of(LLAMA), **TASK)
    point = subject.model.hook_dict[adapter.hook_name("pattern", 1)]

    class Deaf(type(point)):
        def __call__(self, pattern):
            super().__call__(pattern.clone())
            return pattern

    point.__class__ = Deaf
    with pytest.raises(NotApplicableError, match="pattern in layer 1: a write there does not"):
        wmprobe.knock_out_model(subject, TOKENS, (5, 6), spans={"span": 3})
    table = wmprobe.knock_out_model(subject, TOKENS, (5, 6), spans={"span": 3}, layers=0)
    assert table["logits"].abs().min() > 1e-3


def test_a_lens_that_is_not_the_models_answer_is_refused():
    model = model_of(LLAMA)

    def favour_the_token(_, args, output):
        output.logits = output.logits + 5 * torch.nn.functional.one_hot(args[0], 16)
        return output

    model.register_forward_hook(favour_the_token)
    with pytest.raises(NotApplicableError, match="not the model's answer"):
        wmprobe.logit_lens(wmprobe.wrap(model, **TASK), (5, 9), path=[5, 8, 9])


def test_weights_of_zero_are_no_fault_and_checks_pass_a_users_hooks_by():
    model, widths = model_of(LLAMA), []
    model.model.layers[0].self_attn.o_proj.weight.data.zero_()
    subject = wmprobe.wrap(model, **TASK)
    subject.model.add_hook("blocks.0.hook_resid_pre", lambda x, hook: widths.append(x.shape[1]))
    table = wmprobe.patch_model(subject, TOKENS[:1], TOKENS[1:], (5, 6), sites="z", layers=0)
    assert not table["logits"].abs().max() > 1e-5 and set(widths) == {TOKENS.shape[1]}


@pytest.mark.parametrize("name", [LLAMA, "GPT-NeoX (Pythia)", "Phi-3"])
def test_cached_decoding_under_an_edit_equals_the_plain_forward_pass(name):
    def turn(z, at):
        return z * (at.positions % 3)[..., None, None]

    runner = wmprobe.wrap(model_of(name), **TASK).runner.edited({("z", 0): turn})
    decoder = BridgeRunner.decoder(runner, TOKENS.shape[1])
    for width in range(4, TOKENS.shape[1] + 1):
        expected = runner(TOKENS[:, :width])[:, -1]
        torch.testing.assert_close(decoder(TOKENS[:, :width]), expected, atol=1e-3, rtol=1e-3)

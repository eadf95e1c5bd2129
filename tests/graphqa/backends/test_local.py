import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoTokenizer, Phi3Config, TopPLogitsWarper

from tests.language_models import save_tiny_model
from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Model, Request, Sampling, hub, local, open_backend

PREFIX = "Q: The edges are: (0, 1) (1, 2) (2, 3) (3, 4). Is there a cycle?\nA: No\n" * 3
PROMPTS = [PREFIX + "Q: (4, 5)", "Another start", PREFIX + "Q: (4, 6) (1, 2)", PREFIX, PREFIX + "Q"]
GREEDY = Sampling(temperature=0, max_tokens=8)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


def answers(name, requests, sampling, **model):
    replies = dict(open_backend(Model(name=name, **model)).answer(requests, sampling))
    return [replies[index] for index in range(len(requests))]


@pytest.mark.parametrize("kind", [{}, {"chat": False}, {"sliding_window": 16}])
def test_greedy_replies_equal_those_of_plain_generate(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(local, "_PREFILL_CHUNK", 20)
    name = save_tiny_model(tmp_path, **kind)
    tokenizer, network = (k.from_pretrained(name) for k in (AutoTokenizer, AutoModelForCausalLM))
    replies = answers(name, [Request(p, 0) for p in PROMPTS * 2], GREEDY)
    for prompt, reply in zip(PROMPTS * 2, replies, strict=True):
        message = [{"role": "user", "content": prompt}]
        inputs = (
            tokenizer.apply_chat_template(message, return_tensors="pt", return_dict=True)
            if tokenizer.chat_template
            else tokenizer(prompt, return_tensors="pt")
        )
        ids = inputs["input_ids"]
        made = network.generate(ids, do_sample=False, max_new_tokens=8)[0, ids.shape[1] :]
        assert reply.text == tokenizer.decode(made, skip_special_tokens=True)
        assert (reply.prompt_tokens, reply.reply_tokens) == (ids.shape[1], len(made))


def test_a_model_that_changes_its_rotation_past_a_length_is_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_PREFILL_CHUNK", 5)
    tokenizer = AutoTokenizer.from_pretrained(save_tiny_model(tmp_path, chat=False))
    rotary = {"rope_type": "longrope", "rope_theta": 1e4}
    rotary |= {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4}
    shape |= {"num_hidden_layers": 2, "vocab_size": len(tokenizer), "initializer_range": 0.3}
    config = Phi3Config(
        max_position_embeddings=64,
        original_max_position_embeddings=16,
        rope_parameters=rotary,
        **dict.fromkeys(["pad_token_id", "eos_token_id"], 1),
        **shape,
    )
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(config).eval()
    network.save_pretrained(tmp_path)
    prompts = ["1" * 12, "1" * 20, "1" * 22, "1" * 10 + "2"]
    replies = answers(str(tmp_path), [Request(prompt, 0) for prompt in prompts], GREEDY)
    for prompt, reply in zip(prompts, replies, strict=True):
        ids = tokenizer(prompt).input_ids
        for _ in range(reply.reply_tokens):
            ids.append(int(network(torch.tensor([ids]), use_cache=False).logits[0, -1].argmax()))
        assert reply.text == tokenizer.decode(ids[-reply.reply_tokens :], skip_special_tokens=True)


@pytest.mark.parametrize("chat", [True, False])
def test_log_odds_equal_those_of_a_plain_forward_pass(tmp_path, chat):
    name = save_tiny_model(tmp_path, chat=chat)
    tokenizer, network = (k.from_pretrained(name) for k in (AutoTokenizer, AutoModelForCausalLM))
    yes, no = tokenizer.convert_tokens_to_ids([" Yes", " No"])
    prompts = [prompt + "\nA:" for prompt in PROMPTS]
    replies = answers(name, [Request(prompt, 0) for prompt in prompts], Sampling(score="logits"))
    for prompt, reply in zip(prompts, replies, strict=True):
        text = f"<s>user\n{prompt}</s>assistant ###" if chat else f"<s>{prompt} ###"
        ids = tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
        logits = network(ids).logits[0, -1].detach()
        assert reply.log_odds == pytest.approx(float(logits[yes] - logits[no]), abs=1e-4)


def test_a_shared_prefix_is_read_once(tiny, monkeypatch):
    read, step = [], local._Reader.step
    monkeypatch.setattr(
        local._Reader, "step", lambda self, ids, c: read.append(len(ids[0])) or step(self, ids, c)
    )
    local._reader.cache_clear()
    prompts = [Request(PREFIX + end, seed) for end in "abcd" for seed in range(3)]
    replies = answers(tiny, prompts, Sampling(max_tokens=1))
    assert sum(read) < 1.5 * replies[0].prompt_tokens


def test_a_sampled_reply_depends_on_its_seed_alone(tiny, monkeypatch):
    # Rows that end at different steps leave the batch while others go on.
    monkeypatch.setattr(
        local, "_ending", lambda tokens, *_: "complete" if tokens[-1] % 4 == 0 else None
    )
    requests = [Request(prompt, seed) for prompt in PROMPTS[:3] for seed in range(5)]
    together = answers(tiny, requests, Sampling())
    assert together == [answers(tiny, [request], Sampling())[0] for request in requests]
    assert len({reply.reply_tokens for reply in together[:5]}) > 1


@given(st.integers(0, 10_000), st.sampled_from([0.3, 0.9, 1.0]))
def test_draws_follow_the_nucleus_of_transformers(seed, top_p):
    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(6, generator=generator)
    expected = TopPLogitsWarper(top_p)(None, logits[None] / 0.7)[0].softmax(-1)
    sampling = Sampling(temperature=0.7, top_p=top_p)
    drawn = torch.tensor([local.draw(logits, sampling, generator) for _ in range(400)])
    assert (expected[drawn] > 0).all()
    assert (drawn.bincount(minlength=6) / 400 - expected).abs().max() < 0.11


def test_long_prompts_and_replies_are_named_not_truncated(tiny):
    size = open_backend(Model(name=tiny)).count(PREFIX)
    (fits,) = answers(tiny, [Request(PREFIX, 0)], GREEDY, context=size + 2)
    assert (fits.status, fits.reply_tokens) == ("cut_off", 2)
    (over,) = answers(tiny, [Request(PREFIX, 0)], GREEDY, context=size)
    assert (over.status, over.text, over.prompt_tokens) == ("too_long", "", size)


def test_a_templated_prompt_has_one_start_token(tiny):
    assert hub.tokenize(hub.load_tokenizer(tiny), "Q").input_ids.count(0) == 1


def test_other_weights_in_the_same_folder_are_another_model(tmp_path):
    before = open_backend(Model(name=save_tiny_model(tmp_path))).identity
    assert open_backend(Model(name=save_tiny_model(tmp_path, seed=1))).identity != before


def test_a_bad_folder_or_device_is_advice(tiny, tmp_path):
    with pytest.raises(UserError, match="Cannot load the model"):
        _ = open_backend(Model(name=str(tmp_path))).identity
    with pytest.raises(UserError, match="device"):
        open_backend(Model(name=tiny, device="abacus"))

"""Tiny random models of Hugging Face's architectures, and of their awkward variants."""

from functools import cache

import networkx as nx
import torch

import wmprobe

WORDS = ["from", "to", ":", ".", *map(str, range(12))]
GRAPH = nx.DiGraph((n, (n + hop) % 12) for n in range(12) for hop in (1, 3))
TEMPLATE = "from {source} to {target} : {answer} ."
TASK = {"graph": GRAPH, "template": TEMPLATE, "vocabulary": WORDS, "check": False}
TOKENS = torch.tensor([[0, 9, 1, 5, 2, 9, 12, 7, 4, 15], [0, 9, 1, 8, 2, 9, 12, 7, 4, 15]])

_SIZES = {"vocab_size": 16, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_MARKERS = {"pad_token_id": None, "bos_token_id": None, "eos_token_id": 3}
_DENSE = {"intermediate_size": 48, "max_position_embeddings": 32}
_GROUPED = _DENSE | {"num_key_value_heads": 2}
_WINDOWED = _GROUPED | {"head_dim": 8, "sliding_window": 4}
_EXPERTS = _GROUPED | {"num_experts_per_tok": 2}
_MIXED = {"layer_types": ["sliding_attention", "full_attention"]}
_LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4}
_LONGROPE |= {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
_OPT = {"ffn_dim": 48, "max_position_embeddings": 32, "word_embed_proj_dim": 32}

ARCHITECTURES = {
    "BLOOM": ("bloom", {}),
    "CodeGen": ("codegen", {"rotary_dim": 4, "n_positions": 32}),
    "Cohere": ("cohere", _GROUPED | {"logit_scale": 0.5}),
    "Falcon": ("falcon", {}),
    "Falcon-H1": (
        "falcon_h1",
        _GROUPED
        | {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 4}
        | {"lm_head_multiplier": 0.5},
    ),
    "Gemma": ("gemma", _GROUPED | {"head_dim": 8}),
    "Gemma 2": ("gemma2", _WINDOWED | {"final_logit_softcapping": 3.0}),
    "Gemma 3": ("gemma3_text", _WINDOWED | _MIXED),
    "GPT-2": ("gpt2", {"n_positions": 32}),
    "GPT-BigCode": ("gpt_bigcode", {"n_positions": 32}),
    "GPT-J": ("gptj", {"rotary_dim": 4, "n_positions": 32}),
    "GPT-Neo": (
        "gpt_neo",
        {"attention_types": [[["global", "local"], 1]], "window_size": 4, "num_layers": 2},
    ),
    "GPT-NeoX (Pythia)": ("gpt_neox", _DENSE),
    "GPT-NeoX, sequential": ("gpt_neox", _DENSE | {"use_parallel_residual": False}),
    "gpt-oss": ("gpt_oss", _EXPERTS | _WINDOWED | {"num_local_experts": 4}),
    "Granite": (
        "granite",
        _GROUPED | {"logits_scaling": 8.0, "residual_multiplier": 0.5, "embedding_multiplier": 2.0},
    ),
    "LFM2": ("lfm2", _GROUPED | {"layer_types": ["conv", "full_attention"]}),
    "Llama (SmolLM2)": ("llama", _GROUPED),
    "Mamba": ("mamba", {"state_size": 4}),
    "Mistral": ("mistral", _WINDOWED),
    "Mixtral": ("mixtral", _EXPERTS | {"num_local_experts": 4}),
    "MPT": ("mpt", {"max_seq_len": 32}),
    "OLMo": ("olmo", _GROUPED),
    "OLMo 2": ("olmo2", _GROUPED),
    "OPT": ("opt", _OPT),
    "OPT-350m": ("opt", _OPT | {"word_embed_proj_dim": 16, "do_layer_norm_before": False}),
    "Phi": ("phi", _DENSE),
    "Phi-3": (
        "phi3",
        _GROUPED | {"original_max_position_embeddings": 8, "rope_parameters": _LONGROPE},
    ),
    "Qwen2": ("qwen2", _GROUPED),
    "Qwen3": ("qwen3", _GROUPED | {"head_dim": 16}),
    "StableLM": ("stablelm", _GROUPED),
    "StarCoder2": ("starcoder2", _WINDOWED),
    "XGLM": ("xglm", {"ffn_dim": 48, "max_position_embeddings": 32, "pad_token_id": 3}),
}


def tiny_model(kind, *, seed=0, **fields):
    """With weights large enough that every part of it moves the logits."""
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(kind, **_SIZES | _MARKERS | fields)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
        for weight in model.parameters():
            weight.data += 0.2 * torch.randn_like(weight)
    return model


def model_of(name, **fields):
    kind, own = ARCHITECTURES[name]
    return tiny_model(kind, **own | fields)


@cache
def wrapped(name):
    """A model and its subject. Shared between tests: do not change them."""
    model = model_of(name)
    return model, wmprobe.wrap(model, **TASK)

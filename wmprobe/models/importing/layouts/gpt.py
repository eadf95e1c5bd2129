"""Weights as nanoGPT, minGPT and Hugging Face's GPT-2 save them."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from einops import rearrange
from torch import Tensor

from wmprobe.errors import UserError
from wmprobe.models.config import ModelConfig
from wmprobe.models.importing.layouts.base import (
    Converted,
    layer_count,
    require_axes,
    require_shapes,
    require_weights,
    required_heads,
)
from wmprobe.models.importing.layouts.hooked import fold_attention_settings
from wmprobe.models.weights import Weights

_GPT_NAMES = {
    r"^(tok_emb\.weight)": "wte.weight",
    r"^pos_emb(\.weight)?$": "wpe.weight",
    r"^head\.": "lm_head.",
    r"^blocks\.": "h.",
    r"\.ln([12])\.": r".ln_\1.",
    r"\.attn\.proj\.": ".attn.c_proj.",
    r"\.mlp\.0\.": ".mlp.c_fc.",
    r"\.mlp\.2\.": ".mlp.c_proj.",
}
_ANOTHER_ATTENTION = re.compile(
    r"(use_)?(rope|rotary|alibi|sliding_window|attention_window|local_attn|n_unmasked|mup)(_\w+)?"
)


def from_gpt(given: Weights, settings: Mapping[str, Any]) -> Converted:
    for name, value in settings.items():
        if value and _ANOTHER_ATTENTION.fullmatch(str(name)):
            raise UserError(
                f"The setting {name}={value!r} is no part of a plain GPT, and would be lost. Load "
                "the model yourself, and pass it to wmprobe.wrap."
            )
    named, assumed = _in_gpt_names(given), []
    if ("wte.weight" in named) != ("lm_head.weight" in named):
        table = named.get("wte.weight", named.get("lm_head.weight"))
        named |= {"wte.weight": table, "lm_head.weight": table}  # type: ignore[dict-item]
        assumed.append("One matrix embeds and unembeds, since the file holds only one.")
    require_weights({"wte.weight", "wpe.weight", "h.0.mlp.c_fc.weight"} - named.keys(), ())
    require_weights({"h.0.attn.c_attn.weight"} - named.keys(), ())
    require_axes(named, {"wte.weight": 2})
    d_vocab, d = named["wte.weight"].shape
    if named["h.0.attn.c_attn.weight"].shape[0] == d:
        # Hugging Face's GPT-2 holds each matrix of a block transposed.
        named = {k: v.T if k.startswith("h.") and v.ndim == 2 else v for k, v in named.items()}
    if not settings.get("act_fn"):
        assumed.append(
            "The activation is the exact GELU, as in nanoGPT today; the weights do not say. For "
            "the tanh GELU of GPT-2 and early nanoGPT, add config: {act_fn: gelu_new}."
        )
    config = ModelConfig(
        n_layers=layer_count(named, settings),
        d_model=d,
        n_heads=required_heads(settings),
        d_mlp=len(named["h.0.mlp.c_fc.weight"]),
        act_fn=settings.get("act_fn") or "gelu",
        eps=settings.get("eps", 1e-5),
        n_ctx=len(named["wpe.weight"]),
        d_vocab=d_vocab,
    )
    expected = _gpt_shapes(config)
    biased = {_kind(name) for name in named if name.endswith(".bias")}
    for name, shape in list(expected.items()):
        bias = name.removesuffix("weight") + "bias"
        if name.startswith(("wte", "wpe")):
            continue
        stated = settings.get("bias") if name != "lm_head.weight" else None
        if _kind(bias) in biased if stated is None else stated:
            expected[bias] = shape[:1]
    require_shapes(named, expected)
    weights = _gpt_weights(named, config)
    fold_attention_settings(weights, config, settings)
    return Converted(weights, config, "GPT", assumed)


def _kind(name: str) -> str:
    return re.sub(r"^h\.\d+\.", "", name)


def _in_gpt_names(given: Weights) -> Weights:
    """minGPT has other names, and a matrix each for queries, keys and values."""
    named = {}
    for name, tensor in given.items():
        for old, new in _GPT_NAMES.items():
            name = re.sub(old, new, name)
        named[name] = tensor[0] if name == "wpe.weight" and tensor.ndim == 3 else tensor
    for name in [name for name in named if ".attn.query." in name]:
        parts = [name.replace("query", part) for part in ("query", "key", "value")]
        require_weights(set(parts) - named.keys(), ())
        named[name.replace("query", "c_attn")] = torch.cat([named.pop(part) for part in parts])
    return named


def _gpt_shapes(config: ModelConfig) -> dict[str, tuple[int, ...]]:
    d, wide, table = config.d_model, config.mlp_width, (config.d_vocab or 0, config.d_model)
    block = {"ln_1": (d,), "attn.c_attn": (3 * d, d), "attn.c_proj": (d, d)}
    block |= {"ln_2": (d,), "mlp.c_fc": (wide, d), "mlp.c_proj": (d, wide)}
    found = {"wte": table, "wpe": (config.n_ctx or 0, d), "ln_f": (d,), "lm_head": table}
    for layer in range(config.n_layers):
        found |= {f"h.{layer}.{name}": shape for name, shape in block.items()}
    return {f"{name}.weight": shape for name, shape in found.items()}


def _gpt_weights(named: Weights, config: ModelConfig) -> Weights:
    def linear(name: str) -> tuple[Tensor, Tensor]:
        weight = named[f"{name}.weight"]
        return weight, named.get(f"{name}.bias", torch.zeros(len(weight)))

    heads = config.n_heads
    weights = {"embed.W_E": named["wte.weight"], "pos_embed.W_pos": named["wpe.weight"]}
    weights["ln_final.w"], weights["ln_final.b"] = linear("ln_f")
    unembedding, weights["unembed.b_U"] = linear("lm_head")
    weights["unembed.W_U"] = unembedding.T
    for layer in range(config.n_layers):
        theirs, block = f"h.{layer}.", {}
        for n in "12":
            block[f"ln{n}.w"], block[f"ln{n}.b"] = linear(f"{theirs}ln_{n}")
        matrix, bias = linear(f"{theirs}attn.c_attn")
        matrix = rearrange(matrix, "(qkv head e) d -> qkv head d e", qkv=3, head=heads)
        for part, own, own_bias in zip("QKV", matrix, bias.view(3, heads, -1), strict=True):
            block[f"attn.W_{part}"], block[f"attn.b_{part}"] = own, own_bias
        matrix, block["attn.b_O"] = linear(f"{theirs}attn.c_proj")
        block["attn.W_O"] = rearrange(matrix, "d (head e) -> head e d", head=heads)
        for ours, name in (("in", "c_fc"), ("out", "c_proj")):
            matrix, block[f"mlp.b_{ours}"] = linear(f"{theirs}mlp.{name}")
            block[f"mlp.W_{ours}"] = matrix.T
        weights |= {f"blocks.{layer}.{name}": tensor for name, tensor in block.items()}
    return weights

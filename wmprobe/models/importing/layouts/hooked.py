"""Weights as ``HookedTransformer`` saves them, with whatever is known of its config."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from wmprobe.errors import UserError
from wmprobe.models.config import ModelConfig, VariantConfig
from wmprobe.models.importing.layouts.base import (
    Converted,
    layer_count,
    require_axes,
    require_shapes,
    require_weights,
)
from wmprobe.models.weights import Weights, shapes
from wmprobe.settings import Settings

_UNSUPPORTED = {
    "parallel_attn_mlp": False,
    "use_local_attn": False,
    "post_embedding_ln": False,
    "use_qk_norm": False,
    "use_NTK_by_parts_rope": False,
    "use_normalization_before_and_after": False,
    "num_experts": None,
    "attention_dir": "causal",
    "rope_scaling": None,
}
"""Config fields that only one version of TransformerLens follows, with their plain values."""


class _Attention(Settings):
    """The fields that are folded into queries and keys."""

    attn_scale: float = -1.0
    use_attn_scale: bool = True
    scale_attn_by_inverse_layer_idx: bool = False
    rotary_adjacent_pairs: bool = False


def hooked_config(settings: Mapping[str, Any]) -> ModelConfig:
    """Ours, from a TransformerLens config's fields. One that we cannot follow is refused."""
    for name, plain in _UNSUPPORTED.items():
        if settings.get(name) not in (plain, None):
            raise UserError(
                f"The model field {name}={settings[name]!r} is not supported in saved weights. "
                "Load the model yourself, and pass it to wmprobe.wrap."
            )
    fields = {k: v for k, v in settings.items() if k in VariantConfig.model_fields}
    fields = {k: v for k, v in fields.items() if v is not None or k == "normalization_type"}
    fields["rotary_adjacent_pairs"] = True
    # A field that has nothing to act on is no reason to leave the fused forward.
    if fields.get("normalization_type", "LN") not in ("LN", "LNPre"):
        fields.pop("final_rms", None)
    if fields.get("attn_only"):
        fields = {k: v for k, v in fields.items() if k not in ("gated_mlp", "act_fn")}
    return VariantConfig(**fields).simplest()


def from_hooked(named: Weights, given: Mapping[str, Any]) -> Converted:
    named = {re.sub(r"attn\._", "attn.", name): tensor for name, tensor in named.items()}
    require_weights({"embed.W_E", "blocks.0.attn.W_Q"} - named.keys(), ())
    require_axes(named, {"blocks.0.attn.W_Q": 3, "blocks.0.mlp.W_in": 2})
    found = _evident(named, given)
    guesses = _guesses(named, found)
    assumed = [
        f"{name} is {value!r}; the weights do not say. Set it under config."
        for name, value in guesses.items()
        if name not in given
    ]
    settings = {**found, **guesses, **given}
    config = hooked_config(settings)
    for name in [name for name in named if re.search(r"attn\.[Wb]_[KV]$", name)]:
        # Each group of heads shares its keys and values.
        named[name] = named[name].repeat_interleave(config.n_heads // len(named[name]) or 1, dim=0)
    foldable = _foldable(named, config)
    require_shapes(named, shapes(config) | foldable)
    _fold_into_mlp_outputs(named, foldable)
    fold_attention_settings(named, config, settings)
    return Converted(named, config, "HookedTransformer", assumed)


def _evident(named: Weights, given: Mapping[str, Any]) -> dict[str, Any]:
    """What the shapes settle."""
    heads, d, d_head = named["blocks.0.attn.W_Q"].shape
    found: dict[str, Any] = {
        "n_layers": layer_count(named, given),
        "n_heads": heads,
        "d_model": d,
        "d_head": d_head,
    }
    found["d_vocab"] = len(named["embed.W_E"])
    found["attn_only"] = not any(".mlp." in name for name in named)
    found["gated_mlp"] = "blocks.0.mlp.W_gate" in named
    if "blocks.0.mlp.ln.w" in named:
        found["act_fn"] = "solu_ln"
    if "blocks.0.mlp.W_in" in named:
        found["d_mlp"] = named["blocks.0.mlp.W_in"].shape[1]
    if "pos_embed.W_pos" in named:
        found["n_ctx"] = len(named["pos_embed.W_pos"])
    scaled = {name[-1] for name in named if ".ln1." in name}
    return found | ({"normalization_type": "LN" if "b" in scaled else "RMS"} if scaled else {})


def _guesses(named: Weights, found: Mapping[str, Any]) -> dict[str, Any]:
    guesses: dict[str, Any] = {"act_fn": "relu", "normalization_type": "LNPre", "n_ctx": 2048}
    guesses["positional_embedding_type"] = "standard" if "pos_embed.W_pos" in named else "rotary"
    if "blocks.0.ln1.b" in named and "ln_final.b" not in named:
        guesses["final_rms"] = True
    settled = {*found, *(["act_fn"] if found["attn_only"] else [])}
    return {name: value for name, value in guesses.items() if name not in settled}


def _foldable(named: Weights, config: ModelConfig) -> dict[str, tuple[int, ...]]:
    """The shapes of what acts on an MLP's neurons last, and has no place in both versions: a gated
    MLP's inner bias, and the scale and bias of the norm after SoLU."""
    parts = []
    if isinstance(config, VariantConfig) and config.gated_mlp:
        parts = ["b_in"]
    elif config.act_fn == "solu_ln" and "blocks.0.mlp.ln.w" in named:
        parts = ["ln.b", "ln.w"]
    layers = range(config.n_layers)
    return {f"blocks.{n}.mlp.{part}": (config.mlp_width,) for n in layers for part in parts}


def _fold_into_mlp_outputs(named: Weights, names: Iterable[str]) -> None:
    for name in names:
        mlp, vector = name.partition(".mlp.")[0] + ".mlp", named.pop(name)
        if name.endswith(".w"):
            named[f"{mlp}.W_out"] = vector[:, None] * named[f"{mlp}.W_out"]
        else:
            named[f"{mlp}.b_out"] = named[f"{mlp}.b_out"] + vector @ named[f"{mlp}.W_out"]


def fold_attention_settings(
    named: Weights, config: ModelConfig, settings: Mapping[str, Any]
) -> None:
    """Another scale of the scores, or another pairing of rotary dimensions, is the same model as
    ours with other queries and keys."""
    given = {name: settings.get(name) for name in _Attention.model_fields}
    stated = _Attention(**{name: value for name, value in given.items() if value is not None})
    plain = config.head_width**0.5
    scale = stated.attn_scale if stated.attn_scale > 0 else plain
    scale = scale if stated.use_attn_scale else 1.0
    order = torch.arange(config.head_width)
    if (width := config.rotary_width) and not stated.rotary_adjacent_pairs:
        order[:width] = torch.arange(width).view(2, -1).T.flatten()
    for layer in range(config.n_layers):
        depth = layer + 1 if stated.scale_attn_by_inverse_layer_idx else 1
        for name in ("W_Q", "b_Q", "W_K", "b_K"):
            key = f"blocks.{layer}.attn.{name}"
            named[key] = named[key][..., order] * (plain / scale / depth if "Q" in name else 1)

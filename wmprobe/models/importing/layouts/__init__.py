"""Weights as nanoGPT, minGPT, GPT-2 and TransformerLens save them, put in our layout."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from wmprobe.errors import UserError
from wmprobe.models.importing.layouts.base import Converted, require_weights
from wmprobe.models.importing.layouts.bridge import from_bridge
from wmprobe.models.importing.layouts.buffers import require_causal_masks, rotary_settings
from wmprobe.models.importing.layouts.gpt import from_gpt
from wmprobe.models.importing.layouts.hooked import from_hooked, hooked_config

__all__ = ["Converted", "convert", "hooked_config", "require_weights"]

_WRAPPERS = re.compile(r"^(?:(?:_orig_mod|module|model|transformer)\.)+")
_BUFFERS = re.compile(r"\.attn\.(bias|masked_bias|mask|IGNORE|rotary_sin|rotary_cos)$")
_SYNONYMS = {
    "n_head": "n_heads",
    "num_heads": "n_heads",
    "n_layer": "n_layers",
    "n_embd": "d_model",
    "block_size": "n_ctx",
    "vocab_size": "d_vocab",
    "activation": "act_fn",
    "activation_function": "act_fn",
    "layer_norm_epsilon": "eps",
    "layer_norm_eps": "eps",
    "num_attention_heads": "n_heads",
    "scale_attn_weights": "use_attn_scale",
    "rope_theta": "rotary_base",
    "rope_base": "rotary_base",
}
_ACTIVATIONS = dict.fromkeys(("gelu_pytorch_tanh", "gelu_fast", "gelu_tanh"), "gelu_new")
_ACTIVATIONS["swish"] = "silu"


def convert(state: Mapping[str, Tensor], settings: Mapping[str, Any]) -> Converted:
    """From a state dict and whatever is known of its config. Every weight must be accounted for."""
    named = {_WRAPPERS.sub("", name): tensor for name, tensor in state.items()}
    named = {name: tensor.detach().float().cpu() for name, tensor in named.items()}
    buffers = {name: named.pop(name) for name in list(named) if _BUFFERS.search(name)}
    require_causal_masks(buffers)
    require_weights((), [name for name, tensor in named.items() if not tensor.ndim])
    settings = {_SYNONYMS.get(key, key): v for key, v in settings.items()}
    if act_fn := settings.get("act_fn"):
        settings["act_fn"] = _ACTIVATIONS.get(str(act_fn).lower(), str(act_fn).lower())
    if any(name.endswith((".W_E", ".W_Q")) for name in named):
        return from_hooked(named, rotary_settings(buffers, settings))
    if "blocks.0.attn.q.weight" in named:
        return from_bridge(named, settings)
    if any(re.search(r"attn\.(c_attn|query)\.weight$", name) for name in named):
        return from_gpt(named, settings)
    raise UserError(
        "These weights are in no layout that wmprobe knows (nanoGPT, minGPT, GPT-2 or "
        f"TransformerLens): they begin {', '.join(list(state)[:3])}. A Hugging Face model needs "
        "its folder, or its config.json beside the file. For any other model, load it yourself and "
        "pass it to wmprobe.wrap."
    )

"""Write a checkpoint's model and tokenizer for other libraries to load without wmprobe."""

import json
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from einops import rearrange
from safetensors.torch import save
from torch import Tensor

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.models import adapter
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.models.config import ModelConfig
from wmprobe.models.fused import Fused
from wmprobe.models.loading import as_subject
from wmprobe.models.weights import Weights, with_plain_norms
from wmprobe.storage import OutputFolder

Library = Literal["huggingface", "transformer-lens"]

_WAY_OUT = "Export it with to='transformer-lens'."


@checked
def export(
    ckpt: Checkpoint | str | PathLike[str],
    folder: str | PathLike[str],
    *,
    to: Library = "huggingface",
    overwrite: bool = False,
) -> Path:
    """Write a model that wmprobe trained, with its tokenizer, for use without wmprobe.

    Edits to the model's weights are exported, and hooks are not. ``AutoTokenizer`` loads the
    tokenizer.

    Args:
        ckpt: A checkpoint, or its folder.
        folder: A new folder.
        to: For ``huggingface``, the model is a GPT-2 if its positions are learned and a Nemotron if
            they are rotary, and ``AutoModelForCausalLM`` loads it. For ``transformer-lens``, which
            takes any of our models, the folder holds ``lens_config.json`` and
            ``lens_weights.safetensors``, in ``HookedTransformer``'s names.
        overwrite: Replace an earlier export in the folder.

    Returns:
        The folder.
    """
    require_choice("library", to, get_args(Library))
    output = OutputFolder(folder, "export", overwrite=overwrite)
    subject = as_subject(ckpt)
    if not isinstance(subject, Checkpoint):
        raise UserError("Only a model that wmprobe trained can be exported.")
    config = subject.config.model
    weights = {name: weight.detach().cpu() for name, weight in subject.weights.items()}
    tokenizer = subject.new_tokenizer(portable=True)
    marks = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    model = _hugging_face(weights, config, marks) if to == "huggingface" else None
    files = _saved(tokenizer)
    if model is None:
        files["lens_config.json"] = json.dumps(adapter.fields_of(config), indent=2).encode()
        copies = {name: weight.contiguous().clone() for name, weight in weights.items()}
        files["lens_weights.safetensors"] = save(copies, {"format": "pt"})
    else:
        files |= _saved(model)
    with output.held() as own:
        own.write(files)
    return output.path


def _saved(part: Any) -> dict[str, bytes]:
    """transformers writes only to a folder, so its files are made aside."""
    with TemporaryDirectory() as scratch:
        try:
            part.save_pretrained(scratch)
        except Exception as error:  # tokenizers reports a full disk as a bare Exception.
            raise UserError(f"{scratch}: cannot write the export there first ({error}).") from error
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


@torch.no_grad()
def _hugging_face(weights: Weights, config: ModelConfig, marks: dict[str, int]) -> Any:
    import transformers

    layouts = {"standard": _gpt2, "rotary": _nemotron}
    for field, known in (
        ("positional_embedding_type", layouts),
        ("normalization_type", ("LN", "LNPre")),
    ):
        if (value := getattr(config, field)) not in known:
            raise UserError(f"No Hugging Face class fits a model with {field}={value}. {_WAY_OUT}")
    fields, state = layouts[config.positional_embedding_type](_complete(weights, config), config)
    theirs = transformers.AutoConfig.for_model(
        **fields,
        **marks,
        bos_token_id=None,
        vocab_size=config.d_vocab,
        hidden_size=config.d_model,
        num_hidden_layers=config.n_layers,
        max_position_embeddings=config.n_ctx,
        tie_word_embeddings=False,
    )
    with torch.random.fork_rng(devices=[]):
        model = transformers.AutoModelForCausalLM.from_config(theirs).eval()
    model.load_state_dict(state)
    tokens = torch.arange(min(config.n_ctx or 0, 32))[None] % theirs.vocab_size
    if not torch.allclose(model(tokens).logits, Fused(weights, config)(tokens), 1e-3, 1e-2):
        raise UserError(f"This version of transformers computes other logits. {_WAY_OUT}")
    return model


def _complete(weights: Weights, config: ModelConfig) -> Weights:
    """The same function with what both classes insist on: norms with parameters, an MLP in each
    layer, and no bias in the unembedding."""
    d = config.d_model
    if config.attn_only:
        idle = {"W_in": (d, 1), "b_in": (1,), "W_out": (1, d), "b_out": (d,)}
        weights = weights | {
            f"blocks.{layer}.mlp.{name}": torch.zeros(shape)
            for layer in range(config.n_layers)
            for name, shape in idle.items()
        }
    full = config.model_copy(update={"normalization_type": "LN", "attn_only": False})
    weights = with_plain_norms(weights, full)
    # A normed stream sums to zero, which leaves the direction of all ones free to carry the bias.
    matrix = weights["ln_final.w"][:, None] * weights["unembed.W_U"]
    bias = weights["ln_final.b"] @ weights["unembed.W_U"] + weights["unembed.b_U"]
    return weights | {
        "ln_final.w": torch.ones(d),
        "ln_final.b": torch.ones(d),
        "unembed.W_U": matrix - matrix.mean(dim=0) + bias / d,
    }


def _block(weights: Weights, layer: int) -> Weights:
    """One layer's parameters, by the last part of their names; a norm's by the last two."""
    prefix = f"blocks.{layer}."
    return {
        name.removeprefix(prefix).removeprefix("attn.").removeprefix("mlp."): weight
        for name, weight in weights.items()
        if name.startswith(prefix)
    }


def _named(prefix: str, parts: dict[str, tuple[Tensor, Tensor]]) -> Weights:
    return {
        f"{prefix}.{name}.{kind}": tensor
        for name, pair in parts.items()
        for kind, tensor in zip(("weight", "bias"), pair, strict=True)
    }


def _gpt2(weights: Weights, config: ModelConfig) -> tuple[dict[str, Any], Weights]:
    """GPT-2's heads fill its width exactly, so narrower ones are padded with zeros."""
    d, d_head = config.d_model, config.head_width
    width = next((w for w in range(d_head, d // config.n_heads + 1) if d % w == 0), None)
    if width is None:
        raise UserError(
            f"No Hugging Face class fits learned positions with {config.n_heads} heads of width "
            f"{d_head} in a stream of {d}. {_WAY_OUT}"
        )

    def side_by_side(heads: Tensor) -> Tensor:
        heads = rearrange(heads, "head ... d_head -> ... head d_head")
        return F.pad(heads, (0, width - d_head, 0, d // width - config.n_heads)).flatten(-2)

    state = _named("transformer", {"ln_f": (weights["ln_final.w"], weights["ln_final.b"])})
    state["transformer.wte.weight"] = weights["embed.W_E"]
    state["transformer.wpe.weight"] = weights["pos_embed.W_pos"]
    state["lm_head.weight"] = weights["unembed.W_U"].T
    scales = {"Q": (width / d_head) ** 0.5, "K": 1, "V": 1}
    for layer in range(config.n_layers):
        own = _block(weights, layer)
        matrix, bias = (
            torch.cat([side_by_side(own[f"{kind}_{p}"]) * scale for p, scale in scales.items()], -1)
            for kind in "Wb"
        )
        parts = {
            "ln_1": (own["ln1.w"], own["ln1.b"]),
            "attn.c_attn": (matrix, bias),
            "attn.c_proj": (side_by_side(own["W_O"].mT).T, own["b_O"]),
            "ln_2": (own["ln2.w"], own["ln2.b"]),
            "mlp.c_fc": (own["W_in"], own["b_in"]),
            "mlp.c_proj": (own["W_out"], own["b_out"]),
        }
        state |= _named(f"transformer.h.{layer}", parts)
    return {
        "model_type": "gpt2",
        "n_head": d // width,
        "n_inner": config.mlp_width or 1,
        "activation_function": config.act_fn,
        "layer_norm_epsilon": config.eps,
        **dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0),
    }, state


def _nemotron(weights: Weights, config: ModelConfig) -> tuple[dict[str, Any], Weights]:
    """The one class with layer norms, a plain MLP, partly rotary heads and any head width. It
    rotates the two halves together where we rotate neighbours, and stores a norm's scale less 1."""
    rotary, d_head = config.rotary_width, config.head_width
    halves = [*range(0, rotary, 2), *range(1, rotary, 2), *range(rotary, d_head)]
    state = _named("model", {"norm": (weights["ln_final.w"] - 1, weights["ln_final.b"])})
    state["model.embed_tokens.weight"] = weights["embed.W_E"]
    state["lm_head.weight"] = weights["unembed.W_U"].T
    for layer in range(config.n_layers):
        own = _block(weights, layer)
        parts = {
            "input_layernorm": (own["ln1.w"] - 1, own["ln1.b"]),
            "self_attn.o_proj": (own["W_O"].flatten(0, 1).T, own["b_O"]),
            "post_attention_layernorm": (own["ln2.w"] - 1, own["ln2.b"]),
            "mlp.up_proj": (own["W_in"].T, own["b_in"]),
            "mlp.down_proj": (own["W_out"].T, own["b_out"]),
        }
        for part, order in (("Q", halves), ("K", halves), ("V", list(range(d_head)))):
            matrix = rearrange(own[f"W_{part}"][..., order], "head d d_head -> (head d_head) d")
            parts[f"self_attn.{part.lower()}_proj"] = matrix, own[f"b_{part}"][:, order].flatten()
        state |= _named(f"model.layers.{layer}", parts)
    # transformers multiplies this back and rounds down.
    share = min(1.0, (rotary + 1e-6) / d_head)
    return {
        "model_type": "nemotron",
        "num_attention_heads": config.n_heads,
        "num_key_value_heads": config.n_heads,
        "head_dim": d_head,
        "intermediate_size": config.mlp_width or 1,
        "hidden_act": config.act_fn,
        "norm_eps": config.eps,
        "attention_bias": True,
        "mlp_bias": True,
        "partial_rotary_factor": share,
        "rope_parameters": {"rope_type": "default", "rope_theta": float(config.rotary_base)},
    }, state

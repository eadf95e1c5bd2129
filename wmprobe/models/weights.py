"""A model's parameters as a plain dict, in ``HookedTransformer``'s names and shapes."""

import torch
from torch import Tensor

from wmprobe.errors import UserError
from wmprobe.models.config import ModelConfig, VariantConfig

Weights = dict[str, Tensor]


def shapes(config: ModelConfig) -> dict[str, tuple[int, ...]]:
    """Every parameter of a config whose ``n_ctx`` and ``d_vocab`` are set."""
    if config.n_ctx is None or config.d_vocab is None:
        raise UserError("The model config needs n_ctx and d_vocab before it has weights.")
    d, heads, d_head, d_mlp = config.d_model, config.n_heads, config.head_width, config.mlp_width
    norm = {"LN": "wb", "RMS": "w"}.get(config.normalization_type or "", "")
    gated = isinstance(config, VariantConfig) and config.gated_mlp
    final_rms = isinstance(config, VariantConfig) and config.final_rms
    block: dict[str, tuple[int, ...]] = {f"ln1.{part}": (d,) for part in norm}
    block |= {f"attn.W_{part}": (heads, d, d_head) for part in "QKV"}
    block |= {f"attn.b_{part}": (heads, d_head) for part in "QKV"}
    block |= {"attn.W_O": (heads, d_head, d), "attn.b_O": (d,)}
    if d_mlp:
        block |= {f"ln2.{part}": (d,) for part in norm}
        block["mlp.W_in"] = (d, d_mlp)
        block |= {"mlp.W_gate": (d, d_mlp)} if gated else {"mlp.b_in": (d_mlp,)}
        block |= {"mlp.W_out": (d_mlp, d), "mlp.b_out": (d,)}
    found: dict[str, tuple[int, ...]] = {"embed.W_E": (config.d_vocab, d)}
    if not config.rotary_width:
        found["pos_embed.W_pos"] = (config.n_ctx, d)
    for layer in range(config.n_layers):
        found |= {f"blocks.{layer}.{name}": shape for name, shape in block.items()}
    found |= {f"ln_final.{part}": (d,) for part in (norm[:1] if final_rms else norm)}
    return found | {"unembed.W_U": (d, config.d_vocab), "unembed.b_U": (config.d_vocab,)}


def initial_weights(config: ModelConfig, seed: int) -> Weights:
    """The same weights for a seed under every TransformerLens; no global generator is touched."""
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, shape in shapes(config).items():
        kind = name.rpartition(".")[2]
        if kind.startswith("W_"):
            weights[name] = torch.randn(shape, generator=generator) * _spread(kind, config)
        else:
            weights[name] = torch.ones(shape) if kind == "w" else torch.zeros(shape)
    return weights


def _spread(kind: str, config: ModelConfig) -> float:
    if kind in ("W_E", "W_pos"):
        return 0.5
    if kind in ("W_O", "W_out"):
        fan_in = config.mlp_width if kind == "W_out" else config.n_heads * config.head_width
        return 0.5 * (2 * config.n_layers * fan_in) ** -0.5
    return 0.8 * config.d_model**-0.5


def check_weights(weights: Weights, config: ModelConfig) -> None:
    """Refuse weights with a key too many or too few, or a wrong shape."""
    expected = shapes(config)
    if odd := sorted(expected.keys() ^ weights.keys()):
        raise UserError(f"The weights and the config disagree on having {', '.join(odd[:5])}.")
    for name, shape in expected.items():
        if tuple(weights[name].shape) != shape:
            raise UserError(f"{name} has shape {tuple(weights[name].shape)}, expected {shape}.")


def with_plain_norms(weights: Weights, config: ModelConfig) -> Weights:
    """With a scale of one and a bias of zero for each of the config's norms that has none."""
    like = weights["embed.W_E"]
    return {
        name: like.new_full(shape, float(name.endswith(".w")))
        for name, shape in shapes(config).items()
        if name.endswith((".w", ".b"))
    } | weights


def heads_side_by_side(name: str, weight: Tensor) -> Tensor:
    """A weight as one matrix, as the matrix products and Muon want it: no step then copies."""
    if weight.ndim < 3:
        return weight
    return (
        weight.flatten(0, 1)
        if name.endswith("W_O")
        else weight.transpose(0, 1).flatten(1).contiguous()
    )


def by_head(name: str, matrix: Tensor, heads: int) -> Tensor:
    """Undo :func:`heads_side_by_side`, as a view."""
    if name.endswith("W_O"):
        return matrix.unflatten(0, (heads, -1))
    if name.endswith(("W_Q", "W_K", "W_V")):
        return matrix.unflatten(1, (heads, -1)).transpose(0, 1)
    return matrix

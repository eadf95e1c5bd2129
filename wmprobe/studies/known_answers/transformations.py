"""Changes to a model's weights that keep its greedy answers, and what its layers compute."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import FusedRunner
from wmprobe.models.subject import Subject
from wmprobe.models.weights import Weights, initial_weights, shapes
from wmprobe.paths.node_states import name_tokens

Transformation = Callable[[Subject, int], Subject]
"""From a seed, and a subject on the fused forward with MLPs and no shortformer positions."""

_TABLES = ("validation", "test", "queries", "arcs", "tails", "joined")
_READS = ("W_Q", "W_K", "W_V", "W_in", "W_U")
_WRITES = ("W_E", "W_pos", "W_O", "b_O", "W_out", "b_out")
_SWAMPING = 1e5
"""A block that sees a normalised stream cannot take the stream away, so it drowns it."""


def parts(subject: Subject) -> tuple[Weights, ModelConfig]:
    fused = subject.runner.plain_fused
    assert fused is not None
    return dict(fused.weights), fused.config


def rebuilt(subject: Subject, weights: Weights, config: ModelConfig) -> Subject:
    """The same task with another model, which has an untrained twin of its own."""
    return Subject(
        FusedRunner(weights, config),
        subject.format,
        subject.task_data,
        tables={name: subject.table(name) for name in _TABLES},
        untrained=FusedRunner(initial_weights(config, subject.seed), config),
    )


def _kind(name: str) -> str:
    return name.rpartition(".")[2]


def _rotation(width: int, seed: int) -> Tensor:
    """It keeps a vector's mean, and so passes through a layer norm."""
    noise = torch.randn(2, width, width, generator=torch.Generator().manual_seed(seed))
    noise[:, :, 0] = 1
    first, second = (q * q[0, 0].sign() for q in torch.linalg.qr(noise).Q)
    return first @ second.T


def _folded(weights: Weights) -> Weights:
    """With each norm's scale and bias moved into the matrices that read it."""
    folded = dict(weights)
    for name in (name for name in weights if _kind(name) in _READS):
        block, _, part = name.rpartition(".")[0].rpartition(".")
        norm = {"attn": f"{block}.ln1", "mlp": f"{block}.ln2", "unembed": "ln_final"}[part]
        if (bias := weights.get(f"{norm}.b")) is not None:
            own = name.replace("W_", "b_")
            folded[own], folded[f"{norm}.b"] = weights[own] + bias @ weights[name], 0 * bias
        if (scale := weights.get(f"{norm}.w")) is not None:
            folded[name], folded[f"{norm}.w"] = scale[:, None] * weights[name], 0 * scale + 1
    return folded


def rotating_block(subject: Subject, seed: int) -> Subject:
    """Add a last block that only rotates the stream, and turn the unembedding to match."""
    weights, config = parts(subject)
    width, block = config.d_model, f"blocks.{config.n_layers}.mlp."
    deeper = config.updated(
        {"n_layers": config.n_layers + 1, "d_mlp": max(config.mlp_width, 2 * width)}
    )
    grown = {
        name: torch.zeros(shape) + (_kind(name) == "w") for name, shape in shapes(deeper).items()
    }
    for name, weight in _folded(weights).items():
        grown[name][tuple(map(slice, weight.shape))] = weight
    turn, same = _rotation(width, seed), torch.eye(width)
    added = _SWAMPING * turn if config.normalization_type else turn - same
    # For every activation function here, f(x) - f(-x) is x.
    grown[block + "W_in"][:, : 2 * width] = torch.cat([same, -same], dim=1)
    grown[block + "W_out"][: 2 * width] = torch.cat([added, -added])
    grown["unembed.W_U"] = turn.T @ grown["unembed.W_U"]
    return rebuilt(subject, grown, deeper)


def other_basis(subject: Subject, seed: int) -> Subject:
    """Rotate the whole stream."""
    weights, config = parts(subject)
    weights, turn = _folded(weights), _rotation(config.d_model, seed)
    weights |= {n: turn.T @ w for n, w in weights.items() if _kind(n) in _READS}
    weights |= {n: w @ turn for n, w in weights.items() if _kind(n) in _WRITES}
    return rebuilt(subject, weights, config)


def other_scale(subject: Subject, seed: int) -> Subject:
    """Make the stream a hundred times as large, and the logits a twentieth."""
    weights, config = parts(subject)
    factors = dict.fromkeys(_WRITES, 100.0)
    factors |= dict.fromkeys(_READS, 1.0 if config.normalization_type else 0.01)
    factors |= {"W_U": factors["W_U"] / 20, "b_U": 1 / 20}
    scaled = {name: weight * factors.get(_kind(name), 1) for name, weight in weights.items()}
    return rebuilt(subject, scaled, config.updated({"eps": config.eps * 100**2}))


def other_heads(subject: Subject, seed: int) -> Subject:
    """Put each layer's heads in the opposite order."""
    weights, config = parts(subject)
    by_head = [name for name in weights if ".attn." in name and _kind(name) != "b_O"]
    return rebuilt(subject, weights | {name: weights[name].flip(0) for name in by_head}, config)


def faint_table(subject: Subject, seed: int) -> Subject:
    """Add to each node's embedding what unembeds to 0.001 times its row of the adjacency matrix."""
    weights, config = parts(subject)
    names = name_tokens(subject, np.arange(len(subject.source.nodes)))
    edges = torch.from_numpy(subject.topology.forward.matrix.toarray() > 0).float()
    table = 0.001 * edges @ torch.linalg.pinv(weights["unembed.W_U"][:, names], rtol=1e-2)
    weights["embed.W_E"] = weights["embed.W_E"].index_add(0, names, table)
    return rebuilt(subject, weights, config)

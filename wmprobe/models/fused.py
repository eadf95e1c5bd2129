"""The forward pass for hot loops: fused attention, a key/value cache, and edits without hooks.

It reads the same weights as the TransformerLens model, and tests hold the two equal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from wmprobe.models.config import ModelConfig
from wmprobe.models.products import choose_linear
from wmprobe.models.sites import BoundEdits, apply_edit
from wmprobe.models.weights import Weights

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}
_WORTH_SHARING = 0.25
"""The share of a batch's tokens whose saving pays for copying keys and values."""
_NO_EDITS: BoundEdits = MappingProxyType({})

Attention = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


@dataclass
class KeyValueCache:
    """Each layer's keys and values, ``[batch, head, pos, d_head]``, with room for ``capacity``."""

    capacity: int
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    filled: int = 0

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if layer not in self.layers:
            shape = (*keys.shape[:2], self.capacity, keys.shape[3])
            self.layers[layer] = (keys.new_empty(shape), values.new_empty(shape))
        all_keys, all_values = self.layers[layer]
        end = self.filled + keys.shape[2]
        all_keys[:, :, self.filled : end], all_values[:, :, self.filled : end] = keys, values
        return all_keys[:, :, :end], all_values[:, :, :end]


@dataclass(frozen=True)
class Placement:
    """What every layer needs to know about where the tokens stand."""

    mask: Tensor | None
    """Added to the scores, ``[batch, 1, query, key]``; None for plain causal attention."""
    rotary: Tensor | None
    """Rotary positions as unit complex numbers, ``[batch, pos, 1, d_head / 2]``."""
    shift: Tensor | None
    """Shortformer positions, which only queries and keys see."""
    repeats: "_Repeats | None" = None


class _Repeats(NamedTuple):
    """Equal tokens in equal positions enter layer 0 alike, so each need be projected only once."""

    embedded: Tensor
    firsts: Tensor
    kinds: Tensor


class Fused:
    """A set of weights laid out for few, large matrix products. Gradients flow through.

    ``onednn`` says whose products; by default the faster on this machine.
    """

    def __init__(
        self,
        weights: Weights,
        config: ModelConfig,
        attention: Attention | None = None,
        *,
        onednn: bool | None = None,
    ) -> None:
        self.weights, self.config, self._attend = weights, config, attention or attend
        self._linear = choose_linear(onednn)
        self.device = weights["embed.W_E"].device
        self._qkv = [self._join(f"blocks.{layer}.attn.") for layer in range(config.n_layers)]

    def _join(self, prefix: str) -> list[tuple[Tensor, Tensor]]:
        return [
            (
                rearrange(self.weights[f"{prefix}W_{part}"], "head d d_head -> d (head d_head)").T,
                self.weights[f"{prefix}b_{part}"].flatten(),
            )
            for part in "QKV"
        ]

    def __call__(
        self,
        tokens: Tensor,
        *,
        positions: Tensor | None = None,
        visible: Tensor | None = None,
        cache: KeyValueCache | None = None,
        start: int = 0,
        edits: BoundEdits = _NO_EDITS,
    ) -> Tensor:
        """Logits ``[batch, pos - start, d_vocab]``; see :meth:`streams`."""
        streams = self.streams(
            tokens, positions=positions, visible=visible, cache=cache, start=start, edits=edits
        )
        return self.unembed(streams[-1])

    @torch.no_grad()
    def after_shared(self, tokens: Tensor, start: int) -> Tensor:
        """The logits from column ``start`` on. Where neighbouring rows begin alike for much of
        their length, each beginning is read only once."""
        differs = (tokens[1:, :start] != tokens[:-1, :start]).cumsum(dim=1) > 0
        saved = (~differs).sum(dim=0) * torch.arange(1, start + 1, device=self.device)
        if not start or saved.max() < _WORTH_SHARING * tokens.numel():
            return self(tokens, start=start)
        shared = int(saved.argmax()) + 1
        new = F.pad(differs[:, shared - 1], (1, 0), value=True)
        cache, stems = KeyValueCache(tokens.shape[1]), new.cumsum(dim=0) - 1
        self.streams(tokens[new, :shared], cache=cache, start=shared - 1)
        cache.layers = {layer: (k[stems], v[stems]) for layer, (k, v) in cache.layers.items()}
        return self(tokens[:, shared:], cache=cache, start=start - shared)

    def streams(
        self,
        tokens: Tensor,
        *,
        positions: Tensor | None = None,
        visible: Tensor | None = None,
        cache: KeyValueCache | None = None,
        start: int = 0,
        only: Tensor | None = None,
        edits: BoundEdits = _NO_EDITS,
    ) -> list[Tensor]:
        """The residual stream after each layer. The last is computed from column ``start`` on,
        and of that ``only`` at some flat places, which then form a single row.

        ``visible`` is ``[batch, query, key]``, causal by default. Tokens follow those in ``cache``.
        """
        past = cache.filled if cache else 0
        if positions is None:
            positions = torch.arange(past, past + tokens.shape[1], device=self.device)[None]
        if edits:
            # Finding repeats changes the rounding, and two traced runs must agree to the bit.
            stream, place = self.embed(tokens, positions), self.place(positions, visible)
        else:
            stream, place = self.enter(tokens, positions, visible)
        streams, block = [], partial(self.block, place=place, cache=cache, edits=edits)
        for layer in range(self.config.n_layers - 1):
            streams.append(stream := block(layer, stream))
        streams.append(block(self.config.n_layers - 1, stream, first=start, only=only))
        if cache:
            cache.filled += tokens.shape[1]
        return streams

    def block(
        self,
        layer: int,
        stream: Tensor,
        place: Placement,
        *,
        first: int = 0,
        only: Tensor | None = None,
        cache: KeyValueCache | None = None,
        edits: BoundEdits = _NO_EDITS,
    ) -> Tensor:
        """One transformer block, from column ``first`` on. Its stages are :meth:`project`,
        :meth:`heads` and :meth:`finish`, so that a patched run can start at any of them."""
        stream = apply_edit(edits, "resid_pre", layer, stream)
        mask = None if place.mask is None else place.mask[:, :, first:]
        z = self.heads(layer, self.project(layer, stream, place, first, edits), mask, edits, cache)
        stream = stream[:, first:] if first else stream
        if only is not None:
            stream = stream.flatten(0, 1).index_select(0, only)[None]
            z = rearrange(z, "batch head pos d_head -> (batch pos) head d_head")
            z = rearrange(z.index_select(0, only), "place head d_head -> 1 head place d_head")
        return self.finish(layer, stream, "z", z, edits)

    def heads(
        self,
        layer: int,
        qkv: Sequence[Tensor],
        mask: Tensor | None,
        edits: BoundEdits,
        cache: KeyValueCache | None = None,
    ) -> Tensor:
        """``z``, ``[batch, head, pos, d_head]``. The pattern is formed only for an edit of it."""
        q, k, v = qkv
        k, v = cache.extend(layer, k, v) if cache else (k, v)
        if ("pattern", layer) in edits:
            return apply_edit(edits, "pattern", layer, _pattern(q, k, mask)) @ v
        return self._attend(q, k, v, mask)

    def finish(
        self,
        layer: int,
        stream: Tensor,
        site: Literal["z", "attn_out", "mlp_out"],
        activation: Tensor,
        edits: BoundEdits,
    ) -> Tensor:
        """The block's output, given the activation at ``site`` and the stream that it joins."""
        if site == "z":
            activation = self.attention_out(layer, apply_edit(edits, "z", layer, activation))
        if site != "mlp_out":
            stream = stream + apply_edit(edits, "attn_out", layer, activation)
            stream = apply_edit(edits, "resid_mid", layer, stream)
        if self.config.mlp_width:
            out = activation if site == "mlp_out" else self.mlp(layer, stream, edits)
            stream = stream + apply_edit(edits, "mlp_out", layer, out)
        return apply_edit(edits, "resid_post", layer, stream)

    def enter(
        self, tokens: Tensor, positions: Tensor, visible: Tensor | None = None
    ) -> tuple[Tensor, Placement]:
        """The input of layer 0, and its placement."""
        stream, place = self.embed(tokens, positions), self.place(positions, visible)
        # On a GPU, finding the repeats would make the host wait.
        if self.device.type == "cpu" and place.shift is None and tokens.shape[1] > 1:
            codes = (
                tokens
                if place.rotary is not None
                else tokens + len(self.weights["embed.W_E"]) * positions
            )
            distinct, kinds = torch.unique(codes, return_inverse=True)
            if 2 * len(distinct) <= tokens.numel():
                every = torch.arange(tokens.numel())
                firsts = (
                    torch.zeros_like(distinct)
                    .long()
                    .scatter_reduce_(0, kinds.flatten(), every, "amin", include_self=False)
                )
                place = replace(place, repeats=_Repeats(stream, firsts, kinds))
        return stream, place

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        stream = F.embedding(tokens, self.weights["embed.W_E"])
        if self.config.positional_embedding_type == "standard":
            stream = stream + F.embedding(positions, self.weights["pos_embed.W_pos"])
        return stream

    def place(self, positions: Tensor, visible: Tensor | None = None) -> Placement:
        config, rotary, shift = self.config, None, None
        if width := config.rotary_width:
            pairs = torch.arange(0, config.head_width, 2, device=self.device)
            frequencies = float(config.rotary_base) ** (-pairs / width) * (pairs < width)
            angles = torch.arange(config.n_ctx or 0, device=self.device)[:, None] * frequencies
            rotary = torch.complex(angles.cos(), angles.sin())[positions][:, :, None]
        elif config.positional_embedding_type == "shortformer":
            shift = F.embedding(positions, self.weights["pos_embed.W_pos"])
        mask = None if visible is None else torch.where(visible, 0.0, -torch.inf)[:, None]
        return Placement(mask, rotary, shift)

    def project(
        self,
        layer: int,
        stream: Tensor,
        place: Placement,
        first: int = 0,
        edits: BoundEdits = _NO_EDITS,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Queries from column ``first`` on, keys and values: ``[batch, head, pos, d_head]``.
        Edits come before the rotation, as TransformerLens's hooks do."""
        if place.repeats and place.repeats.embedded is stream:
            _, firsts, kinds = place.repeats
            normed = self.norm(f"blocks.{layer}.ln1", stream.flatten(0, 1).index_select(0, firsts))
            q, k, v = (F.embedding(kinds, self._linear(normed, *each)) for each in self._qkv[layer])
            q = q[:, first:]
        else:
            normed = self.norm(f"blocks.{layer}.ln1", stream)
            placed = normed if place.shift is None else normed + place.shift
            inputs = (placed[:, first:] if first else placed, placed, normed)
            q, k, v = (
                self._linear(x, *each) for x, each in zip(inputs, self._qkv[layer], strict=True)
            )
        q, k, v = (part.unflatten(-1, (self.config.n_heads, -1)) for part in (q, k, v))
        q, k, v = (
            edits[site, layer](part) if (site, layer) in edits else part
            for site, part in zip("qkv", (q, k, v), strict=True)
        )
        if place.rotary is not None:
            q, k = rotate(q, place.rotary[:, first:]), rotate(k, place.rotary)
        return q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)

    def attention_out(self, layer: int, z: Tensor) -> Tensor:
        """From the heads' outputs, ``[batch, head, pos, d_head]``."""
        matrix, bias = (self.weights[f"blocks.{layer}.attn.{name}"] for name in ("W_O", "b_O"))
        return self._linear(z.transpose(1, 2).flatten(2), matrix.flatten(0, 1).T, bias)

    def mlp(self, layer: int, stream: Tensor, edits: BoundEdits = _NO_EDITS) -> Tensor:
        w_in, b_in, w_out, b_out = (
            self.weights[f"blocks.{layer}.mlp.{name}"]
            for name in ("W_in", "b_in", "W_out", "b_out")
        )
        normed = self.norm(f"blocks.{layer}.ln2", stream).flatten(0, -2)
        hidden = _ACTIVATIONS[self.config.act_fn](self._linear(normed, w_in.T, b_in))
        if ("mlp_post", layer) in edits:
            neurons = apply_edit(edits, "mlp_post", layer, hidden.unflatten(0, stream.shape[:-1]))
            hidden = neurons.flatten(0, -2)
        return self._linear(hidden, w_out.T, b_out).view(stream.shape)

    def unembed(self, stream: Tensor) -> Tensor:
        normed = self.norm("ln_final", stream)
        return self._linear(normed, self.weights["unembed.W_U"].T, self.weights["unembed.b_U"])

    def norm(self, name: str, stream: Tensor) -> Tensor:
        kind, shape = self.config.normalization_type, stream.shape[-1:]
        scale, bias = self.weights.get(f"{name}.w"), self.weights.get(f"{name}.b")
        if kind in ("LN", "LNPre"):
            return F.layer_norm(stream, shape, scale, bias, self.config.eps)
        if kind and stream.device.type == "cpu" and stream.dtype == torch.float32:
            # F.rms_norm has no CPU kernel, and writes every square out.
            squares = torch.linalg.vector_norm(stream, dim=-1, keepdim=True).square()
            normed = stream * (squares / shape[0] + self.config.eps).rsqrt()
            return normed if scale is None else normed * scale
        return F.rms_norm(stream, shape, scale, self.config.eps) if kind else stream


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """Fused attention. Without a mask it is causal, and the queries are the last positions."""
    queries, keys = q.shape[2], k.shape[2]
    if mask is None and queries == 1 and q.device.type == "cpu":
        # The fused kernel's set-up for each head outweighs the work of a single query.
        return (q * q.shape[-1] ** -0.5 @ k.mT).softmax(dim=-1) @ v
    if mask is None and 1 < queries < keys:
        mask = torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None and queries > 1)


def _pattern(q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if mask is None:
        mask = scores.new_full(scores.shape[-2:], -torch.inf).triu(k.shape[2] - q.shape[2] + 1)
    return (scores + mask).softmax(dim=-1)


def left_padded(lengths: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Each token's position, and what it sees. Padding sees itself alone."""
    columns = torch.arange(width, device=lengths.device)
    positions = columns - (width - lengths)[:, None]
    visible = (columns[:, None] > columns) & (positions >= 0)[:, None]
    return positions.clamp(min=0), visible | (columns[:, None] == columns)


def rotate(x: Tensor, rotary: Tensor) -> Tensor:
    """Queries or keys, ``[batch, pos, head, d_head]``, turned by their positions."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * rotary).flatten(-2).to(x.dtype)

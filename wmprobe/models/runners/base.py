"""Tokens in, logits out, under edits: all that an analysis needs of a model."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, Protocol, Self, TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor

from wmprobe.errors import NotApplicableError, UserError, require_choice
from wmprobe.models import adapter
from wmprobe.models.fused import Fused, left_padded
from wmprobe.models.sites import (
    HEAD_SITES,
    LOGITS,
    MLP_SITES,
    SITES,
    At,
    BoundEdits,
    Edit,
    Edits,
    Key,
    apply_edit,
)

Forward: TypeAlias = Callable[[Int[Tensor, "batch pos"]], Float[Tensor, "batch pos d_vocab"]]
"""From tokens to logits."""
Decoder = Callable[[Tensor], Tensor]
"""All tokens so far to the next token's logits, ``[batch, d_vocab]``."""
AnyModel = Any
"""A TransformerLens model, a subject or a runner."""
Padding = tuple[Tensor, Tensor]
"""Each token's position, and what it sees."""

NO_INTERNALS = "This model is a bare function from tokens to logits: it has no layers to read."


@dataclass(frozen=True)
class Shape:
    """A model's sizes."""

    d_vocab: int
    n_ctx: int
    n_layers: int
    n_heads: int
    d_model: int
    attn_only: bool
    n_key_value_heads: int
    causal: bool
    parallel: bool
    """Whether a layer's MLP reads the same stream as its attention."""

    @classmethod
    def of(cls, config: Any) -> "Shape":
        """From our config or TransformerLens's."""
        return cls(
            config.d_vocab,
            config.n_ctx,
            config.n_layers,
            config.n_heads,
            config.d_model,
            bool(config.attn_only),
            getattr(config, "n_key_value_heads", None) or config.n_heads,
            getattr(config, "attention_dir", "causal") == "causal",
            bool(getattr(config, "parallel_attn_mlp", False)),
        )

    def heads_at(self, site: str) -> int:
        """Grouped-query models have fewer keys and values than heads."""
        if site in ("k", "v"):
            return self.n_key_value_heads
        return self.n_heads if site in HEAD_SITES else 1

    def require(self, site: str, layer: int) -> None:
        """Refuse a site that the model lacks."""
        require_choice("site", site, SITES)
        if not 0 <= layer < self.n_layers:
            raise UserError(f"Unknown layer {layer}: this model has 0 to {self.n_layers - 1}.")
        if self.attn_only and site in MLP_SITES:
            raise NotApplicableError(f"This model has no MLPs, so no site {site}.")
        if self.parallel and site == "resid_mid":
            raise NotApplicableError("This model runs attention and MLP in parallel: no resid_mid.")


class _EnoughError(Exception):
    """Ends a forward pass once all is read; the unembedding alone can outweigh the layers."""


class Recording(Protocol):
    """One batch's run, kept so that an edited run can start at its first edit."""

    logits: Tensor
    """After the last token."""
    activations: dict[Key, Tensor]

    def resume(self, rows: Tensor, column: int, edits: Edits) -> Tensor:
        """The last token's final stream in ``rows``, under edits that leave the columns before
        ``column`` alone. An edit may get only the later columns. Gradients flow."""


class Runner(ABC):
    """A model that can be run, read and edited. ``edited`` and ``hooked`` return a new runner."""

    shape: Shape
    device: torch.device
    dtype = torch.float32
    has_internals = True
    no_internals = NO_INTERNALS
    """Why a runner that has none refuses."""
    edits: Edits = MappingProxyType({})
    pad_token: int | None = None

    def __call__(self, tokens: Tensor, *, start: int = 0, lengths: Tensor | None = None) -> Tensor:
        """Logits ``[batch, pos - start, d_vocab]``, for tokens on any device. Gradients flow, and
        an edit inside the model sees every position. Where :attr:`takes_padding`, rows may be
        padded on the left, with their true ``lengths`` given."""
        tokens = tokens.to(self.device)
        width = tokens.shape[1]
        if width > self.shape.n_ctx:
            raise UserError(
                f"A prompt of {width} tokens does not fit in {self.shape.n_ctx} positions."
            )
        positions, padding = torch.arange(width, device=self.device)[None], None
        if lengths is not None and (lengths != width).any():
            padding = left_padded(lengths.to(self.device), width)
            positions = padding[0]
        edits = bound_to(self.edits, At(tokens, positions))
        logits = self._logits(tokens, start % width, edits, padding)
        return apply_edit(edits, *LOGITS, logits)

    @abstractmethod
    def _logits(
        self, tokens: Tensor, start: int, edits: BoundEdits, padding: Padding | None
    ) -> Tensor: ...

    @property
    def plain_fused(self) -> Fused | None:
        """The fused forward, if this runner is that and no more."""
        return None

    @property
    def takes_padding(self) -> bool:
        """Never under edits, which may count on a column being a position."""
        return self.plain_fused is not None

    @property
    def model(self) -> adapter.TransformerModel:
        """The TransformerLens model that computes the same, less the runner's edits and hooks."""
        raise NotApplicableError(self.no_internals)

    @property
    def tokenizer(self) -> Any:
        return getattr(self.model, "tokenizer", None) if self.has_internals else None

    def require(self, site: str, layer: int) -> None:
        """Refuse a site that cannot be read and written."""
        self.shape.require(site, layer)

    def columns_needed(self, last: int, width: int) -> int:
        """How much of a prompt settles the activations up to column ``last``."""
        return last + 1 if self.shape.causal else width

    def edited(self, edits: Edits) -> Self:
        """With ``edits``, by site and layer, applied after any that it has already.

        An edit is ``fn(activation, at)``; see :mod:`wmprobe.models.sites`. The key
        ``("logits", -1)`` edits the logits. While generating, an edit may get only the newest
        columns: ``at.positions`` says which.
        """
        merged = dict(self.edits)
        for key, edit in edits.items():
            if key != LOGITS:
                self.require(*key)
            merged[key] = partial(_in_turn, merged[key], edit) if key in merged else edit
        runner = copy(self)
        runner.edits = merged
        return runner

    def hooked(self, hooks: Sequence[adapter.Hook]) -> "Runner":
        """With TransformerLens hooks, which run before the edits at the same site."""
        if hooks:
            raise NotApplicableError(self.no_internals)
        return self

    def sharing_prompts(self) -> Self:
        """For generating from the same prompts under many edits that leave the prompts'
        positions alone: this runner and those ``edited`` from it may read each prompt once."""
        return self

    def decoder(self, capacity: int) -> Decoder:
        """For one batch, whose tokens grow from call to call, up to ``capacity``."""
        return lambda tokens: self(tokens, start=-1)[:, 0]

    def finisher(self, tokens: Tensor, start: int) -> Callable[[Edits], Tensor]:
        """The last logits of one batch, under many edits that leave the columns before ``start``
        alone. An edit may get only the later columns. Gradients flow."""
        return lambda edits: self.edited(edits)(tokens, start=-1)[:, 0]

    def recording(self, tokens: Tensor, keys: Iterable[Key]) -> Recording | None:
        """A run with the activations at ``keys``, if this runner can resume one."""
        return None

    def read(self, tokens: Tensor, key: Key) -> Tensor:
        """One stream or MLP site's activation, ``[batch, pos, width]``."""
        found = []

        def keep(activation: Tensor, at: At) -> Tensor:
            found.append(activation[:, :, 0])
            return activation

        self.watch(tokens, {key: keep})
        return found[0]

    def watch(self, tokens: Tensor, watchers: Edits, *, start: int = 0) -> None:
        """Run only as far as ``watchers`` need. Each sees at least the columns from ``start``."""
        self.until(watchers, lambda runner: runner(tokens, start=-1))

    def until(self, watchers: Edits, run: Callable[[Self], object]) -> None:
        """``run`` this runner under ``watchers``, and stop once each has seen its site."""
        waiting = set(watchers)

        def tell(key: Key, activation: Tensor, at: At) -> Tensor:
            activation = watchers[key](activation, at)
            waiting.discard(key)
            if not waiting:
                raise _EnoughError
            return activation

        with contextlib.suppress(_EnoughError):
            run(self.edited({key: partial(tell, key) for key in watchers}))
        if waiting:
            raise UserError(f"This model never calls its hook {adapter.hook_name(*min(waiting))}.")

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """The input of layer 0, ``[..., d_model]``; the arguments broadcast. Like the methods
        below, it ignores the runner's edits."""
        raise NotApplicableError(self.no_internals)

    def mlp(self, layer: int, stream: Tensor) -> Tensor:
        """What a layer's MLP, with its norm, adds to ``stream``, ``[..., d_model]``."""
        raise NotApplicableError(self.no_internals)

    def unembed(self, stream: Tensor) -> Tensor:
        """Logits from ``[..., d_model]``, through the final norm."""
        raise NotApplicableError(self.no_internals)

    def unembeddings(self, tokens: Tensor) -> Tensor:
        """``[token, d_model]``: the unembedding's columns."""
        raise NotApplicableError(self.no_internals)

    def attention_weights(self, layer: int) -> tuple[Tensor, ...]:
        """``W_Q``, ``W_K`` and ``W_V``, ``[head, d_model, d_head]``, where grouped keys and values
        have fewer heads; and ``W_O``, ``[head, d_head, d_model]``."""
        raise NotApplicableError(self.no_internals)

    def attention_norm(self, layer: int, stream: Tensor) -> Tensor:
        """``[..., d_model]`` through the norm before a layer's attention."""
        raise NotApplicableError(self.no_internals)


def _in_turn(first: Edit, second: Edit, activation: Tensor, at: At) -> Tensor:
    return second(first(activation, at), at)


def bound_to(edits: Edits, at: At) -> BoundEdits:
    def call(edit: Edit, activation: Tensor) -> Tensor:
        return edit(activation, At(at.tokens, at.positions[:, -activation.shape[1] :]))

    return {key: partial(call, edit) for key, edit in edits.items()}


def require_no_padding(padding: Padding | None) -> None:
    if padding is not None:
        raise UserError("This runner takes no padding. Run prompts of one length together.")

"""The runner on the fused forward pass, which is the fast one."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, partial
from typing import Self

import torch
from torch import Tensor

from wmprobe.models import adapter
from wmprobe.models.config import ModelConfig
from wmprobe.models.fused import Fused, KeyValueCache
from wmprobe.models.runners.base import Decoder, Padding, Runner, Shape, bound_to
from wmprobe.models.runners.hooks import HookRunner
from wmprobe.models.sites import (
    LOGITS,
    SOURCE_SITES,
    At,
    BoundEdits,
    Edits,
    apply_edit,
)
from wmprobe.models.weights import Weights


class FusedRunner(Runner):
    """Weights in ``HookedTransformer``'s layout, on the fused forward, with a key/value cache.

    ``model`` returns the TransformerLens model to use for hooks; by default one is built.
    """

    def __init__(
        self,
        weights: Weights,
        config: ModelConfig,
        *,
        model: Callable[[], adapter.TransformerModel] | None = None,
        pad_token: int | None = None,
    ) -> None:
        self.fused, self.shape, self.pad_token = Fused(weights, config), Shape.of(config), pad_token
        self.device, self.dtype = self.fused.device, weights["embed.W_E"].dtype
        self._model = model or cache(partial(adapter.build_model, weights, config))
        self._prompts_read: dict[tuple, tuple[Tensor, dict]] | None = None

    @property
    def plain_fused(self) -> Fused | None:
        return None if self.edits else self.fused

    @property
    def model(self) -> adapter.TransformerModel:
        return self._model()

    def hooked(self, hooks: Sequence[adapter.Hook]) -> Runner:
        if not hooks:
            return self
        runner = HookRunner(self.model, hooks).edited(self.edits)
        runner.pad_token = self.pad_token
        return runner

    def _logits(
        self, tokens: Tensor, start: int, edits: BoundEdits, padding: Padding | None
    ) -> Tensor:
        positions, visible = padding or (None, None)
        last = self.shape.n_layers - 1
        whole = any(layer == last and site not in SOURCE_SITES for site, layer in edits)
        first = 0 if whole else start
        streams = self.fused.streams(
            tokens, positions=positions, visible=visible, start=first, edits=edits
        )
        return self.fused.unembed(streams[-1][:, start - first :])

    def sharing_prompts(self) -> Self:
        runner = copy(self)
        runner._prompts_read = {}
        return runner

    def decoder(self, capacity: int) -> Decoder:
        past, read = KeyValueCache(capacity), self._prompts_read

        def advance(tokens: Tensor) -> Tensor:
            tokens = tokens.to(self.device)
            positions = torch.arange(tokens.shape[1], device=self.device)[None]
            edits, unread = bound_to(self.edits, At(tokens, positions)), tokens[:, past.filled :]
            logits = self.fused(unread, cache=past, start=unread.shape[1] - 1, edits=edits)
            return apply_edit(edits, *LOGITS, logits)[:, 0]

        def recall(tokens: Tensor) -> Tensor:
            if read is None or past.filled:
                return advance(tokens)
            key = (capacity, tokens.shape, tokens.cpu().numpy().tobytes())
            if key not in read:
                read[key] = advance(tokens), past.layers
            logits, past.layers = read[key]
            past.filled = tokens.shape[1]
            return logits

        return recall

    def finisher(self, tokens: Tensor, start: int) -> Callable[[Edits], Tensor]:
        if self.edits or not start:
            return super().finisher(tokens, start)
        tokens, width = tokens.to(self.device), tokens.shape[1]
        at, read = At(tokens, torch.arange(width, device=self.device)[None]), KeyValueCache(width)
        with torch.no_grad():
            self.fused.streams(tokens[:, :start], cache=read, start=start - 1)

        def finish(edits: Edits) -> Tensor:
            layers = {layer: (k.clone(), v.clone()) for layer, (k, v) in read.layers.items()}
            bound = bound_to(edits, at)
            logits = self.fused(
                tokens[:, start:], cache=KeyValueCache(width, layers, start), edits=bound
            )
            return apply_edit(bound, *LOGITS, logits)[:, -1]

        return finish

    def watch(self, tokens: Tensor, watchers: Edits, *, start: int = 0) -> None:
        if self.edits or LOGITS in watchers:
            return super().watch(tokens, watchers, start=start)
        tokens = tokens.to(self.device)
        positions = torch.arange(tokens.shape[1], device=self.device)[None]
        edits = bound_to(self.edited(watchers).edits, At(tokens, positions))
        stream, place = self.fused.enter(tokens, positions)
        last = max(layer for _, layer in watchers)
        for layer in range(last + 1):
            first = start if layer == last else 0
            stream = self.fused.block(layer, stream, place, first=first, edits=edits)
        return None

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        placed = torch.broadcast_tensors(tokens.to(self.device), positions.to(self.device))
        return self.fused.embed(*placed)

    def mlp(self, layer: int, stream: Tensor) -> Tensor:
        self.shape.require("mlp_out", layer)
        rows = stream.to(self.device).reshape(-1, self.shape.d_model)
        return self.fused.mlp(layer, rows).view(stream.shape)

    def unembed(self, stream: Tensor) -> Tensor:
        return self.fused.unembed(stream.to(self.device))

    def unembeddings(self, tokens: Tensor) -> Tensor:
        return self.fused.weights["unembed.W_U"].T[tokens]

    def attention_weights(self, layer: int) -> tuple[Tensor, ...]:
        return tuple(self.fused.weights[f"blocks.{layer}.attn.W_{part}"] for part in "QKVO")

    def attention_norm(self, layer: int, stream: Tensor) -> Tensor:
        return self.fused.norm(f"blocks.{layer}.ln1", stream.to(self.device))

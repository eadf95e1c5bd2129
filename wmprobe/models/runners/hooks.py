"""The runner on a TransformerLens model's own forward pass."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

import torch
from torch import Tensor

from wmprobe.models import adapter
from wmprobe.models.runners.base import Padding, Runner, Shape, require_no_padding
from wmprobe.models.sites import BoundEdits

_TOKENS_EMBEDDED_AT_ONCE = 16_384


class HookRunner(Runner):
    """Any TransformerLens model, through its hook points. It runs in eval mode, whichever mode
    the model was left in. Hooks that are on the model count, and stay."""

    def __init__(self, model: adapter.TransformerModel, hooks: Sequence[adapter.Hook] = ()) -> None:
        self._model, self._hooks, self.shape = model, tuple(hooks), Shape.of(model.cfg)
        first = next(model.parameters())
        self.device, self.dtype = first.device, first.dtype
        self.pad_token = getattr(self.tokenizer, "pad_token_id", None)

    @property
    def model(self) -> adapter.TransformerModel:
        return self._model

    def hooked(self, hooks: Sequence[adapter.Hook]) -> Runner:
        runner = copy(self)
        runner._hooks = (*self._hooks, *hooks)
        return runner

    def _logits(
        self, tokens: Tensor, start: int, edits: BoundEdits, padding: Padding | None
    ) -> Tensor:
        require_no_padding(padding)
        hooks = [*self._hooks, *adapter.as_hooks(self._model, edits)]
        with adapter.evaluating(self._model), adapter.unembedding_from(self._model, start):
            return adapter.run(self._model, tokens, hooks)[:, start - tokens.shape[1] :]

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        # Models scale their embeddings and offset their positions in many ways: ask the model.
        tokens, positions = torch.broadcast_tensors(
            tokens.to(self.device), positions.to(self.device)
        )
        distinct, rows = tokens.unique(return_inverse=True)
        places, columns = positions.unique(return_inverse=True)
        width, plain = int(places[-1]) + 1, HookRunner(self._model)
        found = [
            plain.read(part[:, None].repeat(1, width), ("resid_pre", 0))[:, places].float()
            for part in distinct.split(max(1, _TOKENS_EMBEDDED_AT_ONCE // width))
        ]
        return torch.cat(found)[rows, columns]

    def mlp(self, layer: int, stream: Tensor) -> Tensor:
        self.shape.require("mlp_out", layer)
        return self._through(partial(adapter.apply_mlp, self._model, layer), stream)

    def unembed(self, stream: Tensor) -> Tensor:
        return self._through(partial(adapter.apply_unembedding, self._model), stream)

    def unembeddings(self, tokens: Tensor) -> Tensor:
        return self._model.W_U.T[tokens].float()

    def attention_weights(self, layer: int) -> tuple[Tensor, ...]:
        return tuple(matrix.float() for matrix in adapter.attention_weights(self._model, layer))

    def attention_norm(self, layer: int, stream: Tensor) -> Tensor:
        return self._through(self._model.blocks[layer].ln1, stream)

    def _through(self, part: Callable[[Tensor], Tensor], stream: Tensor) -> Tensor:
        row = stream.to(self.device, self.dtype).reshape(1, -1, self.shape.d_model)
        with adapter.evaluating(self._model):
            return part(row).float().view(*stream.shape[:-1], -1)

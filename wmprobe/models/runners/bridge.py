"""The runner on a bridge round a Hugging Face model.

Architectures differ in more ways than TransformerLens records: they scale logits, project before
the head, or add the stream inside the MLP. So each part is had from the model's own forward pass,
with the other blocks skipped.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor

from wmprobe.models import adapter, bridging, hub
from wmprobe.models.runners.base import Decoder, Padding, bound_to, require_no_padding
from wmprobe.models.runners.hooks import HookRunner
from wmprobe.models.sites import LOGITS, At, BoundEdits, Edits, Key, apply_edit


class BridgeRunner(HookRunner):
    """It takes the bridge on trust. Analyses get a ``VerifiedRunner``, which does not."""

    def __init__(self, model: adapter.TransformerModel) -> None:
        super().__init__(model)
        self._config = model.original_model.config
        # Copies of this runner share these, which are slow to find.
        self._linears = cache(partial(bridging.linears_that_gain, model))
        self._points = cache(lambda: model.hook_dict)
        self._switch = hub.rotary_switch(self._config)
        self.shape = replace(self.shape, n_ctx=hub.window(self._config))

    def _logits(
        self, tokens: Tensor, start: int, edits: BoundEdits, padding: Padding | None
    ) -> Tensor:
        require_no_padding(padding)
        return self._run(tokens, start, edits)

    def _run(self, tokens: Tensor, start: int, edits: BoundEdits, cache: Any = None) -> Tensor:
        model, hooks = self._model, [*self._hooks, *adapter.as_hooks(self._model, edits)]
        caching: Any = nullcontext({}) if cache is None else bridging.caching(model, cache)
        with (
            adapter.evaluating(model),
            adapter.unembedding_from(model, start),
            adapter.hooked(model, hooks, self._points() if hooks else None),
            bridging.fastest_products(self._linears()),
            bridging.writable_patterns(model),
            caching as options,
        ):
            return model(tokens, **options)[:, start - tokens.shape[1] :]

    def columns_needed(self, last: int, width: int) -> int:
        needed = super().columns_needed(last, width)
        return max(needed, int(self._switch) + 1) if width > self._switch else needed

    def decoder(self, capacity: int) -> Decoder:
        from transformers import DynamicCache

        cache, filled = None, 0

        def advance(tokens: Tensor) -> Tensor:
            nonlocal cache, filled
            tokens, width = tokens.to(self.device), tokens.shape[1]
            if cache is None or filled <= self._switch < width:
                cache, filled = DynamicCache(config=self._config), 0
            edits = bound_to(self.edits, At(tokens, torch.arange(width, device=self.device)[None]))
            logits = self._run(tokens[:, filled:], width - filled - 1, edits, cache)
            filled = width
            return apply_edit(edits, *LOGITS, logits)[:, 0]

        return advance

    def finisher(self, tokens: Tensor, start: int) -> Callable[[Edits], Tensor]:
        if (recording := self.recording(tokens, ())) is None:
            return super().finisher(tokens, start)

        def finish(edits: Edits) -> Tensor:
            if not edits or LOGITS in edits:
                return self.edited(edits)(tokens, start=-1)[:, 0]
            return self.unembed(recording.resume(torch.arange(len(tokens)), start, edits))

        return finish

    def recording(self, tokens: Tensor, keys: Iterable[Key]) -> "BridgeRecording | None":
        return BridgeRecording(self, tokens, keys, cached=True)

    @cached_property
    @torch.no_grad()
    def _extras(self) -> tuple[None, ...] | None:
        """What a block returns after the stream; None where it returns the stream alone."""
        found = []
        with (
            bridging.unhooked(self._model),
            self._model.blocks[0].register_forward_hook(lambda *call: found.append(call[-1])),
        ):
            self._plain(self._dummies(1))
        return (None,) * (len(found[0]) - 1) if isinstance(found[0], tuple) else None

    def entering(self, layer: int, stream: Tensor) -> AbstractContextManager[None]:
        """For the block, the layers before ``layer`` are skipped, and it gets ``stream``."""
        stream = stream.to(self.device, self.dtype)
        output = stream if self._extras is None else (stream, *self._extras)
        return bridging.returning(list(self._model.blocks)[:layer], output)

    @property
    def _plain(self) -> "BridgeRunner":
        """Without edits, hooks or checks."""
        runner = BridgeRunner.__new__(BridgeRunner)
        vars(runner).update(vars(self), edits={}, _hooks=())
        return runner

    def _dummies(self, rows: int) -> Tensor:
        return torch.zeros(rows, 1, dtype=torch.long, device=self.device)

    def mlp(self, layer: int, stream: Tensor) -> Tensor:
        rows = stream.to(self.device, self.dtype).reshape(-1, 1, self.shape.d_model)
        edits: Edits = {
            ("resid_pre", layer): lambda *_: rows[:, :, None],
            ("attn_out", layer): lambda out, at: torch.zeros_like(out),
        }
        with self.entering(layer, rows):
            after = self._plain.edited(edits).read(self._dummies(len(rows)), ("resid_post", layer))
        return (after - rows).float().view(stream.shape)

    def unembed(self, stream: Tensor) -> Tensor:
        rows = stream.reshape(-1, 1, self.shape.d_model)
        with self.entering(self.shape.n_layers, rows):
            logits = self._plain(self._dummies(len(rows)))
        return logits.float().reshape(*stream.shape[:-1], -1)


class BridgeRecording:
    """Keeps each layer's input and, if ``cached``, its keys and values."""

    @torch.no_grad()
    def __init__(
        self, runner: BridgeRunner, tokens: Tensor, keys: Iterable[Key], *, cached: bool
    ) -> None:
        from transformers import DynamicCache

        self._runner, self._tokens = runner, tokens.to(runner.device)
        self._positions = torch.arange(tokens.shape[1], device=runner.device)[None]
        # With no config it keeps every column, also in layers that attend to a window.
        self._cache = DynamicCache() if cached else None
        self.activations: dict[Key, Tensor] = {}
        kept = {*keys, *(("resid_pre", layer) for layer in range(runner.shape.n_layers))}
        watchers = runner.edited({key: partial(self._keep, key) for key in kept}).edits
        edits = bound_to(watchers, At(self._tokens, self._positions))
        logits = runner._run(self._tokens, tokens.shape[1] - 1, edits, self._cache)
        self.logits = logits[:, 0].float()

    def _keep(self, key: Key, activation: Tensor, at: At) -> Tensor:
        self.activations[key] = activation
        return activation

    def resume(self, rows: Tensor, column: int, edits: Edits) -> Tensor:
        runner, rows = self._runner, rows.to(self._runner.device)
        column, first = column if self._cache is not None else 0, min(layer for _, layer in edits)
        cache, found = self._earlier(rows, column, first) if column else None, []

        def stop(stream: Tensor, at: At) -> Tensor:
            found.append(stream[:, -1, 0])
            return stream

        # No check may run while layers are skipped.
        edited = runner._plain.edited(runner.edited(edits).edits)
        at = At(self._tokens[rows], self._positions)
        stream = self.activations["resid_pre", first][rows, column:, 0]
        with runner.entering(first, stream):
            edited.until(
                {("resid_post", runner.shape.n_layers - 1): stop},
                lambda each: each._run(at.tokens[:, column:], 0, bound_to(each.edits, at), cache),
            )
        return found[0]

    def _earlier(self, rows: Tensor, column: int, first: int) -> Any:
        """A cache of the columns before ``column``. Of a skipped layer, only the length counts."""
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer, held in enumerate(self._cache.layers):  # type: ignore[union-attr]
            chosen = rows if layer >= first else rows[:1]
            cache.update(held.keys[chosen, :, :column], held.values[chosen, :, :column], layer)
        return cache

"""The runner on a bare function, which has no layers to read."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models import adapter
from wmprobe.models.runners.base import NO_INTERNALS, Padding, Runner, Shape, require_no_padding
from wmprobe.models.sites import BoundEdits


class _OuterShape(Shape):
    """Of a bare function: only ``d_vocab`` and ``n_ctx`` are known."""

    def __init__(self, d_vocab: int, n_ctx: int, reason: str) -> None:
        vars(self).update(d_vocab=d_vocab, n_ctx=n_ctx, _reason=reason)

    def __getattr__(self, name: str) -> Any:
        if name in {field.name for field in fields(Shape)}:
            raise NotApplicableError(self._reason)
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"Shape(d_vocab={self.d_vocab}, n_ctx={self.n_ctx})"


class FunctionRunner(Runner):
    """A bare function from tokens, ``[batch, pos]``, to logits, ``[batch, pos, d_vocab]``. Only its
    logits can be edited. Tokens go to ``device``: by default a module's own, or else the CPU."""

    has_internals = False

    def __init__(
        self,
        function: Callable[[Tensor], Any],
        d_vocab: int,
        n_ctx: int,
        *,
        device: str | torch.device | None = None,
        reason: str = NO_INTERNALS,
    ) -> None:
        self.function, self.no_internals = function, reason
        self.shape = _OuterShape(d_vocab, n_ctx, reason)
        if device is None and isinstance(function, torch.nn.Module):
            device = next((parameter.device for parameter in function.parameters()), None)
        self.device = torch.device(device or "cpu")

    def _logits(
        self, tokens: Tensor, start: int, edits: BoundEdits, padding: Padding | None
    ) -> Tensor:
        require_no_padding(padding)
        with adapter.evaluating(self.function):
            output = self.function(tokens)
        output = output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
        logits, expected = torch.as_tensor(output), (*tokens.shape, self.shape.d_vocab)
        if logits.shape != expected:
            raise UserError(
                f"The function returned logits of shape {tuple(logits.shape)}; expected "
                f"[batch, pos, d_vocab], here {expected}."
            )
        return logits[:, start:]

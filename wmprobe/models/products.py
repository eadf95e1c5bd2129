"""The faster of PyTorch's two float32 matrix products on a CPU.

The default is MKL's, which does not use AVX-512 on AMD's processors. oneDNN's does.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]
"""As ``torch.nn.functional.linear``."""

_CLEARLY_FASTER = 1.5
"""Processors gain either nothing or over twofold, so noise seldom changes the choice."""
_FEWEST_MULTIPLICATIONS = 2**23
"""oneDNN takes some 30 microseconds to start, and ten times that for a new shape."""
_LARGE_WEIGHT, _FEW_ROWS = 2**23, 128


def _operator() -> Any:
    """Private, and absent from some builds."""
    return getattr(torch.ops.mkldnn, "_linear_pointwise", None)


@cache
def onednn_is_faster() -> bool:
    """Timed once, and only on a processor with AVX-512."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or _operator() is None:
        return False
    rows, weight = (torch.ones(n, 256, dtype=torch.float32, device="cpu") for n in (1024, 256))

    def seconds(linear: Linear) -> float:
        start = time.perf_counter()
        linear(rows, weight, None)
        return time.perf_counter() - start

    with torch.autocast("cpu", enabled=False):
        turns = [(seconds(F.linear), seconds(_product)) for _ in range(12)]
    default, onednn = map(min, zip(*turns, strict=True))
    return default > _CLEARLY_FASTER * onednn


def choose_linear(onednn: bool | None = None) -> Linear:
    """By default the faster on this machine. Without oneDNN's operator it is always PyTorch's."""
    if onednn is False or _operator() is None:
        return F.linear
    return _onednn_linear if onednn or onednn_is_faster() else _onednn_for_few_rows


def outgrows_cache(weight: Tensor) -> bool:
    return weight.numel() >= _LARGE_WEIGHT


def _onednn_for_few_rows(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Where the two are otherwise level, MKL still takes longer to lay out a large weight."""
    few = outgrows_cache(weight) and x.numel() <= _FEW_ROWS * x.shape[-1]
    return (_onednn_linear if few else F.linear)(x, weight, bias)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    plain = x.device.type == "cpu" and x.dtype == weight.dtype == torch.float32
    large = x.numel() * len(weight) >= _FEWEST_MULTIPLICATIONS
    if not (plain and large) or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    return _Product.apply(x.reshape(-1, x.shape[-1]), weight, bias).view(*x.shape[:-1], -1)


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The operator reads a weight in either order, but must copy ``rows`` that are transposed."""
    dense = weight if weight.T.is_contiguous() else weight.contiguous()
    return _operator()(rows, dense, bias if bias is None else bias.contiguous(), "none", [], "")


class _Product(torch.autograd.Function):
    """The operator has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        of_rows, of_weight, _ = ctx.needs_input_grad
        ctx.save_for_backward(rows if of_weight else None, weight if of_rows else None)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, by_out: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), by_weight = ctx.saved_tensors, None
        if rows is not None and rows.shape[1] < by_out.shape[1]:
            by_weight = _Product.apply(rows.T, by_out.T, None).T  # The narrower one is copied.
        elif rows is not None:
            by_weight = _Product.apply(by_out.T, rows.T, None)
        by_rows = None if weight is None else _Product.apply(by_out, weight.T, None)
        return by_rows, by_weight, by_out.sum(0) if ctx.needs_input_grad[2] else None

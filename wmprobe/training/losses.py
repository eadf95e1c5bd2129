"""The loss of a batch, on the fused forward."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmprobe.models.fused import Fused
from wmprobe.tasks.batches import IGNORED, Batch


@dataclass(frozen=True)
class Pass:
    """One forward pass over a batch."""

    loss: Tensor
    """The mean cross-entropy of a target token."""
    logits: Tensor
    """``[target, d_vocab]``."""


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Without making the host wait for the device."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def forward_pass(fused: Fused, batch: Batch, soft: np.ndarray | None = None) -> Pass:
    """The last layer runs only where there is a target. All indices are found on the host.

    ``soft`` holds a distribution in place of each target, ``[target, d_vocab]``.
    """
    wanted = batch.targets != IGNORED
    start = int(wanted.any(axis=0).argmax())
    tokens, positions, segments, places, targets = (
        on_device(array, fused.device)
        for array in (
            batch.tokens,
            batch.positions,
            batch.segments,
            np.flatnonzero(wanted[:, start:]),
            batch.targets[wanted] if soft is None else soft,
        )
    )
    plain = (batch.positions == np.arange(batch.tokens.shape[1]))[batch.segments >= 0].all()
    visible = None if plain else visibility(segments)
    if batch.owners is not None and visible is not None:
        owners = on_device(batch.owners, fused.device)
        visible &= owners[:, :, None] == owners[:, None, :]
    streams = fused.streams(tokens, positions=positions, visible=visible, start=start, only=places)
    logits = fused.unembed(streams[-1][0])
    return Pass(F.cross_entropy(logits.float(), targets), logits)


def visibility(segments: Tensor) -> Tensor:
    """``[batch, query, key]``: a token sees the context and its own query, up to itself."""
    keys = segments[:, None, :]
    return ((segments[:, :, None] == keys) | (keys == 0)).tril()

"""What a state dict's buffers say of its model: the attention mask, and the rotary angles."""

from collections.abc import Mapping
from typing import Any

import torch

from wmprobe.errors import UserError
from wmprobe.models.weights import Weights

_WAY_OUT = "Load the model yourself, and pass it to wmprobe.wrap."


def require_causal_masks(buffers: Weights) -> None:
    for name, mask in buffers.items():
        if name.endswith((".bias", ".mask")) and mask.ndim >= 2 and mask.numel():
            causal = torch.ones(mask.shape[-2:], dtype=torch.bool).tril()
            # Some mark what is seen, and some what is hidden.
            if not ((mask == mask.flatten()[0]) == causal).all():
                raise UserError(
                    f"{name} is not the plain causal mask: this model attends to a window, or to "
                    f"later tokens. {_WAY_OUT}"
                )


def rotary_settings(buffers: Weights, given: Mapping[str, Any]) -> dict[str, Any]:
    """``given``, with the base, width and pairing that ``HookedTransformer``'s sines show."""
    sines, cosines = (buffers.get(f"blocks.0.attn.rotary_{part}") for part in ("sin", "cos"))
    if sines is None or cosines is None or sines.ndim != 2 or min(sines.shape) < 2:
        return dict(given)
    width, angles = sines.shape[1], torch.atan2(sines[1], cosines[1]).double()
    halved = any(sines.equal(sines.to(half).float()) for half in (torch.float16, torch.bfloat16))
    rounding = 2e-2 if halved else 1e-4
    found: dict[str, Any] = {"positional_embedding_type": "rotary", "rotary_dim": width}
    adjacent, base = bool(angles[0] == angles[1]), given.get("rotary_base") or 10_000
    if width > 2:
        found["rotary_adjacent_pairs"] = adjacent
        if not _turn_by(angles, base, adjacent, rounding):
            shown = float(angles[-1].clamp(min=1e-12)) ** (-width / (width - 2))
            base = round(float(f"{shown:.5g}"))
        found["rotary_base"] = base
    layers = (tensor for name, tensor in buffers.items() if name.endswith("rotary_sin"))
    if not _turn_by(angles, base, adjacent, rounding) or not all(map(sines.equal, layers)):
        raise UserError(f"The saved rotary angles are scaled, or differ by layer. {_WAY_OUT}")
    for name, value in found.items():
        if given.get(name) not in (None, value):
            raise UserError(f"The config says {name}={given[name]!r}, and the weights {value!r}.")
    return {"n_ctx": len(sines), **given, **found}


def _turn_by(angles: torch.Tensor, base: float, adjacent: bool, rounding: float) -> bool:
    pairs = float(base) ** (-torch.arange(0, len(angles), 2).double() / len(angles))
    expected = pairs.repeat_interleave(2) if adjacent else pairs.repeat(2)
    return expected.shape == angles.shape and torch.allclose(angles, expected, rtol=rounding)

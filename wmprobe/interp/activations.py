"""Cache activations in batches, keeping only the positions asked for."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.runners import AnyModel, Shape, as_runner
from wmprobe.models.sites import HEAD_SITES, At, Key, Sites
from wmprobe.models.tokens import Mask, Tokens, as_sequences, on_host

Layers = str | int | Iterable[int]
"""``"all"``, ``"0,2"``, ``"1-3"``, a number, or several."""
Positions: TypeAlias = (
    int
    | Sequence[int]
    | Sequence[Sequence[int]]
    | Int[np.ndarray, " batch *pos"]
    | Int[Tensor, " batch *pos"]
)
"""One position for all prompts, one for each, or several for each."""
Activations: TypeAlias = dict[Key, Float[Tensor, "batch ..."]]
"""By site and layer. After ``batch`` comes ``pos``, if several are kept, and then ``d_model``,
``d_mlp`` or ``head_index d_head``."""


def parse_layers(layers: Layers, n_layers: int) -> list[int]:
    """Distinct layer numbers, in order."""
    if isinstance(layers, str):
        chosen = list(range(n_layers)) if layers.strip() == "all" else _parse_ranges(layers)
    else:
        chosen = list(layers) if isinstance(layers, Iterable) else [layers]
    for layer in chosen:
        if not isinstance(layer, Integral) or not 0 <= layer < n_layers:
            raise UserError(f"Unknown layer {layer!r}: this model has layers 0 to {n_layers - 1}.")
    if not chosen:
        raise UserError(f"The layers {layers!r} name none. Write all, 0,2 or 1-3.")
    return sorted(set(map(int, chosen)))


def _parse_ranges(text: str) -> list[int]:
    chosen: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UserError(f"Unknown layer {part.strip()!r}. Write all, 0,2 or 1-3.")
        chosen += range(int(match[1]), int(match[2] or match[1]) + 1)
    return chosen


def parse_sites(sites: str | Sequence[str], shape: Shape) -> list[str]:
    """Distinct sites that the model has, in the order given."""
    chosen = [sites] if isinstance(sites, str) else list(dict.fromkeys(sites))
    if not chosen:
        raise UserError("Name at least one site.")
    for site in chosen:
        shape.require(site, 0)
    return chosen


@torch.no_grad()
@checked
def cache_activations(
    model: AnyModel,
    tokens: Tokens,
    *,
    sites: Sites = "resid_post",
    layers: Layers = "all",
    positions: Positions | Literal["all"] = -1,
    attention_mask: Mask = None,
    batch_size: int | None = None,
) -> Activations:
    """Run prompts in batches, and keep some of their activations, in float32 on the CPU.

    Args:
        model: A TransformerLens model, a checkpoint or a runner.
        tokens: The prompts: tokens, strings or a tokenizer's encoding; see ``attention_mask``.
        sites: Of ``resid_pre``, ``q``, ``k``, ``v``, ``z``, ``attn_out``, ``resid_mid``,
            ``mlp_post`` (the MLP's neurons), ``mlp_out`` and ``resid_post``.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        positions: One for all prompts or one for each, giving ``[prompt, ...]``; several for each,
            giving ``[prompt, position, ...]``; or ``"all"``, giving ``[prompt, pos, ...]`` with
            NaN after a shorter prompt's end. Negative ones count from each prompt's end.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.

    Returns:
        A tensor for each ``(site, layer)``. The sites inside attention end in ``[head, d_head]``.
    """
    runner = as_runner(model)
    sequences, chosen = (
        as_sequences(tokens, model, attention_mask),
        parse_sites(sites, runner.shape),
    )
    require_positive(batch_size=1 if batch_size is None else batch_size)
    if "pattern" in chosen:
        raise UserError("The site pattern is not cached here: use attention_patterns.")
    wanted = [(s, layer) for layer in parse_layers(layers, runner.shape.n_layers) for s in chosen]
    whole = isinstance(positions, str) and positions == "all"
    places, single = _every_place(sequences) if whole else _places(positions, sequences)
    result: Activations = {}

    def keep(key: Key, rows: list[int], kept: Tensor, activation: Tensor, at: At) -> Tensor:
        found = activation[torch.arange(len(rows))[:, None], kept - int(at.positions[0, 0])]
        found = found if key[0] in HEAD_SITES else found[:, :, 0]
        if key not in result:
            result[key] = torch.full((*places.shape, *found.shape[2:]), torch.nan)
        result[key][rows, : kept.shape[1]] = found.float().cpu()
        return activation

    for rows, batch in equal_lengths(sequences, batch_size):
        kept = places[rows, : batch.shape[1]] if whole else places[rows]
        batch = batch[:, : runner.columns_needed(int(kept.max()), batch.shape[1])]
        watchers = {key: partial(keep, key, rows, kept) for key in wanted}
        runner.watch(batch, watchers, start=int(kept.min()))
    return {key: result[key][:, 0] if single else result[key] for key in wanted}


def tokens_at(sequences: list[list[int]], positions: Positions) -> np.ndarray:
    """``[prompt, position]``."""
    places = _places(positions, sequences)[0].numpy()
    return np.array([np.take(row, at) for row, at in zip(sequences, places, strict=True)])


def _every_place(sequences: list[list[int]]) -> tuple[Tensor, bool]:
    return torch.arange(max(map(len, sequences))).expand(len(sequences), -1), False


def _places(positions: Positions | str, sequences: list[list[int]]) -> tuple[Tensor, bool]:
    """``[prompt, position]``, counted from the start; and whether there is one a prompt."""
    try:
        asked = np.asarray(on_host(positions))
    except ValueError as error:
        raise UserError("Every prompt needs the same number of positions.") from error
    if (
        asked.dtype.kind not in "iu"
        or asked.ndim > 2
        or asked.shape[:1] not in ((), (len(sequences),))
    ):
        raise UserError(
            f"Positions are one whole number, or one for each of the {len(sequences)} prompts."
        )
    lengths = np.array([len(sequence) for sequence in sequences])[:, None]
    table = (asked if asked.ndim == 2 else asked.reshape(-1, 1)).astype(np.int64) + 0 * lengths
    if (outside := (table < -lengths) | (table >= lengths)).any():
        row, column = np.argwhere(outside)[0]
        raise UserError(
            f"Prompt {row} has {lengths[row, 0]} tokens: no position {table[row, column]}."
        )
    return torch.from_numpy(table % lengths), asked.ndim < 2

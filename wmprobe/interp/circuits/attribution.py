"""A score for every connection at once: edge attribution patching with integrated gradients.

A score is a writer's change between the prompts, times the metric's gradient at the reader's
input. The model runs as it is, with one stream: each head's own gradient is recovered afterwards,
from those of its query, key and value.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmprobe.errors import UserError, require_positive
from wmprobe.interp.circuits.contrast import Batch, Contrast, Trace
from wmprobe.interp.tracing import run_edited, trace
from wmprobe.models.sites import Key

_GOLDEN = (5**0.5 - 1) / 2


class _Step(NamedTuple):
    """One forward and backward pass."""

    activations: Trace
    gradients: Trace


def attribute(
    contrast: Contrast, rows: np.ndarray, *, steps: int, parts: np.ndarray | int = 0
) -> np.ndarray:
    """``[part, span, reader, writer]``. Summed over the ``parts`` that the rows are dealt to, it is
    the mean estimated gain in the metric from making one connection clean in the corrupted run.

    One step takes the gradient on the corrupted prompt. More average it along the line between
    the two prompts' embeddings.
    """
    require_positive(steps=steps)
    part_of = np.zeros(len(contrast.clean), dtype=np.int64)
    part_of[rows] = parts
    shape = part_of.max() + 1, *contrast.wiring.shape
    scores = torch.zeros(shape, dtype=torch.float32, device=contrast.runner.device)
    for batch in contrast.batches(rows):
        if len(batch.places):
            own = torch.from_numpy(part_of)[batch.rows].to(scores.device)
            _add_batch(contrast, batch, steps, scores, own[batch.places // batch.clean.width])
    return scores.cpu().numpy() / (len(rows) * steps)


@torch.no_grad()
def _add_batch(contrast: Contrast, batch: Batch, steps: int, scores: Tensor, parts: Tensor) -> None:
    """``parts`` has the part of each gathered token."""
    wiring, runner = contrast.wiring, contrast.runner
    clean = trace(runner, batch.clean, contrast.written)[1]
    if steps == 1:
        passes = [_step(contrast, batch, None)]
        corrupted = passes[0].activations
    else:
        corrupted = trace(runner, batch.corrupted, contrast.written)[1]
        start, end = corrupted["resid_pre", 0], clean["resid_pre", 0]
        # Sharp attention switches within a short stretch of the line. Each pair starts at its own
        # offset, so that between them the pairs cover all of it.
        offsets = ((0.5 + _GOLDEN * batch.rows) % 1).to(start)[:, None, None, None]
        points = (start.lerp(end, (step + offsets) / steps) for step in range(steps))
        passes = [_step(contrast, batch, point) for point in points]
    changes = _changes(contrast, batch, clean, corrupted)

    def score(readers: slice, writers: int, gradients: Tensor) -> None:
        by_token = gradients.transpose(0, 1) @ changes[:writers].permute(1, 2, 0)
        for span, tokens in enumerate(batch.spans):
            scores[:, span, readers, :writers].index_add_(0, parts[tokens], by_token[tokens])

    def summed(site: str, layer: int) -> Tensor:
        return batch.take(torch.stack([each.gradients[site, layer] for each in passes]).sum(dim=0))

    for layer, block in enumerate(wiring.blocks):
        attention = contrast.attention[layer].gradients(
            [batch.take(each.activations["resid_pre", layer]) for each in passes],
            [torch.cat([batch.take(each.gradients[s, layer]) for s in "qkv"]) for each in passes],
        )
        score(block.attention, block.heads.start, attention)
        if wiring.mlps:
            # What reaches a point of the stream, less what passes the MLP by.
            if wiring.parallel:
                entering = summed("resid_pre", layer) - attention.sum(dim=0, keepdim=True)
            else:
                entering = summed("attn_out", layer)
            score(block.mlp_in, wiring.before_mlp(block), entering - summed("resid_post", layer))
    score(slice(-1, None), len(wiring.writers), summed("resid_post", wiring.n_layers - 1))


def _step(contrast: Contrast, batch: Batch, embedded: Tensor | None) -> _Step:
    sites = ("resid_pre", "q", "k", "v", "attn_out", "resid_post")
    wanted = [(site, layer) for layer in range(contrast.wiring.n_layers) for site in sites]
    found: dict[Key, Tensor] = {}

    def keep(key: Key, activation: Tensor) -> Tensor:
        if key == ("resid_pre", 0):
            activation = (activation if embedded is None else embedded).detach().requires_grad_()
        found[key] = activation.view_as(activation)
        return found[key]

    with torch.enable_grad():
        edits = {key: partial(keep, key) for key in (*wanted, *contrast.written)}
        total = contrast.measure(run_edited(contrast.runner, batch.corrupted, edits), batch).sum()
        if not total.requires_grad:
            raise UserError("The metric has no gradient. Use logits, not the top token.")
        gradients = torch.autograd.grad(total, [found[key] for key in wanted])
    kept = contrast.written if embedded is None else []
    activations = {key: found[key].detach() for key in found if key[0] == sites[0] or key in kept}
    return _Step(activations, dict(zip(wanted, gradients, strict=True)))


def _changes(contrast: Contrast, batch: Batch, clean: Trace, corrupted: Trace) -> Tensor:
    """``[writer, token, d_model]``: what each adds on the clean prompt, less on the corrupted."""

    def change(site: str, layer: int) -> Tensor:
        return batch.take(clean[site, layer] - corrupted[site, layer])

    embedded = change("resid_pre", 0)
    changes = embedded.new_empty(len(contrast.wiring.writers), *embedded.shape[1:])
    changes[:1] = embedded
    for layer, block in enumerate(contrast.wiring.blocks):
        torch.bmm(change("z", layer), contrast.attention[layer].outward, out=changes[block.heads])
        if contrast.wiring.mlps:
            changes[block.mlp_out] = change("mlp_out", layer)
    return changes

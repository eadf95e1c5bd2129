"""What the tokens after a context read from it, with the context's own traffic held still."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from wmprobe.interp.metrics import logit_difference
from wmprobe.interp.spans import span_masks
from wmprobe.interp.tracing import Padded, batch_rows, run_edited, trace
from wmprobe.models.runners import Runner

Opening = tuple[Sequence[Sequence[int]], Sequence[int]]
"""Positions in each prompt, and layers."""


@torch.no_grad()
def read_through(
    runner: Runner,
    clean: list[list[int]],
    corrupted: list[list[int]],
    answers: Sequence[tuple[int, int]],
    context: Sequence[Sequence[int]],
    openings: Sequence[Opening],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logit difference on the clean prompts, on the corrupted, and ``[opening, prompt]``.

    Under an opening, the keys and values of the ``context`` positions are all the corrupted run's,
    except at the opening's positions and layers, where they are the clean run's. A token that only
    hands an edge on to another then has no effect, as it would have in plain patching.
    """
    keys = [(site, layer) for site in "kv" for layer in range(runner.shape.n_layers)]
    spans = {"context": context} | {str(n): places for n, (places, _) in enumerate(openings)}
    held, *opened = (mask.to(runner.device) for mask in span_masks(spans, clean).values())
    found, rivals = torch.empty(2 + len(openings), len(clean)), torch.tensor(answers)
    for rows in batch_rows(runner, clean):
        batch = Padded.of(clean, rows)
        intact, right = trace(runner, batch, keys)
        broken, wrong = trace(runner, Padded.of(corrupted, rows), keys)
        logits, fixed = [intact, broken], held[rows, -batch.width :, None, None]
        for mask, (_, layers) in zip(opened, openings, strict=True):
            here = mask[rows, -batch.width :, None, None]
            shown = {
                k: right[k].where(here, wrong[k]) if k[1] in layers else wrong[k] for k in keys
            }
            edits = {key: partial(_hold, fixed, shown[key]) for key in keys}
            logits.append(run_edited(runner, batch, edits))
        found[:, rows] = torch.stack(
            [logit_difference(each, rivals[rows]) for each in logits]
        ).cpu()
    return found[0].numpy(), found[1].numpy(), found[2:].numpy()


def _hold(mask: Tensor, stored: Tensor, activation: Tensor) -> Tensor:
    return stored.where(mask, activation)

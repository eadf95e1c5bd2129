"""Induction heads and previous-token heads, found on a sequence that repeats.

The scores are those of Olsson et al. 2022, "In-context Learning and Induction Heads".
"""

from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.models.sites import At
from wmprobe.models.subject import Subject
from wmprobe.tasks.rollouts import Legal, Rollouts
from wmprobe.walks.next_steps.measure import as_trials, row_batches

_ROWS, _LONGEST_LAP = 16, 32


@torch.no_grad()
def copying_heads(subject: Subject, *, seed: int = 0) -> pd.DataFrame:
    """A row a ``layer`` and ``head``, on nodes in a random order that is then repeated.

    ``induction`` is the attention, in the repeat, to the node that followed the current one the
    first time. ``previous_token`` is the attention to the position before.
    """
    rng, size = np.random.default_rng([seed, 8]), len(subject.source.nodes)
    lap = min(size, _LONGEST_LAP, subject.data.max_length // 2)
    if lap < 3:
        raise NotApplicableError("The graph or the walks are too short for a sequence to repeat.")
    nodes = np.tile(rng.random((_ROWS, size)).argsort(axis=1)[:, :lap], 2)
    steps = np.ones_like(nodes[:, 1:])
    repeats = Rollouts(np.zeros(_ROWS, dtype=np.int64), nodes, nodes[:, 1:], steps > 0)
    transcripts = as_trials(
        subject, repeats, Legal(nodes[:, 1:, None], -steps[..., None], steps), rng
    ).transcripts
    shape = subject.runner.shape
    sums = torch.zeros(2, shape.n_layers, shape.n_heads)

    def add(layer: int, rows: np.ndarray, pattern: Tensor, at: At) -> Tensor:
        picks, stands = (torch.from_numpy(x[rows]) for x in (transcripts.picks, transcripts.stands))
        batch, seen = torch.arange(len(rows))[:, None], pattern.float().cpu()
        sums[0, layer] += seen[batch, picks[:, lap:], :, stands[:, 1:lap]].mean(dim=1).sum(dim=0)
        sums[1, layer] += seen.diagonal(-1, 1, 3)[..., 1:].mean(dim=-1).sum(dim=0)
        return pattern

    for rows in row_batches(subject.runner, transcripts):
        watchers = {("pattern", i): partial(add, i, rows) for i in range(shape.n_layers)}
        subject.runner.watch(torch.from_numpy(transcripts.tokens[rows]), watchers)
    layer, head = np.divmod(np.arange(shape.n_layers * shape.n_heads), shape.n_heads)
    induction, previous = (sums / _ROWS).flatten(1).double().numpy()
    return pd.DataFrame(
        {"layer": layer, "head": head, "induction": induction, "previous_token": previous}
    )

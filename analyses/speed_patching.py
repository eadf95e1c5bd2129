"""Patching: ours, TransformerLens's own loops, and a batched loop on TransformerLens."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from speed_analysis import reader, toy_prompts
from speed_race import Race
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

import wmprobe
from wmprobe.models import adapter
from wmprobe.models.sites import Site

_PEER_TOKENS = 2048
SAME_LOGITS = partial(np.testing.assert_allclose, atol=1e-3)


@torch.no_grad()
def batched_sweep(
    model: adapter.TransformerModel,
    clean: list[list[int]],
    corrupted: list[list[int]],
    answers: Sequence[tuple[int, int]],
    spans: Mapping[str, Sequence[Sequence[int]]],
    sites: Sequence[str],
) -> np.ndarray:
    """The mean change in logit difference for each site, layer and span. A layer's cells share
    batches, which start at that layer; only the last position is unembedded."""
    donor, base = (pad_sequence(list(map(torch.tensor, x)), True) for x in (clean, corrupted))
    last, rivals = torch.tensor(list(map(len, clean))) - 1, torch.tensor(answers)
    masks = torch.zeros(len(spans), *base.shape, 1, dtype=torch.bool)
    for mask, places in zip(masks, spans.values(), strict=True):
        for row, own in zip(mask, places, strict=True):
            row[list(own)] = True
    depth, pairs = model.cfg.n_layers, torch.arange(len(base))
    names = {adapter.hook_name(s, n) for s in (*sites, "resid_pre") for n in range(depth)}
    donated = model.run_with_cache(donor, names_filter=list(names), stop_at_layer=depth)[1]
    end, kept = model.run_with_cache(base, names_filter=list(names), stop_at_layer=depth)

    def metric(stream: Tensor, rows: Tensor) -> Tensor:
        logits = model.unembed(model.ln_final(stream[range(len(rows)), last[rows]][:, None]))
        return -logits[:, 0].gather(1, rivals[rows]).diff()[:, 0]

    def patched(name: str, layer: int, rows: Tensor, mask: Tensor) -> Tensor:
        def copy(activation: Tensor, hook: Any) -> Tensor:
            return torch.where(mask, donated[name][rows], activation)

        start = kept[adapter.hook_name("resid_pre", layer)][rows]
        with model.hooks([(name, copy)]):
            return metric(model(start, start_at_layer=layer, stop_at_layer=depth), rows)

    size, found = max(1, _PEER_TOKENS // base.shape[1]), list[Tensor]()
    rows, flat = pairs.repeat(len(spans)).split(size), masks.flatten(0, 1).split(size)
    for site, layer in product(sites, range(depth)):
        found += map(partial(patched, adapter.hook_name(site, layer), layer), rows, flat)
    return (torch.cat(found).view(-1, len(pairs)) - metric(end, pairs)).mean(dim=1).numpy()


def reader_race(scale: float) -> Race:
    """Ours also runs the controls and draws the intervals, as ``wmprobe patch`` does."""
    ckpt = reader(max(60, round(500 * scale)))
    pairs = wmprobe.counterfactual_pairs(ckpt, pairs=max(2, round(32 * scale)))
    cells = wmprobe.patch(ckpt, pairs=pairs[:1])
    clean, corrupted = [p.tokens(p.clean) for p in pairs], [p.tokens(p.corrupted) for p in pairs]
    spans = {role: [p.roles[role] for p in pairs] for role in cells["role"].unique()}
    model, answers = (
        adapter.build_model(ckpt.weights, ckpt.config.model),
        [p.answers for p in pairs],
    )
    return Race(
        f"The default sweep of the renamed model: {len(cells)} cells, {len(pairs)} pairs of up to "
        f"{max(map(len, clean))} tokens",
        ours=lambda: wmprobe.patch(ckpt, pairs=pairs)["logits"].to_numpy(),
        peer=lambda: batched_sweep(model, clean, corrupted, answers, spans, cells["site"].unique()),
        check=SAME_LOGITS,
    )


def positions_race(scale: float, *, site: Site, peer_name: str, pairs: int) -> Race:
    """Every position of every layer, with one edge of each context rewired."""
    from transformer_lens import patching

    ckpt, clean = toy_prompts(pairs * scale)
    rows, first = torch.arange(len(clean)), ckpt.task_data.vocabulary.first_name
    changed = 3 * torch.randint(20, rows.shape, generator=torch.Generator().manual_seed(0)) + 2
    corrupted = clean.clone()
    corrupted[rows, changed] = first + (clean[rows, changed] - first + 1) % 10
    answers = torch.stack([clean[rows, changed], corrupted[rows, changed]], dim=1)
    model, shape = ckpt.model, ckpt.runner.shape

    def metric(logits: Tensor) -> Tensor:
        return -logits[:, -1].gather(1, answers).diff().mean()

    def ours() -> np.ndarray:
        return wmprobe.patch_model(ckpt, clean, corrupted, answers, sites=site)["logits"].to_numpy()

    @torch.no_grad()
    def peer() -> np.ndarray:
        cache = model.run_with_cache(clean)[1]
        patched = getattr(patching, peer_name)(model, corrupted, cache, metric)
        moved = patched - metric(model(corrupted))
        return (moved.mT if site == "z" else moved).flatten().numpy()

    cells = shape.n_layers * shape.heads_at(site) * clean.shape[1]
    work = f"{site} at every position of paper-toy: {cells:,} cells, {len(clean)} pairs"
    return Race(work, ours, peer, partial(np.testing.assert_allclose, atol=1e-4))


RACES: dict[str, Callable[[float], Race]] = {
    "patch_residual": partial(
        positions_race, site="resid_pre", peer_name="get_act_patch_resid_pre", pairs=16
    ),
    "patch_heads": partial(
        positions_race, site="z", peer_name="get_act_patch_attn_head_out_by_pos", pairs=4
    ),
    "patch_batched": reader_race,
}

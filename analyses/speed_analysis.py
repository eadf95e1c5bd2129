"""Decoding and caching, and the small models that the other races share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from speed_minimal_gpt import MinimalGPT
from speed_race import Race
from torch import Tensor

import wmprobe
from wmprobe.models import adapter
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.models.decoding import generate
from wmprobe.tasks.formats.vocabulary import END

_PEER_BATCH = 64
"""Prompts a batch: few enough that the activations stay in the processor's cache."""


def toy_prompts(count: float, **fields: Any) -> tuple[Checkpoint, Tensor]:
    """The paper's toy model, untrained, and prompts with a whole graph each."""
    config = {"preset": "paper-toy", "evaluations": 1, "held_out_queries": 500} | fields
    ckpt = wmprobe.train(
        "toy", mode="in-context", config=config, steps=0, progress=False, device="cpu"
    )
    queries = ckpt.queries("test").sample(max(2, round(count)), replace=True, random_state=0)
    return ckpt, torch.tensor([prompt.tokens for prompt in ckpt.prompts(queries)])


def decoding_race(scale: float, *, positions: str, minimal: bool = False) -> Race:
    ckpt, tokens = toy_prompts(2000 * scale, positional_embedding_type=positions)
    ckpt.weights["unembed.b_U"][END] = -100  # Neither side may stop early.
    prompts, new = tokens.tolist(), ckpt.config.data.max_length + 2
    # Under 3.9 the cache is wrong with learned positions; 4.x recomputes whatever it is told.
    cached = positions == "rotary" and adapter.lens_version() < "4"
    options = {
        "do_sample": False,
        "stop_at_eos": False,
        "verbose": False,
        "use_past_kv_cache": cached,
    }

    write = (
        partial(MinimalGPT(ckpt.weights, ckpt.config.model).generate, count=new)
        if minimal
        else partial(
            adapter.build_model(ckpt.weights, ckpt.config.model).generate,
            max_new_tokens=new,
            **options,
        )
    )

    def peer() -> list[list[int]]:
        return torch.cat([write(part) for part in tokens.split(_PEER_BATCH)])[:, -new:].tolist()

    def check(ours: list[list[int]], theirs: list[list[int]]) -> None:
        """Rounding may tip a near tie."""
        same = np.mean([a == b for a, b in zip(ours, theirs, strict=True)])
        np.testing.assert_array_less(0.998, same)

    work = (
        f"{new} greedy tokens after each of {len(tokens):,} prompts of {tokens.shape[1]}, "
        f"paper-toy with {positions} positions"
    )
    return Race(work, lambda: generate(ckpt.forward(), prompts, max_new_tokens=new), peer, check)


def caching_race(scale: float) -> Race:
    ckpt, tokens = toy_prompts(20_000 * scale)
    model, layers = ckpt.model, range(ckpt.config.model.n_layers)
    names = [adapter.hook_name("resid_post", layer) for layer in layers]

    def ours() -> Tensor:
        return torch.stack(list(wmprobe.cache_activations(ckpt, tokens).values()))

    @torch.no_grad()
    def peer() -> Tensor:
        kept = []
        for part in tokens.split(_PEER_BATCH):
            cache = model.run_with_cache(part, names_filter=names, stop_at_layer=len(layers))[1]
            kept.append(torch.stack([cache[name][:, -1] for name in names]))
        return torch.cat(kept, dim=1)

    work = (
        f"Each layer's stream at the last token of {len(tokens):,} prompts of {tokens.shape[1]}, "
        "paper-toy"
    )
    return Race(work, ours, peer, partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4))


def reader(nodes: int) -> Checkpoint:
    """The main job's renamed model at its first step: the pretrained reader, on a random graph."""
    config = {"from_scratch": False, "evaluations": 1, "held_out_queries": nodes // 2}
    graph = f"random:nodes={nodes},edges={2 * nodes},count=1"
    return wmprobe.train(
        graph, mode="in-context", config=config, steps=1, progress=False, device="cpu"
    )


RACES: dict[str, Callable[[float], Race]] = {
    "decode": partial(decoding_race, positions="standard"),
    "decode_rotary": partial(decoding_race, positions="rotary"),
    "decode_cached": partial(decoding_race, positions="standard", minimal=True),
    "cache": caching_race,
}

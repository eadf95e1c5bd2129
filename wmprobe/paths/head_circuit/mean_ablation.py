"""Runners for generation in which some heads give their mean output."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, get_args

import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Node
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.runners import Runner
from wmprobe.models.sites import At
from wmprobe.models.subject import Subject
from wmprobe.tasks.prompts import PathPrompt

Where = Literal["inner_steps", "answer", "everywhere"]
PLACES: tuple[str, ...] = get_args(Where)


class _Places:
    """Finds a place's columns in sequences that begin with known prompts."""

    def __init__(self, prompts: Sequence[PathPrompt], where: str) -> None:
        if any(prompt.written.answer for prompt in prompts):
            raise NotApplicableError(
                "Ablation leaves the prompt alone, and this format picks its first step there."
            )
        self._where = where
        self._prompts = {tuple(prompt.tokens): prompt for prompt in prompts}
        self._sizes = sorted({len(tokens) for tokens in self._prompts}, reverse=True)

    def mask(self, at: At) -> Tensor:
        """``[batch, pos]``."""
        if self._where == "everywhere":
            return torch.ones_like(at.positions, dtype=torch.bool).expand(len(at.tokens), -1)
        bounds = [self._bounds(row) for row in at.tokens.tolist()]
        start, end = torch.tensor(bounds, device=at.positions.device).T[..., None]
        return (at.positions >= start) & ((at.positions < end) | (self._where == "answer"))

    def _bounds(self, row: list[int]) -> tuple[int, int]:
        """Where the answer starts, and where its inner steps end."""
        starts = (self._prompts.get(tuple(row[:size])) for size in self._sizes)
        prompt = next(filter(None, starts))
        size = len(prompt.tokens)
        return size, size + (prompt.query.length - 1) * (1 + len(prompt.separator))


class Ablator:
    """Takes each head's mean over the same places of ``prompts`` with their right ``walks``."""

    @torch.no_grad()
    def __init__(
        self, ckpt: Subject, prompts: Sequence[PathPrompt], walks: Sequence[Sequence[Node]]
    ) -> None:
        # Prompts are read alike whichever heads are ablated after them, so each is read once.
        self._plain, self._sharing = ckpt.runner, ckpt.runner.sharing_prompts()
        layers = range(self._plain.shape.n_layers)
        places = {where: _Places(prompts, where) for where in PLACES}
        kept = {(where, layer): list[Tensor]() for where in PLACES for layer in layers}

        def keep(layer: int, z: Tensor, at: At) -> Tensor:
            for where in PLACES:
                kept[where, layer].append(z[places[where].mask(at)])
            return z

        pairs = zip(prompts, walks, strict=True)
        sequences = [(p.tokens + p.answer_tokens(walk))[:-1] for p, walk in pairs]
        for _, tokens in equal_lengths(sequences):
            self._plain.watch(tokens, {("z", layer): partial(keep, layer) for layer in layers})
        self._means = {key: torch.cat(parts).mean(dim=0) for key, parts in kept.items()}
        """``[head, d_head]`` for each place and layer."""

    def runner(
        self, heads: Sequence[tuple[int, int]], where: str, prompts: Sequence[PathPrompt]
    ) -> Runner:
        """For generating from ``prompts``."""
        places = _Places(prompts, where)

        def hold(layer: int, z: Tensor, at: At) -> Tensor:
            held = torch.zeros(z.shape[2], dtype=torch.bool, device=z.device)
            held[[head for its_layer, head in heads if its_layer == layer]] = True
            mask = places.mask(at)[..., None] & held
            return torch.where(mask[..., None], self._means[where, layer], z)

        runner = self._plain if where == "everywhere" else self._sharing
        return runner.edited({("z", layer): partial(hold, layer) for layer, _ in heads})

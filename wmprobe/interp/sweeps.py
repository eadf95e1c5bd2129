"""Copy activations from a donor run into a base run, for many patches and prompts at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmprobe.activity import counted
from wmprobe.errors import UserError
from wmprobe.interp.metrics import Metric, logit_difference
from wmprobe.interp.partial_forward import PartialForward, kept_sites
from wmprobe.interp.tracing import Padded, batch_rows, prompts_a_batch, run_edited, trace
from wmprobe.models.runners import AnyModel, Recording, Runner, as_runner
from wmprobe.models.sites import SOURCE_SITES, At, Key, order

_PATCHES_A_GROUP = 512
_TOKENS_A_CALL = 32
"""What one more call of a bridged model costs, in tokens."""


class PatchSite(NamedTuple):
    """The activations of one site and layer on one span; of one head, or of all."""

    site: str
    layer: int
    role: str
    head: int | None = None

    @property
    def key(self) -> Key:
        return self.site, self.layer


Patch = Sequence[PatchSite]
"""Cells that are copied together."""


@dataclass(frozen=True)
class Runs:
    """Aligned prompts. The base is run, with parts of the donor's run copied into it."""

    base: Sequence[Sequence[int]]
    donor: Sequence[Sequence[int]]
    answers: Tensor
    masks: Mapping[str, Tensor]
    metric: Metric = logit_difference

    def first(self, count: int) -> "Runs":
        masks = {name: mask[:count] for name, mask in self.masks.items()}
        base, donor, answers = self.base[:count], self.donor[:count], self.answers[:count]
        return replace(self, base=base, donor=donor, answers=answers, masks=masks)


class Swept(NamedTuple):
    """In the units of the metric."""

    moved: Tensor
    """``[patch, prompt]``: how far each patch moves the base run."""
    base: Tensor
    donor: Tensor


@torch.no_grad()
def sweep(
    model: AnyModel, runs: Runs, patches: Sequence[Patch], *, batch_size: int | None = None
) -> Swept:
    """Exact patching: the model runs on from each patch."""
    runner, keys = as_runner(model), {cell.key for patch in patches for cell in patch}
    moved, (base, donor) = torch.zeros(len(patches), len(runs.base)), torch.zeros(2, len(runs.base))
    for rows in counted(list(batch_rows(runner, runs.base, batch_size)), "batch"):
        batch = _Batch(runner, runs, rows, keys, batch_size)
        base[rows], donor[rows] = batch.unpatched, batch.donated
        for members in _alike(patches):
            found = batch.moved([patches[member] for member in members])
            moved[torch.tensor(members)[:, None], torch.tensor(rows)] = found
    return Swept(moved, base, donor)


def _alike(patches: Sequence[Patch]) -> Iterator[list[int]]:
    """The patches that enter the model at the same point."""
    groups: dict[Key, list[int]] = {}
    for index, patch in enumerate(patches):
        groups.setdefault(min((cell.key for cell in patch), key=order), []).append(index)
    for members in groups.values():
        for start in range(0, len(members), _PATCHES_A_GROUP):
            yield members[start : start + _PATCHES_A_GROUP]


class _Batch:
    """The two runs of some prompts, traced once for all patches."""

    def __init__(
        self, runner: Runner, runs: Runs, rows: list[int], keys: set[Key], batch_size: int | None
    ) -> None:
        self.runner, self.metric, self.batch_size = runner, runs.metric, batch_size
        self.prompts, self.answers = Padded.of(runs.base, rows), runs.answers[rows]
        self.masks = {name: mask[rows, -self.prompts.width :] for name, mask in runs.masks.items()}
        fused = runner.plain_fused
        kept = keys | kept_sites(fused) if fused else keys
        self.unpatched, self.base, self.recording = self._traced(self.prompts, kept)
        self.donated, self.donor, _ = self._traced(Padded.of(runs.donor, rows), keys)
        self.partial = PartialForward(fused, self.prompts, self.base, self.donor) if fused else None

    def _traced(
        self, prompts: Padded, keys: set[Key]
    ) -> tuple[Tensor, dict[Key, Tensor], Recording | None]:
        run = self.runner.recording(prompts.tokens, keys)
        logits, found = (run.logits, run.activations) if run else trace(self.runner, prompts, keys)
        return self.metric(logits, self.answers).cpu(), found, run

    def moved(self, patches: Sequence[Patch]) -> Tensor:
        chosen = self._chosen(patches)
        live = torch.stack([(mask & self._matters(key)).any(-1) for key, mask in chosen.items()])
        live, twins = live.any(0), self._twins(chosen)
        # A patch that copies only what the base run holds already needs no run at all.
        own = twins == torch.arange(len(patches))[:, None]
        patch, prompt = (live.any(-1) & own).nonzero(as_tuple=True)
        changed, moved = live[patch, prompt], torch.zeros(live.shape[:2])
        for jobs in self._chunks(min(chosen, key=order), changed):
            which, rows = patch[jobs], prompt[jobs]
            masks = {key: mask[which, rows] for key, mask in chosen.items()}
            logits = self._run(rows, changed[jobs], masks)
            moved[which, rows] = (
                self.metric(logits, self.answers[rows]).cpu() - self.unpatched[rows]
            )
        return moved.gather(0, twins)

    def _twins(self, chosen: Mapping[Key, Tensor]) -> Tensor:
        """``[patch, prompt]``: the first patch that changes just the same, and is run for both."""
        key, *later = chosen
        # What a later site holds has changed by then, so copying the base run's value matters.
        copied = [chosen[key] & self._matters(key)] if not later else list(chosen.values())
        codes = np.packbits(torch.cat([mask.flatten(2) for mask in copied], 2).numpy(), axis=2)
        firsts: dict[tuple[int, bytes], int] = {}
        return torch.tensor(
            [
                [firsts.setdefault((row, code.tobytes()), patch) for row, code in enumerate(rows)]
                for patch, rows in enumerate(codes)
            ]
        )

    def _chosen(self, patches: Sequence[Patch]) -> dict[Key, Tensor]:
        """``[patch, prompt, pos, head]`` for each site that any of the patches copies."""
        chosen: dict[Key, Tensor] = {}
        for index, patch in enumerate(patches):
            for cell in patch:
                if cell.key not in chosen:
                    shape = (len(patches), *self.donor[cell.key].shape[:3])
                    chosen[cell.key] = torch.zeros(shape, dtype=torch.bool)
                heads = slice(None) if cell.head is None else slice(cell.head, cell.head + 1)
                chosen[cell.key][index, :, :, heads] |= self.masks[cell.role][..., None]
        return chosen

    def _matters(self, key: Key) -> Tensor:
        """Where the runs differ in a way that can still reach the last position."""
        differs = (self.base[key] != self.donor[key]).any(-1).cpu()
        if key[1] == self.runner.shape.n_layers - 1 and key[0] not in SOURCE_SITES:
            differs[:, :-1] = False
        return differs

    def _chunks(self, first: Key, changed: Tensor) -> Iterator[Tensor]:
        """Jobs of like cost together, since attention covers what any job of a chunk needs."""
        width, done = self.prompts.width, 0
        if not self.partial:
            costs = torch.full((len(changed),), width)
        elif self.partial.spreads(first):
            costs = width - changed.byte().argmax(dim=1)
        else:
            # Packed tokens need no padding, so these jobs may as well run in any company.
            costs = torch.full((len(changed),), int(changed.sum()) // max(1, len(changed)))
        # Even one column needs the keys and values of all.
        costs, jobs = costs.clamp(min=max(1, width // 4)).sort(descending=True, stable=True)
        while done < len(jobs):
            size = prompts_a_batch(int(costs[done]), self.batch_size)
            alike = int((4 * costs[done : done + size] > 3 * costs[done]).sum())
            size = max(alike, size // 8)
            yield jobs[done : done + size]
            done += size

    def _run(self, rows: Tensor, changed: Tensor, masks: dict[Key, Tensor]) -> Tensor:
        if self.partial:
            return self.partial(rows, changed, masks)

        def copy(key: Key, jobs: Tensor | slice, activation: Tensor, at: At) -> Tensor:
            columns = slice(-activation.shape[1], None)
            mask = masks[key][jobs, columns, :, None].to(activation.device)
            return torch.where(mask, self.donor[key][rows[jobs], columns], activation)

        if not self.recording:
            edited = self.runner.edited({key: partial(copy, key, slice(None)) for key in masks})
            lengths = self.prompts.lengths[rows]
            return edited(self.prompts.tokens[rows], start=-1, lengths=lengths)[:, 0].float()
        streams = torch.zeros(len(rows), self.runner.shape.d_model, device=self.runner.device)
        for column, jobs in _by_column(changed.byte().argmax(dim=1)):
            edits = {key: partial(copy, key, jobs) for key in masks}
            streams[jobs] = self.recording.resume(rows[jobs], column, edits).float()
        return self.runner.unembed(streams)


def _by_column(firsts: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Jobs that start near one another, with the first column that any of them changes."""
    firsts, jobs = firsts.sort(stable=True)
    while len(jobs):
        size = int(((firsts - firsts[0]).cumsum(0) <= _TOKENS_A_CALL).sum())
        yield int(firsts[0]), jobs[:size]
        firsts, jobs = firsts[size:], jobs[size:]


def attribute(
    runner: Runner, runs: Runs, cells: Sequence[PatchSite], *, batch_size: int | None = None
) -> Tensor:
    """:func:`sweep` to first order: one backward pass serves every cell."""
    keys = list(dict.fromkeys(cell.key for cell in cells))
    moved = torch.zeros(len(cells), len(runs.base))
    for rows in counted(list(batch_rows(runner, runs.base, batch_size)), "batch"):
        with torch.no_grad():
            donor = trace(runner, Padded.of(runs.donor, rows), keys)[1]
        prompts = Padded.of(runs.base, rows)
        shares = _first_order(runner, prompts, donor, runs.answers[rows], runs.metric)
        for index, cell in enumerate(cells):
            heads = shares[cell.key]
            chosen = heads.sum(-1) if cell.head is None else heads[..., cell.head]
            moved[index, rows] = (chosen * runs.masks[cell.role][rows, -prompts.width :]).sum(-1)
    return moved


@torch.enable_grad()
def _first_order(
    runner: Runner, prompts: Padded, donor: Mapping[Key, Tensor], answers: Tensor, metric: Metric
) -> dict[Key, Tensor]:
    """``[prompt, pos, head]``. The gradients go to added zeros, so no parameter gains one."""
    zeros = {key: torch.zeros_like(value, requires_grad=True) for key, value in donor.items()}
    steps = {}

    def watch(key: Key, activation: Tensor) -> Tensor:
        steps[key] = donor[key] - activation.detach()
        return activation + zeros[key]

    try:
        logits = run_edited(runner, prompts, {key: partial(watch, key) for key in donor})
    except RuntimeError as error:
        if "Inference tensors" not in str(error):
            raise
        raise UserError(
            "Attribution needs gradients, and this model was made inside torch.inference_mode(). "
            "Load it outside, or use method='exact'."
        ) from error
    total = metric(logits, answers).sum()
    if not total.requires_grad:
        raise UserError("Attribution needs a metric with a gradient. Use method='exact'.")
    gradients = torch.autograd.grad(total, list(zeros.values()))
    return {
        key: (gradient.float() * steps[key]).sum(-1).cpu()
        for key, gradient in zip(zeros, gradients, strict=True)
    }

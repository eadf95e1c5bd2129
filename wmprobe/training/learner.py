"""One update after another: the numbers being trained, and their optimiser."""

import re
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from wmprobe.models.config import Config, ModelConfig
from wmprobe.models.devices import gains_from_bfloat16, keep_freed_memory
from wmprobe.models.fused import Fused
from wmprobe.models.products import onednn_is_faster
from wmprobe.models.weights import Weights, by_head, heads_side_by_side, initial_weights, shapes
from wmprobe.tasks.batches import Batch
from wmprobe.tasks.formats.vocabulary import Vocabulary
from wmprobe.tasks.searches import soft_targets
from wmprobe.training.banded_attention import attend_in_bands
from wmprobe.training.losses import forward_pass
from wmprobe.training.optimiser import Optimiser
from wmprobe.training.pretrained_reader import reader_numbers
from wmprobe.training.tying import Tying


class Learner:
    """The pretrained reader's numbers come in at the first step. Until then it has those that the
    reader began with, so step 0 is always an untrained model."""

    def __init__(self, config: Config, vocabulary: Vocabulary, device: torch.device) -> None:
        keep_freed_memory()
        self._config, self._vocabulary, self._device = config, vocabulary, device
        model, plan = config.model, config.training
        gains = plan.precision == "auto" and gains_from_bfloat16(device, model.d_model)
        self.bfloat16 = gains or plan.precision == "bfloat16"
        self.onednn = onednn_is_faster()
        """These two change the rounding, so a run keeps the ones of its first step."""
        self._begun = False
        self._tyings: dict[int, Tying] = {}
        start = self._initial(config.seed_of("weights"))
        self._copies = {
            name: re.sub(r"\d+", "1", name, count=1)
            for name in start
            if plan.share_layers and name.startswith("blocks.") and int(name.split(".")[1]) > 1
        }
        """Each weight of a shared layer, and the weight of layer 1 that it repeats."""
        self.free = {
            name: numbers.to(device).requires_grad_()
            for name, numbers in start.items()
            if name not in self._copies
        }
        """The numbers that the optimiser moves."""
        self._optimiser = Optimiser(self.free, plan)

    def _initial(self, seed: int) -> Weights:
        model, plan = self._config.model, self._config.training
        if plan.tie_names:
            return self._tying(self._vocabulary.names).initial(seed)
        start = initial_weights(model, seed)
        return {name: heads_side_by_side(name, w) for name, w in start.items()}

    def restart(self, attempt: int) -> None:
        """Begin again, from initial weights that follow from the seed and the attempt."""
        rng = np.random.default_rng([self._config.seed_of("weights"), attempt])
        self._start_from(self._initial(int(rng.integers(2**63))))
        self._begun = True

    def load_reader(self, stage: Literal["initial", "trained"]) -> None:
        """Take the pretrained reader's numbers, from before or after its curriculum."""
        self._start_from(reader_numbers(stage, self.free, self._vocabulary))

    def _start_from(self, start: Weights) -> None:
        for name, numbers in self.free.items():
            numbers.detach().copy_(start[name])
        self._optimiser.reset()

    def _tying(self, kept: int) -> Tying:
        if kept not in self._tyings:
            model, plan = self._config.model, self._config.training
            self._tyings[kept] = Tying(model, self._vocabulary, plan, self._device, kept=kept)
        return self._tyings[kept]

    def _expanded(self, names: int) -> tuple[Weights, ModelConfig]:
        model = self._config.model
        if self._config.training.tie_names:
            weights, model = self._tying(names).expand(self.free), self._tying(names).config
        else:
            weights = {name: by_head(name, w, model.n_heads) for name, w in self.free.items()}
        return weights | {name: weights[first] for name, first in self._copies.items()}, model

    @torch.no_grad()
    def weights(self) -> Weights:
        """A copy of the model's weights, on the training device."""
        every, model = self._expanded(self._vocabulary.names)
        return {
            name: every[name].detach().clone(memory_format=torch.contiguous_format)
            for name in shapes(model)
        }

    def state(self) -> Weights:
        """What :meth:`restore` needs beside the weights."""
        arithmetic = torch.tensor([self.bfloat16, self.onednn])
        return self._numbers() | ({"arithmetic": arithmetic} if self._begun else {})

    def _numbers(self) -> Weights:
        own = {} if self._config.training.tie_names else shapes(self._config.model)
        return {
            f"free.{k}": v for k, v in self.free.items() if k not in own
        } | self._optimiser.state

    @torch.no_grad()
    def restore(self, weights: Weights, state: Weights) -> None:
        if "arithmetic" in state:
            self.bfloat16, self.onednn = state["arithmetic"].tolist()
            self._begun = True
        elif any(counts.any() for name, counts in state.items() if name.startswith("steps.")):
            self.onednn = False  # It began when there was no choice.
        for name, tensor in self._numbers().items():
            # Earlier checkpoints hold each weight's tied numbers in one row.
            tensor.copy_(state[name].view_as(tensor))
        if not self._config.training.tie_names:
            for name, view in self._expanded(self._vocabulary.names)[0].items():
                view.copy_(weights.get(name, view))

    def step(self, batch: Batch, step: int) -> Tensor:
        """Returns the loss of the answers, without waiting for its value."""
        plan, self._begun = self._config.training, True
        if step == 0 and not plan.from_scratch:
            self.load_reader("trained")
        batch, vocabulary = self._narrowed(batch)
        soft = soft_targets(batch, vocabulary) if plan.soft_targets else None
        if batch.tokens.size <= self._config.model.d_model:
            # So few tokens in so wide a model: attention costs less than padding would.
            batch = batch.in_one_row()
        with torch.enable_grad():
            fused = Fused(*self._expanded(vocabulary.names), attend_in_bands, onednn=self.onednn)
            with (
                torch.autocast(fused.device.type, torch.bfloat16)
                if self.bfloat16
                else nullcontext()
            ):
                loss = forward_pass(fused, batch, soft).loss
        gradients = torch.autograd.grad(loss, list(self.free.values()), materialize_grads=True)
        self._optimiser.step(dict(zip(self.free, gradients, strict=True)), step)
        return loss.detach()

    @torch.no_grad()
    def accuracy(self, batch: Batch) -> float:
        """The share of a batch's targets at which the top token is a right one."""
        batch, vocabulary = self._narrowed(batch)
        fused = Fused(*self._expanded(vocabulary.names), onednn=self.onednn)
        top = forward_pass(fused, batch).logits.argmax(dim=1)
        return float(np.mean(soft_targets(batch, vocabulary)[range(len(top)), top.tolist()] > 0))

    def _narrowed(self, batch: Batch) -> tuple[Batch, Vocabulary]:
        """The batch in as few names as it needs and one more, where that changes no result."""
        plan, model, vocabulary = self._config.training, self._config.model, self._vocabulary
        exact = model.normalization_type in ("RMS", "RMSPre") and model.rotary_dim is not None
        if not (exact and plan.tie_names):
            return batch, vocabulary
        batch = batch.in_first_names(vocabulary)
        kept = int(max(batch.tokens.max(), batch.targets.max())) - vocabulary.first_name + 2
        kept += (vocabulary.names - kept) % 2  # Rotary positions need an even head width.
        return batch, replace(vocabulary, names=min(kept, vocabulary.names))

"""An imported model without its task: how it is run, made afresh, and stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from wmprobe.errors import UserError
from wmprobe.models import adapter
from wmprobe.models.config import ModelConfig
from wmprobe.models.importing.layouts import Converted
from wmprobe.models.runners import FunctionRunner, FusedRunner, Runner, Shape, checkpoint_runner
from wmprobe.models.weights import Weights, initial_weights

Stored = tuple[dict[str, Any], Weights]
"""Plain JSON that names its ``kind``, and the tensors that go with it."""

_GPT_SPREAD = 0.02


class Network(ABC):
    """One set of weights, wherever it came from."""

    family: str
    assumed: Sequence[str] = ()
    """Sentences on what its files did not settle."""
    tokenizer: Any = None
    """The tokenizer that came with it."""
    step: int | None = None

    @property
    @abstractmethod
    def runner(self) -> Runner: ...

    @abstractmethod
    def fresh(self, seed: int) -> "Network | None":
        """The same architecture before training. No global generator is touched."""

    @abstractmethod
    def stored(self) -> Stored: ...


class FusedNetwork(Network):
    """Weights in our layout. ``live`` is a TransformerLens model that holds them already."""

    def __init__(
        self,
        converted: Converted,
        device: torch.device,
        *,
        live: adapter.TransformerModel | None = None,
    ) -> None:
        self.config, self.family, self.assumed = (
            converted.config,
            converted.family,
            converted.assumed,
        )
        self._weights = {name: tensor.to(device) for name, tensor in converted.weights.items()}
        self._device, self._built = device, live

    @cached_property
    def _plain_runner(self) -> Runner:
        return FusedRunner(self._weights, self.config, model=self._model)

    @property
    def runner(self) -> Runner:
        """It follows edits to the TransformerLens model, and hooks on it, once there is one."""
        if self._built is None:
            return self._plain_runner
        pad_token = getattr(self._built.tokenizer, "pad_token_id", None)
        return checkpoint_runner(
            self._weights, self.config, built=self._built, build=self._model, pad_token=pad_token
        )

    def _model(self) -> adapter.TransformerModel:
        if self._built is None:
            self._built = adapter.build_model(self._weights, self.config)
        return self._built

    def fresh(self, seed: int) -> Network:
        weights = initial_weights(self.config, seed)
        if self.family == "GPT":
            weights = _as_gpt_begins(weights, self.config, seed)
            if torch.equal(self._weights["embed.W_E"], self._weights["unembed.W_U"].T):
                weights["unembed.W_U"] = weights["embed.W_E"].T
        return FusedNetwork(Converted(weights, self.config, self.family), self._device)

    def stored(self) -> Stored:
        if (built := self._built) is not None and not adapter.is_plain(built):
            raise cannot_save("it has a hook on it, or a part that was replaced")
        weights = self._weights if built is None else adapter.weights_of(built, self.config)
        return {"kind": "fused", "family": self.family, "config": self.config.model_dump()}, weights

    @classmethod
    def restored(cls, body: Mapping[str, Any], weights: Weights, device: torch.device) -> Network:
        return cls(Converted(weights, ModelConfig(**body["config"]), body["family"]), device)


def cannot_save(reason: str) -> UserError:
    return UserError(
        f"This model cannot be saved: {reason}, and a folder holds no code. Pass the subject "
        "itself to any analysis, or to wmprobe.report."
    )


def _as_gpt_begins(weights: Weights, config: ModelConfig, seed: int) -> Weights:
    """GPT-2's initialisation, which nanoGPT shares."""
    generator = torch.Generator().manual_seed(seed)

    def drawn(name: str, tensor: Tensor) -> Tensor:
        depth = (2 * config.n_layers) ** 0.5 if name.endswith(("W_O", "W_out")) else 1
        return torch.randn(tensor.shape, generator=generator) * _GPT_SPREAD / depth

    return {name: drawn(name, t) if ".W_" in name else t for name, t in weights.items()}


class FunctionNetwork(Network):
    """Anything that turns tokens into logits."""

    family = "function"

    def __init__(self, function: Callable[[Tensor], Any], *, n_ctx: int, prompt: list[int]) -> None:
        """Its logits for a real ``prompt`` give the size of its vocabulary."""
        device = FunctionRunner(function, 0, n_ctx).device
        with torch.no_grad(), adapter.evaluating(function):
            output = function(torch.tensor([prompt], device=device))
        logits = output[0] if isinstance(output, tuple) else getattr(output, "logits", output)
        shape = list(getattr(logits, "shape", ()))
        if shape[:-1] != [1, len(prompt)]:
            raise UserError(
                "A function takes tokens, [batch, pos], and returns logits, [batch, pos, d_vocab]. "
                f"For {len(prompt)} tokens it gave a {type(logits).__name__} of shape {shape}."
            )
        self._runner = FunctionRunner(function, shape[-1], n_ctx)

    @property
    def runner(self) -> Runner:
        return self._runner

    def fresh(self, seed: int) -> None:
        return None

    def stored(self) -> Stored:
        raise UserError(
            "A bare function cannot be saved, since a folder holds no code. Pass the subject "
            "itself to any analysis, or to wmprobe.report."
        )


def sample_tokens(shape: Shape) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(shape.d_vocab, (2, min(shape.n_ctx, 48)), generator=generator)


@torch.no_grad()
def agree(runner: Runner, reference: Callable[[Tensor], Tensor], *, start: int = 0) -> bool:
    """Whether two forward passes give the same probabilities, on random tokens."""
    tokens = sample_tokens(runner.shape)
    logits = runner(tokens, start=start), reference(tokens)
    ours, theirs = (each.float().cpu().log_softmax(-1) for each in logits)
    spread = (theirs - theirs.mean(-1, keepdim=True)).abs().max()
    return ours.shape == theirs.shape and bool((ours - theirs).abs().max() <= 2e-4 * spread + 1e-5)

"""Models that run through TransformerLens's own forward pass."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch

from wmprobe.errors import UserError
from wmprobe.models import adapter, bridging
from wmprobe.models.config import VariantConfig
from wmprobe.models.importing import huggingface, pretrained
from wmprobe.models.importing.layouts import Converted, convert, hooked_config
from wmprobe.models.importing.networks import FusedNetwork, Network, Stored, agree, cannot_save
from wmprobe.models.runners import Runner, as_runner
from wmprobe.models.weights import Weights, initial_weights


class LiveNetwork(Network):
    """A TransformerLens model of the user's, run as it stands through its hook points."""

    def __init__(self, model: adapter.TransformerModel) -> None:
        self._model, self.family = model, type(model).__name__

    @property
    def runner(self) -> Runner:
        return as_runner(self._model)

    def fresh(self, seed: int) -> Network:
        with suppress(UserError):
            return self._portable().fresh(seed)  # type: ignore[return-value]
        model, generator = copy.deepcopy(self._model), torch.Generator().manual_seed(seed)
        for name, parameter in model.named_parameters():
            kind = name.rpartition(".")[2]
            if kind == "bias" or kind.partition("_")[0] == "b" or kind.startswith("_b"):
                parameter.data.zero_()
            elif parameter.ndim == 1:
                parameter.data.fill_(1)
            else:
                drawn = torch.randn(parameter.shape, generator=generator)
                parameter.data.copy_(drawn * 0.8 * model.cfg.d_model**-0.5)
        return LiveNetwork(model)

    def stored(self) -> Stored:
        if adapter.has_hooks(self._model):
            raise cannot_save("it has a hook on it")
        return self._portable().stored()

    def _portable(self) -> Network:
        """The same function, from weights that either version of TransformerLens can load."""
        network = self._unwrapped()
        if not agree(network.runner, self.runner):
            raise cannot_save(
                "its weights alone do not give its logits, as when hooks or processing changed it"
            )
        return network

    def _unwrapped(self) -> Network:
        return network_of(self._converted(), self.runner.device)

    def _converted(self) -> Converted:
        return convert(self._model.state_dict(), _fields(self._model))


class VariantNetwork(LiveNetwork):
    """Weights that the fused forward cannot run, in a TransformerLens model of our own building."""

    def __init__(self, converted: Converted, device: torch.device) -> None:
        weights = {name: tensor.to(device) for name, tensor in converted.weights.items()}
        super().__init__(adapter.build_model(weights, converted.config))
        self.config, self.family = converted.config, converted.family
        self.assumed = converted.assumed

    def fresh(self, seed: int) -> Network:
        converted = Converted(initial_weights(self.config, seed), self.config, self.family)
        return VariantNetwork(converted, self.runner.device)

    def stored(self) -> Stored:
        if not adapter.is_plain(self._model):
            raise cannot_save("it has a hook on it, or a part that was replaced")
        body = {"kind": "variant", "family": self.family, "config": self.config.model_dump()}
        # adapter.weights_of would lose a user's edits to the parameters that converting folds.
        return body, self._converted().weights

    @classmethod
    def restored(cls, body: Mapping[str, Any], weights: Weights, device: torch.device) -> Network:
        return cls(Converted(weights, VariantConfig(**body["config"]), body["family"]), device)


class _Bridge(LiveNetwork):
    """A bridge over a Hugging Face model."""

    def fresh(self, seed: int) -> Network:
        return huggingface.fastest(self._initialised(seed), self.runner.device)

    def _initialised(self, seed: int) -> Any:
        return pretrained.initialised(self._model.original_model.config, seed)

    def _unwrapped(self) -> Network:
        state, model = self._model.original_model.state_dict(), self._initialised(0)
        # A bridge adds weights of its own, such as the parts of a joint matrix.
        named = {name.replace("._original_component", ""): t for name, t in state.items()}
        model.load_state_dict(named, strict=False)
        return huggingface.fastest(model, self.runner.device)


def _fields(model: adapter.TransformerModel) -> dict[str, Any]:
    return dict(vars(model.cfg))


def network_of(converted: Converted, device: torch.device) -> Network:
    """On the fused forward, unless the model has a part which that lacks."""
    kind = VariantNetwork if isinstance(converted.config, VariantConfig) else FusedNetwork
    return kind(converted, device)


def from_model(model: adapter.TransformerModel) -> Network:
    """Fused, where the model's own parameters on the fused forward give its logits."""
    hooked = as_runner(model)
    with suppress(UserError, KeyError, RuntimeError):
        config = hooked_config(_fields(model))
        if hooked.dtype == torch.float32 and not isinstance(config, VariantConfig):
            converted = Converted(adapter.weights_of(model, config), config, "HookedTransformer")
            if agree(FusedNetwork(converted, hooked.device).runner, hooked):
                adapter.mark_plain(model)
                return FusedNetwork(converted, hooked.device, live=model)
    return _Bridge(model) if bridging.is_bridged(model) else LiveNetwork(model)

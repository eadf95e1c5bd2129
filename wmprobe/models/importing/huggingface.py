"""Hugging Face models: on the fused forward if that equals them, else through TransformerLens."""

import copy
import json
import zlib
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models import adapter, bridging, hub
from wmprobe.models.importing import pretrained
from wmprobe.models.importing.files import read_json
from wmprobe.models.importing.layouts import convert
from wmprobe.models.importing.networks import (
    FusedNetwork,
    Network,
    Stored,
    agree,
    cannot_save,
    sample_tokens,
)
from wmprobe.models.importing.pretrained import load_tokenizer
from wmprobe.models.runners import FunctionRunner, Runner, as_runner
from wmprobe.models.weights import Weights


class BridgedNetwork(Network):
    """A model of our own copying. TransformerLens wraps a twin, which shares its parameters."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._model, self._device = model.to(device).eval(), device
        self.family = type(model).__name__

    @cached_property
    def runner(self) -> Runner:
        try:
            return as_runner(verified_bridge(self._model))
        except NotApplicableError as error:
            self.assumed = [f"{error} So it gets the analyses of behaviour only."]
            return _as_function(self._model, reason=self.assumed[0])

    def fresh(self, seed: int) -> Network:
        return BridgedNetwork(pretrained.initialised(self._model.config, seed), self._device)

    def stored(self) -> Stored:
        runner = self.runner
        running = runner.model.original_model if runner.has_internals else self._model
        for name in bridging.own_code(self._model) or bridging.own_code(running):
            raise cannot_save(f"{name} has a hook or a forward pass of its own")
        config = json.loads(self._model.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)
        body = {"kind": "transformers", "config": config}
        weights = {name: weight.cpu() for name, weight in self._model.state_dict().items()}
        with suppress(UserError):
            reopened = pretrained.with_weights(pretrained.config_of(config), weights)
            if agree(runner, _as_function(reopened.to(self._device))):
                return body, weights
        raise cannot_save("its config and weights alone do not give its logits")

    @classmethod
    def restored(cls, body: Mapping[str, Any], weights: Weights, device: torch.device) -> Network:
        if (config := pretrained.config_of(body["config"])) is None:
            raise UserError("this version of transformers does not know its architecture.")
        return cls(pretrained.with_weights(config, weights), device)


class HubNetwork(Network):
    """A model on the Hub, which is stored as its name and commit until its weights are changed."""

    def __init__(self, name: str, device: torch.device, *, revision: str | None = None) -> None:
        with pretrained.loading(name):
            self._name, self._revision = name, revision or hub.commit_of(name)
        model = pretrained.read_model(name, revision=self._revision)
        self._inner, self.family = fastest(model, device), type(model).__name__
        fused = isinstance(self._inner, FusedNetwork)
        self._as_loaded = _checksums(self._inner.stored()[1] if fused else model.state_dict())

    @property
    def runner(self) -> Runner:
        return self._inner.runner

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self._name, revision=self._revision)

    @property
    def assumed(self) -> Any:  # type: ignore[override]
        return self._inner.assumed

    def fresh(self, seed: int) -> Network | None:
        return self._inner.fresh(seed)

    def stored(self) -> Stored:
        body, weights = self._inner.stored()
        if _checksums(weights) != self._as_loaded:
            return body, weights
        return {"kind": "hub", "name": self._name, "revision": self._revision}, {}

    @classmethod
    def restored(cls, body: Mapping[str, Any], weights: Weights, device: torch.device) -> Network:
        return cls(body["name"], device, revision=body["revision"])


def _checksums(weights: Weights) -> dict[str, int]:
    return {name: zlib.crc32(t.cpu().contiguous().numpy().data) for name, t in weights.items()}


@torch.no_grad()
def verified_bridge(model: Any, tokenizer: Any = None) -> adapter.TransformerModel:
    """A bridge that gives the model's own logits, and runs whatever code the user put in it."""
    copied, called = bridging.twin(model), set[str]()
    plain = _as_function(copied)
    with ExitStack() as stack:
        for place, part in bridging.own_code(copied).items():
            stack.enter_context(part.register_forward_pre_hook(lambda *_, at=place: called.add(at)))
        logits, needed = plain(sample_tokens(plain.shape)), set(called)

        def faithful() -> bool:
            called.clear()
            return agree(as_runner(bridge), lambda _: logits) and called >= needed

        fault = None
        try:
            bridge = bridging.bridge_over(copied, tokenizer)
            with suppress(AttributeError):
                if faithful():
                    return bridge
                skipped = min(needed - called, default=None)
                fault = f"it skips the code of {skipped}" if skipped else "its logits differ"
            bridging.delegate_attention(bridge)
            if faithful():
                return bridge
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Another's code, which can fail in any way.
            fault = fault or str(error).partition("\n")[0] or type(error).__name__
    fault = fault or "its logits differ"
    version, name = adapter.lens_version(), type(model).__name__
    raise NotApplicableError(f"TransformerLens {version} cannot run this {name} ({fault:.200}).")


@torch.no_grad()
def require_causal(model: Any) -> None:
    """Refuse a model that does not run, or whose logits at a token see the tokens after it."""
    name = type(model).__name__
    if model.get_output_embeddings() is not None and not model.config.is_encoder_decoder:
        plain = _as_function(model)
        tokens = sample_tokens(plain.shape)[:, :4]
        tokens[1, :-1], tokens[1, -1] = tokens[0, :-1], (tokens[0, -1] + 1) % plain.shape.d_vocab
        with hub.loading(name, f"This {name} fails on a batch of tokens"):
            one, other = plain(tokens)[:, :-1]
        if not one.isfinite().any() or one.isnan().any():
            raise UserError(f"The logits of this {name} are not numbers. Did its training diverge?")
        if (one - other).nan_to_num().abs().max() <= 1e-4 * one[one.isfinite()].abs().max():
            return
    raise UserError(
        f"A {name} does not predict a next token from those before it. Give a causal language "
        "model, as AutoModelForCausalLM loads."
    )


def from_live(model: Any, device: torch.device) -> Network:
    """From a copy, so that the user's model stays as it is. It may carry a peft adapter."""
    try:
        own = copy.deepcopy(model).float().eval()
    except (RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"This {type(model).__name__} cannot be copied in float32 ({error!s:.200}). For the "
            "analyses of behaviour, pass a function from tokens to logits."
        ) from error
    own = own if bridging.is_transformers_model(own) else pretrained.merged(own)
    for part in list(own.modules()):
        for name, child in part.named_children():
            setattr(part, name, bridging.unwrapped(child))
    own.set_attn_implementation("eager")
    return fastest(own, device)


def from_folder(folder: Path, device: torch.device) -> Network:
    """From what ``save_pretrained`` or a ``Trainer`` wrote."""
    network = fastest(pretrained.read_model(str(folder)), device)
    if home := pretrained.tokenizer_home(folder):
        network.tokenizer = load_tokenizer(home)
    if (state := folder / "trainer_state.json").is_file():
        with suppress(ValueError, LookupError, TypeError):
            network.step = int(read_json(state)["global_step"])
    return network


def fastest(model: Any, device: torch.device) -> Network:
    require_causal(model)
    if model.config.model_type == "gpt2" and not bridging.own_code(model):
        with suppress(UserError):
            fused = FusedNetwork(convert(model.state_dict(), model.config.to_dict()), device)
            if agree(fused.runner, _as_function(model)):
                return fused
    return BridgedNetwork(model, device)


def _as_function(model: Any, **options: Any) -> Runner:
    d_vocab = len(model.get_output_embeddings().weight)
    return FunctionRunner(model, d_vocab, hub.window(model.config), **options)

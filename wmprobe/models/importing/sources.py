"""What was given as a model, be it a file, a folder, a name or an object, as a network."""

import glob
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wmprobe.errors import UserError
from wmprobe.models import adapter, bridging
from wmprobe.models.importing import huggingface, live, pretrained
from wmprobe.models.importing.files import read_checkpoint
from wmprobe.models.importing.layouts import convert
from wmprobe.models.importing.networks import FunctionNetwork, FusedNetwork, Network, agree
from wmprobe.settings import read_settings

_WEIGHT_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "weights", "net")
_CONFIG_KEYS = ("args", "hyper_parameters", "config", "cfg", "model_config", "model_args")
"""The later ones override: nanoGPT's ``config`` holds its script's defaults, resumed or not."""
_STEP_KEYS = ("iter_num", "step", "global_step", "iteration", "iter")
_STEP_IN_A_NAME = re.compile(r"(?:step|iter|checkpoint|ckpt)[-_=]?(\d+)(?:\.\w+)?$")
_NO_PART_OF_THE_MODEL = re.compile(r"(\w*_)?(loss|criterion|metric|acc)\w*\.")
"""What a Lightning module holds beside its model, such as the class weights of its loss."""
_ADAPTERS = re.compile(r"lora|adapter|peft", re.IGNORECASE)
_FILE_ENDINGS = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".pkl")
_WINDOW_OF_A_FUNCTION = 1024


def open_network(
    model: Any,
    settings: Mapping[str, Any],
    device: torch.device,
    *,
    prompt: Callable[[], list[int]],
) -> Network:
    """``settings`` holds what the user knows and the weights do not say. ``prompt`` gives tokens
    to try a function on."""
    model = bridging.unwrapped(model)
    if isinstance(network := getattr(model, "network", model), Network):
        return network
    if isinstance(model, str | PathLike):
        return _from_name(model, settings, device)
    if isinstance(model, Mapping):
        return _from_checkpoint(model, settings, device)
    if adapter.is_model(model):
        network = live.from_model(model)
        network.tokenizer = getattr(model, "tokenizer", None)
        return network
    if bridging.is_transformers_model(model) or hasattr(model, "active_peft_config"):
        return huggingface.from_live(model, device)
    if not callable(model):
        raise UserError(
            "A model is a file, a Hugging Face name, folder or model, a TransformerLens model, or "
            f"a function from tokens to logits, not a {type(model).__name__}."
        )
    return _from_function(model, settings, prompt)


def _from_name(name: str | PathLike[str], settings: Mapping[str, Any], device: torch.device) -> Any:
    path = Path(name).expanduser()
    if (path.parent / pretrained.ADAPTER).is_file() and path.is_file():
        raise UserError(
            f"{path} stands beside an adapter, which the file alone would lose. Give the folder."
        )
    if path.is_dir():
        network = huggingface.from_folder(path, device)
    elif path.exists() or not is_hub_name(name):
        body = read_checkpoint(path)
        beside = path.with_name("config.json")
        found = read_settings(beside) if beside.is_file() else {}
        try:
            network = _from_checkpoint(body, settings, device, beside=found)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
    else:
        return huggingface.HubNetwork(pretrained.hub_name(name), device)
    if network.step is None and (numbered := _STEP_IN_A_NAME.search(path.name)):
        network.step = int(numbered[1])
    return network


def is_hub_name(name: object) -> bool:
    """Whether this could be a name on the Hub, given that no such file exists."""
    return (
        isinstance(name, str)
        and bool(re.fullmatch(r"\w[\w.-]*([/\\]\w[\w.-]*)?", name))
        and not name.lower().endswith((*_FILE_ENDINGS, ".json", ".txt"))
    )


def _from_checkpoint(
    body: Mapping[str, Any],
    given: Mapping[str, Any],
    device: torch.device,
    *,
    beside: Mapping[str, Any] = {},
) -> Network:
    held = next((body[key] for key in _WEIGHT_KEYS if isinstance(body.get(key), Mapping)), body)
    state = _own_weights(held)
    if not state:
        raise UserError(f"There are no weights here, only {', '.join(map(str, body)):.200}.")
    for key, part in body.items():
        if part is not held and _ADAPTERS.search(str(key)) and _own_weights(part):
            raise UserError(
                f"The weights under {key!r} are an adapter, which would be lost. Merge it into the "
                "model's weights, or save it with peft and give its folder."
            )
    # nanoGPT's model_args say all, and a config.json beside them is some other model's.
    settings = {**({} if "model_args" in body else beside), **_settings_in(body), **given}
    config = pretrained.config_of(settings) if settings.get("model_type") != "gpt2" else None
    if config is not None and not any(name.endswith(".W_E") for name in state):
        copies = {name: tensor.detach().clone() for name, tensor in state.items()}
        network = huggingface.fastest(pretrained.with_weights(config, copies), device)
    else:
        network = live.network_of(convert(state, settings), device)
    network.step = next((body[key] for key in _STEP_KEYS if isinstance(body.get(key), int)), None)
    return network


def _own_weights(held: Any) -> dict[str, Tensor]:
    """Under the model's own names, whatever wrapper or attribute held it when it was saved."""
    state = {
        re.sub(r"(?<![^.])_orig_mod\.", "", str(name)): tensor
        for name, tensor in (held.items() if isinstance(held, Mapping) else ())
        if isinstance(tensor, Tensor) and not _NO_PART_OF_THE_MODEL.match(str(name))
    }
    levels = zip(*(name.split(".")[:-2] for name in state), strict=False)
    shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, levels)))
    return {name.split(".", shared)[-1]: tensor for name, tensor in state.items()}


def _settings_in(body: Mapping[str, Any]) -> dict[str, Any]:
    """Lightning's hyperparameters may hold the model's config in turn."""
    settings: dict[str, Any] = {}
    for key in _CONFIG_KEYS:
        if isinstance(part := body.get(key), Mapping):
            settings |= {**part, **_settings_in(part)}
    return settings


def _from_function(
    function: Any, settings: Mapping[str, Any], prompt: Callable[[], list[int]]
) -> Network:
    if isinstance(function, torch.nn.Module) and not adapter.has_hooks(function):
        own = getattr(function, "config", None)
        settings = {**getattr(own, "__dict__", {}), **settings}
        if (fused := _as_gpt(function, settings)) is not None:
            return fused
    window = settings.get("n_ctx") or settings.get("block_size")
    network = FunctionNetwork(function, n_ctx=window or _WINDOW_OF_A_FUNCTION, prompt=prompt())
    if not window:
        network.assumed = [
            f"The function takes {_WINDOW_OF_A_FUNCTION} positions. Set n_ctx under config."
        ]
    return network


def _as_gpt(module: torch.nn.Module, settings: Mapping[str, Any]) -> Network | None:
    """A live nanoGPT gives only its last logits, and those settle its activation."""
    device = next((parameter.device for parameter in module.parameters()), torch.device("cpu"))

    def last(tokens: Tensor) -> Tensor:
        with adapter.evaluating(module):
            output = module(tokens.to(device))
        return (output[0] if isinstance(output, tuple) else output)[:, -1:]

    for act_fn in ("gelu", "gelu_new", "relu"):
        with suppress(UserError):
            converted = convert(module.state_dict(), {**settings, "act_fn": act_fn})
            network = FusedNetwork(converted, device)
            if agree(network.runner, last, start=-1):
                return network
    return None


def expand(model: Any) -> list[Any]:
    """The checkpoints that a list, or a pattern such as ``ckpt_*.pt``, stands for."""
    if isinstance(model, list | tuple):
        return [each for part in model for each in expand(part)]
    if isinstance(model, str | PathLike) and "*" in str(model):
        if not (found := sorted(glob.glob(str(Path(model).expanduser())))):  # noqa: PTH207
            raise UserError(f"{model}: no file matches this pattern.")
        return list(map(Path, found))
    return [model]

"""Hugging Face models and tokenizers, from a name, a folder, an adapter or bare weights.

Every weight must have its place, and no code from a file is run.
"""

import copy
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from wmprobe.errors import UserError
from wmprobe.models import hub
from wmprobe.models.importing.files import read_checkpoint, read_json, read_vocabulary
from wmprobe.models.importing.layouts import require_weights
from wmprobe.models.weights import Weights

ADAPTER = "adapter_config.json"
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "merges.txt")
_WRAPPERS = {r"^module\.": "", r"_orig_mod\.": ""}
"""What ``DataParallel`` and ``torch.compile`` put in the names of weights."""
_AS_WE_RUN_IT = {"dtype": torch.float32, "attn_implementation": "eager"}


def hub_name(name: str | PathLike[str]) -> str:
    """On Windows, a name such as ``org/model`` that went through a path has a backslash."""
    return os.fspath(name).replace("\\", "/")


def loading(name: str) -> AbstractContextManager[None]:
    return hub.loading(
        name,
        f"{name} is no file here, and no Hugging Face language model that loads without running "
        "its own code",
    )


def read_model(name: str, *, revision: str | None = None) -> Any:
    """From the Hub, or from what ``save_pretrained`` or a ``Trainer`` wrote."""
    from transformers import AutoModelForCausalLM

    if os.path.isdir(folder := Path(name)):  # noqa: PTH112 (pathlib raises on a long name)
        if not any(folder.glob("*.safetensors")):
            for pickled in (*folder.glob("pytorch_model*.bin"), *folder.glob("adapter_model.bin")):
                read_checkpoint(pickled)  # For its refusal of imports, which names them.
        _require_json(folder, "config.json", ADAPTER)
        if (folder / ADAPTER).is_file():
            return _adapted(folder)
        if not (folder / "config.json").is_file():
            raise UserError(
                f"{folder} has no config.json, so it is no Hugging Face model. For nanoGPT or "
                "TransformerLens weights, name the file."
            )
    try:
        with loading(name):
            options = {"revision": revision, "trust_remote_code": False, "key_mapping": _WRAPPERS}
            return _whole(AutoModelForCausalLM, name, **options)
    except UserError as error:
        raise UserError(str(error) if name in str(error) else f"{name}: {error}") from error


def _require_json(folder: Path, *names: str) -> None:
    """For our reader's limits and messages, before another library reads them."""
    for path in (folder / name for name in names):
        if path.is_file() and not isinstance(read_json(path), dict):
            raise UserError(f"{path} holds no mapping from keys to values.")


def _whole(kind: Any, name: str | None, **options: Any) -> Any:
    """transformers would leave random whatever it does not find."""
    with torch.random.fork_rng(devices=[]):
        model, report = kind.from_pretrained(
            name, output_loading_info=True, ignore_mismatched_sizes=True, **_AS_WE_RUN_IT, **options
        )
    require_weights(report["missing_keys"], report["unexpected_keys"])
    for key, found, expected in sorted(report["mismatched_keys"]):
        raise UserError(f"{key} has shape {tuple(found)}, expected {tuple(expected)}.")
    return model.eval()


def with_weights(config: Any, weights: Weights) -> Any:
    """The architecture of ``config``, which may share its memory with ``weights``."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

    with hub.loading(config.model_type, f"These weights are no {config.model_type} language model"):
        kind = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
        return _whole(kind, None, config=copy.deepcopy(config), state_dict=dict(weights))


def initialised(config: Any, seed: int) -> Any:
    from transformers import AutoModelForCausalLM

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return AutoModelForCausalLM.from_config(
            copy.deepcopy(config), trust_remote_code=False, **_AS_WE_RUN_IT
        ).eval()


def config_of(settings: Mapping[str, Any]) -> Any:
    """The Hugging Face config that ``settings`` are, if they name an architecture."""
    from transformers import CONFIG_MAPPING

    if not isinstance(kind := settings.get("model_type"), str) or kind not in CONFIG_MAPPING:
        return None
    with hub.loading(kind, f"These are not the settings of a {kind} model"):
        return CONFIG_MAPPING[kind].from_dict({key: _revived(v) for key, v in settings.items()})


def _revived(value: Any) -> Any:
    """transformers writes an infinite number to JSON as ``{"__float__": "Infinity"}``."""
    if isinstance(value, dict) and "__float__" in value:
        return float(value["__float__"])
    if isinstance(value, dict):
        return {key: _revived(inner) for key, inner in value.items()}
    return [_revived(inner) for inner in value] if isinstance(value, list) else value


def _adapted(folder: Path) -> Any:
    from peft import PeftConfig, get_peft_model

    with hub.loading(str(folder), f"{folder}: cannot apply this adapter"):
        if any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin")):
            raise UserError(
                f"{folder} holds both a model and an adapter. Move the adapter's files to a folder "
                "of their own, and give that."
            )
        config = PeftConfig.from_pretrained(str(folder))
        if getattr(config, "megatron_config", None):
            raise UserError(
                f"{folder}: megatron_config would import code, which wmprobe never does."
            )
        base = read_model(_base_of(folder))
        with torch.random.fork_rng(devices=[]):
            model = get_peft_model(base, config)
        report = model.load_adapter(str(folder), model.active_adapter, torch_device="cpu")
        require_weights(report.missing_keys, report.unexpected_keys)
        return merged(model)


def _base_of(folder: Path) -> str:
    """A base model's relative path may be from the adapter's folder, or from any above it."""
    name = read_json(folder / ADAPTER).get("base_model_name_or_path")
    if not isinstance(name, str) or not name:
        raise UserError(f"{folder / ADAPTER} names no model. Set base_model_name_or_path there.")
    places = (Path(name), *(home / name for home in (folder, *folder.resolve().parents)))
    base = next((place for place in places if place.is_dir()), None)
    if base is not None and (base / ADAPTER).is_file():
        raise UserError(
            f"The base model of {folder}, {base}, holds an adapter itself. Keep each in a folder "
            "of its own, and merge the first with peft's merge_and_unload."
        )
    return str(base or name)


@torch.no_grad()
def merged(adapted: Any) -> Any:
    """A peft model's base model, with the adapter added to its weights."""
    tokens = torch.arange(8, device=adapted.device)[None] % adapted.config.vocab_size
    before = adapted.eval()(input_ids=tokens).logits
    if not adapted.active_peft_config.is_prompt_learning:
        model = adapted.merge_and_unload()
        if (model(tokens).logits - before).abs().max() <= 1e-3 * before.abs().max():
            return model
    raise UserError(
        "This adapter cannot be merged into its model's weights. For the analyses of behaviour, "
        "pass wmprobe.wrap a function from tokens to logits."
    )


def tokenizer_home(folder: Path) -> str | None:
    """A Trainer often saves the tokenizer once, beside its checkpoints; an adapter's is often its
    base model's."""
    for home in [folder, folder.parent] if folder.name.startswith("checkpoint-") else [folder]:
        if any((home / name).is_file() for name in _TOKENIZER_FILES):
            return str(home)
    if not (folder / ADAPTER).is_file():
        return None
    return tokenizer_home(Path(base)) if Path(base := _base_of(folder)).is_dir() else base


def load_tokenizer(name: str, *, revision: str | None = None) -> Any:
    """The tokenizer of a folder or of a name on the Hub."""
    from transformers import AutoTokenizer

    _require_json(folder := Path(name), "tokenizer.json", "tokenizer_config.json")
    if (folder / "tokenizer.json").is_file() and not (folder / "tokenizer_config.json").is_file():
        # AutoTokenizer would rebuild it as the kind that usually goes with the architecture.
        return read_vocabulary(folder / "tokenizer.json")
    with hub.loading(name, f"{name}: cannot load a tokenizer"):
        return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)

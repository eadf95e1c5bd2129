"""Weights and vocabularies from other people's files. Nothing in them is imported or executed."""

import io
import json
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import safetensors.torch
import torch

from wmprobe.errors import UserError
from wmprobe.tasks.formats.tokenizers import SubwordTokenizer, Tokenizer, as_tokenizer
from wmprobe.text import decode, parse_json

_WORD_TABLES = ("stoi", "vocab", "token_to_id", "word_to_id", "token2id", "word2id", "word2idx")
_TOKEN_TABLES = ("itos", "id_to_token", "id_to_word", "id2token", "id2word", "idx2word")
_CONFIGS = ("Config", "argparse.Namespace", ".PosixPath", ".WindowsPath")
_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
_NUMPY = [
    *((_NUMPY_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    np.dtype,
    *(type(np.dtype(code)) for code in "?bhilBefd"),
]


class _Fields:
    """Stands in for a pickled config object, whose class is never looked up."""

    home = ""

    def __init__(self, *parts: object) -> None:
        """A path is pickled as its parts."""


def _plain(value: Any, depth: int = 3) -> Any:
    """Config objects as dicts. One of Hugging Face's says its architecture by its class alone."""
    if isinstance(value, _Fields):
        library, *path = value.home.split(".")
        named = {"model_type": _model_type(path[-1])} if library == "transformers" else {}
        value = named | vars(value)
    if depth and isinstance(value, Mapping):
        return {key: _plain(inner, depth - 1) for key, inner in value.items()}
    return value


def _model_type(config: str) -> str | None:
    from transformers.models.auto.configuration_auto import config_class_to_model_type

    return config_class_to_model_type(config)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot read ({error.strerror}).") from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    """What ``torch.save`` or safetensors wrote, with any config object as a plain dict."""
    content = read_bytes(path)
    if content.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the weights. Run git lfs pull.")
    try:
        is_safetensors = content[8:9] == b"{"
        body = safetensors.torch.load(content) if is_safetensors else _unpickled(content, path)
    except UserError:
        raise
    except Exception as error:  # Either reader raises many kinds for a damaged file.
        lines = str(error).splitlines() or [type(error).__name__]
        reason = next((line for line in lines if "GLOBAL" in line), lines[0]).strip()
        raise UserError(
            f"{path} is damaged, or is no file of plain weights from torch.save or safetensors "
            f"({reason:.200})."
        ) from error
    if not isinstance(body, Mapping):
        raise UserError(f"{path} holds a {type(body).__name__}, where named weights are expected.")
    return {str(k): _plain(v) for k, v in body.items()}


def _unpickled(content: bytes, path: Path) -> Any:
    with torch.serialization.safe_globals(_NUMPY):  # type: ignore[arg-type]
        named = []
        if zipfile.is_zipfile(io.BytesIO(content)):
            named = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content))
        configs = [name for name in named if name.endswith(_CONFIGS)]
        dicts = [name for name in named if name.endswith(".AttributeDict")]
        if others := sorted(set(named) - {*configs, *dicts}):
            _refuse(path, ", ".join(others[:4]), "Save model.state_dict() and a plain dict instead")
        stand_ins = [(type("Fields", (_Fields,), {"home": name}), name) for name in configs]
        stand_ins += [(OrderedDict, name) for name in dicts]
        with torch.serialization.safe_globals(stand_ins):  # type: ignore[arg-type]
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _refuse(path: Path, imported: str, way_out: str) -> NoReturn:
    raise UserError(
        f"{path} is a pickle that imports {imported}, and wmprobe runs no code from a file. "
        f"{way_out}."
    )


def read_vocabulary(path: Path) -> Tokenizer:
    """From JSON, nanoGPT's ``meta.pkl``, a ``tokenizer.json``, or a ``.txt`` of one word a line."""
    content = read_bytes(path)
    if path.suffix.lower() in (".pkl", ".pickle") or content.startswith(b"\x80"):
        body = _plain_pickle(content, path)
    elif path.suffix.lower() == ".txt":
        body = read_text(path).splitlines()
    else:
        body = read_json(path)
    try:
        if isinstance(body, dict) and isinstance(body.get("model"), dict):
            return SubwordTokenizer(json.dumps(body))
        return as_tokenizer(_word_table(body))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path), where=str(path)).text


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path), where=str(path))


def _word_table(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    for key in (*_WORD_TABLES, *_TOKEN_TABLES):
        if isinstance(body.get(key), dict | list):
            return _word_table(body[key])
    if all(str(key).isdigit() and isinstance(word, str) for key, word in body.items()):
        return {word: int(token) for token, word in body.items()}
    return body


def _plain_pickle(content: bytes, path: Path) -> Any:
    class Plain(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> NoReturn:
            _refuse(path, f"{module}.{name}", "Save the vocabulary as JSON, from word to token")

    try:
        return Plain(io.BytesIO(content)).load()
    except UserError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        raise UserError(f"{path} is damaged, or is no pickle of a vocabulary ({error}).") from error

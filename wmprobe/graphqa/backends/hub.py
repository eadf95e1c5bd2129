"""Hugging Face models by name or folder: their tokenizers, windows and fingerprints."""

import gc
import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from wmprobe.errors import UserError
from wmprobe.models.hub import commit_of, loading


def unload(loader: Any) -> None:
    """Free the model in a loader's ``lru_cache``, which would keep it until the next has loaded."""
    import torch

    if loader.cache_info().currsize:
        loader.cache_clear()
        gc.collect()
        torch.cuda.empty_cache()


@lru_cache(maxsize=8)
def _loaded(kind: str, name: str, stamp: object) -> Any:
    import transformers

    with loading(name):
        return getattr(transformers, kind).from_pretrained(name, trust_remote_code=False)


def load_tokenizer(name: str) -> Any:
    """The model's tokenizer."""
    return _loaded("AutoTokenizer", name, _stamps(name))


def load_config(name: str) -> Any:
    """The model's config, without its weights."""
    return _loaded("AutoConfig", name, _stamps(name))


def window(name: str) -> int | None:
    """The most tokens that the model was built to hold."""
    return getattr(load_config(name).get_text_config(), "max_position_embeddings", None)


def fingerprint(name: str) -> str:
    """The hub's commit of a model, or a hash of a folder's files."""
    load_config(name)
    if stamps := _stamps(name):
        return _folder_digest(stamps)
    with loading(name):
        return commit_of(name, offline=True)  # Loading the config has asked the hub.


def load_network(kind: str, name: str, weights: str, **options: Any) -> Any:
    """A model of the class ``kind``, with the weights whose :func:`fingerprint` is ``weights``."""
    import transformers

    revision = {} if Path(name).is_dir() else {"revision": weights}
    with loading(name):
        return getattr(transformers, kind).from_pretrained(
            name, trust_remote_code=False, **revision, **options
        )


def _stamps(name: str) -> tuple[tuple[Path, int, int], ...]:
    folder = Path(name)
    files = sorted(p for p in folder.iterdir() if p.is_file()) if folder.is_dir() else []
    return tuple((p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in files)


@lru_cache(maxsize=8)
def _folder_digest(stamps: tuple[tuple[Path, int, int], ...]) -> str:
    digest = hashlib.sha256()
    for path, _, _ in stamps:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def as_chat(tokenizer: Any, prompt: str) -> str:
    """The prompt as a user's message, or as it stands for a model with no chat template."""
    if not tokenizer.chat_template:
        return prompt
    message = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True)


def encode(tokenizer: Any, text: str, *, offsets: bool = False) -> Any:
    """The whole of a text from :func:`as_chat`. A template brings its own special tokens."""
    return tokenizer(
        text,
        add_special_tokens=not tokenizer.chat_template,
        truncation=False,
        return_offsets_mapping=offsets,
        verbose=False,
    )


def tokenize(tokenizer: Any, prompt: str) -> Any:
    """A prompt as the model gets it."""
    return encode(tokenizer, as_chat(tokenizer, prompt))


def begin_answer(tokenizer: Any, prompt: str) -> tuple[str, int, int]:
    """A prompt's text with the reply begun by ``###``, and the tokens of Yes and No after it."""
    chat = as_chat(tokenizer, prompt)
    text = chat + ("###" if chat[-1].isspace() else " ###")
    ids, yes, no = (list(encode(tokenizer, text + end).input_ids) for end in ("", " Yes", " No"))
    if not yes[: len(ids)] == no[: len(ids)] == ids or yes[: len(ids) + 1] == no[: len(ids) + 1]:
        raise UserError("This tokenizer does not tell Yes from No in the one token after ###.")
    return text, yes[len(ids)], no[len(ids)]

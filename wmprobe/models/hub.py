"""What every user of a Hugging Face model needs: its commit, its window, and advice on failure."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wmprobe.errors import UserError

_UNBOUNDED_WINDOW = 2048
_GATED = (
    "It is gated: accept its terms on its Hugging Face page, and put an access token of that "
    "account in the variable HF_TOKEN."
)
_A_MODEL = (
    "Give a Hugging Face name such as HuggingFaceTB/SmolLM2-135M-Instruct, or a folder written by "
    "save_pretrained. A private or gated model needs a token in HF_TOKEN."
)


@contextmanager
def loading(name: str, failure: str | None = None) -> Iterator[None]:
    """Turn whatever a loader raises for a bad name or file into advice, which ``failure`` opens."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        advice = _GATED if "gated repo" in str(error).lower() else _A_MODEL
        failure = failure or f"Cannot load the model {name!r}"
        raise UserError(f"{failure} ({reason}). {advice}") from error


def commit_of(name: str, *, offline: bool = False) -> str:
    """The newest commit of a model on the Hub, or the last one fetched if that is out of reach."""
    from transformers.utils import cached_file

    # A config does not say its commit, but the cache keeps each in a folder of that name.
    return Path(cached_file(name, "config.json", local_files_only=offline)).parent.name


def window(config: Any) -> int:
    """The most positions that a Hugging Face model takes."""
    text = config.get_text_config()
    stated = (getattr(text, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    return next((size for size in stated if size and size > 0), _UNBOUNDED_WINDOW)


def rotary_switch(config: Any) -> float:
    """The length past which a model such as Phi-3 turns every key by other frequencies, so that a
    prefix no longer has the activations that it has alone. Infinite for any other model."""
    rotary = getattr(config.get_text_config(), "rope_parameters", None) or {}
    longrope = rotary.get("rope_type") == "longrope"
    return rotary["original_max_position_embeddings"] if longrope else math.inf

"""Ollama's window. It shortens a prompt that does not fit, and its answer does not say so."""

from contextlib import suppress

from wmprobe.graphqa.backends.base import Model
from wmprobe.graphqa.backends.connection import Connection
from wmprobe.graphqa.backends.responses import Transient, body_of

FINGERPRINT = "fp_ollama"
_ROUND = 64
"""Half of any usual window is a multiple of this."""


async def loaded_window(connection: Connection, model: Model) -> int | None:
    """From its list of loaded models, which an old version or a proxy may not give."""
    names = {model.name.lower(), f"{model.name.lower()}:latest"}
    with suppress(Transient, ValueError, LookupError, TypeError, AttributeError):
        page = await connection.call("GET", f"{str(model.server).removesuffix('/v1')}/api/ps")
        for loaded in body_of(page)["models"]:
            if loaded["name"].lower() in names:
                return int(loaded["context_length"]) or None
    return None


def may_be_halved(read: int, window: int | None) -> bool:
    """Whether Ollama leaves ``read`` tokens of an over-long prompt.

    It leaves ``window - (window - kept) // 2``, where it keeps the first four or five, unless the
    model's ``num_keep`` asks for more, as Llama 3's 24 does.
    """
    if window is None:
        return read > _ROUND and read % _ROUND in (2, 3)
    return 0 <= read - window // 2 <= 16

"""Where a server may have done something other than what it was asked."""

from collections.abc import Iterable

import pandas as pd

from wmprobe.graphqa.backends import Model, Sampling, ollama
from wmprobe.graphqa.backends.base import ANSWERED
from wmprobe.text import parse_json

_UNCOUNTED = (
    "Without a tokenizer (--tokenizer; model.tokenizer in a study), token counts before sending "
    "are estimates, and an over-long prompt is caught only if the server refuses it or reports "
    "more than the context. Ollama truncates it in silence, which can be missed where its "
    "/api/ps does not give the window."
)
_OLLAMA = (
    "This server is Ollama, which ignores top_k, min_p and repeat_penalty in a request and applies "
    "the model's own. Turn them off in a Modelfile: top_k 0, min_p 0, repeat_penalty 1."
)


def server_doubts(models: Iterable[Model], replies: pd.DataFrame, sampling: Sampling) -> list[str]:
    """Sentences on how the servers of these models read the prompts and drew the ``replies``."""
    served = [model for model in models if model.server]
    if not served:
        return []
    found = [_UNCOUNTED] if any(model.tokenizer is None for model in served) else []
    table = replies.reindex(columns=["status", "only_reasoning", "sent", "system_fingerprint"])
    if (table.system_fingerprint == ollama.FINGERPRINT).any():
        found.append(_OLLAMA)
    answered = table[table.status.isin(ANSWERED)]
    sent = [parse_json(text, where="sent").keys() for text in answered.sent.dropna()]
    sampled = sampling.temperature > 0
    counts = {
        f"were drawn without top_p {sampling.top_p:g}, which the server refused": sum(
            sampled and sampling.top_p < 1 and "top_p" not in names for names in sent
        ),
        "were drawn without a seed, which the server refused": sum(
            sampled and "seed" not in names for names in sent
        ),
        "have no record of what was sent, and may have been drawn with the server's own top-k, "
        "min-p or repetition penalty": len(answered) - len(sent),
        "hold reasoning and no answer after it, and count as not correct. Raise max_tokens, or "
        "check the server's reasoning parser": int(answered.only_reasoning.eq(True).sum()),
    }
    return found + [f"{n:,} of {len(table):,} replies {what}." for what, n in counts.items() if n]

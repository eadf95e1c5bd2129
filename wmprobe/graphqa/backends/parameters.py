"""The sampling parameters of a chat completion, fitted to what a server accepts."""

import re
from collections.abc import Mapping
from typing import Any

from wmprobe.errors import UserError
from wmprobe.graphqa.backends import logprobs
from wmprobe.graphqa.backends.base import Request, Sampling

LIMITS = ("max_tokens", "max_completion_tokens")
NEUTRAL = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
"""Values that turn off what servers add by themselves. vLLM and llama.cpp name the last apart."""

_MOST_LISTED, _FEWEST_LISTED = 20, 5
"""The likeliest tokens to ask for at each place: OpenAI's limit, and that of some others."""

_UNSUPPORTED = re.compile(
    r"unsupported|not (?:yet )?(?:support|permitted|allowed)|unrecogni[sz]ed|unexpected|unknown"
    r"|extra_forbidden|cannot both",
    re.IGNORECASE,
)
_UNKNOWN_FIELD = re.compile(
    r"(?:unknown|unrecogni[sz]ed|unexpected|extra|additional) (?:request )?"
    r"(?:field|parameter|argument|propert|input)",
    re.IGNORECASE,
)
_OUT_OF_RANGE = re.compile(r"greater than|at least|must be|>=", re.IGNORECASE)


class Parameters:
    """Every request starts from what the server's refusals have shown so far.

    Servers cannot be told apart by their address, and one that ignores a parameter says nothing.
    So the first requests hold ``max_tokens``, the only limit that Ollama reads, and all of
    :data:`NEUTRAL`. A refused request is not paid for.
    """

    def __init__(self) -> None:
        self._refused: set[str] = set()
        self._neutral = dict(NEUTRAL)
        self._listed = _MOST_LISTED

    def of(self, request: Request, sampling: Sampling, limit: int | None) -> dict[str, Any]:
        """What to send beside the model's name and the prompt."""
        wanted = {
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": limit,
            "seed": request.seed,
            **self._neutral,
        }
        if sampling.score == "logits":
            wanted |= {"logprobs": True, "top_logprobs": self._listed}
        return {k: v for k, v in wanted.items() if v is not None and k not in self._refused}

    def adapt(self, sent: Mapping[str, Any], refusal: str) -> bool:
        """Learn from a refusal, and say whether the request is worth sending in its new form.

        The neutral parameters go first, because a refusal may quote the whole request.
        """
        named = {name for name in sent if re.search(rf"\b{name}\b", refusal)}
        if named == {"top_k"} and sent["top_k"] < 0 and _OUT_OF_RANGE.search(refusal):
            self._neutral["top_k"] = 0
            return True
        refused = named & NEUTRAL.keys()
        if not named and _UNKNOWN_FIELD.search(refusal):
            refused = sent.keys() & NEUTRAL.keys()
        if not refused and _UNSUPPORTED.search(refusal):
            refused = named & {"max_tokens", "top_p", "seed"} or named & {"temperature"}
        if not refused and "logprobs" in sent and re.search("log.?prob", refusal, re.IGNORECASE):
            if sent["top_logprobs"] == _FEWEST_LISTED:
                raise UserError(logprobs.NOT_GIVEN)
            self._listed = _FEWEST_LISTED
            return True
        if "temperature" in refused and sent["temperature"] != 1 and "logprobs" not in sent:
            raise UserError(
                f"This model refuses the temperature {sent['temperature']:g}, and would sample at "
                "1 without it. Set the temperature to 1."
            )
        self._refused |= refused
        return bool(refused)

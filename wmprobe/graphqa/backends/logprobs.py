"""The log-odds of Yes, from the likeliest tokens that a server lists at each place of a reply."""

import math
import re
from typing import Any

import numpy as np

from wmprobe.errors import NotApplicableError

AT_ONCE = "Answer at once, with no reasoning.\n\n"
"""Opens the prompt, since a chat completion cannot be begun for the model."""
NOT_GIVEN = (
    "This server returns no log-probabilities for this model, so its logits cannot be scored. "
    "Score its text, or load the model locally."
)
_NEVER = -9999.0
"""OpenAI's stand-in for minus infinity, which JSON lacks."""


def read_log_odds(choice: Any) -> float | None:
    """Where the reply says Yes or No, or else where those are likeliest. None if never listed.

    Spellings of a word add up. A word that is not listed gets the last listed probability, which
    is the most that it can have.
    """
    places = (choice.get("logprobs") or {}).get("content") or ()
    if not any(place.get("top_logprobs") for place in places):
        if not places and choice.get("logprobs") is not None:
            return None  # The reply is empty.
        raise NotApplicableError(NOT_GIVEN)
    found = []
    for place in places:
        listed = [(_word(top), _logprob(top)) for top in place.get("top_logprobs") or ()]
        yes, no = ([p for word, p in listed if word == answer] for answer in ("yes", "no"))
        if yes or no:
            least = min(p for _, p in listed)
            log_odds = float(
                np.logaddexp.reduce(yes or [least]) - np.logaddexp.reduce(no or [least])
            )
            if _word(place) in ("yes", "no"):
                return log_odds
            found.append((max(yes + no), log_odds))
    return max(found)[1] if found else None


def _word(token: Any) -> str:
    """Some servers leave in the tokenizer's marks for a space."""
    return re.sub(r"^[\s#*Ġ▁]+|[\s.,!*]+$", "", token["token"]).lower()


def _logprob(token: Any) -> float:
    stated = _NEVER if token["logprob"] is None else float(token["logprob"])
    return stated if math.isfinite(stated) else _NEVER

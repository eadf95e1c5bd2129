"""What every backend takes and gives."""

import re
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol, runtime_checkable
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from wmprobe.settings import Settings

Score = Literal["text", "logits"]
Status = Literal["complete", "cut_off", "too_long", "filtered", "failed"]
ANSWERED: tuple[Status, ...] = ("complete", "cut_off")
UNANSWERED: tuple[Status, ...] = ("too_long", "filtered", "failed")
ENDINGS: dict[str, Status] = {
    **dict.fromkeys(["length", "model_length", "max_tokens", "max_output_tokens"], "cut_off"),
    "content_filter": "filtered",
}
"""What servers' words for the end of a reply mean, where it is not complete."""
KEY_VARIABLE = "WMPROBE_API_KEY"


class Sampling(Settings):
    """How replies are drawn. The defaults are those of the GraphICL paper.

    A ``temperature`` of 0 is greedy. ``top_p`` is the mass of the likeliest tokens to draw from,
    ``max_tokens`` the longest reply, and ``runs`` the number of replies to each question.

    With the ``score`` ``logits`` nothing is drawn, and the other fields do not count: the reply to
    a yes-or-no question is the model's log-odds of Yes, without reasoning.
    """

    later_fields = frozenset({"score"})

    temperature: Annotated[float, Field(ge=0)] = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    max_tokens: Annotated[int, Field(ge=1)] = 8192
    runs: Annotated[int, Field(ge=1)] = 5
    score: Score = "text"

    @model_validator(mode="before")
    @classmethod
    def _nothing_is_drawn_for_logits(cls, fields: Any) -> Any:
        """A server's reply gets a few tokens, since it may put ``###`` before its answer."""
        greedy = {"temperature": 0, "top_p": 1, "max_tokens": 8, "runs": 1}
        for_logits = isinstance(fields, dict) and fields.get("score") == "logits"
        return fields | greedy if for_logits else fields


class Model(Settings):
    """A language model and how to reach it.

    Without ``server``, ``name`` is a Hugging Face model or a folder. With it, ``name`` is what the
    server calls the model, ``tokenizer`` names the one that counts its tokens, and
    ``server_name`` stands for the address in saved results, for a server that moves between jobs.
    ``context`` is the window in tokens. The key is read from the variable ``key_env``, if any.
    A server gets ``concurrency`` requests at a time, each tried ``retries`` more times and given
    ``timeout`` seconds from first byte to last. ``dtype`` and ``device`` are for a local model.
    """

    name: Annotated[str, Field(min_length=1)]
    server: str | None = None
    server_name: str | None = None
    tokenizer: str | None = None
    context: Annotated[int, Field(ge=2)] | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str = "auto"
    key_env: str | None = KEY_VARIABLE
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8
    timeout: Annotated[float, Field(gt=0, le=86400)] = 600.0
    retries: Annotated[int, Field(ge=0)] = 5

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        if key in {"key", "api_key"}:
            return "A key does not belong in a config. Put it in the variable WMPROBE_API_KEY."
        return super()._unknown_key(key)

    @field_validator("server")
    @classmethod
    def _plain_address(cls, address: str | None) -> str | None:
        """No message repeats the address, which may hold a key."""
        if address is None:
            return None
        if any(mark in address for mark in "@?#"):
            raise ValueError(
                "the address holds a password or a query, which would be saved with the results. "
                "Put the key in the variable WMPROBE_API_KEY."
            )
        try:
            parts = urlsplit(address)
            valid = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not address.isprintable() or " " in address:
            raise ValueError("expected a base URL such as http://HOST:8000/v1.")
        address = address.rstrip("/").removesuffix("/chat/completions")
        return address if parts.path.strip("/") else f"{address}/v1"

    @field_validator("key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("expected the name of a variable, in capitals, not the key itself.")
        return name


def with_own_keys(first: Model, *others: Model) -> tuple[Model, ...]:
    """The models, with the default key kept for one server.

    That is ``first``'s, or else the only one that would read it. Any other server gets a key only
    from a variable of another name.
    """

    def host(model: Model) -> tuple[str, str]:
        return urlsplit(str(model.server).lower())[:2]

    readers = [m for m in (first, *others) if m.server and m.key_env == KEY_VARIABLE]
    owners = {host(first)} if first in readers else set(map(host, readers))
    return tuple(
        m.updated({"key_env": None}) if m in readers and {host(m)} != owners else m
        for m in (first, *others)
    )


@dataclass(frozen=True)
class Request:
    """One reply to draw. Its ``seed`` alone decides the draw, where the backend honours seeds."""

    prompt: str
    seed: int


@dataclass(frozen=True)
class Reply:
    """What came back.

    ``cut_off``: the reply reached the token limit. ``too_long``: the prompt does not fit the
    window, so there is no reply. ``filtered``: the server withheld the reply. ``failed``: no answer
    came, and ``text`` says why.

    From a server, ``reasoning`` is what it returned apart from the text, ``sent`` the request's
    sampling parameters, and ``system_fingerprint`` what it calls its software. ``log_odds`` is
    that of Yes against No, where the sampling asks for logits.
    """

    text: str
    status: Status = "complete"
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    reasoning: str | None = None
    sent: Mapping[str, Any] | None = field(default=None, compare=False)
    system_fingerprint: str | None = field(default=None, compare=False)
    log_odds: float | None = None


@runtime_checkable
class Backend(Protocol):
    """Implement this to ask any other kind of model."""

    @property
    def identity(self) -> Mapping[str, Any]:
        """JSON values that tell this model's replies from another's. Never a secret."""

    @property
    def context(self) -> int | None:
        """The window in tokens, if it is known."""

    def count(self, prompt: str) -> int | None:
        """The prompt's tokens as the model would get them, if they can be counted."""

    def answer(
        self, requests: Sequence[Request], sampling: Sampling
    ) -> Generator[tuple[int, Reply], None, None]:
        """Each reply as soon as it is there, with the index of its request."""


def likelier_answer(log_odds: float | None) -> str:
    """The text of a reply that was read from the logits."""
    return "" if log_odds is None else f"### {'Yes' if log_odds > 0 else 'No'}"


def guess_tokens(text: str) -> int:
    """A rough count for want of a tokenizer. Most give every digit and bracket a token."""
    return len(re.findall(r"[^\W\d]+|\S| (?=\d)", text))

"""What a server's answer to a chat completion means."""

import re
from typing import Any, Literal

import httpx

from wmprobe.errors import NotApplicableError
from wmprobe.graphqa.backends.base import ENDINGS, Reply, Score, likelier_answer
from wmprobe.graphqa.backends.logprobs import read_log_odds
from wmprobe.text import parse_json

Trouble = Literal[
    "quota", "key", "address", "full", "passing", "overflow", "budget", "filter", "request"
]

_QUOTA = re.compile(
    r"insufficient[_ ](?:quota|balance|credits)|credit balance is too low|billing_hard_limit"
    r"|exceeded your current quota"
)
# Gemini words a limit by the minute like a spent quota.
_RATE = re.compile(r"rate[_ ]limit|per ?minute|retry in|resource_exhausted")
# llama.cpp says this when the requests under way have together filled its cache.
_FULL = re.compile(r"context size has been exceeded")
_SURE_OVERFLOW = re.compile(
    r"exceed_context_size_error|exceeds the available context size|context_length_exceeded"
    r"|maximum context length"
)
_OVERFLOW = re.compile(
    r"context[ _](?:length|size|window)|maximum model length|max_model_len|too many tokens"
    r"|(?:prompt|input|message|request)s? (?:is |are )?too long"
    r"|max_(?:completion_|new_)?tokens.{0,60}(?:too large|must be <=)"
)
# OpenAI answers 400 when reasoning has used up the reply's tokens.
_BUDGET = re.compile(
    r"(?:max_(?:completion_|output_)?tokens|output (?:token )?limit|length limit)[\w ]{0,30}"
    r" (?:was |has been )?(?:reached|exhausted)"
)
_FILTER = re.compile(r"content_filter|content_policy_violation|violating our usage policy")
_UNFINISHED = ("abort", "error")


class Transient(Exception):
    """A failure that may pass, in ``wait`` seconds if the server says so."""

    def __init__(self, reason: str, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.wait = wait


def body_of(response: httpx.Response) -> Any:
    """The JSON value in a response. Anything else raises a ``ValueError``."""
    return parse_json(response.text, where="The server's answer")


def status_code(response: httpx.Response) -> int:
    """The HTTP status, or that of an error which came under a 200."""
    try:
        stated = body_of(response)["error"]["code"] if response.status_code == 200 else None
    except (ValueError, LookupError, TypeError):
        stated = None
    return stated if isinstance(stated, int) and stated >= 400 else response.status_code


def diagnose(code: int, said: str) -> Trouble:
    """Why a request was refused. An overflow is left out, so a 5xx must be explicit."""
    said = said.lower()
    if code == 402 or (_QUOTA.search(said) and not _RATE.search(said)):
        return "quota"
    if code != 429 and _BUDGET.search(said) and not _RATE.search(said):
        return "budget"
    if _FULL.search(said):
        return "full"
    if code == 500 and _SURE_OVERFLOW.search(said):
        return "overflow"
    if code in {408, 409, 429} or code >= 500 or (code == 413 and _RATE.search(said)):
        return "passing"
    if code not in {400, 413, 422}:
        return "key" if code in {401, 403} else "address"
    if _FILTER.search(said):
        return "filter"
    overflow = code == 413 or _OVERFLOW.search(said) or _SURE_OVERFLOW.search(said)
    return "overflow" if overflow else "request"


def retry_after(response: httpx.Response) -> float:
    """The seconds that the server asks us to wait."""
    after = response.headers.get("Retry-After", "")
    return float(after) if re.fullmatch(r"\d+(\.\d+)?", after) else 0.0


def read_reply(response: httpx.Response, score: Score) -> Reply:
    """The reply in a completion. Reasoning never stands in for a missing answer."""
    try:
        body = body_of(response)
        choice, usage = body["choices"][0], body.get("usage") or {}
        ending = str(choice.get("finish_reason")).lower()
        message = choice.get("message") or {} if ending in ENDINGS else choice["message"]
        content, refusal = message.get("content"), message.get("refusal")
        text = _text(content)
        apart = message.get("reasoning_content") or message.get("reasoning")
        reasoning = _text(apart) or _text(content, "thinking")
        refused = refusal or _text(content, "refusal")
        counts = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
        software = _text(str(body.get("system_fingerprint") or ""))
        status = "filtered" if refused else ENDINGS.get(ending, "complete")
        log_odds = None
        if score == "logits" and status != "filtered" and ending not in _UNFINISHED:
            log_odds = read_log_odds(choice)
            text, status = likelier_answer(log_odds), "complete"
    except NotApplicableError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Transient("the answer is not a chat completion") from None
    if ending in _UNFINISHED:
        raise Transient("the answer holds no finished text")
    read, written = (n if isinstance(n, int) and n > 0 else None for n in counts)
    return Reply(text, status, read, written, reasoning or None, None, software or None, log_odds)


def _text(content: Any, kind: str = "text") -> str:
    """Content is null, a text, or a list of texts and typed parts, as Mistral's models give."""
    if isinstance(content, str):
        return content.encode(errors="replace").decode() if kind == "text" else ""
    if isinstance(content, dict):
        return _text(content.get(kind)) if content.get("type", "text").endswith(kind) else ""
    return "".join(_text(part, kind) for part in content or ())

"""Any server that speaks OpenAI's chat completions: vLLM, llama.cpp, ``transformers serve``."""

import asyncio
import os
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx
import tenacity

from wmprobe.errors import UserError
from wmprobe.graphqa.backends import hub, logprobs, ollama, responses
from wmprobe.graphqa.backends.base import Model, Reply, Request, Sampling
from wmprobe.graphqa.backends.connection import Connection, as_they_arrive
from wmprobe.graphqa.backends.parameters import LIMITS, Parameters
from wmprobe.graphqa.backends.responses import Transient

FIRST_WAIT = 0.5
_LONGEST_WAIT = 120.0
_FAILURES_IN_A_ROW = 10
_SHORTEST_SECRET = 8
_MORE_WORDS = " Think, and then give the answer."


class ServerBackend:
    """One request a reply, since some servers ignore ``n``; ``concurrency`` of them at a time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._key = os.environ.get(model.key_env, "").strip() if model.key_env else ""
        self._parameters = Parameters()
        self._ollama_window: int | None = None
        if not re.fullmatch(r"[!-~]*", self._key):
            raise UserError(f"{model.key_env} holds a space or a character that no key can have.")

    @property
    def identity(self) -> Mapping[str, Any]:
        model = self._model
        server = model.server_name or model.server
        return {"server": server, **model.model_dump(include={"name", "context", "tokenizer"})}

    @property
    def context(self) -> int | None:
        model = self._model
        return model.context or (hub.window(model.tokenizer) if model.tokenizer else None)

    def count(self, prompt: str) -> int | None:
        if self._model.tokenizer is None:
            return None
        return len(hub.tokenize(hub.load_tokenizer(self._model.tokenizer), prompt).input_ids)

    def answer(
        self, requests: Sequence[Request], sampling: Sampling
    ) -> Generator[tuple[int, Reply], None, None]:
        return as_they_arrive(partial(self._ask_all, requests, sampling, self.context))

    async def _ask_all(
        self,
        requests: Sequence[Request],
        sampling: Sampling,
        context: int | None,
        hand_over: Callable[[tuple[int, Reply]], None],
    ) -> None:
        """After an error no request begins, but those under way are paid for, and so awaited."""
        waiting = iter(sorted(range(len(requests)), key=lambda i: requests[i].prompt))
        stop, failures = asyncio.Event(), 0
        errors: list[Exception] = []

        async def work(connection: Connection) -> None:
            nonlocal failures
            try:
                while not stop.is_set() and (index := next(waiting, None)) is not None:
                    reply = await self._ask(connection, requests[index], sampling, context, stop)
                    hand_over((index, reply))
                    failures = failures + 1 if reply.status == "failed" else 0
                    if failures >= max(_FAILURES_IN_A_ROW, 2 * self._model.concurrency):
                        raise self._refusal(f"{failures} requests failed in a row", reply)
            except Exception as error:
                errors.append(error)
                stop.set()

        async with Connection(self._model, self._key) as connection, asyncio.TaskGroup() as group:
            for _ in range(self._model.concurrency):
                group.create_task(work(connection))
        if errors:
            raise errors[0]

    def _refusal(self, cause: str, last: Reply) -> UserError:
        return UserError(
            f"{self._model.server}: {cause} ({last.text}). The replies so far are saved, and the "
            "same command resumes."
        )

    async def _ask(
        self,
        connection: Connection,
        request: Request,
        sampling: Sampling,
        context: int | None,
        stop: asyncio.Event,
    ) -> Reply:
        if sampling.score == "logits":
            request = replace(request, prompt=logprobs.AT_ONCE + request.prompt)
        counted = self.count(request.prompt)
        room = context - counted if context and counted else sampling.max_tokens
        if room < 1:
            return Reply("", "too_long", counted, 0)
        send = partial(self._insist, connection, stop, sampling)
        reply = await send(request, min(room, sampling.max_tokens))
        if reply.system_fingerprint != ollama.FINGERPRINT:
            return _checked(reply, counted, context)
        window = self._ollama_window or await ollama.loaded_window(connection, self._model)
        self._ollama_window = window
        reply = _checked(reply, counted, min(filter(None, (context, window)), default=None))
        if reply.status != "too_long" and ollama.may_be_halved(reply.prompt_tokens or 0, window):
            # A whole prompt may have this length too, but it grows when words are added.
            longer = await send(replace(request, prompt=request.prompt + _MORE_WORDS), 1)
            if longer.status == "failed":
                return longer
            if longer.prompt_tokens == reply.prompt_tokens:
                return _too_long(reply, counted)
        return reply

    async def _insist(
        self,
        connection: Connection,
        stop: asyncio.Event,
        sampling: Sampling,
        request: Request,
        limit: int,
    ) -> Reply:
        """:meth:`_send`, tried again after each failure that may pass."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=tenacity.stop_after_attempt(self._model.retries + 1),
            wait=_wait,
            sleep=partial(_sleep, stop),
            reraise=True,
        )
        try:
            return await retrying(self._send, connection, request, sampling, limit)
        except Transient as error:
            reply = Reply(self._without_key(str(error))[:400], "failed")
        if reply.text.startswith(("ConnectError", "ConnectTimeout")):
            raise self._refusal("no server answers there", reply)
        return reply

    async def _send(
        self, connection: Connection, request: Request, sampling: Sampling, limit: int | None
    ) -> Reply:
        """One attempt, which is put anew for as long as the server objects only to its form."""
        url = f"{self._model.server}/chat/completions"
        asked = {
            "model": self._model.name,
            "messages": [{"role": "user", "content": request.prompt}],
        }
        while True:
            sent = self._parameters.of(request, sampling, limit)
            response = await connection.call("POST", url, asked | sent)
            code, said = responses.status_code(response), self._without_key(response.text)
            if code == 200:
                return replace(
                    self._cleaned(responses.read_reply(response, sampling.score)), sent=sent
                )
            trouble = responses.diagnose(code, said)
            if trouble in ("overflow", "request") and self._parameters.adapt(sent, said):
                continue
            if trouble == "overflow" and sent.keys() & LIMITS:
                # vLLM refuses a prompt that fits when the longest allowed reply would not.
                limit = None
                continue
            reason = f"HTTP {code}: {' '.join(said.split())[:300]}"
            return replace(self._outcome(trouble, reason, response), sent=sent)

    def _outcome(self, trouble: responses.Trouble, reason: str, response: httpx.Response) -> Reply:
        """The reply that stands for a refusal, unless that is worth a retry or ends the run."""
        match trouble:
            case "overflow":
                return Reply("", "too_long", None, 0)
            case "budget":
                return Reply("", "cut_off")
            case "filter":
                return Reply("", "filtered", None, 0)
            case "request":
                return Reply(reason, "failed")
            case "passing":
                raise Transient(reason, responses.retry_after(response))
            case "full":
                raise Transient(f"{reason} Lower the concurrency, or enlarge the server's context.")
        advice = {
            "quota": "the account's quota or credit is spent",
            "key": f"check the key in {self._model.key_env}"
            if self._model.key_env
            else "it was sent no key: name a variable for this server alone in its key_env",
            "address": "check the address, which mostly ends in /v1, and the name "
            f"{self._model.name!r}",
        }
        raise self._refusal(advice[trouble], Reply(reason))

    def _cleaned(self, reply: Reply) -> Reply:
        if len(self._key) < _SHORTEST_SECRET:
            return reply
        texts: dict[str, Any] = {
            name: self._without_key(value)
            for name, value in vars(reply).items()
            if isinstance(value, str)
        }
        return replace(reply, **texts)

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _wait(state: tenacity.RetryCallState) -> float:
    """Doubling, with jitter so that requests refused together do not return together."""
    doubling = tenacity.wait_exponential(FIRST_WAIT) + tenacity.wait_random(0, FIRST_WAIT / 2)
    failure = state.outcome.exception() if state.outcome else None
    return min(max(doubling(state), getattr(failure, "wait", 0.0)), _LONGEST_WAIT)


async def _sleep(stop: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), seconds)
        raise Transient("the run stopped before this request was tried again")


def _checked(reply: Reply, counted: int | None, context: int | None) -> Reply:
    """Some servers run past the window, and some drop part of the prompt; neither says so."""
    seen = reply.prompt_tokens
    overran = seen and context and seen >= context
    shortened = seen and counted and seen < counted - max(64, counted // 50)
    if overran or shortened:
        return _too_long(reply, counted or seen)
    reply_overran = seen and context and seen + (reply.reply_tokens or 0) > context
    if reply_overran and reply.status == "complete" and reply.log_odds is None:
        return replace(reply, status="cut_off")
    return reply


def _too_long(reply: Reply, tokens: int | None) -> Reply:
    return Reply("", "too_long", tokens, 0, None, reply.sent, reply.system_fingerprint)

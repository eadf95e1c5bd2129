"""Servers as they really answer, in the words of their own errors."""

import time

import pytest

from tests.graphqa.backends.test_server import _no_waiting, ask, in_turn  # noqa: F401
from tests.language_models import completion, fake_server, halving_ollama, prompt_of
from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Model, Request, Sampling, open_backend

STANDARD = {"model", "messages", "temperature", "top_p", "seed", "max_tokens"}


def error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def openai_reasoning(body):
    if unknown := sorted(body.keys() - STANDARD - {"max_completion_tokens"}):
        return error(400, f"Unknown parameter: '{unknown[0]}'.", code="unknown_parameter")
    if "max_tokens" in body:
        return error(
            400,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
    if body["temperature"] != 1:
        return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    if "top_p" in body:
        return error(400, "Unsupported parameter: 'top_p' is not supported with this model.")
    return completion("ok")


def strict(refusal):
    def script(body):
        unknown = sorted(body.keys() - STANDARD)
        return refusal(unknown, body) if unknown else completion("ok")

    return script


def test_a_servers_own_samplers_are_turned_off_and_ollama_gets_its_limit():
    with fake_server(lambda body: completion("ok")) as server:
        (reply,) = ask(server)
    off = {"top_k": -1, "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1}
    assert reply.sent == {"temperature": 1, "top_p": 0.9, "seed": 7, "max_tokens": 8192, **off}
    assert reply.sent.items() <= server.bodies[0].items()


def ollama_with_512_tokens(body):
    code, content = completion("Yes")
    usage = {"prompt_tokens": min(len(prompt_of(body)), 512), "completion_tokens": 8}
    return code, content | {"system_fingerprint": "fp_ollama", "usage": usage}


@pytest.mark.parametrize("name", ["smol", "Smol:latest"])
def test_what_ollama_cuts_in_silence_is_not_graded(name):
    loaded = [{"name": "other:latest", "context_length": 64}]
    loaded += [{"name": "smol:latest", "context_length": 512}]
    with fake_server(ollama_with_512_tokens) as server:
        server.pages["/api/ps"] = {"models": loaded}
        replies = ask(server, ["x" * n for n in (100, 504, 505, 550)], name=name)
    assert [reply.status for reply in replies] == ["complete", "complete", "cut_off", "too_long"]


@pytest.mark.parametrize(
    ("window", "kept", "listed"),
    [(512, 4, True), (512, 5, True), (777, 4, True), (512, 24, True), (1024, 4, False)],
)
def test_a_prompt_that_ollama_halved_is_too_long_and_a_whole_one_of_that_length_is_not(
    window, kept, listed
):
    half = window - (window - kept) // 2
    with fake_server(halving_ollama(window, kept)) as server:
        if listed:
            server.pages["/api/ps"] = {"models": [{"name": "m", "context_length": window}]}
        replies = ask(server, ["x" * n for n in (100, half, window + 1, 9 * window)])
    assert [reply.status for reply in replies] == ["complete"] * 2 + ["too_long"] * 2


@pytest.mark.parametrize("page", [None, [], {"models": None}, {"models": [{"name": "m:latest"}]}])
def test_an_ollama_that_does_not_give_its_window_loses_no_reply(page):
    with fake_server(ollama_with_512_tokens) as server:
        server.pages["/api/ps"] = page
        assert [reply.text for reply in ask(server)] == ["Yes"]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_reasoning_model_gets_what_it_takes_and_its_refusals_are_remembered(concurrency):
    with fake_server(openai_reasoning) as server:
        replies = ask(server, "abcdefghijkl", concurrency=concurrency, retries=0)
    assert {reply.text for reply in replies} == {"ok"}
    assert replies[-1].sent == {"temperature": 1, "max_completion_tokens": 8192, "seed": 7}
    assert len(server.bodies) <= 12 + 6 * concurrency


def test_a_refused_temperature_stops_the_run():
    with fake_server(openai_reasoning) as server, pytest.raises(UserError, match="temperature 0"):
        backend = open_backend(Model(name="m", server=server.url))
        list(backend.answer([Request("x", 0)], Sampling(temperature=0)))


@pytest.mark.parametrize(
    "refusal",
    [
        lambda names, _: error(400, f"Unrecognized request arguments supplied: {', '.join(names)}"),
        lambda names, _: (422, {"detail": f"Unexpected fields in the request: {set(names)}"}),
        lambda names, body: (422, {"detail": [{"type": "extra_forbidden", "input": body}]}),
        lambda names, _: error(400, "Additional properties are not allowed"),
    ],
)
def test_a_strict_server_loses_only_what_it_does_not_know(refusal):
    with fake_server(strict(refusal)) as server:
        (reply,) = ask(server, retries=0)
    assert (reply.text, server.bodies[-1].keys()) == ("ok", STANDARD)


def test_a_server_that_turns_top_k_off_with_zero_gets_zero():
    refusal = 422, {"loc": ["body", "top_k"], "msg": "Input should be greater than or equal to 0"}
    with fake_server(lambda body: refusal if body["top_k"] < 0 else completion("ok")) as server:
        assert ask(server)[0].sent["top_k"] == 0


@pytest.mark.parametrize(
    "busy",
    [
        error(500, "The request took too long"),
        error(500, "Context size has been exceeded.", type="server_error"),
        error(400, "Context size has been exceeded."),
        error(200, "Context size has been exceeded.", code=500),
        error(500, "failed to allocate the context window"),
        error(413, "Request too large on tokens per minute", code="rate_limit_exceeded"),
        error(429, "You exceeded your current quota. Please retry in 9s."),
    ],
)
def test_a_busy_server_is_retried_and_never_blames_the_prompt(busy):
    with fake_server(in_turn(busy, busy, completion("ok"))) as server:
        assert ask(server)[0].text == "ok"
    assert all("max_tokens" in body for body in server.bodies)
    with fake_server(lambda body: busy) as server:
        assert ask(server, retries=1)[0].status == "failed"


SPENT = (
    "Could not finish the message because max_tokens or model output limit was reached. "
    "Please try again with higher max_tokens."
)
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "### No"}]}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (completion([{"type": "text", "text": t} for t in "ok"]), ("ok", "complete", None)),
        (completion([THINKING, {"type": "text", "text": "Yes"}]), ("Yes", "complete", "### No")),
        (completion("Yes", reasoning_content="### No"), ("Yes", "complete", "### No")),
        (completion(None, "length", reasoning_content="### No"), ("", "cut_off", "### No")),
        (completion(None, "MAX_TOKENS"), ("", "cut_off", None)),
        (error(400, SPENT), ("", "cut_off", None)),
        (error(200, SPENT, code=400), ("", "cut_off", None)),
        (completion("So", "content_filter"), ("So", "filtered", None)),
        (completion(None, refusal="I cannot help."), ("", "filtered", None)),
        ((200, {"choices": [{"finish_reason": "content_filter"}]}), ("", "filtered", None)),
        (error(400, "The response was filtered", code="content_filter"), ("", "filtered", None)),
        (error(400, "", type="exceed_context_size_error"), ("", "too_long", None)),
        (error(500, "the request exceeds the available context size"), ("", "too_long", None)),
    ],
)
def test_each_shape_of_answer_is_read(answer, expected):
    with fake_server(lambda body: answer) as server:
        (reply,) = ask(server, retries=0)
    assert (reply.text, reply.status, reply.reasoning) == expected


@pytest.mark.parametrize(
    "spent",
    [
        error(429, "You exceeded your current quota", code="insufficient_quota"),
        error(402, "Payment required"),
        error(400, "Your credit balance is too low"),
    ],
)
def test_a_spent_quota_stops_the_run_without_a_retry(spent):
    script = in_turn(completion("paid for"), spent)
    with fake_server(script) as server:
        backend = open_backend(Model(name="m", server=server.url, concurrency=1))
        arrivals = backend.answer([Request(prompt, 0) for prompt in "abcd"], Sampling())
        assert next(arrivals)[1].text == "paid for"
        with pytest.raises(UserError, match="quota or credit is spent"):
            next(arrivals)
    assert len(server.bodies) == 2


def test_the_timeout_ends_a_request_that_trickles():
    def trickle():
        for _ in range(1000):
            time.sleep(0.02)
            yield b" "

    with fake_server(lambda body: (200, trickle())) as server:
        (reply,) = ask(server, timeout=0.5, retries=0)
    assert (reply.status, reply.text) == ("failed", "no whole answer within 0.5 s")

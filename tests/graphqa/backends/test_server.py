import asyncio
import threading

import pytest

from tests.language_models import completion, fake_server, prompt_of, save_tiny_model
from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Model, Request, Sampling, open_backend
from wmprobe.graphqa.backends import server as backend

OVERFLOW = 400, {"error": {"message": "This model's maximum context length is 8192 tokens."}}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(backend, "FIRST_WAIT", 0.001)
    monkeypatch.delenv("WMPROBE_API_KEY", raising=False)


def ask(server, prompts=("hello",), **model):
    asker = open_backend(Model(**{"name": "m", "server": server.url, **model}))
    replies = dict(asker.answer([Request(p, 7) for p in prompts], Sampling()))
    return [replies[index] for index in range(len(prompts))]


def in_turn(*answers):
    pending = iter(answers)
    return lambda body: next(pending)


def test_requests_run_at_once_with_the_papers_sampling():
    together = threading.Barrier(4, timeout=60)

    def script(body):
        together.wait()
        return completion(prompt_of(body).upper())

    with fake_server(script) as server:
        assert [reply.text for reply in ask(server, "hgfedcba", concurrency=4)] == list("HGFEDCBA")
    assert {(b["temperature"], b["top_p"], b["seed"]) for b in server.bodies} == {(1.0, 0.9, 7)}
    assert set(server.keys) == {None}


@pytest.mark.parametrize(
    "trouble",
    [(429, "slow down"), (500, "oops"), (503, ""), (200, "<html>"), (200, {"choices": []})],
)
def test_passing_trouble_is_retried_and_lasting_trouble_is_a_failure(trouble):
    with fake_server(in_turn(trouble, trouble, completion("ok"))) as server:
        assert ask(server)[0].text == "ok"
    with fake_server(lambda body: trouble) as server:
        assert ask(server, retries=2)[0].status == "failed"
    assert len(server.bodies) == 3


def test_waits_double_and_honour_retry_after(monkeypatch):
    waits = []

    async def instant(stop, seconds):
        waits.append(seconds)

    monkeypatch.setattr(backend, "_sleep", instant)
    script = in_turn((500, ""), (500, ""), (429, "", {"Retry-After": "30"}), completion("ok"))
    with fake_server(script) as server:
        ask(server)
    assert 0.001 <= waits[0] < waits[1] <= 0.003
    assert waits[2] == 30


def test_a_time_out_is_retried():
    release = threading.Event()

    def script(body):
        if len(server.bodies) == 1:
            release.wait(60)
            return completion("late")
        return completion("ok")

    with fake_server(script) as server:
        assert ask(server, timeout=0.5)[0].text == "ok"
        release.set()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (completion(""), ("", "complete")),
        (completion(None), ("", "complete")),
        (completion("So the", "length"), ("So the", "cut_off")),
        (completion("ran past the window", prompt_tokens=100), ("", "too_long")),
        (OVERFLOW, ("", "too_long")),
    ],
)
def test_odd_replies_are_named(answer, expected):
    with fake_server(lambda body: answer) as server:
        (reply,) = ask(server, context=100)
    assert (reply.text, reply.status) == expected


def test_a_prompt_that_fits_is_not_lost_to_the_reply_limit():
    with fake_server(lambda body: OVERFLOW if "max_tokens" in body else completion("ok")) as server:
        assert ask(server)[0].text == "ok"


def test_a_tokenizer_catches_overflow_before_sending_and_truncation_after(tmp_path):
    tokenizer = save_tiny_model(tmp_path, window=300)
    with fake_server(lambda body: completion("ok")) as server:
        replies = ask(server, ["1" * 400, "1" * 200, "1" * 30], tokenizer=tokenizer)
    assert [reply.status for reply in replies] == ["too_long", "too_long", "complete"]
    assert sorted(len(prompt_of(body)) for body in server.bodies) == [30, 200]
    assert all(body["max_tokens"] < 300 for body in server.bodies)


@pytest.mark.parametrize(("code", "advice"), [(401, "check the key"), (404, "check the address")])
def test_a_refusal_stops_the_run_at_once(code, advice):
    with fake_server(lambda body: (code, "no")) as server, pytest.raises(UserError, match=advice):
        ask(server, ["x"] * 50, concurrency=2)
    assert len(server.bodies) < 50


def test_a_server_that_always_fails_stops_the_run():
    with fake_server(lambda body: (500, "")) as server, pytest.raises(UserError, match="in a row"):
        ask(server, ["x"] * 500, concurrency=1, retries=0)
    assert len(server.bodies) < 500


def test_a_server_that_has_gone_is_advice():
    with fake_server(completion) as server:
        pass
    with pytest.raises(UserError, match="no server answers"):
        ask(server, retries=1)


@pytest.mark.parametrize(
    "fields",
    [
        {"server": "http://me:hunter22@localhost/v1"},
        {"server": "http://localhost/v1?key=hunter22"},
        {"server": "hunter22"},
        {"key_env": "sk-hunter22"},
        {"api_key": "hunter22"},
    ],
)
def test_a_key_in_the_settings_is_refused_without_being_repeated(fields):
    with pytest.raises(UserError) as refusal:
        Model(name="m", **fields)
    assert "hunter22" not in str(refusal.value)


def test_a_notebooks_running_event_loop_is_no_obstacle():
    async def cell():
        return ask(server)

    with fake_server(lambda body: completion("ok")) as server:
        assert asyncio.run(cell())[0].text == "ok"


def test_closing_the_replies_ends_the_requests_under_way():
    release = threading.Event()

    def script(body):
        if prompt_of(body) != "a":
            release.wait(60)
        return completion("ok")

    with fake_server(script) as server:
        before = set(threading.enumerate())
        asker = open_backend(Model(name="m", server=server.url, concurrency=1))
        arrivals = asker.answer([Request(prompt, 0) for prompt in "abcd"], Sampling())
        next(arrivals)
        (worker,) = (t for t in set(threading.enumerate()) - before if t.name.endswith("(run)"))
        arrivals.close()
        worker.join(30)
        assert not worker.is_alive()
        release.set()
    assert len(server.bodies) <= 2

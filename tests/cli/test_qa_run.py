import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.language_models import (
    as_format_1,
    completion,
    fake_server,
    halving_ollama,
    oracle,
    prompt_of,
    save_tiny_model,
    with_log_odds,
)
from wmprobe.graphqa.ask_journal import read_replies
from wmprobe.graphqa.backends import Reply
from wmprobe.graphqa.backends import server as backend
from wmprobe.graphqa.benchmarks import BENCHMARK_TASKS, generate_benchmark
from wmprobe.graphqa.files import write_questions
from wmprobe.graphqa.grading import grade_file, summarise_grades
from wmprobe.graphqa.parsing import parse_question

FIXTURE = Path(__file__).parents[1] / "fixtures" / "qa-run-v1"
KEY = "sk-test-0123456789"


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "FIRST_WAIT", 0.001)
    file = tmp_path / "questions.jsonl"
    write_questions(file, generate_benchmark("graphinstruct", scale=0.001, max_nodes=10))

    def run(server, *args, model="m"):
        where = ["--server", server.url] if server else []
        return cli("qa", "run", file, "--model", model, "--out", tmp_path / "out", *where, *args)

    return run


def test_an_oracle_scores_one_on_every_task_and_its_file_regrades(run, tmp_path):
    with fake_server(oracle) as server:
        records = run(server, "--shots", 2, "--limit", 4, "--json").records
    assert {r["task"]: r["accuracy"] for r in records} == dict.fromkeys(
        BENCHMARK_TASKS["graphinstruct"], 1.0
    )
    assert all(r["ci_low"] < 0.6 and r["replies"] == 20 for r in records)
    assert len({(prompt_of(b), b["seed"]) for b in server.bodies}) == 9 * 4 * 5
    assert set(grade_file(tmp_path / "out/replies.jsonl").verdict) == {"correct"}


def test_one_answer_throughout_scores_the_majority_and_is_flagged(run):
    with fake_server(lambda body: completion("### Yes")) as server:
        outcome = run(server, "--task", "cycle", "--limit", 6, "--json")
    (record,) = outcome.records
    assert (record["accuracy"], record["majority"], record["one_answer"]) == (0.5, 0.5, "Yes")
    assert "one answer throughout is Yes" in outcome.err
    assert "may ignore sampling" in outcome.err


def test_logits_show_a_skill_that_the_answers_hide_and_resume(run, tmp_path):
    def script(body):
        return with_log_odds(5 + parse_question(prompt_of(body)).truth)

    with fake_server(script) as server:
        run(server, "--score", "logits", "--shots", 2)
        assert "other settings" in run(server, "--shots", 2).err
        assert "yes-or-no" in run(server, "--score", "logits", "--task", "flow").err
        run(server, "--score", "logits", "--shots", 2)
    scores = pd.read_csv(tmp_path / "out/scores.csv")
    assert len(server.bodies) == scores.questions.sum() == 50
    assert scores[["accuracy", "auroc"]].drop_duplicates().to_numpy().tolist() == [[0.5, 1]]
    assert scores.auroc_low.between(0.6, 0.8).all()
    assert (scores.calibrated_accuracy == 1).all()
    assert all("A: ### " in prompt_of(body) for body in server.bodies)


def test_an_interrupted_run_resumes_without_paying_twice(run, tmp_path):
    args = ["--task", "flow", "--concurrency", 1, "--json"]
    journal = tmp_path / "out/replies.jsonl"

    def script(body):
        if len(server.bodies) == 21:
            return 401, "expired"
        return oracle(body)

    with fake_server(script) as server:
        assert run(server, *args).code == 2
        assert len(read_replies(journal)) == 20
        with journal.open("a") as file:
            file.write('{"format": "wmprobe.qa-re')
        (planned,) = run(server, *args, "--dry-run").records
        assert (planned["saved"], planned["requests"], len(server.bodies)) == (20, 30, 21)
        assert run(server, *args).records[0]["replies"] == 50
        assert run(server, *args, "--runs", 6).records[0]["replies"] == 60
    assert len(server.bodies) == 61
    assert len(read_replies(journal)) == 60


def test_each_kind_of_lost_reply_is_counted_and_only_unanswered_prompts_are_asked_again(run):
    answers = [
        completion("### 3", "length"),
        completion(""),
        (413, "too long"),
        (413, "too long"),
        (500, "oops"),
        completion("### 999"),
        completion("### 999"),
    ]
    args = ["--task", "flow", "--limit", 1, "--runs", 4, "--concurrency", 1, "--retries", 0]
    with fake_server(lambda body: answers.pop(0)) as server:
        outcome = run(server, *args, "--json")
        (record,) = json.loads(outcome.out)
        assert outcome.code == 1
        assert [record[name] for name in ("cut_off", "unparsed", "too_long", "failed")] == [1] * 4
        (record,) = run(server, *args, "--json").records
    assert (record["failed"], record["replies"], record["accuracy"], answers) == (0, 4, 0, [])


def test_a_spent_reasoning_budget_counts_against_accuracy(run):
    def script(body):
        spent = len(server.bodies) % 5 == 0
        return (400, "max_tokens or model output limit was reached") if spent else oracle(body)

    with fake_server(script) as server:
        (record,) = run(server, "--task", "flow", "--concurrency", 1, "--json").records
    assert (record["cut_off"], record["failed"]) == (10, 0)
    assert record["accuracy"] == pytest.approx(0.8)


def test_only_what_was_too_long_is_asked_again_once_the_servers_window_has_grown(run):
    args = ["--task", "cycle", "--runs", 1, "--json"]
    with fake_server(halving_ollama(300)) as server:
        server.pages["/api/ps"] = {"models": [{"name": "m", "context_length": 300}]}
        lost = run(server, *args).records[0]["too_long"]
        server.script, server.bodies = halving_ollama(4096), []
        server.pages["/api/ps"]["models"][0]["context_length"] = 4096
        (record,) = run(server, *args).records
    assert 0 < lost == len(server.bodies) < 10
    assert (record["too_long"], record["replies"]) == (0, 10)


def test_a_folder_resumes_under_a_larger_context_as_if_it_had_always_had_it(run, tmp_path):
    model = save_tiny_model(tmp_path / "model")
    args = ["--task", "cycle", "--runs", 1, "--max-tokens", 20, "--json"]
    longest = run(None, *args, "--dry-run", model=model).records[0]["longest_prompt"]
    assert run(None, *args, "--context", longest, model=model).records[0]["too_long"] > 0
    assert "other settings" in run(None, *args, "--context", longest - 1, model=model).err
    assert run(None, *args, model=model).records[0]["too_long"] == 0
    replies = read_replies(tmp_path / "out/replies.jsonl").values()
    assert {reply.reply_tokens for reply in replies if reply.status == "cut_off"} == {20}


def test_grading_the_journal_gives_the_scores_of_the_run(run, tmp_path):
    def script(body):
        right = oracle(body)[1]["choices"][0]["message"]["content"]
        kinds = [oracle(body), oracle(body), completion("### 999"), completion(right, "length")]
        return [*kinds, completion("", "content_filter"), (413, "")][body["seed"] % 6]

    with fake_server(script) as server:
        outcome = run(server, "--task", "flow", "--json")
    (ran,) = outcome.records
    grades = grade_file(tmp_path / "out/replies.jsonl")
    graded = summarise_grades(grades).iloc[0]
    for name in ("accuracy", "majority", "cut_off", "too_long", "filtered", "unparsed"):
        assert graded[name] == pytest.approx(ran[name])
    assert min(ran["cut_off"], ran["too_long"], ran["filtered"]) > 0
    assert ran["replies"] == 50 - ran["too_long"] - ran["filtered"]
    assert set(grades.verdict[grades.status == "cut_off"]) == {"cut_off"}
    assert "withheld by the server's filter" in outcome.err


def test_a_prompt_that_format_1_lost_to_a_busy_server_is_asked_again(run, tmp_path):
    args, journal = ["--task", "flow", "--runs", 1, "--json"], tmp_path / "out/replies.jsonl"
    with fake_server(oracle) as server:
        run(server, *args)
        as_format_1(journal, lost=3)
        outcome = run(server, *args)
        assert (outcome.records[0]["replies"], len(server.bodies)) == (10, 13)
        assert "7 of 10 replies have no record of what was sent" in outcome.err
    assert grade_file(journal).verdict.tolist() == ["correct"] * 10


def test_what_was_sent_is_saved_and_a_servers_habits_are_named(run, tmp_path):
    def script(body):
        if "top_p" in body:
            return 400, "Unsupported parameter: 'top_p' is not supported with this model."
        code, content = completion(None, reasoning="### 3")
        return code, content | {"system_fingerprint": "fp_ollama"}

    with fake_server(script) as server:
        err = run(server, "--task", "flow", "--limit", 1, "--runs", 1).err
    (saved,) = read_replies(tmp_path / "out/replies.jsonl").values()
    assert {"model": "m", "messages": server.bodies[-1]["messages"], **saved.sent} == server.bodies[
        -1
    ]
    for words in ("without top_p 0.9", "Modelfile", "Ollama truncates", "reasoning and no answer"):
        assert words in err


@pytest.mark.parametrize("echo", [(401, KEY), (500, KEY), (400, KEY), completion(KEY)])
def test_the_key_reaches_the_server_and_nothing_else(run, tmp_path, monkeypatch, caplog, echo):
    monkeypatch.setenv("WMPROBE_API_KEY", KEY)
    caplog.set_level("DEBUG")
    with fake_server(lambda body: echo) as server:
        outcome = run(server, "--task", "cycle", "--limit", 1, "--retries", 1)
    assert set(server.keys) == {f"Bearer {KEY}"}
    written = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert KEY not in outcome.out + outcome.err + caplog.text + written


def test_other_settings_never_mix_into_a_folder(run, tmp_path):
    with fake_server(oracle) as server:
        run(server, "--limit", 1, "--runs", 1)
        before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
        for change in (["--temperature", 0.5], ["--shots", 2], ["--seed", 1]):
            assert "other settings" in run(server, *change).err
        assert "other settings" in run(server, model="another").err
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


def test_a_dry_run_counts_what_a_local_run_then_reads(run, tmp_path):
    model = save_tiny_model(tmp_path / "model")
    args = ["--task", "cycle", "--shots", 2, "--runs", 2, "--max-tokens", 3, "--json"]
    longest = run(None, *args, "--dry-run", model=model).records[0]["longest_prompt"]
    args += ["--context", longest]
    (planned,) = run(None, *args, "--dry-run", model=model).records
    assert not (tmp_path / "out").exists()
    assert run(None, *args, model=model).records[0]["too_long"] == planned["too_long"] >= 2
    replies = read_replies(tmp_path / "out/replies.jsonl").values()
    read = sum(reply.prompt_tokens for reply in replies if reply.status != "too_long")
    assert (planned["prompt_tokens"], planned["estimated"]) == (read, False)


@pytest.mark.parametrize(
    "args",
    [
        ["--task", "cycles"],
        ["--top-p", 2],
        ["--demo-graph", "own"],
        ["--shots", 99],
        ["--context", 0],
        ["--score", "logit"],
    ],
)
def test_bad_input_exits_2_before_any_request(run, tmp_path, args):
    with fake_server(oracle) as server:
        assert run(server, *args).code == 2
    assert not server.bodies
    assert not (tmp_path / "out").exists()


def test_the_second_format_opens():
    (reply,) = read_replies(FIXTURE.with_name("qa-reply-v2.jsonl")).values()
    assert reply == Reply("### Yes", "complete", 50, 3, "A tree has no cycle.")
    assert (reply.sent["top_k"], reply.system_fingerprint) == (-1, "fixture")


def test_the_first_format_opens(run, tmp_path):
    assert list(read_replies(FIXTURE / "replies.jsonl").values()) == [
        Reply("### Yes", "complete", 50, 3)
    ]
    shutil.copytree(FIXTURE, tmp_path / "out")
    with fake_server(oracle) as server:
        assert "'server': 'fixture'" in run(server).err

"""Each study against a server that is right exactly where the paper says that it should be."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from tests.language_models import (
    as_format_1,
    completion,
    fake_server,
    oracle,
    prompt_of,
    save_tiny_model,
    with_log_odds,
)
from tests.studies.one_process import in_this_process
from wmprobe.graphqa.benchmarks import generate_benchmark
from wmprobe.graphqa.files import write_questions
from wmprobe.graphqa.parsing import parse_question
from wmprobe.graphqa.tasks import TASK_GROUPS
from wmprobe.studies import pools, registry
from wmprobe.studies.runner import run_study

pytestmark = pytest.mark.slow


@pytest.fixture
def _one_process(monkeypatch):
    monkeypatch.setattr(pools, "local_pool", in_this_process)


def right_when(rule):
    """Asked for logits it always says Yes, and where it is right more firmly if that is true."""

    def script(body):
        parts = re.split(r"(?<=\n)(?=Q: )", prompt_of(body))[1:]
        *shown, query = (parse_question(part.partition("\nA:")[0]) for part in parts)
        right = bool(shown) and rule(query, shown)
        if "logprobs" in body:
            return with_log_odds(3 + (right and query.truth))
        return oracle(body) if right else completion("No idea at all")

    return script


def run(name, server, out, **settings):
    model = {"name": "planted", "server": server.url}
    settings = {"model": model, "sampling": {"runs": 1}, "questions": 2, **settings}
    return run_study(name, out=out, settings=settings, store=out.parent / "store")


def same_group(query, shown):
    return any({q.task for q in (query, *shown)} <= set(tasks) for tasks in TASK_GROUPS.values())


CLAIMS = {
    "qa-shots": (lambda q, shown: True, {}),
    "qa-structure": (lambda q, shown: all(d.graph == q.graph for d in shown), {}),
    "qa-tasks": (
        lambda q, shown: shown[0].task == q.task,
        {"tasks": ["cycle", "flow", "topology"]},
    ),
    "qa-sizes": (lambda q, shown: all(d.band == "small" for d in shown), {}),
    "qa-groups": (same_group, {}),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_planted_effect_is_the_studys_contrast(name, tmp_path):
    rule, settings = CLAIMS[name]
    with fake_server(right_when(rule)) as server:
        result = run(name, server, tmp_path / "out", **settings)
    assert result.failed.empty, result.failed.reason.tolist()
    assert set(pd.read_csv(tmp_path / "out/contrasts.csv").difference) == {1.0}
    scores = result.tables["scores"]
    assert scores.gain.dropna().tolist() == scores.accuracy[scores.gain.notna()].tolist()
    assert scores[["majority", "edge_count", "ci_low"]].notna().all().all()
    assert len(list((tmp_path / "out").glob("*.png"))) == 1


@pytest.mark.usefixtures("_one_process")
@pytest.mark.parametrize("name", CLAIMS)
def test_logits_show_a_planted_effect_that_no_answer_shows(name, tmp_path):
    rule, settings = CLAIMS[name]
    if name in ("qa-shots", "qa-structure", "qa-tasks"):
        settings = {"benchmark": {"name": "easy"}}
    with fake_server(right_when(rule)) as server:
        result = run(name, server, tmp_path / "out", score="logits", questions=4, **settings)
    assert result.failed.empty, result.failed.reason.tolist()
    assert result.tables["contrasts"].difference.to_numpy() == pytest.approx(0.5)
    assert set(result.tables["scores"].accuracy) == {0.5}
    assert "AUROC" in result.findings.summary[1]


@pytest.mark.usefixtures("_one_process")
def test_the_mechanism_takes_logits(tmp_path):
    settings = {"encoder": save_tiny_model(tmp_path / "encoder"), "score": "logits"}
    with fake_server(right_when(lambda q, shown: shown[0].graph == q.graph)) as server:
        result = run("qa-mechanism", server, tmp_path / "out", **settings, questions=24)
    assert result.tables["association"].set_index("within").correlation["query"].iloc[-1] > 0


def test_the_mechanism_finds_that_relevance_predicts_a_planted_accuracy(tmp_path):
    encoder = save_tiny_model(tmp_path / "encoder")
    with fake_server(right_when(lambda q, shown: shown[0].graph == q.graph)) as server:
        result = run("qa-mechanism", server, tmp_path / "out", encoder=encoder, questions=24)
    assert result.failed.empty, result.failed.reason.tolist()
    tests = result.tables["association"].set_index(["demonstrations", "within"])
    assert tests.ci_low["all", "query"] > 0
    assert tests.correlation["other graphs"].isna().all()
    means = result.tables["relevance"].groupby("choice").relevance.mean()
    assert means["dissimilar"] < means["random"] < means["similar"]


@pytest.mark.parametrize("shots", [0, 2])
def test_the_causal_study_reports_the_gap_beside_its_noise_floor(tmp_path, shots):
    name = save_tiny_model(tmp_path / "model")
    settings = {"model": name, "encoder": name, "layers": "all", "questions": 6, "shots": shots}
    result = run_study("qa-causal", out=tmp_path / "out", settings=settings)
    assert result.failed.empty, result.failed.reason.tolist()
    first = result.tables["patching"].iloc[0]
    assert (first.role, first.pairs) == ("changed_edge", 6)
    assert first.logits == pytest.approx(first.gap, abs=1e-4)
    assert f"{first.noise_floor:.3f}" in result.report.read_text()
    assert len(result.tables["demonstrations"]) == 6 * shots


def test_failed_requests_fail_their_cell_and_only_they_are_asked_again(tmp_path):
    file = tmp_path / "questions.jsonl"
    write_questions(file, generate_benchmark("scb", scale=0.01, max_nodes=10))
    settings = {"tasks": ["flow"], "shots": [0, 2], "benchmark": {"file": str(file)}}
    with fake_server(lambda b: (400, "no") if b is server.bodies[0] else oracle(b)) as server:
        first = run("qa-shots", server, tmp_path / "out", **settings)
        assert first.cells.status.tolist() == ["failed", "computed"]
        assert run("qa-shots", server, tmp_path / "out", **settings).failed.empty
        assert len(server.bodies) == 5
        write_questions(file, generate_benchmark("scb", scale=0.01, max_nodes=11), overwrite=True)
        assert set(run("qa-shots", server, tmp_path / "out", **settings).cells.status) == {
            "computed"
        }


@pytest.mark.parametrize(
    ("column", "value", "lost", "status"),
    [
        ("status", "too_long", 1, "computed"),
        ("verdict", "wrong", 0, "computed"),
        ("", "", 0, "reused"),
    ],
)
@pytest.mark.usefixtures("_one_process")
def test_a_cell_of_the_first_release_is_mended_from_its_journal(
    tmp_path, column, value, lost, status
):
    settings = {"tasks": ["flow"], "shots": [0]}
    with fake_server(oracle) as server:
        (key,) = run("qa-shots", server, tmp_path / "out", **settings).cells.key
        stored = tmp_path / "store" / key / "result.json"
        as_format_1(stored.parent / "files/replies.jsonl", lost)
        body = json.loads(stored.read_text())
        table = body["tables"]["replies"]
        table[:] = [
            c for c in table if c["name"] not in ("only_reasoning", "sent", "system_fingerprint")
        ]
        for held in table:
            if held["name"] == column or (lost and held["name"] == "prompt_tokens"):
                held["values"][0] = value if held["name"] == column else None
        stored.write_text(json.dumps(body))
        again = run("qa-shots", server, tmp_path / "out", **settings)
        assert (again.cells.status.tolist(), len(server.bodies)) == ([status], 2 + lost)
        assert again.tables["scores"][["accuracy", "replies"]].to_numpy().tolist() == [[1, 2]]
        assert any("Ollama truncates" in warning for warning in again.findings.warnings)
        assert run("qa-shots", server, tmp_path / "out", **settings).cells.status[0] == "reused"


@pytest.mark.usefixtures("_one_process")
def test_each_server_of_a_study_gets_its_own_key_or_none(tmp_path, monkeypatch):
    monkeypatch.setenv("WMPROBE_API_KEY", "key-of-the-first")
    monkeypatch.setenv("THIRD_KEY", "key-of-the-third")
    with fake_server(oracle) as first, fake_server(oracle) as second, fake_server(oracle) as third:
        others = [{"name": "second", "server": second.url}]
        others += [{"name": "third", "server": third.url, "key_env": "THIRD_KEY"}]
        run("qa-shots", first, tmp_path / "out", other_models=others, tasks=["flow"], shots=[0])
    assert [set(server.keys) for server in (first, second, third)] == [
        {"Bearer key-of-the-first"},
        {None},
        {"Bearer key-of-the-third"},
    ]


@pytest.mark.usefixtures("_one_process")
def test_a_finished_cell_asks_again_what_was_too_long(tmp_path):
    settings = {"tasks": ["flow"], "shots": [0]}
    with fake_server(lambda body: (413, "")) as server:
        assert run("qa-shots", server, tmp_path / "out", **settings).tables["scores"].too_long[0]
        server.script = oracle
        scores = run("qa-shots", server, tmp_path / "out", **settings).tables["scores"]
    assert (scores.too_long[0], scores.accuracy[0]) == (0, 1)


@pytest.mark.usefixtures("_one_process")
def test_weights_that_changed_in_place_are_loaded_again(tmp_path):
    def traced(folder, seed):
        name = save_tiny_model(tmp_path / folder, seed=seed)
        settings = {"model": name, "encoder": name, "layers": 0, "questions": 2, "shots": 1}
        out = tmp_path / f"{folder}-{seed}"
        shown = run_study("qa-causal", out=out, settings=settings).tables["demonstrations"]
        return shown[["relevance", "pull"]].to_numpy()

    before, after = traced("edited", 0), traced("edited", 1)
    assert (before != after).all()
    assert after == pytest.approx(traced("fresh", 1))


def test_two_local_models_get_a_section_each(tmp_path):
    first, second = (save_tiny_model(tmp_path / str(seed), seed=seed) for seed in (0, 1))
    settings = {"model": first, "other_models": [{"name": second, "context": 20}]}
    settings |= {"tasks": ["cycle"], "shots": [0, 2], "sampling": {"max_tokens": 2}}
    result = run_study("qa-shots", out=tmp_path / "out", settings=settings)
    assert result.tables["scores"].too_long.tolist() == [0, 0, 8, 8]
    assert "too long" in result.report.read_text()
    assert (tmp_path / "out/accuracy-2.png").exists()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[3].glob("analyses/qa-*.yaml")), ids=str
)
def test_the_example_configs_are_valid(path):
    assert path.stem.startswith(registry.configure(path, None, {})[0].name)

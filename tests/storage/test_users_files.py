"""wmprobe replaces or removes only what it has recorded as its own, and never an input."""

import json
import os
import shutil
from pathlib import Path

import pytest

import wmprobe
from tests.released.record import AlwaysYes
from tests.small import TINY, same_weights, sparse_graph, tiny, train_tiny
from wmprobe.errors import UserError
from wmprobe.graphqa import generate_benchmark
from wmprobe.models import store
from wmprobe.storage import LEDGER_NAME, OwnFiles, output_file, write_atomic
from wmprobe.training.learner import Learner

RELEASED = Path(__file__).parents[1] / "released/fixtures/zero-shot"
EDGES = "source,target\n" + "".join(f"{u},{v}\n" for u, v in sparse_graph(12, 24).edges)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def run(only_analyses):
    """The main job, with its first stage alone."""
    only_analyses("reconstruction")

    def run(out, graph=None, **options):
        graph = sparse_graph(12, 24) if graph is None else graph
        options = {"config": TINY, "steps": 0, "workers": 1, "progress": False} | options
        return wmprobe.run(graph, out=out, device="cpu", **options)

    return run


def test_a_file_is_ours_until_the_user_changes_it(tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    OwnFiles(tmp_path).write({"a.csv": "1", "b.csv": "1"})
    (tmp_path / "b.csv").write_text("edited")
    own = OwnFiles(tmp_path)
    for name, cause in [("mine.csv", "is not a file that"), ("b.csv", "has changed since")]:
        with pytest.raises(UserError, match=cause):
            own.write({"a.csv": "2", name: "2"})
    assert (tmp_path / "a.csv").read_text() == "1"
    own.remove(["a.csv", "b.csv", "mine.csv"])
    assert sorted(contents(tmp_path).values()) == [b"edited", b"mine"]


@pytest.mark.parametrize(
    "name",
    [
        *("edges.csv", "losses.csv", "report.html", "job.json", "results/zero-shot.paths.json"),
        *("zero-shot/weights.safetensors", "in-context/checkpoint.json"),
    ],
)
def test_a_job_refuses_before_it_meets_a_users_file(tmp_path, run, name):
    write_atomic(tmp_path / name, EDGES)
    with pytest.raises(UserError, match="is not a file that wmprobe wrote"):
        run(tmp_path, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: EDGES.encode()}


@pytest.mark.slow
def test_a_jobs_input_stays_even_if_a_job_wrote_it(tmp_path, run):
    (tmp_path / "graph.csv").write_text(EDGES)
    run(tmp_path, tmp_path / "graph.csv", overwrite=True)
    before = contents(tmp_path)
    assert before[tmp_path / "graph.csv"] == EDGES.encode()
    with pytest.raises(UserError, match=r"edges.csv is an input"):
        run(tmp_path, tmp_path / "edges.csv", columns="source,target", overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("ledgers", [True, False])
@pytest.mark.slow
def test_overwriting_leaves_nothing_of_the_earlier_job(tmp_path, run, ledgers):
    run(tmp_path)
    OwnFiles(tmp_path).write({"circuit.csv": "checkpoint,head\r\n"})
    for ledger in [] if ledgers else list(tmp_path.rglob(LEDGER_NAME)):
        ledger.unlink()
    (tmp_path / "results/zero-shot.paths.json").write_text('{"format": "wmprobe.results", "ver')
    (tmp_path / "notes.csv").write_text("checkpoint,note")
    job = run(tmp_path, sparse_graph(12, 24, seed=1), overwrite=True)
    assert {path.stem for path in tmp_path.glob("*.csv")} == {*job.tables, "notes"}


@pytest.mark.slow
def test_a_copy_of_a_result_is_no_result(tmp_path, run):
    job, path = run(tmp_path), tmp_path / "results/zero-shot.reconstruction.json"
    body = json.loads(path.read_text())
    body["tables"]["overall"]["rows"][0]["accuracy"] = 1.0
    path.with_suffix(".old.json").write_text(json.dumps(body))
    assert run(tmp_path, resume=True).summary == job.summary
    assert wmprobe.load_results(tmp_path)["overall"].accuracy[0] < 1


@pytest.mark.parametrize(
    "change", [{"configs": 3}, {"configs": {}}, {"configs": {"zero-shot": []}}]
)
def test_an_edited_job_file_is_damage(tmp_path, run, change):
    body = {"format": "wmprobe.job", "version": 1, "graph_hash": ""} | change
    (tmp_path / "job.json").write_text(json.dumps(body))
    with pytest.raises(UserError, match=r"job.json is damaged"):
        run(tmp_path, resume=True)


@pytest.mark.parametrize(
    ("option", "name"), [("resume", "snapshot-5"), ("overwrite", "weights-2024")]
)
def test_training_leaves_files_that_look_like_its_own(tmp_path, option, name):
    (tmp_path / f"{name}.safetensors").write_text("mine")
    train_tiny(out=tmp_path, **{option: True})
    train_tiny(out=tmp_path, overwrite=True, steps=2)
    assert (tmp_path / f"{name}.safetensors").read_text() == "mine"


def test_training_refuses_at_once_a_file_that_a_later_save_would_meet(tmp_path):
    train_tiny(out=tmp_path)
    (tmp_path / "weights-4.safetensors").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="weights-4"):
        train_tiny(out=tmp_path, overwrite=True, config={"save_every": 2})
    assert contents(tmp_path) == before


def test_a_checkpoint_of_the_release_is_overwritten_whole(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "old")
    train_tiny(out=folder, overwrite=True)
    train_tiny(out=tmp_path / "new")
    assert {p.name for p in contents(folder)} == {p.name for p in contents(tmp_path / "new")}


def test_a_run_with_no_ledger_that_was_killed_in_a_save_resumes(tmp_path, monkeypatch):
    def until_step_4(self, batch, number, step=Learner.step):
        if number == 4:
            raise KeyboardInterrupt
        return step(self, batch, number)

    options = {"config": {"save_every": 3}}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", until_step_4)
        train_tiny(out=tmp_path, **options)
    (tmp_path / LEDGER_NAME).unlink()
    (tmp_path / "weights.safetensors").write_text("of another processor")
    resumed = train_tiny(out=tmp_path, resume=True)
    assert same_weights(resumed.weights, train_tiny(**options).weights)
    assert not list(tmp_path.glob("*-3.safetensors"))


def test_a_checkpoint_opens_while_the_next_state_is_saved(tmp_path, monkeypatch):
    train_tiny(out=tmp_path, steps=2)
    verified = store._verified

    def saved_meanwhile(folder, entry):
        monkeypatch.setattr(store, "_verified", verified)
        train_tiny(out=tmp_path, overwrite=True, steps=3)
        return verified(folder, entry)

    monkeypatch.setattr(store, "_verified", saved_meanwhile)
    assert wmprobe.load(tmp_path).step == 3


def test_an_edited_config_is_noticed_and_a_new_layout_is_no_edit(tmp_path):
    tiny("zero-shot").save(tmp_path)
    path = tmp_path / store.MANIFEST
    body = json.loads(path.read_text())
    path.write_text(json.dumps(body, sort_keys=True).replace("1.0,", "1,"))
    assert wmprobe.load(tmp_path).config == tiny("zero-shot").config
    body["config"]["model"]["act_fn"] = "silu"
    path.write_text(json.dumps(body))
    with pytest.raises(UserError, match="was edited"):
        wmprobe.load(tmp_path)


def test_no_named_output_replaces_a_part_of_a_checkpoint(tmp_path, cli):
    tiny("zero-shot").save(tmp_path / "model")
    before = contents(tmp_path / "model")
    (tmp_path / "link.html").symlink_to(tmp_path / "model/weights.safetensors")
    for path in [*before, tmp_path / "link.html"]:
        result = cli("attention", "--ckpt", tmp_path / "model", "--out", path, "--overwrite")
        assert (result.code, "holds a model" in result.err) == (2, True)
    assert contents(tmp_path / "model") == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_stays_a_pipe_and_a_link_a_link(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for write in (lambda p: write_atomic(p, "x"), lambda p: output_file(p, overwrite=True)):
        with pytest.raises(UserError, match="pipe or a device"):
            write(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
    (tmp_path / "link").symlink_to(tmp_path / "page")
    write_atomic(output_file(tmp_path / "link", overwrite=True), "x")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "page").read_text()) == (True, "x")


@pytest.mark.slow
def test_a_graph_whose_file_name_is_not_utf8_gets_its_report(tmp_path, run):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    try:
        path.write_text(EDGES)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert "learn caf" in run(tmp_path / "out", path).report.read_text(encoding="utf-8")


def test_asking_again_leaves_scores_that_the_user_has_changed(tmp_path):
    questions = generate_benchmark("graphinstruct", scale=0.002, tasks=["cycle"], max_nodes=10)
    for _ in range(2):
        wmprobe.ask_model(questions, AlwaysYes(), out=tmp_path)
    (tmp_path / "scores.csv").write_text("annotated")
    with pytest.raises(UserError, match="has changed since"):
        wmprobe.ask_model(questions, AlwaysYes(), out=tmp_path)
    assert (tmp_path / "scores.csv").read_text() == "annotated"

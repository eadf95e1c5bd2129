import csv
import json
import shutil
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import wmprobe
from tests.browser import HOSTILE_NAME, visit
from tests.small import TINY, same_weights, sparse_graph
from wmprobe.errors import UserError
from wmprobe.reporting.catalogue import analyses
from wmprobe.reporting.stored import MODELS

pytestmark = pytest.mark.slow

AWKWARD = {"n0": HOSTILE_NAME, "n1": "=1+1", "n2": r"$\frac$", "n3": "[END]", "n4": "007"}
CONFIG = TINY | {"steps": 30, "in-context": {"n_layers": 3}}


def graph():
    return nx.relabel_nodes(nx.DiGraph(sparse_graph(12, 24), name=HOSTILE_NAME), AWKWARD)


def run(out, **options):
    options = {"config": CONFIG, "workers": 1, "progress": False, "device": "cpu"} | options
    return wmprobe.run(graph(), out=out, **options)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return run(tmp_path_factory.mktemp("job"))


def test_the_folder_holds_three_checkpoints_and_every_table(job):
    folder = job.report.parent
    ckpts = [wmprobe.load(folder / model) for model in MODELS]
    assert [(ckpt.kind, ckpt.config.model.n_layers) for ckpt in ckpts] == list(
        zip(MODELS, (2, 3, 2), strict=True)
    )
    assert ckpts[0].queries("test").iloc[:, :4].equals(ckpts[1].queries("test").iloc[:, :4])
    assert {path.stem for path in folder.glob("*.csv")} == set(job.tables)
    stored = wmprobe.load_results(folder)["reconstruction"].query("checkpoint == 'zero-shot'")
    pd.testing.assert_frame_equal(stored.drop(columns="checkpoint"), wmprobe.reconstruct(ckpts[0]))
    with (folder / "edges.csv").open(newline="", encoding="utf-8") as file:
        names = {row[end] for row in csv.DictReader(file) for end in ("source", "target")}
    assert {"'=1+1", "007", HOSTILE_NAME} <= names


def test_the_report_draws_offline_and_shows_names_as_text(job):
    with visit(job.report) as page:
        page.assert_sound()
        assert page.count(".circuitsvis") >= 1
        assert page.count("figure img") >= 8
        assert f"Did a transformer learn {HOSTILE_NAME}?" in page.text
        assert page.count("b:text('x')") == 0
        assert all(sentence in page.text for sentence in job.summary)
    assert f"{job.tables['overall'].accuracy[0]:.0%}" in job.summary[0]


def test_resuming_redoes_only_the_missing_stage(job, tmp_path, monkeypatch):
    folder = shutil.copytree(job.report.parent, tmp_path / "copy")
    (folder / "results" / "zero-shot.probes.json").unlink()
    (folder / "report.html").unlink()
    for name, analysis in analyses().items():
        for measure in analysis.measures if name != "probes" else ():
            monkeypatch.setitem(analysis.measures, measure, None)
    monkeypatch.setattr("wmprobe.training.learner.Learner.step", None)
    resumed = run(folder, resume=True)
    assert resumed.summary == job.summary
    assert resumed.report.exists()


def test_a_folder_is_neither_overwritten_nor_mixed(job, tmp_path):
    before = job.report.read_bytes()
    with pytest.raises(UserError, match="already exists"):
        run(job.report.parent)
    with pytest.raises(UserError, match="steps was 30 and is now 31"):
        run(job.report.parent, resume=True, steps=31)
    assert job.report.read_bytes() == before
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UserError, match="no job began there"):
        run(tmp_path, resume=True)


def test_the_command_in_two_processes_replaces_an_old_job_when_asked(job, tmp_path, cli):
    folder = shutil.copytree(job.report.parent, tmp_path / "copy")
    (tmp_path / "c.json").write_text(json.dumps(TINY))
    flags = ("--config", tmp_path / "c.json", "--steps", 0, "--workers", 2, "--overwrite", "--json")
    done = cli("run", "--out", folder, "--nodes", 12, *flags)
    records = done.records
    for record in records:
        told = f"{record['checkpoint']}: finds {record['accuracy']:.0%} "
        assert done.err.count(told) == 1
    assert [record["checkpoint"] for record in records] == list(MODELS)
    ckpt = wmprobe.load(folder / "zero-shot")
    assert set(ckpt.graph) < set(nx.les_miserables_graph())
    assert same_weights(ckpt.weights, ckpt.at(0).weights)
    assert {path.stem for path in folder.glob("*.csv")} == {
        *wmprobe.load_results(folder),
        "answers",
    }


def test_version_1_results_open_whole():
    tables = wmprobe.load_results(Path(__file__).parents[1] / "fixtures" / "results-v1")
    assert list(tables) == ["losses", "reconstruction", "overall", "edges"]
    assert tables["losses"].step.tolist() == [3, 6]
    assert tables["reconstruction"].blind_walker.dtype == float
    assert len(tables["edges"].query("status != 'invented'")) == 14

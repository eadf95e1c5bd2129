import json
import shutil

import networkx as nx
import pytest
from typer.testing import CliRunner

import wmprobe
from tests.browser import HOSTILE_NAME, visit
from wmprobe.cli.main import app
from wmprobe.errors import UserError
from wmprobe.reporting.catalogue import analyses

pytestmark = pytest.mark.slow

SMALL = {"n_layers": 2, "d_model": 16, "n_heads": 2, "max_length": 6, "steps": 40}
OPTIONS = {"config": SMALL, "progress": False, "device": "cpu"}


def graph():
    """Unlabelled, with a dead end, and a node that is spelt like a label."""
    edges = ["ab", "ac", "bc", "ca", "cb", "cd", "da", ("d", HOSTILE_NAME)]
    return nx.DiGraph(map(tuple, edges), name=HOSTILE_NAME)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wmprobe.walks.next_steps.measure._MOST_WALKS", 40)
        patch.setattr("wmprobe.moves.examples._FEWEST", 600)
        return wmprobe.run(graph(), task="moves", out=tmp_path_factory.mktemp("job"), **OPTIONS)


def test_the_job_writes_one_model_its_tables_and_a_sound_page(job):
    folder = job.report.parent
    assert wmprobe.load(folder / "moves").step == 40
    tables = {"next_steps", "node_probes", "legal_move_probes", "state_edits", "move_coherence"}
    assert tables | {"implied_map", "implied_edges", "answers"} <= set(job.tables)
    assert set(job.tables) == {p.stem for p in folder.glob("*.csv")}
    assert set(job.tables) == {*wmprobe.load_results(folder), "answers"}
    with visit(job.report) as page:
        page.assert_sound()
        assert page.count("figure img") >= 7
        assert all(sentence in page.text for sentence in job.summary)
        assert page.count("b:text('x')") == 0


def test_resuming_redoes_only_the_missing_stage_and_keeps_the_task(job, tmp_path, monkeypatch):
    folder = shutil.copytree(job.report.parent, tmp_path / "copy")
    (folder / "results" / "moves.next-steps.json").unlink()
    for name, analysis in analyses().items():
        for measure in analysis.measures if name != "next-steps" else ():
            monkeypatch.setitem(analysis.measures, measure, None)
    monkeypatch.setattr("wmprobe.training.learner.Learner.step", None)
    monkeypatch.setattr("wmprobe.walks.next_steps.measure._MOST_WALKS", 40)
    assert wmprobe.run(graph(), out=folder, resume=True, **OPTIONS).summary == job.summary
    with pytest.raises(UserError, match="started with the task moves"):
        wmprobe.run(graph(), out=folder, task="walk", resume=True, **OPTIONS)


def test_the_same_job_takes_walks_and_replaces_another_tasks_results(job, tmp_path, only_analyses):
    folder = shutil.copytree(job.report.parent, tmp_path / "copy")
    only_analyses("next-steps", "node-probes", "state-edits", "move-coherence", "implied-map")
    found = wmprobe.run("grid:3x3", out=folder, task="walk", overwrite=True, **OPTIONS)
    assert set(found.tables["next_steps"]["checkpoint"]) == {"walk"}
    assert not (folder / "node_probes.csv").exists()
    assert "node_probes" not in wmprobe.load_results(folder)


@pytest.mark.parametrize(
    ("command", "column"),
    [
        ("probe --target node --examples 300 --layers 0", "hard_accuracy"),
        ("coherence --trials 10", "untrained"),
        ("edit --walks 60 --layer 0", "later_success"),
        ("reconstruct --walks 20", "last_three"),
        ("reconstruct --map --walks 20", "invented"),
    ],
)
def test_each_command_prints_and_draws(job, tmp_path, command, column):
    flags = ["--ckpt", job.report.parent / "moves", "--json", "--plot", tmp_path / "a.png"]
    result = CliRunner().invoke(app, [*command.split(), *map(str, flags)], catch_exceptions=False)
    assert column in json.loads(result.stdout)[0]
    assert (tmp_path / "a.png").stat().st_size > 5000

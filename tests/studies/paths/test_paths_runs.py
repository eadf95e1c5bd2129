"""All five studies from training to the page of findings, on models of a few steps."""

import re
import shlex
import shutil
from itertools import product

import pytest
import torch

from analyses import findings
from tests.studies.one_process import in_this_process
from tests.studies.paths.planted import SMALL
from wmprobe.errors import UserError
from wmprobe.models.loading import load
from wmprobe.paths.probing.measure import probe
from wmprobe.paths.reconstruction.measure import reconstruct
from wmprobe.studies import pools, registry
from wmprobe.studies.paths.rule import UNTESTED
from wmprobe.studies.runner import run_study
from wmprobe.studies.store import Store
from wmprobe.training.learner import Learner

pytestmark = pytest.mark.slow

RECIPE = {"steps": 3, "evaluations": 1, "held_out_queries": 8, "max_length": 4}
RECIPE |= {"n_layers": 1, "d_model": 16, "n_heads": 2}


def tiny(name):
    smaller = {
        "toy": {"probe_examples": 40},
        "real": {"probe_examples": 40, "graphs": ["karate"]},
    }
    return {"seeds": [0], "recipe": RECIPE, **SMALL[name], **smaller.get(name, {})}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def results(runs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pools, "local_pool", in_this_process)
        return {
            name: run_study(name, out=runs / name, settings=tiny(name), store=runs / "cells")
            for name in SMALL
        }


@pytest.mark.parametrize("name", SMALL)
def test_a_study_reports_both_protocols_and_decides_nothing_on_one_seed(results, name):
    result = results[name]
    assert result.failed.reason.tolist() == []
    claims = next(iter(result.tables.values()))
    assert set(claims.protocol) == {"paper", "controlled"}
    assert set(claims.verdict) == {UNTESTED}
    assert claims.query("not claim.str.contains('invent')").effect.notna().all()
    assert result.report.read_text().count("<img") == len(result.tables["figures"]) > 0


def test_transfer_reuses_the_models_of_real_and_asks_every_pair(results):
    cells, paths = results["transfer"].cells, results["transfer"].tables["paths"]
    assert set(cells[cells.cell.str.match("train.*karate")].status) == {"reused"}
    abroad = paths[paths.asked_on != "own"]
    assert len(abroad.groupby(["graph", "asked_on", "protocol", "mode"])) == 8
    assert (abroad.asked_graph == abroad.asked_on).all()


def test_transfer_draws_the_walker_of_the_graph_that_was_asked(results):
    paths = results["transfer"].tables["paths"].query("mode == 'in-context' and length > 1")
    abroad = paths[(paths.protocol == "paper") & (paths.graph == "karate")]
    panels = results["transfer"].findings.pictures["accuracy"].figure.axes
    panel = next(axis for axis in panels if axis.get_title() == "paper: trained on karate")
    (walker,) = (line for line in panel.lines if "in-context: the best walker" in line.get_label())
    expected = abroad[abroad.asked_on != "own"].best_walker.mean()
    assert list(walker.get_ydata()) == pytest.approx([expected])


@pytest.mark.parametrize("name", ["toy", "real"])
def test_every_model_is_probed_on_its_own_and_on_unseen_graphs(results, name):
    probes = results[name].tables["probes"]
    assert len(probes.groupby(["protocol", "mode", "asked_on"])) == 8


def test_the_tables_are_those_of_the_stored_checkpoint(results, runs):
    cells = results["real"].cells
    ckpt = load(runs / "cells" / cells.key[0] / "files" / "checkpoint")
    direct, paths = reconstruct(ckpt), results["real"].tables["paths"]
    columns = ["length", "queries", "missing_edges", "invented_edges"]
    assert paths[columns].head(len(direct)).equals(direct[columns])


def test_an_interrupted_training_goes_on_where_it_stopped(tmp_path, monkeypatch):
    settings = tiny("toy") | {"recipe": RECIPE | {"steps": 6, "save_every": 2}}
    study, _, config = registry.configure("toy", None, settings)
    cell, step, taken = next(iter(study.plan(config))), Learner.step, []

    def failing_once(self, batch, number):
        taken.append(number)
        if len(taken) == 5:
            raise MemoryError
        return step(self, batch, number)

    (tmp_path / "whole").mkdir()
    broken, whole = Store(tmp_path), Store(tmp_path / "whole")
    assert whole.compute(cell) is None
    monkeypatch.setattr(Learner, "step", failing_once)
    assert "MemoryError" in broken.compute(cell)
    assert broken.compute(cell) is None
    assert taken == [0, 1, 2, 3, 4, 4, 5]
    first, second = (load(s.load(cell).folder / "checkpoint").weights for s in (broken, whole))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_draw_with_too_few_matched_pairs_is_made_again(tmp_path):
    settings = tiny("toy") | {"seeds": [4], "count": 4, "protocols": ["controlled"]}
    study, _, config = registry.configure("toy", None, settings)
    cell = next(c for c in study.plan(config) if "examples" in c.config and c.labels["member"] == 3)
    store, training = Store(tmp_path), cell.needs["model"]
    assert store.compute(training) is None
    with pytest.raises(UserError, match="too small"):
        probe(store.load(training).folder / "checkpoint", examples=40, seed=4)
    assert store.compute(cell) is None
    assert store.load(cell).tables["probes"].accuracy.notna().all()


def test_a_run_with_one_finished_cell_reports_and_is_not_published(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pools, "local_pool", in_this_process)
    result = run_study("toy", out=tmp_path / "toy", settings=tiny("toy"), limit=1)
    assert set(result.tables["claims"].seeds) == {0}
    assert findings.main([str(tmp_path), "--out", str(tmp_path / "page.md")]) == 2
    assert "have no result" in capsys.readouterr().err
    assert not (tmp_path / "page.md").exists()


def test_the_page_has_every_claim_and_picture(results, runs, tmp_path):
    out = tmp_path / "findings.md"
    arguments = [str(runs), "--out", str(out)]
    assert findings.main(arguments) == 0
    text = out.read_text()
    for result in results.values():
        for claim in (
            result.tables["claims"].query("graph == 'all'").dropna(subset="effect").itertuples()
        ):
            assert claim.statement in text
            assert f"effect {claim.effect:+.3f}" in text
    pictures = re.findall(r"\]\((findings/\S+\.png)\)", text)
    assert len(pictures) == sum(len(r.findings.pictures) for r in results.values())
    assert all((tmp_path / picture).read_bytes().startswith(b"\x89PNG") for picture in pictures)
    for name, table in product(SMALL, ("claims", "differences", "figures")):
        copy = f"findings/{name}-{table}.csv"
        assert f"]({copy})" in text
        assert (tmp_path / copy).read_bytes() == (runs / name / f"{table}.csv").read_bytes()
    assert findings.main(arguments) == 2
    assert findings.main([*arguments, "--overwrite"]) == 0


def test_the_commands_on_the_page_name_the_same_cells(results, runs, tmp_path, cli, monkeypatch):
    shutil.copytree(runs / "cells", tmp_path / "runs" / "cells")
    monkeypatch.chdir(tmp_path)
    for name in SMALL:
        words = shlex.split(findings.command(findings.read_run(runs, name)))[1:]
        cells = cli(*words, "--dry-run", "--json").records
        assert [cell["key"] for cell in cells] == results[name].cells.key.tolist()
        assert {cell["status"] for cell in cells} == {"reused"}


def test_a_cell_without_the_rules_is_measured_again_under_its_key(results, runs, tmp_path):
    store = shutil.copytree(runs / "cells", tmp_path / "cells")
    key = results["toy"].cells.query("cell.str.startswith('ask_paths')").key.iloc[0]
    stored = store / key / "result.json"
    stored.write_text(stored.read_text().replace('"rule_', '"other_'))
    again = run_study("toy", out=tmp_path / "toy", store=store, settings=tiny("toy"), dry_run=True)
    assert again.cells.query("status != 'reused'").key.tolist() == [key]

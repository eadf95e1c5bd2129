"""The folder that the release's main job wrote opens, and resumes by its own recipes."""

import json

import pytest

import wmprobe
from tests.released import record
from wmprobe.errors import UserError
from wmprobe.reporting import job as main_job
from wmprobe.training import loop as training


def test_the_stored_results_open_whole(demo):
    tables = wmprobe.load_results(demo)
    for name, columns in record.golden("columns").items():
        assert "." in name or set(columns) <= set(tables[name].columns), name
    stored = json.loads((demo / "results/zero-shot.paths.json").read_text())["tables"]["overall"]
    assert tables["overall"].accuracy[0] == stored["rows"][0]["accuracy"]


@pytest.mark.slow
def test_it_resumes_whatever_the_defaults_are(demo, monkeypatch):
    def plan_otherwise(*args, plan=training.plan):
        config, task_data = plan(*args)
        return config.updated({"training": {"steps": 7}}), task_data

    for module in (main_job, training):
        monkeypatch.setattr(module, "plan", plan_otherwise)
    before = {path: path.read_bytes() for path in demo.glob("*/*.safetensors")}
    recipes = json.loads((demo / "job.json").read_text())["configs"]
    accuracy = wmprobe.load_results(demo)["overall"].accuracy.tolist()
    with pytest.raises(UserError, match="steps was 3000 and is now 7"):
        wmprobe.run(out=demo, resume=True, steps=7, workers=1, progress=False, device="cpu")
    job = wmprobe.run(out=demo, resume=True, workers=1, progress=False, device="cpu")
    assert job.tables["overall"].accuracy.tolist() == pytest.approx(accuracy)
    assert job.report.is_file()
    # The release's patching tables took this model's edges to stand on other tokens.
    patched = job.tables["patching"].query("checkpoint == 'in-context' and role == 'other_edge'")
    assert patched["effect"].max() < 0.2
    assert before == {path: path.read_bytes() for path in demo.glob("*/*.safetensors")}
    for model, recipe in json.loads((demo / "job.json").read_text())["configs"].items():
        assert recipes[model]["training"].items() <= recipe["training"].items()

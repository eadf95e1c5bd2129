"""Every command that runs a model, on this machine's GPU and on a stand-in for one."""

from contextlib import nullcontext
from functools import partial

import pandas as pd
import pytest
import torch
import typer
import yaml

import wmprobe
from tests.hub_models import hub_model
from tests.language_models import save_tiny_model
from tests.pretend_gpu import pretend_gpu
from tests.released.record import FIXTURES
from tests.small import KINDS, TINY, sparse_graph, train_tiny
from wmprobe.cli.main import app
from wmprobe.models.devices import device_name

pytestmark = pytest.mark.slow

MODELS = {
    "in-context": KINDS["in-context"],
    "walk": {"task": "walk", "names": "renamed", "config": {"max_length": 24}},
    "moves": {"task": "moves", "config": {"max_length": 12}},
}
ANALYSES = [
    ("zero-shot", "reconstruct --temperature 1"),
    ("zero-shot", "probe --examples 60 --layers 1"),
    ("zero-shot", "readout"),
    ("zero-shot", "readout --beyond-table"),
    ("zero-shot", "lens"),
    ("zero-shot", "project"),
    ("zero-shot", "coherence --trials 4 --width 2"),
    ("zero-shot", "edit --edges 2 --steps 2"),
    ("zero-shot", "emergence --measures accuracy"),
    ("zero-shot", "explain --queries 20"),
    ("zero-shot", "analyse holding"),
    ("zero-shot", "recover"),
    ("moves", "recover"),
    ("in-context", "diagnose --queries 10"),
    ("in-context", "attention --out {out}.html"),
    ("in-context", "patch --pairs 4 --sites resid_pre,mlp_out,z,k,pattern"),
    ("in-context", "patch --pairs 4 --method attribution"),
    ("in-context", "patch --pairs 4 --knockout"),
    ("in-context", "patch --pairs 4 --circuit --max-heads 1 --queries 6"),
    ("reader", "circuit --pairs 8 --steps 1 --sizes 5"),
    ("in-context", "circuit --pairs 8 --subspaces --layers 0 --steps 2"),
    ("in-context", "circuit --search"),
    ("walk", "reconstruct --walks 4"),
    ("walk", "diagnose"),
    ("walk", "project"),
    ("moves", "reconstruct --walks 4"),
    ("moves", "probe --examples 300 --layers 1"),
    ("moves", "coherence --trials 4 --width 2"),
    ("moves", "edit"),
]
TESTED_ALONE = {"train", "run", "report", "import", "study", "qa"}
WITHOUT_A_MODEL = {"graph"}


def real_gpu():
    if device_name("auto") == "cpu":
        pytest.skip("needs a CUDA or MPS device")
    return device_name("auto")


@pytest.fixture(params=["real", "pretend"])
def gpu(request):
    """Opens a block in which the device that it gives exists."""
    if request.param == "pretend":
        return pretend_gpu
    return partial(nullcontext, real_gpu())


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")

    def trained(kind):
        if kind == "zero-shot":
            return FIXTURES / kind
        if kind == "reader":
            config = {"from_scratch": False, "evaluations": 1, "held_out_queries": 20}
            keys = {"mode": "in-context", "steps": 1, "device": "cpu", "overwrite": True}
            wmprobe.train(sparse_graph(), out=root / kind, config=config, **keys)
        elif not (root / kind).exists():
            graph = "grid:4x4" if kind == "moves" else sparse_graph()
            train_tiny(graph, out=root / kind, **MODELS[kind])
        return root / kind

    return trained


def assert_alike(found, expected):
    """Rounding may turn a near tie, and with it a count or a choice, in a few figures."""
    found, expected = pd.DataFrame(found), pd.DataFrame(expected)
    assert (list(found), len(found)) == (list(expected), len(expected))
    numbers = expected.select_dtypes("number").columns.difference(["seconds"])
    far = (found[numbers] - expected[numbers]).abs() > 0.02 + 0.02 * expected[numbers].abs()
    far |= found[numbers].isna() != expected[numbers].isna()
    assert far.to_numpy().sum() <= 0.1 * far.size


def test_no_command_is_left_out():
    tested = {command.split()[0] for _, command in ANALYSES}
    assert set(typer.main.get_command(app).commands) == tested | TESTED_ALONE | WITHOUT_A_MODEL


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(2),
        lambda there: (there * 2).numpy(),
        lambda there: there.double(),
        lambda there: torch.ones(2)[there.long()],
    ],
)
def test_the_stand_in_refuses_what_a_gpu_would(fault):
    with pretend_gpu() as device:
        there = torch.ones(2, device=device)
        fault(there.cpu())
        with pytest.raises((RuntimeError, TypeError)):
            fault(there)


@pytest.mark.parametrize(("kind", "command"), ANALYSES)
def test_an_analysis_gives_the_figures_of_the_cpu(cli, gpu, folder_of, tmp_path, kind, command):
    def records(device):
        words = [word.format(out=tmp_path / device) for word in command.split()]
        return cli(*words, "--ckpt", folder_of(kind), "--device", device, "--json").records

    expected = records("cpu")
    with gpu() as device:
        assert_alike(records(device), expected)


@pytest.mark.parametrize(
    "flags", ["--mode zero-shot", "--mode in-context", "--task walk", "--task moves"]
)
def test_training_gives_the_model_of_the_cpu(cli, gpu, tmp_path, flags):
    def trained(device):
        where = ["--out", tmp_path / device, "--device", device, "--set", "precision=float32"]
        sizes = ["--steps", 2, "--set", "held_out_queries=12", "--set", "batch_size=2"]
        assert cli("train", "karate", "--nodes", 10, *flags.split(), *sizes, *where).code == 0

    trained("cpu")
    with gpu() as device:
        trained(device)
    tokens = torch.arange(8)[None]
    expected, found = (wmprobe.load(tmp_path / name).runner(tokens) for name in ("cpu", device))
    torch.testing.assert_close(found, expected, atol=0.05, rtol=0.05)


def test_the_main_job_and_a_report_are_written(cli, tmp_path):
    """Too slow for the stand-in, which gets their analyses one by one."""
    where, config = ["--device", real_gpu(), "--json"], tmp_path / "small.yaml"
    config.write_text(yaml.safe_dump(TINY))
    job = ["karate", "--nodes", 12, "--config", config, "--steps", 2, "--out", tmp_path / "job"]
    assert cli("run", *job, *where).records
    report = ["--ckpt", tmp_path / "job" / "zero-shot", "--out", tmp_path / "report.html"]
    assert cli("report", *report, *where).records


@pytest.mark.lens
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_an_imported_model_gives_the_figures_of_the_cpu(cli, gpu, tmp_path, kind):
    original, bridge = hub_model(kind)
    for part in (original, bridge.tokenizer):
        part.save_pretrained(tmp_path / kind)
    keys = {"model": kind, "graph": "grid:3x3", "task": "walk", "template": "{answer}"}
    keys |= {"names": list("abcdefghijkl"), "max_length": 24}
    (tmp_path / "model.yaml").write_text(yaml.safe_dump(keys))

    def records(device):
        where = ["--device", device, "--json"]
        assert cli("import", tmp_path / "model.yaml", "--out", tmp_path / device, *where).records
        return cli("project", "--ckpt", tmp_path / device, *where).records

    expected = records("cpu")
    with gpu() as device:
        assert_alike(records(device), expected)


def test_a_language_model_gives_the_replies_of_the_cpu(cli, gpu, tmp_path):
    save_tiny_model(tmp_path / "model")
    questions = tmp_path / "questions.jsonl"
    cli("qa", "generate", "graphinstruct", "--scale", 0.002, "--max-nodes", 10, "--out", questions)

    def records(device):
        asked = [questions, "--model", tmp_path / "model", "--limit", 3, "--max-tokens", 4]
        where = ["--out", tmp_path / device, "--device", device, "--json"]
        return cli("qa", "run", *asked, "--runs", 2, *where).records

    expected = records("cpu")
    with gpu() as device:
        assert_alike(records(device), expected)


def test_a_study_runs(cli, tmp_path):
    """Its cells run in other processes, which the stand-in does not reach."""
    keys = {"study": "toy", "seeds": [0], "device": real_gpu(), "recipe": TINY | {"steps": 2}}
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(keys))
    where = ["--out", tmp_path / "toy", "--workers", 1, "--json"]
    assert cli("study", tmp_path / "toy.yaml", *where).records

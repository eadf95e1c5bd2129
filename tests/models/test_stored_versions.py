"""Folders of the newest formats, each with what only that version can hold."""

import shutil
from pathlib import Path

import pytest
import torch

import wmprobe
from tests.own_graphs import trees
from tests.small import sparse_graph
from wmprobe.errors import UserError
from wmprobe.training.aids import training_aids

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("folder", "outputs", "logits"),
    [
        ("imported-v2-examples", "softmax", [-0.3043, -1.1719, -1.0438]),
        ("imported-v2-no-graph", "sigmoid", [-0.5164, 1.1696, -1.1645]),
        ("checkpoint-v2-reader", "softmax", [-2.0522, 1.5707, -1.3585]),
        ("checkpoint-v2-world", "softmax", [1.2362, -0.3387, -0.1653]),
    ],
)
def test_it_gives_the_logits_that_it_was_stored_with(folder, outputs, logits):
    subject = wmprobe.load(FIXTURES / folder)
    assert subject.outputs == outputs
    found = subject.runner(torch.tensor([[1, 2, 3]]))[0, -1, :3]
    assert found.tolist() == pytest.approx(logits, abs=2e-4)


def test_stored_examples_are_the_lines_that_were_imported():
    subject, format = wmprobe.load(FIXTURES / "imported-v2-examples"), trees(4)
    prompts = [format.text(prompt.tokens) for prompt in subject.prompts(subject.queries())]
    assert prompts == list(map(format.prompt, format.lines(12)))


def test_a_stored_world_keeps_its_moves_and_features():
    subject = wmprobe.load(FIXTURES / "checkpoint-v2-world")
    assert sorted(subject.source.labels) == ["down", "up"]
    assert wmprobe.probe(subject, target="features", examples=200).feature.tolist() == ["floor"]


@pytest.mark.filterwarnings("ignore:.*is unfinished")
def test_a_model_that_had_hints_opens_and_says_so():
    hinted = wmprobe.load(FIXTURES / "checkpoint-v2-hinted")
    logits = hinted.runner(torch.tensor([[3, 10, 11, 5]]))[0, -1, :3]
    assert logits.tolist() == pytest.approx([0.0643, 0.9102, 0.8608], abs=2e-4)
    assert "It had hints" in training_aids(hinted)[-1]
    options = {"examples": 40, "layers": 0, "sites": "resid_post"}
    assert wmprobe.probe(hinted, **options)["taught"].all()
    assert not wmprobe.probe(hinted, target="steps_left", **options)["taught"].any()
    assert not wmprobe.probe(hinted.untrained, **options)["taught"].any()


def test_a_run_with_hints_is_left_as_it_is_and_not_finished_without(tmp_path):
    folder = shutil.copytree(FIXTURES / "checkpoint-v2-hinted", tmp_path / "run")
    before = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
    with pytest.raises(UserError, match="does not train with hints"):
        wmprobe.train(sparse_graph(), mode="in-context", out=folder, resume=True, progress=False)
    assert all((folder / name).read_bytes() == content for name, content in before.items())


def test_a_stored_reader_keeps_the_weights_with_which_it_met_its_graph():
    ckpt = wmprobe.load(FIXTURES / "checkpoint-v2-reader")
    logits = ckpt.before_graph.runner(torch.tensor([[1, 2, 3]]))[0, -1, :3]
    assert logits.tolist() == pytest.approx([-1.9288, 1.4869, -1.3961], abs=2e-4)
    assert ckpt.untrained.before_graph is None

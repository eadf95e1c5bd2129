"""Folders of the newest formats, each with what only that version can hold."""

from pathlib import Path

import pytest
import torch

import wmprobe
from tests.own_graphs import trees

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("folder", "outputs", "logits"),
    [
        ("imported-v2-examples", "softmax", [-0.3043, -1.1719, -1.0438]),
        ("imported-v2-no-graph", "sigmoid", [-0.5164, 1.1696, -1.1645]),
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

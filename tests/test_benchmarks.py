"""The benchmark fails where the two sides disagree, so running it small is a test of agreement."""

import importlib
import json
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from tests.hub_models import hub_model
from tests.language_models import save_tiny_model
from tests.planted_movers import planted
from wmprobe.models.adapter import lens_version

WITH_LENS = [
    "train_in_context",
    "train_zero_shot",
    "train_paper_real",
    "train_shared_context",
    "decode",
    "decode_rotary",
    "cache",
    "patch_residual",
    "patch_heads",
    "patch_batched",
]
WITHOUT_LENS = ["train_minimal_gpt", "train_full_loss", "decode_cached", "probe"]
ON_SOME_MACHINES = ["train_compiled", "train_autocast"]
PRETRAINED = ["patch_pretrained", "circuit", "qa_prefill", "qa_prefill_cached"]
BRIDGED = ["patch_bridged", "patch_bridged_pythia", "decode_bridged", "decode_bridged_pythia"]


@pytest.fixture
def speed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "analyses")
    return importlib.import_module("speed")


@pytest.fixture(scope="module")
def tiny_gpt2(tmp_path_factory):
    folder, (original, bridge) = tmp_path_factory.mktemp("gpt2"), hub_model("gpt2")
    original.save_pretrained(folder)
    bridge.tokenizer.save_pretrained(folder)
    return str(folder)


def spoilt(result):
    if isinstance(result, dict):
        return {key: spoilt(value) for key, value in result.items()}
    return [each * 2 for each in result] if isinstance(result, list | tuple) else result + 0.3


def assert_agrees_and_could_fail(race):
    for _ in range(race.checked_turns):
        ours, theirs = race.ours(), race.peer()
        race.check(ours, theirs)
    with pytest.raises(AssertionError):
        race.check(ours, spoilt(theirs))


def test_no_row_goes_untested(speed):
    rows = {*WITH_LENS, *WITHOUT_LENS, *ON_SOME_MACHINES, *PRETRAINED, *BRIDGED, "recover"}
    assert set(speed.RACES) == rows


def test_l_star_finds_the_same_automaton(speed):
    assert_agrees_and_could_fail(speed.RACES["recover"](0, subject=planted("maze:4x4", length=20)))


@pytest.mark.lens
@pytest.mark.parametrize("name", BRIDGED[::2])
def test_a_bridged_model_agrees_with_hugging_face(speed, name, tmp_path):
    original, bridge = hub_model("llama")
    for part in (original, bridge.tokenizer):
        part.save_pretrained(tmp_path)
    assert_agrees_and_could_fail(speed.RACES[name](0, name=str(tmp_path)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*(pytest.param(name, marks=pytest.mark.lens) for name in WITH_LENS), *WITHOUT_LENS]
)
def test_a_row_agrees_with_its_peer(speed, name):
    assert_agrees_and_could_fail(speed.RACES[name](0.01))


@pytest.mark.parametrize("name", ON_SOME_MACHINES)
def test_a_stronger_peer_agrees_or_says_why_it_cannot_run(speed, monkeypatch, name):
    training = speed.speed_training
    # Tracing is what could break; building the kernels would take a minute.
    monkeypatch.setattr(training.torch, "compile", partial(training.torch.compile, backend="eager"))
    for present in (False, True):
        monkeypatch.setattr(training, "gains_from_bfloat16", Mock(return_value=present))
        monkeypatch.setattr(training, "shutil", Mock(which=Mock(return_value=present)))
        if not present:
            assert speed.row(name, scale=0.01, budget=0, clock=float)["skipped"]
    assert_agrees_and_could_fail(speed.RACES[name](0.01))


@pytest.mark.lens
def test_a_sweep_of_gpt2_agrees_with_its_peer(speed, tiny_gpt2):
    assert_agrees_and_could_fail(speed.RACES["patch_pretrained"](0, name=tiny_gpt2))


@pytest.mark.lens
def test_connections_agree_with_edge_attribution_or_say_why_not(speed, tiny_gpt2, capsys):
    if lens_version() >= "4":
        assert_agrees_and_could_fail(speed.RACES["circuit"](0, name=tiny_gpt2))
    else:
        speed.main("circuit", as_json=True)
        (record,) = json.loads(capsys.readouterr().out)
        assert record["ratio"] is None
        assert "needs TransformerLens 4" in record["skipped"]


def test_prefill_agrees_with_both_peers(speed, tmp_path):
    save_tiny_model(tmp_path)
    for name in ("qa_prefill", "qa_prefill_cached"):
        assert_agrees_and_could_fail(speed.RACES[name](0, name=str(tmp_path)))


def test_sides_take_turns_and_a_cold_or_slow_turn_does_not_move_the_ratio(speed):
    spent, order = [], []

    def side(name, *costs):
        left = iter(costs)
        return lambda: (order.append(name), spent.append(next(left)))

    ours, peer = side("ours", 50, 2, 2, 20), side("peer", 1, 6, 6, 6)
    race = speed.Race("scripted", ours, peer, check=lambda *results: order.append("check"))
    found = speed.measure(race, budget=70, clock=lambda: sum(spent))
    assert order == ["ours", "peer", "check", *["ours", "peer"] * 3]
    assert [found[key] for key in ("ours_s", "peer_s", "ratio", "turns")] == [2, 6, 3, 3]


def test_the_strongest_peer_counts(speed):
    rows = [("b", 9, "3"), ("a", None, "3"), ("c", None, "3"), ("b", 2, "4"), ("a", 5, "4")]
    kept = speed.against_strongest(pd.DataFrame(rows, columns=["name", "ratio", "lens"]))
    assert kept[["name", "lens"]].to_numpy().tolist() == [["b", "4"], ["a", "4"], ["c", "3"]]

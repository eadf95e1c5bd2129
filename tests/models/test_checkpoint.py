import json
import shutil
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
import torch

import wmprobe
from tests.small import KINDS, same_weights, sparse_graph, tiny, train_tiny
from wmprobe.errors import UserError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "checkpoint-v1"


@pytest.mark.lens
@pytest.mark.parametrize("name", ["saved-under-3.9", "saved-under-4.5"])
def test_version_1_opens_whole_with_the_same_logits_under_either_transformer_lens(name):
    ckpt = wmprobe.load(FIXTURES / name)
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    tokens = ckpt.tokens(expected["query"])
    assert tokens.tolist() == expected["tokens"]
    for forward in (ckpt.model, ckpt.forward()):
        assert forward(tokens)[0, -1].tolist() == pytest.approx(expected["logits"], abs=1e-4)
    assert ckpt.queries("test").to_numpy().tolist() == expected["test"]
    assert (len(ckpt.losses), ckpt.snapshots, ckpt.graph.number_of_edges()) == (2, [0, 6], 55)


def test_version_2_opens_with_its_task():
    folder = FIXTURES.with_name("checkpoint-v2")
    ckpt = wmprobe.load(folder / "shortest")
    expected = json.loads((folder / "shortest.json").read_text())
    tokens = ckpt.tokens(expected["query"])
    assert (ckpt.task.name, tokens.tolist()) == ("shortest", expected["tokens"])
    assert ckpt.forward()(tokens)[0, -1].tolist() == pytest.approx(expected["logits"], abs=1e-4)
    assert ckpt.queries("test").to_numpy().tolist() == expected["test"]


@pytest.mark.parametrize("graph", [sparse_graph(), nx.grid_2d_graph(4, 4), "toy:count=3", "toy"])
def test_what_was_trained_is_what_loads(tmp_path, graph):
    trained = train_tiny(graph, mode="in-context", out=tmp_path, snapshots=2)
    loaded = wmprobe.load(tmp_path)
    assert {path.suffix for path in tmp_path.glob("[!.]*")} == {".json", ".safetensors"}
    assert loaded.snapshots == trained.snapshots == [0, 1, 2, 6]
    assert all(same_weights(loaded.at(n).weights, trained.at(n).weights) for n in loaded.snapshots)
    assert [list(g.edges) for g in loaded.graphs] == [list(g.edges) for g in trained.graphs]
    for table in (lambda c: c.losses, lambda c: c.queries("train"), wmprobe.reconstruct):
        pd.testing.assert_frame_equal(table(loaded), table(trained))


@pytest.mark.parametrize("damage", ["remove", "truncate", "flip"])
def test_any_damaged_file_is_reported(tmp_path, damage):
    tiny("zero-shot").save(tmp_path / "whole")
    for original in (tmp_path / "whole").glob("[!.]*"):
        path = Path(shutil.copytree(tmp_path / "whole", tmp_path / original.name)) / original.name
        content = bytearray(path.read_bytes())
        content[-3] ^= 1
        path.unlink()
        if damage != "remove":
            path.write_bytes(content if damage == "flip" else content[: len(content) // 2])
        with pytest.raises(UserError, match=r"damaged|not a checkpoint"):
            wmprobe.load(path.parent)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda body: body.update(version=99), "newer.*Upgrade"),
        (lambda body: body.pop("split"), "damaged"),
        (lambda body: body.update(files=[]), "damaged"),
        (lambda body: body["config"]["model"].update(n_layers=3), "damaged.*blocks.2"),
        (lambda body: body["files"]["weights"].update(name="../weights.safetensors"), "damaged"),
    ],
)
def test_a_bad_manifest_is_reported(tmp_path, change, message):
    tiny("zero-shot").save(tmp_path)
    body = json.loads((tmp_path / "checkpoint.json").read_text())
    change(body)
    (tmp_path / "checkpoint.json").write_text(json.dumps(body))
    with pytest.raises(UserError, match=message):
        wmprobe.load(tmp_path)


def test_step_0_stays_the_untrained_model_whatever_weights_are_put_in():
    start = train_tiny(steps=0)
    changed = start.with_weights({name: weight + 1 for name, weight in start.weights.items()})
    assert same_weights(changed.at(0).weights, start.weights)


def test_a_jobs_folder_points_to_its_checkpoints(tmp_path):
    tiny("zero-shot").save(tmp_path / "zero-shot")
    with pytest.raises(UserError, match=r"Did you mean.*zero-shot"):
        wmprobe.load(tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_the_documented_calls(kind):
    ckpt = tiny(kind)
    source, target, length = ckpt.queries("test").iloc[0][:3]
    tokens = ckpt.tokens((source, target, length))
    assert (tokens.dtype, tokens.ndim, len(tokens), ckpt.kind) == (torch.long, 2, 1, kind)
    assert ckpt.answer([(source, target, length)]).reachable.tolist() == [True]
    assert {"path", "verdict"} < set(ckpt.answer([]).columns)
    assert ckpt.graph.adj == sparse_graph().adj


def test_with_a_context_the_context_is_the_truth():
    ckpt = tiny("in-context-named")
    real, fake = next(iter(ckpt.graph.edges)), next(nx.non_edges(ckpt.graph))
    answers = ckpt.answer([(*real, 1), (*fake, 1)], contexts=[[fake], [fake]])
    assert answers.reachable.tolist() == [False, True]


def test_a_snapshot_is_saved_and_opened_as_of_its_own_step(tmp_path):
    ckpt = train_tiny(snapshots=2)
    for step in ckpt.snapshots[:-1]:
        ckpt.at(step).save(tmp_path / str(step))
        opened = wmprobe.load(tmp_path / str(step))
        assert (opened.step, opened.finished, max(opened.snapshots)) == (step, False, step)
        assert same_weights(opened.weights, ckpt.at(step).weights)
        assert (opened.losses["step"] <= step).all()
    with pytest.raises(UserError, match="a snapshot of step 0"):
        train_tiny(snapshots=2, out=tmp_path / "0", resume=True)

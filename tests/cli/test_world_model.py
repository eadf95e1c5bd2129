"""``wmprobe probe``, ``coherence``, ``readout``, ``project``, ``lens``, ``edit``, ``emergence``."""

import networkx as nx
import pytest

from tests.small import sparse_graph, tiny, train_tiny
from tests.walking import walker
from wmprobe.paths.coherence.measure import TESTS

COMMANDS = {
    "probe": (["--position", "all", "--layers", "1", "--sites", "resid_post"], "position"),
    "coherence": (["--trials", "20"], "unbuilt"),
    "readout": ([], "auroc"),
    "project": ([], "edge_length"),
    "lens": ([], "legal"),
    "edit": (["--edges", "2", "--steps", "3"], "success"),
    "emergence": (["--measures", "accuracy,probe:edge"], "series"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("walker") / "model"
    walker().save(path)
    return path


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_prints_flat_records_and_draws(cli, folder, tmp_path, command):
    flags, column = COMMANDS[command]
    picture = tmp_path / "picture.png"
    records = cli(command, "--ckpt", folder, *flags, "--plot", picture, "--json").records
    assert records[0][column] is not None
    assert not any(isinstance(v, list | dict) for record in records for v in record.values())
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_checkpoint_and_an_existing_picture_are_refused(cli, folder, tmp_path, command):
    assert cli(command, "--ckpt", tmp_path / "none").code == 2
    (picture := tmp_path / "mine.png").write_text("mine")
    outcome = cli(command, "--ckpt", folder, "--plot", picture)
    assert outcome.code == 2 and "--overwrite" in outcome.err and picture.read_text() == "mine"


def test_probe_takes_layers_and_refuses_an_unknown_one(cli, folder):
    records = cli("probe", "--ckpt", folder, "--layers", "1", "--json").records
    assert [(r["layer"], r["site"]) for r in records] == [(1, "resid_post"), (1, "attn_out")]
    outcome = cli("probe", "--ckpt", folder, "--layers", "0-5")
    assert outcome.code == 2 and "Unknown layer 2" in outcome.err


def test_probe_reads_another_graph_with_the_reading_flags(cli, tmp_path):
    tiny("in-context").save(tmp_path / "model")
    nx.write_edgelist(sparse_graph(40, 80, seed=4), tmp_path / "other.txt", data=False)
    flags = ["probe", "--ckpt", tmp_path / "model", "--layers", "0", "--reverse"]
    assert "surface" in cli(*flags, "--graph", tmp_path / "other.txt").out
    assert "need --graph" in cli(*flags).err


def test_coherence_of_the_solver_is_one(cli, folder):
    records = cli("coherence", "--ckpt", folder, "--solver", "--trials", "30", "--json").records
    assert {r["test"]: r["value"] for r in records} == dict.fromkeys(TESTS, 1)


def test_nodes_are_named_by_their_text(cli, tmp_path):
    train_tiny(nx.karate_club_graph(), steps=0).save(model := tmp_path / "model")
    assert cli("lens", "--ckpt", model, "--query", 0, 33, 2, "--json").records[0]["node"] == 0
    flags = ["edit", "--ckpt", model, "--methods", "mask", "--by-edge", "--json"]
    assert cli(*flags, "--edge", 0, 1).records[0]["target"] == 1
    assert "Unknown node '99'" in cli(*flags, "--edge", 0, 99).err

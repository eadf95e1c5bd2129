"""The flags and the help that all analyses share."""

import json
import threading

import networkx as nx
import pandas as pd
import pytest
import typer.main

import wmprobe
from tests.released.record import FIXTURES
from wmprobe import activity
from wmprobe.cli.groups import GROUPS
from wmprobe.cli.main import app

MODEL = FIXTURES / "zero-shot"
COMMANDS = typer.main.get_command(app).commands
SMALL = ["--set", "d_model=16", "--set", "model.n_layers=1", "--steps", 0]


def test_every_analysis_has_the_same_flags():
    for name, command in COMMANDS.items():
        flags = {flag for option in command.params for flag in option.opts}
        if "--ckpt" in flags:
            assert {"--device", "--out", "--seed", "--json", "--overwrite"} <= flags, name
            assert name == "report" or "--plot" in flags, name


@pytest.mark.parametrize(
    ("picture", "start", "table", "read"),
    [("a.pdf", b"%PDF", "a.csv", pd.read_csv), ("a.SVG", b"<?xml", "a.json", pd.read_json)],
)
def test_the_table_and_the_picture_are_written(cli, tmp_path, picture, start, table, read):
    files = ["--plot", tmp_path / picture, "--out", tmp_path / table]
    records = cli("reconstruct", "--ckpt", MODEL, "--device", "cpu", "--json", *files).records
    assert (tmp_path / picture).read_bytes().startswith(start)
    written = read(tmp_path / table)
    assert list(written) == list(records[0])
    assert list(written["accuracy"]) == pytest.approx([row["accuracy"] for row in records])


def test_files_are_checked_before_the_model_is_read(cli, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("a,b\n")
    for flags, message in (
        (["--out", mine], "--overwrite"),
        (["--out", mine, "--graph", mine, "--overwrite"], "is an input"),
        (["--out", tmp_path / "a.xls"], ".csv or .json"),
        (["--plot", tmp_path / "a.gif"], ".pdf or .svg"),
    ):
        outcome = cli("reconstruct", "--ckpt", tmp_path / "none", *flags)
        assert outcome.code == 2 and message in outcome.err
    assert mine.read_text() == "a,b\n"


def test_progress_waits_and_then_counts_on_stderr(capsys, monkeypatch):
    monkeypatch.setattr(activity, "DELAY", 1e4)
    with activity.shown_as("quick"):
        assert list(activity.counted("ab", "letter")) == ["a", "b"]
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(activity, "DELAY", 0)
    monkeypatch.setattr(activity, "_LOGGED", 0.01)
    said = ""
    with activity.shown_as("edit"):
        for edge in activity.counted("abc", "edge"):
            for _ in range(3000):
                if edge != "b" or "edit: edge 2 of 3" in (said := said + capsys.readouterr().err):
                    break
                threading.Event().wait(0.01)
    assert "edit: edge 2 of 3" in said and not capsys.readouterr().out


def test_train_takes_the_named_mode_and_settings(cli, tmp_path):
    outcome = cli("train", "karate", "--mode", "in-context-named", *SMALL, "--out", tmp_path)
    assert outcome.code == 0, outcome.err
    ckpt = wmprobe.load(tmp_path)
    assert ckpt.kind == "in-context-named"
    assert (ckpt.config.model.d_model, ckpt.config.model.n_layers) == (16, 1)
    with pytest.raises(wmprobe.UserError, match="keeps its names"):
        wmprobe.train("karate", mode="in-context-named", names="renamed")
    assert "d_modle" in cli("train", "karate", "--set", "d_modle=3", "--out", tmp_path / "b").err


def test_a_query_is_two_nodes_where_the_task_states_no_length(cli, tmp_path):
    wmprobe.train(nx.path_graph(12), task="shortest", steps=0, out=tmp_path, progress=False)
    for flags in (["--query", 0, 2, "--json"], ["--json", "--query", 0, 2]):
        records = cli("lens", "--ckpt", tmp_path, *flags).records
        assert (records[0]["node"], records[-1]["next"]) == (0, 2)
    nodes = wmprobe.load(MODEL).source.nodes[:2]
    assert "SOURCE TARGET LENGTH" in cli("lens", "--ckpt", MODEL, "--query", *nodes).err


def test_help_groups_the_commands_and_cuts_no_summary(cli):
    shown = " ".join(cli("--help").out.split())
    assert {name for names in GROUPS.values() for name in names} == set(COMMANDS)
    assert all(f"{title}:" in shown for title in GROUPS)
    shown += " ".join(cli("qa", "--help").out.split())
    for command in (*COMMANDS.values(), *COMMANDS["qa"].commands.values()):
        assert " ".join(command.help.split("\n\n")[0].split()) in shown


@pytest.mark.lens
def test_an_export_is_in_the_ledger(tmp_path):
    folder = wmprobe.export(MODEL, tmp_path / "out", to="transformer-lens")
    listed = json.loads((folder / ".wmprobe-files").read_text())["files"]
    assert set(listed) == {path.name for path in folder.glob("[!.]*")} >= {"lens_config.json"}


def test_any_declared_analysis_runs_by_its_name(cli, tmp_path):
    wmprobe.load(FIXTURES / "zero-shot").save(tmp_path / "model")
    by_name = cli("analyse", "lens", "--ckpt", tmp_path / "model", "--json").records
    own = cli("lens", "--ckpt", tmp_path / "model", "--json").records
    assert [row["legal"] for row in by_name] == [row["legal"] for row in own]
    assert "Did you mean 'lens'" in cli("analyse", "lense", "--ckpt", tmp_path / "model").err
    refused = cli("analyse", "lookup", "--ckpt", tmp_path / "model")
    assert refused.code == 2 and "for the task walk" in refused.err

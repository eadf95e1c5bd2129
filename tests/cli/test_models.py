import json
import subprocess
import sys

import pytest

import wmprobe
from tests.small import TINY, sparse_graph, tiny


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {
        "edges.csv": "".join(f"{u},{v}\n" for u, v in sparse_graph().edges),
        "empty.csv": "",
        "small.csv": "a,b\nb,c\n",
        "tiny.json": json.dumps(TINY),
        "heads.yaml": "d_model: 100\nn_heads: 3\n",
        "short.toml": "[model]\nn_ctx = 16\n",
        "misspelt.yaml": "training:\n  learning_rat: 0.1\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    tiny("zero-shot").save("whole")
    tiny("zero-shot").save("damaged")
    (tmp_path / "damaged" / "weights.safetensors").write_bytes(b"\0" * 9)
    return tmp_path


def test_train_then_reconstruct(cli, files):
    flags = ("--mode", "in-context", "--names", "kept", "--nodes", 20, "--seed", 3, "--reverse")
    losses = cli(
        "train", "edges.csv", "--out", "m", "--steps", 4, "--config", "tiny.json", "--json", *flags
    )
    assert [record["step"] for record in losses.records] == [2, 4]
    ckpt = wmprobe.load("m")
    assert (ckpt.kind, len(ckpt.graph), ckpt.config.seed) == ("in-context-named", 20, 3)
    assert all(sparse_graph().has_edge(v, u) for u, v in ckpt.graph.edges)
    promised = {
        "length",
        "queries",
        "accuracy",
        "no_path_accuracy",
        "missing_edges",
        "invented_edges",
        "oracle_missing_edges",
    }
    for other in ((), ("--graph", "karate")):
        records = cli("reconstruct", "--ckpt", "m", "--json", *other).records
        assert [record["length"] for record in records] == [1, 2, 3, 4, 5]
        assert promised <= records[0].keys()
    assert "blind_walker" in cli("reconstruct", "--ckpt", "m").out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run nothing.csv --out o", "nothing.csv"),
        ("run empty.csv --out o", "no edges"),
        ("run small.csv --out o", "too small to split"),
        ("run edges.csv --out whole", "already exists"),
        ("run edges.csv --out o --config heads.yaml", "does not divide"),
        ("run edges.csv --out o --device tpu", "Unknown device"),
        ("train edges.csv --out o --mode in-context --config short.toml", "does not fit"),
        ("train edges.csv --out o --config misspelt.yaml", "Did you mean 'learning_rate'"),
        ("train edges.csv --out o --config nothing.yaml", "cannot read"),
        ("train edges.csv --out o --mode in-context --names new", "names"),
        ("train edges.csv --out edges.csv", "cannot use as an output folder"),
        ("reconstruct --ckpt damaged", "damaged"),
        ("reconstruct --ckpt nothing", "no such folder"),
        ("reconstruct --ckpt whole --reverse", "need --graph"),
        ("probe --ckpt whole --layers 7", "Unknown layer"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, files, command, cause):
    code, out, err = cli(*command.split(), "--json")
    assert (code, out) == (2, "")
    assert cause in err
    assert not (files / "o").exists()


def test_help_and_import_load_nothing_heavy():
    script = (
        "import sys, wmprobe, wmprobe.cli.main\n"
        "print(*{'torch', 'numpy', 'pandas', 'networkx', 'pydantic'} & set(sys.modules), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b""


def test_every_public_name_resolves():
    names = set(wmprobe.__all__) - {"graphqa", "views"}
    assert all(callable(getattr(wmprobe, name)) for name in names)

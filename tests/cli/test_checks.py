import pytest

from tests.small import tiny


@pytest.fixture
def here(tmp_path, monkeypatch):
    tiny("zero-shot").save(tmp_path / "model")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("reconstruct --ckpt model --ckpt other", "--ckpt is given 2 times"),
        ("graph karate --seed=1 --seed 2", "--seed is given 2 times"),
        ("graph karate --directed --undirected", "--directed or --undirected is given"),
        ("qa generate trb --out a --out b", "--out is given 2 times"),
        (f"patch --ckpt model --pairs {10**20}", "--pairs can be at most"),
        (f"lens --ckpt model --seed {10**20}", "--seed can be at most"),
        (f"reconstruct --ckpt {'x' * 300}", "no such folder"),
        (f"attention --ckpt model --out {'x' * 300}.html", "too long"),
        (f"train karate --out {'x' * 300}", "too long"),
        (f"study toy --out {'x' * 300}", "too long"),
        ("qa generate trb --scale 0.01 --out . --overwrite", "is a folder"),
        ("qa generate trb --scale 0.01 --out model/checkpoint.json --overwrite", "holds a model"),
        ("attention --ckpt model --out . --overwrite", "is a folder"),
    ],
    ids=lambda text: text[:40],
)
def test_a_message_names_the_cause(cli, here, command, message):
    result = cli(*command.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_switch_may_be_repeated(cli):
    assert cli("graph", "karate", "--json", "--json").records


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_too_little_memory_gets_a_message(cli, here, monkeypatch, library):
    allocate = __import__(library).empty
    monkeypatch.setattr("wmprobe.models.store._verified", lambda *_: allocate(2**57))
    result = cli("reconstruct", "--ckpt", "model")
    assert (result.code, "too little memory" in result.err) == (2, True)

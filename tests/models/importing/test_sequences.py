"""Models of sequences: no token names a state, and the graph may be unknown."""

import json
import random

import networkx as nx
import pytest
import torch

import wmprobe
from tests.nanogpt import GPT
from wmprobe.errors import UserError
from wmprobe.graphs.attributes import add_labelled_edges
from wmprobe.tasks.rollouts.moves import Move
from wmprobe.tasks.verdicts import Query

WORDS = ["0", "1", "<bos>", "<sep>", "<eos>", "<pad>"]
TEMPLATE = "<bos> {answer} <eos>"
# The start is never the first node.
TOMITA4 = ["two none 1", "one two 0", "one none 1", "none one 0", "none none 1"]
AUTOMATA = {
    "tomita4": (TOMITA4, "none"),
    "dyck2": (["two one 1", "one two 0", "one none 1", "none one 0"], "none"),
    "tomita3": (["d c 0", "d b 1", "c d 0", "b c 0", "b a 1", "a b 1", "a a 0"], "a"),
}


def automaton(rows):
    graph = nx.DiGraph()
    add_labelled_edges(graph, map(str.split, rows))
    return graph


def no_three_zeros(outputs, words=WORDS):
    """Its favourite is always to end. As a sigmoid, it is far surer of 1 than of 0."""

    def function(tokens):
        logits = torch.full((*tokens.shape, len(words)), -9.0)
        logits[..., words.index("1")], logits[..., words.index("<eos>")] = 8, 9
        for row, own in zip(logits, tokens.tolist(), strict=True):
            for place in range(len(own)):
                text = "".join(words[token] for token in own[: place + 1]).replace(",", "")
                if not text.endswith("00"):
                    row[place, words.index("0")] = 3 if outputs == "sigmoid" else 8
                if "," in words and words[own[place]] in "01":
                    row[place], row[place, words.index(",")] = -9, 9
        return logits

    return function


def wrapped(made="softmax", words=WORDS, **keys):
    keys = {"template": TEMPLATE, "vocabulary": words, "config": {"n_ctx": 24}} | keys
    return wmprobe.wrap(no_three_zeros(made, words), check=False, **keys)


@pytest.mark.parametrize("outputs", ["softmax", "sigmoid"])
def test_the_moves_and_the_outputs_are_read_off_the_model(outputs):
    subject = wrapped(outputs)
    assert (subject.task.name, subject.moves, subject.outputs) == ("moves", ["0", "1"], outputs)
    assert not subject.has_graph and not subject.check().warnings
    names = subject.format.names([Move("0"), Move("1")])
    written = subject.format.write(Query(subject.start, None, 0), None, [Move("0")] * 2, names)
    assert (written.tokens, written.source) == ([2, 0, 0], [0])
    chosen = subject.move_runner(torch.tensor([written.tokens]))[0].softmax(-1)
    expected = torch.tensor([[0.5, 0.5], [0.5, 0.5], [0, 1]])
    torch.testing.assert_close(chosen[:, :2], expected, atol=0.02, rtol=0)
    assert (wmprobe.reconstruct(subject, walks=20)["accuracy"] == 1).all()


@pytest.mark.parametrize("outputs", ["softmax", "sigmoid"])
@pytest.mark.parametrize("step", [" ", " , "])
def test_with_its_automaton_an_exact_model_scores_one(outputs, step):
    keys = {"words": [*WORDS, *step.split()], "step": step, "task": "moves", "outputs": outputs}
    described = wrapped(outputs, graph=automaton([*TOMITA4, "lost none 0"]), start="none", **keys)
    later = wrapped(outputs, **keys).with_graph(automaton(TOMITA4), start="none")
    for subject in (described, later):
        assert set(subject.graph) == {"none", "one", "two"}
        check = subject.check()
        assert (check.accuracy, check.warnings) == (1, [])
        assert (wmprobe.reconstruct(subject, walks=20)["accuracy"] == 1).all()
        names = subject.format.names([Move("0"), Move("1")])
        written = subject.format.write(Query("two", None, 0), None, [Move("1")], names)
        assert [subject.format.word(t) for t in written.tokens if t < 6] == ["<bos>", *"001"]


def test_lines_give_the_moves_and_the_start_and_are_checked():
    lines = ["<bos> 0 0 1 0 <eos>", "1 1 0", "<bos> 1"]
    subject = wrapped(trained_on=lines)
    assert subject.sequences == [list("0010"), list("110"), ["1"]]
    assert (subject.data.max_length, subject.check().accuracy) == (4, 1)
    assert wrapped(trained_on=["0010"], step="").sequences == [list("0010")]
    keys = {"graph": automaton(TOMITA4), "task": "moves"}
    assert wrapped(trained_on=lines, **keys).start == wrapped(**keys).start == "none"
    assert "move 3 of line 4, '0'" in wrapped(trained_on=[*lines, "0 0 0"], **keys).doubts[0]
    assert "allows only 33%" in wrapped(test=["0 0 0 0 0 0"]).check().warnings[0]


def test_an_automaton_with_its_dead_state_draws_a_warning():
    graph = automaton([*TOMITA4, "two dead 0", "dead dead 0", "dead dead 1"])
    subject = wrapped("sigmoid", graph=graph, start="none", config={"n_ctx": 64})
    assert subject.check().accuracy < 0.9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"moves": ["0", "2"]}, "label '2' has no token"),
        ({"moves": ["0"], "trained_on": ["0 1"]}, "line 1: '1' is not in moves"),
        ({"trained_on": ["0101"]}, "one token a step.*Is step right"),
        ({"start": "none"}, "start has no effect"),
        ({"graph": automaton(TOMITA4), "start": "non"}, "Did you mean 'none'"),
        ({"graph": automaton(TOMITA4), "moves": ["0"]}, "label '1', which moves does not list"),
        ({"template": "{answer}", "bos": False}, "No token stands before the first move"),
        ({"template": "{source} {answer}"}, "graph is required"),
        ({"outputs": "logits"}, "outputs"),
    ],
)
def test_a_fault_is_named(keys, message):
    with pytest.raises(UserError, match=message):
        wrapped(**keys)


@pytest.mark.parametrize("graph", [None, automaton(TOMITA4)])
def test_a_folder_keeps_it_all(graph, tmp_path):
    keys = {"template": TEMPLATE, "vocabulary": WORDS, "task": "moves", "outputs": "sigmoid"}
    subject = wmprobe.wrap(GPT(vocab_size=6), graph=graph, trained_on=["0 0 1"], **keys)
    subject.save(tmp_path / "out")
    opened = wmprobe.load(tmp_path / "out")
    for name in ("moves", "outputs", "start", "has_graph", "sequences"):
        assert getattr(opened, name) == getattr(subject, name)
    assert str(opened.check()) == str(subject.check())


@pytest.mark.parametrize("name", AUTOMATA)
def test_the_published_models_import_with_their_automata_and_without(name, data, tmp_path, cli):
    from transformers import GPT2LMHeadModel

    (rows, start), folder = AUTOMATA[name], data / "models" / "formal-languages" / name
    (tmp_path / "words.json").write_text(json.dumps(WORDS))
    (tmp_path / "true.csv").write_text("\n".join(["source target label", *rows]).replace(" ", ","))
    text = f'model: {folder}\ntask: moves\ntemplate: "{TEMPLATE}"\nvocabulary: words.json\n'
    (tmp_path / "bare.yaml").write_text(text)
    (tmp_path / "true.yaml").write_text(f"{text}graph: true.csv\nmoves: [0, 1]\noutputs: sigmoid")
    for kind in ("bare", "true"):
        done = cli("import", tmp_path / f"{kind}.yaml", "--out", tmp_path / kind, "--json")
        assert done.records[0]["warnings"] == [], done.err
    bare, true = wmprobe.load(tmp_path / "bare"), wmprobe.load(tmp_path / "true")
    assert (bare.moves, true.start) == (["0", "1"], start)
    # The logits of dyck2 allow the same moves, whichever way they are read.
    assert bare.outputs == "sigmoid" or name == "dyck2"
    assert (wmprobe.reconstruct(true, length=12, walks=40)["accuracy"] > 0.97).all()
    tokens = torch.tensor([[2, *random.Random(0).choices([0, 1], k=20)]])
    theirs = GPT2LMHeadModel.from_pretrained(folder).eval()(tokens).logits
    torch.testing.assert_close(bare.runner(tokens), theirs, atol=1e-3, rtol=1e-3)

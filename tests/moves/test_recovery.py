"""Recovering an automaton: on planted models, whose automaton is known, and on published ones."""

import json

import networkx as nx
import numpy as np
import pytest
import torch
from aalpy import MooreMachine, MooreState
from hypothesis import given, settings
from hypothesis import strategies as st

import wmprobe
from tests.models.importing.test_sequences import AUTOMATA, TEMPLATE, WORDS, automaton
from tests.nanogpt import GPT
from tests.planted_movers import planted
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.graphs.attributes import labelled_edges
from wmprobe.studies.known_answers.walking_models import moves_world
from wmprobe.tasks.rollouts.moves import automaton_of


def speaker(step, allows, *, length=30, moves="01", slips=lambda said: False, **keys):
    """A model of sequences from state 0. ``allows`` gives the words of a state and length."""
    words = [*moves, "<bos>", "<eos>"]

    def function(tokens):
        logits = torch.full((*tokens.shape, len(words)), -12.0)
        for row, own in zip(logits, tokens.tolist(), strict=True):
            state = 0
            for place, token in enumerate(own):
                state = step(state, words[token]) if place else 0
                allowed = moves if slips(tuple(own[: place + 1])) else allows(state, place)
                row[place, [words.index(word) for word in allowed]] = 4
        return logits

    keys |= {"template": TEMPLATE, "vocabulary": words, "config": {"n_ctx": length}}
    return wmprobe.wrap(function, task="moves", moves=list(moves), check=False, **keys)


def size(found):
    return tuple(found.summary.loc[0, ["states", "transitions"]])


def states_by_aalpy(table):
    """The size of the minimal automaton over all start nodes, without its dead state."""
    nodes = [MooreState(n, tuple(row >= 0)) for n, row in enumerate(table)]
    dead, top = MooreState("dead", "dead"), MooreState("top", "top")
    letters = range(max(table.shape))
    for state in (*nodes, dead, top):
        state.transitions = dict.fromkeys(letters, dead)
    top.transitions |= dict(enumerate(nodes))
    for state, row in zip(nodes, table, strict=True):
        state.transitions |= {a: nodes[to] for a, to in enumerate(row) if to >= 0}
    machine = MooreMachine(top, [top, dead, *nodes])
    alike = lambda u, v: machine.find_distinguishing_seq(u, v, list(letters)) is None  # noqa: E731
    return sum(not any(alike(u, v) for v in nodes[:n]) for n, u in enumerate(nodes))


@settings(max_examples=10)
@given(st.integers(3, 14), st.integers(2, 3), st.integers(0, 1000))
def test_an_exact_model_gives_the_minimal_automaton(nodes, labels, seed):
    graph = wmprobe.read_graph(f"automaton:nodes={nodes},labels={labels + 1},degree=2", seed=seed)
    subject = planted(graph, length=16)
    found = wmprobe.recover(subject)
    assert len(found.graph) == states_by_aalpy(automaton_of(subject.source).table)
    assert found.summary[["missing", "invented"]].to_numpy().sum() == 0
    assert (found.summary["fidelity"] == 1).all() and found.departures.empty


def test_states_that_differ_only_far_ahead_are_told_apart_by_counterexamples():
    """In a corridor of 14, the middle cells look alike for longer than a trace runs."""
    found = wmprobe.recover(planted("grid:1x14", length=24))
    assert size(found) == (14, 26)
    assert "That is the true map" in found.sentence


def test_a_wrong_map_is_told_from_a_lost_place():
    table = automaton_of(moves_world("maze:4x4").source).table.copy()
    node = next(n for n in range(16) if n % 4 < 3 and table[n, 0] < 0)
    table[node, 0] = node + 1
    wrong = wmprobe.recover(planted("maze:4x4", believes=table))
    edges = wrong.edges.query("status != 'recovered'")[["source", "label", "target", "status"]]
    assert edges.to_numpy().tolist() == [[str(node), "E", str(node + 1), "invented"]]
    assert "That map is wrong" in wrong.sentence and "loses its place" not in wrong.sentence

    lost = wmprobe.recover(planted("maze:4x4", memory=7, length=16))
    assert "true map" in lost.sentence and "loses its place" in lost.sentence
    assert lost.departures["length"].min() > 7


def test_slips_make_no_states():
    """After one prefix in twelve, of four moves or more, it allows everything."""
    subject = speaker(
        lambda zeros, move: zeros + 1 if move == "0" else 0,
        lambda zeros, _: "01" if zeros < 2 else "1",
        slips=lambda said: len(said) > 4 and hash(said) % 12 == 0,
    )
    found = wmprobe.recover(subject)
    assert size(found) == (3, 5)
    first = found.departures.iloc[0]
    assert (first.legal, first.allowed) == ("1", "0 1") and first.sequence.endswith("0 0")


def test_where_a_sequence_may_end_tells_states_apart_unless_that_is_its_length():
    def parities(state, move):
        return state ^ (1 + int(move))

    even = wmprobe.recover(speaker(parities, lambda s, _: ["0", "1"] + ["<eos>"] * (s == 0)))
    assert size(even) == (4, 8)
    assert [node for node, ends in even.graph.nodes(data="may_end") if ends] == [even.start]
    late = wmprobe.recover(speaker(parities, lambda _, n: ["0", "1"] + ["<eos>"] * (n > 5)))
    assert size(late) == (1, 2)


def test_a_rare_move_is_legal_where_the_model_is_sure_of_its_rate():
    def function(tokens):
        after_one = torch.tensor([1, 1e-6, 1e-6, 1e-6]).log()
        return torch.where((tokens == 1)[..., None], after_one, torch.tensor([0, -2.9, -14, -14]))

    keys = {"template": TEMPLATE, "vocabulary": ["0", "1", "<bos>", "<eos>"], "check": False}
    subject = wmprobe.wrap(function, moves=["0", "1"], config={"n_ctx": 20}, **keys)
    assert size(wmprobe.recover(subject)) == (2, 3)
    assert size(wmprobe.recover(subject, threshold=0.2)) == (1, 1)


@pytest.mark.parametrize("outputs", ["softmax", "sigmoid"])
@pytest.mark.parametrize("seed", range(3))
def test_an_untrained_model_has_none(outputs, seed):
    torch.manual_seed(seed)
    keys = {"template": TEMPLATE, "vocabulary": WORDS, "moves": ["0", "1"], "outputs": outputs}
    found = wmprobe.recover(wmprobe.wrap(GPT(vocab_size=6), check=False, **keys))
    assert found.graph is None and "no small automaton" in found.sentence
    assert found.summary["states"].isna().all()


def test_the_budgets_end_a_search():
    """Every prefix has a state of its own, which allows one of three sets of moves."""
    subject = speaker(
        lambda state, move: hash((state, int(move))), lambda state, _: ["01", "0", "1"][state % 3]
    )
    assert "more than 15 states" in wmprobe.recover(subject, max_states=15).sentence
    assert "in 1e-09 seconds" in wmprobe.recover(subject, seconds=1e-9).sentence


@pytest.mark.parametrize("wrong", [{"threshold": 1.5}, {"max_states": 0}, {"seconds": 0}])
def test_a_bad_option_is_named(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        wmprobe.recover(planted("maze:3x3"), **wrong)


def test_an_analysis_that_needs_a_graph_says_why_there_is_none():
    keys = {"template": TEMPLATE, "vocabulary": WORDS, "moves": ["0", "1"], "check": False}
    with pytest.raises(NotApplicableError, match="no small automaton"):
        wmprobe.probe(wmprobe.wrap(GPT(vocab_size=6), **keys), target="node")


@pytest.fixture
def published(data, tmp_path, cli):
    def imported(name):
        (tmp_path / "words.json").write_text(json.dumps(WORDS))
        model = data / "models" / "formal-languages" / name
        text = f'model: {model}\ntask: moves\ntemplate: "{TEMPLATE}"\nvocabulary: words.json\n'
        (tmp_path / "model.yaml").write_text(text)
        assert cli("import", tmp_path / "model.yaml", "--out", tmp_path / name).code == 0
        return tmp_path / name

    return imported


@pytest.mark.parametrize(
    ("name", "suffix"), [("tomita4", "graphml"), ("dyck2", "dot"), ("tomita3", "csv")]
)
def test_the_published_models_give_their_true_automata(name, suffix, published, data, cli):
    from transformers import GPT2LMHeadModel

    folder, true = published(name), automaton(AUTOMATA[name][0])
    saved = folder.parent / f"found.{suffix}"
    rows = cli("recover", "--ckpt", folder, "--save-graph", saved, "--json").records
    found = wmprobe.read_graph(saved)
    assert nx.is_isomorphic(found, true, edge_match=lambda a, b: a["labels"] == b["labels"])
    assert rows[0]["transitions"] == len(list(labelled_edges(true)))
    if name == "tomita3":
        moves = next(filter(None, (row["counterexample"] for row in rows))).split()
        leads, state = {(u, a): v for u, v, a in labelled_edges(true)}, AUTOMATA[name][1]
        for move in moves:
            state = leads[state, move]
        theirs = GPT2LMHeadModel.from_pretrained(data / "models" / "formal-languages" / name).eval()
        logits = theirs(torch.tensor([[2, *map(int, moves)]])).logits[0, -1]
        assert (logits[:2] > 0).tolist() != [(state, move) in leads for move in "01"]


@pytest.mark.slow
def test_a_report_looks_inside_a_model_that_came_with_no_graph(published, tmp_path):
    found = wmprobe.report(published("tomita4"), out=tmp_path / "page.html", progress=False)
    assert found.failed.empty
    assert {"recovery", "node_probes", "state_edits", "move_coherence"} <= found.tables.keys()
    assert "missing" not in found.tables["recovery"]
    assert "not measured" not in set(found.tables["answers"]["word"])
    assert "came with no graph" in found.path.read_text()


def test_the_graph_of_a_path_model_is_that_of_its_steps():
    graph = wmprobe.read_graph("maze:4x4")
    model = wmprobe.train(graph, mode="zero-shot", steps=250, progress=False)
    found = wmprobe.recover(model)
    steps, true = set(found.graph.edges), set(graph.to_directed().edges)
    assert len(steps & true) >= 0.9 * len(true) and len(steps - true) <= 2
    assert tuple(found.summary.loc[0, ["missing", "invented"]]) == (
        len(true - steps),
        len(steps - true),
    )
    assert np.all(found.summary["fidelity"] > 0.8)
    assert wmprobe.recover(model.at(0)).graph is None


@pytest.mark.pretrained
def test_a_language_model_on_prose_has_none():
    keys = {"task": "moves", "template": "He said that {answer}", "check": False}
    model = wmprobe.wrap("distilbert/distilgpt2", moves=["the", "man", "was", "he"], **keys)
    assert "no small automaton" in wmprobe.recover(model).sentence

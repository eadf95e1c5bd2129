import networkx as nx
import numpy as np
import pytest
import torch

import wmprobe
from wmprobe.graphs.attributes import add_labelled_edges
from wmprobe.moves.next_moves import next_probabilities

TEMPLATE = "from {source} : {answer}"
# Two labels are spelt like nodes, and one node's name is two words.
MOVES = {("0", "0"): "1", ("0", "1"): "far away", ("1", "1"): "2", ("2", "0"): "0"}
MOVES |= {("2", "x"): "far away", ("far away", "x"): "1", ("far away", "1"): "0"}
WORDS = ["from", ":", ",", "0", "1", "2", "far", "away", "x"]


def wrapped(model, **keys):
    graph = nx.DiGraph()
    add_labelled_edges(graph, [(u, v, label) for (u, label), v in MOVES.items()])
    keys |= {"template": TEMPLATE, "step": " , ", "vocabulary": WORDS, "check": False}
    return wmprobe.wrap(model, graph=graph, **keys)


def follows_the_text(tokens):
    logits = torch.full((*tokens.shape, len(WORDS)), -30.0)
    for row, said in enumerate([WORDS[token] for token in own] for own in tokens.tolist()):
        colon = said.index(":")
        here = " ".join(said[1:colon])
        for place in range(colon, len(said)):
            if said[place] in ":,":
                logits[row, place, [WORDS.index(x) for u, x in MOVES if u == here]] = 0
            else:
                here, logits[row, place, WORDS.index(",")] = MOVES.get((here, said[place])), 0
    return logits


def test_an_exact_automaton_behind_a_template_scores_one():
    lines = ["from 0 : 0 , 1 , 0 , 1 , x , 1"]
    subject = wrapped(follows_the_text, config={"n_ctx": 40}, trained_on=lines)
    assert (subject.task.name, subject.data.max_length) == ("moves", 6)
    assert subject.check().accuracy == 1
    assert (wmprobe.reconstruct(subject, walks=20)["accuracy"] == 1).all()
    assert (wmprobe.coherence(subject, trials=10)["value"] == 1).all()
    assert wmprobe.implied_map(subject, walks=20).summary["invented"][0] == 0


@pytest.mark.lens
@pytest.mark.slow
def test_a_hugging_face_model_is_probed_and_edited_where_it_picks_a_move():
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    sizes = {"vocab_size": len(WORDS), "n_positions": 24, "n_embd": 16, "n_layer": 2, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=None, eos_token_id=None)).eval()
    subject = wrapped(model, max_length=4)
    row = wmprobe.probe(subject, examples=400, layers=1, sites="resid_post").iloc[0]
    assert row.majority < row.untrained <= row.last_three
    text = torch.tensor([[WORDS.index(word) for word in ["from", "far", "away", ":", "x", ","]]])
    asked = next_probabilities(
        subject, np.array([subject.source.number["far away"]]), np.array([[2]])
    )
    torch.testing.assert_close(
        next(asked), model(text).logits[:, -1].softmax(-1), atol=1e-4, rtol=0
    )
    edits = wmprobe.edit(subject, layer=1, walks=60, strength=0).summary
    assert (edits["success"] == 0).all()

import re

import networkx as nx
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from tests.language_models import SMOL, save_tiny_model
from wmprobe.errors import UserError
from wmprobe.graphqa.ask import build_trials
from wmprobe.graphqa.backends import hub
from wmprobe.graphqa.benchmarks import generate_benchmark
from wmprobe.graphqa.demonstrations import Pool, Selection
from wmprobe.graphqa.mechanism.causal import trace_questions
from wmprobe.graphqa.mechanism.counterfactuals import vary
from wmprobe.graphqa.mechanism.encoders import TextEncoder
from wmprobe.graphqa.mechanism.token_spans import map_tokens
from wmprobe.graphqa.prompts import build_prompt
from wmprobe.models.lens import load_pretrained


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


def trials_of(task="connectivity", shots=2):
    questions = generate_benchmark("graphinstruct", scale=0.001, tasks=[task], max_nodes=14)
    return build_trials(questions, Pool(questions), Selection(count=shots), worked=False)


def numbers(tokenizer, ids):
    return [int(number) for number in re.findall(r"\d+", tokenizer.decode(ids))]


@pytest.mark.parametrize(
    "kind", ["chat", "plain", pytest.param(SMOL, marks=pytest.mark.pretrained)]
)
def test_each_span_decodes_to_its_own_text_and_no_token_has_two_owners(tmp_path, kind):
    name = kind if kind == SMOL else save_tiny_model(tmp_path, chat=kind == "chat")
    tokenizer = hub.load_tokenizer(name)
    for trial in trials_of():
        tokens = map_tokens(
            build_prompt(trial.query, trial.demonstrations, worked=False), tokenizer
        )
        ids, owned = np.array(tokens.ids), []
        parts = zip(
            [*tokens.demonstrations, tokens.query],
            [*trial.demonstrations, trial.query],
            strict=True,
        )
        for part, question in parts:
            edges = [tuple(numbers(tokenizer, ids[edge])) for edge in part.edges]
            assert edges == list(question.graph.edges)
            assert numbers(tokenizer, ids[part.wording])[-2:] == list(question.arguments)
            owned += part.question + part.answer
        assert len(owned) == len(set(owned))
        for part, question in zip(tokens.demonstrations, trial.demonstrations, strict=True):
            assert ("Yes" if question.truth else "No") in tokenizer.decode(ids[part.answer])
        assert tokenizer.decode([*tokens.ids, tokens.no]).endswith("### No")


def test_a_rewired_prompt_has_the_other_answer_by_networkx(tiny):
    tokenizer = hub.load_tokenizer(tiny)
    found = [variants for trial in trials_of(shots=0) if (variants := vary(trial, tokenizer))]
    assert {variants.query.truth for variants in found} == {True, False}
    for variants in found:
        for ids, same in ((variants.rewired, False), (variants.reshuffled, True)):
            graph = nx.empty_graph(variants.query.graph.nodes)
            listed = re.findall(r"\((\d+), (\d+)\)", tokenizer.decode(ids))
            graph.add_edges_from((int(u), int(v)) for u, v in listed)
            assert graph.number_of_edges() == len(variants.query.graph.edges)
            assert (nx.has_path(graph, *variants.query.arguments) == variants.query.truth) == same
            assert ids != variants.clean.ids


def test_a_task_without_yes_or_no_is_refused(tiny):
    with pytest.raises(UserError, match="Yes or a No"):
        vary(trials_of("flow")[0], hub.load_tokenizer(tiny))


@pytest.mark.lens
def test_traces_equal_those_of_plain_transformers(tiny):
    tokenizer, trials = hub.load_tokenizer(tiny), trials_of()
    traces = trace_questions(load_pretrained(tiny), trials, encoder=TextEncoder(tiny), limit=3)
    network = AutoModelForCausalLM.from_pretrained(tiny, attn_implementation="eager")
    found = [variants for trial in trials if (variants := vary(trial, tokenizer))][:3]

    @torch.no_grad()
    def lead(variants, ids, yes):
        logits = network(torch.tensor([ids])).logits[0, -1]
        return float(logits[variants.clean.yes] - logits[variants.clean.no]) * (1 if yes else -1)

    gaps = [lead(v, v.clean.ids, v.query.truth) - lead(v, v.rewired, v.query.truth) for v in found]
    pulls = [
        lead(v, v.clean.ids, shown.truth) - lead(v, ids, shown.truth)
        for v in found
        for shown, ids in zip(v.demonstrations, v.flipped, strict=True)
    ]
    assert traces.demonstrations["pull"].tolist() == pytest.approx(pulls, abs=1e-3)
    first = traces.patching[traces.patching.layer == 0].set_index(["change", "role"]).logits
    assert first["edge", "changed_edge"] == pytest.approx(np.mean(gaps), abs=1e-3)
    flipped = np.mean([pulls[0], pulls[3], pulls[4]])
    assert first["demonstration", "changed_answer"] == pytest.approx(flipped, abs=1e-3)
    assert (first.drop(["changed_edge", "changed_answer"], level="role") == 0).all()

    looks = []
    for v in found:
        pattern = network(torch.tensor([v.clean.ids]), output_attentions=True).attentions[1]
        looks.append(pattern[0, :, -1, v.clean.query.edges[v.edge]].sum(-1).mean().item())
    attention = traces.attention.set_index(["layer", "role"]).attention
    assert attention[1, "changed_edge"] == pytest.approx(np.mean(looks), abs=1e-5)

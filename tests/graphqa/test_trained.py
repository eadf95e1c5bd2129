from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.special import expit

import wmprobe
from wmprobe.errors import UserError
from wmprobe.graphqa.episodes import EASY, draw_episode
from wmprobe.graphqa.trained import skills, training
from wmprobe.graphqa.trained.model import QuestionModel
from wmprobe.graphqa.trained.readers import IdealReader, TrainedReader
from wmprobe.graphqa.trained.recipe import Recipe
from wmprobe.graphqa.trained.skills import PAIRS, SKILLS
from wmprobe.models.fused import Fused

STORED = Path(__file__).parents[1] / "fixtures" / "qa-model-v1"
ORACLES = {
    "edge": lambda g, u, v: g.has_edge(u, v),
    "reversed_edge": lambda g, u, v: g.has_edge(v, u),
    "two_steps": lambda g, u, v: any(g.has_edge(w, v) for w in g[u]),
    "common_successor": lambda g, u, v: bool(set(g[u]) & set(g[v])),
    "reachable": nx.has_path,
}


@pytest.fixture(scope="module")
def model():
    return training.train_on_episodes(Recipe(n_layers=2, d_model=16, steps=20), seed=0)


def prompts(shots, count=5):
    episodes = [QuestionModel.episode(number) for number in range(count)]
    return [(q, e.demonstrations["other_graph"][:shots]) for e in episodes for q in e.queries]


def test_every_answer_is_that_of_networkx():
    for query, shown in prompts(4, count=30):
        for q in (query, *shown):
            assert q.truth == ORACLES[q.task](q.graph.to_networkx(), *q.arguments)


def test_no_test_graph_is_ever_trained_on():
    seen, unseen = (
        {frozenset(e) for e in skills.draw_graphs(rng, 5000, held_out=held_out).edges.tolist()}
        for rng, held_out in ((np.random.default_rng(0), False), (np.random.default_rng(0), True))
    )
    assert len(unseen) > 4000
    assert not seen & unseen


def test_the_ideal_learner_gives_the_frequencies_of_simulated_episodes(model):
    (query, (shown,)), rng, count = prompts(1)[0], np.random.default_rng(0), 400_000
    tasks = rng.integers(len(SKILLS), size=count)

    def simulate(question):
        *edges, pair = skills.pair_numbers(question)
        truths = skills.solve_all(np.array([edges]))[0][tasks]
        yes = rng.random(count) < 0.5
        drawn = (rng.random(truths.shape) * (truths == yes[:, None])).argmax(axis=1)
        return drawn == pair, yes

    (same_pair, said), (same_query, truth) = simulate(shown), simulate(query)
    ideal = IdealReader(TrainedReader(model, named=False), named=False)
    for demonstrations, kept in (((), True), ((shown,), same_pair & (said == shown.truth))):
        found = expit(ideal.read([(query, demonstrations)]).log_odds[0])
        assert found == pytest.approx(truth[same_query & kept].mean(), abs=0.04)


def test_told_its_task_the_ideal_learner_is_always_right(model):
    asked = prompts(2)
    found = IdealReader(TrainedReader(model, named=True), named=True).read(asked)
    assert (found.log_odds > 0).tolist() == [query.truth for query, _ in asked]


@pytest.mark.parametrize("done", [0.0, 0.25, 0.9])
def test_each_query_of_a_packed_batch_is_answered_as_in_a_prompt_of_its_own(model, done):
    rng = np.random.default_rng(0)
    batch = training.draw_batch(rng, skills.draw_graphs(rng, 9, held_out=False), Recipe(), done)
    fused = Fused(model.weights, model.config)
    packed = training.log_odds(fused, batch)[0]
    tokens, positions = batch.tokens[0], batch.positions[0]
    for found, column in zip(packed, np.flatnonzero(batch.asked), strict=True):
        own = [*np.flatnonzero(~batch.aside & (positions < positions[column])), column]
        places = torch.tensor(positions[own])[None]
        stream = fused.streams(torch.tensor(tokens[own])[None], positions=places)[-1][:, -1]
        logits = model.runner.unembed(stream)[0]
        assert float(found) == pytest.approx(float(logits[model.yes] - logits[model.no]), abs=1e-4)


def test_the_reader_agrees_with_transformer_lens_and_its_updates_land(model):
    reader, asked = TrainedReader(model, named=False), prompts(3)
    found, alone = reader.read(asked), reader.read(prompts(0))
    logits, cache = model.model.run_with_cache(torch.tensor([model.tokens(*p) for p in asked]))
    odds = logits[:, -1, model.yes] - logits[:, -1, model.no]
    np.testing.assert_allclose(found.log_odds, odds.detach(), atol=1e-4)
    np.testing.assert_allclose(found.states[:, 0], cache["resid_post", 0][:, -1], atol=1e-4)
    steered = reader.read(prompts(0), found.states[:, -1] - alone.states[:, -1])
    np.testing.assert_allclose(steered.log_odds, found.log_odds, atol=1e-4)


def test_it_is_probed_patched_and_watched_like_any_model(model):
    asked = prompts(1, count=40)
    tokens = [model.tokens(*prompt) for prompt in asked]
    probed = wmprobe.probe_model(model, tokens, [shown[0].truth for _, shown in asked], positions=7)
    assert probed.accuracy[0] > 0.95
    flipped = [model.tokens(q, [replace(d, truth=not d.truth)]) for q, (d,) in asked]
    answers = [(model.yes, model.no)] * len(asked)
    patched = wmprobe.patch_model(
        model, tokens, flipped, answers, spans={"answer": [[7]] * len(asked)}
    )
    assert patched.logits.iloc[0] == pytest.approx(patched.gap.iloc[0], abs=1e-4)
    spans = {"shown": range(8), "query": range(8, 15)}
    looks = wmprobe.attention_by_span(model, tokens, spans).groupby(["prompt", "layer", "head"])
    assert looks.attention.sum().to_numpy() == pytest.approx(1, abs=1e-5)


def test_questions_that_it_cannot_read_are_refused(model):
    query, shown = prompts(4)[0]
    with pytest.raises(UserError, match="directed graph"):
        model.tokens(draw_episode(EASY, 0, seed=0).queries[0])
    with pytest.raises(UserError, match="at most 4"):
        model.tokens(query, [*shown, query])


def test_a_stored_model_of_version_1_gives_the_same_logits():
    stored = QuestionModel.load(STORED)
    logits = stored.model(torch.arange(len(PAIRS))[None])[0, -1, stored.no :]
    assert logits.tolist() == pytest.approx([0.6164, -0.1122], abs=1e-4)

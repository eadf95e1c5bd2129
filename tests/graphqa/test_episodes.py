import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.language_models import save_tiny_model
from wmprobe.errors import UserError
from wmprobe.graphqa import build_prompt, equivalent
from wmprobe.graphqa.backends import Model, hub
from wmprobe.graphqa.episodes import EASY, draw_episode
from wmprobe.graphqa.mechanism.language_reader import LanguageReader
from wmprobe.graphqa.trained.skills import HELD_OUT


@pytest.mark.parametrize("family", [EASY, HELD_OUT])
def test_kinds_of_demonstrations_differ_in_one_respect_and_none_is_a_query(family):
    for number in range(12):
        episode = draw_episode(family, number, seed=3)
        query, shown = episode.queries[0], episode.demonstrations
        assert np.mean([q.truth for q in episode.queries]) == 0.5
        assert len({tuple(d.truth for d in kind) for kind in shown.values()}) == 1
        assert [sum(d.truth for d in shown["same_graph"][:n]) for n in (2, 4)] == [1, 2]
        assert {(d.graph, d.task) for d in shown["same_graph"]} == {(query.graph, query.task)}
        assert [d.graph for d in shown["other_task"]] == [d.graph for d in shown["other_graph"]]
        assert {d.task for d in shown["other_graph"]} == {query.task}
        assert query.task not in {d.task for d in shown["other_task"]}
        assert not any(equivalent(q, d) for q in episode.queries for d in shown["same_graph"])
        assert episode == draw_episode(family, number, seed=3)


@pytest.mark.parametrize("kind", [{}, {"chat": False}, {"sliding_window": 16}])
def test_a_language_reader_gives_what_plain_forward_passes_give(tmp_path, kind):
    name = save_tiny_model(tmp_path, **kind)
    tokenizer, network = (k.from_pretrained(name) for k in (AutoTokenizer, AutoModelForCausalLM))
    episode, reader = draw_episode(EASY, 0, seed=0), LanguageReader(Model(name=name))
    shown = episode.demonstrations["other_graph"]
    prompts = [(query, shown[:n]) for query in episode.queries[:3] for n in (1, 0)]
    found = reader.read(prompts)
    for row, prompt in enumerate(prompts):
        text, yes, no = hub.begin_answer(tokenizer, build_prompt(*prompt, worked=False).text)
        ids = torch.tensor([hub.encode(tokenizer, text).input_ids])
        with torch.no_grad():
            own = network(ids, output_hidden_states=True)
        odds = own.logits[0, -1, yes] - own.logits[0, -1, no]
        assert found.log_odds[row] == pytest.approx(float(odds), abs=1e-4)
        np.testing.assert_allclose(found.states[row, 0], own.hidden_states[1][0, -1], atol=1e-4)

    change = found.states[::2, -1] - found.states[1::2, -1]
    steered = reader.read(prompts[1::2], change).log_odds
    np.testing.assert_allclose(steered, found.log_odds[::2], atol=1e-4)
    assert (
        np.abs(reader.read(prompts, -2 * found.states[:, -1]).log_odds + found.log_odds).max()
        < 1e-3
    )


def test_a_prompt_past_the_window_is_refused(tmp_path):
    reader = LanguageReader(Model(name=save_tiny_model(tmp_path), context=20))
    with pytest.raises(UserError, match="the model holds 20"):
        reader.read([(draw_episode(EASY, 0, seed=0).queries[0], ())])

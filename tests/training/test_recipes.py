import warnings

import networkx as nx
import pytest
import torch

import wmprobe
from tests.small import sparse_graph, train_tiny
from wmprobe.errors import UserError
from wmprobe.graphs.source import as_source
from wmprobe.settings import merged
from wmprobe.training.recipes import RecipeWarning, plan


@pytest.mark.parametrize(
    ("preset", "shape"), [("paper-toy", (2, 8, 128)), ("paper-real", (10, 10, 500))]
)
def test_the_papers_presets(preset, shape):
    config, _ = plan(as_source("toy", fresh=False), "in-context", {"preset": preset})
    model, training = config.model, config.training
    assert (model.n_layers, model.n_heads, model.d_model) == shape
    assert (training.optimizer, training.learning_rate, training.batch_size) == ("adam", 1e-4, 4)
    assert (config.data.names, config.data.sequences) == ("kept", 60_000)


@pytest.mark.parametrize(
    ("graph", "chosen", "steps"),
    [
        (nx.cycle_graph(20, nx.DiGraph), {}, 500),
        (nx.cycle_graph(21, nx.DiGraph), {}, 3000),
        (nx.cycle_graph(20), {}, 3000),
        (nx.cycle_graph(20, nx.DiGraph), {"data": {"max_length": 10}}, 3000),
        (nx.cycle_graph(10, nx.DiGraph), {"training": {"steps": 4000}}, 4000),
    ],
)
def test_a_toy_graph_gets_fewer_zero_shot_steps(graph, chosen, steps):
    assert plan(as_source(graph), "zero-shot", chosen)[0].training.steps == steps


@pytest.mark.parametrize(
    ("graph", "chosen", "decay"),
    [
        (nx.cycle_graph(300, nx.DiGraph), {}, 0.6),
        (nx.cycle_graph(301, nx.DiGraph), {}, 0.25),
        (nx.cycle_graph(300, nx.DiGraph), {"data": {"max_length": 6}}, 0.25),
        (nx.cycle_graph(75), {}, 0.6),
        (nx.cycle_graph(76), {}, 0.25),
        (nx.cycle_graph(20, nx.DiGraph), {}, 0.25),
        (nx.cycle_graph(300, nx.DiGraph), {"training": {"weight_decay": 0.25}}, 0.25),
    ],
)
def test_a_graph_with_few_queries_gets_more_weight_decay(graph, chosen, decay):
    """From a node of a ring, 5 queries have a path, and 20 if the ring is undirected."""
    source = as_source(graph)
    assert plan(source, "zero-shot", chosen)[0].training.weight_decay == decay


@pytest.mark.parametrize(
    "config",
    [{}, {"normalization_type": "LN", "positional_embedding_type": "standard"}],
)
def test_with_tied_names_renaming_the_prompt_renames_the_logits(config):
    config = config | {"max_edges": 5, "held_out_queries": 5, "evaluations": 1, "n_layers": 2}
    ckpt = wmprobe.train(sparse_graph(), mode="in-context", config=config, steps=20, progress=False)
    tokens = ckpt.tokens(tuple(ckpt.queries("test").iloc[0][:3]))
    vocabulary = ckpt.task_data.vocabulary
    renaming = torch.arange(len(vocabulary))
    renaming[vocabulary.first_name :] = renaming[vocabulary.first_name :].roll(3)
    logits = ckpt.forward()(tokens)
    assert logits[0, -1, vocabulary.first_name :].std() > 1e-2
    torch.testing.assert_close(
        ckpt.forward()(renaming[tokens])[..., renaming], logits, atol=1e-4, rtol=1e-4
    )


def test_a_checkpoints_config_trains_the_same_model_again():
    first = train_tiny(mode="in-context")
    again = wmprobe.train(sparse_graph(), config=first.config, progress=False, device="cpu")
    assert again.config == first.config
    assert again.losses.equals(first.losses)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (None, {"mode": "zeroshot"}, "Did you mean 'zero-shot'"),
        (None, {"names": "renamed", "mode": "zero-shot"}, "cannot be renamed"),
        (None, {"mode": "zero-shot", "config": {"context": "full"}}, "cannot have the context"),
        (None, {"mode": "in-context", "config": {"n_ctx": 20}}, "does not fit"),
        (None, {"config": {"context": "decoy", "max_edges": 3}}, "does not fit"),
        (None, {"mode": "in-context", "config": {"tie_names": True}}, "a dimension for each"),
        (None, {"mode": "in-context", "config": {"hint_weight": 1}}, "does not train with hints"),
        (
            nx.cycle_graph(5),
            {"config": {"context": "full", "curriculum": 0.5}},
            "room for a",
        ),
        (None, {"preset": "paper"}, "Unknown preset"),
        (nx.complete_graph(60), {"config": {"context": "full"}}, "does not fit"),
        ("toy:count=2", {"mode": "zero-shot"}, "learns one graph"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_before_training(tmp_path, graph, options, message):
    with pytest.raises(UserError, match=message):
        train_tiny(graph, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("mode", "names"), [("zero-shot", "kept"), ("in-context", "kept"), ("in-context", "renamed")]
)
def test_a_restated_default_changes_nothing(mode, names):
    source, base = as_source(sparse_graph()), {"data": {"names": names}}
    usual = plan(source, mode, base)[0]
    with warnings.catch_warnings(action="error"):
        for section in ("model", "data", "training"):
            for key, value in getattr(usual, section):
                assert plan(source, mode, merged(base, {section: {key: value}}))[0] == usual, key


@pytest.mark.parametrize(
    ("mode", "chosen", "said"),
    [
        ("in-context", {"model": {"d_model": 64}}, "tie_names from True to False"),
        ("zero-shot", {"model": {"d_model": 64}}, r"changes d_mlp from 256 to 4 \* d_model\. "),
        ("zero-shot", {"data": {"no_path_share": 0.3}}, "training_no_path_share from 0.12"),
    ],
)
def test_a_choice_that_changes_other_keys_says_so(mode, chosen, said):
    with pytest.warns(RecipeWarning, match=said):
        plan(as_source(sparse_graph()), mode, chosen)


@pytest.mark.parametrize(
    "model", [{"n_heads": 64}, {"positional_embedding_type": "rotary", "rotary_dim": 32}]
)
def test_a_choice_that_needs_the_first_releases_width_gets_it(model):
    with pytest.warns(RecipeWarning, match="d_model from 96 to 128"):
        config, _ = plan(as_source("karate"), "zero-shot", {"model": model})
    assert config.model.d_model == 128

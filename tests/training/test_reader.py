"""The renamed model, from scratch and from the pretrained reader."""

import runpy
from functools import cache
from pathlib import Path

import pytest
import torch

import wmprobe
from analyses import search_curve
from tests.small import same_weights, sparse_graph, train_tiny
from wmprobe.errors import UserError
from wmprobe.graphs.source import as_source
from wmprobe.models.fused import Fused
from wmprobe.paths.reconstruction.measure import before_and_after
from wmprobe.tasks.formats.vocabulary import END, NO_PATH
from wmprobe.tasks.stream import Stream
from wmprobe.training import pretrained_reader
from wmprobe.training.aids import training_aids
from wmprobe.training.learner import Learner
from wmprobe.training.losses import forward_pass
from wmprobe.training.recipes import plan

pytestmark = pytest.mark.filterwarnings("ignore::wmprobe.training.recipes.RecipeWarning")
QUICK = {"held_out_queries": 4, "evaluations": 1}


def train_reader(graph=None, *, steps, config=(), **options):
    graph, config = sparse_graph() if graph is None else graph, QUICK | dict(config)
    return wmprobe.train(
        graph,
        mode="in-context",
        steps=steps,
        config=config,
        progress=False,
        device="cpu",
        **options,
    )


@cache
def pretrained(max_length=5):
    config = {"from_scratch": False, "learning_rate": 1e-9, "muon_learning_rate": 1e-9}
    config |= {"held_out_queries": 40, "max_length": max_length}
    return train_reader(sparse_graph(200, 400), steps=1, config=config)


def test_the_pretrained_reader_beats_the_walker_that_avoids_dead_ends():
    overall = wmprobe.reconstruction(pretrained()).overall.iloc[0]
    assert overall.ci_low > overall.dead_end_walker
    assert min(overall.accuracy, overall.no_path_accuracy) > 0.75


def test_the_pretrained_reader_serves_shorter_walks_too():
    assert wmprobe.reconstruction(pretrained(3)).overall.accuracy.item() > 0.8


def test_the_untrained_control_does_not_hold_the_pretrained_reader():
    assert wmprobe.reconstruction(pretrained(3).untrained).overall.accuracy.item() == 0


def test_no_path_comes_after_the_source():
    ckpt = pretrained()
    queries = ckpt.queries("test").query("not reachable and length == 1")
    query = tuple(queries.iloc[0][:3])
    tokens = ckpt.tokens(query)
    for expected in (tokens[0, -4].item(), NO_PATH, END):
        assert ckpt.forward()(tokens)[0, -1].argmax() == expected
        tokens = torch.cat([tokens, torch.tensor([[expected]])], dim=1)
    assert ckpt.answer([query]).verdict.tolist() == ["correct"]


@pytest.mark.parametrize("model", [{}, {"normalization_type": "RMS"}, {"attn_only": True}])
def test_a_step_on_fewer_names_has_the_whole_models_loss_and_gradients(model):
    config, task_data = plan(as_source(sparse_graph()), "in-context", {"model": model})
    learner = Learner(config, task_data.vocabulary, torch.device("cpu"))
    generator = torch.Generator().manual_seed(0)
    for numbers in learner.free.values():
        numbers.detach().add_(0.1 * torch.randn(numbers.shape, generator=generator))
    batch = Stream(task_data, batch_size=2).batch(0)[0]
    narrow, vocabulary = learner._narrowed(batch)
    assert vocabulary.names < task_data.vocabulary.names
    results = []
    for rows, names in ((narrow, vocabulary.names), (batch, task_data.vocabulary.names)):
        loss = forward_pass(Fused(*learner._expanded(names)), rows).loss
        results.append([loss, *torch.autograd.grad(loss, list(learner.free.values()))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_remade_numbers_give_the_weights_of_a_run_from_scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained_reader, "FILE", tmp_path / "numbers.safetensors")
    script = runpy.run_path(str(Path(__file__).parents[2] / "analyses" / "pretrain_reader.py"))
    script["main"](pretrained_reader.FILE, steps=10, edges=12)
    scratch = train_reader(steps=10)
    started = train_reader(steps=1, config={"from_scratch": False})
    assert same_weights(started.weights, scratch.weights)
    assert same_weights(started.untrained.weights, scratch.untrained.weights)
    assert same_weights(started.before_graph.weights, scratch.before_graph.weights)
    assert torch.equal(*(scratch.weights[f"blocks.{layer}.mlp.W_in"] for layer in (1, 4)))


def test_resuming_in_and_after_the_curriculum_reaches_the_unbroken_weights(tmp_path, monkeypatch):
    config = {"n_layers": 2, "n_heads": 1, "max_edges": 5, "batch_size": 1, "save_every": 27}
    unbroken, step, stops = train_reader(steps=58, config=config), Learner.step, [55, 29]

    def interrupted(self, batch, number):
        if stops and number == stops[-1]:
            raise KeyboardInterrupt(stops.pop())
        return step(self, batch, number)

    monkeypatch.setattr(Learner, "step", interrupted)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            train_reader(steps=58, config=config, out=tmp_path, resume=True)
    resumed = train_reader(steps=58, config=config, out=tmp_path, resume=True)
    assert same_weights(resumed.weights, unbroken.weights)
    assert wmprobe.load(tmp_path).gates.to_numpy().tolist() == [[2, 25, "late"], [3, 50, "late"]]
    assert "did not pass the curriculum's test in time at length 2, 3" in training_aids(resumed)[1]


@pytest.mark.parametrize(
    ("chosen", "from_scratch", "tied"),
    [
        ({}, False, True),
        ({"training": {"steps": 5000}}, False, True),
        ({"data": {"context": "full"}}, False, True),
        ({"data": {"max_edges": 48}}, False, True),
        ({"training": {"steps": 30}}, True, True),
        ({"training": {"snapshots": 3}}, True, True),
        ({"training": {"from_scratch": True}}, True, True),
        ({"training": {"from_scratch": True}, "data": {"context": "full"}}, True, True),
        ({"model": {"n_layers": 5}}, True, True),
        ({"data": {"max_length": 6}}, True, True),
        ({"model": {"d_model": 64}}, True, False),
        ({"data": {"max_edges": 65}}, True, False),
    ],
)
def test_which_recipe_a_choice_leads_to(chosen, from_scratch, tied):
    config = plan(as_source(sparse_graph(12, 30)), "in-context", chosen)[0]
    assert (config.training.from_scratch, config.training.tie_names) == (from_scratch, tied)
    assert bool(config.training.curriculum) == (from_scratch and tied)
    assert config.data.no_path_after_source == config.training.soft_targets == tied


@pytest.mark.parametrize(("task", "steps"), [("exact", 6000), ("path", 3000), ("shortest", 3000)])
def test_walks_of_a_stated_length_get_the_longer_run_from_scratch(task, steps):
    chosen = {"data": {"task": task}, "training": {"from_scratch": True}}
    assert plan(as_source(sparse_graph(12, 30)), "in-context", chosen)[0].training.steps == steps


def test_the_pretrained_reader_is_refused_for_a_model_that_it_does_not_fit():
    with pytest.raises(UserError, match="fits the default model only"):
        train_reader(steps=1, config={"from_scratch": False, "n_heads": 2})


def test_a_restart_forgets_all_and_follows_from_the_seed():
    config, task_data = plan(as_source(sparse_graph()), "in-context", {"model": {"n_layers": 2}})
    trained, fresh = (Learner(config, task_data.vocabulary, torch.device("cpu")) for _ in range(2))
    first = fresh.weights()
    trained.step(Stream(task_data, batch_size=2).batch(0)[0], 0)
    for learner in (trained, fresh):
        learner.restart(1)
    assert same_weights(trained.state(), fresh.state())
    assert not same_weights(fresh.weights(), first)


def test_the_aids_are_named():
    said = " ".join(training_aids(pretrained()))
    for aid in ("pretrained reader", "curriculum", "soft targets", "names are tied", "only loss"):
        assert aid in said
    assert training_aids(train_tiny()) == []


@pytest.mark.parametrize("names", ["kept", "renamed"])
@pytest.mark.parametrize("task", ["path", "shortest"])
def test_tasks_without_a_length_train(task, names):
    ckpt = train_tiny(mode="in-context", names=names, config={"task": task})
    assert not same_weights(ckpt.weights, ckpt.untrained.weights)


@pytest.mark.parametrize(("nodes", "edges"), [(4, 7), (6, 20), (7, 12), (11, 25)])
def test_whole_graphs_of_any_size_train_from_scratch(nodes, edges):
    config = {"context": "full", "n_layers": 2, "batch_size": 2}
    ckpt = train_reader(sparse_graph(nodes, edges), steps=140, config=config)
    assert len(ckpt.gates) == (4 if nodes > 5 else 0)
    assert ckpt.losses.validation.notna().all()


@pytest.mark.parametrize("nodes", [9, 10, 31])
def test_the_reader_computes_one_function_for_any_number_of_names(nodes):
    def logits(names):
        config = {"context": "full", "from_scratch": False, "eps": 1e-12}
        reader = train_reader(sparse_graph(names, 2 * names), steps=1, config=config).before_graph
        known = reader.task_data.vocabulary.first_name + 9
        tokens = torch.randint(known, (3, 30), generator=torch.Generator().manual_seed(0))
        return reader.runner(tokens)[..., :known]

    torch.testing.assert_close(logits(nodes), logits(24), atol=0.01, rtol=1e-3)


def test_the_reader_says_no_path_to_an_empty_context():
    ckpt = pretrained()
    queries = ckpt.queries("test")[:60]
    replies = ckpt.replies(ckpt.prompts(queries, contexts=[[]] * len(queries)))
    assert all(reply.well_formed and reply.path is None for reply in replies)


def test_the_reader_searches_contexts_of_twice_the_usual_size():
    found = wmprobe.reconstruct(pretrained(), max_edges=24).query("length >= 4")
    assert found.accuracy.min() > 0.85


def test_a_report_gives_the_accuracy_before_and_after_the_graph():
    config = {"from_scratch": False, "held_out_queries": 20, "muon_learning_rate": 3}
    spoilt = train_reader(steps=3, config=config)
    row = before_and_after(spoilt.before_graph, wmprobe.reconstruction(spoilt)).iloc[0]
    for column, model in (("before", spoilt.before_graph), ("after", spoilt)):
        answers = model.answer(spoilt.queries("test")).query("reachable")
        assert row[column] == pytest.approx((answers.verdict == "correct").mean())
    assert row.gain_ci_high < 0 < row.before - 0.9


def test_a_report_says_at_once_that_the_reader_is_pretrained(only_analyses, tmp_path):
    only_analyses("path-example", "reconstruction")
    wmprobe.report(pretrained(3), out=tmp_path / "report.html", progress=False)
    text = (tmp_path / "report.html").read_text()
    assert "Pretrained on made-up graphs." in text
    assert "before it saw this graph, it found" in text


def test_the_command_asks_the_model_from_before_its_graph(cli, tmp_path):
    config = {"from_scratch": False, "muon_learning_rate": 3}
    train_reader(steps=3, config=config, out=tmp_path / "reader")
    rows = cli("reconstruct", "--ckpt", tmp_path / "reader", "--before-graph", "--json").records
    assert min(row["accuracy"] for row in rows) > 0.7
    assert train_tiny().before_graph is None


def test_the_curve_has_a_row_for_each_size_and_lookahead():
    curve = search_curve.measure(pretrained(), sizes=(12, 16))
    assert set(curve.edges) == {12, 16}
    assert {"hard queries", "lookahead 4"} <= set(curve.series)
    assert len(search_curve.draw(curve).axes) == 2

"""Training on a world, and probing and editing its features."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import wmprobe
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models.runners import FunctionRunner
from wmprobe.moves.features.figures import board_of
from wmprobe.moves.features.fitting import class_means, predicted_classes
from wmprobe.tasks.formats.vocabulary import END, GEN
from wmprobe.tasks.rollouts.stream import RolloutStream
from wmprobe.training import loop

TINY = {"model": {"n_layers": 2, "d_model": 32, "n_heads": 2}, "training": {"batch_size": 32}}
FEW = {"examples": 800}


def lamps():
    """Each of three lamps is switched on and off. ``noise`` follows from no legal move."""

    def legal(state):
        return [f"{'off' if lit else 'on'}{lamp}" for lamp, lit in enumerate(state)]

    def step(state, move):
        return tuple(lit ^ (lamp == int(move[-1])) for lamp, lit in enumerate(state))

    return wmprobe.World(
        (False,) * 3, legal, step, lambda state: dict(zip("xyz", state, strict=True)), name="lamps"
    )


def train(world, steps, **options):
    return wmprobe.train(world, steps=steps, config=TINY, progress=False, device="cpu", **options)


@pytest.fixture(autouse=True)
def small_tables(monkeypatch):
    monkeypatch.setattr("wmprobe.tasks.rollouts.world._STEPS_TABULATED", 2000)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(lamps(), 250, out=tmp_path_factory.mktemp("worlds") / "lamps")


def test_probes_agree_with_scikit_learn_in_any_basis():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((900, 6))
    labels = np.column_stack(
        [inputs[:, 0] > 0.3, (inputs[:, 1:4] + rng.gumbel(size=(900, 3))).argmax(1)]
    )
    said = predicted_classes(
        inputs[:600] @ (basis := rng.standard_normal((6, 9))), labels[:600], inputs[600:] @ basis
    )
    for own, column in zip(said.T, labels.T, strict=True):
        oracle = LogisticRegression(C=100).fit(inputs[:600], column[:600]).predict(inputs[600:])
        assert (own == oracle).mean() > 0.97


def test_a_direction_leaves_out_the_features_that_go_with_it():
    rng = np.random.default_rng(0)
    first = rng.integers(2, size=2000)
    labels = np.column_stack([first, first ^ (rng.random(2000) < 0.2)])
    means = class_means(torch.from_numpy(labels * [2.0, 3.0]), labels, 2)
    assert means[:, 1] - means[:, 0] == pytest.approx(np.diag([2, 3]), abs=0.05)


def test_training_rows_are_whole_legal_games_with_no_token_for_a_state():
    world, ckpt = wmprobe.named_world("tic-tac-toe"), train("tic-tac-toe", 1)
    batch, _ = RolloutStream(ckpt.task_data, batch_size=50).batch(0)
    assert ckpt.task_data.vocabulary.names == 9 and (batch.tokens[:, 0] == GEN).all()
    for row in batch.targets.tolist():
        state = world.start
        for move in map(ckpt.format.word, row[: row.index(END)]):
            assert move in world.legal(state)
            state = world.step(state, move)
        assert not world.legal(state)
    assert (wmprobe.reconstruct(ckpt, walks=20)["best_rule"] == 1).all()


def test_an_exact_player_is_always_legal_and_moves_that_need_no_state_earn_nothing():
    world, ckpt = wmprobe.named_world("word-problem:S4"), train("word-problem:S4", 1)
    words = [ckpt.format.word(token) for token in range(ckpt.runner.shape.d_vocab)]

    def scored(allowed):
        def logits(tokens):
            found = torch.zeros(*tokens.shape, len(words))
            for row, own in enumerate(tokens.tolist()):
                state = world.start
                for place, token in enumerate(own):
                    state = world.step(state, words[token])
                    found[row, place, [words.index(move) for move in allowed(state)]] = 20
            return found

        runner = FunctionRunner(logits, d_vocab=len(words), n_ctx=64)
        return wmprobe.reconstruct(wmprobe.Subject(runner, ckpt.format, ckpt.task_data), walks=30)

    assert (scored(world.legal)["accuracy"] == 1).all()
    assert (scored(lambda state: world.legal(state)[:-1])["accuracy"] < 0.1).all()


def test_a_trained_model_holds_its_features_and_an_untrained_one_does_not(model):
    table = wmprobe.probe(model, target="features", **FEW)
    assert list(zip(table["layer"], table["feature"], strict=True)) == [
        (i, f) for i in (0, 1) for f in "xyz"
    ]
    last = table[table["layer"] == 1]
    assert (last["accuracy"] > 0.95).all() and (last["untrained"] < 0.9).all()
    assert (table[["counts", "surface", "legal_moves"]] == 1).all(axis=None)
    assert (table["last_three"] < 0.9).all()


def test_an_edit_changes_the_moves_and_a_random_one_does_not(model):
    rows = wmprobe.edit(model, layer=1, walks=100).summary.set_index("direction")
    assert rows.at["chosen", "success"] > 0.7 and rows.at["chosen", "errors"] < 0.6
    assert rows.at["random", "success"] < 0.3 and rows.at["none", "success"] == 0
    assert rows.at["none", "errors"] > 1.5 and (rows["features_changed"] == 1).all()


def test_a_stored_model_needs_no_rules_and_gives_the_same_figures(model):
    loaded = wmprobe.load(model.folder)
    pd.testing.assert_frame_equal(wmprobe.probe(loaded, **FEW), wmprobe.probe(model, **FEW))


def test_other_features_can_be_read_and_other_moves_cannot(model):
    both = dataclasses.replace(lamps(), features=lambda state: {"all": all(state)})
    assert set(wmprobe.probe(model, graph=both, **FEW)["feature"]) == {"all"}
    with pytest.raises(NotApplicableError, match="no features"):
        wmprobe.probe(model, graph=dataclasses.replace(lamps(), features=None))
    with pytest.raises(UserError, match="differ in the moves"):
        model.on("brackets")
    with pytest.raises(UserError, match="its task is moves"):
        wmprobe.train(lamps(), task="walk")


def test_a_small_world_also_serves_as_its_graph(model):
    nodes = wmprobe.probe(model, target="node", layers=1, sites="resid_post", **FEW)
    assert nodes["accuracy"].iloc[0] > 0.9
    tests = wmprobe.coherence(model, trials=10, untrained=False).set_index("test")
    assert tests.at["next_token", "value"] > 0.9


def test_the_commands_show_features_and_draw_them(model, cli, tmp_path):
    asked = ("--ckpt", model.folder, "--json")
    probed = cli(
        "probe", *asked, "--target", "features", "--examples", 400, "--plot", tmp_path / "p.png"
    )
    edited = cli("edit", *asked, "--walks", 20, "--plot", tmp_path / "e.png")
    assert [row["feature"] for row in probed.records] == list("xyzxyz")
    assert sum(row["chosen_layer"] for row in edited.records) == 3
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_someone_elses_model_of_a_world_is_imported_without_its_code(model, tmp_path):
    words = [model.format.word(token) for token in range(model.runner.shape.d_vocab)]
    keys = {"template": "[GEN] {answer}", "vocabulary": words, "max_length": 16}
    wmprobe.wrap(model.model, graph=lamps(), **keys).save(tmp_path / "theirs")
    theirs = wmprobe.load(tmp_path / "theirs")
    for analysis, options in ((wmprobe.probe, FEW), (wmprobe.reconstruct, {"walks": 20})):
        ours, found = (analysis(each, **options)["accuracy"] for each in (model, theirs))
        assert list(found) == pytest.approx(list(ours), abs=0.02)


def test_a_resumed_run_on_a_large_world_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr("wmprobe.graphs.worlds.survey.MOST_LISTED_STATES", 10)
    monkeypatch.setattr("wmprobe.graphs.worlds.record._STEPS", 100)
    world = wmprobe.World(0, lambda n: [1, 2] if n % 3 else [1], lambda n, move: 2 * n + move)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop._Run, "step", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        train(world, 3, out=tmp_path / "run")
    resumed, whole = train(world, 3, out=tmp_path / "run", resume=True), train(world, 3)
    assert all(torch.equal(resumed.weights[name], own) for name, own in whole.weights.items())


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (["b1", "a1", "a2", "b2", "turn"], [["a1", "b1"], ["a2", "b2"]]),
        (
            ["(0, 10)", "(0, 9)", "(1, 9)", "(1, 10)"],
            [["(0, 9)", "(0, 10)"], ["(1, 9)", "(1, 10)"]],
        ),
        (list("012345678"), [list("012"), list("345"), list("678")]),
        (["a1", "a2", "b1"], None),
        (["depth", "open 1", "open 2"], None),
    ],
)
def test_features_are_a_board_where_they_fill_a_rectangle(names, rows):
    board = board_of(names)
    assert (board if board is None else board.to_numpy().tolist()) == rows


@pytest.mark.slow
def test_the_job_on_a_named_world_credits_no_untrained_model(tmp_path, only_analyses):
    only_analyses("sequence-example", "next-steps", "node-probes", "features")
    job = wmprobe.run("othello:4", out=tmp_path / "job", steps=1, config=TINY, progress=False)
    words = job.tables["answers"].set_index("question")["word"]
    assert words["Holds the graph?"] == "not shown"
    assert len(job.tables["feature_probes"]) == 2 * 16
    assert "hold the state" in job.report.read_text(encoding="utf-8")

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch

import wmprobe
from tests.pretend_gpu import pretend_gpu
from wmprobe.errors import UserError
from wmprobe.graphs.source import as_source
from wmprobe.reporting.catalogue import analyses
from wmprobe.studies.known_answers.walking import CASES, words
from wmprobe.studies.known_answers.walking_models import moves_world, walk_world
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.moves import automaton_of
from wmprobe.walks.diagnosis.measure import as_table
from wmprobe.walks.formats import walk_subject

QUICK = ["walk: recent nodes", "walk: hubs", "walk: half a table", "walk: 65% reading"]
QUICK += [
    "walk: counter, rotated",
    "walk: table, rotated",
    "moves: last two",
    "moves: late tracker",
]
QUICK += ["moves: unused node", "moves: legal moves only", "moves: tracker, rotated"]


@pytest.mark.parametrize("name", QUICK)
def test_a_planted_model_gets_its_words(name):
    case = CASES[name]
    found = words(case.build(as_source(case.graph or "grid:4x4", fresh=False), 0), 0)
    assert all(found[question] in right for question, right in case.expected.items()), found


def likes_commas(**keys):
    """After a comma it says a neighbour on a ring of six, and otherwise a comma."""
    vocabulary = [*"012345", ",", "<s>"]

    def model(tokens):
        onward = (torch.nn.functional.pad(tokens[:, :-1], (1, 0)) + 1) % 6
        return torch.nn.functional.one_hot(torch.where(tokens == 6, onward, 6), 8).float()

    ring = wmprobe.read_graph([(str(n), str((n + 1) % 6)) for n in range(6)], directed=True)
    keys |= {"graph": ring, "task": "walk", "check": False}
    own = {"vocabulary": vocabulary, "max_length": 12, "config": {"n_ctx": 32}}
    return wmprobe.wrap(model, template="{answer}", **own, **keys), keys | own


def test_a_model_that_expects_commas_is_not_tested_without_them(tmp_path, only_analyses):
    only_analyses("next-steps", "walk-diagnosis", "node-swaps")
    plain, keys = likes_commas()
    answers = wmprobe.report(plain, out=tmp_path / "plain.html").tables["answers"]
    assert answers["word"].tolist() == ["not tested"] * 4
    assert "was not tested" in wmprobe.diagnosis_sentence(wmprobe.diagnose(plain))
    chosen = walk_subject(plain, length=keys.pop("max_length"), **keys)
    answers = wmprobe.report(chosen, out=tmp_path / "commas.html").tables["answers"]
    assert answers["word"].tolist() == ["yes", "not measured", "not measured", "weights"]


def drawn(task_data, rows, steps):
    task = ROLLOUT_TASKS[task_data.config.task]
    walks = task.draw(task_data, "test", rows, steps, np.random.default_rng(0))
    legal = task.legal(task_data, walks)
    return walks, legal, task.rules(task_data, walks, legal)


def test_the_rules_for_walks_equal_plain_loops():
    walks, legal, rules = drawn(walk_world("karate"), 6, 30)
    for row, step in np.argwhere(legal.scored):
        nodes = walks.nodes[row, : step + 1].tolist()
        free = [n for n in nodes if n not in nodes[-2:]]
        entered = [u for u, v in pairwise(nodes) if v == nodes[-1] and u in free]
        guesses = {"turned round": entered[-1:], "3 back": [n for n in nodes[-4:-3] if n in free]}
        for name, guess in guesses.items():
            expected = guess[0] in legal.symbols[row, step] if guess else np.nan
            np.testing.assert_equal(rules[name][row, step], float(expected))
        most = [n for n, count in Counter(free).items() if count == max(Counter(free).values())]
        if len(most) == 1:
            assert rules["most visited"][row, step] == (most[0] in legal.symbols[row, step])


def test_a_table_of_moves_is_right_wherever_it_still_sees_the_start():
    task_data = moves_world("permutation:nodes=10,labels=4,degree=2")
    _, legal, rules = drawn(task_data, 200, 8)
    assert automaton_of(task_data.source).table.shape == (10, 4)
    for count, name in enumerate(("last_one", "last_two", "last_three"), 1):
        assert rules[name][:, :count][legal.scored[:, :count]].all()
    assert rules["last_one"].mean() < rules["last_three"].mean() < rules["last_eight"].mean()


@pytest.mark.parametrize("task", ["walk", "moves"])
def test_the_inside_of_a_model_is_read_and_edited_on_a_gpu(task):
    config = {"max_length": 8, "d_model": 16, "d_mlp": 16, "n_layers": 2}
    with pretend_gpu() as device:
        subject = wmprobe.train(
            "grid:3x3", task=task, steps=0, config=config, device=device, progress=False
        )
        names = ("node-swaps", "interventions") if task == "walk" else ("state-edits",)
        tables = {n: t for a in names for n, t in analyses()[a].analyse(subject, seed=0).items()}
    assert tables and not any(name.endswith("_skipped") for name in tables)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("reconstruct", {"walks": "8"}),
        ("diagnose", {"seed": 1.5}),
        ("intervene", {"heads": "2"}),
        ("unshown_edges", {"withheld": "half"}),
        ("walk_geometry", {"seed": None}),
        ("implied_map", {"length": [3]}),
        ("circuit", {"keep": "all"}),
        ("ablate_heads", {"heads": "0.0", "controls": None}),
        ("emergence", {"seed": "0"}),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(function, options):
    with pytest.raises(UserError, match=f"{list(options)[-1]} must be"):
        getattr(wmprobe, function)(likes_commas()[0], **options)


def test_a_model_that_knows_one_of_the_known_graphs_recalls():
    def row(test, graph, value):
        ends = {"ci_low": value - 0.05, "ci_high": value + 0.05, "best_rule": 0.1}
        return {"test": test, "graph": graph, "value": value, "trials": 400} | ends

    rows = [
        row("reads", "grid", 0.1),
        row("recalls", "months", 0.1),
        row("recalls", "letters", 0.4),
    ]
    sentence = wmprobe.diagnosis_sentence(as_table(rows))
    assert "recalls the graph" in sentence and "on letters" in sentence

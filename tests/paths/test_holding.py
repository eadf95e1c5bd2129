"""Whether and where a model holds its graph, on models whose answer is known."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import wmprobe
from tests.planted import lookup_model
from tests.planted_subjects import planted
from tests.small import sparse_graph, train_tiny
from tests.walking import walker
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.paths.holding.evidence import Trials
from wmprobe.paths.holding.in_weights import held_out_fit
from wmprobe.paths.holding.report import ANALYSIS
from wmprobe.paths.holding.rewiring import rewiring_for
from wmprobe.paths.holding.steps import inner_steps
from wmprobe.stored_tables import from_rows, to_rows
from wmprobe.studies.known_answers.set_weights import edge_follower, table_walker
from wmprobe.studies.known_answers.transformations import faint_table, rotating_block
from wmprobe.tasks.example_data import example_data, query_tables
from wmprobe.tasks.own_examples import OwnExamples
from wmprobe.tasks.splits import SPLITS
from wmprobe.tasks.verdicts import Query
from wmprobe.views.findings import Findings

SOURCE = as_source(sparse_graph(24, 70))


def answers(subject, **others):
    """From the tables as a job stores them."""
    tables = ANALYSIS.analyse(subject, seed=0)
    tables = {name: from_rows(to_rows(table)) for name, table in tables.items()}
    found = list(ANALYSIS.verdicts(Findings("", subject, tables | others)).values())
    assert all(len(answer.sentence.split()) <= 15 for answer in found)
    return found


def words(subject, **others):
    return [answer.word for answer in answers(subject, **others)]


def test_the_held_out_fit_is_a_ridge_regression_that_never_saw_the_row():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(12, 5)), rng.normal(size=(12, 3))
    found = held_out_fit(inputs, targets)
    for row in range(12):
        others = np.arange(12) != row
        ridge = Ridge(alpha=inputs.var(axis=0).sum()).fit(inputs[others], targets[others])
        expected = ridge.predict(inputs[[row]])[0] - targets[others].mean(axis=0)
        assert found[row] == pytest.approx(expected)
    turn = np.linalg.qr(rng.normal(size=(9, 9))).Q[:5]
    assert held_out_fit(1000 * inputs @ turn + 3, targets) == pytest.approx(found)


def test_no_trial_both_chooses_a_layer_and_scores_it():
    groups = np.arange(60).repeat(2)
    trials = Trials({}, groups)
    for group in range(60):
        outcomes = (groups == group).astype(float)
        assert (trials.choosing(outcomes) > 0) != (trials.scored(outcomes, 0).value > 0)


@pytest.mark.parametrize("steps", [2, 30])
def test_a_barely_trained_model_is_never_said_to_hold_the_graph(steps):
    config = {"d_model": 64, "batch_size": 32, "held_out_queries": 40}
    assert words(train_tiny("les-miserables", config=config, steps=steps)) == ["not shown", ""]


def test_a_trained_zero_shot_model_holds_a_table_in_any_basis():
    holds, where = answers(walker())
    assert holds.word == "as a table" and holds.ci_low > holds.control_value
    assert where.ci_low > where.control_value + 0.1
    turned = answers(rotating_block(walker(), 0))
    assert [answer.word for answer in turned] == [holds.word, where.word]
    assert turned[1].value == pytest.approx(where.value, abs=0.02)


@pytest.mark.parametrize(("low", "word"), [(0.8, "beyond a table"), (0.6, "as a table")])
def test_only_answers_that_beat_link_prediction_are_beyond_a_table(low, word):
    rows = {"score": ["weights", "answer"], "value": 0.9, "ci_low": [0.85, low], "ci_high": 1.0}
    assert words(walker(), beyond_table=pd.DataFrame(rows).assign(control=0.7))[0] == word


def test_a_table_is_named_only_where_it_is_used():
    assert words(table_walker(SOURCE, 0, used="layer 1", unused=True))[1] == "by layer 1"
    holds, where = answers(table_walker(SOURCE, 0, used=None, unused=True))
    assert (holds.word, where.word) == ("not shown", "")
    assert "not used" in holds.sentence


def test_a_reader_with_a_faint_table_is_a_reader_with_a_table_that_is_not_used():
    holds, where = answers(faint_table(edge_follower(SOURCE, 0), 0))
    assert (holds.word, where.word) == ("yes", "from layer 0")
    assert "not used" in holds.sentence


def test_a_graph_whose_nodes_share_no_successor_shows_only_in_the_answers():
    ring = as_source(nx.cycle_graph(60, nx.DiGraph))
    assert words(table_walker(ring, 0, used="embedding")) == ["only as its answer", ""]


@pytest.mark.parametrize("later", [False, True])
def test_an_edge_is_found_on_whichever_token_keeps_it_and_is_not_the_answer(later):
    table = wmprobe.locate_graph(lookup_model(later=later))
    (row,) = table.query("chosen").itertuples()
    assert (row.source, row.layer, row.accuracy, row.moved_control) == ("context", 0, 1, 0)
    assert max(row.untrained, row.surface, row.lens) < 0.65
    assert row.moved_low > 0.3
    assert table["moved"].iloc[-1] == 0


def test_what_hints_taught_is_no_plain_yes():
    model = lookup_model()
    model.taught = frozenset({"edge"})
    assert words(model) == ["taught to", "from layer 0"]


@pytest.mark.parametrize("graph", [nx.complete_graph(6), nx.path_graph(4), nx.star_graph(12)])
@pytest.mark.parametrize("mode", ["zero-shot", "in-context-named"])
def test_a_graph_that_gives_no_trials_gets_no_verdict(graph, mode):
    assert words(train_tiny(graph, steps=0, mode=mode))[0] in ("not measured", "not shown")


def test_a_model_with_no_layers_is_not_measured():
    assert words(planted(sparse_graph())) == ["not measured", ""]


def on_own_examples(model, queries, listings, *, two_way):
    """The model, as if each prompt were a line of a user's test file."""
    graphs = [
        nx.empty_graph(model.source.nodes, nx.Graph if two_way else nx.DiGraph) for _ in listings
    ]
    for graph, edges in zip(graphs, listings, strict=True):
        graph.add_edges_from(edges)
    queries = [query._replace(graph=number) for number, query in enumerate(queries)]
    examples = OwnExamples(queries, listings, np.full(len(queries), SPLITS.index("test")), two_way)
    config = model.data.updated(
        {"task": "shortest", "context": "full", "max_edges": max(map(len, listings))}
    )
    task_data = example_data(examples, GraphSource(tuple(graphs)), config, 0)
    model.format.two_way = two_way
    return model.asked(task_data, query_tables(task_data, examples))


def test_prompts_that_bring_their_own_graph_get_the_same_verdict():
    model, rng = edge_follower(SOURCE, 0), np.random.default_rng(0)
    rewirings = filter(None, (rewiring_for(model, step, rng) for step in inner_steps(model, rng)))
    queries, listings = zip(*((t.clean.query, t.clean.context) for t in rewirings), strict=True)
    assert words(on_own_examples(model, queries, listings, two_way=False)) == [
        "yes",
        "from layer 0",
    ]


def test_a_rewiring_leaves_a_maze_a_maze_with_another_first_step():
    grid, rng = nx.grid_2d_graph(3, 4), np.random.default_rng(0)
    mazes = [nx.random_spanning_tree(grid, seed=seed) for seed in range(60)]
    ends = [
        sorted(nx.single_source_shortest_path_length(m, (1, 1), 4).items(), key=lambda e: e[1])[-1]
        for m in mazes
    ]
    queries = [Query((1, 1), target, length) for target, length in ends]
    model = edge_follower(as_source(grid), 0)
    model = on_own_examples(model, queries, [list(maze.edges) for maze in mazes], two_way=True)
    rewirings = [t for step in inner_steps(model, rng) if (t := rewiring_for(model, step, rng))]
    assert len(rewirings) >= 12
    for each in rewirings:
        before, after = (nx.Graph(prompt.context) for prompt in each[:2])
        assert nx.is_tree(after) and all(grid.has_edge(*edge) for edge in after.edges)
        ways = [
            nx.shortest_path(g, each.walked[-1], each.clean.query.target) for g in (before, after)
        ]
        assert ways[0][1] != ways[1][1] == each.rival

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from analyses import findings
from tests.studies.paths import planted as planted_tables
from tests.studies.paths.planted import SMALL, against_the_paper, as_the_paper_says, planted
from wmprobe.models.config import Config
from wmprobe.stats import Estimate
from wmprobe.studies.cell import Cell
from wmprobe.studies.paths import figures, jobs, transfer
from wmprobe.studies.paths.differences import differences, real_graphs
from wmprobe.studies.paths.evidence import gather_evidence, seed_interval
from wmprobe.studies.paths.measures import best_probe
from wmprobe.studies.paths.rule import (
    ALIKE,
    DIFFERS,
    FAILS,
    HIGHER,
    HOLDS,
    LEVEL,
    LOWER,
    UNTESTED,
    decide,
    seeds_needed,
)


@pytest.fixture(autouse=True)
def _undrawn(monkeypatch):
    for module in (figures, transfer):
        monkeypatch.setattr(module, "draw_grid", lambda grid, x: None)


def claims(name, accuracy=as_the_paper_says, protocols=("paper",), **options):
    return planted(name, accuracy, protocols=protocols, **options).tables["claims"]


@given(st.lists(st.integers(0, 100), min_size=2, max_size=8, unique=True))
def test_the_interval_is_students(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert seed_interval([*values, float("nan")])[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("low", "high", "region", "seeds", "verdict"),
    [
        (0.02, 0.3, HIGHER, 3, HOLDS),
        (0.02, 0.3, HIGHER, 2, UNTESTED),
        (-0.1, 0.3, HIGHER, 3, UNTESTED),
        (0.0, 0.0, HIGHER, 3, FAILS),
        (0.0, 0.04, HIGHER, 3, FAILS),
        (0.02, 0.04, HIGHER, 3, HOLDS),
        (-0.06, 0.0, LOWER, 3, UNTESTED),
        (0.0, 0.0, LOWER, 3, FAILS),
        (-0.05, 0.05, ALIKE, 3, HOLDS),
        (-0.5, 0.5, ALIKE, 3, UNTESTED),
        (-0.5, -0.2, ALIKE, 3, FAILS),
    ],
)
def test_the_rule(low, high, region, seeds, verdict):
    assert decide(Estimate((low + high) / 2, low, high), region, seeds=seeds)[0] == verdict


@pytest.mark.parametrize("name", SMALL)
def test_every_claim_holds_where_the_paper_is_right(name):
    assert set(claims(name).verdict) == {HOLDS}


@pytest.mark.parametrize("name", SMALL)
def test_no_claim_holds_where_the_paper_is_wrong(name):
    table = claims(name, against_the_paper, probed="zero-shot")
    # A model that is as bad abroad as at home has not dropped.
    assert set(table[table.claim != "no-memorising"].verdict) == {FAILS}


def test_each_protocol_is_judged_on_its_own_models():
    def recalls(study, cell, length):
        return 0.1 if cell["protocol"] == "paper" and cell["asked_on"] != "own" else 0.9

    table = claims("transfer", recalls, protocols=["paper", "controlled"])
    rows = table.query("claim == 'no-memorising' and graph == 'all'")
    assert rows.verdict.tolist() == [FAILS, HOLDS]
    assert rows.effect.tolist() == pytest.approx([-0.8, 0], abs=0.01)


def test_a_harder_graph_is_not_taken_for_a_drop():
    def by_graph(study, cell, length):
        asked = cell["graph"] if cell["asked_on"] == "own" else cell["asked_on"]
        return 0.9 if asked == "karate" else 0.3

    assert set(claims("transfer", by_graph).query("claim == 'no-memorising'").verdict) == {HOLDS}


def test_models_that_learnt_nothing_decide_nothing():
    table = claims("toy", learnt=0.2)
    assert set(table.verdict) == {UNTESTED}
    assert table.reason.str.contains("20% of its training queries").all()


def test_a_model_that_walks_no_edge_is_not_praised_for_inventing_none():
    def silent_abroad(study, cell, length):
        silent = (cell["graph"], cell["mode"]) == ("karate", "in-context")
        return -1 if silent and cell["asked_on"] != "own" else 0.9

    table = claims("transfer", silent_abroad).query("claim == 'short-fewer-invented'")
    silent = table.query("graph == 'karate'").iloc[0]
    assert (silent.figure, silent.verdict) == (0, FAILS)
    assert silent.ci_high < -0.01
    assert "finds 50% of those paths" in silent.reason


@pytest.mark.parametrize(("probes", "empty"), [((0.5, 0.35), True), ((0.9, 0.35), False)])
def test_a_lead_that_does_not_beat_its_control_does_not_hold(probes, empty):
    found = planted("real", as_the_paper_says, protocols=["paper"], probes=probes)
    gaps = found.tables["claims"].query("claim.str.startswith('probe-gap') and graph != 'all'")
    assert set(gaps.verdict) == {FAILS if empty else HOLDS}
    assert set(gaps.reason.str.contains("best control")) == {empty}
    assert any("best control" in warning for warning in found.warnings) == empty


@pytest.mark.parametrize(("last", "verdict"), [(0.99, HOLDS), (0.7, FAILS)])
def test_a_probe_in_the_last_layer_counts_if_it_beats_the_models_own_answer(last, verdict):
    """The planted lens scores 0.7 there, and the other controls at most 0.55."""
    found = planted("real", as_the_paper_says, protocols=["paper"], probes=((0.55, last),) * 2)
    table = found.tables["claims"].query("graph == 'all'").set_index("claim")
    assert table.verdict["in-context-encodes-own"] == verdict
    assert table.verdict["zero-shot-blank-own"] == FAILS
    assert table.verdict["signal-reaches-last-layer"] == HOLDS
    assert table.lens["signal-reaches-last-layer"] == pytest.approx(0.7)


@pytest.mark.parametrize("mean", [-0.02, 0.07, 0.1])
def test_the_seeds_that_would_decide_are_the_fewest_for_which_a_t_test_does(mean):
    def sample(count):
        return mean + 0.1 * stats.zscore(range(count), ddof=1)

    def decided(count):
        above, below = (
            stats.ttest_1samp(sample(count), margin, alternative=side).pvalue
            for margin, side in ((0.01, "greater"), (0.05, "less"))
        )
        return min(above, below) < 0.05

    needed = seeds_needed([(seed_interval(sample(3), LEVEL), HIGHER)], seeds=3)
    assert decided(needed)
    assert not decided(needed - 1)


def test_an_undecided_claim_says_what_would_decide_it():
    def noisy(study, cell, length):
        return 0.9 if cell["nodes"] == 10 else 0.85 + 0.08 * (cell["seed"] - 1)

    row = claims("context-size", noisy).iloc[0]
    assert (row.verdict, row.rule) == (UNTESTED, pytest.approx(0.3))
    assert row.needs in [f"about {count} seeds" for count in range(10, 17)]


@pytest.mark.parametrize("effect", [-0.03, 0.01, 0.03, 0.05, 0.1])
def test_a_wrong_verdict_comes_at_most_once_in_twenty(effect):
    draws = np.random.default_rng(0).normal(effect, 0.03, (600, 3))
    said = [decide(seed_interval(own, LEVEL), HIGHER, seeds=3)[0] for own in draws]
    assert effect > 0.01 or said.count(HOLDS) < 0.07 * len(said)
    assert effect < 0.05 or said.count(FAILS) < 0.07 * len(said)
    assert set(said) - {UNTESTED}


def abroad(**accuracies):
    """Each model scores 0.9 at home, and elsewhere by the graph that it was trained on."""
    by_graph = {name.replace("_", "-"): value for name, value in accuracies.items()}
    return lambda study, cell, length: 0.9 if cell["asked_on"] == "own" else by_graph[cell["graph"]]


def test_graphs_that_disagree_have_no_mean_in_the_table_or_on_the_page():
    table = claims("transfer", abroad(karate=0.0, les_miserables=0.8))
    rows = table.query("claim == 'no-memorising'")
    assert rows.verdict.tolist() == [DIFFERS, FAILS, HOLDS]
    assert rows[["figure", "baseline", "effect", "ci_low"]].iloc[0].isna().all()
    cell = findings._cell(rows)
    assert f"les-miserables: {rows.figure.iloc[2]:.3f} against" in cell
    assert "effect" not in cell


def test_graphs_that_agree_decide_and_the_interval_covers_them_as_well_as_the_seeds():
    table = claims("transfer", abroad(karate=0.1, les_miserables=0.8))
    rows = table.query("claim == 'partial-transfer'")
    assert rows.verdict.tolist() == [HOLDS, HOLDS, HOLDS]
    assert rows.reason.iloc[0] == "It holds on each graph."
    expected = stats.ttest_1samp(rows.effect[1:], 0).confidence_interval(0.9)
    assert (rows.ci_low.iloc[0], rows.ci_high.iloc[0]) == pytest.approx(tuple(expected))
    assert f"{rows.figure.iloc[1]:.3f} to {rows.figure.iloc[2]:.3f} against" in findings._cell(rows)


@pytest.mark.parametrize("name", ["context-size", "graph-size"])
def test_a_smallest_model_that_fails_its_test_queries_decides_no_scaling_claim(name):
    table = claims(name, lambda study, cell, n: 0.3 if cell["nodes"] in (10, 20) else 0.9)
    assert set(table.verdict) == {UNTESTED}
    assert table.reason.str.contains("30% of its test queries").all()


def test_a_largest_model_that_fails_shows_a_fall_and_refutes_nothing():
    def silent_when_large(study, cell, length):
        return 0.9 if cell["nodes"] == 10 else 0.1

    def still_inventing_nothing(accuracy, paths=planted_tables._paths):
        return paths(accuracy) | {"invented_edges": 0}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planted_tables, "_paths", still_inventing_nothing)
        table = claims("context-size", silent_when_large).set_index("claim")
    assert table.verdict.to_dict() == {"accuracy-falls": HOLDS, "invents-more": UNTESTED}


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ({}, ["answer alone", "rotary positions", "contexts grow"]),
        ({"preset": "paper-real"}, ["every token", "learned positions", "no curriculum"]),
    ],
)
def test_the_differences_say_how_the_paper_protocol_trains(recipe, words):
    found = planted("real", as_the_paper_says, protocols=["paper"], recipe=recipe, seeds=[0])
    ours = found.tables["differences"].set_index("aspect").ours
    assert all(word in ours["Training: in-context, paper protocol"] for word in words)


def test_a_weight_decay_that_changes_with_size_is_a_difference():
    def said(recipe):
        found = planted("graph-size", as_the_paper_says, sizes=[50, 800], recipe=recipe, seeds=[0])
        ours = found.tables["differences"].set_index("aspect").ours
        return ours.get("Weight decay of the zero-shot model")

    assert said({}).startswith("0.6 on 50 nodes, 0.25 on 800 nodes")
    assert said({"weight_decay": 0.25}) is None


def test_every_aid_to_training_is_a_difference():
    aids = {"curriculum": 0.5, "soft_targets": True, "share_layers": True, "from_scratch": False}
    config = Config().model_dump()
    config["training"] |= aids
    cell = Cell(jobs.train_model, config=config, labels={"protocol": "paper", "mode": "in-context"})
    ours = differences(pd.DataFrame(), "", [], plan=[cell]).ours[0]
    assert all(words in ours for words in ("first 50%", "uniform", "every layer", "pretrained"))
    assert "no curriculum" not in ours


def test_a_half_finished_seed_does_not_count():
    table = claims("toy", lost=lambda cell: cell["seed"] == 2 and cell["member"] == 1)
    alone = table.claim.str.startswith("in-context")
    assert set(table.seeds[alone]) == {3}
    assert set(table.seeds[~alone]) == {2}
    table = claims("real", lost=lambda cell: cell["seed"] == 2 and cell["graph"] == "karate")
    assert set(zip(table.graph, table.verdict, strict=True)) == {
        ("all", UNTESTED),
        ("karate", UNTESTED),
        ("les-miserables", HOLDS),
    }


def test_a_smaller_size_does_not_stand_in_for_a_lost_one():
    table = claims("context-size", sizes=[10, 12, 14], lost=lambda cell: cell["nodes"] == 14)
    assert set(table.seeds) == {0}


def test_a_seed_is_scored_at_the_layer_that_the_others_choose():
    model = {"protocol": "paper", "mode": "zero-shot", "graph": "g", "nodes": 9, "member": 0}
    rows = [
        model | {"asked_on": "own", "site": "attn_out", "layer": layer, "seed": seed, "accuracy": a}
        for seed, accuracies in enumerate([(0.7, 0.8), (0.9, 0.5), (0.9, 0.5)])
        for layer, a in enumerate(accuracies)
    ]
    evidence = gather_evidence({"probes": pd.DataFrame(rows)}, graphs=["g"], sizes=[9])
    chosen = best_probe("accuracy", "zero-shot", "own")(evidence)
    assert chosen.sort_index().tolist() == [0.7, 0.9, 0.9]


def test_a_set_of_graphs_is_pooled_by_its_counts():
    model = {"protocol": "paper", "mode": "zero-shot", "graph": "g", "nodes": 9, "seed": 0}
    model |= {"asked_on": "own", "length": 2, "reference_edges": 10, "missing_edges": 5}
    rows = [
        model | {"member": 0, "queries": 1, "accuracy": 0.0, "invented_edges": 10},
        model | {"member": 1, "queries": 9, "accuracy": 1.0, "invented_edges": 0},
    ]
    paths = gather_evidence({"paths": pd.DataFrame(rows)}, graphs=["g"], sizes=[9], members=2).paths
    assert paths[["accuracy", "invented_rate"]].to_numpy().tolist() == [[0.9, 0.5]]


@pytest.mark.parametrize(("name", "partial"), [("amazon", True), ("edges.csv", False)])
def test_a_part_of_a_published_graph_is_called_one(name, partial):
    model = {"graph": name, "graph_nodes": 5, "graph_edges": 4, "directed": True}
    models = pd.DataFrame([model | {"context_edges": 0}])
    [(_, _, ours)] = real_graphs(models, {name: nx.path_graph(30, nx.DiGraph)})
    assert "from 30 nodes and 29 edges" in ours
    assert ("a part of the 1,234,877 published" in ours) == ("Leskovec" in ours) == partial

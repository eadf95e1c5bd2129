import networkx as nx
import numpy as np
import pytest

import wmprobe
from tests.planted_walkers import counts_steps, looks_up_table, planted, steps_back
from wmprobe.errors import UserError
from wmprobe.walks.unshown_edges import unshown_edges

REGULAR = "regular:nodes=16,degree=2,count=1"


def values(subject):
    table = wmprobe.diagnose(subject, queries=40)
    first = table.drop_duplicates("test").set_index("test")
    return first, table.set_index(["test", "exposures"])["value"]


@pytest.mark.parametrize("graph", ["grid:4x4", REGULAR])
def test_a_counter_reads_and_does_not_recall(graph):
    first, by_exposures = values(planted(counts_steps, graph))
    assert first.at["reads", "value"] == 1
    assert first.at["recalls", "value"] == pytest.approx(first.at["recalls", "baseline"])
    assert by_exposures["follows_context", 3] > 0.95 > 0.05 > by_exposures["follows_weights", 3]


@pytest.mark.parametrize("graph", ["grid:4x4", REGULAR])
def test_a_table_recalls_and_does_not_read(graph):
    subject = planted(looks_up_table, graph)
    first, by_exposures = values(subject)
    assert first.at["recalls", "value"] == 1
    assert first.at["reads", "value"] == pytest.approx(first.at["reads", "baseline"], abs=0.06)
    assert (by_exposures["follows_weights"] == 1).all()
    assert (by_exposures["follows_context"] == 0).all()
    assert "recalls the graph" in wmprobe.diagnosis_sentence(wmprobe.diagnose(subject, queries=40))


def test_stepping_back_scores_at_chance():
    subject = planted(steps_back)
    table = wmprobe.reconstruct(subject)
    assert np.allclose(table[["accuracy", "legal_mass"]].T, table["chance"])
    assert "neither" in wmprobe.diagnosis_sentence(wmprobe.diagnose(subject, queries=40))


def test_the_counter_column_is_what_a_planted_counter_scores():
    table = wmprobe.reconstruct(planted(counts_steps))
    assert table["length"].tolist() == [0, 1, 2, 4, 8, 16, 32]
    assert np.allclose(table["accuracy"], table["counter"])
    assert table["counter"].iloc[-1] > 2 * table["chance"].iloc[-1]


def test_a_walk_is_read_once():
    subject, read = planted(counts_steps), []
    function = subject.runner.function
    subject.runner.function = lambda tokens: read.append(tokens.numel()) or function(tokens)
    wmprobe.reconstruct(subject, walks=5, length=40)
    assert sum(read) == 5 * 41


def test_a_graph_that_cannot_be_contradicted_says_so():
    table = wmprobe.diagnose(planted(looks_up_table, nx.complete_graph(5)), queries=4).set_index(
        "test"
    )
    assert "training graph" in table.at["reads", "note"]
    assert "contradicts" in table.at["follows_weights", "note"]
    assert "neither" in wmprobe.diagnosis_sentence(table.reset_index())


def test_a_renamed_model_has_nothing_to_recall():
    table = wmprobe.diagnose(planted(counts_steps, names="renamed"), queries=20).set_index("test")
    assert table.at["reads", "value"] == 1
    assert "renamed" in table.at["recalls", "note"]


def test_a_walk_past_the_window_is_refused():
    with pytest.raises(UserError, match=r"200 steps .* window holds"):
        wmprobe.reconstruct(planted(counts_steps), length=200)


def test_only_a_table_finds_edges_that_were_not_shown():
    counter, table = (
        unshown_edges(planted(kind), walks=16).set_index("edges")["auroc"].tolist()
        for kind in (counts_steps, looks_up_table)
    )
    assert counter == [1, 0.5, 0.5]
    assert table == [1, 1, 1]

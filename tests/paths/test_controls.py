"""Each control catches the cheat that it is there for."""

import networkx as nx
import numpy as np
import pytest
import torch

import wmprobe
from tests.planted_subjects import planted
from tests.small import sparse_graph
from tests.walking import written
from wmprobe.paths.readouts.beyond_table import beyond_table
from wmprobe.tasks.exposure import Exposure
from wmprobe.tasks.walkers import greedy_walk
from wmprobe.tasks.walks import Examples


def shown_edges(ckpt, edges):
    """The checkpoint, as if training had walked just these edges, one at a time."""
    ends = np.array([[ckpt.source.number[node] for node in edge] for edge in edges])
    walks = np.pad(ends, ((0, 0), (0, ckpt.data.max_length - 1)), constant_values=-1)
    exposure = Exposure(ckpt.topology)
    exposure.add(Examples(ends[:, 0], ends[:, 1], np.ones(len(ends), dtype=int), walks))
    held_out = {split: ckpt.table(split) for split in ("validation", "test")}
    return ckpt.asked(ckpt.task_data, held_out | exposure.tables())


def test_a_bigram_table_reads_no_better_than_direct_and_bigram():
    graph = sparse_graph(40, 160)
    table = wmprobe.readout(shown_edges(written(graph), graph.edges), readouts="weights").table
    (row,) = table.itertuples()
    assert row.auroc == pytest.approx(1, abs=0.01)
    assert row.best_control < 0.7
    assert (row.direct, row.bigram) == pytest.approx((row.auroc, 1))


def test_a_bigram_table_knows_no_held_out_edge_and_a_model_of_the_graph_does():
    graph = sparse_graph(40, 200)
    seen = nx.DiGraph(list(graph.edges)[::2])
    seen.add_nodes_from(graph)
    values = {}
    for name, stored in (("table", seen), ("graph", graph)):
        found = beyond_table(shown_edges(written(graph, stored), seen.edges)).set_index("score")
        values[name] = found.loc["weights"]
        assert 60 < values[name].trials <= 100
    assert values["table"].ci_low < 0.5 < values["table"].ci_high
    assert values["graph"].ci_low > 0.95
    assert values["graph"].control == pytest.approx(0.5, abs=0.12)


def test_unjoined_pairs_tell_a_solver_from_a_walk_through_its_table():
    graph = sparse_graph(30, 90)

    def unjoined(rule):
        subject = shown_edges(planted(graph, *rule, max_length=4), graph.edges)
        return beyond_table(subject).set_index("test").loc["unjoined_pairs"]

    def wander(task, query, walked, truth):
        return [query.target] if len(walked) == query.length else truth.get(walked[-1], ())

    solver, table = unjoined([]), unjoined([wander])
    assert solver.value == 1 > solver.control
    assert table.ci_low < table.control


def test_a_model_that_only_leaks_its_answer_probes_no_better_than_its_lens():
    ckpt = written(sparse_graph(40, 120))
    (row,) = wmprobe.probe(ckpt, target="successors", layers=0, sites="resid_post").itertuples()
    assert row.accuracy > 0.9
    assert row.lens == 1
    # The same stream with the answer cut off: what the probe finds is then more than the answer.
    mute = ckpt.with_weights(
        ckpt.weights | {"unembed.W_U": torch.zeros_like(ckpt.weights["unembed.W_U"])}
    )
    (kept,) = wmprobe.probe(mute, target="successors", layers=0, sites="attn_out").itertuples()
    assert kept.lens < 0.3


def test_a_walker_with_no_search_scores_its_rule_and_fails_every_hard_query():
    def walker(task, query, walked, truth):
        return greedy_walk(query, truth)[len(walked) :][:1]

    options = {"context": "decoy", "held_out_queries": 40, "min_length": 3}
    found = wmprobe.reconstruction(planted(sparse_graph(40, 120), walker, **options))
    row = found.overall.iloc[0]
    assert row.accuracy == pytest.approx(row.rule_forward) and row.accuracy < row.best_walker
    assert row.accuracy > row.blind_walker + 0.2
    assert row.hard_queries
    assert row.hard_accuracy == 0
    assert found.by_lookahead["queries"].sum() == row.queries

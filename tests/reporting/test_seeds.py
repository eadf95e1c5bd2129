"""Several seeds of the main job on one graph."""

import pandas as pd
import pytest

import wmprobe
from tests.small import TINY, same_weights
from wmprobe.errors import UserError
from wmprobe.reporting.seeds import run_seeds


@pytest.mark.slow
def test_seeds_share_their_sample_and_split_and_differ_in_their_weights(tmp_path, only_analyses):
    only_analyses("reconstruction")
    options = {"nodes": 20, "steps": 2, "config": TINY, "workers": 1, "progress": False}
    result = run_seeds("karate", seeds=2, seed=3, out=tmp_path, **options)
    first, second = (wmprobe.load(tmp_path / f"seed-{n}" / "zero-shot") for n in (3, 4))
    assert set(first.graph.edges) == set(second.graph.edges)
    pd.testing.assert_frame_equal(first.queries().iloc[:, :4], second.queries().iloc[:, :4])
    assert not same_weights(first.at(0).weights, second.at(0).weights)
    accuracies = [wmprobe.reconstruction(c).overall["accuracy"][0] for c in (first, second)]
    row = pd.read_csv(tmp_path / "spread.csv").iloc[0]
    assert (row.checkpoint, row.seeds, row.words) == ("zero-shot", 2, "no (2)")
    assert (row.lowest, row.highest) == pytest.approx(sorted(accuracies))
    assert row["mean"] == pytest.approx(sum(accuracies) / 2)
    assert "Over seeds" in result.report.read_text()
    with pytest.raises(UserError, match=r"a job for each seed.*seed-3"):
        wmprobe.load_results(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "graph", "measure"),
    [("walk", "regular:nodes=8,degree=3,count=2", "recalls"), ("moves", "maze:3x3", "node probe")],
)
def test_tasks_on_sequences_have_a_spread(tmp_path, monkeypatch, task, graph, measure):
    monkeypatch.setattr("wmprobe.walks.next_steps.measure._MOST_WALKS", 20)
    monkeypatch.setattr("wmprobe.moves.examples._FEWEST", 300)
    config = {"n_layers": 2, "d_model": 16, "n_heads": 2, "max_length": 12, "steps": 2}
    result = run_seeds(graph, task=task, seeds=2, out=tmp_path, config=config, progress=False)
    each = [wmprobe.load_results(tmp_path / f"seed-{n}")["next_steps"] for n in (0, 1)]
    spread = result.tables["spread"].set_index("measure")
    assert spread.loc["legal_mass", "mean"] == pytest.approx(
        sum(table["legal_mass"].iloc[-1] for table in each) / 2
    )
    assert spread.loc[measure, "seeds"] == 2


def test_one_seed_has_no_spread(tmp_path):
    with pytest.raises(UserError, match="at least 2 seeds"):
        run_seeds(seeds=1, out=tmp_path)

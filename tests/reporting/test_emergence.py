from functools import cache

import numpy as np
import pytest

import wmprobe
from wmprobe.errors import NotApplicableError, UserError

SMALL = {"max_length": 6, "d_model": 16, "d_mlp": 16, "n_layers": 1, "snapshots": 2}


@cache
def trained(task, seed=0, steps=12):
    return wmprobe.train(
        "grid:3x3", task=task, seed=seed, steps=steps, config=SMALL, progress=False
    )


def norm(subject):
    return subject.weights["embed.W_E"].norm()


def test_each_seed_has_its_rows_and_one_panel_has_their_mean_and_range():
    seeds = [trained("walk", seed) for seed in range(3)]
    table = wmprobe.emergence(seeds, measures=norm)
    expected = np.array([[float(norm(s.at(step))) for step in s.snapshots] for s in seeds])
    assert table["seed"].unique().tolist() == [0, 1, 2]
    assert table["value"].tolist() == expected.ravel().tolist()
    (axis,) = table.plot().axes
    assert np.allclose(axis.lines[0].get_ydata(), expected.mean(axis=0))
    band = axis.collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == {*expected.min(axis=0), *expected.max(axis=0)}
    assert "range of 3 runs" in [text.get_text() for text in axis.get_legend().get_texts()]


def test_runs_are_told_from_checkpoints_of_one_run():
    def runs(given):
        table = wmprobe.emergence(given, measures=norm)
        return table.groupby(["model", "run"], sort=False)["step"].max().to_dict()

    one, longer = trained("walk"), trained("walk", 1, 20)
    assert runs([one.at(step) for step in one.snapshots]) == {("walk", 0): 12}
    assert runs([one, longer]) == {("walk", 0): 12, ("walk", 1): 20}
    assert runs([one, trained("moves")]) == {("walk", 0): 12, ("moves", 0): 12}
    assert runs({"short": one, "long": [longer]}) == {("short", 0): 12, ("long", 0): 20}
    assert (
        wmprobe.emergence([one, longer], measures=norm).plot().axes[0].lines[0].get_xdata()[-1]
        == 12
    )


def test_a_model_of_moves_has_curves_with_their_controls_in_the_legend():
    subject = trained("moves")
    table = wmprobe.emergence(subject, measures=["accuracy", "probe:node"])
    last = table[table["step"] == 12].set_index("series")
    probed = wmprobe.probe(subject, sites="resid_post").iloc[0]
    assert last.at["layer 0", "value"] == probed.accuracy
    assert last.at["layer 0", "control"] >= probed.surface
    legend = table.plot().axes[0].get_legend()
    assert any("best rule" in text.get_text() for text in legend.get_texts())


def test_any_analysis_serves_by_its_name_or_as_a_function():
    subject = trained("walk")
    table = wmprobe.emergence(subject, measures={"a": "unshown_edges", "b": wmprobe.unshown_edges})
    named, given = (
        rows.set_index("series")["value"]
        for _, rows in table.query("step == 12").groupby("measure")
    )
    own = wmprobe.unshown_edges(subject).set_index("edges")["auroc"]
    assert named.equals(given) and np.array_equal(named[own.index], own, equal_nan=True)


def test_a_measure_that_gives_no_curve_is_refused():
    with pytest.raises(NotApplicableError, match="measure lookup does not apply"):
        wmprobe.emergence(trained("walk"), measures="lookup")
    with pytest.raises(UserError, match="a number, or a table"):
        wmprobe.emergence(trained("walk"), measures=str)
    with pytest.raises(UserError, match="one name"):
        wmprobe.emergence(trained("walk"), measures=[lambda s: 0, lambda s: 1])

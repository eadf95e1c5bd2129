import numpy as np
import pytest

from tests.planted_movers import holding_node, planted
from wmprobe import edit, probe
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.moves.probing.report import _probe as sentence

SMALL = {"examples": 1500, "sites": "resid_post", "layers": 0}


def test_in_a_maze_counting_moves_does_as_well_and_the_sentence_says_so():
    table = probe(holding_node("maze:4x4"), target="node", directions=True, **SMALL)
    assert table["steps_taken"].tolist() == ["all", "1", "2-3", "4-7", "8-11"]
    assert table["examples"][0] == table["examples"][1:].sum()
    row = table.iloc[0]
    assert (row.accuracy, row.counts, row.surface, row.hard_examples) == (1, 1, 1, 0)
    assert max(row.lens, row.last_three) < 0.9
    assert row.shuffled < 0.2
    assert not row.taught
    assert [row.classes[best] for best in row.directions.argmax(axis=0)] == list(
        map(str, range(16))
    )
    assert "counting moves from the start does as well" in sentence(table, "model")


@pytest.mark.parametrize("target", ["node", "legal_moves"])
def test_where_the_surface_fails_a_held_node_is_still_read(target):
    table = probe(holding_node("permutation:nodes=12,labels=4"), target=target, **SMALL)
    late = table.iloc[-1]
    assert late.surface < 0.7
    assert late.hard_examples > 20
    assert late.hard_accuracy == 1
    assert "does as well" not in sentence(table, "model")


def test_many_nodes_are_read_and_edited_in_closed_form(monkeypatch):
    monkeypatch.setattr("wmprobe.interp.classifiers.MOST_LOGISTIC_CLASSES", 4)
    subject = holding_node("maze:3x3")
    row = probe(subject, directions=True, **SMALL).iloc[0]
    assert (row.accuracy, row.directions.shape) == (1, (9, 9))
    assert edit(subject, layer=0, methods="probe", walks=60).summary["probe_reads"][0] == 1


def test_an_edit_works_only_where_the_model_uses_the_state():
    used, ignored = (
        edit(holding_node("automaton:nodes=10", uses_it=uses), layer=0, walks=200).summary
        for uses in (True, False)
    )
    for table in (used, ignored):
        reads = table.groupby("direction")["probe_reads"]
        assert reads.min()["chosen"] == 1
        assert reads.max()["none"] == 0
    success = used.groupby("direction")["success"]
    assert success.min()["chosen"] == 1
    assert success.max()["random"] < 0.6
    assert success.max()["none"] == 0
    assert np.allclose(used.query("direction == 'chosen'")["legal_mass"], 1, atol=0.01)
    assert (used["later_success"] == 0).all()
    assert (ignored["success"] == 0).all()


def test_what_does_not_apply_is_refused_with_its_reason():
    subject = holding_node("maze:3x3")
    with pytest.raises(UserError, match="Choose from: node, legal_moves"):
        probe(subject, target="distance")
    with pytest.raises(UserError, match="kind does not apply"):
        probe(subject, kind="bilinear")
    with pytest.raises(UserError, match="edges does not apply"):
        edit(subject, [("0", "1")])
    with pytest.raises(NotApplicableError, match="bare function"):
        edit(planted("maze:3x3"))
    with pytest.raises(NotApplicableError, match="same moves"):
        probe(holding_node("months"), target="legal_moves", **SMALL)

"""The words of a report's opening table follow from the figures and their controls."""

import pandas as pd
import pytest

import wmprobe
from tests.planted import lookup_model
from tests.small import tiny, train_tiny
from tests.walking import walker
from wmprobe.reporting import answers
from wmprobe.reporting.catalogue import analyses
from wmprobe.reporting.page import findings
from wmprobe.views.findings import Findings

RECONSTRUCTION, *INSIDE = (analyses()[name] for name in ("reconstruction", "probes", "readouts"))


def analysed(ckpt):
    tables = {"diagnosis": wmprobe.diagnose(ckpt, queries=40)}
    tables |= RECONSTRUCTION.analyse(ckpt, seed=0)
    tables |= analyses()["readouts"].measures["readouts"](ckpt, seed=0)
    tables["probes"] = wmprobe.probe(ckpt, examples=80, sites="resid_post")
    return findings("zero-shot", ckpt, tables, [RECONSTRUCTION, *INSIDE])


def words(own):
    return answers.answer_table([own])["word"].tolist()


@pytest.mark.parametrize("steps", [2, 30])
def test_a_barely_trained_model_is_never_said_to_hold_the_graph(steps):
    config = {"d_model": 64, "batch_size": 32, "held_out_queries": 40}
    own = analysed(train_tiny("les-miserables", config=config, steps=steps))
    assert words(own) == ["no", "not shown", "", "neither"]
    said = " ".join(sentence for each in INSIDE for sentence in each.sentences([own]))
    assert "shows no model of the graph" in said
    assert "above" not in said
    if steps == 30:
        # The read-out alone would have passed it.
        row = own.tables["readouts"].query("readout == 'weights'").iloc[0]
        assert row.ci_low > row.best_control


def test_a_trained_zero_shot_model_holds_its_graph_as_a_table_in_its_weights():
    solves, holds, where, source = words(analysed(walker()))
    assert solves != "no"
    assert (holds, source) == ("as a table", "weights")
    assert where


def probed(ckpt, **columns):
    overall = {"accuracy": 0.95, "ci_low": 0.9, "ci_high": 1.0, "best_walker": 0.7}
    table = pd.DataFrame({"layer": [0, 1], "untrained": 0.5, "shuffled": 0.5, "surface": 0.55})
    table = table.assign(**columns).eval("ci_low = accuracy - 0.03\nci_high = accuracy + 0.03")
    tables = {"overall": pd.DataFrame([overall]), "probes": table}
    return words(Findings("in-context", ckpt, tables))[1:3]


def test_no_answer_comes_from_the_last_layer_the_lens_or_a_taught_quantity():
    reader = tiny("in-context-named")
    assert probed(reader, accuracy=[0.9, 0.99], lens=[0.5, 0.99]) == ["yes", "from layer 0"]
    assert probed(reader, accuracy=[0.5, 0.99], lens=[0.5, 0.5]) == ["not shown", ""]
    assert probed(reader, accuracy=[0.9, 0.99], lens=[0.9, 0.99])[0] == "only as its answer"
    hinted = train_tiny(mode="in-context", config={"hint_weight": 1.0}, steps=1)
    assert probed(hinted, accuracy=[0.9, 0.99], lens=[0.5, 0.5]) == ["taught to", ""]


def test_a_model_that_only_follows_edges_reads_its_context_as_a_walker_does():
    ckpt = lookup_model()
    tables = RECONSTRUCTION.analyse(ckpt, seed=0) | {"diagnosis": wmprobe.diagnose(ckpt)}
    table = answers.answer_table([Findings("<b>x</b>", ckpt, tables)])
    assert table["word"].tolist() == ["no better than a walker", "not measured", "", "context"]
    assert answers.in_brief(table).iloc[0, 1] == "no better than a walker (1.00 vs 1.00)"

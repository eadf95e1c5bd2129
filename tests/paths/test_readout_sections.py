import networkx as nx
import pandas as pd
import pytest

from tests.small import KINDS, tiny, train_tiny
from tests.walking import walker
from wmprobe.reporting.catalogue import analyses
from wmprobe.reporting.page import findings
from wmprobe.storage import to_records
from wmprobe.views.page import render_page


def page(ckpts):
    shown = readouts, coherence = analyses()["readouts"], analyses()["coherence"]
    tables = {
        model: readouts.analyse(ckpt, seed=0) | coherence.analyse(ckpt, seed=0)
        for model, ckpt in ckpts.items()
    }
    for table in (table for own in tables.values() for table in own.values()):
        assert all(pd.api.types.is_scalar(v) for row in to_records(table) for v in row.values())
    found = [findings(k, ckpts[k], tables[k], shown) for k in ckpts]
    sentences = [sentence for analysis in shown for sentence in analysis.sentences(found)]
    sections = [section for analysis in shown for section in analysis.sections(found)]
    return tables, sentences, render_page("", sentences, sections)


def test_the_report_states_the_measured_figures():
    tables, _, html = page({kind: tiny(kind) for kind in KINDS} | {"zero-shot": walker()})
    probe, lens = (
        tables["zero-shot"]["readouts"].set_index("readout").loc[n] for n in ("probe", "lens")
    )
    assert probe.best_control >= probe.lens == lens.auroc
    assert f"<td>{probe.auroc:.3f}" in html
    assert html.count("<img") == 5 and "stores no graph" in html


@pytest.mark.parametrize(
    "graph", [nx.complete_graph(6), nx.path_graph(12, nx.DiGraph), nx.star_graph(12)]
)
def test_a_test_that_cannot_apply_says_why(graph):
    tables, _, html = page({kind: train_tiny(graph, steps=0, **KINDS[kind]) for kind in KINDS})
    for own in tables.values():
        assert "readouts" in own or own["readouts_skipped"]["reason"].item() in html
        assert (own["coherence"]["value"].isna() == (own["coherence"]["note"] != "")).all()

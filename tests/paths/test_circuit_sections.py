"""The main job's causal analyses, from stored records to the page."""

import json

import networkx as nx
import pandas as pd
import pytest

from tests import planted
from tests.browser import HOSTILE_NAME, visit
from wmprobe.reporting.catalogue import analyses
from wmprobe.reporting.page import findings
from wmprobe.reporting.writing import write_up
from wmprobe.storage import to_records

CAUSAL = [analyses()[name] for name in ("diagnosis", "patching", "head-circuit", "attention")]


def untrained_models(graph, **config):
    return {
        "zero-shot": planted.untrained(graph, mode="zero-shot", **config),
        "in-context": planted.untrained(graph, names="renamed", **config),
        "in-context-named": planted.untrained(graph, names="kept", **config),
    }


def report(ckpts):
    tables = {
        kind: {
            name: pd.DataFrame(json.loads(json.dumps(to_records(table))))
            for analysis in CAUSAL
            for name, table in analysis.analyse(ckpt, seed=0).items()
        }
        for kind, ckpt in ckpts.items()
    }
    found = [findings(k, ckpts[k], tables[k], CAUSAL) for k in ckpts]
    return tables, write_up(found, CAUSAL, title="Report").html


@pytest.mark.slow
def test_the_sections_draw_and_name_the_planted_head(tmp_path):
    graph = nx.relabel_nodes(planted.in_tree(), lambda node: node + HOSTILE_NAME)
    tables, html = report(untrained_models(graph) | {"in-context": planted.lookup_model(graph)})
    assert {name for name in tables["zero-shot"] if "skipped" not in name} == {"diagnosis"}
    assert not any("skipped" in name for name in tables["in-context"])
    assert html.count("var CircuitsVis=") == 1
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    with visit(tmp_path / "report.html") as seen:
        seen.assert_sound()
        assert (seen.count(".circuitsvis"), seen.count("b")) == (2, 0)
        assert HOSTILE_NAME in seen.text
        summary = seen.text
        assert "head 1.2 restores 100%" in summary and "reads the graph from its context" in summary


@pytest.mark.parametrize(
    "graph",
    [nx.gn_graph(14, seed=1), nx.complete_graph(5), nx.star_graph(30, nx.DiGraph)],
    ids=["tree", "complete", "no inner step"],
)
def test_tiny_graphs_and_untrained_models_give_reasons_and_no_error(graph):
    tables, html = report(untrained_models(graph))
    for own in tables.values():
        noted = {name.removesuffix("_skipped") for name in own}
        assert noted >= {"patching", "circuit", "head_scores", "knockout", "diagnosis"}
    assert "nan%" not in html

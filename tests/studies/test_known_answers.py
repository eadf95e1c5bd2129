"""The quick part of the study of known answers, and the transformations that it relies on."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings

import wmprobe
from tests.small import model_configs, random_tokens, random_weights, sparse_graph, tiny
from wmprobe.graphs.source import as_source
from wmprobe.studies.cell import Job
from wmprobe.studies.known_answers import holding, transformations
from wmprobe.studies.known_answers.set_weights import edge_follower, table_walker
from wmprobe.studies.known_answers.study import STUDY

QUICK = [
    "reader",
    "blind walker",
    "untrained, 12 layers",
    "unused table",
    "table in the unembedding",
    "table in layer 1 + rotating block",
    "table in layer 1 + faint table",
    "table in layer 1 + other basis",
    "table in layer 1 + other scale",
    "forgetful edge follower",
    "renamed",
]


def run(out, cases):
    config = {"graphs": ["karate"], "seeds": [0], "cases": cases}
    return wmprobe.run_study("known-answers", out=out, settings=config, workers=1)


@pytest.mark.slow
def test_the_quick_part_gets_every_word_right(tmp_path):
    page = run(tmp_path / "out", QUICK).report.read_text()
    cases = pd.read_csv(tmp_path / "out" / "cases.csv", keep_default_na=False)
    assert list(cases)[:7] == ["case", "graph", "seed", "question", "expected", "word", "agrees"]
    assert set(cases["case"]) == {*QUICK, "table in layer 1"}
    assert cases[~cases["agrees"]].to_dict("records") == []
    for said in ("False positives: 0 of 3", "False negatives: 0 of 5", "Changes: 0 of 4"):
        assert said in page


def test_each_kind_of_wrong_word_is_counted_apart(tmp_path, monkeypatch):
    def holder(source, seed):
        return table_walker(source, seed, used="embedding")

    changed = "table in layer 1 + other scale"
    for name in ("unused table", changed):
        monkeypatch.setitem(holding.CASES, name, replace(holding.CASES[name], build=holder))
    config = STUDY.settings(graphs=["karate"], seeds=[0], cases=["unused table", changed])
    (cell,) = STUDY.plan(config)
    found = cell.run(Job(cell.config, cell.seed, cell.inputs, {}, {}, tmp_path))
    tables = STUDY.summarise(config, {"cases": found["cases"].assign(**cell.labels)}).tables
    wrong = tables["errors"].set_index("error")["wrong"].to_dict()
    assert wrong == {"false positives": 1, "false negatives": 0, "changes": 1}
    row = tables["cases"].query("case == 'unused table' and question == 'Holds the graph?'").iloc[0]
    assert (row.expected, row.word, row.agrees) == ("not shown", "as a table", False)


def test_an_unknown_case_is_refused(tmp_path):
    with pytest.raises(wmprobe.UserError, match="Did you mean 'reader'"):
        run(tmp_path / "out", ["reeder"])


def usual(config):
    plain = config.positional_embedding_type != "shortformer"
    return plain and not config.attn_only and config.eps < 1e-3


@pytest.mark.parametrize("name", ["rotating_block", "other_basis", "other_scale", "other_heads"])
@settings(max_examples=15, suppress_health_check=[HealthCheck.filter_too_much])
@given(config=model_configs().filter(usual))
def test_a_transformation_keeps_the_logits_up_to_a_factor(name, config):
    model = transformations.rebuilt(tiny("zero-shot"), random_weights(config), config)
    tokens, factor = random_tokens(3, 9), 20 if name == "other_scale" else 1
    after = getattr(transformations, name)(model, 0).runner(tokens) * factor
    assert after.numpy() == pytest.approx(model.runner(tokens).numpy(), abs=5e-3)


def test_a_faint_table_moves_no_answer():
    model = edge_follower(as_source(sparse_graph()), 0)
    prompts = model.prompts(model.queries("test").head(40))
    replies = model.replies(prompts)
    assert sum(len(reply.steps) for reply in replies) > 40
    assert all(v in p.truth[u] for p, r in zip(prompts, replies, strict=True) for u, v in r.steps)
    assert transformations.faint_table(model, 0).replies(prompts) == replies

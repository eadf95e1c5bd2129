"""The calls whose results are pinned, and the script that records them.

Run it with the release first on the path, never with later code:
``PYTHONPATH=RELEASE python tests/released/record.py DEMO``.
"""

import dataclasses
import json
import sys
import tempfile
from functools import cache
from pathlib import Path

import networkx as nx
import pandas as pd

import wmprobe
from wmprobe import graphqa
from wmprobe.graphqa.backends import Reply
from wmprobe.studies import grid, registry
from wmprobe.studies.cell import digest

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = ("zero-shot", "in-context", "in-context-named")
MOST_ROWS = 40
SPANS = {"first": [0], "rest": [1, 2]}


@cache
def checkpoint(kind):
    return wmprobe.load(FIXTURES / kind)


def prompts(ckpt):
    """Prompts of one length, the same with another token in them, and two answers for each."""
    asked = ckpt.queries("train").iloc[::3][:48]
    clean = [list(prompt.tokens) for prompt in ckpt.prompts(asked)]
    last = ckpt.config.model.d_vocab - 1
    corrupted = [[row[0], last - (row[1] == last), *row[2:]] for row in clean]
    return (
        clean,
        corrupted,
        [(row[1], other[1]) for row, other in zip(clean, corrupted, strict=True)],
    )


def reconstruction(ckpt):
    found = wmprobe.reconstruction(ckpt)
    return {name: getattr(found, name) for name in ("answers", "by_length", "overall", "edges")}


def a_pair(ckpt):
    return wmprobe.counterfactual_pairs(ckpt, pairs=4)[0]


def a_query(ckpt):
    return tuple(ckpt.queries().query("reachable and length > 1").iloc[0, :3])


ON_ANY = {
    "queries": lambda c: c.queries(),
    "losses": lambda c: c.losses,
    "answer": lambda c: c.answer(c.queries()),
    "reconstruct": lambda c: wmprobe.reconstruct(c),
    "diagnose": lambda c: wmprobe.diagnose(c, queries=20),
    "probe": lambda c: wmprobe.probe(c, examples=120, layers=1, sites="resid_post"),
    "logit_lens": lambda c: wmprobe.logit_lens(c),
    "coherence": lambda c: wmprobe.coherence(c, trials=6, width=2),
}
ON_ZERO_SHOT = {
    "reconstruction": reconstruction,
    "probe_sweep": lambda c: wmprobe.probe_sweep(c, examples=120, layers=0, positions=["last"]),
    "readout": lambda c: wmprobe.readout(c, layers=0),
    "project": lambda c: wmprobe.project(c),
    "edit": lambda c: wmprobe.edit(c, 2, steps=3),
    "emergence": lambda c: wmprobe.emergence(c, measures="accuracy"),
    "probe_model": lambda c: wmprobe.probe_model(
        c.model, prompts(c)[0], [row[1] % 2 for row in prompts(c)[0]], layers=0, sites="resid_post"
    ),
    "patch_model": lambda c: wmprobe.patch_model(c.model, *prompts(c), spans=SPANS),
    "attention_by_span": lambda c: wmprobe.attention_by_span(c.model, prompts(c)[0][:2], SPANS),
    "knock_out_model": lambda c: wmprobe.knock_out_model(c.model, *prompts(c)[::2], spans=SPANS),
}
ON_A_READER = {
    "patch": lambda c: wmprobe.patch(c, pairs=8),
    "patch_edges": lambda c: wmprobe.patch_edges(c, a_pair(c)),
    "knock_out": lambda c: wmprobe.knock_out(c, pairs=8),
    "find_circuit": lambda c: wmprobe.find_circuit(c, max_heads=1, pairs=8, queries=10),
    "ablate_heads": lambda c: wmprobe.ablate_heads(c, [(1, 0)], controls=1, queries=10),
    "attention_by_edge": lambda c: wmprobe.attention_by_edge(c, a_query(c)),
    "head_scores": lambda c: wmprobe.head_scores(c, queries=8),
}
ANALYSES = {
    f"{kind}/{name}": (kind, call)
    for kind, own in zip(KINDS, (ON_ZERO_SHOT, ON_A_READER, {}), strict=True)
    for name, call in (ON_ANY | own).items()
}
ON_THE_DEMO = {
    **{f"{kind}/answer": (kind, lambda c: c.answer(c.queries()[::10])) for kind in KINDS},
    "in-context/patch": ("in-context", lambda c: wmprobe.patch(c, pairs=4, sites="resid_pre")),
}


class AlwaysYes:
    identity, context = {"name": "yes"}, None

    def count(self, prompt):
        return len(prompt)

    def answer(self, requests, sampling):
        return ((index, Reply("Yes.")) for index, _ in enumerate(requests))


def question_tables(folder):
    questions = graphqa.generate_benchmark(
        "graphinstruct", scale=0.01, tasks=["cycle"], max_nodes=10
    )
    graphqa.write_questions(folder / "questions.jsonl", questions)
    replies = FIXTURES.parents[1] / "fixtures/graphqa/replies.jsonl"
    return (
        tables(wmprobe.ask_model(questions, AlwaysYes(), out=folder / "asked"), "ask_model.")
        | tables(graphqa.audit(folder / "questions.jsonl"), "audit.")
        | tables(graphqa.grade_file(replies), "grade_file.")
    )


def tables(result, prefix=""):
    """Every table that a result is or holds, by name."""
    if isinstance(result, pd.DataFrame):
        return {f"{prefix}table": result}
    if dataclasses.is_dataclass(result):
        result = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return {prefix + k: table for k, table in result.items() if isinstance(table, pd.DataFrame)}


def excerpt(table):
    """The number of rows, and evenly spaced rows by column."""
    some = pd.DataFrame(table).iloc[:: 1 + len(table) // MOST_ROWS]
    values = json.loads(some.to_json(orient="values", double_precision=5, default_handler=str))
    columns = {name: [row[i] for row in values] for i, name in enumerate(table.columns)}
    return {"rows": len(table), "columns": columns}


def excerpts(result):
    return {name: excerpt(table) for name, table in tables(result).items()}


_MODEL = str(FIXTURES / "language-model")
_GRAPHS = {"graphs": ["karate", "les-miserables"], "nodes": 15}
_SERVED = {"model": {"name": "served", "server": "http://127.0.0.1:1/v1"}}
_ASKED = _SERVED | {"benchmark": {"scale": 0.02, "max_nodes": 10}}
_SEED = {"seeds": [0]}
STUDIES = {
    "toy/quick": _SEED,
    "toy/paper": _SEED,
    "real/quick": _SEED | _GRAPHS,
    "real/paper": _SEED | _GRAPHS,
    "transfer/quick": _SEED | _GRAPHS,
    "context-size/quick": _SEED,
    "graph-size/quick": _SEED | {"context_nodes": 20},
    "qa-shots/quick": _ASKED,
    "qa-structure/quick": _ASKED,
    "qa-tasks/quick": _ASKED,
    "qa-sizes/quick": _SERVED,
    "qa-groups/quick": _ASKED,
    "qa-mechanism/quick": _ASKED | {"encoder": _MODEL},
    "qa-causal/quick": {"model": _MODEL, "encoder": _MODEL},
}


def planned(name):
    study, _, config = registry.configure(*name.split("/"), STUDIES[name])
    cells = grid.with_needs(study.plan(config))
    return {portable_key(c): c for c in cells.values()} if "mechanism" in name else cells


def portable_key(cell):
    """The key that the cell would have if the fixture model had the same path everywhere."""
    identity = cell.identity | {"needs": {n: portable_key(c) for n, c in cell.needs.items()}}
    return digest(json.loads(json.dumps(identity).replace(json.dumps(_MODEL), '"model"')))[:20]


def golden(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def _train(kind):
    graph = nx.relabel_nodes(nx.gnm_random_graph(24, 60, seed=0, directed=True), "n{}".format)
    config = {"n_layers": 2, "d_model": 32, "n_heads": 2, "d_mlp": 32, "evaluations": 2}
    config |= {"max_length": 3, "max_edges": 6, "held_out_queries": 40, "batch_size": 32}
    config |= {"tie_names": False, "optimizer": "muon", "learning_rate": 0.01}
    mode = kind.removesuffix("-named")
    names = "renamed" if kind == "in-context" else "kept"
    config |= {"steps": 900 if kind == "in-context" else 300, "snapshots": int(kind == "zero-shot")}
    wmprobe.train(graph, mode=mode, names=names, config=config, out=FIXTURES / kind)
    (FIXTURES / kind / ".lock").unlink(missing_ok=True)


def _save(name, entries):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _record(demo):
    for kind in KINDS:
        if not (FIXTURES / kind).exists():
            _train(kind)
    _save("figures", {n: excerpts(call(checkpoint(k))) for n, (k, call) in ANALYSES.items()})
    _save("demo", {n: excerpts(f(wmprobe.load(demo / k))) for n, (k, f) in ON_THE_DEMO.items()})
    with tempfile.TemporaryDirectory() as folder:
        found = question_tables(Path(folder)) | wmprobe.load_results(demo)
    _save("columns", {name: list(table.columns) for name, table in found.items()})
    _save("cells", {name: list(planned(name)) for name in STUDIES})


if __name__ == "__main__":
    _record(Path(sys.argv[1]))

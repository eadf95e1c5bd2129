"""Tables with planted figures, in the shape of a study's cells, so that nothing is trained."""

import numpy as np
import pandas as pd

from wmprobe.studies.paths import jobs
from wmprobe.studies.registry import find_study

SMALL = {
    "toy": {"count": 2},
    "real": {"graphs": ["karate", "les-miserables"], "nodes": 30},
    "transfer": {"graphs": ["karate", "les-miserables"], "nodes": 30},
    "context-size": {"sizes": [10, 14], "count": 2},
    "graph-size": {"sizes": [20, 30], "context_nodes": 14, "context_count": 2},
}


def as_the_paper_says(study, cell, length):
    reads = cell["mode"] == "in-context"
    if study == "toy":
        return 0.85 + 0.06 * reads
    if study in ("context-size", "graph-size"):
        return 0.9 - (0.03 if reads else 0.005) * (cell["nodes"] - 10)
    if cell["asked_on"] == "own":
        return 0.7 + 0.1 * reads
    return 0.65 + 0.15 * (reads and length <= 2)


def against_the_paper(study, cell, length):
    reads = cell["mode"] == "in-context"
    if study in ("context-size", "graph-size"):
        return 0.9 if reads else 0.5 + 0.005 * cell["nodes"]
    return 0.9 - 0.5 * reads + 0.1 * (reads and cell["asked_on"] != "own")


def _paths(accuracy):
    """A model planted below 0 answers [NP] throughout."""
    if accuracy < 0:
        return _paths(0) | {"invented_edges": 0, "missing_edges": 1000}
    wrong = 1000 * (1 - accuracy)
    return {
        "queries": 100,
        "accuracy": accuracy,
        "best_walker": 0.3,
        "reference_edges": 1000,
        "invented_edges": wrong / 2,
        "missing_edges": 100 + wrong / 2,
        "oracle_missing_edges": 100,
    }


def _probes(accuracy, rng):
    """One accuracy, or one for each of two layers."""
    accuracy = np.broadcast_to(accuracy, 2)
    return [
        {"site": site, "layer": layer, "accuracy": accuracy[layer] + rng.normal(0, 0.002)}
        | {"untrained": 0.52, "shuffled": 0.5, "surface": 0.55, "lens": 0.6 + layer / 10}
        for site in ("attn_out", "resid_post")
        for layer in range(2)
    ]


def _model(learnt):
    sizes = ["layers", "heads", "width", "steps", "batch_size", "context_edges"]
    return dict.fromkeys([*sizes, "graph_nodes", "graph_edges"], 2) | {
        "training_accuracy": learnt,
        "optimizer": "adam",
        "tie_names": False,
        "directed": True,
        "graph_notes": "",
    }


def planted(
    name,
    accuracy,
    *,
    probed="in-context",
    probes=(0.9, 0.55),
    learnt=0.9,
    lost=lambda cell: False,
    **changes,
):
    """The study's findings, had its cells measured ``accuracy``; ``lost`` cells have failed."""
    study, rng = find_study(name), np.random.default_rng(0)
    config = study.configure("quick", SMALL[name] | changes)
    tables = {}
    for cell in study.plan(config):
        labels, made = cell.labels, {}
        if cell.run is jobs.train_model:
            made["losses"] = [{"step": n, "train": 1 / n, "validation": 2 / n} for n in (1, 2)]
        elif cell.run is jobs.probe_edges:
            made["probes"] = _probes(probes[labels["mode"] != probed], rng)
        else:
            made["paths"] = [
                {"length": n, **_paths(accuracy(name, labels, n) + rng.normal(0, 0.002))}
                for n in range(1, 6)
            ]
            made["models"] = [_model(learnt)] * (labels["asked_on"] == "own")
        for table, rows in made.items() if not lost(labels) else ():
            tables.setdefault(table, []).extend({**labels, **row} for row in rows)
    return study.summarise(config, {k: pd.DataFrame(rows) for k, rows in tables.items() if rows})

"""What the cells compute. Graphs travel inside a cell, so a worker needs no data files."""

from contextlib import suppress
from functools import partial
from math import nan

import pandas as pd

from wmprobe.errors import TooFewExamplesError
from wmprobe.graphs.source import GraphSource
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.models.config import Config
from wmprobe.paths.probing.measure import probe
from wmprobe.paths.reconstruction.measure import reconstruct
from wmprobe.studies.cell import Job, Tables
from wmprobe.tasks.task_data import build_task_data
from wmprobe.tasks.verdicts import CORRECT
from wmprobe.training.loop import fit

CHECKPOINT = "checkpoint"
_TRAINING_QUERIES = 500
_REDRAWS = 20
_SEED_STRIDE = 1000


def train_model(job: Job) -> Tables:
    """Train by the planned config, from the last saved state if there is one."""
    config = Config(**job.config)
    source = GraphSource.from_json(job.options["graph"])
    task_data = build_task_data(source, config.data, seed=config.seed)
    ckpt = fit(
        config, task_data, job.folder / CHECKPOINT, resume=True, device=job.options["device"]
    )
    return {"losses": ckpt.losses}


def ask_paths(job: Job) -> Tables:
    """Accuracy and edge errors by length; on the model's own graph, its description too."""
    home, asked = _checkpoints(job)
    paths = reconstruct(asked, seed=job.seed)
    if asked is home:
        return {"paths": paths, "models": _described(home, job.seed)}
    nodes = sum(degree > 0 for _, degree in asked.graph.degree)
    about = {"asked_graph": asked.task_data.source.name, "asked_nodes": nodes}
    return {"paths": paths.assign(**about, shared_edges=_shared_edges(home, asked))}


def probe_edges(job: Job) -> Tables:
    """The edge probe at every layer.

    On ten nodes a draw can match too few pairs to probe, which shows before any accuracy does.
    It is then made again.
    """
    _, asked = _checkpoints(job)
    run = partial(probe, asked, protocol=job.config["protocol"], examples=job.config["examples"])
    for again in range(_REDRAWS):
        with suppress(TooFewExamplesError):
            return {"probes": run(seed=job.seed + again * _SEED_STRIDE)}
    return {"probes": run(seed=job.seed + _REDRAWS * _SEED_STRIDE)}


def _checkpoints(job: Job) -> tuple[Checkpoint, Checkpoint]:
    """The model on its own graph, and on the one that this cell asks about."""
    home = Checkpoint.open(job.needs["model"].folder / CHECKPOINT, device=job.options["device"])
    if "graph" not in job.inputs:
        return home, home
    other = GraphSource.from_json(job.options["graph"])
    return home, home.on(other, align=job.config["align"], seed=job.seed)


def _shared_edges(home: Checkpoint, asked: Checkpoint) -> float:
    """The share of the other graph's edges that recall alone gets right, under the given names."""
    if home.renamed:
        return nan
    edges = [edge for graph in asked.graphs for edge in graph.edges]
    return sum(any(graph.has_edge(*edge) for graph in home.graphs) for edge in edges) / len(edges)


def _described(ckpt: Checkpoint, seed: int) -> pd.DataFrame:
    model, training, data = ckpt.config.model, ckpt.config.training, ckpt.config.data
    trained = ckpt.queries("train").query("reachable")
    trained = trained.sample(min(len(trained), _TRAINING_QUERIES), random_state=seed)
    right = (ckpt.answer(trained)["verdict"] == CORRECT).mean() if len(trained) else nan
    row = {
        "training_accuracy": right,
        "layers": model.n_layers,
        "heads": model.n_heads,
        "width": model.d_model,
        "parameters": model.parameters,
        "optimizer": training.optimizer,
        "steps": training.steps,
        "batch_size": training.batch_size,
        "tie_names": training.tie_names,
        "context": data.context,
        "context_edges": data.max_edges if data.in_context else 0,
        "graph_nodes": len(ckpt.graph),
        "graph_edges": ckpt.graph.number_of_edges(),
        "directed": ckpt.graph.is_directed(),
        "graph_notes": " ".join(ckpt.graph.graph["notes"]),
    }
    return pd.DataFrame([row])

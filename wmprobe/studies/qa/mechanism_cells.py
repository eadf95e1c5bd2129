"""The cells of ``qa-mechanism`` that follow the asking: fit W0, then explain the replies."""

import io

import numpy as np
import pandas as pd

from wmprobe.graphqa.ask import Trial
from wmprobe.graphqa.ask_journal import read_replies
from wmprobe.graphqa.ask_run import JOURNAL
from wmprobe.graphqa.ask_scores import scored
from wmprobe.graphqa.mechanism.update import Prior, explain_replies, fit_prior, relevance
from wmprobe.storage import write_atomic
from wmprobe.studies.cell import CellResult, Job, Tables
from wmprobe.studies.qa.cells import Prompts, shared_encoder

_WEIGHTS = "prior.npy"


def prior(job: Job) -> Tables:
    """Fit W0 to the first zero-shot reply to each question of the needed cells."""
    pairs = [
        (trial.query, texts[0])
        for asked in job.needs.values()
        for trial, texts in _replies(asked, None)
        if texts
    ]
    encoder = shared_encoder(*job.config["encoder"])
    fitted = fit_prior([q for q, _ in pairs], [text for _, text in pairs], encoder=encoder)
    np.save(buffer := io.BytesIO(), fitted.weights)
    write_atomic(job.folder / _WEIGHTS, buffer.getvalue())
    return {"graphs": pd.DataFrame({"graph": sorted(fitted.graphs)})}


def explain(job: Job) -> Tables:
    """Set a cell's replies beside the linear account. Graphs that W0 has seen are left out."""
    asked, fitted = job.needs["asked"], job.needs["prior"]
    start = Prior(np.load(fitted.folder / _WEIGHTS), frozenset(fitted.tables["graphs"].graph))
    pairs = _replies(asked, job.options["file"])
    pairs = [pair for pair in pairs if pair[0].query.graph_id not in start.graphs]
    trials, encoder = [trial for trial, _ in pairs], shared_encoder(*job.config["encoder"])
    worked = asked.config["prompts"]["worked"]
    fit = explain_replies(
        trials, [t for _, t in pairs], prior=start, encoder=encoder, worked=worked
    )
    facts = dict.fromkeys(["graph", "band", "nodes", "edges", "leaks"], "first")
    replies = scored(asked.tables["replies"])
    replies = replies.assign(correct=replies.get("calibrated_accuracy", replies.correct))
    queries = replies.groupby("id").agg({**facts, "correct": "mean"})
    return {
        "prompts": fit.join(queries.rename(columns={"correct": "accuracy"}), on="id", how="inner"),
        "relevance": relevance(trials, encoder=encoder),
    }


def _replies(asked: CellResult, file: str | None) -> list[tuple[Trial, list[str]]]:
    saved = read_replies(asked.folder / JOURNAL)
    keys = scored(asked.tables["replies"]).groupby("id").key.agg(list)
    trials = Prompts(**asked.config["prompts"]).trials(file, asked.seed)
    return [(t, [saved[key].text for key in keys.get(t.query.id, [])]) for t in trials]

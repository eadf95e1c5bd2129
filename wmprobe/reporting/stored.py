"""The files that hold a job's results, and let it resume between analyses."""

import hashlib
import os
from pathlib import Path

import pandas as pd

from wmprobe.analysis import Analysis, Tables
from wmprobe.errors import UserError
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.reporting import catalogue
from wmprobe.storage import as_damage, read_versioned, write_versioned
from wmprobe.stored_tables import from_rows, to_rows
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.views.results import side_by_side

MODELS = ("zero-shot", "in-context", "in-context-named")
_ANY_MODEL = (*MODELS, *ROLLOUT_TASKS)
"""A task on whole sequences has one model, which goes by the task's name."""
_REGROUPED = ("circuits", "moves", "paths", "walks", "world")
"""Stored jobs also have files of these names, which hold the tables of several analyses."""
RESULTS_VERSION = 1

Results = dict[str, dict[str, pd.DataFrame]]
"""Tables by model and by name."""


def _path(folder: Path, model: str, analysis: str) -> Path:
    return folder / "results" / f"{model}.{analysis}.json"


def of_the_job() -> list[Analysis]:
    """What ``run`` computes, on the subjects of their tasks."""
    return [analysis for analysis in catalogue.analyses().values() if analysis.in_job]


def _file_names() -> list[str]:
    """Of two files that hold the same table, the later one counts."""
    return [*_REGROUPED, *(analysis.name for analysis in of_the_job())]


def analyse(folder: Path, model: str, ckpt: Checkpoint) -> None:
    """Run each analysis that has no result for these weights, by its present method, yet."""
    digest = hashlib.sha256()
    for _, weight in sorted(ckpt.weights.items()):
        digest.update(weight.cpu().numpy().tobytes())
    for analysis in of_the_job():
        path = _path(folder, model, analysis.name)
        if not analysis.takes(ckpt):
            continue
        stored = read_versioned(path, "results", RESULTS_VERSION) if path.exists() else {}
        if (stored.get("weights"), stored.get("method", 1)) == (
            digest.hexdigest(),
            analysis.method,
        ):
            continue
        tables = analysis.analyse(ckpt, seed=ckpt.config.seed)
        rows = {key: to_rows(table) for key, table in tables.items()}
        body = {
            "model": model,
            "weights": digest.hexdigest(),
            "method": analysis.method,
            "tables": rows,
        }
        write_versioned(path, "results", RESULTS_VERSION, body)
    for name in _REGROUPED:
        _path(folder, model, name).unlink(missing_ok=True)


def _read(path: Path) -> tuple[Tables, str]:
    """An analysis's tables, and the hash of the weights that they describe."""
    body = read_versioned(path, "results", RESULTS_VERSION)
    with as_damage(str(path), "Delete it, and run again with --resume."):
        return {name: from_rows(stored) for name, stored in body["tables"].items()}, body["weights"]


def read_analysis(folder: Path, model: str, analysis: str) -> Tables:
    """Empty until the analysis has finished."""
    path = _path(folder, model, analysis)
    return _read(path)[0] if path.exists() else {}


def read_results(folder: Path) -> Results:
    """The tables of every finished analysis. A file under any other name is not a result."""
    results: Results = {}
    for model in _ANY_MODEL:
        described = set()
        for path in filter(os.path.exists, (_path(folder, model, s) for s in _file_names())):
            tables, weights = _read(path)
            described.add(weights)
            results.setdefault(model, {}).update(tables)
        if len(described) > 1:
            raise UserError(
                f"The results of {model} in {folder} describe different weights. "
                "Run again with --resume."
            )
    return results


def stacked(results: Results) -> dict[str, pd.DataFrame]:
    """One table a name, with each row's ``checkpoint`` first."""
    names = dict.fromkeys(name for tables in results.values() for name in tables)
    return {
        name: side_by_side(
            {model: tables[name] for model, tables in results.items() if name in tables}
        ).reset_index(drop=True)
        for name in names
    }


def result_names() -> list[str]:
    """The files that the analyses write, within the job's folder."""
    return [
        str(_path(Path(), model, analysis)) for model in _ANY_MODEL for analysis in _file_names()
    ]

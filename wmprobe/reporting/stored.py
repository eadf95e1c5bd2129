"""The files that hold a job's results, and let it resume between analyses."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
import torch

from wmprobe.activity import counted
from wmprobe.analysis import Analysis, Tables
from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.models.subject import Subject
from wmprobe.reporting import catalogue
from wmprobe.storage import as_damage, input_folder, read_versioned, write_versioned
from wmprobe.stored_tables import from_rows, to_rows
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.views.results import side_by_side

MODELS = ("zero-shot", "in-context", "in-context-named")
WALK, EDGE_LIST = "walk", "edge-list"
_ANY_MODEL = (*MODELS, *ROLLOUT_TASKS, EDGE_LIST)
"""A task on whole sequences has one model, which goes by the task's name."""
_OTHER_NAMES = (
    *("circuits", "moves", "paths", "walks", "world", "next_steps", "walk_diagnosis"),
    *("walk_geometry", "unshown_edges", "lookup_demonstrations"),
)
"""Stored jobs also have files of these names, which are no analysis's."""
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
    return [*_OTHER_NAMES, *(analysis.name for analysis in of_the_job())]


def digest_of(weights: Mapping[str, torch.Tensor]) -> str:
    """The SHA-256 of some tensors, on whichever device they are."""
    digest = hashlib.sha256()
    for _, weight in sorted(weights.items()):
        digest.update(weight.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def analyse(
    folder: Path,
    model: str,
    subject: Subject,
    analyses: Sequence[Analysis],
    *,
    weights: str,
    seed: int,
) -> None:
    """Run each analysis that has no result yet for these ``weights`` and its present method."""
    for analysis in counted([each for each in analyses if each.takes(subject)], "analysis"):
        path, key = _path(folder, model, analysis.name), (weights, analysis.method)
        if not path.exists() or _read(path)[1] != key:
            tables = analysis.analyse(subject, seed=seed)
            rows = {name: to_rows(table) for name, table in tables.items()}
            body = {"model": model, "weights": weights, "method": analysis.method, "tables": rows}
            write_versioned(path, "results", RESULTS_VERSION, body)
    for name in _OTHER_NAMES:
        _path(folder, model, name).unlink(missing_ok=True)


def _read(path: Path) -> tuple[Tables, tuple[str | None, int]]:
    """An analysis's tables; and the hash of the weights, and the method, that gave them."""
    body = read_versioned(path, "results", RESULTS_VERSION)
    with as_damage(str(path), "Delete it, and run again with --resume."):
        tables = {name: from_rows(stored) for name, stored in body["tables"].items()}
        return tables, (body.get("weights"), body.get("method", 1))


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
            tables, (weights, _) = _read(path)
            described.add(weights)
            results.setdefault(model, {}).update(tables)
        if len(described) > 1:
            raise UserError(
                f"The results of {model} in {folder} describe different weights. "
                "Run again with --resume."
            )
    return results


@checked
def load_results(folder: str | PathLike[str]) -> dict[str, pd.DataFrame]:
    """Read the tables that a job stored, exactly as they were computed.

    Args:
        folder: The ``out`` of ``run`` or of ``run_pretrained``.

    Returns:
        The tables by name, of the analyses that have finished. In each, the column ``checkpoint``
        names the model.
    """
    folder = input_folder(folder)
    if results := read_results(folder):
        return stacked(results)
    if seeds := sorted(folder.glob("seed-*/results")):
        raise UserError(f"{folder} holds a job for each seed. Open one, such as {seeds[0].parent}.")
    raise UserError(f"{folder} holds no results of the main job.")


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

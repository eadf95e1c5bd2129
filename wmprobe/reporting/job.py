"""The main job: train three models on one graph, analyse each, and write one report."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib.externals.loky import BrokenProcessPool

from wmprobe.activity import OnStep, progress_bars
from wmprobe.errors import UserError, require_positive
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models import store
from wmprobe.models.config import Config, sectioned, seeds_in
from wmprobe.models.devices import choose_device
from wmprobe.models.loading import load
from wmprobe.reporting import stored
from wmprobe.reporting.news import News
from wmprobe.reporting.page import findings
from wmprobe.reporting.stored import MODELS
from wmprobe.reporting.writing import write_up
from wmprobe.settings import merged
from wmprobe.storage import (
    OwnFiles,
    as_damage,
    csv_text,
    is_occupied,
    own_folder,
    read_versioned,
    write_versioned,
)
from wmprobe.tasks.config import TaskName
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.task_data import TaskData
from wmprobe.training.loop import fit, resumed_plan
from wmprobe.training.recipes import chosen_settings, data_choices, plan
from wmprobe.training.rollout_recipes import plan_rollouts, with_task_of
from wmprobe.workers import process_pool, usable_cores

DEFAULT_GRAPH = "les-miserables"
_JOB_FILE, _JOB_VERSION = "job.json", 1
_REPORT = "report.html"
_EXPORTS = (
    *("losses", "reconstruction", "overall", "edges", "probes", "probes_skipped", "diagnosis"),
    *("patching", "patching_heads", "patching_edges", "knockout", "circuit", "ablation"),
    *("head_scores", "circuit_notes", "coherence", "readouts", "readout_edges", "readouts_skipped"),
    *("answers", "lookahead", "beyond_table", "beyond_table_skipped"),
    *("table_walker", "table_walker_skipped"),
    *("edge_place", "connections", "circuit_nodes", "circuit_links", "connection_notes"),
)
"""The tables whose CSV files are looked for before training. Any other is checked when written."""

Plans = Mapping[str, tuple[Config, TaskData]]


@dataclass(frozen=True)
class JobResult:
    """The report's path, its findings in sentences, and its tables, by name. ``answers`` is the
    table that it opens on."""

    report: Path
    summary: list[str]
    tables: dict[str, pd.DataFrame]


def run(
    graph: Any = None,
    *,
    out: str | PathLike[str],
    nodes: int | None = None,
    seed: int | None = None,
    steps: int | None = None,
    config: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = True,
    task: TaskName | None = None,
    **reading: Any,
) -> JobResult:
    """The main job: train three models on one graph, analyse each, and write one report.

    The models are a zero-shot one, an in-context one with renamed nodes, and one with names kept.

    Args:
        graph: Whatever ``read_graph`` takes. By default ``les-miserables``.
        out: The folder for ``report.html``, each table as CSV, and the three checkpoints.
        nodes: Work on a connected sample of this many nodes.
        seed: For the sample, the split, the training and the analyses.
        steps: Of the optimiser, for all three models. By default each recipe's.
        config: As in ``train``, for all three models. A section named after one applies to that
            one.
        resume: Keep every finished analysis in ``out``.
        overwrite: Replace an earlier job in ``out``.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.
        workers: How many models train side by side. With one, everything runs in this process.
        progress: Show progress on stderr.
        task: ``exact`` by default. ``walk`` and ``moves`` train one model, on whole sequences.
        **reading: The options of ``read_graph``.

    Returns:
        The ``report``'s path, the ``summary`` that it opens on, and the ``tables`` by name.
    """
    if resume and overwrite:
        raise UserError("Choose either to resume or to overwrite.")
    require_positive(workers=1 if workers is None else workers)
    where = choose_device(device)
    began = _began(Path(out)) if resume else {}
    chosen = merged(chosen_settings(config), {} if task is None else {"data": {"task": task}})
    chosen = with_task_of(graph, chosen)
    rollout = ROLLOUT_TASKS.get(str(data_choices(chosen).get("task", next(iter(began), None))))
    seeds = seeds_in(chosen if seed is None else {**chosen, "seed": seed})
    source = as_source(
        DEFAULT_GRAPH if graph is None else graph,
        seed=seeds.seed_of("sample"),
        fresh=rollout is not None and rollout.fresh_graphs,
        nodes=nodes,
        **reading,
    )
    given: dict[str, Any] = {"seed": seeds.seed}
    given |= {} if steps is None else {"training": {"steps": steps}}
    if rollout:
        source, given["data"] = rollout.prepared(source), {"task": rollout.name}
        asked = {rollout.name: (rollout.name, merged(chosen, given))}
    else:
        asked = {model: _choices(model, chosen, given) for model in MODELS}
    plans = _plans(source, asked, began, Path(out))
    workers = min(len(plans), workers or (usable_cores() if where.type == "cpu" else 1))
    way_out = ", or pass --resume or --overwrite"
    with own_folder(Path(out), reuse=resume or overwrite, way_out=way_out) as folder:
        own = OwnFiles(folder, unlisted=_exports_of_a_job(folder), inputs=(graph, config))
        _claim(own, plans, overwrite=overwrite)
        totals = {model: recipe.training.steps for model, (recipe, _) in plans.items()}
        # A resumed folder may hold figures that are about to be computed again.
        news = News(folder, plans if progress and not began else ())
        with progress_bars(totals, shown=progress) as bars:
            if workers == 1:
                for model in plans:
                    _one_model(folder, model, *plans[model], str(where), bars[model])
                    news()
            else:
                _in_parallel(folder, plans, str(where), workers, bars, news)
        return _report(own, list(plans))


def _began(folder: Path) -> dict[str, tuple[Config, str]]:
    """The recipe and the graph's hash of each model, if a job began in the folder."""
    if not os.path.exists(folder / _JOB_FILE):  # noqa: PTH110
        return {}
    job = read_versioned(folder / _JOB_FILE, "job", _JOB_VERSION)
    with as_damage(str(folder / _JOB_FILE), "Restore it, or pass --overwrite."):
        models = [name for name in ROLLOUT_TASKS if name in job["configs"]] or MODELS
        return {model: (Config(**job["configs"][model]), job["graph_hash"]) for model in models}


def _plans(
    source: GraphSource,
    asked: Mapping[str, tuple[str, dict[str, Any]]],
    began: Mapping[str, tuple[Config, str]],
    folder: Path,
) -> Plans:
    """A job that has begun goes on by the recipes that it began with."""
    if not began:
        return {
            model: plan_rollouts(source, own) if mode in ROLLOUT_TASKS else plan(source, mode, own)
            for model, (mode, own) in asked.items()
        }
    if began.keys() != asked.keys():
        task = next(iter(began.values()))[0].data.task
        raise UserError(f"Cannot resume {folder}: it was started with the task {task}.")
    return {model: resumed_plan(*began[model], source, *asked[model], folder) for model in asked}


def _choices(
    model: str, chosen: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """One model's mode, and what the user set for it."""
    shared = {key: value for key, value in chosen.items() if key not in MODELS}
    own = chosen.get(model, {})
    if not isinstance(own, Mapping):
        raise UserError(f"The config's {model} section must hold keys and values.")
    if "names" in {**data_choices(shared), **data_choices(sectioned(own))}:
        raise UserError("The main job trains with names both kept and renamed: leave names out.")
    if model == "zero-shot":
        shared = merged(shared, {"data": {"context": "none"}})
    names = {"data": {"names": "renamed" if model == "in-context" else "kept"}}
    choices = merged(merged(shared, sectioned(own)), {**given, **names})
    return "zero-shot" if model == "zero-shot" else "in-context", choices


def _exports_of_a_job(folder: Path) -> Iterator[str]:
    """In a job's folder that has no ledger, the files that begin as the job's own do."""
    marks = {f"{name}.csv": rb"checkpoint," for name in _EXPORTS}
    marks[_REPORT] = rb"(?s).*<title>Did a transformer learn "
    for name, mark in marks.items() if (folder / _JOB_FILE).exists() else ():
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                yield from [name] * bool(re.match(mark, file.read(4096)))


def _claim(own: OwnFiles, plans: Plans, *, overwrite: bool) -> None:
    """Make sure, before anything is removed or trained, that no file is in the way."""
    folder, results = own.folder, stored.result_names()
    if not overwrite and not (folder / _JOB_FILE).exists() and is_occupied(folder):
        raise UserError(f"Cannot resume {folder}: it has no {_JOB_FILE}, so no job began there.")
    own.require_room([_JOB_FILE, _REPORT, *results, *(f"{name}.csv" for name in _EXPORTS)])
    if overwrite:
        for model, (recipe, _) in plans.items():
            store.require_room(folder / model, recipe)
        own.remove([*own.listed(), *results])
        for model in plans:
            with own_folder(folder / model, reuse=True) as checkpoint:
                store.clear(checkpoint, finished_too=True)
    body = {
        "graph_hash": next(iter(plans.values()))[1].source.fingerprint,
        "configs": {model: recipe.model_dump() for model, (recipe, _) in plans.items()},
    }
    write_versioned(folder / _JOB_FILE, "job", _JOB_VERSION, body)


def _one_model(
    folder: Path, model: str, config: Config, task_data: TaskData, device: str, on_step: OnStep
) -> None:
    ckpt = fit(config, task_data, folder / model, resume=True, device=device, on_step=on_step)
    stored.analyse(folder, model, ckpt)


@dataclass(frozen=True)
class _Gauge:
    """A worker's progress, in a small file that its parent watches."""

    path: Path

    def __call__(self, done: int, loss: float) -> None:
        np.memmap(self.path, dtype=float, mode="r+")[:] = done, loss


def _in_parallel(
    folder: Path, plans: Plans, device: str, workers: int, bars: Mapping[str, OnStep], news: News
) -> None:
    """A small model gains little from a second thread, so each gets a process instead."""
    with tempfile.TemporaryDirectory() as scratch, process_pool(workers) as submit:
        gauges = {model: _Gauge(Path(scratch, model)) for model in MODELS}
        for gauge in gauges.values():
            np.zeros(2).tofile(gauge.path)
        try:
            pending = {
                submit(_one_model, folder.resolve(), model, *plans[model], device, gauges[model])
                for model in MODELS
            }
            while pending:
                done, pending = wait(pending, timeout=0.3, return_when=FIRST_EXCEPTION)
                for model, gauge in gauges.items():
                    step, loss = np.fromfile(gauge.path)
                    if step:
                        bars[model](int(step), loss)
                for future in done:
                    future.result()
                news()
        except BrokenProcessPool as error:
            raise UserError(
                "A worker process died, perhaps for lack of memory. What was saved is intact: "
                "go on with --resume --workers 1."
            ) from error


def _report(own: OwnFiles, models: list[str]) -> JobResult:
    folder = own.folder
    results, declared = stored.read_results(folder), list(stored.of_the_job())
    found = [findings(model, load(folder / model), results[model], declared) for model in models]
    title = f"Did a transformer learn {found[0].subject.source.name}?"
    written = write_up(found, declared, title=title)
    tables = stored.stacked(results) | (
        {} if written.answers.empty else {"answers": written.answers}
    )
    files = {f"{name}.csv": csv_text(table) for name, table in tables.items()} | {
        _REPORT: written.html
    }
    own.write(files)
    own.remove(own.listed(but=files))
    return JobResult(folder / _REPORT, written.summary, tables)

"""The main job: train three models on one graph, analyse each, and write one report."""

import tempfile
from collections.abc import Mapping
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from joblib.externals.loky import BrokenProcessPool

from wmprobe.activity import OnStep, progress_bars
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.graphs.source import as_source
from wmprobe.models import store
from wmprobe.models.config import Config, sectioned, seeds_in
from wmprobe.models.devices import choose_device
from wmprobe.models.loading import load
from wmprobe.reporting import stored
from wmprobe.reporting.driver import REPORT, JobResult, report_on
from wmprobe.reporting.news import News
from wmprobe.reporting.stored import MODELS
from wmprobe.settings import merged
from wmprobe.storage import OutputFolder, OwnFiles, as_damage, read_versioned, write_versioned
from wmprobe.storage.kinds import JOB_TABLES
from wmprobe.tasks.config import TaskName
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.task_data import TaskData
from wmprobe.training.loop import fit, resumed_plan
from wmprobe.training.recipes import chosen_settings, data_choices, plan
from wmprobe.training.rollout_recipes import plan_rollouts, with_task_of
from wmprobe.workers import process_pool, usable_cores

DEFAULT_GRAPH = "les-miserables"
JOB_FILE, _JOB_VERSION = "job.json", 1

Plans = Mapping[str, tuple[Config, TaskData]]


@checked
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
    output = OutputFolder(out, "job", resume=resume, overwrite=overwrite, inputs=(graph, config))
    job = Job(
        graph,
        nodes=nodes,
        seed=seed,
        steps=steps,
        config=config,
        device=device,
        workers=workers,
        progress=progress,
        task=task,
        **reading,
    )
    return job.run(output)


class Job:
    """The main job as it was asked for, with the arguments of :func:`run`."""

    def __init__(
        self,
        graph: Any,
        *,
        seed: int | None,
        config: Any,
        steps: int | None = None,
        device: str = "auto",
        workers: int | None = None,
        progress: bool = True,
        task: TaskName | None = None,
        **reading: Any,
    ) -> None:
        require_positive(workers=1 if workers is None else workers)
        self._graph, self._reading = DEFAULT_GRAPH if graph is None else graph, reading
        self._device, self._progress = choose_device(device), progress
        # Three processes on two cores keep both busy to the end, and two would not.
        side_by_side = self._device.type == "cpu" and usable_cores() > 1
        self._workers = workers or (len(MODELS) if side_by_side else 1)
        chosen = merged(chosen_settings(config), {} if task is None else {"data": {"task": task}})
        self._chosen = with_task_of(graph, chosen)
        self._seeds = seeds_in(self._chosen | ({} if seed is None else {"seed": seed}))
        self._given: dict[str, Any] = {"seed": self._seeds.seed}
        self._given |= {} if steps is None else {"training": {"steps": steps}}

    def plans(self, folder: Path | None = None) -> Plans:
        """Each model's recipe and task. A job that has begun in ``folder`` keeps its recipes."""
        began = _began(folder) if folder else {}
        task = data_choices(self._chosen).get("task", next(iter(began), None))
        rollout = ROLLOUT_TASKS.get(str(task))
        source = as_source(
            self._graph,
            seed=self._seeds.seed_of("sample"),
            fresh=rollout is not None and rollout.fresh_graphs,
            **self._reading,
        )
        if rollout:
            source, given = rollout.prepared(source), self._given | {"data": {"task": task}}
            asked = {rollout.name: (rollout.name, merged(self._chosen, given))}
        else:
            asked = {model: _choices(model, self._chosen, self._given) for model in MODELS}
        if folder is None:
            return {
                model: plan_rollouts(source, own) if rollout else plan(source, mode, own)
                for model, (mode, own) in asked.items()
            }
        if began.keys() != asked.keys():
            task = next(iter(began.values()))[0].data.task
            raise UserError(f"Cannot resume {folder}: it was started with the task {task}.")
        return {name: resumed_plan(*began[name], source, *asked[name], folder) for name in asked}

    def run(self, output: OutputFolder) -> JobResult:
        """Train, analyse and report, once all input has been checked."""
        begun = output.begun(self.plans)
        plans, device = begun or self.plans(), str(self._device)
        source = next(iter(plans.values()))[1].source
        output.require_room(parts=plans)
        require_room(OwnFiles(output.path, inputs=output.inputs), plans)
        with output.held(self.plans) as own:
            folder = own.folder
            configs = {model: recipe.model_dump() for model, (recipe, _) in plans.items()}
            record = {"graph_hash": source.fingerprint, "configs": configs}
            write_versioned(folder / JOB_FILE, "job", _JOB_VERSION, record)
            totals = {model: recipe.training.steps for model, (recipe, _) in plans.items()}
            # A resumed folder may hold figures that are about to be computed again.
            news = News(folder, plans if self._progress and not begun else ())
            with progress_bars(totals, shown=self._progress) as bars:
                if (workers := min(len(plans), self._workers)) > 1:
                    _in_parallel(folder, plans, device, workers, bars, news)
                else:
                    for model in plans:
                        _one_model(folder, model, *plans[model], device, bars[model])
                        news()
            subjects = {model: (load(folder / model), stored.of_the_job()) for model in plans}
            return report_on(output, own, subjects, f"Did a transformer learn {source.name}?")


def require_room(own: OwnFiles, plans: Plans) -> None:
    """Refuse, before anything is trained, a file that is in the way of a job in this folder."""
    tables = (f"{name}.csv" for name in JOB_TABLES)
    own.require_room([JOB_FILE, REPORT, *stored.result_names(), *tables])
    for model, (recipe, _) in plans.items():
        store.require_room(own.folder / model, recipe)


def _began(folder: Path) -> dict[str, tuple[Config, str]]:
    """The recipe and the graph's hash of each model of the job that began in a folder."""
    job = read_versioned(folder / JOB_FILE, "job", _JOB_VERSION)
    with as_damage(str(folder / JOB_FILE), "Restore it, or pass --overwrite."):
        models = [name for name in ROLLOUT_TASKS if name in job["configs"]] or MODELS
        return {model: (Config(**job["configs"][model]), job["graph_hash"]) for model in models}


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


def _one_model(
    folder: Path, model: str, config: Config, task_data: TaskData, device: str, on_step: OnStep
) -> None:
    ckpt = fit(config, task_data, folder / model, resume=True, device=device, on_step=on_step)
    weights = stored.digest_of(ckpt.weights)
    stored.analyse(folder, model, ckpt, stored.of_the_job(), weights=weights, seed=config.seed)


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

"""The training loop."""

import dataclasses
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from wmprobe.activity import OnStep, progress_bars
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models import store
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.models.config import Config, sectioned, seeds_in
from wmprobe.models.devices import choose_device
from wmprobe.models.fused import Fused
from wmprobe.models.store import State
from wmprobe.models.weights import Weights
from wmprobe.settings import Settings, merged
from wmprobe.storage import OutputFolder
from wmprobe.tasks.config import TaskName
from wmprobe.tasks.curriculum import Curriculum
from wmprobe.tasks.exposure import Exposure
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.stream import RolloutStream, rollout_world, validation_batches
from wmprobe.tasks.stream import Stream, held_out_batches
from wmprobe.tasks.task_data import TaskData, build_task_data
from wmprobe.tasks.topology import Topology
from wmprobe.training.learner import Learner
from wmprobe.training.losses import forward_pass
from wmprobe.training.recipes import MODES, chosen_settings, data_choices, plan, require_no_hints
from wmprobe.training.rollout_recipes import plan_rollouts, with_task_of

_STEPS_A_CHECK = 20
_DIVERGED_AT = 10
"""Times the loss of a uniform guess."""


@checked
def train(
    graph: Any,
    *,
    task: TaskName | None = None,
    mode: Literal["zero-shot", "in-context", "in-context-named"] | None = None,
    out: str | PathLike[str] | None = None,
    nodes: int | None = None,
    names: Literal["kept", "renamed"] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    config: Any = None,
    preset: Literal["default", "paper-toy", "paper-real"] | None = None,
    snapshots: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    progress: bool = True,
    **reading: Any,
) -> Checkpoint:
    """Train a small GPT on a graph.

    The zero-shot and in-context models follow "Do LLMs Learn Graph Representations Without
    Context?". Every argument wins over ``config``.

    Args:
        graph: Anything that ``read_graph`` takes, a list of networkx graphs, or a generator.
        task: ``exact`` by default. ``walk`` and ``moves`` train on whole sequences, and have no
            mode.
        mode: Whether the model sees edges before the query. ``in-context-named`` is ``in-context``
            with ``names="kept"``. By default it is zero-shot, unless the config has a context.
        out: The folder to save it in. Without one, nothing is written.
        nodes: Train on a connected sample of this many nodes.
        names: Whether nodes keep their names, or get new ones in each example.
        steps: Of the optimiser. By default the recipe's.
        seed: For the sample, the split, the initial weights and the batches, unless the config
            gives one of them a seed of its own.
        config: A preset's name, a file, a mapping or a config object.
        preset: A named recipe to start from.
        snapshots: How many earlier sets of weights to keep, for ``emergence``.
        resume: Go on from the last state saved in ``out``, and reach the weights of an unbroken
            run.
        overwrite: Replace a checkpoint in ``out``.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.
        progress: Show progress on stderr.
        **reading: The options of ``read_graph``.

    Returns:
        The trained model with its task.
    """
    output = _output(out, resume=resume, overwrite=overwrite, inputs=(graph, config))
    if mode is not None:
        require_choice("mode", mode, (*MODES, "in-context-named"))
    if mode == "in-context-named":
        if names not in (None, "kept"):
            raise UserError(f"The mode in-context-named keeps its names: they cannot be {names!r}.")
        mode, names = "in-context", "kept"
    given = {
        "names": names,
        "steps": steps,
        "seed": seed,
        "preset": preset,
        "snapshots": snapshots,
        "task": task,
    }
    chosen = merged(
        chosen_settings(config), sectioned({k: v for k, v in given.items() if v is not None})
    )
    chosen = with_task_of(graph, chosen)
    rollout = ROLLOUT_TASKS.get(str(data_choices(chosen).get("task")))
    if rollout and mode is not None:
        raise UserError(
            f"The task {rollout.name} has no modes: the sequence so far is its context."
        )
    if mode is None:
        mode = (
            "zero-shot" if data_choices(chosen).get("context", "none") == "none" else "in-context"
        )
    kind, seeds = rollout.name if rollout else mode, seeds_in(chosen)
    fresh = rollout.fresh_graphs if rollout else mode == "in-context"
    source = as_source(graph, seed=seeds.seed_of("sample"), fresh=fresh, nodes=nodes, **reading)
    source = rollout.prepared(source) if rollout else source
    stated = chosen | {"seed": seeds.seed}
    begun = output and output.begun(
        lambda folder: resumed_plan(*store.read_plan(folder), source, kind, stated, folder)
    )
    recipe, task_data = begun or _planned(source, kind, chosen)
    with progress_bars({kind: recipe.training.steps}, shown=progress) as bars:
        return _fit(recipe, task_data, output, device, bars[kind])


def _output(out: object, **options: Any) -> OutputFolder | None:
    if out is None and options["resume"]:
        raise UserError("There is nothing to resume without an output folder.")
    return None if out is None else OutputFolder(out, "checkpoint", **options)


def _planned(source: GraphSource, mode: str, chosen: Mapping[str, Any]) -> tuple[Config, TaskData]:
    """A task on whole sequences stands for its own mode."""
    if data_choices(chosen).get("task") == mode:
        return plan_rollouts(source, chosen)
    return plan(source, mode, chosen)


def fit(
    config: Config,
    task_data: TaskData,
    out: str | PathLike[str] | None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    on_step: OnStep | None = None,
) -> Checkpoint:
    """Train by a finished plan. Only one run at a time can hold ``out``."""
    return _fit(
        config, task_data, _output(out, resume=resume, overwrite=overwrite), device, on_step
    )


def _fit(
    config: Config,
    task_data: TaskData,
    output: OutputFolder | None,
    device: str,
    on_step: OnStep | None,
) -> Checkpoint:
    where = choose_device(device)
    if output is None:
        state = _Run(_start(config, task_data), where).finish(None, on_step)
        return Checkpoint(state, device=str(where))

    def same_plan(folder: Path) -> None:
        require_same_plan(*store.read_plan(folder), config, task_data, folder)

    with output.held(same_plan) as own:
        if begun := (own.folder / store.MANIFEST).exists():
            state = store.read_state(own.folder)
            if not task_data.source.has_graph:
                # The folder has only a record of a world, and fresh games need its rules.
                state = dataclasses.replace(state, task_data=task_data)
        else:
            store.require_unbegun(own.folder, config)
            store.require_room(output.path, config)
            state = _start(config, task_data)
        if not (state.finished and begun):
            state = _Run(_resumable(state, own.folder), where).finish(own.folder, on_step)
        elif on_step:
            on_step(state.step, math.nan)
    return Checkpoint(state, device=str(where), folder=output.path)


def _resumable(state: State, folder: Path) -> State:
    require_no_hints(state.config)
    if not state.resume:
        raise UserError(
            f"Cannot resume {folder}: it is a snapshot of step {state.step}, which has no "
            "optimiser. Resume the run that it came from, or pass --overwrite."
        )
    return state


def _start(config: Config, task_data: TaskData) -> State:
    learner = Learner(config, task_data.vocabulary, torch.device("cpu"))
    before_graph: Weights = {}
    if not config.training.from_scratch:
        learner.load_reader("trained")
        before_graph = learner.weights()
        learner.load_reader("initial")
    weights, resume = learner.weights(), learner.state() | {"tally": torch.zeros(2)}
    tables = {name: task_data.held_out(name) for name in ("validation", "test")}
    tables |= _exposure(task_data).tables()
    return State(config, task_data, 0, weights, tables, [], {0: weights}, resume, before_graph)


def _exposure(task_data: TaskData, stored: dict[str, np.ndarray] | None = None) -> Exposure:
    """A world has no edges to show, so its record stays empty."""
    if task_data.source.has_graph:
        return Exposure(task_data.topology, stored)
    return Exposure(Topology(np.zeros((1, 2), np.int64), width=1, graphs=1, horizon=1))


def resumed_plan(
    earlier: Config,
    graph_hash: str,
    source: GraphSource,
    mode: str,
    chosen: Mapping[str, Any],
    folder: Path,
) -> tuple[Config, TaskData]:
    """The stored recipe, whatever the defaults have become, unless a choice contradicts it."""
    _require_same_graph(graph_hash, source, folder)
    build = build_task_data if earlier.data.asks_paths else rollout_world
    task_data = build(source, earlier.data, seed=earlier.seed_of("split"))
    same_mode = earlier.data.in_context == (mode == "in-context")
    stated = earlier.updated(chosen) if same_mode and "preset" not in chosen else None
    if stated != earlier and (planned := _planned(source, mode, chosen)[0]) != earlier:
        require_same_plan(earlier, graph_hash, stated or planned, task_data, folder)
    return earlier, task_data


def _require_same_graph(graph_hash: str, source: GraphSource, folder: Path) -> None:
    if graph_hash != source.fingerprint:
        raise UserError(f"Cannot resume {folder}: it was started on another graph, sample or seed.")


def require_same_plan(
    earlier: Config, graph_hash: str, config: Config, task_data: TaskData, folder: Path
) -> None:
    """Refuse to resume with another graph or recipe."""
    _require_same_graph(graph_hash, task_data.source, folder)
    before, now = _flat(earlier), _flat(config)
    if changes := [
        f"{k} was {v!r} and is now {now[k]!r}" for k, v in before.items() if v != now[k]
    ]:
        raise UserError(f"Cannot resume {folder}: {'; '.join(changes)}.")


def _flat(config: Config) -> dict[str, Any]:
    top = {key: value for key, value in config if not isinstance(value, Settings)}
    return top | dict(config.model) | dict(config.data) | dict(config.training)


class _Run:
    """A state made live on a device."""

    def __init__(self, state: State, device: torch.device) -> None:
        self.state, self.config, self.device = state, state.config, device
        self.plan = state.config.training
        self.losses, self.snapshots = list(state.losses), dict(state.snapshots)
        self.before_graph = state.before_graph
        self.learner = Learner(state.config, state.task_data.vocabulary, device)
        self.learner.restore(state.weights, state.resume)
        self.tally = state.resume["tally"].to(device, copy=True)
        """The sum and the count of the training losses since the last record."""
        self.exposure = _exposure(state.task_data, state.tables)
        first, seed = self.plan.curriculum_steps, state.config.seed
        self.curriculum = Curriculum(
            state.config.data,
            state.task_data.vocabulary,
            steps=first,
            batch_size=self.plan.batch_size,
            seed=seed,
            gates=state.tables.get("gates"),
        )
        # The task's seed is the split's, and the batches follow the run's.
        task_data = (
            state.task_data
            if state.task_data.seed == seed
            else dataclasses.replace(state.task_data, seed=seed)
        )
        self.stream: Stream | RolloutStream
        if self.config.data.asks_paths:
            self.stream = Stream(
                task_data,
                batch_size=self.plan.batch_size,
                growth_steps=round(self.plan.context_growth * (self.plan.steps - first)),
            )
            self.validation = held_out_batches(state.task_data, state.tables["validation"])
        else:
            self.stream = RolloutStream(task_data, batch_size=self.plan.batch_size)
            self.validation = validation_batches(state.task_data)
        self.files: Mapping[str, Any] = {}

    def finish(self, folder: Path | None, on_step: OnStep | None) -> State:
        plan = self.plan
        records = set(np.linspace(0, plan.steps, plan.evaluations + 1).round().tolist())
        keeps = set(
            np.geomspace(max(1, plan.steps // 100), max(1, plan.steps), plan.snapshots + 1)
            .round()[:-1]
            .tolist()
        )
        self.save(self.state.step, folder)
        for done in range(self.state.step + 1, plan.steps + 1):
            loss = self.step(done - 1)
            due = done in records or done % plan.save_every == 0
            if due or done % _STEPS_A_CHECK == 0:
                # The one place where the host waits for the device.
                self.require_sane(loss.item(), done, folder)
                if on_step:
                    on_step(done, loss.item())
            if done in keeps and done < plan.steps:
                self.snapshots[done] = self.weights()
            if done == plan.curriculum_steps < plan.steps:
                self.before_graph = self.weights()
            if due:
                validation = self.validate()
                self.require_sane(validation, done, folder)
                if done in records:
                    train = (self.tally[0] / self.tally[1]).item()
                    self.losses.append({"step": done, "train": train, "validation": validation})
                    self.tally.zero_()
                if done % plan.save_every == 0 or done == plan.steps:
                    self.save(done, folder)
        return self.state

    def step(self, step: int) -> Tensor:
        if step < self.plan.curriculum_steps:
            batch, shown = self.curriculum.batch(step, self.learner), None
        else:
            batch, shown = self.stream.batch(step - self.plan.curriculum_steps)
        if shown is not None:
            self.exposure.add(shown)
        loss = self.learner.step(batch, step)
        self.tally[0] += loss
        self.tally[1] += 1
        return loss

    @torch.no_grad()
    def validate(self) -> float:
        fused = Fused(self.learner.weights(), self.config.model)
        counts = [int((batch.targets >= 0).sum()) for batch in self.validation]
        losses = [forward_pass(fused, batch).loss.item() for batch in self.validation]
        return float(np.average(losses, weights=counts))

    def require_sane(self, loss: float, step: int, folder: Path | None) -> None:
        if not loss < _DIVERGED_AT * math.log(self.config.model.d_vocab or 2):
            kept = f" The state of step {self.state.step} is kept in {folder}." if folder else ""
            raise UserError(
                f"The loss diverged ({loss:.3g} at step {step}).{kept} Lower the learning rates."
            )

    def weights(self) -> Weights:
        return {name: weight.cpu() for name, weight in self.learner.weights().items()}

    def save(self, step: int, folder: Path | None) -> None:
        resume = self.learner.state() | {"tally": self.tally}
        gates = {"gates": self.curriculum.gates} if self.plan.curriculum else {}
        self.state = dataclasses.replace(
            self.state,
            step=step,
            weights=self.weights(),
            tables=self.state.tables | self.exposure.tables() | gates,
            losses=list(self.losses),
            snapshots=dict(self.snapshots),
            before_graph=self.before_graph,
            resume=resume if step < self.plan.steps else {},
        )
        if folder:
            self.files = store.write_state(folder, self.state, kept=self.files)

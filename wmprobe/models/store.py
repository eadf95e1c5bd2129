"""The checkpoint folder: JSON and safetensors, never pickle.

``checkpoint.json`` names every other file with its SHA-256 and is replaced last, so the folder
holds one whole state at any moment.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource
from wmprobe.models.config import Config
from wmprobe.models.weights import Weights, check_weights
from wmprobe.storage import OwnFiles, as_damage, input_folder, read_versioned, write_versioned
from wmprobe.tasks.splits import Split
from wmprobe.tasks.task_data import TaskData, vocabulary_of
from wmprobe.text import parse_json

FORMAT_VERSION = 2
MANIFEST = "checkpoint.json"
_OUR_FILES = re.compile(
    r"(weights|queries|resume|snapshot|before-graph)(?:-(\d+))?\.safetensors|graph-source\.json"
)
_SEALED = ("config", "step", "split", "names", "losses")
_WAY_OUT = "Restore it from a copy, or train again."
_LIBRARIES = ("torch", "transformer-lens", "numpy", "networkx")


@dataclass(frozen=True, eq=False)
class State:
    """All that a checkpoint holds."""

    config: Config
    task_data: TaskData
    step: int
    weights: Weights
    tables: dict[str, np.ndarray]
    """The held-out queries, and what training showed the model."""
    losses: list[dict[str, float]]
    snapshots: dict[int, Weights]
    """Earlier weights by step. Step 0 is always there: it is the untrained control."""
    resume: Weights = field(default_factory=dict)
    """The optimiser, until training has finished."""
    before_graph: Weights = field(default_factory=dict)
    """Where it first learnt from made-up contexts: the weights with which it met its graph."""

    @property
    def finished(self) -> bool:
        return self.step >= self.config.training.steps


def write_state(folder: Path, state: State, *, kept: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Save into a folder that the caller owns. Returns the list of files; passed back as ``kept``,
    it spares rewriting those that never change."""
    suffix = "" if state.finished else f"-{state.step}"
    source, own = state.task_data.source, OwnFiles(folder)
    tables = {name: np.ascontiguousarray(table) for name, table in state.tables.items()}
    new = {
        "weights": (f"weights{suffix}.safetensors", _serialised(state.weights)),
        "queries": (f"queries{suffix}.safetensors", safetensors.numpy.save(tables)),
    }
    if "graph" not in kept:
        new["graph"] = "graph-source.json", json.dumps(source.to_json()).encode()
    for step, weights in state.snapshots.items():
        if (role := f"snapshot-{step}") not in kept:
            new[role] = f"{role}.safetensors", _serialised(weights)
    if state.before_graph and "before-graph" not in kept:
        new["before-graph"] = "before-graph.safetensors", _serialised(state.before_graph)
    if state.resume:
        new["resume"] = f"resume{suffix}.safetensors", _serialised(state.resume)
    own.require_room([MANIFEST])
    digests = own.write(dict(new.values()))
    files = {role: entry for role, entry in kept.items() if role != "resume"}
    files |= {role: {"name": name, "sha256": digests[name]} for role, (name, _) in new.items()}
    body = {
        "config": state.config.model_dump(),
        "step": state.step,
        "split": asdict(state.task_data.split),
        "names": state.task_data.vocabulary.names,
        "graph_hash": source.fingerprint,
        "versions": {name: version(name) for name in _LIBRARIES},
        "files": files,
        "losses": state.losses,
    }
    write_versioned(folder / MANIFEST, "checkpoint", FORMAT_VERSION, body | {"sha256": _seal(body)})
    own.remove(own.listed(but={entry["name"] for entry in files.values()}))
    return files


def _seal(body: Mapping[str, Any]) -> str:
    """A hash of the manifest's own entries, however the JSON is laid out."""
    text = json.dumps([body[key] for key in _SEALED], sort_keys=True)
    entries = json.loads(text, parse_int=float)
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


def _serialised(weights: Weights) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in weights.items()})


def read_state(folder: Path) -> State:
    """The last saved state, even while a run saves the next one over it."""
    body = _manifest(folder)
    while True:
        try:
            return _state(folder, body)
        except UserError:
            if (later := _manifest(folder)).get("files") == body.get("files"):
                raise
            body = later


def read_plan(folder: Path) -> tuple[Config, str]:
    """The recipe that a checkpoint was begun with, and the hash of its graph."""
    body = _manifest(folder)
    with as_damage(f"The checkpoint {folder}", _WAY_OUT):
        return Config(**body["config"]), body["graph_hash"]


def _manifest(folder: Path) -> dict[str, Any]:
    input_folder(folder)
    if not os.path.isfile(folder / MANIFEST):  # noqa: PTH113 (pathlib raises on a long name)
        if not os.path.isdir(folder):  # noqa: PTH112
            raise UserError(f"{folder} is not a checkpoint: there is no such folder.")
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{MANIFEST}"))
        advice = f" Did you mean one of {', '.join(inner)}?" if inner else ""
        raise UserError(f"{folder} is not a checkpoint: it has no {MANIFEST}.{advice}")
    return read_versioned(folder / MANIFEST, "checkpoint", FORMAT_VERSION)


def _state(folder: Path, body: Mapping[str, Any]) -> State:
    with as_damage(f"The checkpoint {folder}", _WAY_OUT):
        content = {role: _verified(folder, entry) for role, entry in body["files"].items()}
        config = Config(**body["config"])
        source = GraphSource.from_json(parse_json(content.pop("graph"), where="its graph"))
        vocabulary = vocabulary_of(config.data, body["names"])
        task_data = TaskData(
            source, config.data, Split(**body["split"]), config.seed_of("split"), vocabulary
        )
        try:
            tables = safetensors.numpy.load(content.pop("queries"))
            tensors = {role: safetensors.torch.load(data) for role, data in content.items()}
        except SafetensorError as error:
            raise UserError(f"its tensors cannot be read ({error}).") from error
        weights, resume = tensors.pop("weights"), tensors.pop("resume", {})
        before = tensors.pop("before-graph", {})
        snapshots = {int(role.partition("-")[2]): held for role, held in tensors.items()}
        for held in (weights, snapshots[0], before or weights):
            check_weights(held, config.model)
        if len(task_data.vocabulary) != config.model.d_vocab:
            raise UserError("the graph and the model disagree on the vocabulary.")
        if body.get("sha256", _seal(body)) != _seal(body):
            raise UserError(f"{MANIFEST} was edited after it was saved.")
        losses = [{key: row[key] + 0 for key in row} for row in body["losses"]]
        return State(
            config, task_data, int(body["step"]), weights, tables, losses, snapshots, resume, before
        )


def _verified(folder: Path, entry: Mapping[str, str]) -> bytes:
    name = entry["name"]
    if not _OUR_FILES.fullmatch(name) or not (folder / name).is_file():
        raise UserError(f"{name} is missing.")
    content = (folder / name).read_bytes()
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise UserError(f"{name} does not match its checksum.")
    return content


def require_room(folder: Path, config: Config) -> None:
    """Refuse now, if a save of this run would meet a file that is not ours."""
    plan = config.training

    def will_write(name: str) -> bool:
        if not (match := _OUR_FILES.fullmatch(name)):
            return name == MANIFEST
        if match[1] == "before-graph":
            return match[2] is None and bool(plan.curriculum or not plan.from_scratch)
        if match[2] is None:
            return match[1] not in ("resume", "snapshot")
        step = int(match[2])
        if match[1] == "snapshot":
            return step == 0 or (step < plan.steps and plan.snapshots > 0)
        return step < plan.steps and step % plan.save_every == 0

    OwnFiles(folder).require_room(filter(will_write, (path.name for path in folder.glob("*"))))


def require_unbegun(folder: Path, config: Config) -> None:
    """Trained weights with no manifest are a damaged checkpoint, and are not trained over."""
    first_save = "weights-0" if config.training.steps else "weights"
    for path in folder.glob("weights*.safetensors"):
        if path.stem != first_save and OwnFiles(folder).owns(path.name):
            raise UserError(f"Cannot resume {folder}: it has {path.name} but no {MANIFEST}.")

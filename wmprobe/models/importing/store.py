"""An imported model's folder: JSON and safetensors, never pickle or code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource
from wmprobe.models.devices import choose_device
from wmprobe.models.importing.huggingface import BridgedNetwork, HubNetwork
from wmprobe.models.importing.live import VariantNetwork
from wmprobe.models.importing.networks import FusedNetwork, Network
from wmprobe.models.subject import Outputs
from wmprobe.storage import OutputFolder, as_damage, read_versioned, write_versioned
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.example_data import example_data
from wmprobe.tasks.formats.base import PromptFormat
from wmprobe.tasks.formats.template import Template
from wmprobe.tasks.formats.tokenizers import tokenizer_from_json
from wmprobe.tasks.formats.vocabulary import Vocabulary
from wmprobe.tasks.listed_splits import ListedSplit
from wmprobe.tasks.own_examples import OwnExamples
from wmprobe.tasks.splits import Split
from wmprobe.tasks.task_data import TaskData
from wmprobe.text import parse_json

FORMAT_VERSION = 2
MANIFEST = "imported.json"
_GRAPH, _QUERIES, _VOCABULARY = "graph-source.json", "queries.safetensors", "vocabulary.json"
_KINDS: dict[str, Any] = {
    "fused": FusedNetwork,
    "variant": VariantNetwork,
    "transformers": BridgedNetwork,
    "hub": HubNetwork,
}
_LISTED = ("trained", "tested")
_PLAIN = ("name", "step", "outputs", "run", "assumed", "doubts")
_LACKING_IN_FORMAT_1 = {"outputs": "softmax", "start": None}
_UNSEALED = ("format", "version", "wmprobe", "sha256")


class Contents(TypedDict):
    """What a folder holds: the arguments of ``Imported``."""

    network: Network
    format: PromptFormat
    task_data: TaskData
    name: str
    tables: Mapping[str, np.ndarray]
    step: int | None
    outputs: Outputs
    earlier: Mapping[int, Network]
    run: str | None
    assumed: list[str]
    doubts: list[str]


def write_imported(folder: Path, contents: Contents, *, overwrite: bool) -> None:
    """The manifest names every file with its SHA-256, holds its own, and is written last."""
    format, task_data, earlier = contents["format"], contents["task_data"], contents["earlier"]
    if not isinstance(format, Template):
        raise UserError(
            f"A subject with the format {type(format).__name__} cannot be saved, since a "
            "folder holds no code. Pass the subject itself to any analysis, or to wmprobe.report."
        )
    files = {
        _GRAPH: json.dumps(task_data.source.to_json()).encode(),
        _VOCABULARY: json.dumps(format.tokenizer.to_json(), sort_keys=True).encode(),
        _QUERIES: safetensors.numpy.save(_tables(contents)),
    }

    def put(network: Network, name: str) -> dict[str, Any]:
        body, weights = network.stored()
        if weights:
            # Tied weights share their memory, which safetensors refuses.
            apart = {
                key: tensor.detach().cpu().contiguous().clone() for key, tensor in weights.items()
            }
            files[name] = safetensors.torch.save(apart)
        return body | {"weights": name if weights else None}

    body = {
        **{key: contents[key] for key in _PLAIN},  # type: ignore[literal-required]
        "model": put(contents["network"], "weights.safetensors"),
        "earlier": {n: put(own, f"snapshot-{n}.safetensors") for n, own in earlier.items()},
        "template": format.settings(),
        "data": task_data.config.model_dump(),
        "seed": task_data.seed,
        "start": None if task_data.start is None else task_data.source.number[task_data.start],
        "split": {field.name: getattr(task_data.split, field.name) for field in fields(Split)},
    }
    with OutputFolder(folder, "imported", overwrite=overwrite).held() as own:
        body = _sealed(body | {"files": own.write(files)})
        write_versioned(own.folder / MANIFEST, "imported", FORMAT_VERSION, body)


def _sealed(body: Mapping[str, Any]) -> dict[str, Any]:
    """With a hash of its entries, however the JSON is laid out."""
    text = json.dumps({key: value for key, value in body.items() if key not in _UNSEALED})
    plain = json.dumps(json.loads(text, parse_int=float), sort_keys=True)
    return {**body, "sha256": hashlib.sha256(plain.encode()).hexdigest()}


def _tables(contents: Contents) -> dict[str, np.ndarray]:
    tables, task_data = dict(contents["tables"]), contents["task_data"]
    if task_data.examples is not None:
        tables |= task_data.examples.tables(task_data.source)
    if isinstance(split := task_data.split, ListedSplit):
        tables |= {name: getattr(split, name) for name in _LISTED}
    return {name: np.ascontiguousarray(rows, dtype=np.int64) for name, rows in tables.items()}


def _task_data(
    body: Mapping[str, Any], graphs: dict[str, Any], tables: dict[str, np.ndarray]
) -> TaskData:
    """Takes its own tables out of ``tables``."""
    data, seed = DataConfig(**body["data"]), body["seed"]
    source = GraphSource.from_json(graphs)
    if "examples" in tables:
        own = {name: tables.pop(name) for name in ("examples", "listings")}
        return example_data(OwnExamples.from_tables(own, source), source, data, seed)
    listed: dict[str, Any] = {name: tables.pop(name) for name in _LISTED if name in tables}
    split = (ListedSplit if listed else Split)(**body["split"], **listed)
    start = None if body["start"] is None else source.nodes[body["start"]]
    return TaskData(source, data, split, seed, Vocabulary(data.max_length, 0), start=start)


def read_imported(folder: Path, *, device: str) -> Contents:
    body = read_versioned(folder / MANIFEST, "imported", FORMAT_VERSION)
    where = choose_device(device)

    def content(name: str) -> bytes:
        if Path(name).name != name or not (folder / name).is_file():
            raise UserError(f"{name} is missing.")
        data = (folder / name).read_bytes()
        if hashlib.sha256(data).hexdigest() != body["files"][name]:
            raise UserError(f"{name} does not match its checksum.")
        return data

    def opener(stored: Mapping[str, Any]) -> Any:
        weights = safetensors.torch.load(content(stored["weights"])) if stored["weights"] else {}
        if stored["kind"] == "hub":
            # A Hub that cannot be reached is no damage to the folder.
            return lambda: HubNetwork.restored(stored, weights, where)
        network = _KINDS[stored["kind"]].restored(stored, weights, where)
        return lambda: network

    with as_damage(f"The imported model {folder}", "Import it again."):
        # Format 1 has no hash of its own.
        if (body["version"] > 1 or "sha256" in body) and _sealed(body) != body:
            raise UserError(f"{MANIFEST} was edited after it was saved.")
        body = _LACKING_IN_FORMAT_1 | body
        try:
            tables = safetensors.numpy.load(content(_QUERIES))
            model, earlier = opener(body["model"]), body["earlier"]
            earlier = {int(step): opener(stored) for step, stored in earlier.items()}
        except SafetensorError as error:
            raise UserError(f"its tensors cannot be read ({error}).") from error
        task_data = _task_data(body, parse_json(content(_GRAPH), where=_GRAPH), tables)
        tokenizer = tokenizer_from_json(parse_json(content(_VOCABULARY), where=_VOCABULARY))
        template = Template(vocabulary=tokenizer, **body["template"])
        known: Any = {key: body[key] for key in _PLAIN}
    networks = {step: opened() for step, opened in earlier.items()}
    known |= {"format": template, "task_data": task_data, "tables": tables}
    return known | {"network": model(), "earlier": networks}

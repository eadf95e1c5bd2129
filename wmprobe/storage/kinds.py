"""The kinds of output folder, and what each folder's own record says that it holds."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from wmprobe.storage.files import file_digest
from wmprobe.text import parse_json

KindName = Literal[
    "checkpoint", "imported", "export", "job", "seeds", "pretrained", "study", "qa-run"
]
Describe = Callable[[Path, Any], Iterable[str]]
"""From a folder and its record, to names in the folder."""

JOB_TABLES = (
    *("losses", "reconstruction", "overall", "edges", "probes", "probes_skipped", "diagnosis"),
    *("patching", "patching_heads", "patching_edges", "knockout", "circuit", "ablation"),
    *("head_scores", "circuit_notes", "coherence", "readouts", "readout_edges", "readouts_skipped"),
    *("answers", "lookahead", "beyond_table", "beyond_table_skipped"),
    *("table_walker", "table_walker_skipped", "against_rules"),
    *("edge_place", "connections", "circuit_nodes", "circuit_links", "connection_notes"),
)
"""The tables whose CSV files are looked for before training. Any other is checked when written."""


@dataclass(frozen=True)
class Kind:
    """``record`` is the file that marks such a folder, and ``command`` is what writes one.

    ``flags`` are the ways to write there again; a kind with none always goes on where it stopped.
    Those ``among_others`` may also begin in a folder that holds files of the user's. ``parts``
    gives the subfolders that belong to it, and ``unlisted`` its files where there is no ledger.
    """

    noun: str
    command: str
    record: str
    flags: tuple[str, ...] = ()
    among_others: tuple[str, ...] = ()
    parts: Describe = lambda folder, record: ()
    unlisted: Describe = lambda folder, record: ()

    def named_in(self, folder: Path, describe: Describe) -> list[str]:
        """What ``parts`` or ``unlisted`` finds, as far as the record can be read."""
        record, names = None, []
        with suppress(OSError, ValueError):
            record = parse_json((folder / self.record).read_bytes(), where=self.record)
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            for name in describe(folder, record):
                if re.fullmatch(r"\w[\w.-]*", name):
                    names.append(name)
        return names


def _checkpoint_files(folder: Path, record: Any) -> Iterator[str]:
    """Its files as it describes them, and those of the saves on either side of a kill."""
    for entry in record["files"].values():
        path = folder / Path(entry["name"]).name
        if path.is_file() and file_digest(path) == entry["sha256"]:
            yield path.name
    step, plan = record["step"], record["config"]["training"]
    if step < plan["steps"]:
        for other in (step - plan["save_every"], step + plan["save_every"]):
            suffix = f"-{other}" if other < plan["steps"] else ""
            yield from (f"{role}{suffix}.safetensors" for role in ("weights", "queries", "resume"))


def _job_files(folder: Path, record: Any) -> Iterator[str]:
    """The files that begin as a job's own do."""
    marks = {f"{name}.csv": rb"checkpoint," for name in JOB_TABLES}
    marks["report.html"] = rb"(?s).*<title>Did a transformer learn "
    for name, mark in marks.items():
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                if re.match(mark, file.read(4096)):
                    yield name


def _job_models(folder: Path, record: Any) -> Iterable[str]:
    configs = record.get("configs") if isinstance(record, dict) else None
    if configs and isinstance(configs, dict):
        return configs
    return ("zero-shot", "in-context", "in-context-named", "walk", "moves")


def _seed_jobs(folder: Path, record: Any) -> list[str]:
    if record is None:
        return [path.parent.name for path in folder.glob("seed-[0-9]*/job.json")]
    return [f"seed-{seed}" for seed in record["seeds"]]


_BOTH, _OVERWRITE = ("resume", "overwrite"), ("overwrite",)
KINDS: dict[KindName, Kind] = {
    "checkpoint": Kind(
        "checkpoint", "train", "checkpoint.json", _BOTH, _BOTH, unlisted=_checkpoint_files
    ),
    "imported": Kind(
        "imported model",
        "import",
        "imported.json",
        _OVERWRITE,
        unlisted=lambda folder, record: record["files"],
    ),
    "export": Kind("exported model", "export", "tokenizer_config.json", _OVERWRITE),
    "job": Kind("job", "run", "job.json", _BOTH, _OVERWRITE, _job_models, _job_files),
    "seeds": Kind("job over seeds", "run --seeds", "seeds.json", _BOTH, _BOTH, _seed_jobs),
    "pretrained": Kind(
        "job on a language model",
        "run --model",
        "pretrained.json",
        _BOTH,
        _OVERWRITE,
        parts=lambda folder, record: ("walk", "edge-list"),
    ),
    "study": Kind(
        "study", "study", "study.json", unlisted=lambda folder, record: record["outputs"]
    ),
    "qa-run": Kind(
        "replies",
        "qa run",
        "run.json",
        unlisted=lambda folder, record: ("replies.csv", "scores.csv"),
    ),
}

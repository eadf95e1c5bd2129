"""``wmprobe run --model``: ask a language model about one graph, and write one report."""

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from wmprobe.activity import shown_as
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice, require_positive
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models.config import seeds_in
from wmprobe.models.devices import keep_freed_memory
from wmprobe.models.importing.imported import Imported
from wmprobe.models.importing.wrapping import wrap
from wmprobe.models.loading import load
from wmprobe.reporting import stored
from wmprobe.reporting.driver import REPORT, JobResult, report_on
from wmprobe.reporting.stored import EDGE_LIST, WALK
from wmprobe.storage import OutputFolder, OwnFiles, read_versioned, write_versioned
from wmprobe.tasks.formats.template import Template
from wmprobe.walks.formats import walk_subject
from wmprobe.walks.lookup.demonstrations import EDGE, STEP

DEFAULT_GRAPH = "grid:4x4"
_RECORD, _VERSION = "pretrained.json", 1
_LISTED_EDGES = 9
"""Nine edges leave eight others to demonstrate on."""


@checked
def run_pretrained(
    graph: Any = None,
    *,
    model: Any,
    out: str | PathLike[str],
    names: Literal["renamed", "kept"] = "renamed",
    length: int | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    progress: bool = True,
    **reading: Any,
) -> JobResult:
    """Ask a language model whether it reads a graph or recalls it, and write one report. Nothing is
    trained.

    The walks follow Park et al. 2025, "In-Context Learning of Representations".

    Args:
        graph: Whatever ``read_graph`` takes. By default ``grid:4x4``.
        model: A language model, as ``wrap`` takes it.
        out: The folder for ``report.html``, each table as CSV, and the subjects ``walk`` and
            ``edge-list``.
        names: Nodes get one-token nouns, drawn anew for each walk. With ``kept``, walks use the
            graph's own names, and test whether the model recalls it.
        length: The steps of a walk: by default 256, or what the model's window holds.
        seed: For the walks, the names and the analyses.
        resume: Keep every finished analysis. A model whose files have changed is refused.
        overwrite: Replace an earlier job in ``out``.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.
        progress: Show progress on stderr.
        **reading: The options of ``read_graph``.

    Returns:
        The ``report``'s path, the ``summary`` that it opens on, and the ``tables`` by name.
    """
    output = OutputFolder(out, "pretrained", resume=resume, overwrite=overwrite, inputs=[graph])
    require_choice("names", names, ("renamed", "kept"))
    require_positive(length=1 if length is None else length)
    seed = seeds_in({"seed": seed}).seed
    source = as_source(DEFAULT_GRAPH if graph is None else graph, seed=seed, fresh=False, **reading)
    label = str(model) if isinstance(model, str | PathLike) else type(model).__name__
    job: dict[str, Any] = {"model": label, "graph": source.fingerprint}
    job |= {"names": names, "length": length, "seed": seed}
    keep_freed_memory()
    begun, weights = output.begun(partial(_same_job, job)) or (None, None)
    named = isinstance(model, str | PathLike) and not Path(model).expanduser().exists()
    if reopened := begun and named and "imported" in OwnFiles(begun / EDGE_LIST).kinds:
        # The stored subject pins the Hub's commit, and outlives a folder that has gone.
        model = load(begun / WALK, device=device)
    subjects = _subjects(model, source, names, length, seed, device)
    job["weights"] = key = weights if reopened and weights else _digest(subjects[WALK])
    lookups = [analysis for analysis in stored.of_the_job() if analysis.name == "lookup"]
    others = [analysis for analysis in stored.of_the_job() if analysis.name != "lookup"]
    chosen = {WALK: (subjects[WALK], others), EDGE_LIST: (subjects[EDGE_LIST], lookups)}
    output.require_room([REPORT, *stored.result_names()], parts=subjects)
    with output.held(partial(_same_job, job)) as own:
        if not begun:
            write_versioned(own.folder / _RECORD, "pretrained", _VERSION, job)
        for name, subject in subjects.items():
            if not (weights and "imported" in OwnFiles(own.folder / name).kinds):
                subject.save(own.folder / name, overwrite=True)
        # A record that had no hash gets one only now that the stored subjects match it.
        write_versioned(own.folder / _RECORD, "pretrained", _VERSION, job)
        for name, (subject, analyses) in chosen.items():
            with shown_as(name, shown=progress):
                stored.analyse(own.folder, name, subject, analyses, weights=key, seed=seed)
        title = f"Does {subjects[WALK].name} read {source.name}, or recall it?"
        return report_on(output, own, chosen, title)


def _same_job(job: Mapping[str, Any], folder: Path) -> tuple[Path, str | None]:
    """The folder and the hash of its model, unless another job began there."""
    before = read_versioned(folder / _RECORD, "pretrained", _VERSION)
    for key, value in job.items():
        if before.get(key, value) != value:
            change = {"graph": "graph was another", "weights": "model's files have changed"}.get(
                key, f"{key} was {before[key]!r} and is now {value!r}"
            )
            raise UserError(
                f"Cannot resume {folder}: its {change}. Pass --overwrite to start anew."
            )
    return folder, before.get("weights")


def _digest(subject: Imported) -> str:
    """Of all that decides the model's answers: its weights, its config and its tokenizer."""
    config, weights = subject.network.stored()
    assert isinstance(subject.format, Template)
    parts = [stored.digest_of(weights), config, subject.format.tokenizer.to_json()]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _subjects(
    model: Any, source: GraphSource, names: Any, length: int | None, seed: int, device: str
) -> dict[str, Imported]:
    """Two prompt formats over one copy of the model."""
    shared: dict[str, Any] = {
        "graph": source,
        "task": "walk",
        "seed": seed,
        "device": device,
        "check": False,
    }
    if isinstance(model, Imported) and isinstance(model.format, Template):
        shared["vocabulary"] = model.format.tokenizer
    listed = wrap(
        model,
        template="{edges} {answer}",
        edge=EDGE,
        step=STEP,
        names="renamed",
        max_length=1,
        max_edges=_LISTED_EDGES,
        **shared,
    )
    walk = walk_subject(listed, length=length, names=names, **shared)
    return {WALK: walk, EDGE_LIST: listed}

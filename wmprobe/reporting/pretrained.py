"""``wmprobe run --model``: ask a language model about one graph, and write one report."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from wmprobe.activity import OnStep, progress_bars
from wmprobe.analysis import Analysis, Tables
from wmprobe.errors import UserError, require_choice, require_positive
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models.devices import keep_freed_memory
from wmprobe.models.importing.imported import Imported
from wmprobe.models.importing.store import MANIFEST
from wmprobe.models.importing.wrapping import wrap
from wmprobe.models.loading import load
from wmprobe.models.subject import Subject
from wmprobe.reporting import catalogue
from wmprobe.reporting.job import JobResult
from wmprobe.reporting.page import findings
from wmprobe.reporting.stored import RESULTS_VERSION, Results, stacked
from wmprobe.reporting.writing import write_up
from wmprobe.storage import (
    OwnFiles,
    as_damage,
    csv_text,
    is_occupied,
    own_folder,
    read_versioned,
    write_versioned,
)
from wmprobe.stored_tables import from_rows, to_rows
from wmprobe.tasks.formats.template import Template
from wmprobe.walks.lookup.demonstrations import EDGE, STEP
from wmprobe.walks.next_steps.measure import draw_trials

DEFAULT_GRAPH = "grid:4x4"
WALK, EDGE_LIST = "walk", "edge-list"
JOB_FILE, _KIND, _VERSION, _REPORT = "pretrained.json", "pretrained", 1, "report.html"
_STEPS, _LISTED_EDGES = 256, 9
"""Nine edges leave eight others to demonstrate on."""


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
        resume: Keep the stored subjects and every finished analysis.
        overwrite: Replace an earlier job in ``out``.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.
        progress: Show progress on stderr.
        **reading: The options of ``read_graph``.

    Returns:
        The ``report``'s path, the ``summary`` that it opens on, and the ``tables`` by name.
    """
    if resume and overwrite:
        raise UserError("Choose either to resume or to overwrite.")
    require_choice("names", names, ("renamed", "kept"))
    require_positive(length=1 if length is None else length)
    source = as_source(DEFAULT_GRAPH if graph is None else graph, seed=seed, fresh=False, **reading)
    label = str(model) if isinstance(model, str | PathLike) else type(model).__name__
    job = {
        "model": label,
        "graph": source.fingerprint,
        "names": names,
        "length": length,
        "seed": seed,
    }
    keep_freed_memory()
    way_out = ", or pass --resume or --overwrite"
    with own_folder(Path(out), reuse=resume or overwrite, way_out=way_out) as folder:
        own = OwnFiles(folder, inputs=[graph])
        begun = not overwrite and _began(folder, job)
        own.require_room([JOB_FILE, _REPORT])
        if stored := begun and all(
            (folder / name / MANIFEST).exists() for name in (WALK, EDGE_LIST)
        ):
            model = load(folder / WALK, device=device)
        subjects = _subjects(model, source, names, length, seed, device)
        if not stored:
            # Only now that the model has loaded, and can take the graph, is anything replaced.
            own.remove([*own.listed(), *(f"results/{p.name}" for p in folder.glob("results/*"))])
            write_versioned(folder / JOB_FILE, _KIND, _VERSION, job)
            for name, subject in subjects.items():
                subject.save(folder / name, overwrite=True)
        _analyse(own, subjects, seed, progress)
        results = read_analyses(folder)
        found = [
            findings(subject.name, subject, results[name], _declared()[name])
            for name, subject in subjects.items()
        ]
        title = f"Does {subjects[WALK].name} read {source.name}, or recall it?"
        written = write_up(found, [*_declared()[WALK], *_declared()[EDGE_LIST]], title=title)
        tables = stacked(
            {name: dict(each.tables) for name, each in zip(subjects, found, strict=True)}
        )
        own.write(
            {f"{name}.csv": csv_text(t) for name, t in tables.items()} | {_REPORT: written.html}
        )
        return JobResult(folder / _REPORT, written.summary, tables)


def _began(folder: Path, job: Mapping[str, Any]) -> bool:
    """Whether the folder holds this job. One that holds anything else is refused."""
    if not (folder / JOB_FILE).exists():
        if is_occupied(folder):
            raise UserError(f"Cannot resume {folder}: no run with --model began there.")
        return False
    before = read_versioned(folder / JOB_FILE, _KIND, _VERSION)
    for key, value in job.items():
        if before.get(key) != value:
            was = "another" if key == "graph" else f"{before.get(key)!r} and is now {value!r}"
            raise UserError(f"Cannot resume {folder}: its {key} was {was}.")
    return True


def _subjects(
    model: Any, source: GraphSource, names: Any, length: int | None, seed: int, device: str
) -> dict[str, Imported]:
    """Two prompt formats over one copy of the model. A walk is written to see that it can be."""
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
    steps = length or min(_STEPS, listed.runner.shape.n_ctx - 2)
    walk = wrap(listed, template=" {answer}", names=names, max_length=steps, **shared)
    if not draw_trials(walk).legal.scored.any():
        raise UserError(f"{source.name} gives no step to score: the only way on is the way back.")
    return {WALK: walk, EDGE_LIST: listed}


def _analyse(own: OwnFiles, subjects: Mapping[str, Subject], seed: int, progress: bool) -> None:
    """Run each analysis that has no result yet, and store it as it ends."""
    parts = _parts()
    with progress_bars(dict.fromkeys(parts, 100), shown=progress) as bars:
        for analysis, (name, stage) in parts.items():
            path = _path(own.folder, name, analysis)
            if path.exists():
                _read(path)  # A damaged one is named now, and not after the other analyses.
            else:
                own.require_room([f"results/{path.name}"])
                found = _analysed(stage, subjects[name], seed, bars[analysis])
                stored = {key: to_rows(table) for key, table in found.items()}
                write_versioned(path, "results", RESULTS_VERSION, {"model": name, "tables": stored})
            bars[analysis](100, None)


def read_analyses(folder: Path) -> Results:
    """The tables of every finished analysis, by subject."""
    results: Results = {}
    for analysis, (name, _) in _parts().items():
        if (path := _path(folder, name, analysis)).exists():
            results.setdefault(name, {}).update(_read(path))
    return results


def _declared() -> dict[str, list[Analysis]]:
    """The analyses that each subject gets."""
    of_walks = [a for a in catalogue.analyses().values() if WALK in a.tasks and a.in_job]
    return {
        WALK: [analysis for analysis in of_walks if analysis.name != "lookup"],
        EDGE_LIST: [analysis for analysis in of_walks if analysis.name == "lookup"],
    }


def _parts() -> dict[str, tuple[str, Analysis]]:
    """For each analysis, the name of its subject and a stage that runs it alone."""
    return {
        analysis: (name, replace(stage, measures={analysis: run}))
        for name, stages in _declared().items()
        for stage in stages
        for analysis, run in stage.measures.items()
    }


def _path(folder: Path, subject: str, analysis: str) -> Path:
    return folder / "results" / f"{subject}.{analysis}.json"


def _read(path: Path) -> Tables:
    body = read_versioned(path, "results", RESULTS_VERSION)
    with as_damage(str(path), "Delete it, and run again with --resume."):
        return {key: from_rows(rows) for key, rows in body["tables"].items()}


def _analysed(stage: Analysis, subject: Subject, seed: int, bar: OnStep) -> Tables:
    ((name, run),) = stage.measures.items()
    if "on_progress" in inspect.signature(run).parameters:
        run = partial(run, on_progress=lambda done, total: bar(100 * done // total, None))  # type: ignore[call-arg]
    return replace(stage, measures={name: run}).analyse(subject, seed=seed)

"""Run a study: plan its cells, compute those that the store lacks, and report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import nan
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.storage import OutputFolder
from wmprobe.studies import grid, outputs, pools, registry, stored
from wmprobe.studies.cell import Cell, CellResult, Tables
from wmprobe.studies.store import Store
from wmprobe.studies.study import Findings, Study
from wmprobe.workers import usable_cores

_COLUMNS = ["cell", "key", "status", "seconds", "seed", "inputs", "versions", "reason"]


@dataclass(frozen=True)
class StudyResult:
    """What a study found. ``tables`` is what its folder holds as CSV, the main table first.

    ``cells`` has a row a cell, whose ``status`` is ``computed``, ``reused``, ``failed``,
    ``blocked`` (by a failed need) or ``pending``; a pending cell's ``seconds`` is an estimate.
    ``seconds_left`` is the expected wall time of the unfinished cells on ``workers`` workers.
    """

    cells: pd.DataFrame
    tables: Tables
    findings: Findings
    report: Path | None
    seconds_left: float
    workers: int

    @property
    def failed(self) -> pd.DataFrame:
        """The cells that failed or were blocked, with the reason."""
        return self.cells[self.cells.status.isin(["failed", "blocked"])]


@checked
def run_study(
    study: str | Path | Study[Any],
    *,
    out: str | PathLike[str],
    scale: str | None = None,
    settings: Mapping[str, Any] | None = None,
    store: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    progress: Callable[[str], None] | None = None,
) -> StudyResult:
    """Run a grid of experiments, and write its report. Calling it again computes only what is
    missing.

    Args:
        study: A study's name, a config file, or a :class:`Study`.
        out: The folder for the report and its tables.
        scale: One of the study's named sizes. By default the config file's, or else ``quick``.
        settings: Changes to the study's settings, by key.
        store: The folder of finished cells, which studies can share. By default ``out/cells``.
        workers: How many local processes to use.
        scheduler: The address of a Dask scheduler, in place of ``workers``.
        limit: Stop after this many new cells.
        dry_run: Only list the cells and estimate the time. Nothing is computed or written.
        progress: Called with each line of news.

    Returns:
        The ``report``'s path, the ``tables`` by name, the ``findings``, and ``cells``: a row a
        ``cell`` with its ``key``, ``status``, ``seconds``, ``seed``, ``inputs``, ``versions``, and
        the ``reason`` for a failure.
    """
    output, say = OutputFolder(out, "study"), progress or (lambda message: None)
    _check_options(workers, limit, scheduler, dry_run)
    study, scale, config = registry.configure(study, scale, settings or {})
    same_study = partial(outputs.require_same_study, study.name)
    output.begun(same_study)
    shelf = Store(Path(store or output.path / "cells").resolve())
    planned = list(study.plan(config))
    if not planned:
        raise UserError(f"{study.name}: these settings leave no cell to run.")
    cells = grid.with_needs(planned)
    results = {key: shelf.load(cell) for key, cell in cells.items() if shelf.has(cell)}
    outdated = stored.outdated(study, cells, results)
    results = {key: result for key, result in results.items() if key not in outdated}
    workers = workers or min(study.workers(config) or len(cells), usable_cores())
    if dry_run:
        return _account(cells, results, {}, workers)

    record = {
        "study": study.name,
        "scale": scale,
        "config": config.model_dump(mode="json"),
        "cells": list(cells),
    }
    todo = dict([item for item in cells.items() if item[0] not in results][:limit])
    with output.held(same_study) as own:
        outputs.begin(own.folder, record)
        for key in reversed(cells):
            if key in outdated:
                shelf.reopen(cells[key])
        say(f"{study.name}: {len(cells)} cells, {len(results)} finished before.")
        outcomes = _compute(todo, shelf, workers, scheduler, say) if todo else {}
        results |= {k: shelf.load(todo[k]) for k, (_, why) in outcomes.items() if why is None}
        account = _account(cells, results, outcomes, workers)
        gathered = grid.gather(planned, results)
        findings = study.summarise(config, gathered) if gathered else Findings()
        warnings = [*_caveats(account, results), *findings.warnings]
        findings = replace(findings, warnings=warnings)
        tables = {**findings.tables, **gathered, **findings.tables, "cells": account.cells}
        if aside := outputs.write_outputs(own, record, study.title, findings, tables):
            say(f"The settings or inputs have changed. The earlier report is now in {aside}.")
    return replace(account, tables=tables, findings=findings, report=output.path / "report.html")


def _check_options(
    workers: int | None, limit: int | None, scheduler: str | None, dry_run: bool
) -> None:
    counts = {"workers": workers, "limit": limit}
    require_positive(**{name: count for name, count in counts.items() if count is not None})
    if scheduler is not None and not scheduler.strip():
        raise UserError("The scheduler's address is empty. Give one such as tcp://HOST:8786.")
    if scheduler and workers and not dry_run:
        raise UserError("A scheduler brings its own workers. Pass --workers or --scheduler.")


def _compute(
    todo: Mapping[str, Cell],
    store: Store,
    workers: int,
    scheduler: str | None,
    say: Callable[[str], None],
) -> grid.Outcomes:
    try:
        store.root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{store.root}: cannot use as a store ({error.strerror}).") from error
    if scheduler:
        pool = pools.dask_pool(store, scheduler, say)
    else:
        pool = pools.local_pool(store, min(workers, len(todo)))
    with pool as submit:
        return grid.run_cells(todo, submit, say)


def _account(
    cells: Mapping[str, Cell],
    results: Mapping[str, CellResult],
    outcomes: grid.Outcomes,
    workers: int,
) -> StudyResult:
    """Where every cell stands."""
    expected = grid.expected_seconds(cells, results)
    rows = []
    for key, cell in cells.items():
        result = results.get(key)
        status, reason = outcomes.get(key, ("reused" if result else "pending", None))
        seconds = result.seconds if result else expected[key] if status == "pending" else nan
        versions = _listed(result.versions) if result else None
        rows.append(
            (
                cell.describe(),
                key,
                status,
                seconds,
                cell.seed,
                _listed(cell.inputs),
                versions,
                reason,
            )
        )
    left = grid.expected_wall_seconds(cells, expected, workers)
    return StudyResult(pd.DataFrame(rows, columns=_COLUMNS), {}, Findings(), None, left, workers)


def _listed(pairs: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in pairs.items())


def _caveats(account: StudyResult, results: Mapping[str, CellResult]) -> list[str]:
    caveats = []
    if missing := len(account.cells) - len(results):
        caveats.append(
            f"{missing} of {len(account.cells)} cells have no result ({len(account.failed)} failed "
            "or were blocked), so the figures are partial. The same command takes them up again."
        )
    versions = pd.DataFrame([dict(result.versions) for result in results.values()])
    if mixed := [str(name) for name in versions if versions[name].nunique() > 1]:
        caveats.append(f"The cells were computed under different versions of {', '.join(mixed)}.")
    return caveats

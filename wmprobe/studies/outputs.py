"""A study's folder: tables, figures, the report, and the record of what made them."""

import json
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from wmprobe.errors import UserError
from wmprobe.storage import OwnFiles, csv_text, read_versioned, write_together, write_versioned
from wmprobe.studies.cell import Tables, digest
from wmprobe.studies.study import Findings
from wmprobe.views.page import Section, Table, png, render_page

STUDY_VERSION = 1
_RECORD = "study.json"
_OUTPUT = re.compile(r"\w[\w-]*\.(csv|png|html)")


def require_same_study(study: str, out: Path) -> None:
    """Refuse a folder in which another study has run."""
    if (earlier := read_record(out / _RECORD)["study"]) != study:
        raise UserError(
            f"{out} holds the study {earlier!r}. Choose another folder; "
            "to share cells between studies, give them one --store."
        )


def read_record(path: Path) -> dict[str, Any]:
    """Open a ``study.json``."""
    record = read_versioned(path, "study", STUDY_VERSION)
    kinds = {"study": str, "scale": str, "config": dict, "cells": list, "outputs": list}
    for name, kind in kinds.items():
        if not isinstance(record.get(name), kind):
            raise UserError(f"{path} is damaged: it lacks {name!r}. Choose another folder.")
    return record


def begin(out: Path, record: Mapping[str, Any]) -> None:
    """Record a first run. An earlier run's record stands until new outputs replace its own."""
    if not (out / _RECORD).exists():
        write_versioned(out / _RECORD, "study", STUDY_VERSION, {**record, "outputs": []})


def write_outputs(
    own: OwnFiles, record: Mapping[str, Any], title: str, findings: Findings, tables: Tables
) -> Path | None:
    """Write every table, every picture and the report. ``tables`` includes ``cells``.

    Outputs of other settings are kept, in the folder that is returned.
    """
    names = [f"{name}.csv" for name in tables] + [f"{name}.png" for name in findings.pictures]
    if odd := [name for name in names if not _OUTPUT.fullmatch(name)]:
        raise UserError(f"{odd[0]!r} cannot name an output. Use letters, digits, '-' and '_'.")
    files: dict[str, bytes | str] = {f"{name}.csv": csv_text(t) for name, t in tables.items()}
    files |= {f"{name}.png": png(picture.figure) for name, picture in findings.pictures.items()}
    summary = [*findings.summary, *(f"Warning: {text}" for text in findings.warnings)]
    sections = [*findings.sections, _provenance(record, tables["cells"])]
    done = tables["cells"].status.isin(["computed", "reused"]).sum()
    summary = summary or [f"{done} of {len(tables['cells'])} cells have finished."]
    files["report.html"] = render_page(title, summary, sections)
    aside = _copied_aside(own, record)
    own.write(files)
    own.remove(own.listed(but=files))
    body = {**record, "outputs": sorted(files)}
    write_versioned(own.folder / _RECORD, "study", STUDY_VERSION, body)
    return aside


def _copied_aside(own: OwnFiles, record: Mapping[str, Any]) -> Path | None:
    out, earlier = own.folder, read_record(own.folder / _RECORD)
    names = [name for name in own.listed() if (out / name).is_file()]
    if not names or all(digest(earlier[key]) == digest(record[key]) for key in ("config", "cells")):
        return None
    aside = next(p for n in count(1) if not (p := out / "earlier" / str(n) / _RECORD).exists())
    write_together({aside.with_name(n): (out / n).read_bytes() for n in (*names, _RECORD)})
    for edited in (name for name in names if not own.owns(name)):
        (out / edited).unlink()
    return aside.parent


def _provenance(record: Mapping[str, Any], cells: pd.DataFrame) -> Section:
    settings = pd.json_normalize(record["config"]).to_dict("list")
    rows = pd.DataFrame(
        {"setting": list(settings), "value": [json.dumps(v[0]) for v in settings.values()]}
    )
    lost = cells[cells.status.isin(["failed", "blocked"])][["cell", "status", "reason"]]
    return Section(
        "How this was run",
        [
            f"The study {record['study']} at {record['scale']} scale.",
            *([Table(lost, "Cells that did not finish", folded=False)] if len(lost) else []),
            Table(rows, "Settings"),
            Table(cells.drop(columns="reason"), "Cells"),
        ],
    )

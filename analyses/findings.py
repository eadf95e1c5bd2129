"""Build the page of findings, with its tables and pictures, from the five studies' folders.

    python analyses/findings.py runs --out runs/findings.md

``runs`` holds a folder for each study, under the study's name. Every figure, verdict and picture
is taken from those; nothing is computed here.
"""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from wmprobe.errors import UserError
from wmprobe.storage import is_occupied, write_atomic
from wmprobe.studies.outputs import read_record
from wmprobe.studies.paths.report import ACROSS_GRAPHS, RULE
from wmprobe.studies.paths.rule import DIFFERS, UNTESTED, VERDICTS
from wmprobe.studies.paths.settings import ALL
from wmprobe.studies.registry import find_study

STUDIES = ("toy", "real", "transfer", "context-size", "graph-size")
_COPIED = ("claims", "differences", "figures")
_TABLES = (*_COPIED, "cells")
_OPENING = (
    'The claims of "Do LLMs Learn Graph Representations Without Context?", each beside our figure. '
    "The `paper` protocol samples as its authors do, and `controlled` renames the nodes and "
    "matches the probe's non-edges. A verdict is about our models, not the authors' own."
)
_CELLS = (
    "A cell gives the verdict, our figure against its baseline, and the effect with its interval. "
    "On several graphs, the figure and the baseline are the least and the greatest of the graphs'."
)
_BEYOND = (
    "The paper concludes that current LLMs form no robust model of a graph from training alone. "
    f"That is {UNTESTED}: like the paper, we train small models from scratch."
)


@dataclass(frozen=True)
class Run:
    """A finished study's folder."""

    name: str
    folder: Path
    record: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]

    @property
    def overall(self) -> pd.DataFrame:
        return self.tables["claims"][self.tables["claims"]["graph"] == ALL]


def read_run(runs: Path, name: str) -> Run:
    """A study that has not run, or has cells left, is refused."""
    folder = runs / name
    advice = f"Run: wmprobe study {name} --out {shlex.quote(str(folder))}"
    if not (folder / "study.json").is_file():
        raise UserError(f"{folder} holds no study. {advice}")
    record = read_record(folder / "study.json")
    if record["study"] != name:
        raise UserError(f"{folder} holds the study {record['study']!r}, not {name!r}.")
    try:
        tables = {
            table: pd.read_csv(
                folder / f"{table}.csv", dtype={"graph": str}, keep_default_na=False, na_values=[""]
            )
            for table in _TABLES
        }
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} lacks a table ({error}). {advice}") from error
    if left := (~tables["cells"]["status"].isin(["computed", "reused"])).sum():
        raise UserError(f"{folder}: {left} cells have no result. Run its command again.")
    return Run(name, folder, record, tables)


def command(run: Run) -> str:
    """What makes this run again: its scale, and each setting that differs from the scale's."""
    scale = run.record["scale"]
    usual = find_study(run.name).configure(scale, {}).model_dump(mode="json")
    words = ["wmprobe", "study", run.name, "--scale", scale]
    for key, value in run.record["config"].items():
        if value != usual.get(key) and key != "device":
            words += ["--set", f"{key}={json.dumps(value)}"]
    return shlex.join([*words, "--out", f"runs/{run.name}", "--store", "runs/cells"])


def page(runs: Sequence[Run], folder: str, note: str | None = None) -> str:
    """The Markdown. ``folder`` holds its tables and pictures, as seen from where the page lies."""
    tally = [
        [f"`{run.name}`", run.record["scale"], protocol, *(str(counts.count(v)) for v in VERDICTS)]
        for run in runs
        for protocol, rows in run.overall.groupby("protocol", sort=False)
        for counts in [rows["verdict"].tolist()]
    ]
    heads = ["Study", "Scale", "Protocol", *(verdict.capitalize() for verdict in VERDICTS)]
    parts = ["# Findings", _OPENING, *([note] if note else []), _table(heads, tally), _BEYOND]
    parts += ["## How to read them", _text(RULE), _text(ACROSS_GRAPHS), _CELLS]
    for run in runs:
        parts += _study(run, folder)
    return "\n\n".join(parts) + "\n"


def _study(run: Run, folder: str) -> Iterator[str]:
    def link(text: str, name: str) -> str:
        return f"[{_text(text)}]({quote(f'{folder}/{run.name}-{name}')})"

    yield f"## {find_study(run.name).title}"
    yield _claims(run)
    pictures = ", ".join(link(name, f"{name}.png") for name in run.tables["figures"]["figure"])
    yield (
        f"Tables: {link('each claim in full', 'claims.csv')}; "
        f"{link('how our data, models and training differ from the paper', 'differences.csv')}. "
        f"Pictures, with {link('captions', 'figures.csv')}: {pictures}. "
        f"Seeds {', '.join(map(str, run.record['config']['seeds']))}, from `{command(run)}`."
    )


def _claims(run: Run) -> str:
    table, rows = run.tables["claims"], []
    for _, claim in table.groupby("claim", sort=False):
        first = claim.iloc[0]
        lead = f"{_text(first.statement)} *{_text(first.measured)}; holds if {first.holds_if}*"
        rows.append([lead, *(_cell(own) for _, own in claim.groupby("protocol", sort=False))])
    return _table(["Claim", *(f"`{name}` protocol" for name in table.protocol.unique())], rows)


def _cell(rows: pd.DataFrame) -> str:
    """One protocol's verdict on a claim. No mean stands in for the graphs' own figures."""
    overall, apart = rows[rows.graph == ALL].iloc[0], rows[rows.graph != ALL]
    lines = [f"**{overall.verdict}**"]
    if pd.notna(overall.effect):
        shown = apart if len(apart) else rows
        lines += [f"{_range(shown.figure)} against {_range(shown.baseline)}", _effect(overall)]
        lines += [f"{n} {_range(shown[n])}" for n in ("rule", "lens") if shown[n].notna().all()]
    if overall.verdict == UNTESTED:
        lines += [] if "interval" in overall.reason else [_text(overall.reason)]
        lines.append(f"Needs {_text(overall.needs)}")
    for verdict, graphs in apart.groupby("verdict", sort=False):
        if overall.verdict == DIFFERS:
            lines += [
                f"{_text(row.graph)}: {row.figure:.3f} against {row.baseline:.3f}, {verdict}"
                if pd.notna(row.figure)
                else f"{_text(row.graph)}: {verdict}"
                for row in graphs.itertuples()
            ]
        elif verdict not in (overall.verdict, UNTESTED):
            lines.append(f"{str(verdict).capitalize()} for {_text(', '.join(graphs.graph))}")
    return "<br>".join(lines)


def _range(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(map(_number, (values.min(), values.max()))))


def _effect(row: Any) -> str:
    interval = "" if pd.isna(row.ci_low) else f" ({row.ci_low:+.3f} to {row.ci_high:+.3f})"
    return f"effect {row.effect:+.3f}{interval}"


def _number(value: float) -> str:
    return f"{value:z.3f}"


def _text(value: object) -> str:
    """Text that Markdown leaves as it is."""
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(str(value).split()))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def build(runs: Path, out: Path, *, overwrite: bool = False, note: str | None = None) -> None:
    """Write ``out``, and its pictures and tables to a folder of the same name beside it."""
    if out.suffix != ".md":
        raise UserError(f"{out}: the page is Markdown. Give a name that ends in .md.")
    folder = out.with_suffix("")
    if not overwrite and (out.exists() or is_occupied(folder)):
        raise UserError(f"{out} or {folder} exists. Pass --overwrite, or choose another name.")
    found = [read_run(runs, name) for name in STUDIES]
    try:
        copies = {
            folder / f"{run.name}-{name}": (run.folder / name).read_bytes()
            for run in found
            for name in (
                *(f"{table}.csv" for table in _COPIED),
                *run.tables["figures"]["figure"] + ".png",
            )
        }
    except OSError as error:
        raise UserError(f"{error.filename}: cannot read. Run that study again.") from error
    text = page(found, folder.name, note)
    for path, content in copies.items():
        write_atomic(path, content)
    write_atomic(out, text)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Build the page of findings from five studies.")
    parser.add_argument("runs", type=Path, help=f"the folder that holds {', '.join(STUDIES)}")
    parser.add_argument("--out", type=Path, default=Path("runs/findings.md"))
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier page")
    parser.add_argument("--note", help="a paragraph of Markdown about these runs, for the top")
    options = parser.parse_args(arguments)
    try:
        build(options.runs, options.out, overwrite=options.overwrite, note=options.note)
    except UserError as error:
        print(error, file=sys.stderr)
        return 2
    print(f"Wrote {options.out}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

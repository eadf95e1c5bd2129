"""What every job does once it has its subjects: analyse them, and write the report and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wmprobe.analysis import Analysis, Tables
from wmprobe.models.subject import Subject
from wmprobe.reporting import stored
from wmprobe.reporting.page import findings
from wmprobe.reporting.writing import write_up
from wmprobe.storage import OutputFolder, OwnFiles, csv_text

REPORT = "report.html"


@dataclass(frozen=True)
class JobResult:
    """The report's path, its findings in sentences, and its tables, by name. ``answers`` is the
    table that it opens on."""

    report: Path
    summary: list[str]
    tables: dict[str, pd.DataFrame]


def report_on(
    output: OutputFolder,
    own: OwnFiles,
    subjects: Mapping[str, tuple[Subject, Sequence[Analysis]]],
    title: str,
) -> JobResult:
    """From the stored results of each subject, which has its folder's name and its analyses."""
    results = stored.read_results(own.folder)
    found = [
        findings(subject.name, subject, results.get(name, {}), analyses)
        for name, (subject, analyses) in subjects.items()
    ]
    declared = {each.name: each for _, analyses in subjects.values() for each in analyses}
    written = write_up(found, list(declared.values()), title=title)
    answers = {} if written.answers.empty else {"answers": written.answers}
    return publish(output, own, written.html, written.summary, stored.stacked(results) | answers)


def publish(
    output: OutputFolder, own: OwnFiles, page: str, summary: list[str], tables: Tables
) -> JobResult:
    """Write the page and each table, and only then remove those that no longer belong."""
    files = {f"{name}.csv": csv_text(table) for name, table in tables.items()} | {REPORT: page}
    own.write(files)
    own.remove(own.listed(but=files))
    return JobResult(output.path / REPORT, summary, tables)

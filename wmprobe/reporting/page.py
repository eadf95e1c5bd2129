"""One page of every analysis that applies to some subjects, side by side."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from wmprobe.analysis import Analysis, Tables, described
from wmprobe.errors import UserError
from wmprobe.models.loading import as_subject, load
from wmprobe.models.subject import Subject
from wmprobe.reporting import catalogue, training
from wmprobe.reporting import subjects as subject_sections
from wmprobe.reporting.answers import READING, answer_table, answers_html
from wmprobe.reporting.stored import stacked
from wmprobe.storage import output_file, write_atomic
from wmprobe.views.findings import Findings
from wmprobe.views.page import Section, render_page

Given = Subject | str | PathLike[str]
DONE, NOT_APPLICABLE, FAILED = "done", "does not apply", "failed"


@dataclass(frozen=True)
class Report:
    """The page's path, the sentences that it opens on, and its tables by name.

    ``analyses`` has a row a ``checkpoint`` and ``analysis``: its ``status`` (``done``, ``does not
    apply`` or ``failed``), and the ``reason`` for the last two.
    """

    path: Path
    summary: list[str]
    tables: dict[str, pd.DataFrame]
    analyses: pd.DataFrame

    @property
    def failed(self) -> pd.DataFrame:
        return self.analyses[self.analyses["status"] == FAILED]


def report(
    subjects: Given | Sequence[Given] | Mapping[str, Given],
    *,
    out: str | PathLike[str],
    overwrite: bool = False,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = True,
) -> Report:
    """Run every analysis that applies to each subject, and write one self-contained page.

    An analysis that breaks does not stop the others: the page and ``Report.failed`` show it as a
    failure. Checkpoints of one training run also get curves over their steps.

    Args:
        subjects: A checkpoint, an imported model or a folder; a list of them; or a mapping from
            the label to use.
        out: The HTML file.
        overwrite: Replace that file.
        seed: Seed of every analysis.
        device: Where a model that is loaded from its folder runs.
        progress: Say on stderr which analysis is running.

    Returns:
        The page's ``path``, the ``summary`` that it opens on, and its ``tables`` by name.
        ``analyses`` has a row a ``checkpoint`` and ``analysis``, with its ``status`` and the
        ``reason`` where it does not apply or failed.
    """
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{out}: a report needs a file name that ends in .html.")
    path = output_file(out, overwrite=overwrite)
    labelled = _labelled(subjects, device)
    declared = [*catalogue.analyses().values(), training.among([*labelled.values()])]
    found = []
    for label, subject in labelled.items():
        tables: Tables = {}
        failures: dict[str, str] = {}
        for analysis in (analysis for analysis in declared if analysis.takes(subject)):
            if progress:
                print(f"{label!r}: {analysis.name}", file=sys.stderr)
            tables |= analysis.analyse(subject, seed=seed, failures=failures)
        found.append(findings(label, subject, tables, declared, failures=failures))
    broken: dict[str, str] = {}
    summary, sections, scripts = compose(found, declared, failures=broken)
    analyses = _statuses(found, declared, broken)
    failed = analyses[analyses["status"] == FAILED]
    alarms, answers = subject_sections.alarms(found, failed), answer_table(found)
    sections = [*sections, subject_sections.coverage_section(analyses)]
    write_atomic(path, report_page(_title(found), answers, summary, sections, scripts, alarms))
    tables = stacked({own.label: dict(own.tables) for own in found}) | {"answers": answers}
    return Report(Path(out), [*alarms, *summary], tables, analyses)


def report_page(
    title: str,
    answers: pd.DataFrame,
    summary: Sequence[str],
    sections: Sequence[Section],
    scripts: Sequence[Markup],
    alarms: Sequence[str] = (),
) -> str:
    """A page that opens on the table of ``answers``, or on its sentences if that is empty."""
    if answers.empty:
        return render_page(title, [*alarms, *summary], sections, scripts=scripts)
    sections = [Section("In words", [*summary, READING]), *sections]
    return render_page(title, alarms, sections, scripts=scripts, opening=answers_html(answers))


def findings(
    label: str,
    subject: Subject,
    tables: Tables,
    declared: Sequence[Analysis],
    *,
    failures: Mapping[str, str] = {},
) -> Findings:
    """From the tables that the analyses gave, whether just now or out of a job's files."""
    reasons = {k: v for analysis in declared for k, v in analysis.reasons(subject, tables).items()}
    return Findings(label, subject, tables, reasons, failures)


def compose(
    found: Sequence[Findings],
    declared: Sequence[Analysis],
    *,
    failures: dict[str, str] | None = None,
) -> tuple[list[str], list[Section], list[Markup]]:
    """A page's opening sentences, sections and scripts. An error in an analysis's part is raised
    or, if ``failures`` is given, described there under the analysis's name."""
    summary: list[str] = []
    sections, scripts = [subject_sections.models_section(found)], []

    def attempt(analysis: Analysis, part: Callable[[Sequence[Findings]], list]) -> list:
        try:
            return part([own for own in found if analysis.takes(own.subject)])
        except Exception as error:
            if failures is None:
                raise
            failures[analysis.name] = described(error)
            return []

    for analysis in declared:
        if any(analysis.takes(own.subject) for own in found):
            summary += attempt(analysis, analysis.sentences)
            sections += [
                section for section in attempt(analysis, analysis.sections) if section.blocks
            ]
            scripts += analysis.scripts()
    return summary, sections, list(dict.fromkeys(scripts))


def _labelled(
    subjects: Given | Sequence[Given] | Mapping[str, Given], device: str
) -> dict[str, Subject]:
    def opened(given: Given) -> Subject:
        return (
            load(given, device=device) if isinstance(given, str | PathLike) else as_subject(given)
        )

    if isinstance(subjects, Mapping):
        labelled = {str(label): opened(given) for label, given in subjects.items()}
    else:
        several = isinstance(subjects, Sequence) and not isinstance(subjects, str)
        each = list(map(opened, subjects if several else [subjects]))  # type: ignore[arg-type]
        labelled = dict(zip(_labels(each), each, strict=True))
    if not labelled:
        raise UserError("A report needs at least one model.")
    return labelled


def _labels(subjects: Sequence[Subject]) -> list[str]:
    """Their names, with the first of step, folder and number that tells equal ones apart."""
    labels = []
    for number, subject in enumerate(subjects, 1):
        alike = [other for other in subjects if other.name == subject.name]
        marks = (
            lambda s: "",
            lambda s: f" (step {s.step})" if s.step is not None else "",
            lambda s: f" ({s.folder.resolve().name})" if s.folder else "",
            lambda s: f" ({s.folder.resolve().parent.name})" if s.folder else "",
        )
        mark = next((m for m in marks if max(Counter(map(m, alike)).values()) == 1), None)
        labels.append(subject.name + (mark(subject) if mark else f" ({number})"))
    return labels


def _title(found: Sequence[Findings]) -> str:
    graphs = dict.fromkeys(own.subject.source.name for own in found)
    who = f"the {found[0].words}" if len(found) == 1 else f"these {len(found)} models"
    return f"Did {who} learn {next(iter(graphs)) if len(graphs) == 1 else 'their graphs'}?"


def _statuses(
    found: Sequence[Findings], declared: Sequence[Analysis], broken: Mapping[str, str]
) -> pd.DataFrame:
    rows = []
    for own in found:
        for name in (name for analysis in declared for name in analysis.measures):
            status = (
                FAILED if name in own.failures else NOT_APPLICABLE if name in own.reasons else DONE
            )
            rows.append(
                (own.label, name, status, own.failures.get(name) or own.reasons.get(name, ""))
            )
    rows += [("all", f"the page's part on {name}", FAILED, why) for name, why in broken.items()]
    return pd.DataFrame(rows, columns=["checkpoint", "analysis", "status", "reason"])

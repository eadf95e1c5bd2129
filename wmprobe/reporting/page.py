"""One page of every analysis that applies to some subjects, side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from wmprobe.activity import counted, shown_as
from wmprobe.analysis import Analysis, Tables
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.families import with_states
from wmprobe.models.loading import as_subject, load
from wmprobe.models.subject import Subject
from wmprobe.reporting import catalogue, training
from wmprobe.reporting.stored import stacked
from wmprobe.reporting.writing import FAILED, write_up
from wmprobe.storage import output_file, write_atomic
from wmprobe.views.findings import Findings

Given = Subject | str | PathLike[str]


@dataclass(frozen=True)
class Report:
    """The page's path, its findings in sentences, and its tables by name.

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


@checked
def report(
    subjects: Given | Sequence[Given] | Mapping[str, Given],
    *,
    out: str | PathLike[str],
    overwrite: bool = False,
    only: str | Sequence[str] | None = None,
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
        only: The names of the analyses to run. By default, all.
        seed: Seed of every analysis.
        device: Where a model that is loaded from its folder runs.
        progress: Show progress on stderr.

    Returns:
        The page's ``path``, its findings as a ``summary``, and its ``tables`` by name.
        ``analyses`` has a row a ``checkpoint`` and ``analysis``, with its ``status`` and the
        ``reason`` where it does not apply or failed.
    """
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{out}: a report needs a file name that ends in .html.")
    path = output_file(out, overwrite=overwrite)
    labelled = _labelled(subjects, device)
    known = [*catalogue.analyses().values(), training.among([*labelled.values()])]
    declared = known if only is None else _chosen(known, only)
    found = []
    with shown_as("report", shown=progress):
        for label, given in counted(labelled.items(), "model"):
            subject = with_states(given, seed=seed)
            tables: Tables = {}
            failures: dict[str, str] = {}
            for analysis in counted([a for a in declared if a.takes(subject)], "analysis"):
                tables |= analysis.analyse(subject, seed=seed, failures=failures)
            found.append(findings(label, subject, tables, declared, failures=failures))
        written = write_up(found, declared, title=_title(found), strict=False)
    write_atomic(path, written.html)
    tables = stacked({own.label: dict(own.tables) for own in found}) | {"answers": written.answers}
    return Report(Path(out), written.summary, tables, written.analyses)


def _chosen(known: Sequence[Analysis], only: str | Sequence[str]) -> list[Analysis]:
    """With those that measure nothing, such as the one that states the task."""
    names = [only] if isinstance(only, str) else list(only)
    for name in names:
        require_choice("analysis", name, [each.name for each in known if each.measures])
    return [each for each in known if each.name in names or not each.measures]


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

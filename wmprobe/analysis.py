"""How an analysis is declared. The job, the report and the commands read these declarations."""

import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import pandas as pd
from markupsafe import Markup

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models.subject import Subject
from wmprobe.verdicts import Answer
from wmprobe.views.findings import Findings
from wmprobe.views.page import Block, Section

Tables = dict[str, pd.DataFrame]


class Measure(Protocol):
    """Gives one table, or several by name. Raises ``NotApplicableError`` with the reason."""

    def __call__(
        self, subject: Subject, /, *, seed: int
    ) -> pd.DataFrame | Mapping[str, pd.DataFrame]: ...


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """One analysis of a family of tasks. Name it ``ANALYSIS``, in any module of the family."""

    name: str
    tasks: Collection[str]
    place: int
    """Analyses run, and stand in a report, in the order of their places."""
    measures: Mapping[str, Measure] = field(default_factory=dict)
    """They compute, and know nothing of the page. A single table gets its measure's name."""
    sections: Callable[[Sequence[Findings]], list[Section]] = lambda found: []
    """Its part of a report, from the findings of the subjects whose task it takes."""
    sentences: Callable[[Sequence[Findings]], list[str]] = lambda found: []
    """Its findings in words, which open that part."""
    verdicts: Callable[[Findings], Mapping[str, Answer]] = lambda own: {}
    """The answers that it gives to the questions in ``wmprobe.verdicts``. A report links each to
    this analysis's first section."""
    introduce: Callable[[Subject], str] | None = None
    """A family's one line on what a subject is shown, for the top of a report."""
    opening: Callable[[Sequence[Findings]], list[Block]] = lambda found: []
    """A family's statement of its task, with an example, for the top of a report."""
    scripts: Callable[[], list[Markup]] = list
    in_job: bool = True
    """Whether ``run`` includes it. ``report`` includes every analysis."""
    method: int = 1
    """Raise it when a figure is corrected: a resumed job then computes the analysis again."""

    def takes(self, subject: Subject) -> bool:
        return subject.task.name in self.tasks

    def analyse(
        self, subject: Subject, *, seed: int, failures: dict[str, str] | None = None
    ) -> Tables:
        """The tables, with ``MEASURE_skipped`` for each measure that does not apply. Any other
        error is raised or, if ``failures`` is given, described there under the measure's name."""
        tables: Tables = {}
        for name, measure in self.measures.items() if self.takes(subject) else ():
            try:
                result = measure(subject, seed=seed)
            except NotApplicableError as reason:
                tables[f"{name}_skipped"] = pd.DataFrame({"reason": [str(reason)]})
            except Exception as error:
                if failures is None:
                    raise
                failures[name] = described(error)
            else:
                tables |= {name: result} if isinstance(result, pd.DataFrame) else result
        return tables

    def reasons(self, subject: Subject, tables: Mapping[str, pd.DataFrame]) -> dict[str, str]:
        """Why measures do not apply, from what :meth:`analyse` gave."""
        if not self.takes(subject):
            reason = f"It is for the task {' or '.join(self.tasks)}, not {subject.task.name}."
            return dict.fromkeys(self.measures, reason)
        skipped = {name: tables.get(f"{name}_skipped") for name in self.measures}
        return {
            name: table["reason"].iloc[0] for name, table in skipped.items() if table is not None
        }


def described(error: Exception) -> str:
    """An error in one line, with where it was raised unless it is the user's to mend."""
    if isinstance(error, UserError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(error).__name__} in {where}: {error!s:.500}"


def in_words(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """With the nodes in some columns as text, which any stored table can hold."""
    return table.assign(**{c: [n if n is None else str(n) for n in table[c]] for c in columns})

"""One subject's results, as a report's sections take them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from markupsafe import Markup

from wmprobe.models.subject import Subject
from wmprobe.views.page import Block
from wmprobe.views.wording import MODEL_WORDS


@dataclass(frozen=True, eq=False)
class Findings:
    """``label`` tells the subject from the others in its report. ``reasons`` says why an analysis
    does not apply, and ``failures`` how one broke."""

    label: str
    subject: Subject
    tables: Mapping[str, pd.DataFrame]
    reasons: Mapping[str, str] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)

    @property
    def words(self) -> str:
        """The subject in a sentence, after "the"."""
        plain = self.label if self.label.endswith("model") else f"model {self.label}"
        return MODEL_WORDS.get(self.label, plain)

    @property
    def heading(self) -> Markup:
        return Markup("<h3>The {}</h3>").format(self.words)

    def why_not(self, analysis: str) -> str:
        if analysis in self.failures:
            return f"This FAILED: {self.failures[analysis]}"
        return f"This does not apply. {self.reasons.get(analysis, '')}".rstrip()


def having(found: Iterable[Findings], table: str) -> list[Findings]:
    return [own for own in found if table in own.tables]


def by_label(found: Iterable[Findings], table: str) -> dict[str, pd.DataFrame]:
    """One table of each subject that has it."""
    return {own.label: own.tables[table] for own in having(found, table)}


def missing(found: Iterable[Findings], analysis: str) -> list[str]:
    """A paragraph for each reason why some subjects lack an analysis."""
    lacking: dict[str, list[str]] = {}
    for own in found:
        if analysis in own.reasons or analysis in own.failures:
            lacking.setdefault(own.why_not(analysis), []).append(own.words)
    return [
        f"The {', the '.join(names)}: {why[0].lower()}{why[1:]}" for why, names in lacking.items()
    ]


def for_each(
    found: Sequence[Findings], measure: str, blocks: Callable[[Findings], list[Block]]
) -> list[Block]:
    """The blocks of each subject that has the measure's table, then why the others lack it."""
    drawn = [block for own in having(found, measure) for block in blocks(own)]
    return [*drawn, *missing(found, measure)] if drawn else []


def readers(found: Iterable[Findings]) -> list[Findings]:
    """The subjects that have a context."""
    return [own for own in found if own.subject.in_context]

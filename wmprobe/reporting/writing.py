"""A report's page: the task, the models and the verdicts, with the evidence folded under them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from markupsafe import Markup

from wmprobe.analysis import Analysis, described
from wmprobe.reporting import subjects
from wmprobe.reporting.answers import Verdict, bars_of, tabulated, verdict_figure, verdicts_of
from wmprobe.verdicts import QUESTIONS
from wmprobe.views.findings import Findings
from wmprobe.views.page import Block, Picture, Section, Table, image, render_block, render_template
from wmprobe.views.terms import terms_in

DONE, NOT_APPLICABLE, FAILED = "done", "does not apply", "failed"
_MODELS_IN_WORDS = 3
"""With more models than this, a verdict has its word and its picture, and no sentence."""


@dataclass(frozen=True)
class WriteUp:
    """The page, its findings in sentences, its verdicts, and the status of each analysis."""

    html: str
    summary: list[str]
    answers: pd.DataFrame
    analyses: pd.DataFrame


def write_up(
    found: Sequence[Findings], declared: Sequence[Analysis], *, title: str, strict: bool = True
) -> WriteUp:
    """An error in an analysis's part of the page is raised or, unless ``strict``, shown there."""
    broken: dict[str, str] = {}

    def attempt(name: str, part: Callable[..., list], *given: Any) -> list:
        try:
            return part(*given)
        except Exception as error:
            if strict:
                raise
            broken[name] = described(error)
            return []

    summary: list[str] = []
    opening: list[Block] = [subjects.graphs_sentence(found)]
    scripts: list[Markup] = []
    parts: dict[str, list[Section]] = {}
    for analysis in declared:
        if taken := [own for own in found if analysis.takes(own.subject)]:
            name = analysis.name
            opening += attempt(name, analysis.opening, taken)
            summary += (said := attempt(name, analysis.sentences, taken))
            parts[name] = _opened_by(said, attempt(name, analysis.sections, taken))
            scripts += analysis.scripts()
    verdicts = [v for own in found for v in attempt("verdicts", verdicts_of, own, declared)]
    statuses = _statuses(found, declared, broken)
    alarms = subjects.alarms(found, statuses[statuses["status"] == FAILED])
    parts["models"] = [subjects.models_section(found), subjects.coverage_section(statuses)]
    html = render_template(
        "report.html",
        title=title,
        summary=alarms,
        scripts=list(dict.fromkeys(scripts)),
        introduction=[render_block(b) for b in opening if not isinstance(b, Picture)],
        examples=[render_block(b) for b in opening if isinstance(b, Picture)][:1],
        models=_introductions(found, declared),
        verdicts=_cards(verdicts, parts, in_words=len(found) <= _MODELS_IN_WORDS),
        sections=list(_folded(parts)),
    )
    return WriteUp(str(html), [*alarms, *summary], tabulated(verdicts), statuses)


def _opened_by(sentences: Sequence[str], sections: Sequence[Section]) -> list[Section]:
    """The sections that hold anything, with the analysis's findings at the top of the first."""
    filled = [section for section in sections if section.blocks]
    return [Section(s.title, [*sentences, *s.blocks]) for s in filled[:1]] + filled[1:]


def _introductions(found: Sequence[Findings], declared: Sequence[Analysis]) -> dict[str, str]:
    """Of a model that is asked in several ways, the first is the one that gets verdicts."""
    told: dict[str, str] = {}
    for own in found:
        lines = (a.introduce(own.subject) for a in declared if a.introduce and a.takes(own.subject))
        told.setdefault(own.label, next(lines, ""))
    return told


def _cards(
    verdicts: Sequence[Verdict], parts: Mapping[str, list[Section]], *, in_words: bool
) -> dict[str, list[dict[str, Any]]]:
    def card(verdict: Verdict) -> dict[str, Any]:
        answer = verdict.answer
        alt = "; ".join(f"{share.label} {share.value:.2f}" for share, _ in bars_of(answer))
        return {
            "label": verdict.checkpoint,
            "word": answer.word or "nowhere shown",
            "sentence": answer.sentence if in_words else "",
            "picture": image(verdict_figure(answer), alt, dpi=200) if alt else "",
            "evidence": f"{verdict.analysis}-1" if parts.get(verdict.analysis) else "",
        }

    return {q: [card(v) for v in verdicts if v.question == q] for q in QUESTIONS if verdicts}


def _folded(parts: Mapping[str, list[Section]]) -> Iterator[tuple]:
    """Each section's anchor, title, blocks, and the terms that it uses."""
    for name, sections in parts.items():
        for number, section in enumerate(sections, 1):
            texts = [section.title, *(text for block in section.blocks for text in _texts(block))]
            blocks = [render_block(block) for block in section.blocks]
            yield f"{name}-{number}", section.title, blocks, terms_in(texts)


def _texts(block: Block) -> list[str]:
    if isinstance(block, Table | Picture):
        return [block.caption]
    return [] if isinstance(block, Markup) else [block]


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

"""How often are the verdicts wrong, on models whose answers are known?"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Annotated, NamedTuple

import pandas as pd
from pydantic import Field

from wmprobe import stats
from wmprobe.errors import NotApplicableError, require_choice
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models.subject import Subject
from wmprobe.settings import Settings
from wmprobe.studies.cell import Cell, Job, Tables
from wmprobe.studies.known_answers import behaving, holding, walking
from wmprobe.studies.known_answers.case import Case
from wmprobe.studies.paths.settings import Axis
from wmprobe.studies.study import Findings, Study
from wmprobe.views.estimates import draw_estimates
from wmprobe.views.page import Picture, Section, Table


class _Group(NamedTuple):
    cases: Mapping[str, Case]
    judges: Sequence[Callable[[Subject, int], dict[str, str]]]
    """Each gives the words for some questions. They run in turn until a case has all of its own."""
    seconds: float
    """For one case."""


_GROUPS = {
    "behaviour": _Group(behaving.CASES, [behaving.words], 1.5),
    "inside": _Group(holding.CASES, [holding.words, behaving.words], 1.5),
    "walks": _Group(walking.CASES, [walking.words], 3.0),
}
CASES = {name: case for group in _GROUPS.values() for name, case in group.cases.items()}
_ERRORS = {
    "null": ("false positives", "A model that lacks the ability got a word that credits it."),
    "planted": ("false negatives", "A model that has the ability did not get the word for it."),
    "transformed": (
        "changes",
        "A word changed, though the model's answers and inner layers did not.",
    ),
}
_COLUMNS = ["case", "graph", "seed", "question", "expected", "word", "agrees", "kind"]


class KnownAnswersSettings(Settings):
    """Each of ``cases``, by default all, is built on each of ``graphs`` with each of ``seeds``."""

    graphs: Axis[str] = ("karate", "grid:6x6", "random:nodes=40,edges=100")
    seeds: Axis[Annotated[int, Field(ge=0, lt=2**32)]] = (0, 1, 2, 3, 4)
    cases: tuple[str, ...] = ()


def judge_cases(job: Job) -> Tables:
    """Some cases of one group, which share the models that they train."""
    group, found = _GROUPS[job.config["group"]], dict[str, dict[str, str]]()
    source = as_source(job.config["graph"], seed=job.seed, fresh=False)
    rows, skipped = [], []
    for case in map(group.cases.__getitem__, job.config["cases"]):
        original = found.get(case.original or "", {})
        expected = {question: (word,) for question, word in original.items()} or case.expected
        try:
            words = found[case.name] = _words(case, source, job.seed, group, set(expected))
        except NotApplicableError as reason:
            skipped.append((case.name, str(reason)))
            continue
        for question, agreeing in expected.items():
            word, either = words[question], " or ".join(agreeing)
            rows.append((case.name, question, either, word, word in agreeing, case.kind))
    return {
        "cases": pd.DataFrame(rows, columns=[c for c in _COLUMNS if c not in ("graph", "seed")]),
        "skipped": pd.DataFrame(skipped, columns=["case", "reason"]),
    }


def _words(
    case: Case, source: GraphSource, seed: int, group: _Group, asked: set[str]
) -> dict[str, str]:
    subject, words = case.build(source, seed), dict[str, str]()
    for judge in group.judges:
        words |= judge(subject, seed)
        if asked <= words.keys():
            break
    return words


def _plan(settings: KnownAnswersSettings) -> Iterator[Cell]:
    for name in settings.cases:
        require_choice("case", name, CASES)
    wanted = {*settings.cases, *(CASES[name].original for name in settings.cases)} or set(CASES)
    for seed, (label, group) in product(settings.seeds, _GROUPS.items()):
        by_graph: dict[str, list[str]] = {}
        for case in (case for case in group.cases.values() if case.name in wanted):
            for graph in [case.graph] if case.graph else settings.graphs:
                by_graph.setdefault(graph, []).append(case.name)
        for graph, names in by_graph.items():
            yield Cell(
                judge_cases,
                config={"group": label, "graph": graph, "cases": names},
                inputs={"graph": as_source(graph, seed=seed, fresh=False).fingerprint},
                seed=seed,
                labels={"graph": graph, "seed": seed},
                seconds=group.seconds * len(names),
            )


def _summarise(settings: KnownAnswersSettings, tables: Tables) -> Findings:
    if "cases" not in tables or tables["cases"].empty:
        return Findings()
    cases = tables["cases"][_COLUMNS]
    runs = cases.groupby(["kind", "case", "graph", "seed"], sort=False, as_index=False)[
        "agrees"
    ].all()
    rows, sections = [], []
    for kind, (error, meaning) in _ERRORS.items():
        if len(own := runs[runs["kind"] == kind]):
            # The cases on one graph and seed share their trained models.
            rate = stats.share(~own["agrees"], groups=own.groupby(["graph", "seed"]).ngroup())
            rows.append((error, (~own["agrees"]).sum(), len(own), *rate))
            sections.append(_section(error, meaning, own, cases[cases["kind"] == kind]))
    errors = pd.DataFrame(rows, columns=["error", "wrong", "trials", "rate", "ci_low", "ci_high"])
    picture = Picture(
        draw_estimates(errors.drop(columns="wrong")),
        "A run is one model on one graph with one seed. It is wrong if any of its words is.",
    )
    return Findings(
        summary=[
            f"{row.error.capitalize()}: {row.wrong} of {row.trials} runs."
            for row in errors.itertuples()
        ],
        tables={"errors": errors, "cases": cases},
        pictures={"errors": picture},
        sections=[Section("How often a verdict is wrong", [picture]), *sections],
    )


def _section(error: str, meaning: str, runs: pd.DataFrame, words: pd.DataFrame) -> Section:
    by_case = runs.groupby("case", sort=False)["agrees"].agg(
        runs="size", wrong=lambda ok: (~ok).sum()
    )
    by_case = by_case.assign(model=[CASES[name].about for name in by_case.index]).reset_index()
    wrong = words.loc[~words["agrees"], _COLUMNS[:6]]
    return Section(
        error.capitalize(),
        [
            meaning,
            Table(by_case, "By case", folded=False),
            *([Table(wrong, "The wrong words", folded=False)] if len(wrong) else []),
        ],
    )


STUDY = Study(
    name="known-answers",
    title="Are the verdicts right where the answer is known?",
    settings=KnownAnswersSettings,
    plan=_plan,
    summarise=_summarise,
)

"""From graded replies to the report that the ``qa`` studies share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from wmprobe import stats
from wmprobe.graphqa.ask_scores import (
    baselines,
    doubts,
    main_score,
    paired_gain,
    score_replies,
    with_interval,
)
from wmprobe.graphqa.ask_servers import server_doubts
from wmprobe.graphqa.figures import SCORE_NAMES, paper_table
from wmprobe.studies.qa.settings import QaSettings
from wmprobe.studies.study import Findings
from wmprobe.views.page import Block, Picture, Section, Table

POOLED = "all"
_MEANINGS = {
    "accuracy": "Accuracy is the mean over questions and runs",
    "auroc": "AUROC is how often a question whose truth is Yes gets higher log-odds of Yes than "
    "one whose truth is No, within a task and condition; guessing scores 0.5. It stands",
}
_READING = (
    ", with a 95% interval that resamples graphs. Beside it are the accuracies of three rules: "
    "majority always gives the commonest answer to these questions; edge_count guesses from the "
    "number of edges without reading them; copy repeats the answer of a demonstration. A gain "
    "compares the same questions with and without demonstrations."
)


@dataclass(frozen=True)
class Contrast:
    """A claim of GraphICL: the score where ``first`` holds, less that where ``second`` does."""

    name: str
    first: Callable[[pd.DataFrame], pd.Series]
    second: Callable[[pd.DataFrame], pd.Series]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """``queries`` are the columns that say what is asked, ``conditions`` how. The last of
    ``queries`` also gets the value ``all`` where ``pooled``. ``draw`` gets one model's scores."""

    caption: str
    queries: Sequence[str]
    conditions: Sequence[str]
    draw: Callable[[pd.DataFrame], Mapping[str, Picture]]
    contrast: Contrast
    pooled: bool = False


def report(config: QaSettings, replies: pd.DataFrame, layout: Layout) -> Findings:
    """Scores, the study's contrast, and a section for each model."""
    scores, contrasts = _scores(replies, layout), _contrasts(replies, layout)
    summary, warnings, sections = [], [], []
    score = main_score(replies)
    name = SCORE_NAMES[score]
    pictures: dict[str, Picture] = {}
    for number, (model, own) in enumerate(scores.groupby("model", sort=False), 1):
        said, compared = replies[replies.model == model], contrasts[contrasts.model == model]
        summary += _sentences(str(model), said, own, compared, layout)
        by = [key for key in (*layout.queries, *layout.conditions) if key != "task"]
        found = doubts(said, by, temperature=config.sampling.temperature)
        found += server_doubts([m for m in config.models if m.name == model], said, config.sampling)
        warnings += [f"{model}: {doubt}" if config.other_models else doubt for doubt in found]
        drawn = layout.draw(own)
        pictures |= {key + (f"-{number}" if number > 1 else ""): p for key, p in drawn.items()}
        table = paper_table(own, rows=layout.queries, columns=layout.conditions)
        caption, contrast = f"{layout.caption}: {name} in percent", f"{name} {layout.contrast.name}"
        blocks: list[Block] = [*drawn.values(), Table(table, caption, folded=False)]
        blocks += [Table(compared.drop(columns="model"), contrast, folded=False)]
        blocks += [Table(own.drop(columns="model"), "Every score, with its gain and its counts")]
        sections.append(Section(f"{name} of {model}", [_MEANINGS[score] + _READING, *blocks]))
    return Findings(
        summary=summary,
        warnings=warnings,
        tables={"scores": scores, "contrasts": contrasts},
        columns=[
            *(["model"] if config.other_models else []),
            *layout.queries,
            *layout.conditions,
            *with_interval(replies),
            *("majority", "edge_count", "copy", "gain"),
        ],
        pictures=pictures,
        sections=sections,
    )


def in_words(estimate: Sequence[float], form: str = ".2f") -> str:
    """A figure with its interval."""
    value, low, high = estimate
    if pd.isna(value):
        return "not measurable"
    return f"{value:{form}} " + (
        "(no interval)" if pd.isna(low) else f"({low:{form}} to {high:{form}})"
    )


def _scores(replies: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    last = layout.queries[-1]
    parts = [replies]
    if layout.pooled and replies[last].nunique() > 1:
        parts.append(replies.assign(**{last: POOLED}, own_task=replies.task))
    tables = []
    for part in parts:
        for _, asked in part.groupby(["model", *layout.queries], sort=False):
            by = ["model", *layout.queries, *layout.conditions]
            alone = asked[asked.shots == 0]
            gains = [
                paired_gain(rows, alone) if rows.shots.iloc[0] else stats.UNMEASURED
                for _, rows in asked.groupby(by, sort=False)
            ]
            gained = pd.DataFrame(gains).set_axis(["gain", "gain_low", "gain_high"], axis=1)
            tables.append(pd.concat([_scored(asked, by), gained], axis=1))
    return pd.concat(tables, ignore_index=True)


def _scored(replies: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """A row pooled over tasks keeps each task's own majority."""
    if "own_task" not in replies or "task" not in by:
        return score_replies(replies, by)
    apart = replies.assign(shown=replies.task, task=replies.own_task)
    table = score_replies(apart, ["shown" if name == "task" else name for name in by])
    return table.rename(columns={"shown": "task"})


def _contrasts(replies: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    contrast, main = layout.contrast, layout.queries[0]
    rows = []
    for model, own in replies.groupby("model", sort=False):
        parts = dict(list(own.groupby(main, sort=False)))
        for name, part in (parts | {POOLED: own} if len(parts) > 1 else parts).items():
            gain = paired_gain(part[contrast.first(part)], part[contrast.second(part)])
            rows.append((model, name, *gain))
    return pd.DataFrame(rows, columns=["model", main, "difference", "ci_low", "ci_high"])


def _sentences(
    model: str, replies: pd.DataFrame, scores: pd.DataFrame, contrasts: pd.DataFrame, layout: Layout
) -> list[str]:
    overall = score_replies(replies, ["model"]).iloc[0]
    own = scores[scores[layout.queries[-1]] != POOLED]
    score, low, _ = columns = with_interval(replies)
    above = (own[low] > baselines(own).max(axis=1)).sum()
    difference = contrasts[["difference", "ci_low", "ci_high"]].iloc[-1].tolist()
    return [
        f"{model}: {SCORE_NAMES[score]} {in_words(overall[columns].tolist())} on "
        f"{overall.questions:,} questions over all conditions. It is clearly above every baseline "
        f"in {above} of {len(own)} conditions.",
        f"{SCORE_NAMES[score]} {layout.contrast.name}: {in_words(difference, '+.2f')}.",
    ]

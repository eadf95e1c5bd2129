"""From the log-odds of episodes to the figures that the verdicts rest on."""

from collections.abc import Callable
from math import nan
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from wmprobe import stats
from wmprobe.graphqa.episodes import OTHER_GRAPH, OTHER_TASK, SAME_GRAPH, SHOTS
from wmprobe.graphqa.log_odds import question_scores
from wmprobe.graphqa.mechanism.account import UPDATES, beyond_place_and_answer
from wmprobe.graphqa.mechanism.association import relate_within_query
from wmprobe.studies.cell import Tables
from wmprobe.studies.paths.evidence import seed_interval

Score = Literal["accuracy", "auroc"]
Estimates = dict[str, stats.Estimate]
Episodes = Annotated[int, Field(ge=2, le=100_000)]

CONDITIONS = {
    "none": (OTHER_GRAPH, 0),
    "two": (OTHER_GRAPH, 2),
    "four": (OTHER_GRAPH, SHOTS),
    "same_graph": (SAME_GRAPH, SHOTS),
    "other_task": (OTHER_TASK, SHOTS),
}
CONTRASTS = {
    "shots": ("four", "none"),
    "graph": ("same_graph", "four"),
    "task": ("four", "other_task"),
}
"""Each assumption, as the condition that should score higher and the one that it should beat."""


def estimate(tables: Tables, score: Score) -> pd.DataFrame:
    """A row for each ``model``, ``reader`` and ``measure``.

    The interval of one network goes by episode. Several seeds, which each have their own episodes,
    get Student's interval over the seeds.
    """
    found: dict[tuple[str, str, str], list[stats.Estimate]] = {}
    measures: dict[str, Callable[[pd.DataFrame, Score], Estimates]] = {
        "answers": of_answers,
        "effects": of_effects,
        "pulls": of_pulls,
    }
    for name in (name for name in measures if name in tables):
        for _, rows in tables[name].groupby(["model", "reader", "seed"], sort=False):
            model, reader = rows["model"].iloc[0], rows["reader"].iloc[0]
            for measure, figure in measures[name](rows.reset_index(drop=True), score).items():
                found.setdefault((model, reader, measure), []).append(figure)
    return pd.DataFrame(
        [
            (*key, *(own[0] if len(own) == 1 else seed_interval([e.value for e in own])), len(own))
            for key, own in found.items()
        ],
        columns=["model", "reader", "measure", "value", "ci_low", "ci_high", "seeds"],
    )


def scored(rows: pd.DataFrame, column: str, score: Score) -> np.ndarray:
    """Each query's part in the score. AUROC compares within a task, and a tie is half right."""
    if score == "accuracy":
        return (1 + np.sign(rows[column].to_numpy()) * _signs(rows)) / 2
    asked = rows.assign(log_odds=rows[column], graph=rows.episode)
    parts = [question_scores(own).auroc for _, own in asked.groupby("task")]
    return pd.concat(parts).loc[rows.index].to_numpy()


def edge_count(rows: pd.DataFrame) -> float:
    """The accuracy of the best guess from the task and the number of edges, fitted to these very
    queries, and so no less than any such rule would score."""
    yes = (rows.truth == "Yes").groupby([rows.task, rows.edges]).transform("mean")
    return float(np.maximum(yes, 1 - yes).mean())


def of_answers(answers: pd.DataFrame, score: Score) -> Estimates:
    """The score of each condition and the effect of each assumption, and the same of copying."""
    parts = {
        name: answers[(answers.demonstrations == kind) & (answers.shots == shots)]
        for name, (kind, shots) in CONDITIONS.items()
    }
    episodes = parts["none"].episode
    own = {name: scored(rows, "log_odds", score) for name, rows in parts.items()}
    copied = {
        name: scored(rows.assign(says=(rows["copy"] - 0.5) * _signs(rows)), "says", score)
        for name, rows in parts.items()
    }
    found = {"edge_count": stats.Estimate(edge_count(parts["none"]), nan, nan)}
    for prefix, hits in {"": own, "copy_": copied}.items():
        for name, values in hits.items():
            found[prefix + name] = stats.mean(values, groups=episodes).within(0, 1)
        for name, (first, second) in CONTRASTS.items():
            found[prefix + name] = stats.mean(hits[first] - hits[second], groups=episodes)
    return found


def _signs(rows: pd.DataFrame) -> np.ndarray:
    return np.where(rows.truth == "Yes", 1, -1)


def changes(effects: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """How far each column is from the log-odds alone, less its task's mean. A shift that all
    queries share may come from the prompt's layout, which the account does not speak of."""
    moved = effects[columns].sub(effects.alone, axis=0)
    return (moved - moved.groupby(effects.task).transform("mean")).round(9)


def of_effects(effects: pd.DataFrame, score: Score) -> Estimates:
    """``additive``: the share of the variance of the joint effect that the sum of single effects
    explains as it stands; ``rescaled``: once multiplied by the best ``slope``. ``gain``: of the
    demonstrations. For each update: its own gain, and that as a share of theirs.
    """
    joint, summed = changes(effects, ["together", "summed"]).to_numpy(dtype=float).T
    index = pd.factorize(effects.episode)[0]
    jj, js, ss = (np.bincount(index, p) for p in (joint * joint, joint * summed, summed * summed))

    def figure(formula: Callable[[float, float, float], float]) -> stats.Estimate:
        if not jj.any():
            return stats.UNMEASURED
        with np.errstate(divide="ignore", invalid="ignore"):
            return stats.bootstrap(lambda r: formula(*(p[r].sum() for p in (jj, js, ss))), len(jj))

    alone = scored(effects, "alone", score)
    gain = scored(effects, "together", score) - alone
    found = {
        "additive": figure(lambda jj, js, ss: (2 * js - ss) / jj).within(most=1),
        "rescaled": figure(lambda jj, js, ss: js * js / (jj * ss)).within(0, 1),
        "slope": figure(lambda jj, js, ss: js / ss),
        "gain": stats.mean(gain, groups=index),
    }
    for update in UPDATES:
        own = scored(effects, update, score) - alone
        found[f"gain_{update}"] = stats.mean(own, groups=index)
        with np.errstate(divide="ignore", invalid="ignore"):
            found[update] = stats.ratio(own, gain, groups=index)
    return found


def of_pulls(pulls: pd.DataFrame, score: Score) -> Estimates:
    """The mean ``pull``, and its correlation with ``relevance`` beyond place and answer."""
    (test,) = relate_within_query(beyond_place_and_answer(pulls), ["pull"]).itertuples()
    return {
        "pull": stats.mean(pulls["pull"], groups=pulls.episode),
        "relevance": stats.Estimate(test.correlation, test.ci_low, test.ci_high).within(-1, 1),
    }

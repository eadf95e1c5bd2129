"""Accuracy beside its interval and its baselines, and what should make a reader doubt it."""

import warnings
from collections.abc import Iterable, Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.graphqa.backends.base import ANSWERED, UNANSWERED
from wmprobe.graphqa.log_odds import SCORES, mean_score
from wmprobe.graphqa.question import Question, answer_text

_FOLDS = 5
_FEWEST_TO_WARN = 4
_ENDS = ("", "_low", "_high")


def edge_count_hits(questions: Iterable[Question]) -> dict[str, float]:
    """By question id, whether counting edges gives the right answer without reading them.

    The guess is a tree of depth two on the number of edges and of edges a node, fitted to the
    task's questions about graphs of other sizes: a Yes and a No made to one size would otherwise
    each vote against the other. It is NaN for a task whose graphs all have one size.
    """
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    tasks: dict[str, list[Question]] = {}
    for question in questions:
        tasks.setdefault(question.task, []).append(question)
    hits: dict[str, float] = {}
    for asked in tasks.values():
        graphs = [f"{q.graph.nodes} {len(q.graph.edges)}" for q in asked]
        sizes = [(len(q.graph.edges), len(q.graph.edges) / max(q.graph.nodes, 1)) for q in asked]
        truth = np.unique([answer_text(q.truth) for q in asked], return_inverse=True)[1]
        right = np.full(len(asked), nan)
        if (folds := min(_FOLDS, len(set(graphs)))) > 1:
            tree = DecisionTreeClassifier(max_depth=2, random_state=0)
            with warnings.catch_warnings():
                # Numbers and orders make many small classes, which scikit-learn remarks on.
                warnings.simplefilter("ignore", UserWarning)
                guess = cross_val_predict(tree, sizes, truth, groups=graphs, cv=GroupKFold(folds))
            right = guess == truth
        hits |= {q.id: float(hit) for q, hit in zip(asked, right, strict=True)}
    return hits


def scored(replies: pd.DataFrame) -> pd.DataFrame:
    """The replies that accuracy covers, with ``correct``.

    A cut-off or unparsed reply is not correct. A prompt that the model never got is left out, as
    are a filtered reply and a question whose truth is undecided.
    """
    kept = replies[replies.status.isin(ANSWERED) & (replies.truth != "undecided")]
    return kept.assign(correct=(kept.status == "complete") & (kept.verdict == "correct"))


def score_replies(replies: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A row for each group of replies. Baselines cover the same questions as accuracy."""
    groups = replies.groupby(list(by), sort=False, dropna=False)
    return pd.DataFrame([dict(zip(by, key, strict=True)) | _score(rows) for key, rows in groups])


def _score(replies: pd.DataFrame) -> dict[str, Any]:
    kept = scored(replies)
    questions = kept.drop_duplicates("id")
    commonest = sum(rows.truth.value_counts().iloc[0] for _, rows in questions.groupby("task"))
    complete = replies.status == "complete"
    estimate = accuracy(kept)
    return {
        "questions": len(questions),
        "replies": len(kept),
        "accuracy": estimate.value,
        "ci_low": estimate.ci_low,
        "ci_high": estimate.ci_high,
        "majority": commonest / len(questions) if len(questions) else nan,
        "edge_count": questions["edge_count"].astype(float).mean(),
        "copy": questions["copy"].astype(float).mean(),
        "leaks": questions["leaks"].astype(float).mean(),
        "unparsed": int((complete & (replies.verdict == "unparsed")).sum()),
        **{s: int((replies.status == s).sum()) for s in ("cut_off", *UNANSWERED)},
        "undecided": int((replies.truth == "undecided").sum()),
        "one_answer": _one_answer(kept),
        **{
            f"{name}{end}": figure
            for name in SCORES
            if name in kept
            for end, figure in zip(_ENDS, mean_score(kept[name], kept.graph), strict=True)
        },
    }


def accuracy(kept: pd.DataFrame) -> stats.Estimate:
    """The mean over questions of their share of correct runs.

    Runs of a question are not independent, nor are questions on one graph, so the interval goes
    by graph.
    """
    questions = kept.groupby("id", sort=False).agg({"correct": "mean", "graph": "first"})
    return stats.share(questions.correct, groups=questions.graph)


def main_score(replies: pd.DataFrame) -> str:
    """The column by which conditions compare. A shift of all log-odds moves accuracy alone."""
    return "auroc" if "auroc" in replies else "accuracy"


def with_interval(table: pd.DataFrame) -> list[str]:
    """The columns of :func:`main_score` and its interval, in a table of scores."""
    auroc = [f"auroc{end}" for end in _ENDS]
    return auroc if "auroc" in table else ["accuracy", "ci_low", "ci_high"]


def baselines(scores: pd.DataFrame) -> pd.DataFrame:
    """What :func:`main_score` must pass. A constant answer has an AUROC of a half."""
    table = scores[["majority", "edge_count", "copy"]]
    return table.assign(majority=0.5) if "auroc" in scores else table


def paired_gain(treated: pd.DataFrame, control: pd.DataFrame) -> stats.Estimate:
    """The gain in :func:`main_score` from ``control`` to ``treated``, on the questions that both
    cover."""
    column = "auroc" if "auroc" in treated else "correct"
    after, before = (
        scored(rows).groupby("id").agg({column: "mean", "graph": "first"}).dropna()
        for rows in (treated, control)
    )
    shared = after.index.intersection(before.index)
    return stats.difference(
        after[column][shared], before[column][shared], groups=after.graph[shared]
    )


def _one_answer(kept: pd.DataFrame) -> str | None:
    said = kept[kept.answer.notna()]
    varied = len(said) >= _FEWEST_TO_WARN and said.truth.nunique() > 1
    return str(said.answer.iloc[0]) if varied and said.answer.nunique() == 1 else None


def doubts(replies: pd.DataFrame, by: Sequence[str], *, temperature: float) -> list[str]:
    """Sentences on whatever makes these accuracies mean less than they seem to."""
    found = []
    for task, rows in scored(replies).groupby("task", sort=False):
        groups = [part for _, part in rows.groupby(list(by), sort=False, dropna=False)]
        if (answer := _one_answer(rows)) is not None:
            found.append(
                f"On {task} the model's one answer throughout is {answer}: "
                "its accuracy is that answer's share, not skill. "
                + ("Read its auroc." if "auroc" in rows else "Its logits may still show some.")
            )
        elif stuck := sum(_one_answer(part) is not None for part in groups):
            found.append(
                f"On {task} the model gives one answer throughout in {stuck} of {len(groups)} "
                "conditions (see one_answer)."
            )
    complete = replies.status == "complete"
    counts = {
        "were cut off, and count as not correct": replies.status == "cut_off",
        "state no answer, and count as not correct": complete & (replies.verdict == "unparsed"),
        "had a prompt too long for the model; accuracy leaves them out, which favours small "
        "graphs": replies.status == "too_long",
        "were withheld by the server's filter, and are left out": replies.status == "filtered",
        "failed, and are left out until the same command gets them": replies.status == "failed",
        "are to questions that the solver left undecided": replies.truth == "undecided",
        "follow demonstrations that give the answer away: compare with copy": replies["leaks"],
    }
    for what, rows_hit in counts.items():
        if count := int(rows_hit.sum()):
            found.append(f"{count:,} of {len(replies):,} replies {what}.")
    if temperature > 0 and _runs_are_identical(replies, by):
        found.append(
            "Every run of every question gave the same text, although the temperature is "
            f"{temperature:g}. The backend may ignore sampling; the runs then count as one."
        )
    return found


def _runs_are_identical(replies: pd.DataFrame, by: Sequence[str]) -> bool:
    texts = scored(replies).groupby([*by, "id"], dropna=False).reply_hash
    repeated = texts.nunique()[texts.size() > 1]
    return len(repeated) > 1 and bool((repeated == 1).all())

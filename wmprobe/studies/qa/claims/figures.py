"""A picture for each assumption and one for the account, with a panel or a row for each model."""

from collections.abc import Mapping
from pathlib import PurePath

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmprobe.graphqa.mechanism.account import beyond_place_and_answer
from wmprobe.graphqa.mechanism.association import within_query
from wmprobe.stats import Estimate
from wmprobe.studies.qa.claims.measures import changes
from wmprobe.studies.qa.claims.verdicts import by_measure
from wmprobe.views.style import BLUE, GREEN, GREY, ORANGE, drawing, legend, literal, panels

TICKS = {
    "shots": {"none": "0", "two": "2", "four": "4"},
    "graph": {"four": "other", "same_graph": "same"},
    "task": {"other_task": "other", "four": "same"},
}
_GAINS = {"gain": "shown", "gain_predicted": "predicted", "gain_equal_weights": "equal"}
_MOST_POINTS = 600


def _title(model: object) -> str:
    return literal(PurePath(str(model)).name, 24)


@drawing
def draw_assumption(estimates: pd.DataFrame, claim: str, score: str) -> Figure:
    """The scores of the conditions that one assumption compares."""
    models, ticks = list(estimates.groupby("model", sort=False)), TICKS[claim]
    figure, axes = panels(len(models), size=(2.5, 2.8), sharey=True)
    for axis, (model, own) in zip(axes, models, strict=True):
        found, ideal = (by_measure(own[own.reader == reader]) for reader in ("model", "ideal"))
        _points(axis, found, ticks)
        axis.plot([found[f"copy_{name}"].value for name in ticks], "x", color=ORANGE, label="copy")
        axis.axhline(found["edge_count"].value, color=GREY, linestyle="--", label="edge count")
        if ideal:
            best = [ideal[name].value for name in ticks]
            axis.plot(best, "_", markersize=18, color=GREEN, label="ideal learner")
        axis.set_title(_title(model), fontsize="medium")
        axis.set_xlabel("demonstrations" if claim == "shots" else f"demonstrations' {claim}")
    axes[0].set_ylabel(score)
    legend(axes)
    return figure


@drawing
def draw_account(
    estimates: pd.DataFrame, effects: pd.DataFrame, pulls: pd.DataFrame, score: str
) -> Figure:
    """The three tests. The points are those of a model's first seed."""
    models = list(effects.model.unique())
    figure, axes = panels(3, len(models), size=(2.6, 2.3))
    for model, (left, middle, right) in zip(models, axes.reshape(-1, 3), strict=True):
        moved = changes(_first(effects, model), ["summed", "together"]).head(_MOST_POINTS)
        left.plot(moved.summed, moved.together, ".", color=BLUE, alpha=0.4, markersize=4)
        left.axline((0, 0), slope=1, color=GREY, linestyle="--")
        left.set(xlabel="sum of single effects", ylabel="joint effect")
        related = within_query(beyond_place_and_answer(_first(pulls, model)), "pull")
        middle.plot(*related[:_MOST_POINTS].T, ".", color=BLUE, alpha=0.4, markersize=4)
        middle.set(xlabel="relevance", ylabel="pull", title=_title(model))
        middle.locator_params(axis="x", nbins=3)
        middle.ticklabel_format(axis="x", scilimits=(-2, 2))
        rows = estimates[(estimates.model == model) & (estimates.reader == "model")]
        _points(right, by_measure(rows), _GAINS)
        right.axhline(0, color=GREY, linestyle="--")
        right.tick_params(axis="x", labelrotation=30)
        right.set_ylabel(f"gain in {score}")
    return figure


def _first(table: pd.DataFrame, model: str) -> pd.DataFrame:
    own = table[(table.model == model) & (table.reader == "model")]
    return own[own.seed == own.seed.iloc[0]]


def _points(axis: Axes, found: Mapping[str, Estimate], ticks: Mapping[str, str]) -> None:
    values, low, high = zip(*(found[name] for name in ticks), strict=True)
    axis.vlines(range(len(ticks)), low, high, color=BLUE)
    axis.plot(values, "o", color=BLUE, label="model")
    axis.set_xticks(range(len(ticks)), list(ticks.values()))
    axis.set_xlim(-0.5, len(ticks) - 0.5)

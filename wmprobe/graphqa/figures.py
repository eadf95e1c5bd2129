"""Figures and tables of language models' accuracy on graph questions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmprobe.graphqa.ask_scores import baselines, main_score, with_interval
from wmprobe.views.labels import distinct_labels
from wmprobe.views.style import (
    BLUE,
    COLOURS,
    GREY,
    drawing,
    legend,
    literal,
    panels,
)

SCORE_NAMES = {"accuracy": "Accuracy", "auroc": "AUROC"}
GAIN_CAPTION = (
    "The score gained over no demonstrations, in points. A star marks a gain whose 95% interval "
    "excludes zero; chance alone stars about one in twenty."
)
_BASELINES = {"majority": "--", "edge_count": ":"}


def paper_table(
    scores: pd.DataFrame, *, rows: Sequence[str], columns: Sequence[str]
) -> pd.DataFrame:
    """The score in percent with its interval, a column a condition, then the baselines."""
    lines = []
    for key, part in scores.groupby(list(rows), sort=False):
        line = dict(zip(rows, key, strict=True))
        for _, score in part.iterrows():
            name = ", ".join(_condition(column, score[column]) for column in columns)
            line[name.removesuffix(", none")] = _percent(*score[with_interval(scores)])
        widest = baselines(part).loc[part.questions.idxmax()]
        lines.append(line | {name: _percent(widest[name]) for name in _BASELINES})
    table = pd.DataFrame(lines)
    return table[[name for name in table if name not in _BASELINES] + list(_BASELINES)]


@drawing
def plot_accuracy(scores: pd.DataFrame, *, by: Sequence[str], series: str | None = None) -> Figure:
    """The score against ``shots``: a panel for each value of ``by``, a line for each ``series``."""
    groups = list(scores.groupby(list(by), sort=False))
    across = scores[by[-1]].nunique() if len(by) > 1 else 5
    if len(by) > 1:
        places = {name: list(scores[name].unique()) for name in by}
        groups.sort(key=lambda g: [places[n].index(v) for n, v in zip(by, g[0], strict=True)])
    across = min(len(groups), across if across > 1 else 4)
    size = (max(2.0, 7.0 / across), 2.5)
    figure, axes = panels(across, count=len(groups), size=size, sharey=True)
    names = list(scores.loc[scores.shots > 0, series].unique()) if series else []
    for axis, (key, part) in zip(axes, groups, strict=False):
        _draw_panel(axis, part, series, names)
        axis.set_title(literal(", ".join(map(str, key)), 32), fontsize="medium")
    for axis in axes[::across]:
        axis.set_ylabel(SCORE_NAMES[main_score(scores)], fontsize="medium")
    for axis in axes[-across:]:
        axis.set_xlabel("demonstrations", fontsize="medium")
    legend(axes)
    return figure


def _draw_panel(axis: Axes, part: pd.DataFrame, series: str | None, names: list[str]) -> None:
    widest = baselines(part).loc[part.questions.idxmax()]
    for name, style in _BASELINES.items():
        axis.axhline(widest[name], color=GREY, linestyle=style, label=name.replace("_", " "))
    lines = {name: part[(part[series] == name) | (part.shots == 0)] for name in names}
    for place, (name, line) in enumerate((lines or {"model": part}).items()):
        line, colour = line.sort_values("shots"), COLOURS[place % len(COLOURS)]
        x = line.shots + (line.shots > 0) * 0.03 * part.shots.max() * (
            place - max(len(lines) - 1, 0) / 2
        )
        score, low, high = (line[column] for column in with_interval(line))
        reach = _reach(score, low, high)
        axis.errorbar(x, score, reach, marker="o", markersize=4, color=colour, label=literal(name))
        axis.plot(x, line["copy"], "x", color=colour if lines else GREY)
    axis.plot([], [], "x", color=GREY, label="copy")
    axis.set(ylim=(-0.03, 1.03), xticks=sorted(part.shots.unique()))


@drawing
def plot_gain(scores: pd.DataFrame, *, rows: str, columns: str) -> Figure:
    """The gain over zero-shot, for each kind of query and each kind of demonstration."""
    shown = scores[scores[columns] != "none"]
    ys, xs = list(scores[rows].unique()), list(shown[columns].unique())
    gains = np.full((len(ys), max(len(xs), 1)), np.nan)
    figure, (axis,) = panels(size=(3.2 + 0.6 * len(xs), 2.0 + 0.45 * len(ys)))
    limit = max(10.0, 100 * np.nanmax([0.0, *shown.gain.abs()]))
    for _, score in shown.dropna(subset=["gain"]).iterrows():
        y, x = ys.index(score[rows]), xs.index(score[columns])
        gains[y, x] = gain = 100 * score.gain
        star = "*" if score.gain_low > 0 or score.gain_high < 0 else ""
        colour = "white" if abs(gain) > 0.6 * limit else "black"
        axis.text(
            x, y, f"{gain:+.1f}{star}", ha="center", va="center", fontsize="small", color=colour
        )
    image = axis.imshow(gains, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    axis.set_xticks(range(len(xs)), list(distinct_labels(xs).values()), rotation=35, ha="right")
    axis.set_yticks(range(len(ys)), list(distinct_labels(ys).values()))
    axis.set(xlabel="demonstrations", ylabel="query")
    figure.colorbar(image, ax=axis, label="gain, in points")
    return figure


@drawing
def plot_mechanism(fit: pd.DataFrame, association: pd.DataFrame) -> Figure:
    """The update's lead over its controls, and the correlation of relevance with accuracy."""
    figure, (left, right) = panels(2, size=(4.8, 2.8))
    controls = fit[fit.predictor != "update"]
    _draw_estimates(left, controls.predictor, controls.lead, controls.lead_low, controls.lead_high)
    left.set_xlabel("the update's lead, in cosine")
    names = association.within + " (" + association.demonstrations + ")"
    _draw_estimates(right, names, association.correlation, association.ci_low, association.ci_high)
    right.set(xlabel="relevance against accuracy", xlim=(-1.05, 1.05))
    return figure


def _draw_estimates(
    axis: Axes, names: pd.Series, values: pd.Series, low: pd.Series, high: pd.Series
) -> None:
    axis.axvline(0, color=GREY)
    axis.errorbar(values, range(len(names)), xerr=_reach(values, low, high), fmt="o", color=BLUE)
    for place in np.flatnonzero(values.isna()).tolist():
        axis.text(0, place, " nothing varies", va="center", color=GREY, fontsize="small")
    axis.set_yticks(range(len(names)), [name.replace("_", " ") for name in names])
    axis.set_ylim(len(names) - 0.5, -0.5)


def _reach(values: pd.Series, low: pd.Series, high: pd.Series) -> np.ndarray:
    return np.nan_to_num(np.array([values - low, high - values], dtype=float)).clip(0)


def _condition(column: str, value: object) -> str:
    return f"{value}-shot" if column == "shots" else str(value)


def _percent(value: float, *interval: float) -> str:
    if pd.isna(value):
        return "n/a"
    bounds = "\N{EN DASH}\N{WORD JOINER}".join(f"{100 * bound:.0f}" for bound in interval)
    return f"{100 * value:.1f}" + (f" ({bounds})" if interval else "")

"""Explanations as figures, and the causes of wrong answers in a report."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.graphs.source import Node
from wmprobe.paths.context_drawing import draw_edges, edge_layout
from wmprobe.paths.explanation.measure import explain
from wmprobe.tasks.verdicts import Query
from wmprobe.views.circuit_figures import worded_heatmap
from wmprobe.views.findings import Findings, for_each, having
from wmprobe.views.labels import distinct_labels
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import interval_bars
from wmprobe.views.style import BLUE, GREY, RED, Tables, drawing, draws, ink, literal, panels
from wmprobe.views.wording import percent


@draws("cause count repaired control")
@drawing
def draw_causes(tables: Tables) -> Figure:
    """From ``explain``: the share that each cause's repair puts right. A tick marks the control."""
    figure, axes = panels(len(tables), size=(5.0, 2.4))
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        table = table[table["count"] > 0] if table["count"].any() else table
        names = [f"{row.cause} ({row['count']})" for _, row in table.iterrows()]
        interval_bars(axis, names, table, "repaired", np.where(table["confirmed"], BLUE, GREY))
        axis.plot(table["control"].astype(float), range(len(table)), "|", color=ink(), ms=14)
        axis.set_title(literal(title, 48), fontsize="small")
        axis.set_xlabel("share put right by the repair")
    return figure


@draws("Explanation", "steps", "edges", "heads", "lens", "step", "query")
@drawing
def draw_explanation(
    steps: pd.DataFrame,
    edges: pd.DataFrame,
    heads: pd.DataFrame,
    lens: pd.DataFrame,
    step: int,
    query: Query,
) -> Figure:
    """From ``explain`` with a query. Blue helps the right token, and red misleads."""
    parts: list[tuple[Callable[[Axes, pd.DataFrame], None], pd.DataFrame]]
    parts = [(partial(_edges, source=query.source), edges), (partial(_margins, step=step), steps)]
    parts = [part for part in (*parts, (_lens, lens), (_heads, heads)) if len(part[1])]
    figure, axes = panels(count=len(parts), size=(6.4, 2.7))
    for axis, (draw, table) in zip(axes, parts, strict=True):
        draw(axis, table)
    return figure


def _margins(axis: Axes, steps: pd.DataFrame, step: int) -> None:
    margins, words = steps["margin"].fillna(0), distinct_labels(steps["said"], 12)
    axis.bar(steps["step"], margins, color=np.where(margins < 0, RED, BLUE))
    axis.axhline(0, color=ink(), linewidth=0.6)
    labels = [f"{place}: {words[word]}" for place, word in enumerate(steps["said"])]
    axis.set_xticks(steps["step"], labels, rotation=35, ha="right", fontsize="small")
    axis.get_xticklabels()[step].set_fontweight("bold")
    axis.set_ylabel("margin, in logits")
    axis.set_title("The answer, token by token", fontsize="medium")


def _edges(axis: Axes, table: pd.DataFrame, source: Node) -> None:
    edges = list(zip(table["source"], table["target"], strict=True))
    effects = dict(zip(edges, table["effect"].astype(float).fillna(0), strict=True))
    scale = max(1e-9, *map(abs, effects.values()))
    walked = [edge for edge, own in zip(edges, table["walked"], strict=True) if own]
    layout, shown = edge_layout([effects], keep=walked)
    values = {edge: effects[edge] for edge in shown}
    draw_edges(axis, layout, values, source, walked, scale)
    axis.set_aspect("auto")
    axis.set_axis_off()
    title = "Effect of each edge" if table["effect"].notna().any() else "A right answer"
    axis.set_title(f"{title}; the model's walk is dashed" if walked else title, fontsize="medium")


def _lens(axis: Axes, table: pd.DataFrame) -> None:
    shown = distinct_labels(table["top"], 10)
    cells = table.assign(words=table["top"].map(shown)).pivot(index="layer", columns="step")
    worded_heatmap(axis, cells["right"].astype(float), cells["words"])
    for text in axis.texts:
        text.set_fontsize("xx-small")
    axis.set_xlabel("step")
    axis.set_title("Each layer's top token; blue if right", fontsize="medium")


def _heads(axis: Axes, table: pd.DataFrame) -> None:
    cells = table.pivot_table("effect", "layer", "head", dropna=False)
    limit = np.nanmax([1e-9, table["effect"].abs().max()])
    image = axis.imshow(cells, cmap="RdBu", vmin=-limit, vmax=limit, origin="lower", aspect="auto")
    axis.set(xlabel="head", ylabel="layer", xticks=cells.columns, yticks=cells.index)
    axis.set_title("Effect of each head", fontsize="medium")
    axis.figure.colorbar(image, ax=axis, label="logits")


def _sentences(found: Sequence[Findings]) -> list[str]:
    return [cause_sentence(own.tables["causes"], own.words) for own in having(found, "causes")]


def cause_sentence(table: pd.DataFrame, name: str = "model") -> str:
    if not (total := table["count"].sum()):
        return f"The {name} gave no wrong answer."
    row = table.loc[table["count"].idxmax()]
    text = (
        f"Of the {name}'s {total:,} wrong answers, {row['count']:,} are put down to: {row.cause}."
    )
    if not row.tested:
        return text
    return (
        f"{text} The repair ({row.repair}) puts {percent(row.repaired)} right and a control "
        f"{percent(row.control)}, which {'confirms' if row.confirmed else 'does not confirm'} it."
    )


def _blocks(own: Findings) -> list[Block]:
    if not (table := own.tables["causes"])["count"].any():
        return []
    caption = (
        f"The wrong answers of the {own.words}, by likely cause. Each cause has a repair, such as "
        "hiding the wrong turn. The tick is a change of the same size elsewhere; blue beats it."
    )
    return [Picture(draw_causes(table), caption), Table(table, "Causes, repairs and controls")]


ANALYSIS = Analysis(
    name="explanation",
    tasks=PATH_TASKS,
    place=45,
    measures={"causes": partial(explain, queries=1000)},
    sentences=_sentences,
    sections=lambda found: [Section("Wrong answers", for_each(found, "causes", _blocks))],
)

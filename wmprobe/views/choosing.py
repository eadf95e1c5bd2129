"""Which figure a result gets. A table is known by its columns, so one read from a file is too."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from wmprobe import views
from wmprobe.errors import UserError
from wmprobe.results import Result
from wmprobe.views.estimates import draw_estimates
from wmprobe.views.style import DRAWN, drawing, named, stacked


def plot(result: Any, *, ax: Any = None, width: float | None = None, **options: Any) -> Figure:
    """Draw what an analysis returned.

    Args:
        result: A result or a table; a list of them; or several by their titles. A table with a
            column ``checkpoint``, as the main job writes, counts as one for each model.
        ax: Axes for each panel, or a figure or subfigure to draw in. By default, a new figure.
        width: That new figure's, in inches: 3.3 fits a column. By default it is at most 7.
        options: Those of the drawing function, such as ``head`` for attention by edge.
    """
    views.import_figures()
    if isinstance(result, pd.DataFrame) and "checkpoint" in result:
        parts = result.groupby("checkpoint", sort=False)
        result = {name: part.drop(columns="checkpoint") for name, part in parts}
    return _plot(result, ax=ax, width=width, **options)


@drawing
def _plot(tables: dict[str, Any], **options: Any) -> Figure:
    chosen = {title: _chosen(result) for title, result in tables.items()}
    (draw, parts), *others = chosen.values()
    if "tables" in inspect.signature(draw).parameters and all(d is draw for d, _ in others):
        return draw({title: own[0] for title, (_, own) in chosen.items()}, **options)
    return stacked(plot, named(tables), **options) if others else draw(*parts, **options)


def _chosen(result: Any) -> tuple[Callable[..., Figure], list[Any]]:
    """The drawing function, and what it is given."""
    if isinstance(result, Result):
        if type(result).__name__ not in DRAWN:
            return _chosen(result.main_table)
        draw, attributes = DRAWN[type(result).__name__]
        return draw, [getattr(result, attribute) for attribute in attributes]
    if not isinstance(result, pd.DataFrame):
        raise UserError(f"There is no figure of a {type(result).__name__}.")
    if result.empty:
        raise UserError("There is nothing to draw: the table is empty.")
    fitting = [needs for needs in DRAWN if {*needs.split()} <= {*result.columns}]
    closest = max(fitting, key=lambda needs: len(needs.split()), default=None)
    return draw_estimates if closest is None else DRAWN[closest][0], [result]

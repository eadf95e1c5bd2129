"""What all figures share. They are built without pyplot, so no global state changes."""

import functools
import inspect
import io
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import ceil, inf
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib import rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure, FigureBase

from wmprobe.errors import UserError
from wmprobe.views.labels import add_fallback_fonts
from wmprobe.views.labels import literal as literal

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#8a93a1",
)
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY)
PAGE_WIDTH = 7.0
"""Inches of text across a paper's page."""

Tables: TypeAlias = Mapping[str, pd.DataFrame]
"""A table for each model's name."""
_LEAST_SHARE = 0.6
"""Of its own width, which a panel keeps before the panels take another row."""
_LETTER = 0.56 / 72
"""A letter's mean width, in inches a point of its size."""


class _ShownFigure(Figure):
    """A figure that a notebook shows whether or not pyplot was ever imported."""

    def draw(self, renderer: RendererBase) -> None:
        add_fallback_fonts(self)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


@dataclass
class _Canvas:
    """Where the drawing under way goes: on the caller's axes, in a figure, or in a new one."""

    axes: list[Axes] | None = None
    figure: FigureBase | None = None
    width: float | None = None
    used: int = 0


_canvas: ContextVar[_Canvas | None] = ContextVar("canvas", default=None)


@contextmanager
def _on(canvas: _Canvas) -> Iterator[None]:
    token = _canvas.set(canvas)
    try:
        yield
    finally:
        _canvas.reset(token)


DRAWN: dict[str, tuple[Callable[..., Figure], tuple[str, ...]]] = {}
"""What :func:`draws` has declared."""


def draws(what: str, *attributes: str) -> Callable[[Callable[..., Figure]], Callable[..., Figure]]:
    """Make a function the figure that ``plot`` gives to a table or a result.

    ``what`` lists the columns that tell the table, and the longest list that fits wins. Or it names
    a result's class, whose ``attributes`` the function is given.
    """

    def declare(draw: Callable[..., Figure]) -> Callable[..., Figure]:
        DRAWN[what] = draw, attributes
        return draw

    return declare


def drawing(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    """Give a function that draws on :func:`panels` the options ``ax`` and ``width``.

    A parameter named ``tables`` always gets tables by their titles, though the caller may give one
    or a list. Any other function draws one table, and is called for each of several.
    """
    signature = inspect.signature(draw)

    @functools.wraps(draw)
    def placed(*args: Any, ax: Any = None, width: float | None = None, **options: Any) -> Figure:
        given, canvas = signature.bind(*args, **options), _canvas.get()
        if canvas is None or ax is not None or width is not None:
            canvas = _chosen_canvas(ax, width)
        if "tables" in given.arguments:
            given.arguments["tables"] = named(given.arguments["tables"])
        stacks = "tables" not in given.arguments and given.args and _several(given.args[0])
        with _on(canvas):
            figure = (stacked if stacks else _called)(draw, *given.args, **given.kwargs)
        if ax is None:
            return figure
        # A subfigure cannot be saved, so the whole figure is returned.
        while figure.figure is not figure:
            figure = figure.figure
        add_fallback_fonts(figure)
        return figure

    own = inspect.signature(placed, follow_wrapped=False).parameters
    parameters = [*signature.parameters.values(), own["ax"], own["width"]]
    placed.__signature__ = signature.replace(parameters=sorted(parameters, key=lambda p: p.kind))  # type: ignore[attr-defined]
    return placed


def _chosen_canvas(ax: Any, width: float | None) -> _Canvas:
    if width is not None and (ax is not None or not 1 <= width < inf):
        raise UserError("width is a new figure's, of 1 inch or more. It does not go with ax.")
    if ax is None or isinstance(ax, FigureBase):
        return _Canvas(figure=ax, width=width)
    axes = list(np.ravel(list(ax.values()) if isinstance(ax, Mapping) else ax))
    if not all(isinstance(axis, Axes) for axis in axes):
        raise UserError(f"ax takes matplotlib axes or a figure, not a {type(ax).__name__}.")
    return _Canvas(axes=axes)


def _called(draw: Callable[..., Figure], /, *args: Any, **options: Any) -> Figure:
    figure = draw(*args, **options)
    if (_canvas.get() or _Canvas()).axes is None:
        _wrap_titles(figure)
    return figure


def _several(given: object) -> bool:
    return isinstance(given, Mapping | list | tuple)


def named(given: Any) -> dict[str, Any]:
    """One table, a list of them, or several by their titles, as the last."""
    if not _several(given):
        return {"": given}
    if not given:
        raise UserError("There is nothing to draw: give at least one table.")
    pairs = given.items() if isinstance(given, Mapping) else enumerate(given, 1)
    return {str(title): table for title, table in pairs}


def stacked(draw: Callable[..., Figure], /, *args: Any, **options: Any) -> Figure:
    """One drawing under another, for each title in the first argument."""
    canvas = _canvas.get() or _Canvas()
    calls = {
        title: [named(a)[title] if isinstance(a, type(args[0])) else a for a in args]
        for title in named(args[0])
    }
    if canvas.axes is not None:
        for title, call in calls.items():
            first, figure = canvas.used, draw(*call, **options)
            axis = canvas.axes[first]
            axis.set_title(f"{literal(title, 48)}\n{axis.get_title()}".strip())
        return figure
    with _on(_Canvas(width=canvas.width)):
        sizes = np.array([draw(*call, **options).get_size_inches() for call in calls.values()])
    heights = sizes[:, 1] + 0.3
    whole: Any = canvas.figure or _new_figure(sizes[:, 0].max(), heights.sum())
    rows = whole.subfigures(len(calls), squeeze=False, height_ratios=heights).ravel()
    for row, (title, call) in zip(rows, calls.items(), strict=True):
        with _on(_Canvas(figure=row)):
            _called(draw, *call, **options)
        row.suptitle(literal(title, 48))
    return whole


def _new_figure(width: float, height: float) -> Figure:
    return _ShownFigure(figsize=(width, height), layout="constrained")


def panels(
    columns: int = 1,
    rows: int = 1,
    *,
    size: tuple[float, float] = (3.6, 2.9),
    sharey: bool = False,
    count: int | None = None,
    shrinks: bool = True,
) -> tuple[Figure, np.ndarray]:
    """A figure and its axes, flat, row by row: a grid of them, or ``count`` in rows of ``columns``.

    ``size`` is one panel's, in inches at matplotlib's usual font size. Under :func:`drawing` the
    axes may be the caller's, and panels are narrowed and moved to further rows to fit the page.
    """
    canvas, count = _canvas.get(), max(1, columns * rows if count is None else count)
    if canvas and canvas.axes is not None:
        given = canvas.axes[canvas.used : canvas.used + count]
        canvas.used += count
        if len(given) < count:
            raise UserError(
                f"This figure has at least {canvas.used} panels, and ax has {len(canvas.axes)}. "
                "Give axes for each panel, or a figure or subfigure to draw in."
            )
        return given[0].figure, np.array(given)  # type: ignore[return-value]
    wide, high = np.array(size) * rcParams["font.size"] / rcParamsDefault["font.size"]
    columns = max(1, min(columns, count))
    width = wide * columns
    if canvas:
        exact = _inches(canvas.figure) if canvas.figure else canvas.width or _users_width()
        room = exact or PAGE_WIDTH
        if width > room:
            columns = max(1, min(columns, int(room / (_LEAST_SHARE * wide) + 1e-6)))
            columns = ceil(count / ceil(count / columns))
        least = wide * (_LEAST_SHARE if shrinks else 1)
        width = exact or max(min(wide * columns, room), least)
    rows = ceil(count / columns)
    figure: Any = (canvas and canvas.figure) or _new_figure(width, high * rows)
    axes = np.asarray(figure.subplots(rows, columns, squeeze=False, sharey=sharey)).ravel()
    for axis in axes[count:]:
        axis.remove()
    for axis in axes[:count]:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_prop_cycle(color=series_colours())
    return figure, axes[:count]


def _users_width() -> float | None:
    changed = list(rcParams["figure.figsize"]) != list(rcParamsDefault["figure.figsize"])
    return rcParams["figure.figsize"][0] if changed else None


def _inches(part: Any) -> float:
    return part.bbox.width / part.figure.dpi


def series_colours() -> Sequence[Any]:
    """Colours that only tell series apart: the user's cycle, if one is set."""
    cycle = rcParams["axes.prop_cycle"]
    if cycle == rcParamsDefault["axes.prop_cycle"]:
        return COLOURS
    return cycle.by_key().get("color", COLOURS)


def ink() -> Any:
    """The colour of plain marks, which shows on the user's background."""
    return rcParams["text.color"]


def legend(axes: Sequence[Axes] | np.ndarray, keys: Mapping[str, Any] | None = None) -> None:
    """One legend under the panels, of ``keys`` or of all that has a label. On the caller's axes it
    goes in the last panel, since the rest of their figure is not ours."""
    keys = keys or {
        label: handle
        for axis in axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    if not keys:
        return
    look: dict[str, Any] = {"handles": list(keys.values()), "labels": list(keys)}
    usual = rcParams["legend.fontsize"] == rcParamsDefault["legend.fontsize"]
    look |= {"fontsize": "small"} if usual else {}
    if (_canvas.get() or _Canvas()).axes is not None:
        axes[-1].legend(**look)
        return
    figure: Any = axes[0].figure
    entry = (max(map(len, keys)) + 9) * _LETTER * 0.83 * rcParams["font.size"]
    lines = ceil(len(keys) / max(1, int(_inches(figure) / entry)))
    figure.legend(**look, loc="outside lower center", ncols=ceil(len(keys) / lines), frameon=False)
    if isinstance(figure, _ShownFigure):
        figure.set_figheight(figure.get_figheight() + (lines - 1) * rcParams["font.size"] / 60)


def _wrap_titles(figure: Figure) -> None:
    for axis in figure.axes:
        if (place := axis.get_subplotspec()) and axis.get_title():
            room = (_inches(axis.figure) - 0.6) / place.get_gridspec().ncols
            letters = max(12, int(room / (_LETTER * float(axis.title.get_fontsize()))))
            lines = axis.get_title().splitlines()
            axis.title.set_text("\n".join(textwrap.fill(line, letters) for line in lines))

"""What lets a result draw and show itself. ``views`` is imported only when one does."""

import dataclasses
import functools
from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec

import pandas as pd
from pandas.plotting import PlotAccessor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")
_OUR_OPTIONS = {"ax", "width", "head"}


def _plot(result: object, **options: Any) -> "Figure":
    return resolve_name("wmprobe.views.choosing:plot")(result, **options)


def _html(result: object, tables: dict[str, pd.DataFrame]) -> str:
    return resolve_name("wmprobe.views.notebook:display_html")(result, tables)


class Result:
    """A result that holds tables. A notebook shows its figure, and those tables."""

    _shown: ClassVar[tuple[str, ...]] = ()
    """The attributes to show, the main one first. By default, the fields that are tables."""

    def plot(self, **options: Any) -> "Figure":
        """Draw it. The options, such as ``ax`` and ``width``, are those of ``views.plot``."""
        return _plot(self, **options)

    @property
    def main_table(self) -> pd.DataFrame:
        """What is drawn, unless a figure is declared for the whole result."""
        return next(iter(self._tables().values()))

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = self._shown or [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        parts = {name: getattr(self, name) for name in names}
        return {name: part for name, part in parts.items() if isinstance(part, pd.DataFrame)}

    def _repr_html_(self) -> str:
        return _html(self, self._tables())


class _TablePlot(PlotAccessor):
    """With no arguments, or only ``ax`` and ``width``, the analysis's figure. Otherwise, and as in
    ``.plot.bar()``, pandas's own."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        if args or options.keys() - _OUR_OPTIONS:
            return super().__call__(*args, **options)
        return _plot(self._parent, **options)


def self_drawing(table: pd.DataFrame) -> pd.DataFrame:
    """Give this one table its ``plot()`` and its notebook display.

    It stays a plain ``DataFrame``: a subclass would fail ``assert_frame_equal`` against one, and
    its pickle would need wmprobe. So a copy or a selection has pandas's ``plot`` again.
    """
    object.__setattr__(table, "plot", _TablePlot(table))
    object.__setattr__(table, "_repr_html_", lambda: _html(table, {"": table}))
    return table


def drawn(analysis: Callable[Arguments, pd.DataFrame]) -> Callable[Arguments, pd.DataFrame]:
    """Mark an analysis that returns a table, so that the table draws itself."""

    @functools.wraps(analysis)
    def drawing_itself(*args: Arguments.args, **options: Arguments.kwargs) -> pd.DataFrame:
        return self_drawing(analysis(*args, **options))

    return drawing_itself

"""A study: its settings, the cells that they call for, and what it makes of their tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from wmprobe.errors import require_choice
from wmprobe.settings import Settings, merged
from wmprobe.studies.cell import Cell, CellResult, Tables
from wmprobe.views.page import Picture, Section

Config = TypeVar("Config", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a study reports.

    ``tables`` are written as CSV beside those of the cells, and the first is the one printed
    (its ``columns`` only, where they are given).
    ``pictures`` are written as PNG; ``sections`` say where pictures and tables stand in the page.
    """

    summary: Sequence[str] = ()
    warnings: Sequence[str] = ()
    tables: Tables = field(default_factory=dict)
    columns: list[str] | None = None
    pictures: Mapping[str, Picture] = field(default_factory=dict)
    sections: Sequence[Section] = ()


def _nothing(config: Any, tables: Tables) -> Findings:
    return Findings()


def _every_core(config: Any) -> int | None:
    return None


def _never(cell: Cell, result: CellResult) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class Study(Generic[Config]):
    """A grid of cells with a report.

    ``scales`` holds, for ``quick`` and ``paper``, the settings that differ from the defaults.
    ``plan`` lists the cells; a cell that others need may be left out unless its tables are wanted.
    ``summarise`` gets the finished cells' tables. After a failure those lack some rows, and a table
    that no finished cell made is absent. ``workers`` limits the default number of local processes.
    A finished cell that is ``outdated`` is computed again in its own folder, as are those that
    need it.
    """

    name: str
    title: str
    settings: type[Config]
    plan: Callable[[Config], Iterable[Cell]]
    summarise: Callable[[Config, Tables], Findings] = _nothing
    scales: Mapping[str, Mapping[str, Any]] = field(
        default_factory=lambda: {"quick": {}, "paper": {}}
    )
    workers: Callable[[Config], int | None] = _every_core
    outdated: Callable[[Cell, CellResult], bool] = _never

    def configure(self, scale: str, changes: Mapping[str, Any]) -> Config:
        """The settings at a scale, with ``changes`` laid over them."""
        require_choice("scale", scale, self.scales)
        return self.settings(**merged(self.scales[scale], changes))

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

    Args:
        name: What its folder's record calls it.
        title: Of its report.
        settings: The class of its settings, with their defaults.
        plan: Lists the cells that some settings call for. One that others need may be left out,
            unless its tables are wanted.
        summarise: Makes findings of the settings and the finished cells' tables. After a failure
            those lack some rows, and a table that no finished cell made is absent.
        scales: For ``quick`` and ``paper``, the settings that differ from the defaults.
        workers: Limits the default number of local processes.
        outdated: Picks finished cells to compute again in their own folders, with those that need
            them.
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
        """The settings to run with.

        Args:
            scale: One of ``scales``.
            changes: Laid over that scale's settings.
        """
        require_choice("scale", scale, self.scales)
        return self.settings(**merged(self.scales[scale], changes))

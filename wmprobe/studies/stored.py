"""The stored cells that a study computes again."""

from collections.abc import Mapping
from typing import Any

from wmprobe.studies.cell import Cell, CellResult
from wmprobe.studies.study import Study


def outdated(
    study: Study[Any], cells: Mapping[str, Cell], results: Mapping[str, CellResult]
) -> set[str]:
    """The finished cells that the study no longer accepts, and those computed from them."""
    keys: set[str] = set()
    for key, cell in cells.items():
        if key in results and (
            any(need.key in keys for need in cell.needs.values())
            or study.outdated(cell, results[key])
        ):
            keys.add(key)
    return keys

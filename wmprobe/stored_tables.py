"""Tables as JSON values that come back exactly: by column in a cell, by row in the main job."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd


def to_columns(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Columns of plain values. ``DataFrame.to_json`` would round the floats."""
    return [
        {
            "name": str(name),
            "float": column.dtype.kind == "f",
            "values": [_plain(value) for value in column.tolist()],
        }
        for name, column in _flat(table).items()
    ]


def from_columns(columns: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """A column of nulls is still one of numbers, if it was."""
    return pd.DataFrame(
        {c["name"]: pd.Series(c["values"], dtype=float if c["float"] else None) for c in columns}
    )


def to_rows(table: pd.DataFrame) -> dict[str, Any]:
    """The same values a row at a time, under each column's NumPy kind."""
    values = {column["name"]: column["values"] for column in to_columns(table)}
    return {
        "columns": {str(name): dtype.kind for name, dtype in _flat(table).dtypes.items()},
        "rows": [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)],
    }


def from_rows(stored: Mapping[str, Any]) -> pd.DataFrame:
    return from_columns(
        [
            {"name": name, "float": kind == "f", "values": [row[name] for row in stored["rows"]]}
            for name, kind in stored["columns"].items()
        ]
    )


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index() if any(name is not None for name in table.index.names) else table


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if pd.isna(value):
        return None
    return value if isinstance(value, str | int | float | dict) else str(value)

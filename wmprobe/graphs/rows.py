"""Lists of rows, in memory or in JSON: pairs, edges with data, or subject, relation and object."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.listing import shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.tables.columns import choose_columns
from wmprobe.graphs.tables.rows import is_number
from wmprobe.graphs.tables.separator import SAMPLE_ROWS
from wmprobe.graphs.tables.triples import are_facts, are_triples


def arrange_rows(
    rows: list[Any], options: ReadOptions, *, where: str
) -> tuple[list[Any], list[str]]:
    """Rows that start with their source and target and may end with attributes, and notes.

    Rows of three words may be triples or edges with a label each. Where their values do not say
    which, that is an error.
    """
    if not rows or not all(isinstance(row, tuple | list | np.ndarray) for row in rows):
        return rows, []
    width = min(map(len, rows))
    by_number = str(options.labels).isdecimal()
    if width < 2 or not (options.endpoints or by_number or _are_three_values(rows)):
        return rows, []
    values = [[str(row[i]) for row in rows[:SAMPLE_ROWS]] for i in range(width)]
    if not (options.endpoints or by_number or are_triples(values) or are_facts(values)):
        _refuse_doubt(rows, values, where)
        return rows, []
    source, target, label = choose_columns(None, values, options, where=where)
    name = "label" if options.labels is None else options.labels
    edges = [
        (row[source], row[target], {} if label is None else {name: row[label]}) for row in rows
    ]
    return edges, [f"Edges run from item {source + 1} of each row to item {target + 1}."]


def _are_three_values(rows: list[Any]) -> bool:
    return all(len(row) == 3 and not isinstance(row[2], Mapping) for row in rows)


def _refuse_doubt(rows: list[Any], values: list[list[str]], where: str) -> None:
    first, middle, last = map(set, values)
    if not (first & middle or any(map(is_number, middle)) or all(map(is_number, last))):
        raise UserError(
            f"{where}: {shown(tuple(rows[0]))} could be a subject, a relation and an object, or an "
            "edge and its label. Pass --labels 2 or --labels 3 (in Python, labels=2 or labels=3) "
            "for the place of the label, or --columns 1,2 for that of the nodes."
        )

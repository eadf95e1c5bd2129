"""Where a table's data begin: below its titles, and below its header if it has one."""

import re
from collections.abc import Sequence

from wmprobe.graphs.listing import listed
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.tables.columns import (
    is_counter,
    is_measure,
    names_endpoints,
    sounds_like_header,
)
from wmprobe.graphs.tables.rows import MISSING, SPACES, Row, Table, filled, is_number
from wmprobe.graphs.tables.separator import MOST_TITLE_ROWS, usual
from wmprobe.graphs.tables.triples import are_triples


def count_titles(table: Table, rows: list[Row]) -> int:
    """How many of the first rows are titles or export details."""
    for i, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
        fits = table.sep != SPACES or table.width - 1 <= len(cells) <= table.width
        if fits and names_endpoints(cells):
            below = _cells(rows[i + 1 :])
            above = [other for _, other in rows[:i] if filled(other) > 1]
            if not any(_recurs(other, below) or all(map(is_number, other[:2])) for other in above):
                return i
    count = 0
    while count < min(len(rows) - 1, MOST_TITLE_ROWS) and _is_title(rows[count], rows[count + 1 :]):
        count += 1
    return count


def _is_title(row: Row, below: list[Row]) -> bool:
    number, cells = row
    words = [cell for cell in cells if cell]
    if all(map(is_number, words)) or _recurs(words, _cells(below)):
        return False
    width = usual(len(other) for _, other in below)
    if width < 2:
        return False
    if len(words) == 1 or (words[0].endswith(":") and not below[-1][1][0].endswith(":")):
        return True
    over_numbers = not is_number(words[0]) and all(map(is_number, below[-1][1][:2]))
    if width - 1 <= len(cells) <= width:
        return over_numbers and not any(map(is_number, below[0][1][:2]))
    return over_numbers or below[0][0] > number + 1


def has_header(table: Table, rows: list[Row], options: ReadOptions) -> bool:
    """Whether the first row names columns. Refuses to guess when nothing speaks either way."""
    (number, cells), body = rows[0], rows[1:]
    if options.header is not None:
        return options.header
    labels = [] if options.labels is None or options.unlabelled else [options.labels]
    if names_endpoints(cells) or any(not str(c).isdigit() for c in (*options.endpoints, *labels)):
        return True
    words = [cell for cell in cells if cell]
    if len(words) < 2:
        return False
    if not body:
        worded = len(words) > 2 and all(len(word) > 1 and not is_number(word) for word in words)
        named = worded and sounds_like_header(cells)
        return named or not cells[0] or any(map(is_measure, cells[2:]))
    columns = columns_of(body, len(cells))
    if not cells[0] and all(columns[0]):
        return True
    over_numbers = [
        i
        for i, cell in enumerate(cells)
        if cell.lower() not in MISSING and not is_number(cell) and _is_numeric(columns[i])
    ]
    below = _cells(body)
    if all(map(is_number, words)):
        # pandas heads unnamed columns 0, 1, 2...
        return (
            is_counter(words)
            and words[0] == "0"
            and not any(map(is_number, body[0][1][:2]))
            and not {"0", "1"} & _cells(body, 2)
        )
    if any(map(is_number, words)):
        return False
    if any(is_measure(cells[i]) for i in over_numbers):
        return True
    if words[0] == words[1] or _recurs(words, _cells(body, 2)):
        return False
    # A few numbers in one column of names say little: names may be numbers.
    if over_numbers and (over_numbers not in ([0], [1]) or len(body) > 4):
        return True
    if _recurs(words, below) or (not over_numbers and _resembles(words, below)):
        return False
    if sounds_like_header(cells):
        return True
    if any(not set(words[:2]).isdisjoint(other) for _, other in table.rows(number + 1)):
        return False
    if are_triples(columns) and {cells[0], cells[2]} & {*columns[0], *columns[2]}:
        return False
    raise table.text.error(
        number,
        f"{listed(words)} could be a header or an edge: neither name occurs again. "
        "Pass --header or --no-header.",
    )


def commented_header(table: Table, first: Row) -> list[str] | None:
    """Column names in the comment just above the data, as SNAP and NumPy write them."""
    above = [line for number, line in table.remarks if number < first[0]]
    cells = table.split(above[-1].lstrip("#%/ ")) if above else None
    return cells if cells and len(cells) == len(first[1]) and names_endpoints(cells) else None


def columns_of(rows: list[Row], width: int) -> list[list[str]]:
    """The cells column by column, with short rows padded."""
    rows = rows[: max(6, 200_000 // width)]
    return [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(width)]


def _is_numeric(column: Sequence[str]) -> bool:
    present = [cell for cell in column if cell.lower() not in MISSING]
    return bool(present) and sum(map(is_number, present)) >= 0.6 * len(present)


def _cells(rows: list[Row], most: int = 12) -> set[str]:
    return {cell for _, cells in rows for cell in cells[:most]}


def _recurs(cells: list[str], below: set[str]) -> bool:
    return any(cell and not is_number(cell) and cell in below for cell in cells[:2])


def _resembles(words: list[str], below: set[str]) -> bool:
    """Whether both names are of a kind with the others: 'n1' with 'n7', or 'a' with 'c'."""

    def kind(name: str) -> str:
        return "?" if len(name) == 1 and name.isalpha() else re.sub(r"\d+", "0", name)

    return words[:2] != ["u", "v"] and set(map(kind, words[:2])) <= set(map(kind, below))

"""One sheet of an Excel workbook, as a table of text."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterator
from io import BytesIO, StringIO
from itertools import islice
from typing import Any

from wmprobe.errors import UserError, suggestion
from wmprobe.graphs import limits
from wmprobe.graphs.files.text import Text
from wmprobe.graphs.listing import counted, listed, shown
from wmprobe.graphs.tables.columns import names_endpoints
from wmprobe.graphs.tables.separator import MOST_TITLE_ROWS, SAMPLE_ROWS


def sheet_text(data: bytes, *, sheet: str | None, where: str, name: str) -> tuple[Text, list[str]]:
    """The sheet's rows as lines with tabs between their cells, and notes."""
    import openpyxl

    with zipfile.ZipFile(BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES:
            raise _too_large(where, f"{limits.WORKBOOK_BYTES:,} bytes, unpacked,")
    try:
        # openpyxl warns of each style and extension that it could not write back.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(BytesIO(data), read_only=True, data_only=True)
            for each in book.worksheets:
                # Some programs state too small a size, and rows beyond it would be lost.
                each.reset_dimensions()
            chosen = _choose(book.worksheets, sheet, where)
            rows = list(_rows(chosen, where))
    except UserError:
        raise
    except Exception as error:  # openpyxl lets out whatever a damaged part makes it raise.
        raise UserError(
            f"{where}: the workbook is damaged ({error!s:.200}). Save it again, or as CSV."
        ) from error
    others = len(book.worksheets) - 1
    left = f", leaving {counted(others, 'other sheet')} (see --member)" if others else ""
    notes = [f"Took the sheet {shown(chosen.title)}{left}."]
    if errors := sum(row.count(None) for row in rows):
        notes.append(f"Read {counted(errors, 'cell')} with an error, such as #N/A, as empty.")
    width, lines = max(map(len, rows), default=0), StringIO()
    csv.writer(lines, delimiter="\t", lineterminator="\n").writerows(
        row + [""] * (width - len(row)) if row else row for row in rows
    )
    return Text(lines.getvalue().encode(errors="replace"), where, name), notes


def _choose(sheets: list[Any], wanted: str | None, where: str) -> Any:
    """The sheet asked for, or the only one that can hold the edges."""
    titles = {sheet.title: sheet for sheet in sheets}
    if wanted is not None:
        if wanted not in titles:
            raise UserError(f"{where} has no sheet {wanted!r}.{suggestion(wanted, titles)}")
        return titles[wanted]
    tops = {
        title: [[cell for cell in row if cell] for row in islice(_rows(sheet, where), SAMPLE_ROWS)]
        for title, sheet in titles.items()
        if sheet.sheet_state == "visible"
    }
    tables = [title for title, rows in tops.items() if any(len(row) > 1 for row in rows)]
    found = (
        [title for title in tables if re.search(r"(?i)\b(edge|link)", title)]
        or [title for title in tables if any(map(names_endpoints, tops[title][:MOST_TITLE_ROWS]))]
        or tables
    )
    if len(found) > 1:
        raise UserError(f"{where} has several sheets: {listed(found)}. Choose one with --member.")
    if not found:
        raise UserError(f"{where}: no visible sheet has two columns, so it has no edges.")
    return titles[found[0]]


def _rows(sheet: Any, where: str) -> Iterator[list[str | None]]:
    """Each row up to its last filled cell."""
    widest = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        widest = max(widest, len(cells), 1)
        if number * widest > limits.SHEET_CELLS:
            raise _too_large(where, f"{limits.SHEET_CELLS:,} cells")
        row = list(map(_as_shown, cells))
        while row and row[-1] == "":
            row.pop()
        yield row


def _as_shown(cell: Any) -> str | None:
    """None stands for an error. A number keeps the leading zeros that its format gives it."""
    value = cell.value
    if cell.data_type == "e":
        return None
    if value is None:
        return ""
    if type(value) in (int, float) and value % 1 == 0:
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(digits)
    return str(value).removesuffix(" 00:00:00") if cell.is_date else str(value)


def _too_large(where: str, limit: str) -> UserError:
    return UserError(f"{where}: larger than the limit of {limit} for a workbook. Save it as CSV.")

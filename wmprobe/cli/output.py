"""How commands print: a table for people, or one JSON list for programs."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd

Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON list of records; all else goes to stderr.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of every random choice.")]


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send what libraries print to stderr, so that stdout holds the result alone."""
    with redirect_stdout(sys.stderr):
        yield


def say(message: str) -> None:
    """Tell the user something that is not the result."""
    print(_printable(message), file=sys.stderr)


def emit(table: "pd.DataFrame", *, as_json: bool, columns: list[str] | None = None) -> None:
    """Print a result. ``columns`` narrows the table for people; JSON holds every column."""
    from wmprobe.storage import to_records

    if as_json:
        print(json.dumps(to_records(table)))
    elif not table.empty:
        shown = table if columns is None else table[[c for c in columns if c in table]]
        show(shown.to_string(index=False, na_rep="-", float_format="{:.3f}".format))


def show(text: str) -> None:
    """Print part of the result. Redirected output on Windows lacks most letters."""
    encoding = sys.stdout.encoding or "utf-8"
    print(_printable(text).encode(encoding, "backslashreplace").decode(encoding))


def _printable(text: str) -> str:
    """Node names and replies are users' text: they must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)

"""What every command that analyses a model takes, and what it does with its result."""

import functools
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wmprobe.activity import shown_as
from wmprobe.cli.output import Device, Json, Seed, emit, say, stdout_reserved
from wmprobe.cli.signatures import parameters, set_parameters
from wmprobe.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from wmprobe.models.subject import Subject

_SUFFIXES = {"plot": (".png", ".pdf", ".svg"), "out": (".csv", ".json")}
_DOTS_AN_INCH = 150


@dataclass(frozen=True)
class Shared:
    """The flags of every analysis. A command's own parameter of the same name replaces one."""

    ckpt: Annotated[Path, typer.Option(metavar="DIR", help="A trained or imported model's folder.")]
    device: Device = "cpu"
    seed: Seed = 0
    plot: Annotated[
        Path | None,
        typer.Option("--plot", "--figure", metavar="FILE", help="Draw it: .png, .pdf or .svg."),
    ] = None
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole table: .csv or .json.")
    ] = None
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files.")] = False
    as_json: Json = False

    def load(self) -> "Subject":
        from wmprobe.models.loading import load

        return load(self.ckpt, device=self.device)


@dataclass(frozen=True)
class Found:
    """What a command found."""

    table: "pd.DataFrame"
    columns: list[str] | None = None
    """Those printed for people. By default, all."""
    drawn: Any = None
    """What ``views.plot`` gets, if not the table. A string says why there is no figure."""
    notes: Sequence[str] = ()
    """Said on stderr."""
    verdict: str | None = None
    """A sentence that is part of the result, and follows the table."""


def analysis(command: Callable[..., Found]) -> Callable[..., None]:
    """Give a command the :class:`Shared` flags, as one parameter, ``shared``.

    Their files are checked before it runs, its progress is shown, and what it finds is printed,
    written and drawn.
    """
    own = {name: part for name, part in parameters(command).items() if name != "shared"}
    flags = {name: part for name, part in parameters(Shared).items() if name not in own}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given: dict[str, Any] = {"ckpt": arguments.get("ckpt")}
        shared = Shared(**given | {name: arguments.pop(name) for name in flags})
        files = _checked_files(shared, inputs=list(arguments.values()))
        with stdout_reserved(), shown_as(command.__name__):
            found = command(shared=shared, **arguments)
        emit(found.table, as_json=shared.as_json, columns=found.columns)
        for note in filter(None, found.notes):
            say(note)
        if found.verdict:
            (say if shared.as_json else print)(found.verdict)
        if "out" in files:
            _write_table(files["out"], shared.out, found.table)
        if "plot" in files:
            _draw(files["plot"], shared.plot, found.table if found.drawn is None else found.drawn)

    set_parameters(run, list(({"ckpt": (flags | own)["ckpt"]} | own | flags).values()))
    return run


def _checked_files(shared: Shared, inputs: list[object]) -> dict[str, Path]:
    from wmprobe.storage import output_file

    files = {}
    for flag, suffixes in _SUFFIXES.items():
        if (path := getattr(shared, flag)) is not None:
            if path.suffix.lower() not in suffixes:
                endings = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
                raise UserError(f"{path}: --{flag} needs a file name that ends in {endings}.")
            files[flag] = output_file(path, overwrite=shared.overwrite, inputs=inputs)
    return files


def _write_table(target: Path, named: Any, table: "pd.DataFrame") -> None:
    from wmprobe import storage

    if named.suffix.lower() == ".csv":
        storage.write_csv(target, table)
    else:
        storage.write_atomic(target, json.dumps(storage.to_records(table)) + "\n")
    say(f"Table: {named}")


def _draw(target: Path, named: Any, result: Any) -> None:
    if isinstance(result, str):
        say(f"There is no figure to write: {result}")
        return
    from matplotlib import rcParams

    from wmprobe.storage import write_atomic
    from wmprobe.views.choosing import plot

    drawn, dots = io.BytesIO(), rcParams["savefig.dpi"]
    dots = _DOTS_AN_INCH if dots == "figure" else dots
    plot(result).savefig(drawn, format=named.suffix[1:].lower(), dpi=dots)
    write_atomic(target, drawn.getvalue())
    say(f"Picture: {named}")

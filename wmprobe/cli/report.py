"""``wmprobe report``."""

from pathlib import Path
from typing import Annotated

import typer

from wmprobe.cli.output import Device, Json, Seed, emit, say, stdout_reserved


def report(
    ckpt: Annotated[
        list[Path], typer.Option(metavar="DIR", help="A model's folder. Repeat it to compare.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that page.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="ANALYSIS", help="Run only this. Repeatable.")
    ] = None,
    device: Device = "cpu",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write every analysis that applies on one page.

    If one of them fails, the page says so, and the exit status is 1.
    """
    with stdout_reserved():
        from wmprobe.reporting.answers import in_words
        from wmprobe.reporting.page import report

        result = report(
            ckpt, out=out, overwrite=overwrite, only=only or None, seed=seed, device=device
        )
    say("\n".join(["", *result.summary, ""]))
    emit(result.analyses, as_json=as_json, columns=["checkpoint", "analysis", "status"])
    say(in_words(result.tables["answers"]))
    say(f"\nThe report is {result.path}")
    if len(result.failed):
        raise typer.Exit(1)

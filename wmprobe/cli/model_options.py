"""Flags that the commands which train share."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from wmprobe.cli.output import Device as Device

Out = Annotated[Path, typer.Option(help="The folder to write.", show_default=False)]
Steps = Annotated[int | None, typer.Option(min=0, help="Training steps, in place of the recipe's.")]
TrainingSeed = Annotated[
    int | None,
    typer.Option(
        min=0,
        help="Seed of all that has none of its own. Default: the config's, or 0.",
    ),
]
SampleSeed = Annotated[
    int | None, typer.Option(min=0, help="Seed of the sampled nodes or the generated graph.")
]
SplitSeed = Annotated[
    int | None, typer.Option(min=0, help="Seed of the split and the held-out queries.")
]
WeightsSeed = Annotated[int | None, typer.Option(min=0, help="Seed of the initial weights.")]
FromScratch = Annotated[
    bool,
    typer.Option(
        "--from-scratch", help="Do not start the renamed model from the pretrained reader."
    ),
]
TaskName = Annotated[
    str | None,
    typer.Option(help="exact, path, shortest, walk or moves. Default: the config's, or exact."),
]
ConfigFile = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="A JSON, TOML or YAML file, or a preset: paper-toy, paper-real."
    ),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from what the folder holds.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what the folder holds.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
]


def changed(changes: Sequence[str]) -> dict[str, Any]:
    """Each ``--set``, as nested settings."""
    from wmprobe.studies.registry import laid_over, read_change

    return functools.reduce(laid_over, map(read_change, changes), dict[str, Any]())


def with_flags(
    config: str | None, changes: Sequence[str] | None = None, **flags: Any
) -> dict[str, Any] | str | None:
    """The config's keys, under each ``--set``, under the flags that were given."""
    from wmprobe.models.config import sectioned
    from wmprobe.settings import merged
    from wmprobe.training.recipes import chosen_settings

    given = {key: value for key, value in flags.items() if value is not None}
    over = merged(sectioned(changed(changes)) if changes else {}, sectioned(given))
    return merged(chosen_settings(config), over) if over else config

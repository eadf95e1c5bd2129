"""A cell: one unit of a study, named by a hash of everything that decides its result."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import pandas as pd

from wmprobe.errors import UserError

Tables = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class CellResult:
    """A finished cell, as the store holds it. ``folder`` has the files that it wrote."""

    key: str
    function: str
    config: Mapping[str, Any]
    seed: int
    inputs: Mapping[str, str]
    versions: Mapping[str, str]
    seconds: float
    tables: Tables
    folder: Path


@dataclass(frozen=True)
class Job:
    """What a cell's function is given.

    ``folder`` is the cell's own and outlives an interruption, so the function can resume from it.
    """

    config: Mapping[str, Any]
    seed: int
    inputs: Mapping[str, str]
    options: Mapping[str, Any]
    needs: Mapping[str, CellResult]
    folder: Path


@dataclass(frozen=True, eq=False)
class Cell:
    """One unit of a study, which is stored under a hash of all that decides its result.

    Two studies whose cells differ only in ``labels``, ``options`` or ``seconds`` share them.

    Args:
        run: A function at the top of a module, from a job to tables by name. The job has the
            cell's ``config``, ``seed``, ``inputs`` and ``options``, the results of its ``needs``,
            and a ``folder`` of its own.
        config: JSON values that decide the result.
        seed: For the function's random choices.
        inputs: A hash of each graph, file or model that the function reads.
        needs: Cells that must finish first, such as the one that trains a checkpoint.
        revision: Raise it when ``run`` starts to compute something else.
        labels: Columns put before the cell's rows in the study's tables.
        options: JSON values that leave the result as it is, such as a file's path or a time-out.
        seconds: The expected time on one core, for a dry run.
    """

    run: Callable[[Job], Tables]
    config: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    seed: int = field(default=0, kw_only=True)
    inputs: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    needs: Mapping[str, "Cell"] = field(default_factory=dict, kw_only=True)
    revision: int = field(default=1, kw_only=True)
    labels: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    options: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    seconds: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        name = getattr(self.run, "__qualname__", "<unnamed>")
        if "<" in name:
            raise UserError(
                f"A cell cannot run {self.run!r}: its key would not tell two such functions apart. "
                "Define the function at the top of a module and pass its arguments in config."
            )

    @property
    def function(self) -> str:
        """The name of ``run``, with its module.

        A function in a notebook or a script is edited in place, so its code is part of its name.
        """
        name = f"{self.run.__module__}.{self.run.__qualname__}"
        if self.run.__module__ in ("__main__", "builtins", None):
            return f"{name}@{digest(_instructions(self.run.__code__))[:8]}"
        return name

    @property
    def identity(self) -> dict[str, Any]:
        """Everything that decides the result."""
        return {
            "function": self.function,
            "revision": self.revision,
            "config": dict(self.config),
            "seed": self.seed,
            "inputs": dict(self.inputs),
            "needs": {name: cell.key for name, cell in self.needs.items()},
        }

    @cached_property
    def key(self) -> str:
        """The cell's name in a store."""
        return digest(self.identity)[:20]

    def describe(self) -> str:
        """The cell in a few words, for progress and failures."""
        labels = ", ".join(f"{name}={value}" for name, value in self.labels.items())
        return f"{self.run.__name__.strip('_')}({labels or self.key})"


def _instructions(code: CodeType) -> list[Any]:
    """What a function does, apart from where it stands in its file."""
    constants = [
        _instructions(c)
        if isinstance(c, CodeType)
        else sorted(map(repr, c))
        if isinstance(c, frozenset)
        else repr(c)
        for c in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    try:
        text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise UserError(f"A cell's config must hold finite JSON values only ({error}).") from error
    return hashlib.sha256(text.encode()).hexdigest()

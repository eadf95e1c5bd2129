"""One row of the speed benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class UnavailableError(Exception):
    """The row cannot run in this environment; the message says why."""


@dataclass(frozen=True)
class Race:
    """Two ways to do the same work. ``check`` raises unless their results agree."""

    work: str
    ours: Callable[[], Any]
    peer: Callable[[], Any]
    check: Callable[[Any, Any], None]
    checked_turns: int = 1
    warming_turns: int = 0
    """First turns that are checked, but not timed: a peer compiles, or we verify a new model."""
    flops: float | None = None
    """Of the weights' matrix products in one of our turns."""
    data_seconds: float | None = None
    """What drawing one turn's batch costs us."""

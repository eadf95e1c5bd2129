"""A planted model, and the words that it must get."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from wmprobe.graphs.source import GraphSource
from wmprobe.models.subject import Subject


@dataclass(frozen=True, kw_only=True)
class Case:
    """``build`` takes a graph and a seed, and raises ``NotApplicableError`` if the graph does not
    suit the case."""

    name: str
    kind: Literal["null", "planted", "transformed"]
    about: str
    build: Callable[[GraphSource, int], Subject]
    expected: Mapping[str, tuple[str, ...]]
    """For each question, the words that agree with how the model was made."""
    original: str | None = None
    """For a transformed model: the case whose words it must keep."""
    graph: str | None = None
    """A graph that the case needs, in place of the study's."""

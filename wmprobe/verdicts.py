"""The four questions that a report answers for each model, and the form of an answer."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

import pandas as pd

SOLVES, HOLDS, WHERE, SOURCE = QUESTIONS = (
    "Solves the task?",
    "Holds the graph?",
    "Where?",
    "Context or weights?",
)


class Share(NamedTuple):
    """A further figure of an answer, with its interval and what a rule with no model gets."""

    label: str
    value: float
    ci_low: float
    ci_high: float
    null: float


class Answer(NamedTuple):
    """A word, the ``value`` of the ``measure`` that it rests on, and what needs no model.

    A report draws the value and the control on a scale from 0 to 1, labelled by ``measure`` and
    ``control``, under the ``sentence``: at most 15 plain words that say what the word means here.
    """

    word: str
    measure: str = ""
    value: float = nan
    ci_low: float = nan
    ci_high: float = nan
    control: str = ""
    control_value: float = nan
    sentence: str = ""
    others: Sequence[Share] = ()
    """Drawn under the value. They are not part of the table ``answers``."""


def answer_from(
    word: str, measure: str, row: pd.Series, column: str, control: tuple[str, float]
) -> Answer:
    """From a table's row with ``ci_low`` and ``ci_high``."""
    return Answer(word, measure, row[column], row.ci_low, row.ci_high, *control)

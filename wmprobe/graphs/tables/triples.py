"""Whether three columns are subjects, relations and objects, or edges and something about each."""

import re
from collections.abc import Sequence

from wmprobe.graphs.tables.rows import DATE, is_number

Columns = Sequence[Sequence[str]]
_PREDICATE = re.compile(r"_?[a-z]+((_[a-z]+)+|([A-Z][a-z]+)+)|(/[\w.]+){2,}")
"""The likes of ``directed_by``, ``partOf`` and ``/film/genre``."""


def has_three(values: Columns) -> bool:
    """A separator at the end of each row makes no column."""
    return len(values) >= 3 and not any(map(any, values[3:]))


def are_triples(values: Columns) -> bool:
    """Whether the middle column holds relations: only the outer two share names.

    Numbers are shared by chance, as between users and their ratings, so they count only around
    a few words that repeat.
    """
    if not has_three(values):
        return False
    subjects, relations, objects = _distinct(values)
    shared = subjects & objects
    if not relations or relations & (subjects | objects):
        return False
    if not all(map(is_number, shared)):
        return True
    few = len(relations) <= min(len(values[1]) / 2, len(subjects), len(objects))
    return bool(shared) and few and not any(map(is_number, relations))


def are_facts(values: Columns) -> bool:
    """Whether rows are triples though no object is a subject, as in facts about films.

    Then a few relations repeat, most are spelt as predicates, and they are fewer than the objects.
    """
    if not could_be_triples(values):
        return False
    _, relations, objects = _distinct(values)
    spelt = sum(bool(_PREDICATE.fullmatch(relation)) for relation in relations)
    spelt_last = sum(bool(_PREDICATE.fullmatch(name)) for name in objects)
    few = len(relations) <= len(values[1]) / 2 and len(relations) < len(objects)
    return few and spelt / len(relations) > 0.5 >= spelt_last / len(objects) and _has_words(objects)


def could_be_triples(values: Columns) -> bool:
    """Whether nothing speaks against it: the middle holds words, and none stands elsewhere.

    A last column of numbers or dates, or of fewer words than the middle, describes edges.
    """
    if not has_three(values):
        return False
    subjects, relations, objects = _distinct(values)
    if not relations or relations & (subjects | objects) or any(map(is_number, relations)):
        return False
    if all(_PREDICATE.fullmatch(relation) for relation in relations):
        return bool(objects) and not all(_PREDICATE.fullmatch(name) for name in subjects)
    return _has_words(objects) and len(relations) <= len(objects)


def _distinct(values: Columns) -> list[set[str]]:
    return [set(column) - {""} for column in values[:3]]


def _has_words(cells: set[str]) -> bool:
    return not all(is_number(cell) or DATE.match(cell) for cell in cells)

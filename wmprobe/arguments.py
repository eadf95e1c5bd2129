"""Refuse an argument of the wrong type by its name, before it fails deep inside a library."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from wmprobe.errors import UserError

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_PLAIN: dict[Any, tuple[Any, str]] = {
    NoneType: (NoneType, "None"),
    bool: ((bool, np.bool_), "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    os.PathLike: (os.PathLike, "a path"),
    Path: ((str, os.PathLike), "a path"),
    Mapping: (Mapping, "a mapping"),
    Callable: (Callable, "a function"),
}
"""For each annotation: the classes that serve, which include NumPy's, and its name in a message."""
_COLLECTIONS = (list, tuple, set, Sequence, Collection, Iterable)


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Raise ``UserError`` for an argument that is not of its annotated kind.

    Only plain kinds are checked: numbers, text, paths, flags, choices, functions, dataclasses,
    settings, and collections with their items. An array or a tensor serves as a list. Other classes
    are left to the function.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*args: Arguments.args, **options: Arguments.kwargs) -> Returned:
        for name, value in signature.bind_partial(*args, **options).arguments.items():
            parameter = signature.parameters[name]
            gathers = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if not gathers and not _fits(value, parameter.annotation):
                raise UserError(
                    f"{name} must be {_wanted(parameter.annotation)}, not {value!r:.80}."
                )
        return function(*args, **options)

    return checking


def _fits(value: Any, annotation: Any) -> bool:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return any(_fits(value, type(choice)) for choice in parts)
    if kind in (int, float) and isinstance(value, bool):
        return False
    if kind in _PLAIN:
        return isinstance(value, _PLAIN[kind][0])
    if _is_record(kind):
        return isinstance(value, kind)
    if kind not in _COLLECTIONS:
        return True
    if isinstance(value, list | tuple) and len(parts) == 1 and _is_named(parts[0]):
        return all(_fits(item, parts[0]) for item in value)
    return isinstance(value, Iterable) and (not isinstance(value, str) or parts == (str,))


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")


def _is_named(kind: Any) -> bool:
    return kind in _PLAIN or _is_record(kind)


def _wanted(annotation: Any) -> str:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(_wanted, parts)))
    if kind is Literal:
        return f"one of {', '.join(map(str, parts))}"
    if kind in _PLAIN:
        return _PLAIN[kind][1]
    if _is_record(kind):
        return f"a {kind.__name__}"
    return f"a list, each {_wanted(parts[0])}" if parts and _is_named(parts[0]) else "a list"

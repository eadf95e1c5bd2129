"""The worlds that ship with wmprobe, by name: ``tic-tac-toe``, ``othello:6`` and so on."""

import os
import re
from functools import cache
from typing import Any, Literal

from pydantic import Field

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.graphs.worlds.othello import Othello
from wmprobe.graphs.worlds.world import World
from wmprobe.settings import Settings

_SQUARES = [f"{column}{row}" for row in "123" for column in "abc"]
_LINES = [slice(0, 3), slice(3, 6), slice(6, 9), slice(0, 9, 4), slice(2, 7, 2)]
_LINES += [slice(column, 9, 3) for column in range(3)]


class _Named(Settings):
    """A world's options. The first may be given without its key."""

    def build(self, name: str) -> World:
        raise NotImplementedError


class _TicTacToe(_Named):
    """A state is nine characters, row by row. A game ends at three in a line."""

    def build(self, name: str) -> World:
        def legal(board: str) -> list[str]:
            if any(board[line] in ("XXX", "OOO") for line in _LINES):
                return []
            return [square for square, mark in zip(_SQUARES, board, strict=True) if mark == "."]

        def step(board: str, move: str) -> str:
            place = _SQUARES.index(move)
            return board[:place] + "OX"[board.count(".") % 2] + board[place + 1 :]

        def features(board: str) -> dict[str, str]:
            return dict(zip(_SQUARES, board, strict=True))

        return World("." * 9, legal, step, features, moves=_SQUARES, name=name)


class _Othello(_Named):
    size: int = Field(default=6, ge=4, le=26, multiple_of=2)
    view: Literal["player", "colour"] = "player"
    """Whether a disc's class is ``mine`` or ``theirs``, or ``black`` or ``white``."""

    def build(self, name: str) -> World:
        rules = Othello(self.size, by_colour=self.view == "colour")
        taken = rules.start.mine | rules.start.theirs
        moves = [square for square, bit in rules.squares.items() if not bit & taken]
        functions = rules.legal, rules.step, rules.features
        return World(rules.start, *functions, edit=rules.edit, moves=moves, name=name)


class _Brackets(_Named):
    """A state is the brackets that are open, the innermost last."""

    depth: int = Field(default=4, ge=1, le=100)
    kinds: int = Field(default=2, ge=1, le=4)

    def build(self, name: str) -> World:
        closing = dict(zip("([{<"[: self.kinds], ")]}>", strict=False))

        def legal(opened: str) -> list[str]:
            opens = list(closing) if len(opened) < self.depth else []
            return opens + [closing[innermost] for innermost in opened[-1:]]

        def step(opened: str, move: str) -> str:
            return opened + move if move in closing else opened[:-1]

        def features(opened: str) -> dict[str, Any]:
            inner = enumerate(opened[::-1].ljust(self.depth, "."), 1)
            return {"depth": len(opened)} | {f"open {place}": kind for place, kind in inner}

        return World("", legal, step, features, moves=[*closing, *closing.values()], name=name)


class _WordProblem(_Named):
    """A state is an order of letters, and a generator such as ``r2-3`` rotates those places.

    Generators are always legal, so they could be predicted with no state. One more move asks for
    the product so far: ``=c`` is legal when ``c`` stands first, and changes nothing.
    """

    group: str = Field(default="S4", pattern=r"^[SAC]([3-9]|1\d|2[0-6])$")
    """Symmetric, alternating or cyclic, on so many letters."""

    def build(self, name: str) -> World:
        size = int(self.group[1:])
        letters, span = (
            "abcdefghijklmnopqrstuvwxyz"[:size],
            {"S": 2, "A": 3, "C": size}[self.group[0]],
        )
        generators = {f"r{i + 1}-{i + span}": i for i in range(size - span + 1)}

        def step(order: str, move: str) -> str:
            if (i := generators.get(move)) is None:
                return order
            return order[:i] + order[i + 1 : i + span] + order[i] + order[i + span :]

        return World(
            letters,
            lambda order: [*generators, f"={order[0]}"],
            step,
            lambda order: {f"place {place}": letter for place, letter in enumerate(order, 1)},
            moves=[*generators, *(f"={letter}" for letter in letters)],
            name=name,
        )


_WORLDS: dict[str, type[_Named]] = {
    "tic-tac-toe": _TicTacToe,
    "othello": _Othello,
    "brackets": _Brackets,
    "word-problem": _WordProblem,
}
WORLD_NAMES = tuple(_WORLDS)


def as_world(source: object) -> World | None:
    """A world, or the one that a string names. A file of that name wins."""
    if isinstance(source, str) and source.partition(":")[0].lower() in _WORLDS:
        return None if os.path.isfile(source) else named_world(source)  # noqa: PTH113
    return source if isinstance(source, World) else None


@checked
def named_world(name: str) -> World:
    """One of the worlds that ship with wmprobe, as an object whose rules you can call or replace.

    Args:
        name: ``tic-tac-toe``, ``othello:6``, ``brackets:depth=4,kinds=2`` or ``word-problem:S4``.

    Returns:
        The world.
    """
    kind, _, options = str(name).partition(":")
    require_choice("world", kind.lower(), _WORLDS)
    family = _WORLDS[kind.lower()]
    first = next(iter(family.model_fields), "option")
    options = re.sub(r"^(\d+)x\1\b", r"\1", options)
    pairs = [option.rpartition("=") for option in options.split(",") if option]
    try:
        return _built(kind.lower(), family(**{k.strip() or first: v.strip() for k, _, v in pairs}))
    except UserError as error:
        raise UserError(f"{name}: {error}") from None


@cache
def _built(kind: str, settings: _Named) -> World:
    """One object for each world, under a name that states every option."""
    options = ",".join(f"{key}={value}" for key, value in settings.model_dump().items())
    return settings.build(f"{kind}:{options}".rstrip(":"))


def is_shipped(world: World) -> bool:
    """Whether its name alone gives the world again. A copy with another rule is not."""
    try:
        return named_world(world.name) is world
    except UserError:
        return False

"""Othello on a board of any even size, on bit boards.

A player with no move passes, and no token says so, as in Li et al. (2023), "Emergent World
Representations".
"""

from string import ascii_lowercase
from typing import NamedTuple


class Position(NamedTuple):
    """Sets of squares, a bit each. ``mine`` are the discs of the player to move."""

    mine: int
    theirs: int
    black_moves: bool
    playable: int


class Othello:
    def __init__(self, size: int, *, by_colour: bool) -> None:
        self._by_colour = by_colour
        # A spare column keeps a shift from wrapping round the board's edge.
        width, half = size + 1, size // 2
        self.squares = {
            f"{ascii_lowercase[column]}{row + 1}": 1 << (row * width + column)
            for row in range(size)
            for column in range(size)
        }
        self._names = {bit: name for name, bit in self.squares.items()}
        self._board, self._shifts = sum(self._names), (1, width - 1, width, width + 1)
        corner = 1 << ((half - 1) * (width + 1))
        white, black = corner | corner << (width + 1), corner << 1 | corner << width
        self.start = self._position(black, white, True)

    def legal(self, position: Position) -> list[str]:
        names, left = [], position.playable
        while left:
            names.append(self._names[left & -left])
            left &= left - 1
        return names

    def step(self, position: Position, move: str) -> Position:
        mine, theirs, black_moves, _ = position
        placed, flipped = self.squares[move], 0
        for shift in self._shifts:
            line, square = 0, placed << shift
            while square & theirs:
                line, square = line | square, square << shift
            flipped |= line if square & mine else 0
            line, square = 0, placed >> shift
            while square & theirs:
                line, square = line | square, square >> shift
            flipped |= line if square & mine else 0
        mine, theirs = mine | placed | flipped, theirs & ~flipped
        after = self._position(theirs, mine, not black_moves)
        return after if after.playable else self._position(mine, theirs, black_moves)

    def features(self, position: Position) -> dict[str, str]:
        mine, theirs = self._words(position)
        return {
            name: mine if bit & position.mine else theirs if bit & position.theirs else "empty"
            for name, bit in self.squares.items()
        }

    def edit(self, position: Position, square: str, value: str) -> Position | None:
        """Turn one disc over. The position need not be one that play can reach."""
        bit = self.squares[square]
        mine, theirs = self._words(position)
        if not bit & {mine: position.theirs, theirs: position.mine}.get(value, 0):
            return None
        return self._position(position.mine ^ bit, position.theirs ^ bit, position.black_moves)

    def _words(self, position: Position) -> tuple[str, str]:
        if not self._by_colour:
            return "mine", "theirs"
        return ("black", "white") if position.black_moves else ("white", "black")

    def _position(self, mine: int, theirs: int, black_moves: bool) -> Position:
        beyond = 0
        for shift in self._shifts:
            line = mine << shift & theirs
            while line:
                line <<= shift
                beyond, line = beyond | line, line & theirs
            line = mine >> shift & theirs
            while line:
                line >>= shift
                beyond, line = beyond | line, line & theirs
        return Position(mine, theirs, black_moves, beyond & self._board & ~(mine | theirs))

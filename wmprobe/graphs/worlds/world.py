"""What a user says about a world."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from wmprobe.errors import UserError


@dataclass(frozen=True, eq=False, repr=False)
class World:
    """States and moves, given by rules. It goes wherever a graph does for the task ``moves``.

    Sequences begin at ``start``, and no token names a state, so there may be any number of states.
    Each rule must give the same answer whenever it is asked the same thing.

    Args:
        start: The first state. A state is any hashable value.
        legal: From a state to the names of its legal moves. With none, the game is over.
        step: From a state and a legal move to the next state.
        features: From a state to a mapping from names to classes, which ``probe`` reads and
            ``edit`` changes. Names such as ``"a1"`` or ``(0, 2)`` are drawn as a board.
        edit: From a state, a feature's name and a class to the state with that class, or to None
            if there is none. Without it, ``edit`` looks for such states among those of random play.
        moves: The names of all moves. By default, those that random play comes upon.
        name: What reports call the world.
    """

    start: Hashable
    legal: Callable[[Any], Iterable[Any]]
    step: Callable[[Any, Any], Hashable]
    features: Callable[[Any], Mapping[Any, Hashable]] | None = None
    _: KW_ONLY
    edit: Callable[[Any, Any, Any], Hashable | None] | None = None
    moves: Sequence[Hashable] | None = None
    name: str = "the world"

    def __post_init__(self) -> None:
        for rule in ("legal", "step", "features", "edit"):
            given = getattr(self, rule)
            if not callable(given) and (given is not None or rule in ("legal", "step")):
                raise UserError(f"{rule} must be a function of a state, not {given!r:.80}.")
        if self.edit and not self.features:
            raise UserError("edit changes a feature, so it needs features too.")
        if self.moves is not None and not isinstance(self.moves, Iterable):
            raise UserError(f"moves must be a list of names, not {self.moves!r:.80}.")
        try:
            hash(self.start)
        except TypeError:
            raise UserError(
                f"The start, {self.start!r:.200}, is not hashable. Make states of tuples, text or "
                "frozensets, not of lists or arrays."
            ) from None

    def __repr__(self) -> str:
        return f"<World: {self.name}>"

"""Calls to a world's rules, under guard: each fault names the state and the move."""

import ctypes
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from wmprobe.errors import UserError
from wmprobe.graphs.worlds.world import World

MOST_MOVES = 10_000
MOST_FEATURES = 1_000
SECONDS_A_CALL = 10.0
_TICKS = 20


class _Stuck(BaseException):
    """Raised within a rule that does not return. Its own ``except Exception`` lets this pass."""


class Rules:
    """A world's rules, with their answers checked. With ``twice``, each is asked again."""

    def __init__(self, world: World, *, twice: bool = False) -> None:
        self.world, self._twice = world, twice
        self._asking: tuple[str, tuple[Any, ...]] | None = None

    def legal(self, state: Hashable) -> frozenset[Hashable]:
        return self._ask("legal", _as_moves, state)

    def step(self, state: Hashable, move: Hashable) -> Hashable:
        return self._ask("step", _as_next_state, state, move)

    def features(self, state: Hashable) -> dict[Hashable, Hashable]:
        return self._ask("features", _as_features, state) if self.world.features else {}

    def edit(self, state: Hashable, feature: Hashable, value: Hashable) -> Hashable | None:
        return self._ask("edit", _as_state, state, feature, value)

    def fault(self, rule: str, arguments: tuple[Any, ...], what: str) -> UserError:
        call = f"{rule}({', '.join(f'{argument!r:.200}' for argument in arguments)})"
        return UserError(f"In {self.world.name}, {call} {what}")

    def _ask(self, rule: str, checked: Callable[[Any], Any], *arguments: Any) -> Any:
        function = getattr(self.world, rule)
        self._asking = rule, arguments
        try:
            answer = checked(function(*arguments))
            again = checked(function(*arguments)) if self._twice else answer
        except _WrongAnswerError as error:
            raise self.fault(rule, arguments, str(error)) from None
        except Exception as error:
            what = f"raised {type(error).__name__}: {error!s:.300}"
            raise self.fault(rule, arguments, what) from error
        self._asking = None
        if again is not answer and again != answer:
            raise self.fault(
                rule,
                arguments,
                f"is not deterministic: it gave {answer!r:.200}, and then {again!r:.200}. Make "
                "each chance outcome a move of its own, and keep all that matters in the state, "
                "which must compare by value.",
            )
        return answer

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Within the block, a rule that does not return is stopped."""
        done, caller = threading.Event(), ctypes.c_ulong(threading.get_ident())

        def watch() -> None:
            # Ticks are counted, not time: a machine that slept has no stuck rule.
            seen, ticks = None, 0
            while not done.wait(SECONDS_A_CALL / _TICKS):
                asking = self._asking
                seen, ticks = asking, ticks + 1 if asking is not None and asking is seen else 0
                if ticks == _TICKS:
                    # A signal would reach only the main thread, and Windows has no alarm.
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(caller, ctypes.py_object(_Stuck))

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        except _Stuck:
            what = f"did not end within the limit of {SECONDS_A_CALL:g} s. Does it loop for ever?"
            raise self.fault(*(self._asking or ("a rule", ())), what) from None
        finally:
            done.set()
            self._asking = None


class _WrongAnswerError(Exception):
    pass


def _as_moves(given: Any) -> frozenset[Hashable]:
    if isinstance(given, str) and len(given) > 1:
        raise _WrongAnswerError(f"gave the text {given!r:.80}. Give a list of moves.")
    if not hasattr(given, "__iter__"):
        raise _WrongAnswerError(f"gave {given!r:.80}. Give a list of moves, empty at the end.")
    moves = list(islice(given, MOST_MOVES + 1))
    if len(moves) > MOST_MOVES:
        raise _WrongAnswerError(
            f"gave more than the limit of {MOST_MOVES:,} moves. Does it never end?"
        )
    return frozenset(moves)


def _as_state(given: Any) -> Hashable:
    try:
        hash(given)
    except TypeError:
        raise _WrongAnswerError(
            f"gave {given!r:.200}, which is not hashable. Make states of tuples or text."
        ) from None
    return given


def _as_next_state(given: Any) -> Hashable:
    if given is None:
        raise _WrongAnswerError("gave None. Return the next state.")
    return _as_state(given)


def _as_features(given: Any) -> dict[Hashable, Hashable]:
    if not isinstance(given, Mapping) or not 0 < len(given) <= MOST_FEATURES:
        raise _WrongAnswerError(
            f"gave {given!r:.200}. Give a mapping from names to classes, with from 1 to the limit "
            f"of {MOST_FEATURES:,} names."
        )
    try:
        hash(tuple(given.values()))
    except TypeError:
        raise _WrongAnswerError(f"gave {given!r:.200}. Each class must be hashable.") from None
    return dict(given)

"""Errors that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class UserError(ValueError):
    """Bad input. The message names the input, the cause and the way out."""


class NotApplicableError(UserError):
    """An analysis has nothing to work on in this model or its graph. A report shows the reason."""


class TooFewExamplesError(NotApplicableError):
    """A random draw gave too few examples. Another draw may give enough."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence, with its leading space, that offers the nearest known name or lists a few."""
    names = [str(candidate) for candidate in known]
    if close := get_close_matches(str(name), names, n=1):
        return f" Did you mean {close[0]!r}?"
    return f" Choose from: {', '.join(names)}." if 0 < len(names) <= 24 else ""


def require_choice(what: str, name: object, known: Iterable[object]) -> None:
    """Refuse a name that is not among the known ones."""
    choices = list(known)
    if name not in choices:
        raise UserError(f"Unknown {what} {name!r}.{suggestion(name, choices)}")


def require_positive(**counts: int) -> None:
    """Refuse a count that is below one or no whole number, by its argument's name."""
    for name, count in counts.items():
        if not isinstance(count, Integral):
            raise UserError(f"{name} must be a whole number, not {count!r:.80}.")
        if count < 1:
            raise UserError(f"{name} must be at least 1, not {count}.")

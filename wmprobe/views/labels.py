"""Users' names as labels: in a font that has their letters, short, and told apart."""

from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cache
from itertools import groupby
from os.path import commonprefix
from typing import TypeVar

from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.figure import FigureBase
from matplotlib.text import Text

Name = TypeVar("Name", bound=Hashable)


def literal(text: object, limit: int = 24) -> str:
    """A user's text as a label. What no installed font can draw is spelt in Latin letters."""
    return _escaped(_shortened(_drawable(text), limit))


def distinct_labels(names: Iterable[Name], limit: int = 24) -> dict[Name, str]:
    """A label for each name, no two alike.

    Names that are too long lose the start that they share, as addresses do, and then their middle.
    Those still alike are numbered.
    """
    texts = {name: _drawable(name) for name in names}
    families: dict[str, list[Name]] = {}
    for name, text in texts.items():
        if len(text) > limit:
            families.setdefault(text[:limit], []).append(name)
    for family in (family for family in families.values() if len(family) > 1):
        shared = len(commonprefix([texts[name] for name in family]))  # noqa: RUF071
        start = min(shared, *(len(texts[name]) - limit + 1 for name in family))
        texts |= {name: "…" + texts[name][start:] for name in family}
    texts = {name: _shortened(text, limit) for name, text in texts.items()}
    alike, numbers = Counter(texts.values()), Counter[str]()
    for name, text in texts.items():
        if alike[text] > 1:
            numbers[text] += 1
            texts[name] = f"{text} #{numbers[text]}"
    return {name: _escaped(text) for name, text in texts.items()}


def add_fallback_fonts(figure: FigureBase) -> None:
    """Give each text the installed fonts that its letters need, after its own."""
    for text in figure.findobj(Text):
        if needed := [_family_with(letter) for letter in text.get_text() if not letter.isascii()]:
            text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *filter(None, needed)])])


def _drawable(text: object) -> str:
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    runs = groupby(shown, lambda letter: letter.isascii() or _family_with(letter) is not None)
    return "".join("".join(run) if drawn else anyascii("".join(run)) or "?" for drawn, run in runs)


def _shortened(text: str, limit: int) -> str:
    tail = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[: limit - 1 - tail]}…{text[len(text) - tail :]}"


def _escaped(text: str) -> str:
    """matplotlib would parse what stands between dollar signs."""
    return text.replace("$", r"\$")


def _family_with(letter: str) -> str | None:
    return _first_family_with(letter, len(font_manager.fontManager.ttflist))


@cache
def _first_family_with(letter: str, fonts_known: int) -> str | None:
    """matplotlib's own font comes first. Its Last Resort font has a box for every letter."""
    upright = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    for font in sorted(upright, key=lambda f: (f.name != "DejaVu Sans", f.weight != 400, f.name)):
        with suppress(OSError, RuntimeError):
            has_it = font_manager.get_font(font.fname).get_char_index(ord(letter))
            if has_it and "Last" not in font.name:
                return font.name
    return None

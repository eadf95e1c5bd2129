"""What every figure and page shares.

:func:`plot` draws any result. A figure is defined beside its analysis, and each ``draw_`` and
``show_`` function is also an attribute of this package, imported on first use.
"""

import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

_FIGURES = re.compile(r"^(?:@drawing\ndef |def (?=plot|show_))(\w+)\(", re.MULTILINE)


@cache
def _homes() -> dict[str, str]:
    """Read from the sources, so that listing the names imports neither matplotlib nor torch."""
    package = Path(__file__).parent.parent
    return {
        name: ".".join(file.relative_to(package.parent).with_suffix("").parts)
        for file in sorted(package.rglob("*.py"))
        for name in _FIGURES.findall(file.read_text("utf-8"))
        if not name.startswith("_")
    }


def import_figures() -> None:
    """Import every figure, so that each has declared what it draws."""
    for home in _homes().values():
        import_module(home)


def __getattr__(name: str) -> Any:
    if name not in _homes():
        raise AttributeError(f"module 'wmprobe.views' has no attribute {name!r}")
    return getattr(import_module(_homes()[name]), name)


def __dir__() -> list[str]:
    return sorted(_homes())

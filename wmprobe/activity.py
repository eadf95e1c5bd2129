"""The one way to show progress: bars on stderr. Nothing shows unless a caller asks.

A terminal or a notebook gets bars that are redrawn. A log, which cannot redraw, gets a line now and
then.
"""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

Item = TypeVar("Item")
OnStep = Callable[[int, float | None], None]
"""Told the steps done and the latest loss, if there is such a thing."""
DELAY = 2.0
"""Seconds of work before :func:`shown_as` shows anything."""
_LOGGED = 15.0
_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


def _bars(*, transient: bool) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeElapsedColumn() if transient else TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, highlight=False, soft_wrap=True),
        transient=transient,
    )


def _redraws(bars: Progress) -> bool:
    return bars.console.is_terminal or bars.console.is_jupyter


def counted(items: Collection[Item], what: str) -> Iterator[Item]:
    """The items. Within :func:`shown_as`, a bar called ``what`` counts them."""
    if (bars := _current.get()) is None:
        yield from items
        return
    task = bars.add_task(what, total=len(items), note="")
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        bars.remove_task(task)


@contextmanager
def shown_as(title: str, *, shown: bool = True) -> Iterator[None]:
    """After :data:`DELAY`, show the title and every :func:`counted` loop under way."""
    if not shown or _current.get() is not None:
        yield
        return
    bars, done = _bars(transient=True), threading.Event()
    bars.add_task(title, total=None, note="")

    def line() -> str:
        whole, *loops = bars.tasks
        doing = (f"{t.description} {t.completed + 1:,.0f} of {t.total:,.0f}" for t in loops)
        return f"{title}: {', '.join(doing) or 'working'} ({whole.elapsed:.0f} s)"

    def show() -> None:
        wait = DELAY
        while not done.wait(wait):
            if _redraws(bars):
                with bars:
                    done.wait()
            else:
                bars.console.print(line())
            wait = _LOGGED

    token, thread = _current.set(bars), threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        _current.reset(token)


@contextmanager
def progress_bars(totals: Mapping[str, int], *, shown: bool) -> Iterator[dict[str, OnStep]]:
    """A bar for each model that trains. A log gets a line for every tenth of its steps."""
    bars = _bars(transient=False)
    tasks = {name: bars.add_task(name, total=total, note="") for name, total in totals.items()}
    tenths = dict.fromkeys(totals, 0)

    def advance(name: str, done: int, loss: float | None) -> None:
        note = "" if loss is None else f"loss {loss:.3f}" if loss == loss else "already trained"
        bars.update(tasks[name], completed=done, note=note)
        tenth = 10 * done // max(1, totals[name])
        if shown and not _redraws(bars) and tenth > tenths[name]:
            tenths[name] = tenth
            said = f"step {done} of {totals[name]}, {note}" if note else f"{10 * tenth}%"
            bars.console.print(f"{name}: {said}")

    with bars if shown and _redraws(bars) else nullcontext():
        yield {name: partial(advance, name) for name in totals}

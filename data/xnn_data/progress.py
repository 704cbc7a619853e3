"""Progress bars for long loops, drawn by whoever has offered to."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Starts a progress bar with a title, and gives the means to move it.
Bars = Callable[[str], Callable[[float], None]]

PATIENCE = 0.5  # seconds before a loop gets a bar
_bars: ContextVar[Bars | None] = ContextVar("bars", default=None)


@contextmanager
def showing_progress(bars: Bars) -> Iterator[None]:
    """Let `tracked` loops in this thread use `bars`."""
    token = _bars.set(bars)
    try:
        yield
    finally:
        _bars.reset(token)


def tracked(items: Sequence[T], title: str) -> Iterator[T]:
    """The `items`, with a bar if they take long."""
    bars, report, due = _bars.get(), None, time.monotonic() + PATIENCE
    for done, item in enumerate(items, start=1):
        yield item
        if bars and not report and done < len(items) and time.monotonic() >= due:
            report = bars(title)
        if report:
            report(done / len(items))

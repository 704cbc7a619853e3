"""Progress bars for long loops, drawn by the caller of `showing_progress`."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Starts a progress bar with a title, and returns a function that sets the share that is done.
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
    return (item for _, item in tracked_sizes(items, lambda _: 1, len(items), title))


def tracked_sizes(
    items: Iterable[T], size: Callable[[T], int], total: int, title: str
) -> Iterator[tuple[int, T]]:
    """As `tracked`, for items whose sizes add up to `total`. Yields (size so far, item)."""
    bars, report, due, done = _bars.get(), None, time.monotonic() + PATIENCE, 0
    for item in items:
        yield done, item
        done += size(item)
        if bars and not report and done < total and time.monotonic() >= due:
            report = bars(title)
        if report:
            report(done / total)

"""Locks that a forked child never finds held by a thread that it does not have."""

# A fork must take `COMPILING` before logging's lock, which an import under `COMPILING` may need.
# Fork hooks run newest first, so logging's is registered before ours.
import logging  # noqa: F401
import os
import threading
import weakref

# Held while tracing or compiling, so that threads which start together do each once, and
# while importing or calling LLVM or opening a card. A fork waits for it, because those take locks
# of their own that a child could not renew.
COMPILING = threading.RLock()


class Lock:
    """A lock that a fork does not wait for. The child finds it free."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _LOCKS.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_LOCKS: weakref.WeakSet[Lock] = weakref.WeakSet()


def _free_in_child() -> None:
    COMPILING.release()
    for lock in _LOCKS:
        lock._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=_free_in_child
    )

"""How many threads to use, and running them side by side."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any


def core_limit() -> int:
    """The cores that affinity, a container's quota and OMP_NUM_THREADS (set by joblib) allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, int(min(cores or 1, _quota(), int(asked) if asked.isdigit() else math.inf)))


@cache
def _quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
            if quota > 0:
                return quota / period
    return math.inf


@cache
def yield_address() -> Any:
    """The system's function for offering a core to another thread."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value


class ThreadPool:
    """This process's helper threads, and the runs that are sharing the cores."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start afresh, as a forked child must: it has none of its parent's threads."""
        self._idle: list[SimpleQueue] = []
        self._runs: set[object] = set()

    @contextmanager
    def claim(self, wanted: int) -> Iterator[int]:
        """The number of threads that one more run may use, at most `wanted`."""
        run = object()
        self._runs.add(run)
        try:
            yield 1 if wanted <= 1 else max(1, min(wanted, core_limit() // len(self._runs)))
        finally:
            self._runs.discard(run)

    def run(self, calls: list[Callable[[], None]], cancel: Callable[[], None]) -> None:
        """Make all `calls` at once. If the first is interrupted, `cancel` releases the rest."""
        finished: SimpleQueue = SimpleQueue()
        started = 0
        try:
            for call in calls[1:]:
                self._free_thread().put((call, finished))
                started += 1
            calls[0]()
        except BaseException:
            cancel()
            raise
        finally:
            for _ in range(started):
                finished.get()

    def _free_thread(self) -> SimpleQueue:
        with suppress(IndexError):
            return self._idle.pop()
        inbox: SimpleQueue = SimpleQueue()
        threading.Thread(target=self._serve, args=(inbox,), name="xnn", daemon=True).start()
        return inbox

    def _serve(self, inbox: SimpleQueue) -> None:
        while True:
            call, finished = inbox.get()
            call()
            del call  # it holds the run's data
            self._idle.append(inbox)
            finished.put(None)


POOL = ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.forget)

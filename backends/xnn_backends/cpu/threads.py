"""How many threads to use, and running them side by side."""

import ctypes
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

CROWDED_BELOW = 0.7  # the share of a run that its first thread spent on a core
CROWDED_SECONDS = 1.0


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
def yield_address() -> int | None:
    """The system's function for offering a core to another thread."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value


class Cores:
    """Shares the cores among this process's runs, and backs off when other processes want them.

    Results never depend on the number of threads, so it may change from one run to the next.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._runs: set[object] = set()
        self._crowded_until, self._crowded_limit = 0.0, 1

    @contextmanager
    def claim(self, wanted: int) -> Iterator[int]:
        """The number of threads to use for one run, at most `wanted`."""
        run, started, busy = object(), time.perf_counter(), time.thread_time()
        self._runs.add(run)
        try:
            threads = 1 if wanted <= 1 else max(1, min(wanted, core_limit() // len(self._runs)))
            if started < self._crowded_until:
                threads = min(threads, self._crowded_limit)
            yield threads
        finally:
            self._runs.discard(run)
        now = time.perf_counter()
        starved = time.thread_time() - busy < CROWDED_BELOW * (now - started)
        if threads > 1 and starved and now - started > 0.02:
            self._crowded_until, self._crowded_limit = now + CROWDED_SECONDS, threads // 2


CORES = Cores()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CORES.reset)


def side_by_side(work: Callable[[int], None], count: int, call_off: Callable[[], None]) -> None:
    """Run work(0) here and the others in threads. If that fails, `call_off` must release them."""
    threads = []
    try:
        for number in range(1, count):
            thread = threading.Thread(target=work, args=(number,), daemon=True)
            thread.start()
            threads.append(thread)
        work(0)
    except BaseException:
        call_off()
        raise
    finally:
        for thread in threads:
            thread.join()

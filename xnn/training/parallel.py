"""Independent trainings side by side, a thread each.

Generated code releases the GIL and is cached by structure, so the threads share one program. They
share the data too, if the jobs start from one `TrainingSet`, each with its own `rows`.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeAlias, TypeVar

import numpy as np

from xnn.training.run import ProgressCallback
from xnn_backends import Backend, get_backend
from xnn_backends.blas import one_blas_thread

T = TypeVar("T")

# The place and the result of each job, as it finishes. Closing it stops the rest.
Arrivals: TypeAlias = Generator[tuple[int, T], None, None]

REPORT_SECONDS = 0.1
QUEUED_JOBS = 8  # for each thread; `wait` visits every one, and a sweep may have 100,000


def run_in_parallel(
    jobs: Sequence[Callable[[ProgressCallback], T]],
    device: str | Backend = "auto",
    report: ProgressCallback | None = None,
    costs: Sequence[float] | None = None,
) -> Arrivals[T]:
    """Run as many jobs at once as suits the device, the costliest first; yield (place, result).

    A job is called with a progress callback. That is also how it is stopped: after Ctrl-C, another
    job's error or the closing of this iterator, its next report raises. `report` is called in the
    caller's thread, with the jobs weighed by their `costs`.
    """
    threads = max(1, min(get_backend(device).loops_at_once, len(jobs)))
    done, has_begun, called_off = np.zeros(len(jobs)), Event(), Event()

    def run(place: int) -> T:
        def tell(fraction: float) -> None:
            if called_off.is_set():
                raise CancelledError
            done[place] = fraction

        # After Ctrl-C within `submit`, the pool would not wait for this thread to save its work.
        has_begun.wait()
        try:
            tell(0)
            return jobs[place](tell)
        finally:
            done[place] = 1

    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        try:
            places = deque(sorted(range(len(jobs)), key=lambda n: -costs[n] if costs else 0))
            waiting, due = dict[Future[T], int](), 0.0
            while places or waiting:
                while places and len(waiting) < QUEUED_JOBS * threads:
                    place = places.popleft()
                    waiting[pool.submit(run, place)] = place
                has_begun.set()
                ended = wait(waiting, REPORT_SECONDS, FIRST_COMPLETED).done
                for future in [one for one in waiting if one in ended]:  # in the order they began
                    yield waiting.pop(future), future.result()
                if report is not None and (time.monotonic() >= due or not waiting):
                    due = time.monotonic() + REPORT_SECONDS / 2
                    report(float(np.average(done, weights=costs)))
        finally:
            called_off.set()
            has_begun.set()
            pool.shutdown(cancel_futures=True)


def shares(report: ProgressCallback | None, costs: Sequence[float]) -> list[ProgressCallback]:
    """A callback for each of several jobs done in turn, which tells `report` their sum."""
    ends = np.cumsum(costs) / sum(costs)

    def share(start: float, end: float) -> ProgressCallback:
        return lambda done: report(start + done * (end - start)) if report else None

    return [share(start, end) for start, end in zip([0, *ends], ends, strict=False)]

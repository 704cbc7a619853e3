"""Estimating a job's time on the CPU and on a card, from the job and the hardware alone.

Nothing here depends on what is cached, open or busy, so a job always gets the same device, and a
seed the same bits, unless a card is full. The card's figures are estimates:
`bench/gpu_check.py` measures them.
"""

import math
import os
from dataclasses import dataclass
from typing import NamedTuple

from xnn_backends.limits import MOST_LOOPS, Limits

MOST_CORES = 16  # a larger machine is usually shared
CORE_TERMS = 6e10  # float32 multiply-adds a second
CORE_STAGE_SECONDS = 1e-7
THREAD_TERMS = 5e4  # a step repays n threads if it has n² times as many


class Work(NamedTuple):
    """A loop of `steps`, each of `terms` multiply-adds in `stages` that wait for each other.

    The host looks at its state, or prepares more of its data, `pauses` times. `cpu_terms` replaces
    `terms` where the CPU does the step in another way.
    """

    steps: float
    terms: float
    stages: int
    pauses: float = 1
    cpu_terms: float | None = None


class Job(NamedTuple):
    """Independent `loops`, which need `programs` compiled and share data that is on the host."""

    loops: tuple[Work, ...]
    data_bytes: float
    itemsize: int
    programs: int = 1


@dataclass(frozen=True)
class CardCosts:
    """What a card takes, in seconds or at so many a second."""

    open_seconds: float = 2.0  # importing CuPy, and making a context
    compile_seconds: float = 3.0  # a program, with its verification
    copy_bytes: float = 6e9
    pause_seconds: float = 2e-3
    stage_seconds: float = 3e-6
    kernel_terms: float = 1.5e10  # float32 multiply-adds, for each multiprocessor
    library_terms: float = 6e10  # the same rate, in products large enough for the library
    library_step: float = 2**21  # terms in a step, for each multiprocessor, that hold such products

    def seconds(self, job: Job, limits: Limits) -> float:
        at_once = min(len(job.loops), MOST_LOOPS, limits.multiprocessors)
        slowdown = limits.double_ratio if job.itemsize == 8 else 1

        def seconds_of(loop: Work) -> float:
            large = loop.terms > self.library_step * limits.multiprocessors
            rate = self.library_terms if large else self.kernel_terms / math.sqrt(slowdown)
            rate = min(rate, self.library_terms / slowdown) * (limits.multiprocessors // at_once)
            return loop.steps * (loop.stages * self.stage_seconds + loop.terms / rate)

        start = self.open_seconds + job.programs * self.compile_seconds
        host = self.pause_seconds * sum(loop.pauses for loop in job.loops)
        work = _side_by_side([*map(seconds_of, job.loops)], at_once)
        return start + job.data_bytes / self.copy_bytes + host + work


def cpu_seconds(job: Job, cores: int | None = None) -> float:
    """The estimated time, by default on all cores, so that a thread limit cannot change the device.

    `bench/gpu_choice.py` compares it with measured times.
    """
    cores = cores or min(os.cpu_count() or 1, MOST_CORES)
    at_once = min(len(job.loops), cores)

    def seconds_of(loop: Work) -> float:
        terms = loop.terms if loop.cpu_terms is None else loop.cpu_terms
        threads = max(1.0, min(cores / at_once, math.sqrt(terms / THREAD_TERMS)))
        rate = CORE_TERMS * threads * 4 / job.itemsize
        return loop.steps * (loop.stages * CORE_STAGE_SECONDS + terms / rate)

    return _side_by_side([*map(seconds_of, job.loops)], at_once)


def _side_by_side(seconds: list[float], at_once: int) -> float:
    return max(*seconds, sum(seconds) / at_once)

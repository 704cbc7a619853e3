"""The CPU back end: programs from a cache, run on threads."""

import ctypes
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from xnn_backends.base import Array, Loop, StepFunction
from xnn_backends.compiled import Compiled, CompiledLoop, RowStep, sparse_matrices, widest_float
from xnn_backends.compiler.sequence import make_sequence
from xnn_backends.compiler.trace import Trace
from xnn_backends.cpu import fingerprint  # noqa: F401  (taken before the source can be edited)
from xnn_backends.cpu.autotuner import Autotuner
from xnn_backends.cpu.threads import POOL, core_limit, yield_address
from xnn_backends.imports import collector_paused
from xnn_backends.locks import COMPILING
from xnn_backends.plain import Plain
from xnn_backends.tree import Tree

if TYPE_CHECKING:
    from xnn_backends.cpu.library import Program
    from xnn_backends.cpu.machine import Machine

CYCLES_A_SECOND = 3e9
THREAD_SECONDS = 1e-4  # the least work that repays waking a thread
BARRIER_CYCLES = 1000  # at best, with the cache misses that follow it
SCRATCH_BYTES = 2**28  # for all the threads that take steps of their own


class Cpu(Compiled):
    """`threads` forces a number of threads, and `machine` a vector width."""

    map_rows = 64

    def __init__(
        self, always: bool = False, threads: int | None = None, machine: "Machine | None" = None
    ) -> None:
        super().__init__(Plain(), always)
        self.threads, self.machine = threads, machine

    @property
    def description(self) -> str:
        cores = self.threads or core_limit()
        return f"cpu ({cores} cores)" if cores > 1 else f"cpu ({cores} core)"

    @property
    def loops_at_once(self) -> int:
        return core_limit()

    def put(self, array: Array) -> np.ndarray:
        return np.asarray(array, order="C")

    def lanes(self, itemsize: int) -> int:
        return self._machine().target(itemsize).lanes

    def _machine(self) -> "Machine":
        return self.machine or _host()

    def compile(self, step: StepFunction, traced: Trace, state: Tree, data: Tree) -> Loop:
        sparse, independent = sparse_matrices(self, data, traced.batch), isinstance(step, RowStep)
        with COMPILING:
            program = compile_program(traced, sparse, independent, self._machine())
        return CpuLoop(self, program, traced, state, independent)


@cache
def _host() -> "Machine":
    with COMPILING, collector_paused():
        from xnn_backends.cpu.machine import Machine

        return Machine.host()


@lru_cache(maxsize=64)
def compile_program(
    traced: Trace, sparse: frozenset[int], independent: bool, machine: "Machine"
) -> "Program":
    from xnn_backends.cpu.library import Library

    target = machine.target(widest_float(traced))
    if independent:  # a thread takes whole steps, and needs no code for sharing a kernel
        target = replace(target, solo_cycles=math.inf)
    return Library.of(machine).program(make_sequence(traced, target, sparse), sparse)


class CpuLoop(CompiledLoop):
    """Threads divide each step's kernels; or, if the steps are `independent`, the steps."""

    def __init__(
        self, backend: Cpu, program: "Program", traced: Trace, state: Tree, independent: bool
    ) -> None:
        super().__init__(backend, program.sequence, traced, state)
        self._program, self._independent, self._forced = program, independent, backend.threads
        self._seconds = (
            self.sequence.solo_cycles + self.sequence.shared_cycles + 100
        ) / CYCLES_A_SECOND
        self.pace = max(1, int(0.1 / self._seconds))
        self._autotuner = Autotuner(self._seconds)
        self._scratch: list[np.ndarray] = []

    def address(self, array: np.ndarray) -> int:
        return array.__array_interface__["data"][0]

    def launch(self, order: np.ndarray, data: list[Array], per_step: list[Array]) -> None:
        per_step = [order, *per_step]
        with POOL.claim(self._most_threads(len(order))) as most:
            if self._forced or self._independent or most == 1:
                self._run(self._forced or most, data, per_step)
                return
            while remaining := len(per_step[0]):
                threads, steps = self._autotuner.choose(most)
                steps = remaining if remaining < 1.5 * steps else steps
                started = time.perf_counter()
                self._run(threads, data, [array[:steps] for array in per_step])
                self._autotuner.record(threads, steps, time.perf_counter() - started)
                per_step = [array[steps:] for array in per_step]

    def _most_threads(self, steps: int) -> int:
        most = int(steps * self._seconds / THREAD_SECONDS)
        if self._independent:
            return min(most, steps, SCRATCH_BYTES // max(self.sequence.scratch.size, 1))
        # A step takes about shared / n + barriers x n / 2, which is least at this n.
        barriers = BARRIER_CYCLES * len(self.sequence.phases)
        return min(most, int((2 * self.sequence.shared_cycles / barriers) ** 0.5))

    def _run(self, threads: int, data: list[Array], per_step: list[Array]) -> None:
        while len(self._scratch) < (threads if self._independent else 1):
            self._scratch.append(self.allocate(self.sequence.scratch.size))
        steps, arrivals = len(per_step[0]), (ctypes.c_int64 * 32)()
        barrier = ctypes.addressof(arrivals) + 128, yield_address()  # alone in its cache line
        state, *matrices = map(self.address, (self.state, *data))
        starts = [(self.address(array), array.nbytes // steps) for array in per_step]
        alive = self, arrivals, data, per_step  # even if the caller is interrupted while it waits

        def run(_: object, *arguments: Any) -> None:
            self._program.run(*arguments)

        def call(worker: int) -> Callable[[], None]:
            first, last, scratch, team = 0, steps, self._scratch[0], (worker, threads)
            if self._independent:
                first, last = steps * worker // threads, steps * (worker + 1) // threads
                scratch, team = self._scratch[worker], (0, 1)
            order, *others = (start + first * stride for start, stride in starts)
            pointers = state, self.address(scratch), order, *matrices, *others
            return partial(run, alive, last - first, *team, *barrier, *pointers)

        POOL.run([*map(call, range(threads))], lambda: arrivals.__setitem__(16, -(2**62)))

"""The CPU back end: programs from a cache, run on threads."""

import ctypes
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from xnn_backends.base import Array, Loop, StepFunction
from xnn_backends.compiled import Compiled, CompiledLoop, RowStep, sparse_matrices, widest_float
from xnn_backends.compiler.plan import make_plan
from xnn_backends.compiler.trace import Trace
from xnn_backends.cpu.threads import CORES, core_limit, side_by_side, yield_address
from xnn_backends.plain import Plain
from xnn_backends.tree import Tree

if TYPE_CHECKING:
    from xnn_backends.cpu.machine import Machine, Program

PACE_CYCLES = 3e8
THREAD_CYCLES = 6e5  # the least work that repays starting a thread
BARRIER_CYCLES = 2500  # with the cache misses that follow it


class Cpu(Compiled):
    """`threads` forces a number of threads, and `machine` a vector width."""

    map_rows = 32

    def __init__(
        self, always: bool = False, threads: int | None = None, machine: "Machine | None" = None
    ) -> None:
        super().__init__(Plain(), always)
        self.threads, self.machine = threads, machine

    @property
    def description(self) -> str:
        cores = self.threads or core_limit()
        return f"cpu ({cores} core{'s' * (cores > 1)})"

    @property
    def loops_at_once(self) -> int:
        return core_limit()

    def put(self, array: Array) -> np.ndarray:
        return np.asarray(array, order="C")

    def compile(self, step: StepFunction, traced: Trace, state: Tree, data: Tree) -> Loop:
        program = compile_program(traced, sparse_matrices(self, data, traced.batch), self.machine)
        return CpuLoop(self, program, traced, state, independent=isinstance(step, RowStep))


@lru_cache(maxsize=64)
def compile_program(traced: Trace, sparse: frozenset[int], machine: "Machine | None") -> "Program":
    from xnn_backends.cpu.machine import Machine, Program

    machine = machine or Machine.host()
    return Program(make_plan(traced, machine.target(widest_float(traced)), sparse), machine)


class CpuLoop(CompiledLoop):
    """Threads divide each step's kernels; or, if the steps are `independent`, the steps."""

    def __init__(
        self, backend: Cpu, program: "Program", traced: Trace, state: Tree, independent: bool
    ) -> None:
        super().__init__(backend, program.plan, traced, state)
        self._program, self._independent, self._threads = program, independent, backend.threads
        self._cycles = self.plan.solo_cycles + self.plan.shared_cycles + 100
        self.pace = max(1, int(PACE_CYCLES / self._cycles))
        self._scratch: list[np.ndarray] = []

    def address(self, array: np.ndarray) -> int:
        return array.__array_interface__["data"][0]

    def launch(self, order: np.ndarray, data: list[Array], per_step: list[Array]) -> None:
        steps = len(order)
        with CORES.claim(self._threads_wanted(steps)) as threads:
            threads = self._threads or threads
            while len(self._scratch) < (threads if self._independent else 1):
                self._scratch.append(self.allocate(self.plan.scratch.size))
            arrivals = (ctypes.c_int64 * 32)()  # the count lies midway, alone in its cache line

            def work(worker: int) -> None:
                part, scratch, team = slice(None), self._scratch[0], (worker, threads)
                if self._independent:
                    part = slice(steps * worker // threads, steps * (worker + 1) // threads)
                    scratch, team = self._scratch[worker], (0, 1)
                arrays = [self.state, scratch, order[part], *data, *(x[part] for x in per_step)]
                barrier = ctypes.addressof(arrivals) + 128, yield_address()
                self._program.run(len(order[part]), *team, *barrier, *map(self.address, arrays))

            side_by_side(work, threads, call_off=lambda: arrivals.__setitem__(16, -(2**62)))

    def _threads_wanted(self, steps: int) -> int:
        most = int(steps * self._cycles / THREAD_CYCLES)
        if self._independent:
            return min(most, steps)
        # Time is about shared / n + barriers x n / 2, which is least here.
        barriers = BARRIER_CYCLES * len(self.plan.phases)
        return min(most, int((2 * self.plan.shared_cycles / barriers) ** 0.5))

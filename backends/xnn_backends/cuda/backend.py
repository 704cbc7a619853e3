"""The CUDA back end: generated kernels where they pass verification, else plain CuPy."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from xnn_backends.base import Array, DeviceError, Loop, RowFunction, StepFunction
from xnn_backends.compiled import Compiled, RowStep, sparse_matrices
from xnn_backends.compiler.trace import Trace
from xnn_backends.cuda.card import Card, QueuedLoop
from xnn_backends.cuda.diagnosis import first_line
from xnn_backends.cuda.launch import KernelLoop
from xnn_backends.cuda.program import Program, Tuning
from xnn_backends.cuda.verification import KernelFault, verify
from xnn_backends.limits import MOST_LOOPS, Limits
from xnn_backends.locks import COMPILING
from xnn_backends.plain import Plain, PlainLoop
from xnn_backends.tree import Tree, leaves

LARGEST_FIXED = 2**18  # entries; with more, `map` is mostly large products, which suit the library


class Cuda(Compiled):
    """Compiles for `card`, within the limits that it reports.

    Even the smallest job repays that: plain CuPy compiles and launches a kernel an operation.
    """

    map_rows = 32

    def __init__(self, card: Card, tuning: Tuning | None = None) -> None:
        super().__init__(card, always=True)
        self.card, limits = card, Limits.of(card.attributes)
        self.without_kernels = Card(card.cupy, card.xp, card.index, "cupy")
        self._program = lru_cache(64)(partial(Program, limits=limits, tuning=tuning or Tuning()))

    @property
    def description(self) -> str:
        return self.card.description

    @property
    def loops_at_once(self) -> int:
        return min(MOST_LOOPS, self.card.attributes["MultiProcessorCount"])

    def put(self, array: Array) -> Array:
        return self.card.put(array)

    def working(self) -> AbstractContextManager[Any]:
        return self.card.working()

    def take_rows(self, matrix: Array, rows: slice | np.ndarray) -> Array:
        return self.card.take_rows(matrix, rows)

    def put_rows(self, matrix: Array) -> Array:
        return self.card.put_rows(matrix)

    def compile(self, step: StepFunction, traced: Trace, state: Tree, data: Tree) -> Loop:
        with self.card.working():
            # Across a batch, listing the non-zeros costs a GPU more than skipping the zeros saves.
            sparse = sparse_matrices(self, data, 1) if traced.batch == 1 else frozenset()
            with COMPILING:
                program = self._program(traced, sparse, isinstance(step, RowStep))
            kernels = partial(KernelLoop, self, self.card, program, traced)
            return VerifiedLoop(self.card, program, step, kernels, state)

    def map(self, function: RowFunction, fixed: Tree, data: Tree, calls: int = 1) -> Tree:
        with self.card.working():
            try:
                if sum(array.size for array in leaves(fixed)) <= LARGEST_FIXED:
                    return super().map(function, fixed, data, calls)
            except KernelFault as fault:
                _announce(self.card, fault)
            return self.card.map(function, fixed, data)


class VerifiedLoop(QueuedLoop):
    """Runs a program once it has been verified, on copies of the state; else the plain loop."""

    def __init__(
        self,
        card: Card,
        program: Program,
        step: StepFunction,
        kernels: Callable[[Tree], Loop],
        state: Tree,
    ) -> None:
        super().__init__(card, kernels(state))
        self.program, self._kernels = program, kernels
        self._plain = partial(PlainLoop, step=step, batch=self.batch)

    def advance(self, data: Tree, order: np.ndarray, given: Tree) -> Tree:
        if not self.program.verified and isinstance(self.inner, KernelLoop):
            try:
                self._verify(data, order, given)
            except KernelFault as fault:
                if self.program.independent:
                    raise  # `map` has a better fallback than a loop over small batches
                _announce(self.card, fault)
                self.inner = self._plain(self.card, state=self.inner.read())
                self.pace = self.inner.pace
        return super().advance(data, order, given)

    def _verify(self, data: Tree, order: np.ndarray, given: Tree) -> None:
        program = self.program
        with program.verifying:
            if not (program.verified or program.fault):
                try:
                    program.verified = self._passes(data, order, given)
                except (MemoryError, IndexError, Warning):  # no fault of the kernels
                    raise
                except Exception as error:  # CuPy's many errors have no narrower base
                    program.fault = first_line(error)
        if program.fault:
            raise KernelFault(program.fault)

    def _passes(self, *run: Tree) -> bool:
        """Falling back is a remedy only if plain CuPy agrees with the host where kernels do not."""
        state = self.inner.snapshot()
        on_host = self._plain(Plain(), state=state)
        try:
            return verify(self._kernels(state), on_host, *run)
        except KernelFault as fault:
            try:
                verify(self._plain(self.card, state=state), on_host, *run)
            except KernelFault:
                doubt = "Plain CuPy fails too, so they are kept: check the results on the CPU"
                warnings.warn(f"{_failed(self.card, fault)}. {doubt}", RuntimeWarning, stacklevel=2)
                return True
            raise


def _failed(card: Card, fault: KernelFault) -> str:
    return f"the generated kernels failed on {card.description}: {fault}"


def _announce(card: Card, fault: KernelFault) -> None:
    """Say that plain CuPy takes over, unless the fault has left the card unusable."""
    failed = _failed(card, fault)
    try:
        card.cupy.cuda.get_current_stream().synchronize()
    except RuntimeError as error:
        advice = "CUDA cannot go on in this process: start again with the device cupy or cpu"
        raise DeviceError(f"{failed}. {advice}") from error
    warnings.warn(f"{failed}. The slower plain CuPy runs instead", RuntimeWarning, stacklevel=2)

"""What the compiled back ends share: tracing, the state's arena, and `map` as a kind of loop."""

import math
import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn_backends.base import (
    Array,
    Backend,
    Loop,
    RowFunction,
    StepFunction,
    Streamed,
    count_rows,
    in_batches,
    rows_at_once,
)
from xnn_backends.compiler.graph import Untraceable
from xnn_backends.compiler.layout import ALIGNMENT
from xnn_backends.compiler.row_operations import index_limits
from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.compiler.trace import ArraySpec, Trace, trace
from xnn_backends.plain import Plain, plain_seconds
from xnn_backends.tree import Tree, leaves, map_leaves, rebuild

WORTH_COMPILING = 0.05  # seconds that the plain loop would take
WORTH_COMPILING_ROWS = 2000


@dataclass(frozen=True)
class RowStep:
    """A row function as a step that leaves its state alone."""

    function: RowFunction

    def __call__(self, xp: Any, fixed: Tree, rows: Tree, mask: Array, given: None) -> Tree:
        return fixed, self.function(xp, fixed, rows)


class Compiled(Backend):
    """Compiles a job if it is large enough to repay that, or `always`; else hands it to `plain`.

    The choice depends on the job alone, never on what is cached, so a seed gives the same bits.
    """

    map_rows: int  # the batch in which `map` works, unless rows are very wide

    def __init__(self, plain: Plain, always: bool = False) -> None:
        self.plain, self.always = plain, always
        self.name, self.xp = plain.name, plain.xp

    @abstractmethod
    def compile(self, step: StepFunction, traced: Trace, state: Tree, data: Tree) -> Loop:
        """A loop that runs `traced`, the trace of `step`, from `state`."""

    def lanes(self, itemsize: int) -> int:
        """The width of the vectors that a trace should try to fill: by default a GPU's warp."""
        return 32

    def get(self, array: Array) -> np.ndarray:
        return self.plain.get(array)

    def loop(
        self, step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int, steps: float
    ) -> Loop:
        worthwhile = self.always or steps * plain_seconds(state, batch) > WORTH_COMPILING
        traced = self._trace(step, state, data, given, batch) if worthwhile else None
        if traced is None:
            return self.plain.loop(step, state, data, given, batch, steps)
        return self.compile(step, traced, state, data)

    def map(self, function: RowFunction, fixed: Tree, data: Tree, calls: int = 1) -> Tree:
        count, step = count_rows(data), RowStep(function)
        if count * calls < (1 if self.always else WORTH_COMPILING_ROWS):
            return self.plain.map(function, fixed, data)
        batch = min(self.map_rows, 2 ** int(math.log2(rows_at_once(fixed))))
        traced = self._trace(step, fixed, data, None, batch)
        if traced is None:
            return self.plain.map(function, fixed, data)
        data = map_leaves(self.put_rows, data)
        order = in_batches(np.arange(count, dtype=np.int32), batch)
        stacked = self.compile(step, traced, fixed, data).run(data, order)
        return map_leaves(lambda part: part.reshape(-1, *part.shape[2:])[:count], stacked)

    def _trace(
        self, step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int
    ) -> Trace | None:
        rows = map_leaves(lambda x: ArraySpec((batch, x.shape[1]), np.dtype(x.dtype)), data)
        scalars = map_leaves(lambda vector: ArraySpec((), vector.dtype), given)
        sizes = [x.dtype.itemsize for x in leaves((state, rows)) if x.dtype.kind == "f"]
        lanes = self.lanes(max(sizes, default=4))
        try:
            return trace(step, map_leaves(ArraySpec.of, state), rows, scalars, batch, lanes)
        except Untraceable as error:
            message = f"this code cannot be compiled ({error}), so it runs in the slower plain loop"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return None


class CompiledLoop(Loop):
    """Keeps the state in its arena, and checks every array before generated code reads it."""

    def __init__(
        self, backend: Compiled, sequence: KernelSequence, traced: Trace, state: Tree
    ) -> None:
        self.backend, self.sequence, self.batch = backend, sequence, traced.batch
        self._specs, self._outputs = map_leaves(ArraySpec.of, state), traced.outputs
        self._buffers = [sequence.state.buffers[node] for node in sequence.trace.state]
        self.state = self.allocate(sequence.state.size)
        self._constants = traced.constants
        self._index_limits = index_limits(traced.nodes)
        self._checked: dict[int, Array] = {}  # the latest matrix of indices at each position
        self._store(state)

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def launch(self, order: Array, data: list[Array], per_step: list[Array]) -> None:
        """Run the steps of `order`. `per_step` holds the given vectors, then the outputs."""

    def allocate(self, size: int) -> Array:
        """`size` zeroed bytes on the device, aligned for vectors."""
        block = self.backend.xp.zeros(size + ALIGNMENT, dtype=np.uint8)
        return block[-self.address(block) % ALIGNMENT :][:size]

    def read(self) -> Tree:
        return self._unpack(self.state)

    def snapshot(self) -> Tree:
        return self._unpack(self.backend.get(self.state))

    def _unpack(self, arena: Array) -> Tree:
        pairs = zip(self._buffers, leaves(self._specs), strict=True)
        return rebuild(self._specs, (part.read(arena, spec.shape) for part, spec in pairs))

    def write(self, state: Tree) -> None:
        if map_leaves(ArraySpec.of, state) != self._specs:
            raise ValueError("the state must keep its shapes and types")
        self._store(state)

    def _store(self, state: Tree) -> None:
        self._pack(state, self.state)

    def _pack(self, state: Tree, arena: np.ndarray) -> None:
        """Lay the state and the constants out in an arena on the host."""
        for node, buffer in self.sequence.state.buffers.items():
            if node.op == "constant":
                buffer.write(arena, self._constants[node.detail])
        for buffer, array in zip(self._buffers, leaves(state), strict=True):
            buffer.write(arena, self.backend.get(array))

    def advance(self, data: Tree, order: np.ndarray, given: Tree) -> Tree:
        xp, put, traced = self.backend.xp, self.backend.put, self.sequence.trace
        matrices = [put(x) for x in leaves(data)]
        placed_order, *vectors = self.put_together([order, *leaves(given)])
        found = [(x.shape[1:], x.dtype) for x in matrices + vectors]
        if found != [(spec.shape[1:], spec.dtype) for spec in traced.data + traced.given]:
            raise ValueError("the data must keep the widths and types that the loop was made for")
        self._check_indices(matrices)
        specs = leaves(self._outputs)
        outputs = [xp.empty((len(order), *spec.shape), dtype=spec.dtype) for spec in specs]
        self.launch(placed_order, matrices, vectors + outputs)
        return rebuild(self._outputs, outputs)

    def put_together(self, arrays: list[np.ndarray]) -> list[Array]:
        """Some small host arrays on the device."""
        return [self.backend.put(array) for array in arrays]

    def _check_indices(self, matrices: list[Array]) -> None:
        """Each matrix is checked once. Generated code clamps an index that is changed later."""
        for position, count in self._index_limits.items():
            indices = matrices[position]
            if indices is not self._checked.get(position):
                if int(indices.min()) < 0 or int(indices.max()) >= count:
                    raise IndexError(f"an index is outside the {count} rows that can be looked up")
                self._checked[position] = indices


def widest_float(traced: Trace) -> int:
    """The size in bytes of the trace's widest float type, which sets the lanes in a vector."""
    return max((node.dtype.itemsize for node in traced.nodes if node.dtype.kind == "f"), default=4)


def sparse_matrices(backend: Backend, data: Tree, batch: int) -> frozenset[int]:
    """The positions of the data matrices with enough zeros to skip."""
    fullest = 0.6 if batch == 1 else 0.3
    return frozenset(
        position
        for position, matrix in enumerate(leaves(data))
        if matrix.shape[1] >= 64 and density(backend, matrix) < fullest
    )


def density(backend: Backend, matrix: Array) -> float:
    """The share of a data matrix that is not zero, judging by a few rows."""
    rows = matrix.shape[0]
    step = math.ceil(rows / 32)
    sample = matrix[np.arange(0, rows, step)] if isinstance(matrix, Streamed) else matrix[::step]
    sample = sample if isinstance(sample, np.ndarray) else backend.get(sample)
    return int(np.count_nonzero(sample)) / sample.size

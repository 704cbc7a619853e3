"""The reference back end: a Python loop over any Array API namespace."""

from typing import Any

import numpy as np

from xnn_backends.base import (
    Array,
    Backend,
    Loop,
    RowFunction,
    StepFunction,
    concatenate,
    count_rows,
    rows_at_once,
    rows_within,
)
from xnn_backends.purity import is_pure
from xnn_backends.tree import Tree, leaves, map_leaves, rebuild

MAP_BYTES = 2**23


def plain_seconds(state: Tree, batch: int) -> float:
    """A guess at one plain step's time: Python's overhead, then the passes over the state."""
    sizes = [array.size for array in leaves(state)]
    return 1e-5 * max(len(sizes), 1) + 1e-10 * sum(sizes) * (batch + 20)


class Plain(Backend):
    """Calls the step once a batch. `xp` is NumPy's own namespace unless another is given."""

    def __init__(self, xp: Any = np, device: Any = None, name: str = "cpu") -> None:
        self.xp, self.device, self.name = xp, device, name

    def put(self, array: Array) -> Array:
        return self.xp.asarray(array, device=self.device)

    def get(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def loop(
        self, step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int, steps: float
    ) -> Loop:
        return PlainLoop(self, step, state, batch)

    def map(self, function: RowFunction, fixed: Tree, data: Tree, calls: int = 1) -> Tree:
        fixed, data = map_leaves(self.put, fixed), map_leaves(self.put_rows, data)
        count = count_rows(data)
        length = min(4096, rows_within(MAP_BYTES, data), rows_at_once(fixed))

        def apply(start: int) -> Tree:
            rows = slice(start, min(start + length, count))
            part = map_leaves(lambda matrix: self.take_rows(matrix, rows), data)
            return function(self.xp, fixed, part)

        with np.errstate(all="ignore"):
            return concatenate(self.xp, map(apply, range(0, max(count, 1), length)), count)


class PlainLoop(Loop):
    def __init__(self, backend: Backend, step: StepFunction, state: Tree, batch: int) -> None:
        self.backend, self.step, self.batch = backend, step, batch
        self.pace = max(1, int(0.1 / plain_seconds(state, batch)))
        self._pads = not (getattr(step, "ignores_padding", False) and is_pure(step))
        self.write(state)

    def read(self) -> Tree:
        return map_leaves(self._copy, self.state)

    def write(self, state: Tree) -> None:
        self.state = map_leaves(self._copy, state)

    def _copy(self, array: Array) -> Array:
        return self.backend.xp.asarray(self.backend.put(array), copy=True)

    def advance(self, data: Tree, order: np.ndarray, given: Tree) -> Tree:
        xp, put = self.backend.xp, self.backend.put
        matrices, vectors = leaves(data), [put(vector) for vector in leaves(given)]
        indices, masks = put(np.maximum(order, 0)), put(order[:, :, None] >= 0)
        sizes = [self.batch] * len(order) if self._pads else (order >= 0).sum(axis=1).tolist()
        outputs = []
        # Overflow is part of ordinary results, such as 1 / (1 + exp(1000)) = 0.
        with np.errstate(all="ignore"):
            for number, size in enumerate(sizes):
                rows, mask = indices[number, :size], masks[number, :size, :]
                batch = rebuild(data, (xp.take(matrix, rows, axis=0) for matrix in matrices))
                scalars = rebuild(given, (vector[number] for vector in vectors))
                self.state, output = self.step(xp, self.state, batch, mask, scalars)
                outputs.append(leaves(output))
        return rebuild(output, map(xp.stack, zip(*outputs, strict=True)))

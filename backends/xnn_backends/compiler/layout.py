"""Where matrices lie in memory.

A matrix is cut into strips one vector wide, and padded to whole tiles. Stored strip by strip, the
operands of every product are already packed, and a worker's strips are apart from its neighbours'.
Padding may come to hold anything: no real entry ever depends on it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn_backends.compiler.graph import Node, Shape
from xnn_backends.compiler.target import Target, round_up

ALIGNMENT = 128


@dataclass(frozen=True)
class Buffer:
    """A matrix at byte `start` of an arena. Strides and offsets count entries."""

    start: int
    dtype: np.dtype
    shape: Shape
    padded: tuple[int, int, int]  # rows, strips, lanes
    strip_major: bool
    variable_stride: Any = None  # stands for the `strip_stride` in code that serves many buffers

    def with_stride(self, stride: Any) -> "Buffer":
        return Buffer(self.start, self.dtype, self.shape, self.padded, self.strip_major, stride)

    @property
    def row_stride(self) -> int:
        _, strips, lanes = self.padded
        return lanes if self.strip_major else strips * lanes

    @property
    def strip_stride(self) -> Any:
        rows, _, lanes = self.padded
        if self.variable_stride is not None:
            return self.variable_stride
        return rows * lanes if self.strip_major else lanes

    @property
    def has_whole_rows(self) -> bool:
        """Whether the entries of a row lie side by side."""
        return self.padded[0] == 1 or not self.strip_major

    @property
    def form(self) -> "Buffer":
        """The least buffer that is addressed like this one, but for the `strip_stride`."""
        rows, strips, lanes = self.padded
        padded = min(rows, 2), 1 if self.strip_major else strips, lanes
        return Buffer(0, self.dtype, (1, 1), padded, self.strip_major)

    @property
    def end(self) -> int:
        rows, strips, lanes = self.padded
        return self.start + rows * strips * lanes * self.dtype.itemsize

    def vector_at(self, row: Any, strip: Any) -> Any:
        return row * self.row_stride + strip * self.strip_stride

    def entry_at(self, row: Any, column: Any) -> Any:
        if self.has_whole_rows:
            return row * self.row_stride + column
        lanes = self.padded[2]
        return row * self.row_stride + column // lanes * self.strip_stride + column % lanes

    def view(self, arena: Any) -> Any:
        """The padded entries, by row, strip and lane, within a NumPy or CuPy array of bytes."""
        rows, strips, lanes = self.padded
        entries = arena[self.start : self.end].view(self.dtype)
        if self.strip_major:
            return entries.reshape(strips, rows, lanes).swapaxes(0, 1)
        return entries.reshape(rows, strips, lanes)

    def write(self, arena: Any, array: Any) -> None:
        """Store `array`, which has this buffer's shape or else its transpose's."""
        (rows, columns), lanes = self.shape, self.padded[2]
        whole, rest = divmod(columns, lanes)
        view = self.view(arena)
        matrix = array.T if self._transposes(array.shape) else array.reshape(self.shape)
        if whole:
            view[:rows, :whole] = matrix[:, : whole * lanes].reshape(rows, whole, lanes)
        if rest:
            view[:rows, whole, :rest] = matrix[:, whole * lanes :]

    def read(self, arena: Any, shape: tuple[int, ...]) -> Any:
        """A copy of the array of `shape` that is stored here."""
        rows, columns = self.shape
        matrix = self.view(arena)[:rows].reshape(rows, -1)[:, :columns]
        return (matrix.T if self._transposes(shape) else matrix.reshape(shape)).copy()

    def _transposes(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 2 and shape != self.shape


class Arena:
    """Buffers laid end to end in one allocation."""

    def __init__(self, nodes: list[Node], target: Target) -> None:
        self.buffers: dict[Node, Buffer] = {}
        self.size = 0
        block = max(target.lanes, target.tile_rows)
        for node in nodes:
            rows, columns = node.shape
            if rows > 1:
                # An odd number of rows spreads a matrix's strips over the sets of the cache.
                rows = round_up(rows, block) + target.strip_major
            padded = rows, round_up(columns, block) // target.lanes, target.lanes
            buffer = Buffer(self.size, node.dtype, node.shape, padded, target.strip_major)
            self.buffers[node] = buffer
            self.size = round_up(buffer.end, ALIGNMENT)

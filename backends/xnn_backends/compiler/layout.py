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

    @property
    def row_stride(self) -> int:
        _, strips, lanes = self.padded
        return lanes if self.strip_major else strips * lanes

    @property
    def strip_stride(self) -> int:
        rows, _, lanes = self.padded
        return rows * lanes if self.strip_major else lanes

    @property
    def end(self) -> int:
        rows, strips, lanes = self.padded
        return self.start + rows * strips * lanes * self.dtype.itemsize

    def vector_at(self, row: Any, strip: Any) -> Any:
        return row * self.row_stride + strip * self.strip_stride

    def entry_at(self, row: Any, column: Any) -> Any:
        lanes = self.padded[2]
        if self.strip_stride == lanes:
            return row * self.row_stride + column
        return self.vector_at(row, column // lanes) + column % lanes

    def view(self, arena: Any) -> Any:
        """The padded entries, by row, strip and lane, within a NumPy or CuPy array of bytes."""
        rows, strips, lanes = self.padded
        entries = arena[self.start : self.end].view(self.dtype)
        if self.strip_major:
            return entries.reshape(strips, rows, lanes).swapaxes(0, 1)
        return entries.reshape(rows, strips, lanes)

    def write(self, arena: Any, array: Any) -> None:
        (rows, columns), lanes = self.shape, self.padded[2]
        view, matrix, (whole, rest) = (
            self.view(arena),
            array.reshape(self.shape),
            divmod(columns, lanes),
        )
        if whole:
            view[:rows, :whole] = matrix[:, : whole * lanes].reshape(rows, whole, lanes)
        if rest:
            view[:rows, whole, :rest] = matrix[:, whole * lanes :]

    def read(self, arena: Any) -> Any:
        rows, columns = self.shape
        return self.view(arena)[:rows].reshape(rows, -1)[:, :columns].copy()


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

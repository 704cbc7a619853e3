"""Writing the code for a kernel's values at one place: a row and a strip."""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add

from xnn_backends.compiler.builder import OFFSET, Builder, Index, Pointer, Value
from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.graph import INDEX, Node
from xnn_backends.compiler.layout import Buffer
from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.compiler.target import ceil_div
from xnn_backends.compiler.tiling import PARTS

# The generated function's pointer arguments: these three, then the data matrices, the given
# vectors and the outputs.
STATE, SCRATCH, ORDER, DATA = range(4)
PREFETCH_BYTES = 6000


@dataclass(frozen=True)
class AddressSpace:
    """Pointers to the arenas and the caller's arrays, during the step numbered `step`."""

    b: Builder
    sequence: KernelSequence
    step: Index
    turn: Index = None  # of the inner loop, within one

    def buffer(self, node: Node) -> tuple[Pointer, Buffer]:
        lasting = node in self.sequence.state.buffers
        buffer = (self.sequence.state if lasting else self.sequence.scratch).buffers[node]
        if not buffer.has_whole_rows:
            buffer = buffer.with_stride(self.b.stride(buffer.strip_stride))
        return self.b.argument(STATE if lasting else SCRATCH, buffer.start, node.dtype), buffer

    def strips(self, columns: int) -> Index:
        """How many strips a matrix of so many `columns` has."""
        return self.b.size(ceil_div(columns, self.b.lanes))

    def entry(self, node: Node, row: Index, column: Index = 0) -> Value:
        """One entry of a stored matrix, as a scalar."""
        pointer, buffer = self.buffer(node.base)
        offset = row if node.op == "column" else buffer.entry_at(row, column)
        return self.b.load_entry(pointer, offset)

    def outside(self, node: Node) -> Pointer:
        """The caller's array behind a `rows`, `cells`, `given`, `emit` or `order` node."""
        data, given = len(self.sequence.trace.data), len(self.sequence.trace.given)
        before = {"given": data, "emit": data + given}.get(node.op, 0)
        position = ORDER if node.op == "order" else DATA + before + node.detail
        return self.b.argument(position, 0, node.dtype)

    def row_number(self, place: Index) -> Index:
        """The data's row at `place` in this step's batch, or later. Padding reads row 0."""
        b, batch = self.b, self.b.size(self.sequence.trace.batch)
        place = b.least(self.step * batch + place, b.steps * batch - 1)
        number = b.load_entry(b.argument(ORDER, 0, INDEX), place)
        return b.cast(b.apply("maximum", number, 0), OFFSET)


@dataclass
class Place:
    """One vector of a kernel's matrix. Values already computed for it are kept in `known`."""

    memory: AddressSpace
    kernel: Kernel
    row: Index = 0
    strip: Index = 0
    known: dict[Node, Value] = field(default_factory=dict)
    row_starts: dict[Node, tuple[Index, Index]] = field(default_factory=dict)
    whole: bool = False  # whether all its lanes are known to lie within the matrix

    def in_row(self, row: Index) -> "Place":
        return replace(self, row=row, known=dict(self.known))

    def in_strip(self, strip: Index, whole: bool = False) -> "Place":
        return replace(self, strip=strip, known=dict(self.known), whole=whole)

    def load_repeated(self, axis: int) -> None:
        """Load now the operands that are broadcast along `axis`, ahead of the loop over it."""
        for node in self.kernel.nodes:
            if node.op == "rows":
                self._find_row(node)
            elif node.op not in ("product", "take", "window", "row", "gather_rows"):
                for arg in node.args:
                    if arg.shape[axis] == 1 and arg not in self.kernel.nodes:
                        self.value(arg)

    def _find_row(self, node: Node) -> None:
        """Note where this row of the data starts, and a row far enough ahead to prefetch."""
        width = node.shape[1]
        ahead = min(16, 1 + PREFETCH_BYTES // (width * node.dtype.itemsize))
        width, ahead = map(self.memory.b.size, (width, ahead))
        now, later = (self.memory.row_number(self.row + skip) * width for skip in (0, ahead))
        self.row_starts[node] = now, later
        self.memory.b.prefetch_row(self.memory.outside(node), later, width)

    def finish(self) -> None:
        """Compute the kernel's results here, and only then store them: some replace operands."""
        b, memory = self.memory.b, self.memory
        results = [node for node in self.kernel.nodes if node.op in ("assign", "emit")]
        results += [node for node in self.kernel.stored if node.op != "row_reduce"]
        for node, value in [(node, self.value(node)) for node in results]:
            if node.op == "emit":
                rows, columns = map(b.size, node.shape)
                offset = (memory.step * rows + self.row) * columns + self.strip * b.lanes
                b.store(memory.outside(node), offset, value, self.lanes_within(node.shape[1]))
            elif node.op == "assign" and len(node.args) > 1:
                self._put_row(node, value)
            else:
                pointer, buffer = memory.buffer(node.detail if node.op == "assign" else node)
                b.store(pointer, buffer.vector_at(self.row, self.strip), value)

    def _put_row(self, node: Node, value: Value) -> None:
        """Store in the row of the state that the second operand names, if there is such a row."""
        b, (pointer, buffer) = self.memory.b, self.memory.buffer(node.detail)
        if node.args[1].op == "turn":
            row = b.index(self.memory.turn)
        else:
            row = b.cast(self.memory.entry(node.args[1], self.row), OFFSET)
        is_column = node.shape[1] == 1  # which is kept as a row
        with b.when((row >= 0) & (row < b.size(buffer.shape[is_column]))):
            if is_column:
                b.store(pointer, row, value, 1)
            else:
                b.store(pointer, buffer.vector_at(row, self.strip), value)

    def lanes_within(self, columns: int) -> Index | None:
        """How many lanes here are among a matrix's `columns`; None if all are."""
        b = self.memory.b
        if self.whole or columns % b.lanes == 0:
            return None
        return b.size(columns) - self.strip * b.lanes

    def value(self, node: Node) -> Value:
        if node not in self.known:
            self.known[node] = (
                self._compute(node) if node in self.kernel.nodes else self._load(node)
            )
        return self.known[node]

    def _load(self, node: Node) -> Value:
        b, memory = self.memory.b, self.memory
        if node.op == "literal":
            return b.literal(node.detail, node.dtype, wide=True)
        if node.op == "turn":
            return b.splat(b.cast(b.index(memory.turn), INDEX))
        if node.op == "given":
            return b.splat(b.load_entry(memory.outside(node), memory.step))
        return self._in_row(node, self.row if node.shape[0] > 1 else 0)

    def _in_row(self, node: Node, row: Index) -> Value:
        b, (pointer, buffer) = self.memory.b, self.memory.buffer(node.base)
        if node.shape[1] == 1:
            return b.splat(self.memory.entry(node, row))
        return b.load(pointer, buffer.vector_at(row, self.strip))

    def _compute(self, node: Node) -> Value:
        b, memory = self.memory.b, self.memory
        column = self.strip * b.lanes
        match node.op:
            case "copy" | "carried" | "final" | "assign" | "emit":
                return self.value(node.args[0])
            case "cast":
                return b.cast(self.value(node.args[0]), node.dtype)
            case "iota":
                return b.lane_numbers() + b.splat(b.cast(b.index(column), INDEX))
            case "order":
                batch = node.shape[1]
                offset = memory.step * b.size(batch) + column
                return b.load(memory.outside(node), offset, self.lanes_within(batch))
            case "cells":
                rows = b.apply("maximum", self.value(node.args[0]), 0)
                return b.load_entry(memory.outside(node), rows)
            case "rows":
                pointer, (now, later) = memory.outside(node), self.row_starts[node]
                b.prefetch(pointer, later + column)
                return b.load(pointer, now + column, self.lanes_within(node.shape[1]))
            case "product" if partials := self.kernel.partials:
                tops = range(0, partials.shape[0], partials.shape[0] // PARTS)
                return reduce(add, (self._in_row(partials, self.row + top) for top in tops))
            case "row":
                return self._in_row(node.args[0], memory.turn)
            case "take":
                return self._take(*node.args)
            case "window":
                return self._window(node.args[0], node.detail)
        return b.compute(node.op, [self.value(arg) for arg in node.args])

    def _take(self, x: Node, *indices: Node) -> Value:
        b, (pointer, buffer) = self.memory.b, self.memory.buffer(x)
        row, column = (
            b.apply("minimum", b.apply("maximum", self.value(index), 0), b.in_lanes(b.size(last)))
            for index, last in zip(indices, (x.shape[0] - 1, x.shape[1] - 1), strict=True)
        )
        buffer = buffer.with_stride(b.in_lanes(buffer.strip_stride))
        return b.load_entry(pointer, buffer.entry_at(row, column))

    def _window(self, x: Node, start: int) -> Value:
        b, (pointer, buffer) = self.memory.b, self.memory.buffer(x)
        strips, last = b.size(start // b.lanes), b.size(buffer.padded[1] - 1)
        lanes = start % b.lanes

        def load(strip: Index) -> Value:
            strip = b.least(b.apply("maximum", b.index(strip), 0), last)
            return b.load(pointer, buffer.vector_at(self.row, strip))

        low = load(self.strip + strips)
        return b.shift(low, load(self.strip + strips + 1), lanes) if lanes else low

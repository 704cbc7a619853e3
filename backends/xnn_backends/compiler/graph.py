"""A step as a short list of operations on matrices of fixed shapes.

Every value is a matrix, and vector lanes will run along its rows. A narrow matrix would leave most
lanes idle, so its transpose is computed instead. Transposing twice cancels, so a chain of narrow
operations copies nothing. The extreme case, a column, is a `column` view of a row, unless one of
the operations on whole rows (`row_operations.py`) made it.

| operation | meaning |
|---|---|
| `state`, `given`, `constant`, `literal` | inputs; a constant is data, a literal part of the code |
| `order`, `rows`, `cells` | the batch's row numbers; its part of a data matrix or column |
| `iota` | each entry's column number |
| `add`, `exp`, `where`, `cast`, `copy`, ... | elementwise, with broadcasting |
| `take`, `window` | entries at computed places; columns shifted by a fixed number |
| `product`, `transpose`, `column` | A B or Aᵀ B; a transposed copy; a row seen as a column |
| `column_reduce`, `row_reduce` | down each column, or along each row; both give a row |
| `gather_rows`, `scatter_rows` | weighted sums of rows that are looked up; the transpose of that |
| `running_sum`, `distinct` | cumulative sums down columns; the different indices in a matrix |
| `turn`, `end`, `row` | an inner loop's counter; its end; a matrix's row at the counter |
| `carried`, `final` | a copy that the body may `assign` to; a copy of that after the last turn |
| `assign`, `emit` | results: the next state, or some of its rows; this step's outputs |
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, int]
INDEX = np.dtype(np.int32)
DTYPES = [
    np.dtype(name) for name in ("float32", "float64", "int32", "uint32", "int64", "uint8", "bool")
]
INPUTS = ("state", "given", "constant", "literal")


class Untraceable(Exception):
    """The code does something that the compiler does not cover."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    op: str
    args: tuple["Node", ...]
    shape: Shape
    dtype: np.dtype
    detail: Any = None  # an input's position, a literal's value, and so on
    number: int = 0  # its place in the order of tracing

    @property
    def base(self) -> "Node":
        """The node whose memory this one is."""
        return self.args[0] if self.op == "column" else self

    @property
    def is_transposed(self) -> bool:
        return self.op in ("column", "transpose")

    def __repr__(self) -> str:
        return f"{self.op}#{self.number}"


class Graph:
    """Makes nodes: each distinct one once, and in the simplest form that it knows."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.constants: list[Any] = []
        self.kept: list[Node] = []  # what inner loops need, whether or not a result depends on it
        self.tables: set[int] = set()  # the arrays of the state whose rows are looked up
        self._turn: Node | None = None
        self._nodes: dict[Hashable, Node] = {}
        self._operands: set[Node] = set()
        self._numbers: dict[Hashable, Node] = {}

    def node(
        self, op: str, args: Iterable[Node], shape: Shape, dtype: Any, detail: Hashable = None
    ) -> Node:
        key = (op, tuple(args), shape, np.dtype(dtype), detail)
        if key not in self._nodes:
            if key[3] not in DTYPES:
                raise Untraceable(f"an array of {key[3]}")
            self._nodes[key] = Node(*key, number=len(self._nodes))
            if not self._nodes[key].is_transposed:  # which counts only once it is used
                self._operands.update(x.args[0] if x.is_transposed else x for x in key[1])
        return self._nodes[key]

    def scalar(self, value: Any, dtype: Any) -> Node:
        """Fractions become data, so that steps differing only in settings share their code."""
        if np.dtype(dtype) not in DTYPES:
            raise Untraceable(f"a value of {np.dtype(dtype)}")
        value = np.dtype(dtype).type(value)
        if np.isfinite(value) and value == int(value):
            return self.node("literal", (), (1, 1), dtype, value.item())
        return self.constant(value)

    def constant(self, value: Any) -> Node:
        """A NumPy scalar or vector, as a row that is stored beside the state."""
        key = (value.dtype, value.tobytes())
        if key not in self._numbers:
            shape, place = (1, value.size), len(self.constants)
            self._numbers[key] = self.node("constant", (), shape, value.dtype, place)
            self.constants.append(value.flat[0] if value.size == 1 else value)
        return self._numbers[key]

    def is_narrow(self, rows: int, columns: int) -> bool:
        """Whether the transpose would fill far fewer vectors."""
        # Outside an inner loop, a matrix of several strips would not repay its transposed copies.
        is_reused = self._turn is not None and rows >= 4 * columns
        strips = math.ceil(columns / self.lanes) if is_reused else 1
        return rows * strips >= 1.5 * columns * math.ceil(rows / self.lanes)

    def iota(self, length: int) -> Node:
        return self.node("iota", (), (1, length), INDEX)

    def elementwise(self, op: str, args: list[Node], dtype: Any, shape: Shape = (1, 1)) -> Node:
        """`op` over `args`, broadcast against each other and against `shape`."""
        rows, columns = shape = _broadcast(shape, *(arg.shape for arg in args))
        if self.is_narrow(rows, columns):
            across = [self.transpose(arg) for arg in args]
            return self.transpose(self.elementwise(op, across, dtype, (columns, rows)))
        return self._simplified(op, args, shape, dtype) or self.node(op, args, shape, dtype)

    def _simplified(self, op: str, args: list[Node], shape: Shape, dtype: Any) -> Node | None:
        if op in ("cast", "copy") and (args[0].dtype, args[0].shape) == (dtype, shape):
            return args[0]
        if shape == (1, 1) and all(arg.op in ("literal", "constant") for arg in args):
            values = [self._value(arg) for arg in args]
            with np.errstate(all="ignore"):
                result = values[0] if op in ("cast", "copy") else getattr(np, op)(*values)
                return self.scalar(np.asarray(result).astype(dtype), dtype)
        if op == "cast" and args[0].op == "where" and dtype == np.float32:
            # A choice between two Python numbers is float64, which would halve every vector.
            condition, *choices = args[0].args
            choices = [self.elementwise("cast", [one], dtype) for one in choices]
            return self.elementwise("where", [condition, *choices], dtype, shape)
        if op not in ("multiply", "add", "subtract"):
            return None
        for position, (one, other) in enumerate((args, args[::-1])):
            if op == "multiply" and one.op == "literal" and one.detail == 1:
                return other
            fusable = one.op == "multiply" and one.shape == shape and one.dtype.kind == "f"
            # Fusing a product that is needed anyway would keep its factors in memory as well.
            if op != "multiply" and fusable and one not in self._operands:
                terms = [*one.args, other]
                if op == "subtract":
                    minus = 0 if position else 2
                    terms[minus] = self.elementwise("negative", [terms[minus]], dtype)
                return self.node("multiply_add", terms, shape, dtype)
        return None

    def _value(self, node: Node) -> Any:
        return (
            self.constants[node.detail] if node.op == "constant" else node.dtype.type(node.detail)
        )

    def transpose(self, x: Node) -> Node:
        if x.shape == (1, 1):
            return x
        if x.is_transposed:
            return x.args[0]
        if x.shape[1] == 1:  # a transposed copy is written in squares, for which a row has no room
            places = [x, self.iota(x.shape[0]), self.scalar(0, INDEX)]
            return self.node("take", places, x.shape[::-1], x.dtype)
        return self.node("column" if x.shape[0] == 1 else "transpose", [x], x.shape[::-1], x.dtype)

    def reduce(self, op: str, x: Node, axis: int) -> Node:
        """`op` ("add", "maximum" or "minimum") along `axis`, which shrinks to length 1."""
        rows, columns = x.shape
        if x.shape[axis] == 1:
            return x
        if x.is_transposed:
            return self.transpose(self.reduce(op, self.transpose(x), 1 - axis))
        if axis == 0:
            return self.node("column_reduce", [x], (1, columns), x.dtype, op)
        return self.transpose(self.node("row_reduce", [x], (1, rows), x.dtype, op))

    def matmul(self, a: Node, b: Node) -> Node:
        (rows, depth), columns = a.shape, b.shape[1]
        if depth != b.shape[0]:
            raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
        if depth == 1:
            return self.elementwise("multiply", [a, b], a.dtype)
        if rows == 1 and b.is_transposed:
            terms = self.elementwise("multiply", [self.transpose(b), a], a.dtype)
            return self.transpose(self.reduce("add", terms, axis=1))
        # The right operand must be copied to be transposed. (bᵀ aᵀ)ᵀ may have less to copy.
        less_to_copy = b.is_transposed and rows * (depth + columns) < depth * columns
        if self.is_narrow(rows, columns) or (less_to_copy and rows >= 0.75 * self.lanes):
            return self.transpose(self.matmul(self.transpose(b), self.transpose(a)))
        left = self.transpose(a) if a.is_transposed else a
        return self.node("product", [left, b], (rows, columns), a.dtype, a.is_transposed)

    def take(self, x: Node, row: Node, column: Node) -> Node:
        """x[row, column], for broadcast matrices of indices. Those out of range are clamped."""
        if x.is_transposed:
            return self.take(self.transpose(x), column, row)
        rows, columns = shape = _broadcast(row.shape, column.shape)
        if x.shape == (1, 1):
            return self.elementwise("copy", [x], x.dtype, shape)
        if columns == 1 and rows > 1:
            return self.transpose(self.take(x, self.transpose(row), self.transpose(column)))
        return self.node("take", [x, row, column], shape, x.dtype)

    def window(self, x: Node, start: int, width: int) -> Node:
        """x[:, start : start + width]. Columns that x does not have hold anything."""
        rows, columns = x.shape
        if columns == 1 or (start, width) == (0, columns):
            return self.elementwise("copy", [x], x.dtype, (rows, width))
        if width == 1:
            return self.take(x, self.transpose(self.iota(rows)), self.scalar(start, INDEX))
        return self.node("window", [x], (rows, width), x.dtype, start)

    def assignments(self, olds: list[Node], news: list[Node]) -> list[Node]:
        """The last nodes of a step or a body, ordered so that related ones share a kernel."""
        changes = []
        for old, new in zip(olds, news, strict=True):
            rows = []
            if new.op == "put_rows" and new.args[0] is old:
                old, (_, new, *rows) = old.base, new.args
            elif self._turn is not None and self._replaces_turns_row(old, new):
                new, rows = new.args[1], [self._turn]
            elif new is old:
                continue
            elif old.is_transposed:
                old, new = self.transpose(old), self.transpose(new)
            if new.op in ("state", "carried"):
                # A copy can be made before any of the arrays has been overwritten.
                new = self.node("copy", [new], new.shape, new.dtype)
            changes.append((old, new, rows))
        changes.sort(key=lambda change: change[1].number)
        return [
            self.node("assign", [new, *rows], new.shape, new.dtype, old)
            for old, new, rows in changes
        ]

    def _replaces_turns_row(self, old: Node, new: Node) -> bool:
        """Whether `new` is where(row number == turn, one row, `old`), in an inner loop."""
        if new.op != "where" or new.args[2] is not old:
            return False
        (condition, row, _), (rows, columns) = new.args, old.shape
        is_turn = condition.base.op == "equal" and condition.shape == (rows, 1)
        is_turn = is_turn and set(condition.base.args) == {self.iota(rows), self._turn}
        return is_turn and old.op == "carried" and row.shape == (1, columns)

    def loop(
        self, turns: int, body: Callable[[Node, list[Node]], list[Node]], firsts: list[Node]
    ) -> list[Node]:
        """The values that `firsts` come to, if each turn replaces them with what `body` gives."""
        if self._turn is not None:
            raise Untraceable("a loop within an inner loop")
        self._turn = turn = self.node("turn", (), (1, 1), INDEX, (len(self._nodes), turns))
        olds = [self._carried(first, position) for position, first in enumerate(firsts)]
        self.kept += [old.args[0] if old.is_transposed else old for old in olds]
        self.kept += [turn, *self.assignments(olds, body(turn, olds))]
        self.kept.append(self.node("end", [turn], (1, 1), INDEX))
        self._turn = None
        return [self._copy("final", old, old.is_transposed) for old in olds]

    def _carried(self, x: Node, position: int | None) -> Node:
        assert self._turn is not None
        return self._copy("carried", x, self.is_narrow(*x.shape), (self._turn.detail, position))

    def _copy(self, op: str, x: Node, across: bool, detail: Hashable = None) -> Node:
        x = self.transpose(x) if across else x
        copy = self.node(op, [x], x.shape, x.dtype, detail)
        return self.transpose(copy) if across else copy

    def row(self, x: Node, turn: Node) -> Node:
        """x[turn, :]. A matrix from before the loop is first copied to the loop's own memory."""
        rows, columns = x.shape
        if turn is not self._turn or turn.detail[1] > rows:
            raise Untraceable("taking any row but that of an inner loop's turn")
        x = self._carried(x, None) if x.base.number < turn.number else x
        if x.op == "transpose":
            return self.take(x, turn, self.iota(columns))
        return x if rows == 1 else self.node("row", [x, turn], (1, columns), x.dtype)


def _broadcast(*shapes: Shape) -> Shape:
    rows, columns = (max(sizes) for sizes in zip(*shapes, strict=True))
    if any(r not in (1, rows) or c not in (1, columns) for r, c in shapes):
        raise ValueError(f"cannot broadcast shapes {shapes}")
    return rows, columns


def needed(results: Iterable[Node]) -> list[Node]:
    """`results` and all that they depend on, in the order of tracing."""
    found, waiting = set(), list(results)
    while waiting:
        node = waiting.pop()
        if node not in found:
            found.add(node)
            waiting += node.args
    return sorted(found, key=lambda node: node.number)

"""The small interface through which the lowering writes code for any device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

OFFSET = np.dtype(np.int64)
NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "floor_divide": 1}


def _operator(op: str, reflected: bool = False) -> Callable[["Value", Any], Any]:
    def method(self: "Value", other: Any) -> Any:
        if isinstance(other, int) and self.dtype.kind == "i":
            if other == NEUTRAL.get(op) and not reflected:
                return self
            if other == 0 and op == "multiply":
                return 0
        return self.builder.apply(op, *((other, self) if reflected else (self, other)))

    return method


@dataclass(eq=False, slots=True)
class Value:
    """A scalar, or a vector if `wide`, in the code being written. Operators write more code.

    `//` and `%` are for operands that are not negative.
    """

    builder: "Builder"
    text: str
    dtype: np.dtype
    wide: bool = False

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__, __and__, __or__ = (
        _operator("remainder"),
        _operator("bitwise_and"),
        _operator("bitwise_or"),
    )
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __ge__, __gt__ = _operator("less"), _operator("greater_equal"), _operator("greater")


# A scalar of type OFFSET, or a Python int where it is known while the code is being written.
Index: TypeAlias = Any


@dataclass(frozen=True)
class Pointer:
    text: str
    dtype: np.dtype


class Builder(ABC):
    """Writes one function, which all workers run. Offsets count entries, not bytes."""

    lanes: int
    steps: Value
    worker: Value  # this worker's number, from 0
    workers: Value
    team: Index  # the first `team` workers can wait for each other cheaply

    def apply(self, op: str, *args: Any) -> Value:
        """An elementwise operation. Python numbers take the type of the last `Value`."""
        like = next(arg for arg in reversed(args) if isinstance(arg, Value))
        values = [
            arg if isinstance(arg, Value) else self.literal(arg, like.dtype, like.wide)
            for arg in args
        ]
        return self.compute(op, values)

    def least(self, a: Index, b: Index) -> Index:
        return (
            min(a, b) if isinstance(a, int) and isinstance(b, int) else self.apply("minimum", a, b)
        )

    def index(self, value: Index) -> Value:
        return self.literal(value, OFFSET) if isinstance(value, int) else value

    def size(self, count: Index) -> Index:
        """A count that follows from the matrices' shapes. A device may read it at run time, so
        that the same code serves other shapes."""
        return count

    def stride(self, count: int) -> Index:
        """A `size` that buffers of equal height share, and with it their offsets."""
        return count

    def in_lanes(self, size: Index) -> Any:
        """A `size` as an operand for int32 vectors."""
        return size if isinstance(size, int) else self.splat(self.cast(size, np.dtype(np.int32)))

    def reduce(self, op: str, vector: Value) -> Value:
        """The scalar that `op` makes of all lanes."""
        distance = self.lanes
        while distance := distance // 2:
            vector = self.apply(op, vector, self.exchange(vector, distance))
        return self.common_value(vector)

    def sum_each(self, vectors: list[Value]) -> Value:
        """A vector whose lane i is the sum of `vectors[i]`. Each round merges them in pairs."""
        for level in range(self.lanes.bit_length() - 1):
            upper = (self.lane_numbers() & 2**level) > 0
            vectors = [
                self.apply("where", upper, pair[-1], pair[0])
                + self.exchange(self.apply("where", upper, pair[0], pair[-1]), 2**level)
                for pair in (vectors[i : i + 2] for i in range(0, len(vectors), 2))
            ]
        return vectors[0]

    @contextmanager
    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Index]:
        """Run the code written within for each index in range(start, stop, step)."""
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield start
        else:
            with self.repeat(self.index(start), self.index(stop), step) as index:
                yield index

    def call(self, write: Callable[..., None], *args: Any) -> None:
        """Run the code of `write(builder, *args)`, which a device may make a function of its own.

        All that `write` uses of the code around it must be among `args`: indices, pointers,
        variables or None.
        """
        write(self, *args)

    @abstractmethod
    def repeat(self, start: Value, stop: Value, step: int) -> AbstractContextManager[Value]: ...

    @abstractmethod
    def when(self, condition: Value) -> AbstractContextManager[None]:
        """Run the code written within only if the scalar `condition` holds."""

    @abstractmethod
    def barrier(self, everyone: bool) -> None:
        """Wait for all workers, or for the first team, and see what they have stored."""

    @abstractmethod
    def literal(self, value: Any, dtype: np.dtype, wide: bool = False) -> Value: ...

    @abstractmethod
    def compute(self, op: str, args: list[Value]) -> Value: ...

    @abstractmethod
    def cast(self, value: Value, dtype: np.dtype) -> Value: ...

    @abstractmethod
    def splat(self, scalar: Value) -> Value: ...

    @abstractmethod
    def lane_numbers(self) -> Value:
        """The int32 vector 0, 1, 2, ..."""

    @abstractmethod
    def exchange(self, vector: Value, distance: int) -> Value:
        """Each lane i swapped with lane i xor `distance`."""

    @abstractmethod
    def common_value(self, vector: Value) -> Value:
        """The scalar in a vector whose lanes are all equal."""

    @abstractmethod
    def shift(self, low: Value, high: Value, by: int) -> Value:
        """Lanes `by` onwards of `low`, followed by the first lanes of `high`."""

    @abstractmethod
    def argument(self, position: int, start: int, dtype: np.dtype) -> Pointer:
        """The memory `start` bytes into the function's pointer argument at `position`."""

    @abstractmethod
    def private(self, dtype: np.dtype, wide: bool, count: int = 1) -> "Variables":
        """`count` variables of this worker's own."""

    @abstractmethod
    def load(self, pointer: Pointer, offset: Index, count: Index | None = None) -> Value:
        """A vector. With a `count`, only that many lanes are read, and the rest are zero."""

    @abstractmethod
    def store(
        self, pointer: Pointer, offset: Index, value: Value, count: Index | None = None
    ) -> None:
        """Store a scalar, a vector, or a vector's first `count` lanes."""

    @abstractmethod
    def load_entry(self, pointer: Pointer, offset: Index) -> Value:
        """A scalar; or, for a vector of int32 offsets, a vector."""

    @abstractmethod
    def store_chosen(self, pointer: Pointer, offset: Index, first: Value, chosen: Value) -> Index:
        """Store `first` plus the number of each `chosen` lane, side by side, and count them.

        A whole vector may be written.
        """

    @abstractmethod
    def any(self, mask: Value) -> Value: ...

    @abstractmethod
    def transpose(
        self, source: Pointer, rows: list[Index], target: Pointer, columns: list[Index]
    ) -> None:
        """Transpose a square block, given the offsets of its evenly spaced vectors on each side."""

    def prefetch(self, pointer: Pointer, offset: Index, to_store: bool = False) -> None:  # noqa: B027
        """Hint at an entry that will soon be needed. It need not exist."""

    def prefetch_row(self, pointer: Pointer, offset: Index, width: int) -> None:
        """Hint at a later row, ahead of a loop that will `prefetch` it but for an unaligned end."""
        self.prefetch(pointer, offset + width - 1)


class Variables(ABC):
    """A small array that can be assigned to. Indexed only by ints, it stays in registers."""

    @abstractmethod
    def __getitem__(self, index: Index) -> Value: ...

    @abstractmethod
    def __setitem__(self, index: Index, value: Value) -> None: ...

"""The builder that writes CUDA C. A worker is a warp, and a vector is one scalar in each thread.

A scalar is the same in all threads of its warp, so they take every branch and loop together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from xnn_backends.compiler.builder import OFFSET, Builder, Index, Pointer, Value, Variables
from xnn_backends.compiler.entries import ORDER
from xnn_backends.compiler.graph import INDEX
from xnn_backends.limits import WARP

BOOL, BITS = np.dtype(bool), np.dtype(np.uint32)
TYPES = {
    "bool": "bool",
    "uint8": "unsigned char",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}
COMPARISONS = {
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
}
ARITHMETIC = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "left_shift": "{0} << {1}",
}
DIVISIONS = {"floor_divide": "{0} / {1}", "remainder": "{0} % {1}"}
EXPRESSIONS = {
    **COMPARISONS,
    **ARITHMETIC,
    **DIVISIONS,
    "divide": "{0} / {1}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "right_shift": "{0} >> {1}",
    "where": "{0} ? {1} : {2}",
    "maximum": "({0} > {1}) | ({0} != {0}) ? {0} : {1}",  # NaN on either side must win
    "minimum": "({0} < {1}) | ({0} != {0}) ? {0} : {1}",
}
FUNCTIONS = {"abs": "fabs", "multiply_add": "fma", "power": "pow"}  # others keep their names
GRID_BARRIER = "if (!wait_for_grid(arrivals)) return;"
UNROLLED_LINES = 320


class CudaBuilder(Builder):
    """Collects the body of a kernel of `steps`, `arrivals` and the pointers `p0`, `p1`...

    A block has `warps` workers. They are all there are, unless the work is spread over a `grid`.
    The arguments at the positions in `on_chip` point to shared memory. `moved` says where in it
    some single buffers lie, by their argument's position and their start.
    """

    lanes = WARP

    def __init__(
        self, warps: int, grid: bool, on_chip: frozenset[int], moved: dict[tuple[int, int], int]
    ) -> None:
        self.warps, self._grid, self._on_chip, self._moved = warps, grid, on_chip, moved
        self.declarations: list[str] = []
        self.body: list[str] = []
        self._numbers, self._depth, self._loops, self._stores = count(), 0, 0, 0
        self._pointers: dict[tuple[int, int, np.dtype], Pointer] = {}
        self._shared: set[Pointer] = set()
        self._callers: set[Pointer] = set()  # a kernel reads or writes each, but never both
        self._touched: dict[Pointer, tuple[bool, bool]] = {}  # since the last barrier
        self.steps, self.team = Value(self, "steps", OFFSET), self.index(warps)
        earlier = f"blockIdx.x * {warps} + " if grid else ""
        self.worker = self.value(f"{earlier}threadIdx.x / {WARP}", OFFSET, False)
        self.workers = self.value(f"gridDim.x * {warps}", OFFSET, False) if grid else self.team

    def line(self, text: str) -> None:
        self.body.append("  " * self._depth + text)

    def value(self, expression: str, dtype: np.dtype, wide: bool) -> Value:
        name = f"v{next(self._numbers)}"
        self.line(f"const {TYPES[dtype.name]} {name} = {expression};")
        return Value(self, name, dtype, wide)

    @contextmanager
    def _braces(self, heading: str) -> Iterator[None]:
        self.line(f"{heading} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def repeat(self, start: Value, stop: Value, step: int) -> Iterator[Value]:
        """An inner loop is unrolled, so that its loads overlap. Loads seldom move past a store."""
        name, top, stores = f"i{next(self._numbers)}", len(self.body), self._stores
        self._loops = loops = self._loops + 1
        heading = f"for (long long {name} = {start.text}; {name} < {stop.text}; {name} += {step})"
        with self._braces(heading):
            yield Value(self, name, OFFSET)
        along_a_row = stop.text.startswith("(")  # a literal, where workers' shares are variables
        worthwhile = self._loops == loops and (self._stores == stores or along_a_row)
        copies = UNROLLED_LINES // (len(self.body) - top) if worthwhile else 1
        copies = next((power for power in (8, 4, 2) if power <= copies), 1)
        self.body.insert(top, "  " * self._depth + f"#pragma unroll {copies}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._braces(f"if ({condition.text})"):
            yield

    def barrier(self, everyone: bool) -> None:
        self.line(GRID_BARRIER if everyone and self._grid else "__syncthreads();")
        self._touched.clear()

    def literal(self, value: Any, dtype: np.dtype, wide: bool = False) -> Value:
        if dtype.kind != "f":
            text = f"{int(value)}LL"
        elif np.isfinite(value):
            text = repr(float(dtype.type(value)))
        else:
            text = f"__longlong_as_double({np.float64(value).view(np.int64)}LL)"
        return Value(self, f"({TYPES[dtype.name]}){text}", dtype, wide)

    def compute(self, op: str, args: list[Value]) -> Value:
        dtype, wide, texts = args[-1].dtype, args[-1].wide, [arg.text for arg in args]
        if op == "abs" and dtype.kind != "f":
            return self.apply("where", args[0] < 0, 0 - args[0], args[0])
        # Data may wrap around, which C allows only without a sign. Division is quicker without one.
        if dtype.kind == "i" and (op in DIVISIONS or (wide and op in ARITHMETIC)):
            texts = [f"(unsigned {TYPES[dtype.name]}){text}" for text in texts]
        if op in EXPRESSIONS:
            expression = EXPRESSIONS[op].format(*texts)
        else:
            expression = f"{FUNCTIONS.get(op, op)}{'f' * (dtype == np.float32)}({', '.join(texts)})"
        return self.value(expression, BOOL if op in COMPARISONS else dtype, wide)

    def cast(self, value: Value, dtype: np.dtype) -> Value:
        return self.value(f"({TYPES[dtype.name]}){value.text}", dtype, value.wide)

    def splat(self, scalar: Value) -> Value:
        return Value(self, scalar.text, scalar.dtype, wide=True)

    def lane_numbers(self) -> Value:
        return Value(self, "LANE", INDEX, wide=True)

    def _from_lane(self, vector: Value, lane: str) -> Value:
        moved = f"(int){vector.text}" if vector.dtype == BOOL else vector.text
        return self.value(f"__shfl_sync(ALL_LANES, {moved}, {lane})", vector.dtype, True)

    def exchange(self, vector: Value, distance: int) -> Value:
        return self._from_lane(vector, f"LANE ^ {distance}")

    def common_value(self, vector: Value) -> Value:
        return Value(self, vector.text, vector.dtype)

    def shift(self, low: Value, high: Value, by: int) -> Value:
        offered = self.apply("where", self.lane_numbers() < by, high, low)
        return self._from_lane(offered, f"(LANE + {by}) % {WARP}")

    def _ballot(self, mask: Value) -> Value:
        return self.value(f"__ballot_sync(ALL_LANES, {mask.text})", BITS, False)

    def any(self, mask: Value) -> Value:
        return self.apply("not_equal", self._ballot(mask), 0)

    def pointer(self, address: str, dtype: np.dtype) -> Pointer:
        """Booleans lie in memory as bytes, since padding need not hold 0 or 1."""
        name, entry = f"m{next(self._numbers)}", "char" if dtype == BOOL else TYPES[dtype.name]
        self.declarations.append(f"{entry}* const {name} = ({entry}*)({address});")
        return Pointer(name, dtype)

    def argument(self, position: int, start: int, dtype: np.dtype) -> Pointer:
        key = position, start, dtype
        if key not in self._pointers:
            moved = self._moved.get((position, start))
            address = f"p{position} + {start}LL" if moved is None else f"on_chip + {moved}"
            self._pointers[key] = self.pointer(address, dtype)
            if position in self._on_chip or moved is not None:
                self._shared.add(self._pointers[key])
            if position >= ORDER:
                self._callers.add(self._pointers[key])
        return self._pointers[key]

    def private(self, dtype: np.dtype, wide: bool, count: int = 1) -> Variables:
        name = f"a{next(self._numbers)}"
        self.line(f"{TYPES[dtype.name]} {name}[{count}] = {{}};")
        return Registers(self, name, dtype, wide)

    @contextmanager
    def _access(self, pointer: Pointer, stores: bool, crosses: bool) -> Iterator[None]:
        """Synchronise the warp's lanes around an access that may touch what another lane stores.

        A vector's entry belongs to one lane; any other access `crosses` from lane to lane.
        """
        stored, crossed = self._touched.get(pointer, (False, False))
        meets = (stored and (crossed or crosses)) or (stores and crossed)
        self._touched[pointer] = stored or stores, crossed or crosses
        self._stores += stores
        if meets:
            self.line("__syncwarp();")
        yield
        if meets:
            self.line("__syncwarp();")

    def _entry(self, pointer: Pointer, offset: Index, lane: str | None = None) -> str:
        return f"{pointer.text}[{self.index(offset).text}{f' + {lane}' if lane else ''}]"

    def _read(self, pointer: Pointer, offset: Index, lane: str | None = None) -> str:
        """Told that an array is only read, the compiler starts its loads ahead of any stores."""
        entry = self._entry(pointer, offset, lane)
        return f"__ldg(&{entry})" if pointer in self._callers else entry

    def load(self, pointer: Pointer, offset: Index, count: Index | None = None) -> Value:
        entry = self._read(pointer, offset, "LANE")
        if count is not None:
            entry = f"LANE < {self.index(count).text} ? {entry} : 0"
        with self._access(pointer, stores=False, crosses=False):
            return self.value(entry, pointer.dtype, True)

    def load_entry(self, pointer: Pointer, offset: Index) -> Value:
        with self._access(pointer, stores=False, crosses=True):
            return self.value(self._read(pointer, offset), pointer.dtype, self.index(offset).wide)

    def store(
        self, pointer: Pointer, offset: Index, value: Value, count: Index | None = None
    ) -> None:
        count = count if value.wide else 1
        guard = "" if count is None else f"if (LANE < {self.index(count).text}) "
        with self._access(pointer, stores=True, crosses=not value.wide):
            self.line(f"{guard}{self._entry(pointer, offset, 'LANE')} = {value.text};")

    def store_chosen(self, pointer: Pointer, offset: Index, first: Value, chosen: Value) -> Index:
        votes = self._ballot(chosen).text
        entry = self._entry(pointer, offset, f"__popc({votes} & ((1u << LANE) - 1))")
        with self._access(pointer, stores=True, crosses=True):
            self.line(f"if ({chosen.text}) {entry} = {first.text} + LANE;")
        return self.value(f"__popc({votes})", OFFSET, False)

    def transpose(
        self, source: Pointer, rows: list[Index], target: Pointer, columns: list[Index]
    ) -> None:
        sides = [
            f"&{self._entry(pointer, first)}, {self.index(second - first).text}"
            for pointer, (first, second, *_) in ((source, rows), (target, columns))
        ]
        self.line(f"transpose({', '.join(sides)}, {int(source in self._shared)});")

    def prefetch_row(self, pointer: Pointer, offset: Index, width: int) -> None:
        """All at once: a prefetch within the loop would make each load wait for the last store."""
        self.line(f"prefetch_row(&{self._entry(pointer, offset)}, {width});")


@dataclass(frozen=True)
class Registers(Variables):
    b: CudaBuilder
    name: str
    dtype: np.dtype
    wide: bool

    def __getitem__(self, index: Index) -> Value:
        known = isinstance(index, int)
        entry = f"{self.name}[{index}]" if known else f"pick({self.name}, {index.text})"
        return self.b.value(entry, self.dtype, self.wide)

    def __setitem__(self, index: Index, value: Value) -> None:
        self.b.line(f"{self.name}[{self.b.index(index).text}] = {value.text};")

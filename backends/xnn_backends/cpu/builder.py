"""The builder that writes LLVM IR, as text."""

import hashlib
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from xnn_backends.compiler.builder import OFFSET, Index, Pointer, Value, Variables
from xnn_backends.compiler.graph import INDEX
from xnn_backends.cpu.functions import FUNCTIONS, BitBuilder

BOOL, BYTE = np.dtype(bool), np.dtype(np.uint8)
TYPES = {"f": "float", "d": "double", "?": "i1"}  # integers are named by their size

# A run's arguments, by their numbers in an `Entry`. Its pointers come after these.
NOTHING, STEPS, WORKER, WORKERS, ARRIVALS, YIELD, POINTERS = range(7)

# An entry of a program's table: the number of one of the run's arguments, and what is added to it.
# That is an integer, or a function's name, which stands for its address.
Entry = tuple[int, int | str]

FUNCTION = """(ptr %table{parameters}) nounwind {{
  {body}
  ret void
}}
"""

# The instruction for floats, for signed integers, and for unsigned ones and booleans.
INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "floor_divide": ("", "udiv", "udiv"),
    "remainder": ("", "urem", "urem"),
    "bitwise_and": ("", "and", "and"),
    "bitwise_or": ("", "or", "or"),
    "bitwise_xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "greater": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    "greater_equal": ("fcmp oge", "icmp sge", "icmp uge"),
}
INTRINSICS = {"abs": "fabs", "multiply_add": "fmuladd", "power": "pow"}  # others keep their names


@dataclass
class Source:
    """A program's IR: its `functions` by name, and the `declarations` that they need."""

    functions: dict[str, str] = field(default_factory=dict)
    declarations: dict[str, str] = field(default_factory=dict)
    written: dict[Hashable, list[Entry]] = field(default_factory=dict)  # for each kind of call


class LLVMBuilder(BitBuilder):
    """Writes one function, which reads from a `table` all that is particular to its program.

    That is its pointers and the functions that it calls; and, if it is `general`, its sizes. A
    function is named by a hash of its text, so it is compiled once for all programs that have it.
    """

    team = 1

    def __init__(self, lanes: int, source: Source, general: bool) -> None:
        self.lanes, self.source, self._general = lanes, source, general
        self.table: list[Entry] = []
        self._parameters: list[str] = []  # with their types
        self.entry: list[str] = []
        self.body: list[str] = []
        self._numbers = count()
        self._known: dict[Entry, str] = {}

    @cached_property
    def steps(self) -> Value:  # type: ignore[override]
        return Value(self, self._read("i64", (STEPS, 0)), OFFSET)

    @cached_property
    def worker(self) -> Value:  # type: ignore[override]
        return Value(self, self._read("i64", (WORKER, 0)), OFFSET)

    @cached_property
    def workers(self) -> Value:  # type: ignore[override]
        return Value(self, self._read("i64", (WORKERS, 0)), OFFSET)

    def size(self, count: Index) -> Index:
        """0 and 1 stay in the code, which they make much shorter."""
        if not (self._general and isinstance(count, int)) or count in (0, 1):
            return count
        return Value(self, self._read("i64", (NOTHING, count)), OFFSET)

    def stride(self, count: int) -> Index:
        if not self._general:
            return count
        return Value(self, self._read_once("i64", (NOTHING, count)), OFFSET)

    def argument(self, position: int, start: int, dtype: np.dtype) -> Pointer:
        return Pointer(self._read_once("ptr", (POINTERS + position, start)), dtype)

    def _next_entry(self) -> str:
        return self.name(f"getelementptr i64, ptr %table, i64 {len(self.table)}", self.entry)

    def _read(self, kind: str, entry: Entry) -> str:
        address = self._next_entry()
        self.table.append(entry)
        return self.name(f"load {kind}, ptr {address}, !invariant.load !{{}}", self.entry)

    def _read_once(self, kind: str, entry: Entry) -> str:
        if entry not in self._known:
            self._known[entry] = self._read(kind, entry)
        return self._known[entry]

    def function(self, write: Callable[..., None], *args: Any) -> list[Entry]:
        """Write a function that takes `args`. Return its name's entry, and then its table."""
        key = write, self._general, *(arg is None for arg in args)
        if key not in self.source.written:
            callee = LLVMBuilder(self.lanes, self.source, self._general)
            write(callee, *map(callee._receive, args))
            parameters = "".join(f", {parameter}" for parameter in callee._parameters)
            text = FUNCTION.format(
                parameters=parameters, body="\n".join(callee.entry + callee.body)
            )
            name = f"f{hashlib.sha256(text.encode()).hexdigest()[:32]}"
            self.source.functions[name] = f"define void @{name}{text}"
            self.source.written[key] = [(NOTHING, name), *callee.table]
        return self.source.written[key]

    def call(self, write: Callable[..., None], *args: Any) -> None:
        name, *table = self.function(write, *args)
        address, own = self._read("ptr", name), self._next_entry() if table else "poison"
        self.table += table
        passed = "".join(f", {self._passed(arg)}" for arg in args if arg is not None)
        self.body.append(f"call void {address}(ptr {own}{passed})")

    def _passed(self, arg: Any) -> str:
        if isinstance(arg, Pointer | StackVariables):
            return f"ptr {arg.text}"
        return self.typed(self.index(arg))

    def _receive(self, arg: Any) -> Any:
        """The parameter of this function that stands for the caller's `arg`."""
        if arg is None:
            return None
        name = f"%a{len(self._parameters)}"
        self._parameters.append(f"{self._passed(arg).split()[0]} {name}")
        if isinstance(arg, Pointer):
            return Pointer(name, arg.dtype)
        if isinstance(arg, StackVariables):
            return replace(arg, b=self, text=name)
        return Value(self, name, OFFSET)

    def type(self, dtype: np.dtype, wide: bool = False) -> str:
        name = TYPES.get(dtype.char) or f"i{8 * dtype.itemsize}"
        return f"<{self.lanes} x {name}>" if wide else name

    def typed(self, value: Value) -> str:
        return f"{self.type(value.dtype, value.wide)} {value.text}"

    def name(self, instruction: str, block: list[str] | None = None) -> str:
        name = f"%v{next(self._numbers)}"
        (self.body if block is None else block).append(f"{name} = {instruction}")
        return name

    def value(self, instruction: str, dtype: np.dtype, wide: bool) -> Value:
        return Value(self, self.name(instruction), dtype, wide)

    def _call(self, result: str, intrinsic: str, *args: str) -> str:
        """A call of an intrinsic, which is declared on the way. Arguments come with types."""
        types = ", ".join(a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in args)
        self.source.declarations[intrinsic] = f"declare {result} @llvm.{intrinsic}({types})"
        return f"call {result} @llvm.{intrinsic}({', '.join(args)})"

    def _suffix(self, dtype: np.dtype, wide: bool = True) -> str:
        name = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return f"v{self.lanes}{name}" if wide else name

    @contextmanager
    def repeat(self, start: Value, stop: Value, step: int) -> Iterator[Value]:
        label = f"loop{next(self._numbers)}"
        counter = self.private(OFFSET, wide=False)
        counter[0] = start
        with self.when(start < stop):
            self.body += [f"br label %{label}", f"{label}:"]
            index = counter[0]
            yield index
            counter[0] = following = self.value(f"add nsw i64 {index.text}, {step}", OFFSET, False)
            again = (following < stop).text
            self.body += [f"br i1 {again}, label %{label}, label %{label}.end", f"{label}.end:"]

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        label = f"when{next(self._numbers)}"
        self.body += [f"br i1 {condition.text}, label %{label}, label %{label}.end", f"{label}:"]
        yield
        self.body += [f"br label %{label}.end", f"{label}.end:"]

    def barrier(self, everyone: bool) -> None:
        if everyone:
            with self.when(self.workers > 1):
                entries = (NOTHING, "barrier"), (ARRIVALS, 0), (YIELD, 0)
                barrier, arrivals, offer = (self._read_once("ptr", entry) for entry in entries)
                args = f"ptr {arrivals}, {self.typed(self.workers)}, ptr {offer}"
                self.body.append(f"call i1 {barrier}({args})")

    def literal(self, value: Any, dtype: np.dtype, wide: bool = False) -> Value:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(value)).hex()
        else:
            text = str(bool(value)).lower() if dtype == BOOL else str(int(value))
        return Value(self, f"splat ({self.type(dtype)} {text})" if wide else text, dtype, wide)

    def compute(self, op: str, args: list[Value]) -> Value:
        first, last = args[0], args[-1]
        dtype, wide = last.dtype, last.wide
        if op in INSTRUCTIONS:
            instruction = INSTRUCTIONS[op]["fi".find(dtype.kind)]
            dtype = BOOL if "cmp" in instruction else dtype
            return self.value(f"{instruction} {self.typed(first)}, {last.text}", dtype, wide)
        if op in FUNCTIONS:
            return FUNCTIONS[op](self, first)
        if op == "where":
            return self.value(f"select {', '.join(map(self.typed, args))}", dtype, wide)
        if op in ("maximum", "minimum"):
            beaten = first < last if op == "maximum" else first > last
            if dtype.kind == "f" and last.text.startswith("%"):  # NaN on either side must win
                beaten |= self.apply("not_equal", last, last)
            return self.apply("where", beaten, last, first)
        if op == "negative":
            return (
                self.value(f"fneg {self.typed(first)}", dtype, wide)
                if dtype.kind == "f"
                else 0 - first
            )
        if op == "abs" and dtype.kind != "f":
            return self.apply("where", first < 0, 0 - first, first)
        intrinsic = f"{INTRINSICS.get(op, op)}.{self._suffix(dtype, wide)}"
        call = self._call(self.type(dtype, wide), intrinsic, *map(self.typed, args))
        return self.value(call, dtype, wide)

    def cast(self, value: Value, dtype: np.dtype) -> Value:
        old = value.dtype
        if self.type(old) == self.type(dtype):
            return Value(self, value.text, dtype, value.wide)
        wider = old == BOOL or dtype.itemsize > old.itemsize
        if old.kind == dtype.kind == "f":
            instruction = "fpext" if wider else "fptrunc"
        elif dtype.kind == "f":
            instruction = "sitofp" if old.kind == "i" else "uitofp"
        elif old.kind == "f":
            instruction = "fptosi" if dtype.kind == "i" else "fptoui"
        else:
            instruction = "trunc" if not wider else "sext" if old.kind == "i" else "zext"
        result = self._convert(instruction, value, dtype)
        # A float out of range gives "poison", which no later clamp could be trusted to bound.
        return (
            self.value(f"freeze {self.typed(result)}", dtype, value.wide)
            if old.kind == "f"
            else result
        )

    def reinterpret(self, value: Value, dtype: np.dtype) -> Value:
        return self._convert("bitcast", value, dtype)

    def _convert(self, instruction: str, value: Value, dtype: np.dtype) -> Value:
        target = self.type(dtype, value.wide)
        return self.value(f"{instruction} {self.typed(value)} to {target}", dtype, value.wide)

    def splat(self, scalar: Value) -> Value:
        insert = (
            f"insertelement {self.type(scalar.dtype, True)} poison, {self.typed(scalar)}, i32 0"
        )
        vector = self.value(insert, scalar.dtype, True)
        return self._shuffle(vector, vector, [0] * self.lanes)

    def _integers(self, numbers: Iterable[int]) -> Value:
        return Value(self, f"<{', '.join(f'i32 {number}' for number in numbers)}>", INDEX, True)

    def _shuffle(self, a: Value, b: Value, lanes: Iterable[int]) -> Value:
        operands = ", ".join(map(self.typed, (a, b, self._integers(lanes))))
        return self.value(f"shufflevector {operands}", a.dtype, True)

    def lane_numbers(self) -> Value:
        return self._integers(range(self.lanes))

    def exchange(self, vector: Value, distance: int) -> Value:
        return self._shuffle(vector, vector, (lane ^ distance for lane in range(self.lanes)))

    def common_value(self, vector: Value) -> Value:
        return self.value(f"extractelement {self.typed(vector)}, i32 0", vector.dtype, False)

    def shift(self, low: Value, high: Value, by: int) -> Value:
        return self._shuffle(low, high, range(by, by + self.lanes))

    def _bits(self, mask: Value) -> Value:
        bits = self.name(f"bitcast {self.typed(mask)} to i{self.lanes}")
        return self.value(f"zext i{self.lanes} {bits} to i64", OFFSET, False)

    def any(self, mask: Value) -> Value:
        return self.apply("not_equal", self._bits(mask), 0)

    def private(self, dtype: np.dtype, wide: bool, count: int = 1) -> Variables:
        array = self.name(f"alloca [{count} x {self.type(dtype, wide)}]", self.entry)
        return StackVariables(self, array, dtype, wide)

    def _address(self, pointer: Pointer, offset: Index) -> str:
        entry, offset = self.type(_in_memory(pointer.dtype)), self.typed(self.index(offset))
        return self.name(f"getelementptr {entry}, ptr {pointer.text}, {offset}")

    def _first(self, count: Index) -> str:
        return self.typed(self.lane_numbers() < self.splat(self.cast(self.index(count), INDEX)))

    def load(self, pointer: Pointer, offset: Index, count: Index | None = None) -> Value:
        dtype, address = _in_memory(pointer.dtype), f"ptr {self._address(pointer, offset)}"
        vector = self.type(dtype, True)
        if count is None:
            instruction = f"load {vector}, {address}, align 1"
        else:
            args = address, "i32 1", self._first(count), f"{vector} zeroinitializer"
            instruction = self._call(vector, f"masked.load.{self._suffix(dtype)}.p0", *args)
        return self.cast(self.value(instruction, dtype, True), pointer.dtype)

    def store(
        self, pointer: Pointer, offset: Index, value: Value, count: Index | None = None
    ) -> None:
        value = self.cast(value, _in_memory(value.dtype))
        args = self.typed(value), f"ptr {self._address(pointer, offset)}"
        if count is None:
            self.body.append(f"store {', '.join(args)}, align 1")
        else:
            intrinsic = f"masked.store.{self._suffix(value.dtype)}.p0"
            self.body.append(self._call("void", intrinsic, *args, "i32 1", self._first(count)))

    def load_entry(self, pointer: Pointer, offset: Index) -> Value:
        dtype, wide = _in_memory(pointer.dtype), self.index(offset).wide
        address, result = self._address(pointer, offset), self.type(dtype, wide)
        instruction = f"load {result}, ptr {address}"
        if wide:
            everywhere = self.typed(self.literal(True, BOOL, wide=True))
            args = f"<{self.lanes} x ptr> {address}", "i32 1", everywhere, f"{result} poison"
            intrinsic = f"masked.gather.{self._suffix(dtype)}.v{self.lanes}p0"
            instruction = self._call(result, intrinsic, *args)
        return self.cast(self.value(instruction, dtype, wide), pointer.dtype)

    def store_chosen(self, pointer: Pointer, offset: Index, first: Value, chosen: Value) -> Index:
        bits, vector = self._bits(chosen), self.type(INDEX, True)
        if self.lanes > 8:  # AVX-512 has an instruction; elsewhere LLVM would go lane by lane
            operands = self.typed(self.lane_numbers()), self.typed(chosen), f"{vector} undef"
            intrinsic = f"experimental.vector.compress.{self._suffix(INDEX)}"
            numbers = self.value(self._call(vector, intrinsic, *operands), INDEX, True)
        else:
            self.source.declarations["set_bits"] = _set_bits(self.lanes)
            numbers = self.cast(self.load(Pointer("@set_bits", BYTE), bits * self.lanes), INDEX)
        self.store(pointer, offset, numbers + first)
        return self.apply("ctpop", bits)

    def transpose(
        self, source: Pointer, rows: list[Index], target: Pointer, columns: list[Index]
    ) -> None:
        """Interleaving the two halves of the block log2(lanes) times transposes it."""
        vectors, half = [self.load(source, row) for row in rows], self.lanes // 2
        zipped = [lane // 2 + lane % 2 * self.lanes for lane in range(self.lanes)]
        for _ in range(half.bit_length()):
            vectors = [
                self._shuffle(vectors[i], vectors[i + half], (lane + start for lane in zipped))
                for i in range(half)
                for start in (0, half)
            ]
        for column, vector in zip(columns, vectors, strict=True):
            self.store(target, column, vector)

    def prefetch(self, pointer: Pointer, offset: Index, to_store: bool = False) -> None:
        args = f"ptr {self._address(pointer, offset)}", f"i32 {to_store:d}", "i32 3", "i32 1"
        self.body.append(self._call("void", "prefetch.p0", *args))


def _set_bits(lanes: int) -> str:
    """A table with a row of `lanes` bytes for each mask: first the numbers of its set bits."""
    masks = np.arange(2**lanes)[:, None] >> np.arange(lanes) & 1
    text = "".join(f"\\{lane:02x}" for lane in np.argsort(-masks, stable=True).flat)
    return f'@set_bits = private constant [{masks.size} x i8] c"{text}"'


def _in_memory(dtype: np.dtype) -> np.dtype:
    return BYTE if dtype == BOOL else dtype


@dataclass(frozen=True)
class StackVariables(Variables):
    b: LLVMBuilder
    text: str
    dtype: np.dtype
    wide: bool

    def _address(self, index: Index) -> str:
        b, entry = self.b, self.b.type(self.dtype, self.wide)
        if isinstance(index, int) and index == 0:
            return self.text
        return b.name(f"getelementptr {entry}, ptr {self.text}, {b.typed(b.index(index))}")

    def __getitem__(self, index: Index) -> Value:
        load = f"load {self.b.type(self.dtype, self.wide)}, ptr {self._address(index)}"
        return self.b.value(load, self.dtype, self.wide)

    def __setitem__(self, index: Index, value: Value) -> None:
        self.b.body.append(f"store {self.b.typed(value)}, ptr {self._address(index)}")

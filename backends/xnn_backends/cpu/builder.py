"""The builder that writes LLVM IR, as text."""

import hashlib
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from xnn_backends.compiler.builder import OFFSET, Index, Pointer, Value, Variables
from xnn_backends.compiler.graph import INDEX
from xnn_backends.cpu.functions import FUNCTIONS, BitBuilder

BOOL, BYTE = np.dtype(bool), np.dtype(np.uint8)
TYPES = {"f": "float", "d": "double", "?": "i1"}  # integers are named by their size

# The parameters of the outermost function. Any other that mentions one is passed it.
COUNTS = ("%steps", "%worker", "%workers")
INHERITED = re.compile(r"%(?:steps|workers?|arrivals|yield|p\d+)\b")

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


class Function(NamedTuple):
    parameters: str
    body: str

    @property
    def name(self) -> str:
        """A hash of the function's text, so that it has the same name in every program."""
        return f"@f{hashlib.sha256(repr(self).encode()).hexdigest()[:32]}"


class LLVMBuilder(BitBuilder):
    """Collects the body of a function of `%steps`, `%worker`, `%workers` and pointers `%p0`...

    A function that this one calls is written by a builder of its own, which knows its `caller`.
    """

    team = 1

    def __init__(
        self, lanes: int, caller: "LLVMBuilder | None" = None, reusable: bool = False
    ) -> None:
        self.lanes, self._lender = lanes, caller if reusable else None  # of pointers to buffers
        self.steps, self.worker, self.workers = (Value(self, name, OFFSET) for name in COUNTS)
        self.declarations: dict[str, str] = caller.declarations if caller else {}
        self.functions: dict[str, Function] = caller.functions if caller else {}  # by name
        self._parameters: list[tuple[str, str]] = []  # the type of each, and what the caller passes
        self.entry: list[str] = []
        self.body: list[str] = []
        self._numbers = count()
        self._pointers: dict[tuple[int, int], str] = {}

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
        self.declarations[intrinsic] = f"declare {result} @llvm.{intrinsic}({types})"
        return f"call {result} @llvm.{intrinsic}({', '.join(args)})"

    def _suffix(self, dtype: np.dtype, wide: bool = True) -> str:
        name = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return f"v{self.lanes}{name}" if wide else name

    def call(self, write: Callable[..., None], *args: Any, reusable: bool = True) -> None:
        callee = LLVMBuilder(self.lanes, self, reusable)
        write(callee, *map(callee._receive, args))
        body = "\n  ".join(callee.entry + callee.body)
        names = sorted(set(INHERITED.findall(body)))
        inherited = [f"{'i64' if name in COUNTS else 'ptr'} {name}" for name in names]
        taken = [f"{kind} %a{number}" for number, (kind, _) in enumerate(callee._parameters)]
        passed = [f"{kind} {text}" for kind, text in callee._parameters]
        function = Function(", ".join(taken + inherited), body)
        self.functions[name := function.name] = function
        self.body.append(f"call void {name}({', '.join(passed + inherited)})")

    def _receive(self, arg: Any) -> Any:
        """The parameter of this function that stands for the caller's `arg`."""
        if isinstance(arg, Pointer):
            return Pointer(self._parameter("ptr", arg.text), arg.dtype)
        if isinstance(arg, StackVariables):
            return replace(arg, b=self, array=self._parameter("ptr", arg.array))
        if arg is None:
            return None
        return Value(self, self._parameter("i64", self.index(arg).text), OFFSET)

    def _parameter(self, kind: str, passed: str) -> str:
        self._parameters.append((kind, passed))
        return f"%a{len(self._parameters) - 1}"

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
                self.body.append("call i1 @barrier(ptr %arrivals, i64 %workers, ptr %yield)")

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

    def argument(self, position: int, start: int, dtype: np.dtype) -> Pointer:
        if (position, start) not in self._pointers:
            if self._lender:
                name = self._parameter("ptr", self._lender.argument(position, start, dtype).text)
            else:
                name = self.name(f"getelementptr i8, ptr %p{position}, i64 {start}", self.entry)
            self._pointers[position, start] = name
        return Pointer(self._pointers[position, start], dtype)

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
            self.declarations["set_bits"] = _set_bits(self.lanes)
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
    array: str
    dtype: np.dtype
    wide: bool

    def _address(self, index: Index) -> str:
        b, entry = self.b, self.b.type(self.dtype, self.wide)
        if isinstance(index, int) and index == 0:
            return self.array
        return b.name(f"getelementptr {entry}, ptr {self.array}, {b.typed(b.index(index))}")

    def __getitem__(self, index: Index) -> Value:
        load = f"load {self.b.type(self.dtype, self.wide)}, ptr {self._address(index)}"
        return self.b.value(load, self.dtype, self.wide)

    def __setitem__(self, index: Index, value: Value) -> None:
        self.b.body.append(f"store {self.b.typed(value)}, ptr {self._address(index)}")

"""An Array API namespace whose arrays record what is done to them."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from xnn_backends.compiler import row_operations
from xnn_backends.compiler.graph import INDEX, Graph, Node, Shape, Untraceable
from xnn_backends.tree import Tree, leaves, rebuild

Class = TypeVar("Class")

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
ARITHMETIC = ("add", "subtract", "multiply", "negative", "abs", "maximum", "minimum")
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")
REAL = ("divide", "power", "sqrt", "floor", "ceil", "exp", "expm1", "log", "log1p", "tanh")
REAL += ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh")  # type: ignore[assignment]
ALIASES = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "bitwise_invert",
    "bitwise_left_shift": "left_shift",
    "bitwise_right_shift": "right_shift",
}
ON_BOOLEANS = {"add": "bitwise_or", "multiply": "bitwise_and"}
UNARY = ("negative", "abs", *REAL[2:])
# Python's protocols that need an array's values, or that the graph has no operation for.
LACKING = (
    "bool", "int", "float", "complex", "index", "round", "trunc", "floor", "ceil", "len", "iter",
    "reversed", "contains", "setitem", "mod", "rmod", "floordiv", "rfloordiv", "divmod", "rdivmod",
    "array", "dlpack", "dlpack_device",
)  # fmt: skip
EXPLAINED = {"bool": "a branch on an array's value", "array": "a call to NumPy in place of `xp`"}


def as_matrix(shape: tuple[int, ...]) -> Shape:
    if len(shape) > 2 or 0 in shape:
        raise Untraceable(f"an array of shape {shape}")
    rows, columns = (1, 1, *shape)[-2:]
    return rows, columns


def _is_weak(x: Any) -> bool:
    """Whether `x` is a Python number, which takes the type of its fellow operands."""
    return isinstance(x, int | float) and not isinstance(x, np.generic)


def _matrices(*arrays: "Traced") -> list[Node]:
    if not all(isinstance(x, Traced) and x.ndim == 2 for x in arrays):
        raise Untraceable("an operation on the rows of anything but the step's own matrices")
    return [x.node for x in arrays]


def _operator(name: str, reflected: bool = False) -> Callable[..., "Traced"]:
    def method(self: "Traced", *others: Any) -> "Traced":
        operands = (*others, self) if reflected else (self, *others)
        return getattr(self.xp, name)(*operands)

    return method


def _operators(name: str) -> tuple[Callable[..., "Traced"], Callable[..., "Traced"]]:
    return _operator(name), _operator(name, reflected=True)


def _refusing_the_rest(cls: type[Class]) -> type[Class]:
    """Make each protocol in `LACKING` raise `Untraceable`."""

    def refusal(name: str) -> Callable[..., Any]:
        def method(*_: Any, **__: Any) -> Any:
            raise Untraceable(EXPLAINED.get(name, f"an array's __{name}__"))

        return method

    for name in LACKING:
        setattr(cls, f"__{name}__", refusal(name))
    return cls


def _refusing_other_arguments(cls: type[Class]) -> type[Class]:
    """Make each function raise `Untraceable` for arguments that only a real namespace may take.

    A scalar becomes an array where the first parameter is annotated as `Traced`.
    """

    def guard(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[1:]
        takes_array = parameters[0].annotation is Traced

        @wraps(function)
        def guarded(xp: Any, *args: Any, **options: Any) -> Any:
            if takes_array and args and not isinstance(args[0], Traced):
                args = xp.asarray(args[0]), *args[1:]
            try:
                return function(xp, *args, **options)
            except TypeError:
                try:
                    signature.bind(xp, *args, **options)
                except TypeError as error:
                    raise Untraceable(f"{function.__name__}: {error}") from None
                raise

        return guarded

    for name, function in list(vars(cls).items()):
        if inspect.isfunction(function) and not name.startswith("_"):
            setattr(cls, name, guard(function))
    return cls


@_refusing_the_rest
class Traced:
    """An array of up to two dimensions that has a shape and a type, but no values yet."""

    __array_priority__ = 1000  # so that NumPy's operators defer to these
    device = None

    def __init__(self, xp: "Recorder", node: Node, ndim: int) -> None:
        self.xp, self.node, self.ndim = xp, node, ndim
        self.shape, self.dtype = node.shape[2 - ndim :], node.dtype
        self.size = math.prod(self.shape)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("left_shift")
    __rshift__, __rrshift__ = _operators("right_shift")
    __matmul__, __rmatmul__ = _operators("matmul")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __abs__ = _operator("negative"), _operator("abs")
    __invert__, __pos__ = _operator("bitwise_invert"), _operator("asarray")

    @property
    def mT(self) -> "Traced":
        return Traced(self.xp, self.xp.graph.transpose(self.node), 2)

    def __getitem__(self, key: Any) -> "Traced":
        graph, everything = self.xp.graph, slice(None)
        match self.ndim, key:
            case 1, (None, slice() as whole) if whole == everything:
                return Traced(self.xp, self.node, 2)
            case 1, (slice() as whole, None) if whole == everything:
                return self.mT
            case 2, (slice() as whole, int() as column) if whole == everything:
                picked = graph.window(self.node, range(self.shape[1])[column], 1)
                return Traced(self.xp, graph.transpose(picked), 1)
            case 2, (slice() as whole, slice() as part) if whole == everything:
                return self._columns(part)
            case 1, slice() as part:
                return self._columns(part)
        raise Untraceable(f"indexing with {key!r}")

    def _columns(self, part: slice) -> "Traced":
        columns = range(self.shape[-1])[part]
        if columns.step != 1 or not columns:
            raise Untraceable(f"indexing with {part!r}")
        node = self.xp.graph.window(self.node, columns.start, len(columns))
        return Traced(self.xp, node, self.ndim)

    def __array_namespace__(self, api_version: str | None = None) -> "Recorder":
        return self.xp

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else Untraceable(f"the attribute {name}")


@_refusing_other_arguments
class Recorder:
    """The recording namespace. Functions that the graph lacks are composed from its operations."""

    float32, float64 = np.float32, np.float64
    int32, int64, uint32 = np.int32, np.int64, np.uint32
    uint8 = np.uint8
    finfo = staticmethod(np.finfo)
    pi, e, inf, nan = math.pi, math.e, math.inf, math.nan

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def __getattr__(self, name: str) -> Any:
        if name in ALIASES:
            return getattr(self, ALIASES[name])
        if name in (*COMPARISONS, *ARITHMETIC, *BITWISE, *REAL):
            return partial(self._apply, name)
        if name == "bool":
            return np.bool_
        raise Untraceable(f"the function {name}")

    def _common(self, *operands: Any) -> list[Traced]:
        """Arrays and Python numbers as arrays of one type."""
        dtype = np.result_type(*(self._type_of(x) for x in operands))
        return [self.asarray(x, dtype=dtype) for x in operands]

    def _type_of(self, x: Any) -> Any:
        if isinstance(x, Traced):
            return x.dtype
        return x if _is_weak(x) else self.asarray(x).dtype

    def _apply(self, op: str, *operands: Any, **options: Any) -> Traced:
        if options or len(operands) != (1 if op in UNARY else 2):
            raise Untraceable(f"these arguments of {op}")
        arrays = self._common(*operands)
        dtype = arrays[0].dtype
        if dtype.kind == "b":
            op = ON_BOOLEANS.get(op, op)
        kinds = (
            "f" if op in REAL else "biu" if op in BITWISE else "fiu" if op in ARITHMETIC else "fiub"
        )
        if dtype.kind not in kinds:
            raise Untraceable(f"{op} of {dtype}")
        return self._record(op, arrays, np.bool_ if op in COMPARISONS else dtype)

    def _record(self, op: str, arrays: Sequence[Traced], dtype: Any) -> Traced:
        node = self.graph.elementwise(op, [x.node for x in arrays], dtype)
        return Traced(self, node, max(x.ndim for x in arrays))

    def asarray(self, x: Any, dtype: Any = None, device: None = None) -> Traced:
        if isinstance(x, Traced):
            return x if dtype is None or x.dtype == dtype else self.astype(x, dtype)
        if isinstance(x, tuple) and x and all(map(_is_weak, x)):
            return Traced(self, self.graph.constant(np.asarray(x, dtype)), 1)
        if not _is_weak(x) and np.ndim(x):
            raise Untraceable("an array that is not among the step's arguments")
        return Traced(self, self.graph.scalar(x, dtype or np.asarray(x).dtype), 0)

    def astype(self, x: Traced, dtype: Any, copy: Any = True) -> Traced:
        if np.dtype(dtype) == np.bool_ != x.dtype:
            return x != 0
        return self._record("cast", [x], np.dtype(dtype))

    def arange(self, stop: int, *, dtype: Any = INDEX, device: None = None) -> Traced:
        if not isinstance(stop, int | np.integer) or stop < 1:
            raise Untraceable(f"a range up to {stop!r}")
        return self.astype(Traced(self, self.graph.iota(int(stop)), 1), dtype or INDEX)

    def broadcast_to(self, x: Traced, shape: tuple[int, ...]) -> Traced:
        node = self.graph.elementwise("copy", [x.node], x.dtype, as_matrix(shape))
        return Traced(self, node, len(shape))

    def full_like(self, x: Traced, fill_value: Any, dtype: Any = None) -> Traced:
        return self.broadcast_to(self.asarray(fill_value, dtype or x.dtype), x.shape)

    def zeros_like(self, x: Traced, dtype: Any = None) -> Traced:
        return self.full_like(x, 0, dtype)

    def ones_like(self, x: Traced, dtype: Any = None) -> Traced:
        return self.full_like(x, 1, dtype)

    def where(self, condition: Traced, x: Any, y: Any) -> Traced:
        x, y = self._common(x, y)
        return self._record("where", [self.astype(condition, np.bool_), x, y], x.dtype)

    def pow(self, x: Any, y: Any) -> Traced:
        base, exponent = self._common(x, y)
        if isinstance(y, Real) and y in (1, 2, 3, 4):
            return reduce(self.multiply, [base] * int(float(y)))
        if isinstance(x, Real) and float(x) > 0 and exponent.dtype.kind == "f":
            return self.exp(exponent * math.log(x))
        return self.power(base, exponent)

    def square(self, x: Traced) -> Traced:
        return x * x

    def reciprocal(self, x: Traced) -> Traced:
        return 1 / x

    def sign(self, x: Traced) -> Traced:
        return self.where(x > 0, 1, self.where(x < 0, -1, x))

    def clip(self, x: Traced, min: Any = None, max: Any = None) -> Traced:
        x = x if min is None else self.maximum(x, min)
        return x if max is None else self.minimum(x, max)

    def logaddexp(self, x: Any, y: Any) -> Traced:
        return self.maximum(x, y) + self.log1p(self.exp(-abs(x - y)))

    def isnan(self, x: Traced) -> Traced:
        return x != x

    def isfinite(self, x: Traced) -> Traced:
        return abs(x) < math.inf

    def bitwise_invert(self, x: Traced) -> Traced:
        return x ^ np.invert(x.dtype.type(0)).item()

    def matmul(self, a: Traced, b: Traced) -> Traced:
        a, b = self._common(a, b)
        if (a.ndim, b.ndim, a.dtype.kind) != (2, 2, "f"):
            raise Untraceable("a product of anything but two real matrices")
        return Traced(self, self.graph.matmul(a.node, b.node), 2)

    def _reduce(self, op: str, x: Traced, axis: int | None, keepdims: Any) -> Traced:
        if x.dtype.kind != "f" or isinstance(axis, tuple):
            raise Untraceable(f"a reduction of {x.dtype} along {axis}")
        graph, node = self.graph, x.node
        if axis is None or x.ndim == 1:
            node = graph.transpose(node) if node.is_transposed else node
            node = graph.reduce(op, graph.reduce(op, node, axis=0), axis=1)
            return Traced(self, node, x.ndim if keepdims else 0)
        if axis % 2 == 0:
            return Traced(self, graph.reduce(op, node, axis=0), 2 if keepdims else 1)
        node = graph.reduce(op, node, axis=1)
        return Traced(self, node, 2) if keepdims else Traced(self, graph.transpose(node), 1)

    def sum(self, x: Traced, axis: int | None = None, *, keepdims: Any = False) -> Traced:
        return self._reduce("add", x, axis, keepdims)

    def max(self, x: Traced, axis: int | None = None, *, keepdims: Any = False) -> Traced:
        return self._reduce("maximum", x, axis, keepdims)

    def min(self, x: Traced, axis: int | None = None, *, keepdims: Any = False) -> Traced:
        return self._reduce("minimum", x, axis, keepdims)

    def mean(self, x: Traced, axis: int | None = None, *, keepdims: Any = False) -> Traced:
        total = self.sum(x, axis, keepdims=keepdims)
        return total / (x.size // total.size)

    def take_along_axis(self, x: Traced, indices: Traced, axis: int = -1) -> Traced:
        if axis not in (-1, x.ndim - 1):
            raise Untraceable("taking along any axis but the last")
        rows, columns = x.node.shape
        indices = self.astype(indices, INDEX)
        indices = self.where(indices < 0, indices + columns, indices)
        row = self.graph.transpose(self.graph.iota(rows))
        return Traced(self, self.graph.take(x.node, row, indices.node), x.ndim)

    def take(self, x: Traced, indices: Traced, axis: int = 0) -> Traced:
        if (x.ndim, axis) == (2, 0):
            return Traced(self, self.graph.row(x.node, indices.node), 2)
        return self.take_along_axis(x, indices, axis)

    def fori_loop(self, count: int, body: Callable[[Traced, Tree], Tree], carry: Tree) -> Tree:
        """carry ← body([t], carry) for t in range(count), as a loop in the generated code.

        The standard lacks it, as it does the five functions below. One team of workers runs it.
        """
        firsts = [self.asarray(x) for x in leaves(carry)]

        def as_tree(nodes: list[Node]) -> Tree:
            pairs = zip(nodes, firsts, strict=True)
            return rebuild(carry, (Traced(self, node, x.ndim) for node, x in pairs))

        def record(turn: Node, olds: list[Node]) -> list[Node]:
            news = [self.asarray(x) for x in leaves(body(Traced(self, turn, 1), as_tree(olds)))]
            if [(x.shape, x.dtype) for x in news] != [(x.shape, x.dtype) for x in firsts]:
                raise ValueError("a loop's body must keep the shapes and types that it is given")
            return [x.node for x in news]

        if count < 1:
            return carry
        return as_tree(self.graph.loop(count, record, [x.node for x in firsts]))

    def gather_rows(self, table: Traced, indices: Traced, weights: Traced) -> Traced:
        """Row i is Σ_j weights[i, j]·table[indices[i, j]]."""
        table, weights = self._common(table, weights)
        nodes = _matrices(table, indices, weights)
        return Traced(self, row_operations.gather_rows(self.graph, *nodes), 2)

    def scatter_rows(self, count: int, parts: Sequence[Sequence[Traced]]) -> Traced:
        """The transpose of `gather_rows`, summed over `parts` of (indices, weights, values)."""
        nodes = [_matrices(indices, *self._common(*others)) for indices, *others in parts]
        return Traced(self, row_operations.scatter_rows(self.graph, count, nodes), 2)

    def running_sums(self, x: Traced, runs: Sequence[tuple[int, int]]) -> Traced:
        """Cumulative sums over each run of rows, from its first to its last. Other rows stay."""
        return Traced(self, row_operations.running_sums(self.graph, _matrices(x)[0], runs), 2)

    def distinct_rows(self, indices: Traced, count: int) -> tuple[Traced, Traced]:
        """A column of the different `indices`, padded with -1, and each index's place in it."""
        rows, places = row_operations.distinct_rows(self.graph, _matrices(indices)[0], count)
        return Traced(self, rows, 2), Traced(self, places, 2)

    def put_rows(self, table: Traced, rows: Traced, values: Traced) -> Traced:
        """`table` with `values` in its `rows`. It must be the next value of that same array."""
        nodes = _matrices(table, rows, self.astype(values, table.dtype))
        return Traced(self, row_operations.put_rows(self.graph, *nodes), 2)

    def concat(self, arrays: Sequence[Traced], axis: int = 0) -> Traced:
        """Slide each array to its place in the result, and choose among them by column."""
        first, *others = arrays = self._common(*arrays)
        if axis not in (-1, first.ndim - 1):
            raise Untraceable("joining along any axis but the last")
        width, start = sum(x.shape[-1] for x in arrays), first.shape[-1]
        joined = Traced(self, self.graph.window(first.node, 0, width), first.ndim)
        for x in others:
            moved = Traced(self, self.graph.window(x.node, -start, width), x.ndim)
            joined = self.where(self.arange(width) < start, joined, moved)
            start += x.shape[-1]
        return joined

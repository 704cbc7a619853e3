"""What every back end offers: a namespace, moving arrays, `loop` and `map`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from xnn_backends.costs import Job
from xnn_backends.tree import Tree, leaves, map_leaves, rebuild

Array: TypeAlias = Any

# step(xp, state, batch, mask, given) -> (state, outputs). It changes nothing. `batch` holds some
# rows of each data matrix, and `given` this step's scalars. A short batch is padded with the data's
# row 0, and the boolean column `mask` is False on the padding. Any variable that a step reads from
# elsewhere must keep its value for the life of the loop. A pure step (see `purity`) whose results
# cannot depend on the padding may set `ignores_padding = True`, which spares the plain loop work.
StepFunction: TypeAlias = Callable[[Any, Any, Any, Array, Any], tuple[Tree, Tree]]

# function(xp, fixed, rows) -> outputs. Each output matrix has one row for each row of `rows`,
# which depends on that row alone. It too changes nothing.
RowFunction: TypeAlias = Callable[[Any, Any, Any], Tree]

STREAM_BYTES = 2**25
INTERMEDIATE_ENTRIES = 2**23


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used. The message gives the cause and the remedy."""


class Streamed:
    """A matrix that stays on the host, being sparse or too large, and is sent a part at a time.

    A subclass may compute its rows on demand instead. It needs no `matrix`: only `shape`, `dtype`
    and `__getitem__`, which gives a dense host or device array for a slice or for row numbers.
    """

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape
        self.dtype = matrix.dtype

    def __getitem__(self, rows: slice | np.ndarray) -> Array:
        part = self.matrix[rows]
        return part.toarray() if hasattr(part, "toarray") else part


class Backend(ABC):
    """Runs Array API code on one device."""

    name: str  # as in --device: "cpu", "cuda:0"
    xp: Any
    reason = ""  # why it was chosen, unless it was asked for

    @property
    def description(self) -> str:
        """The device in words, for people."""
        return self.name

    @property
    def loops_at_once(self) -> int:
        """How many loops, each called from a thread of its own, keep this device busy."""
        return 1

    def for_job(self, describe: Callable[[], Job]) -> "Backend":
        """The back end for a job on host data: this one, unless it chooses for each job."""
        return self

    def for_card(self, index: Callable[[], int]) -> "Backend":
        """The back end for data on the card with this number: this one, unless it chooses."""
        return self

    def working(self) -> AbstractContextManager[Any]:
        """The context for computing with `xp` on this device's arrays, outside its own methods."""
        return nullcontext()

    @abstractmethod
    def put(self, array: Array) -> Array:
        """`array` on this device, copied only if it must be."""

    @abstractmethod
    def get(self, array: Array) -> np.ndarray:
        """`array` on the host, copied only if it must be."""

    def put_rows(self, matrix: Array) -> Array:
        """A data matrix, dense or SciPy sparse, made ready for `loop` and `map`."""
        if isinstance(matrix, Streamed):
            return matrix
        return Streamed(matrix.tocsr()) if hasattr(matrix, "tocsr") else self.put(matrix)

    def take_rows(self, matrix: Array, rows: slice | np.ndarray) -> Array:
        """Some rows of a matrix from `put_rows`, on this device."""
        if not isinstance(matrix, Streamed):
            if isinstance(rows, slice):
                return matrix[rows, :]
            return self.xp.take(matrix, self.put(rows), axis=0)
        count = len(range(matrix.shape[0])[rows] if isinstance(rows, slice) else rows)
        part, shape = matrix[rows], (count, matrix.shape[1])
        if part.shape != shape:
            raise ValueError(f"a streamed matrix gave the shape {part.shape} in place of {shape}")
        return self.put(part)

    @abstractmethod
    def loop(
        self, step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int, steps: float
    ) -> "Loop":
        """Prepare to run `step` on a copy of `state`, about `steps` times in all.

        `data` and `given` are examples of what `Loop.run` will get; `batch` is the rows a step.
        """

    @abstractmethod
    def map(self, function: RowFunction, fixed: Tree, data: Tree, calls: int = 1) -> Tree:
        """Apply `function` to all rows of `data`. The results are on this device.

        `calls` is how many such calls the job will make, which may repay compiling a small one.
        """


class Loop(ABC):
    """A step and its state on a device. `pace` steps take very roughly a tenth of a second."""

    backend: Backend
    batch: int
    pace: int

    @abstractmethod
    def read(self) -> Tree:
        """A copy of the state, on the device."""

    def snapshot(self) -> Tree:
        """A copy of the state, on the host."""
        return map_leaves(self.backend.get, self.read())

    @abstractmethod
    def write(self, state: Tree) -> None:
        """Replace the state with a copy of `state`."""

    @abstractmethod
    def advance(self, data: Tree, order: np.ndarray, given: Tree) -> Tree:
        """`run`, for arguments that have been checked and data that is all on the device."""

    def run(self, data: Tree, order: np.ndarray, given: Tree = None) -> Tree:
        """Take a step for each row of `order`; return their outputs, stacked, on the device.

        `data` comes from `put_rows`. `order` is an int32 host matrix of the rows in each batch, a
        short batch ending in -1s. `given` holds host vectors with an entry for each step.
        """
        self._check(data, order, given)
        parts = (self.advance(*part) for part in self._parts(data, order, given))
        return concatenate(self.backend.xp, parts, len(order))

    def _check(self, data: Tree, order: np.ndarray, given: Tree) -> None:
        if order.dtype != np.int32 or order.shape[1:] != (self.batch,) or not len(order):
            raise ValueError(f"order must be an int32 matrix with {self.batch} columns")
        if order.min() < -1 or order[:, 0].min() < 0 or order.max() >= count_rows(data):
            raise IndexError("order names a row that the data does not have")
        if any(vector.shape != (len(order),) for vector in leaves(given)):
            raise ValueError("each given vector needs one entry a step")

    def _parts(
        self, data: Tree, order: np.ndarray, given: Tree
    ) -> Iterator[tuple[Tree, np.ndarray, Tree]]:
        """Cut a run into short ones, fetching the rows that each needs of any streamed matrix."""
        streamed = any(isinstance(matrix, Streamed) for matrix in leaves(data))
        length = self.pace
        if streamed:
            length = min(length, max(1, rows_within(STREAM_BYTES, data) // self.batch))
        for start in range(0, len(order), length):
            steps = slice(start, start + length)
            part = self.fetch(data, order[steps]) if streamed else (data, order[steps])
            yield *part, rebuild(given, (vector[steps] for vector in leaves(given)))

    def fetch(self, data: Tree, order: np.ndarray) -> tuple[Tree, np.ndarray]:
        """The rows that `order` names, on the device, and their order there."""
        named = order >= 0
        padding = np.zeros(0 if named.all() else 1, np.int32)  # row 0 must stay row 0
        rows, renumbered = np.concatenate([padding, order[named]]), order.copy()
        renumbered[named] = np.arange(len(padding), len(rows))
        return map_leaves(lambda matrix: self.backend.take_rows(matrix, rows), data), renumbered


def in_batches(rows: np.ndarray, batch: int) -> np.ndarray:
    """Cut a sequence of row numbers into an `order` for `Loop.run`."""
    order = np.full(-(-len(rows) // batch) * batch, -1, np.int32)
    order[: len(rows)] = rows
    return order.reshape(-1, batch)


def count_rows(data: Tree) -> int:
    counts = {matrix.shape[0] for matrix in leaves(data)}
    if len(counts) != 1 or any(len(matrix.shape) != 2 for matrix in leaves(data)):
        raise ValueError("the data must be matrices with the same number of rows")
    return int(counts.pop())


def rows_within(size: int, data: Tree) -> int:
    """How many rows of `data` are sure to fit in `size` bytes; at least one."""
    return max(1, size // (8 * sum(int(matrix.shape[1]) for matrix in leaves(data))))


def rows_at_once(fixed: Tree) -> int:
    """How many rows a row function may take at a time, for the sake of its intermediate values.

    Each array of `fixed` is taken to give rise to one as wide as its own longest side. Together
    they may be twice as large as `fixed`, so that reading it is repaid.
    """
    entries, width = 0, 1
    for array in leaves(fixed):
        entries += array.size
        width += max(array.shape or (0,))
    return max(1, max(INTERMEDIATE_ENTRIES, 2 * entries) // width)


def concatenate(xp: Any, parts: Iterable[Tree], length: int) -> Tree:
    """Join trees of one structure along the first axis of each leaf, which comes to `length`.

    Each part is copied as it arrives, so that the parts need not all be in memory beside the whole.
    """

    def empty(like: Array) -> Array:
        return xp.empty((length, *like.shape[1:]), dtype=like.dtype, device=like.device)

    whole, start = None, 0
    for part in parts:
        pieces = leaves(part)
        end = start + (pieces[0].shape[0] if pieces else 0)
        if end - start == length:
            return part
        whole = whole if start else map_leaves(empty, part)
        for array, piece in zip(leaves(whole), pieces, strict=True):
            array[start:end, ...] = piece
        start = end
    return whole

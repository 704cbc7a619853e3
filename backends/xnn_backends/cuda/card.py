"""One card through CuPy: the plain back end on it, and the rules by which threads share it.

Each thread queues its work on a stream of its own, so that models train side by side. Such a stream
keeps order with CuPy's default one, and so with the caller's own arrays. Whatever may reach another
thread is finished before it is handed out.
"""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from xnn_backends.base import Array, DeviceError, Loop, RowFunction, StepFunction, Streamed
from xnn_backends.cuda.driver import is_open
from xnn_backends.locks import Lock
from xnn_backends.plain import Plain, PlainLoop
from xnn_backends.tree import Tree

DATA_SHARE = 0.5  # of the free memory; a larger matrix stays on the host
BUSY_SECONDS = 0.5  # a thread that launched so recently is taken to be training still


class CardFull(DeviceError, MemoryError):
    """The card has no memory left for the job."""


class Lease:
    """A thread's hold on a stream, which returns to the `idle` ones when the thread ends.

    CuPy keeps freed memory for the stream that used it, so that of an abandoned stream is lost.
    """

    def __init__(self, cuda: Any, idle: list[Any]) -> None:
        try:
            self.stream = idle.pop()
        except IndexError:
            self.stream = cuda.Stream()
        weakref.finalize(self, idle.append, self.stream)


class WithoutTf32:
    """Keeps float32 products in full precision where CUPY_TF32 asks CuPy for less.

    CuPy has one setting for the whole process. It is put back when the last thread leaves.
    """

    def __init__(self) -> None:
        self._lock, self._threads, self._before = Lock(), 0, 0

    @contextmanager
    def applied(self, cupy: Any) -> Iterator[None]:
        if os.environ.get("CUPY_TF32", "0") in ("", "0"):
            yield
            return
        core = cupy._core
        with self._lock:
            if not self._threads:
                self._before = core.get_compute_type(np.float32)
                core.set_compute_type(np.float32, core._routines_linalg.COMPUTE_TYPE_DEFAULT)
            self._threads += 1
        try:
            yield
        finally:
            with self._lock:
                self._threads -= 1
                if not self._threads:
                    core.set_compute_type(np.float32, self._before)


WITHOUT_TF32 = WithoutTf32()


class Card(Plain):
    """The card numbered `index`. `xp` is array-api-compat's namespace for the module `cupy`."""

    def __init__(self, cupy: Any, xp: Any, index: int, kind: str = "cuda") -> None:
        super().__init__(xp, name=f"{kind}:{index}")
        self.cupy, self.index = cupy, index
        self.attributes: dict[str, int] = cupy.cuda.Device(index).attributes
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.model = f"{properties['name'].decode()}, {properties['totalGlobalMem'] / 2**30:.0f} GB"
        self._thread = threading.local()
        self._idle_streams: list[Any] = []
        self._launches: dict[int, float] = {}

    @property
    def description(self) -> str:
        return f"{self.name} ({self.model})"

    @contextmanager
    def working(self, wait: bool = True) -> Iterator[Any]:
        """Make this card and a stream current. All work enters the card here.

        The outermost use may `wait` for the stream.
        """
        cuda, thread = self.cupy.cuda, self._thread
        if getattr(thread, "working", False):
            yield cuda.get_current_stream()
            return
        with self._current(), WITHOUT_TF32.applied(self.cupy):
            if not hasattr(thread, "lease"):
                thread.lease = Lease(cuda, self._idle_streams)
            chosen = cuda.get_current_stream()  # by the caller, unless it is the default stream
            with chosen if chosen.ptr else thread.lease.stream as stream:
                thread.working = True
                try:
                    yield stream
                    if wait:
                        stream.synchronize()
                except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
                    raise DeviceError(f"{self.description} failed: {error}") from error
                except cuda.memory.OutOfMemoryError as error:
                    advice = "Free some of its memory, or try --device cpu"
                    raise CardFull(f"{self.description} is full. {advice}") from error
                finally:
                    thread.working = False

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Going back to a card that nothing has opened would open it, so then this one stays."""
        runtime = self.cupy.cuda.runtime
        before = runtime.getDevice()
        runtime.setDevice(self.index)
        try:
            yield
        finally:
            if before != self.index and is_open(before):
                runtime.setDevice(before)

    def active_threads(self, launch_seconds: float) -> int:
        """How many threads are launching on this card at present, the caller included.

        A launch that would take `launch_seconds` on the whole card takes longer on a share of it,
        and a thread may have two in its queue.
        """
        now, patience = time.monotonic(), BUSY_SECONDS + 2 * launch_seconds * len(self._launches)
        recent = {k: then for k, then in self._launches.items() if now - then < patience}
        self._launches = recent | {threading.get_ident(): now}
        return len(self._launches)

    def free_bytes(self) -> int:
        """The memory that a new array may have, including what CuPy has kept for reuse."""
        with self.working(wait=False):
            free, _ = self.cupy.cuda.runtime.memGetInfo()
            return free + self.cupy.get_default_memory_pool().free_bytes()

    def put(self, array: Array) -> Array:
        is_ready = isinstance(array, self.cupy.ndarray) and array.flags.c_contiguous
        with self.working(wait=not is_ready):
            return self.cupy.asarray(array, order="C")

    def get(self, array: Array) -> np.ndarray:
        with self.working(wait=False):  # the copy itself waits
            return self.cupy.asnumpy(array)

    def take_rows(self, matrix: Array, rows: slice | np.ndarray) -> Array:
        with self.working():
            return super().take_rows(matrix, rows)

    def put_rows(self, matrix: Array) -> Array:
        if isinstance(matrix, self.cupy.ndarray) or not isinstance(matrix, np.ndarray):
            return super().put_rows(matrix)
        with self.working():
            if matrix.nbytes > DATA_SHARE * self.free_bytes():
                return Streamed(matrix)
            # `asarray` would go through a pinned copy on the host, and keep its memory for good.
            rows = self.cupy.empty(matrix.shape, dtype=matrix.dtype)
            rows.set(np.ascontiguousarray(matrix))
            return rows

    def loop(
        self, step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int, steps: float
    ) -> Loop:
        with self.working():
            return QueuedLoop(self, PlainLoop(self, step, state, batch))

    def map(self, function: RowFunction, fixed: Tree, data: Tree, calls: int = 1) -> Tree:
        with self.working():
            return super().map(function, fixed, data)


class QueuedLoop(Loop):
    """Runs `inner` on the card. Make it while the card is `working`.

    The host stays at most one run ahead: it waits for a run only once the next is queued. So the
    card never idles, while progress, Ctrl-C and the memory of streamed rows keep up with it.
    """

    def __init__(self, card: Card, inner: Loop) -> None:
        self.backend = self.card = card
        self.inner, self.batch, self.pace = inner, inner.batch, inner.pace
        self._maker, self._queued = threading.get_ident(), self._mark()

    def _mark(self) -> Any:
        cuda = self.card.cupy.cuda
        return cuda.get_current_stream().record(cuda.Event(block=True, disable_timing=True))

    @contextmanager
    def _in_turn(self, wait: bool = True) -> Iterator[None]:
        with self.card.working(wait) as stream:
            stream.wait_event(self._queued)
            yield

    def read(self) -> Tree:
        with self._in_turn():
            return self.inner.read()

    def snapshot(self) -> Tree:
        with self._in_turn(wait=False):
            return self.inner.snapshot()

    def write(self, state: Tree) -> None:
        with self._in_turn():
            self.inner.write(state)

    def run(self, data: Tree, order: np.ndarray, given: Tree = None) -> Tree:
        # Freed memory is reused on the stream that allocated it, with no regard for any other.
        with self._in_turn(wait=threading.get_ident() != self._maker):
            return super().run(data, order, given)

    def advance(self, data: Tree, order: np.ndarray, given: Tree) -> Tree:
        outputs = self.inner.advance(data, order, given)
        earlier, self._queued = self._queued, self._mark()
        earlier.synchronize()
        return outputs

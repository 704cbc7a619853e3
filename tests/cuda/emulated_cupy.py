"""A stand-in for the module `cupy`, so that the real CUDA back end runs with no GPU.

It checks what CuPy leaves unchecked or a driver would refuse: arguments, limits, the current card.
"""

import threading
from collections import Counter
from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np
from emulated_kernels import build, require_tools, signatures

from xnn_backends.cuda.backend import Cuda
from xnn_backends.cuda.card import Card
from xnn_backends.cuda.program import Tuning

SMALL_CARD = {
    "MultiProcessorCount": 3,
    "MaxThreadsPerBlock": 128,
    "MaxSharedMemoryPerBlock": 48 * 1024,
    "MaxSharedMemoryPerBlockOptin": 64 * 1024,
    "CooperativeLaunch": 1,
}
# Tunings that bring each form, and divided sums, down to the sizes of a test.
FORMS = {
    "block": Tuning(grid=False, part_terms=3),
    "grid": Tuning(grid=True, part_terms=3, barrier_seconds=4e-8, library_terms=1e12),
    "library": Tuning(grid=True, part_terms=3, library_terms=1),
}


class OnCard(np.ndarray):
    """An array that the emulated kernels will accept."""

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def set(self, array):
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self[...] = array

    def get(self):
        return np.array(self)

    def __array_function__(self, *call):
        result = super().__array_function__(*call)
        return result.view(OnCard) if type(result) is np.ndarray else result


class CudaError(RuntimeError):
    def __init__(self, status, name):
        super().__init__(name)
        self.status = status


class OutOfMemoryError(MemoryError):
    pass


class Current(threading.local):
    device = 0
    stream = None


class Stream:
    """Emulated work ends before its call returns, so there is never anything to wait for."""

    numbers = count(1)

    def __init__(self, cupy, ptr=None):
        self.cupy, self.ptr = cupy, next(self.numbers) if ptr is None else ptr

    def __enter__(self):
        self.cupy.current.stream = self
        return self

    def __exit__(self, *_):
        self.cupy.current.stream = None

    def record(self, event):
        return event

    def wait_event(self, event):
        pass

    def synchronize(self):
        self.cupy.calls["synchronize"] += 1
        if self.cupy.ruined:
            raise CudaError(700, "cudaErrorIllegalAddress")


class Device:
    compute_capability = "86"

    def __init__(self, cupy, index):
        self.attributes = cupy.attributes


class Kernel:
    def __init__(self, cupy, source, cooperative, name):
        self.cupy, self.cooperative = cupy, cooperative
        self.number = list(signatures(source)).index(name)
        self.most_threads, self.parameters = signatures(source)[name]
        self.max_dynamic_shared_size_bytes = cupy.attributes["MaxSharedMemoryPerBlock"]
        self.launch = build(source, cupy.sanitizer)

    def __call__(self, grid, block, arguments, *, shared_mem=0):
        (blocks,), (threads,), has = grid, block, self.cupy.attributes
        self.cupy.note("launch")
        assert blocks > 0 and threads <= min(self.most_threads, has["MaxThreadsPerBlock"])
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        assert self.max_dynamic_shared_size_bytes <= has["MaxSharedMemoryPerBlockOptin"]
        if self.cooperative:
            assert has["CooperativeLaunch"] and blocks <= has["MultiProcessorCount"]
        for parameter, argument in zip(self.parameters, arguments, strict=True):
            assert type(argument) is (OnCard if "*" in parameter else np.int64)
            assert argument.flags.c_contiguous
        self.cupy.launches.append(
            SimpleNamespace(blocks=blocks, steps=int(arguments[1]), stream=self.cupy.current.stream)
        )
        shape = self.number, blocks, threads, shared_mem, self.cooperative, len(arguments)
        self.launch(shape, arguments)


class CuPy:
    """`edit` may change each kernel's source. `calls` and `launches` record what was asked."""

    __version__ = "0.0"
    ndarray = OnCard

    def __init__(self, sanitizer=None, edit=str, free_bytes=2**32, **attributes):
        self.sanitizer, self.edit, self.attributes = sanitizer, edit, SMALL_CARD | attributes
        self.current, self.calls, self.launches, self.ruined = Current(), Counter(), [], False
        self.opened = set()
        runtime = SimpleNamespace(
            CUDARuntimeError=CudaError,
            getDeviceCount=lambda: 1,
            getDevice=lambda: self.current.device,
            setDevice=self.set_device,
            getDeviceProperties=lambda _: {"name": b"Emulated card", "totalGlobalMem": 2**32},
            memGetInfo=lambda: (free_bytes, 2**32),
            runtimeGetVersion=lambda: 13000,
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            driver=SimpleNamespace(CUDADriverError=CudaError),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            Device=partial(Device, self),
            Stream=partial(Stream, self),
            Event=lambda block, disable_timing: SimpleNamespace(synchronize=lambda: None),
            get_current_stream=lambda: self.current.stream or Stream(self, ptr=0),
        )
        makers = {"asarray": self.asarray, "empty": self.empty, "zeros": self.zeros}
        self.xp = SimpleNamespace(**vars(np) | makers | {"arange": self.arange})

    def set_device(self, index):
        self.current.device = index
        self.opened.add(index)

    def note(self, call):
        assert self.current.stream is not None
        self.opened.add(self.current.device)
        self.calls[call] += 1

    def asarray(self, array, dtype=None, order="K", copy=None, device=None):
        self.note("asarray")
        if isinstance(array, OnCard):
            return np.array(array, dtype, order=order, copy=copy, subok=True)
        return np.array(array, dtype, order=order).view(OnCard)

    def asnumpy(self, array):
        self.note("asnumpy")
        return np.array(array)

    def zeros(self, shape, dtype):
        return self.asarray(np.zeros(shape, dtype))

    def empty(self, shape, dtype, device=None):
        return self.asarray(np.full(shape, 77, dtype))

    def arange(self, stop, dtype=None, device=None):
        return np.arange(stop, dtype=dtype).view(OnCard)

    def matmul(self, left, right, out):
        self.note("matmul")
        assert out.flags.c_contiguous and not np.may_share_memory(out, left)
        with np.errstate(all="ignore"):  # padding may hold anything
            np.matmul(left, right, out=out)

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=lambda: 0)

    def RawModule(self, *, code, options, enable_cooperative_groups):
        self.note("compile")
        get_function = partial(Kernel, self, self.edit(code), enable_cooperative_groups)
        return SimpleNamespace(get_function=get_function)


def emulated(form="block", sanitizer=None, index=0, **card):
    """The CUDA back end on an emulated card. `form` is a name in FORMS, or a Tuning."""
    require_tools(sanitizer)
    cupy = CuPy(sanitizer, **card)
    return Cuda(Card(cupy, cupy.xp, index), tuning=FORMS.get(form, form))


def planned(problem, form=None, **card):
    """The program that a card would run for `problem`. Nothing is compiled."""
    cupy = CuPy(**card)
    backend = Cuda(Card(cupy, cupy.xp, 0), tuning=FORMS.get(form))
    steps, batch = problem.order.shape
    return backend.loop(
        problem.step, problem.state, problem.examples, problem.ticks, batch, steps
    ).program

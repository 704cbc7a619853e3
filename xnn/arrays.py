"""Telling arrays on a GPU from those on the host, and bringing them within a device's reach."""

import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.maths import Array
from xnn_backends import Backend, get_backend
from xnn_backends.cuda.diagnosis import import_cupy

DLPACK_CUDA = (2, 13)  # the device types of a card's own memory and of managed memory

LARGEST_OFFSET = 1e3  # from zero, in spreads, of a column that float32 still holds well


def on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    if _is_cupy(array):
        return True
    if hasattr(array, "__dlpack_device__"):
        with suppress(BufferError):  # JAX's, for an array that is spread over several devices
            return array.__dlpack_device__()[0] in DLPACK_CUDA
        return False
    return hasattr(array, "__cuda_array_interface__")


def on_host(array: Any) -> np.ndarray:
    if not on_gpu(array):
        return np.asarray(array)
    with on_its_card(array):
        return as_cupy(array).get()


def on_its_card(array: Any) -> AbstractContextManager[Any]:
    """The context in which to compute with an `array`, which may be on a GPU."""
    if on_gpu(array):
        return get_backend(f"cuda:{as_cupy(array).device.id}").working()
    return nullcontext()


def as_cupy(array: Any) -> Array:
    """Any library's array on a GPU as CuPy's, in the same memory."""
    if _is_cupy(array):
        return array
    cupy, _ = import_cupy()
    if not hasattr(array, "__dlpack__"):
        return cupy.asarray(array)
    # CuPy ends by going back to the current card, which opens that one.
    with get_backend(f"cuda:{array.__dlpack_device__()[1]}").working():
        # PyTorch will not lend a tensor whose gradient it is tracking.
        return cupy.from_dlpack(array.detach() if hasattr(array, "detach") else array)


def _is_cupy(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def located(x: Any, device: str | Backend) -> tuple[Array, Backend]:
    """`x` as the device can take it, and its back end. `auto` goes to the card that holds `x`."""
    backend = get_backend(device)
    if not on_gpu(x):
        return x, backend
    x = as_cupy(x)
    backend = backend.for_card(lambda: x.device.id)
    return (on_host(x) if backend.xp is np else x), backend


def is_sparse(array: Any) -> bool:
    return hasattr(array, "tocsr")


def as_matrix(x: Any, dtype: Any = None) -> Array:
    """`x` as a float matrix, left where it is if it is sparse or on a GPU.

    Without a `dtype`, float32 stays so and all else becomes float64.
    """
    if not is_sparse(x):
        x = as_cupy(x) if on_gpu(x) else np.asarray(x)
    if x.ndim != 2:
        raise XnnError(f"the inputs must be a matrix with one row an example, not {x.ndim}-D")
    if dtype is None:
        dtype = np.float32 if x.dtype == np.float32 else np.float64
    with on_its_card(x):
        return x.astype(dtype, copy=False)


def sample_of(count: int, size: int) -> np.ndarray:
    """A random row from each of `size` equal stretches of `count` rows, or all if they are fewer.

    Even steps would pick the same few values of a column that repeats in a cycle.
    """
    if count <= size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + (np.diff(edges) * np.random.default_rng(0).random(size)).astype(int)

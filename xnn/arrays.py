"""Telling arrays on a GPU from those on the host."""

from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.maths import Array


def on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def on_host(array: Any) -> np.ndarray:
    return array.get() if on_gpu(array) else np.asarray(array)


def is_sparse(array: Any) -> bool:
    return hasattr(array, "tocsr")


def as_matrix(x: Any, dtype: Any = None) -> Array:
    """`x` as a float matrix, left where it is if it is sparse or on a GPU.

    Without a `dtype`, float32 stays so and all else becomes float64.
    """
    if not (is_sparse(x) or on_gpu(x)):
        x = np.asarray(x)
    if x.ndim != 2:
        raise XnnError(f"the inputs must be a matrix with one row an example, not {x.ndim}-D")
    if dtype is None:
        dtype = np.float32 if x.dtype == np.float32 else np.float64
    return x.astype(dtype, copy=False)

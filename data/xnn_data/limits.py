"""Size limits. Readers check them before they allocate."""

import os
import sys
from collections.abc import Sequence
from math import inf, prod

import numpy as np

from xnn_data.errors import DataError, StrPath

MAX_FILE_BYTES = 4 * 2**30
MAX_VALUES = 2_000_000_000
MAX_STREAMED_VALUES = 10_000_000_000
MAX_STREAMED_ROWS = 1_000_000_000
MAX_PICTURE_PIXELS = 150_000_000
MAX_COLUMNS = 100_000
MAX_CATEGORIES = 100
# The least number that rounds to infinity in float32.
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def data_limit() -> float:
    """The bytes that this process may allocate, as `ulimit -d` sets them."""
    if sys.platform == "win32":
        return inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    return inf if limit == resource.RLIM_INFINITY else limit


def memory_limit() -> float:
    """The lesser of `data_limit` and the computer's memory; infinite where they are unknown."""
    if sys.platform == "win32":
        return inf
    return min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), data_limit())


def show_shape(shape: Sequence[int]) -> str:
    return " x ".join(str(size) for size in shape)


def check_values(path: StrPath, shape: Sequence[int], limit: int = MAX_VALUES) -> None:
    """Refuse an array of `shape` that holds more than `limit` values."""
    if prod(shape) > limit:
        raise DataError(path, f"has {show_shape(shape)} values, over the limit of {limit:,}")


def first_too_large(array: np.ndarray) -> int | None:
    """The first row with a number that is infinite or beyond float32, if there is one."""
    if array.dtype.kind != "f":
        return None
    lowest, highest = np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)
    if not max(-float(lowest), float(highest)) >= FLOAT32_OVERFLOW:
        return None
    return int(np.argwhere(np.abs(array) >= np.float64(FLOAT32_OVERFLOW))[0, 0])


def check_bytes(path: StrPath, size: int) -> None:
    """Refuse a file whose unpacked content takes `size` bytes, if that is too many."""
    if size > MAX_FILE_BYTES:
        raise DataError(path, f"holds more than the limit of {MAX_FILE_BYTES / 2**30:g} GiB")

"""Size limits. Readers check them before they allocate."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf, prod
from pathlib import Path

import numpy as np

from xnn_data.errors import DataError, StrPath

MAX_FILE_BYTES = 4 * 2**30
MAX_VALUES = 2_000_000_000
MAX_STREAMED_VALUES = 10_000_000_000
MAX_STREAMED_ROWS = 1_000_000_000
MAX_PICTURE_PIXELS = 150_000_000
MAX_COLUMNS = 100_000
MAX_CATEGORIES = 100
USUAL_MEMORY = 8 * 2**30  # if the system does not tell
GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The least number that rounds to infinity in float32.
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


def process_limit() -> float:
    """The bytes that this process may allocate, as `ulimit -d` or `ulimit -v` sets them."""
    if sys.platform == "win32":
        return inf
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    return min(inf if limit == resource.RLIM_INFINITY else limit for limit in limits)


def memory_limit() -> float:
    """The least of `process_limit`, the computer's memory, and that of any container or job."""
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else USUAL_MEMORY
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(installed, process_limit(), *_group_limits())


def _group_limits() -> Iterator[int]:
    """The memory limits of Linux's control groups, of either version, that hold this process."""
    lines = OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []
    for _, controller, group in (line.split(":", 2) for line in lines):
        name, path = "memory.limit_in_bytes" if controller else "memory.max", Path(group[1:])
        for folder in (path, *path.parents) if controller in ("", "memory") else ():
            with suppress(OSError, ValueError):  # It is not there, or says "max".
                yield int((GROUPS / controller / folder / name).read_text())


def check_memory(size: int) -> None:
    """Raise a `MemoryError` unless so many more bytes can be had. None of them is touched."""
    try:
        np.empty(size, np.uint8)
    except MemoryError:
        raise MemoryError(f"At least {size / 1e6:,.0f} MB more are needed.") from None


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

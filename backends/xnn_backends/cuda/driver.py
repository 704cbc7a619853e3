"""Questions for NVIDIA's driver that need neither CuPy nor an open card."""

import ctypes
import sys
from functools import cache


@cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def driver_version() -> int:
    """The newest major version of CUDA that the NVIDIA driver can run, or 0 if there is none."""
    version = ctypes.c_int(0)
    if (library := _library()) is not None:
        library.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def is_open(index: int) -> bool:
    """Whether any library in this process has a context on that card."""
    flags, is_active = ctypes.c_uint(0), ctypes.c_int(0)
    if ask := getattr(_library(), "cuDevicePrimaryCtxGetState", None):
        ask(index, ctypes.byref(flags), ctypes.byref(is_active))
    return bool(is_active.value)

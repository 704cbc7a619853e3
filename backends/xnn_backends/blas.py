"""Keeping BLAS to one thread, so that results do not depend on the number of cores."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock
from typing import Any

# A limit is usually the whole process's, so the last of its holders to leave restores it.
_lock = Lock()
_holders = 0
_shared: dict[str, tuple[Any, int]] = {}  # by its file, each limited library and its threads


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Limit each BLAS that is loaded, and give the most threads that one had before.

    Any number of threads may be inside at once, and leave in any order.
    """
    global _holders
    own: dict[str, tuple[Any, int]] = {}
    with _lock:
        for library in _libraries(len(sys.modules)):
            limited = own if _is_per_thread(library) else _shared
            limited.setdefault(library.filepath, (library, library.num_threads))
            _set_threads(library, 1)
        _holders += 1
        most = max((threads for _, threads in (own | _shared).values()), default=1)
    try:
        yield most
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                own |= _shared
                _shared.clear()
            for library, threads in own.values():
                _set_threads(library, threads)


def _is_per_thread(library: Any) -> bool:
    """Whether the library's limit holds only for the thread that sets it."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


def _set_threads(library: Any, threads: int) -> None:
    """threadpoolctl may ignore all threads but the first to set a limit, until that is released."""
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(threads)
    release(force=True)


@lru_cache(maxsize=1)
def _libraries(modules: int) -> list[Any]:
    """Finding them is slow. It is repeated once more `modules` are imported, such as SciPy's."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers

"""Keeping float32 products in full precision where CUPY_TF32 asks CuPy for less."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from xnn_backends.locks import Lock


class WithoutTf32:
    """CuPy has one setting for the whole process. It is put back when the last thread leaves."""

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

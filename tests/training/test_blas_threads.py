"""BLAS's threads change no model, and training leaves their number as it was."""

import os
import subprocess
import sys
from threading import Event, Thread

import numpy as np  # noqa: F401, which loads a BLAS
from threadpoolctl import threadpool_info, threadpool_limits

from xnn_backends.blas import one_blas_thread

SCRIPT = """
import zlib, numpy as np, xnn
random = np.random.default_rng(0)
x = random.normal(size=(150, 120))
y = x[:, 0] + np.exp(x[:, 1]) * random.normal(size=150)
print(zlib.crc32(xnn.train(x, y, folds=2).to_bytes()))
"""


def blas_threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}


def test_a_model_has_the_same_bytes_with_one_thread_and_with_two():
    def checksums(threads):
        environment = os.environ | {"OPENBLAS_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)

    assert checksums("1") == checksums("2")


def test_the_last_thread_to_leave_restores_the_number():
    has_entered, may_leave = Event(), Event()

    def hold():
        with one_blas_thread():
            has_entered.set()
            may_leave.wait()

    with threadpool_limits(2, "blas"):
        other = Thread(target=hold)
        with one_blas_thread():
            other.start()
            has_entered.wait()
        meanwhile = blas_threads()
        may_leave.set()
        other.join()
        assert (meanwhile, blas_threads()) == ({1}, {2})

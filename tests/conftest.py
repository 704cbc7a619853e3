"""The `backend` fixture, which makes each back end from its name."""

import os
import signal
import sys
from pathlib import Path

import pytest

# The folder cannot be imported as a package: NVIDIA's own is called `cuda`.
sys.path.append(str(Path(__file__).parent / "cuda"))


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA GPU")
    # A shell starts a background job with SIGINT ignored, and some tests press Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def backend(request):
    """ "strict", "cpu", "cupy", "cuda" or "emulated". The last two take a form, as "cuda-grid"."""
    from emulated_cupy import FORMS, emulated
    from requirements import lacking

    from problems import Strict
    from xnn_backends import DeviceError, get_backend
    from xnn_backends.cpu.backend import Cpu
    from xnn_backends.cuda.backend import Cuda

    kind, _, form = request.param.partition("-")
    if kind in ("cupy", "cuda"):
        try:
            gpu = get_backend(os.environ.get("XNN_TEST_DEVICE", "cuda"))
        except DeviceError as error:
            lacking("gpu", str(error).partition(". ")[0])
        return gpu.without_kernels if kind == "cupy" else Cuda(gpu.card, tuning=FORMS.get(form))
    if kind == "emulated":
        return emulated(form or None)
    return {"strict": Strict, "cpu": lambda: Cpu(always=True)}[kind]()

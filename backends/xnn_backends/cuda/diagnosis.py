"""Opening a card, or saying what is missing and how to get it.

The cheapest checks come first, so that a machine without a GPU never pays for importing CuPy.
"""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from xnn_backends.base import DeviceError
from xnn_backends.cuda.driver import driver_version
from xnn_backends.limits import MOST_LOOPS

if TYPE_CHECKING:
    from xnn_backends.cuda.card import Card

OLD_DRIVER, NO_DEVICE = 35, 100  # the CUDA runtime's error codes
OLDEST_FOR_CUDA_13 = 75  # compute capability


def import_cupy() -> tuple[Any, Any]:
    """CuPy, and its Array API namespace."""
    if not (driver := driver_version()):
        raise DeviceError(
            "no NVIDIA driver was found. If this machine has an NVIDIA GPU, install its driver "
            "(525 or later); a container must also be given the GPU"
        )
    if driver < 12:
        raise DeviceError(f"the NVIDIA driver stops at CUDA {driver}. Update it to 525 or later")
    if find_spec("cupy") is None:
        raise DeviceError(f"CuPy is not installed. Run: {_install(min(driver, 13))}")
    # The driver reads this as it starts. With its default of 8, streams would wait for each other.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(MOST_LOOPS))
    try:
        import array_api_compat.cupy as xp
        import cupy
    except ImportError as error:
        remedy = f"Uninstall every cupy package, then run: {_install(min(driver, 13))}"
        raise DeviceError(f"CuPy cannot be imported ({first_line(error)}). {remedy}") from error
    except OSError as error:
        remedy = "Set CUPY_CACHE_DIR to a folder that you can write to"
        raise DeviceError(f"CuPy cannot be imported ({first_line(error)}). {remedy}") from error
    return cupy, xp


def count_cards(cupy: Any) -> int:
    """How many cards there are: at least one."""
    runtime = cupy.cuda.runtime
    try:
        if cards := runtime.getDeviceCount():
            return cards
    except runtime.CUDARuntimeError as error:
        if error.status == OLD_DRIVER:
            raise DeviceError(
                f"the NVIDIA driver is too old for this CuPy, which uses CUDA {_cuda_of(cupy)}. "
                f"Update the driver, or uninstall CuPy and run: {_install(12)}"
            ) from error
        if error.status != NO_DEVICE:
            remedy = "Check that nvidia-smi works; after a driver update, restart the machine"
            raise DeviceError(f"CUDA cannot start ({first_line(error)}). {remedy}") from error
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    remedy = "Check that nvidia-smi lists one"
    if visible is not None:
        remedy = f"CUDA_VISIBLE_DEVICES is {visible!r}: unset it, or name a card in it"
    raise DeviceError(f"the NVIDIA driver finds no card. {remedy}")


def open_card(index: int) -> "Card":
    """The card, once it has run a kernel and a product. CuPy loads libraries only on first use."""
    cupy, xp = import_cupy()
    if index >= (cards := count_cards(cupy)):
        names = ", ".join(f"cuda:{number}" for number in range(cards))
        raise DeviceError(f"there is no such card. Choose from: {names}")
    from xnn_backends.cuda.card import Card

    try:
        card = Card(cupy, xp, index)
        square = card.put(np.eye(2, dtype=np.float32))
    except (RuntimeError, MemoryError) as error:
        remedy = "See with nvidia-smi whether other programs hold it, or try --device cpu"
        raise DeviceError(f"the card cannot be opened ({first_line(error)}). {remedy}") from error
    capability = int(cupy.cuda.Device(index).compute_capability)
    if _cuda_of(cupy) >= 13 and capability < OLDEST_FOR_CUDA_13:
        raise DeviceError(f"the card is too old for CUDA 13. Uninstall CuPy, then: {_install(12)}")
    for library, probe in (("NVRTC or its headers", xp.add), ("cuBLAS", xp.matmul)):
        try:
            with card.working():
                probe(square, square)
        except Exception as error:  # a missing library shows as any of half a dozen errors
            cause = f"a CUDA library is missing or broken: {library} ({first_line(error)})"
            raise DeviceError(f"{cause}. Run: {_install(_cuda_of(cupy))}") from error
    return card


def first_line(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip("= ")]
    return lines[0].rstrip(".") if lines else type(error).__name__


def _cuda_of(cupy: Any) -> int:
    return cupy.cuda.runtime.runtimeGetVersion() // 1000


def _install(cuda: int) -> str:
    return f'pip install "cupy-cuda{cuda}x[ctk]"'

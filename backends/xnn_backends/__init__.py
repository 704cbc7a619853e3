"""How Array API code runs: plainly, or traced and compiled, on the CPU or a CUDA GPU."""

from xnn_backends.base import Backend, DeviceError, Loop, in_batches
from xnn_backends.devices import get_backend
from xnn_backends.plain import Plain

__all__ = ["Backend", "DeviceError", "Loop", "Plain", "get_backend", "in_batches"]

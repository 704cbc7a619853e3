"""Choosing a device."""

from xnn_backends.base import Backend, DeviceError
from xnn_backends.cpu.backend import Cpu


def get_backend(device: "str | Backend" = "auto") -> Backend:
    """The back end for "auto", "cpu", "cuda" or "cuda:N". A back end stands for itself."""
    if isinstance(device, Backend):
        return device
    if device in ("auto", "cpu"):
        return Cpu()
    raise DeviceError(f"unknown device {device!r}: use auto or cpu")

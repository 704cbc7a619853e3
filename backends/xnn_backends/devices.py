"""Choosing a device."""

import os
import re
from collections.abc import Iterator
from functools import cache

from xnn_backends.base import Backend, DeviceError
from xnn_backends.cpu.backend import Cpu
from xnn_backends.cuda import diagnosis
from xnn_backends.locks import COMPILING


def get_backend(device: "str | Backend" = "auto") -> Backend:
    """The back end for "auto", "cpu", "cuda" or "cuda:N". A back end is returned as it is.

    "auto" is the first usable GPU, else the CPU. A card is examined only once in a process.
    """
    if isinstance(device, Backend):
        return device
    if device == "cpu":
        return Cpu()
    if device == "auto":
        return next((gpu for _, gpu in survey() if isinstance(gpu, Backend)), None) or Cpu()
    named = re.fullmatch(r"cuda(?::([0-9]{1,4}))?", str(device))
    if not named:
        raise DeviceError(f"unknown device {device!r}: use auto, cpu, cuda or cuda:N")
    with COMPILING:
        gpu = _open(int(named[1] or 0))
    if isinstance(gpu, str):
        raise DeviceError(f"cannot use {device}: {gpu}")
    return gpu


def survey() -> Iterator[tuple[str, Backend | str]]:
    """Each GPU's name, with its back end or else the reason why it cannot be used."""
    with COMPILING:
        cards = _count()
    if isinstance(cards, str):
        yield "cuda", cards
        return
    for index in range(cards):
        with COMPILING:
            gpu = _open(index)
        yield f"cuda:{index}", gpu


@cache
def _count() -> int | str:
    try:
        return diagnosis.count_cards(diagnosis.import_cupy()[0])
    except DeviceError as error:
        return str(error)


@cache
def _open(index: int) -> Backend | str:
    try:
        card = diagnosis.open_card(index)
    except DeviceError as error:
        return str(error)
    from xnn_backends.cuda.backend import Cuda

    return Cuda(card)


def forget_cards() -> None:
    """Examine the cards afresh. A forked process must: its parent's CUDA is of no use to it."""
    _count.cache_clear()
    _open.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_cards)

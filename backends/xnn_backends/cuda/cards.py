"""This machine's cards. Each is examined only once in a process."""

import os
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from xnn_backends.base import Backend, DeviceError
from xnn_backends.cuda import diagnosis
from xnn_backends.limits import Limits
from xnn_backends.locks import COMPILING

if TYPE_CHECKING:
    from xnn_backends.cuda.backend import Cuda


def survey() -> Iterator[tuple[str, Backend | str]]:
    """Each GPU's name, with its back end or else the reason why it cannot be used."""
    cards = card_limits()
    if isinstance(cards, str):
        yield "cuda", cards
        return
    for index in range(len(cards)):
        yield f"cuda:{index}", opened(index)


@cache
def has_driver() -> bool:
    return diagnosis.driver_version() > 0


def card_limits() -> tuple[Limits, ...] | str:
    """Each card's limits, or the reason why there is no card. None is opened."""
    with COMPILING:
        return _limits()


def opened(index: int) -> "Cuda | str":
    """A card's back end, or the reason why it cannot be used."""
    with COMPILING:
        return _open(index)


@cache
def _limits() -> tuple[Limits, ...] | str:
    try:
        cupy, _ = diagnosis.import_cupy()
        cards = range(diagnosis.count_cards(cupy))
        return tuple(Limits.of(cupy.cuda.Device(index).attributes) for index in cards)
    except RuntimeError as error:  # a DeviceError, or CuPy's own
        return str(error)


@cache
def _open(index: int) -> "Cuda | str":
    try:
        card = diagnosis.open_card(index)
    except DeviceError as error:
        return str(error)
    from xnn_backends.cuda.backend import Cuda

    return Cuda(card)


def forget_cards() -> None:
    """Examine the cards afresh. A forked process must: its parent's CUDA is of no use to it."""
    for function in (has_driver, _limits, _open):
        function.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_cards)

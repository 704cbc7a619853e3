"""Choosing a device: by its name, or for each job."""

import re
from collections.abc import Callable
from typing import NamedTuple

from xnn_backends.base import Backend, DeviceError
from xnn_backends.costs import CardCosts, Job, cpu_seconds
from xnn_backends.cpu.backend import Cpu
from xnn_backends.cuda import cards
from xnn_backends.limits import Limits

MARGIN = 1.5  # by which a card must be estimated to win, since estimates err
BEST_CARD = Limits(192, 16, 2**18, cooperative=True, double_ratio=2)  # better than any real one
COSTS = CardCosts()
LEAST_FREE_BYTES = 2**29  # on a card, for the weights and a part of the data


def get_backend(device: "str | Backend" = "auto") -> Backend:
    """The back end for "auto", "cpu", "cuda" or "cuda:N". A back end is returned as it is.

    "cupy" and "cupy:N" are the same cards without generated kernels.
    """
    if isinstance(device, Backend):
        return device
    if device == "cpu":
        return Cpu()
    if device == "auto":
        return Auto()
    named = re.fullmatch(r"(cuda|cupy)(?::([0-9]{1,4}))?", str(device))
    if not named:
        raise DeviceError(f"unknown device {device!r}: use auto, cpu, cuda, cuda:N, cupy or cupy:N")
    gpu = cards.opened(int(named[2] or 0))
    if isinstance(gpu, str):
        raise DeviceError(f"cannot use {device}: {gpu}")
    return gpu if named[1] == "cuda" else gpu.without_kernels


class Choice(NamedTuple):
    backend: Backend
    reason: str


class Auto(Cpu):
    """The CPU, except for the jobs that `for_job` gives to a card.

    Its name, description and reason are those of the largest job so far, a card's before any other.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reason = "" if cards.has_driver() else "no NVIDIA driver was found"
        self._chosen: Backend | None = None
        self._rank = False, 0.0

    @property
    def description(self) -> str:
        return self._chosen.description if self._chosen else super().description

    def for_job(self, describe: Callable[[], Job]) -> Backend:
        if not cards.has_driver():
            return Cpu()
        job = describe()
        return self._note(choose(job), cpu_seconds(job))

    def for_card(self, index: Callable[[], int]) -> Backend:
        return self._note(Choice(get_backend(f"cuda:{index()}"), "the data was on it"), 0.0)

    def _note(self, choice: Choice, seconds: float) -> Backend:
        rank = choice.backend.name != "cpu", seconds
        if rank >= self._rank:
            self._rank, (self._chosen, self.reason) = rank, choice
            self.name = choice.backend.name
        return choice.backend


def choose(job: Job) -> Choice:
    """The quickest device. CuPy is imported, and a card opened, only for a job that may gain."""
    on_cpu = cpu_seconds(job)
    if on_cpu < MARGIN * COSTS.seconds(job, BEST_CARD):
        return Choice(Cpu(), "the job, or each of its steps, is too small to gain from a GPU")
    found = cards.card_limits()
    if isinstance(found, str):
        return Choice(Cpu(), "no GPU can be used: `xnn devices` says why")
    reason = ""
    for on_card, index in sorted((COSTS.seconds(job, one), n) for n, one in enumerate(found)):
        times = f"an estimated {on_card:,.0f} s on cuda:{index} against {on_cpu:,.0f} s on the CPU"
        if on_cpu < MARGIN * on_card:
            return Choice(Cpu(), reason or f"no sure gain from {times}")
        if isinstance(gpu := cards.opened(index), str):
            reason = f"cuda:{index} cannot be used: `xnn devices` says why"
        elif gpu.card.free_bytes() < LEAST_FREE_BYTES:
            reason = f"the memory of cuda:{index} is nearly full"
        else:
            return Choice(gpu, times)
    return Choice(Cpu(), reason)

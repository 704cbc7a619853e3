"""Which of xnn's optimisations a run used, read from the run itself."""

from dataclasses import dataclass
from typing import Any

from xnn.training.blocks import BlockLoop
from xnn.training.run import Run
from xnn.training.stochastic import Training
from xnn_backends.compiled import CompiledLoop


@dataclass(frozen=True)
class Compilation:
    lanes: int  # the numbers in a vector
    skips_zeros: bool


@dataclass(frozen=True)
class Optimisations:
    compilation: Compilation | None  # None for the plain loop
    span: int | None  # the inputs of the first layer, if it trained in the examples' span
    block: int | None  # the one-example steps that were taken together
    on_gpu: bool


def optimisations_of(run: Run) -> Optimisations:
    """The optimisations that a run used. Ask once it has finished: a GPU may fall back midway."""
    loop: Any = run.loop
    span = run.span.x.shape[1] if isinstance(run, Training) and run.span else None
    block = None
    if isinstance(loop, BlockLoop):
        loop, block = loop.inner, loop.inner.batch
    loop = getattr(loop, "inner", loop)  # a GPU's queue wraps its loop
    compilation = _compilation(loop) if isinstance(loop, CompiledLoop) else None
    return Optimisations(compilation, span, block, run.backend.name != "cpu")


def _compilation(loop: CompiledLoop) -> Compilation:
    skips_zeros = any(kernel.nonzeros is not None for kernel in loop.sequence.kernels())
    return Compilation(loop.sequence.target.lanes, skips_zeros)

"""Keeping 8-bit images as bytes for a lone unit, which mostly waits for its examples to arrive.

The step sees the very same floats. Wider layers gain more by skipping the zeros.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.maths import Array, Namespace
from xnn.maths.step import Examples, State, Step
from xnn.training.recipe import Recipe
from xnn.training.run import LoopOptions
from xnn_backends import Backend, Plain
from xnn_backends.cpu.backend import Cpu

LEAST_BYTES = 2**23  # smaller data stays in the cache
LEAST_PASSES = 5  # over the data, to repay the one that makes the bytes
SAMPLE_ROWS = 16

# 1 / 255 in two parts. The first is so short that its product with any byte is exact.
RECIPROCAL_HIGH = 257 / 2**16
RECIPROCAL_LOW = 1 / 255 - RECIPROCAL_HIGH


def is_worthwhile(
    recipe: Recipe, options: LoopOptions, x: Array, units: int, backend: Backend
) -> bool:
    if not (isinstance(backend, Cpu) and isinstance(x, np.ndarray)) or options.kept:
        return False
    is_lone = not recipe.hidden and units == recipe.batch_size == 1 and recipe.solver != "lbfgs"
    passes = recipe.epochs * (1 if options.rows is None else len(options.rows) / len(x))
    is_large = x.nbytes >= LEAST_BYTES and len(x) > x.shape[1]
    is_long = options.one_of_many or passes >= LEAST_PASSES
    return is_lone and is_large and is_long and x.dtype == np.float32


def as_bytes(x: np.ndarray, backend: Backend) -> np.ndarray:
    """255 x as bytes if that loses nothing, else `x` itself."""
    if Plain().map(_encode, None, x[:SAMPLE_ROWS])[1].any():
        return x
    levels, lost = backend.map(_encode, None, x)
    return x if lost.any() else levels


def _encode(xp: Namespace, _: None, x: Array) -> tuple[Array, Array]:
    levels = xp.astype(x * 255 + 0.5, xp.uint8)
    return levels, xp.max(xp.astype(_decode(xp, levels) != x, x.dtype), axis=1, keepdims=True)


def _decode(xp: Namespace, levels: Array) -> Array:
    """levels / 255 to the last bit, without a slow division. Multiplying by 1 / 255 is inexact."""
    floats = xp.astype(levels, xp.float32)
    return floats * RECIPROCAL_HIGH + floats * RECIPROCAL_LOW


@dataclass(frozen=True)
class FromBytes:
    """`step`, for examples from `as_bytes`."""

    step: Step

    def __call__(self, xp: Namespace, state: State, batch: Examples, *others: Any) -> Any:
        return self.step(xp, state, batch._replace(x=_decode(xp, batch.x)), *others)

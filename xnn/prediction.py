"""From a model's inputs to its outputs, as a pure function and its arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xnn.maths import Array, Namespace
from xnn.maths.network import Layer, Network
from xnn.preprocessing import Arrays, Chain
from xnn_backends import Backend

SPARSE_DENSITY = 0.03  # an estimate of where filling out the rows overtakes SciPy's product


class Parameters(NamedTuple):
    """The arrays of a `Prediction`."""

    before: tuple[Arrays, ...]
    layers: tuple[Layer, ...]
    after: tuple[Arrays, ...]


@dataclass(frozen=True)
class Prediction:
    """The row function from a model's inputs to its outputs."""

    before: Chain
    network: Network
    after: Chain

    def outputs(self, xp: Namespace, fixed: Parameters, x: Array) -> Array:
        features = self.before(xp, fixed.before, x)
        return self.after(xp, fixed.after, self.network.outputs(xp, fixed.layers, features))

    def __call__(self, xp: Namespace, fixed: Parameters, x: Array) -> tuple[Array, Array]:
        """The outputs, and a column that is NaN where inputs or outputs are not finite, else 0."""
        outputs = self.outputs(xp, fixed, x)
        if self.before.imputes:
            x = xp.where(xp.isnan(x), 0.0, x)
        of_x, of_outputs = (xp.sum(part * 0.0, axis=1, keepdims=True) for part in (x, outputs))
        return outputs, of_x + of_outputs


def run(
    backend: Backend, prediction: Prediction, fixed: Parameters, x: Array
) -> tuple[Array, Array]:
    """`backend.map`. On the CPU, SciPy takes the first product of a matrix with few entries."""
    is_thin = hasattr(x, "tocsr") and x.nnz < SPARSE_DENSITY * x.shape[0] * x.shape[1]
    if not is_thin or fixed.before or backend.xp is not np:
        return backend.map(prediction, fixed, x)
    x = x.tocsr()
    with np.errstate(all="ignore"):
        outputs = prediction.outputs(np, fixed, x)
        of_x = 0.0 if np.isfinite(x.data).all() else (x * 0.0) @ np.ones((x.shape[1], 1))
        return outputs, of_x + np.sum(outputs * 0.0, axis=1, keepdims=True)


def mean(arrays: Sequence[Array]) -> Array:
    first, *rest = arrays
    return sum(rest, first) / len(arrays) if rest else first

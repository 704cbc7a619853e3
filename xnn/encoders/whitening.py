"""Whitened principal components beside a table's scaled numbers, during training only.

Where columns are nearly alike, a network is slow to learn from their small differences, and weight
decay works against it. The components give each such difference a usual size. They are linear in
the scaled numbers, so afterwards their weights are added to those numbers' own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xnn.encoders.categorical import AppendsMeans
from xnn.encoders.first_layer import scaled_first_layer, with_first_layer
from xnn.encoders.inputs import RAMP_ARRAYS
from xnn.encoders.numeric import Ramp, Ramps, ramps_stage
from xnn.maths import Array, Namespace
from xnn.maths.network import Layer, Parameters
from xnn.preprocessing import Arrays, Stage
from xnn_backends.blas import one_blas_thread

MOST_COMPONENTS, MOST_COLUMNS, MOST_ROWS = 32, 256, 4000
DEVIATION = 0.5  # of each component
RIDGE = 1e-4  # added to each variance, as a share of their mean, so that rounding is not blown up
NO_LIMIT = 1e6  # a component is not clipped, since it must stay linear


@dataclass(frozen=True)
class Whitening(AppendsMeans):
    """Appends (ramps − mean) @ directions. The ramps are at some `inputs` of the next stage too."""

    inputs: tuple[int, ...]

    def means(self, xp: Namespace, arrays: Arrays, x: Array) -> list[Array]:
        *ramps, mean, directions = arrays
        return [(Ramps()(xp, tuple(ramps), x) - mean) @ directions]


def with_whitening(stages: Sequence[Stage], x: np.ndarray, first: int) -> tuple[Stage, ...]:
    """A table's `stages`, with the components of its scaled numbers in the rows `x` added.

    They become the columns from `first` on, and the last of the ramps.
    """
    transform, arrays = stages[-1]
    ramps = Ramp._make(arrays[:RAMP_ARRAYS])
    inputs = np.flatnonzero((ramps.source < x.shape[1]) & (ramps.ceiling > 1) & (ramps.floor < -1))
    if not 2 <= len(inputs) <= MOST_COLUMNS:
        return tuple(stages)
    numbers = tuple(array[inputs] for array in arrays[:RAMP_ARRAYS])
    scaled = Ramps()(np, numbers, x).astype(np.float64)
    with one_blas_thread():
        variances, axes = np.linalg.eigh(np.cov(scaled.T, bias=True))
    directions = DEVIATION * axes / np.sqrt(abs(variances) + RIDGE * variances.mean() + 1e-12)
    directions = directions[:, ::-1][:, :MOST_COMPONENTS].astype(np.float32)
    mean, places = scaled.mean(axis=0, dtype=np.float32), range(directions.shape[1])
    added = ramps_stage([Ramp(first + n, 0.0, 1.0, -NO_LIMIT, NO_LIMIT) for n in places]).arrays
    last = (*map(np.append, arrays, added), *arrays[RAMP_ARRAYS:])
    whitening = Stage(Whitening(tuple(inputs.tolist())), (*numbers, mean, directions))
    return *stages[:-1], whitening, Stage(transform, last)


def without_whitening(
    stages: tuple[Stage, ...], parameters: Parameters
) -> tuple[tuple[Stage, ...], Parameters]:
    """The stages and parameters of a network that gives the same answers without the components."""
    if len(stages) < 2 or not isinstance(whitening := stages[-2].transform, Whitening):
        return stages, parameters
    (*_, mean, directions), (transform, arrays) = stages[-2].arrays, stages[-1]
    components = np.arange(len(arrays[0]))[-directions.shape[1] :]
    weights, biases = scaled_first_layer(parameters)
    added = directions @ weights[components]
    weights[list(whitening.inputs)] += added
    first = Layer(np.delete(weights, components, axis=0), biases - mean @ added)
    last = (*(array[: components[0]] for array in arrays[:RAMP_ARRAYS]), *arrays[RAMP_ARRAYS:])
    return (*stages[:-2], Stage(transform, last)), with_first_layer(parameters, first)

"""A matrix after an encoder: computed whole, or a part at a time if that would be too large."""

from collections.abc import Sequence

import numpy as np

from xnn.encoders import Encoder
from xnn.encoders.categorical import TargetEncoding
from xnn.maths import Array
from xnn.preprocessing import Stage, chain, untraced_first
from xnn_backends import Backend
from xnn_backends.base import Streamed


class Encoded(Streamed):
    """The rows of `x` after an encoder, computed as they are asked for.

    With `for_training`, `x` is the matrix that the encoder was fitted on, and its training rows get
    their cross-fitted target means.
    """

    def __init__(self, encoder: Encoder, x: Array, backend: Backend, for_training: bool) -> None:
        untraced, traced = untraced_first(encoder.stages)
        self.function, self.arrays = chain(traced)
        self.x, self.backend, self.dtype = x, backend, x.dtype
        self.shape = x.shape[0], width_after(encoder.stages, x)
        self.means = None  # kept apart, so that no fold needs a copy of all `x`
        for transform, arrays in untraced:
            assert isinstance(transform, TargetEncoding)
            self.means = np.hstack(transform.means(np, arrays, x))
        if for_training and self.means is not None and encoder.rows is not None:
            self.means[encoder.rows] = encoder.cross_fitted

    def __getitem__(self, rows: slice | np.ndarray) -> Array:
        return self.backend.map(self.function, self.arrays, self.inputs(rows), calls=self.shape[0])

    def inputs(self, rows: slice | np.ndarray) -> Array:
        """Some rows as the traced stages take them."""
        return self.x[rows] if self.means is None else np.hstack([self.x[rows], self.means[rows]])

    def whole(self) -> Array:
        x = self.x if self.means is None else self.inputs(slice(None))
        return self.backend.map(self.function, self.arrays, x)


def width_after(stages: Sequence[Stage], x: Array) -> int:
    function, arrays = chain(stages)
    return function(np, arrays, np.zeros((0, x.shape[1]), x.dtype)).shape[1]

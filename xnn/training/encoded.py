"""A matrix after an encoder: computed whole, or a part at a time if that would be too large."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xnn.encoders import Encoder
from xnn.encoders.bags import with_lookups
from xnn.encoders.inputs import SparseTable, sparse_form
from xnn.maths import Array
from xnn.preprocessing import Stage, chain, untraced_first
from xnn_backends import Backend
from xnn_backends.base import Streamed
from xnn_backends.tree import Tree, leaves, map_leaves, rebuild

MOST_WHOLE_BYTES = 2**26  # a table's larger encoding is computed anew in each epoch

Rows = slice | np.ndarray


class Encoded:
    """The rows of `x` after an encoder, as a dense matrix or as `SparseInputs` with a `layout`.

    They are sparse if a first layer of so many `units` gains by it. With `for_training`, `x` is the
    matrix that the encoder was fitted on, and its training rows get their cross-fitted means.
    """

    def __init__(
        self, encoder: Encoder, x: Array, backend: Backend, units: int, for_training: bool = False
    ) -> None:
        untraced, traced = untraced_first(encoder.stages)
        self.x, self.backend, self.layout, self.bags = x, backend, None, encoder.bags
        self._stages: tuple[Any, Any] = chain(traced)  # a row function and its fixed arrays
        if units and backend.xp is np and (sparse := sparse_form(traced, units)):
            self.layout, arrays = sparse
            self._stages = SparseTable(), arrays
        self.means = None  # of target encodings; kept apart, so that no fold must copy all `x`
        if untraced:
            stages: Any = untraced
            self.means = np.hstack([m for one, own in stages for m in one.means(np, own, x)])
            if for_training and encoder.cross_fitted is not None:
                self.means[encoder.rows, : encoder.cross_fitted.shape[1]] = encoder.cross_fitted
        self._whole: Tree = None

    def __getitem__(self, rows: Rows) -> Tree:
        x = self._inputs(rows)
        return self._with_bags(self.backend.map(*self._stages, x, self.x.shape[0]), x)

    @property
    def is_whole(self) -> bool:
        return self._whole is not None

    def whole(self) -> Tree:
        if self._whole is None:
            x = self.x if self.means is None else self._inputs(slice(None))
            inputs = self.backend.map(*self._stages, x)
            self._whole = self._with_bags(inputs, x)
        return self._whole

    def whole_or_streamed(self) -> Tree:
        """All the rows; but if those would be too large, matrices that compute them on demand."""
        if self.is_whole:
            return self._whole
        width = self.x.shape[1] + (0 if self.means is None else self.means.shape[1])
        (function, arrays), row = self._stages, np.zeros((1, width), self.x.dtype)
        like = self._with_bags(function(np, arrays, row), row)
        if self.x.shape[0] * sum(leaf.nbytes for leaf in leaves(like)) <= MOST_WHOLE_BYTES:
            return self.whole()
        return on_demand(self.__getitem__, self.x.shape[0], like)

    def _with_bags(self, inputs: Tree, x: Array) -> Tree:
        if self.bags is None:
            return inputs
        lookups = self.bags.transform(np, self.bags.arrays, x)
        return with_lookups(inputs, map_leaves(self.backend.put, lookups))

    def _inputs(self, rows: Rows) -> Array:
        """Some rows as the traced stages take them."""
        if self.means is None:
            return self.x[rows]
        if isinstance(rows, slice):
            return np.hstack([self.x[rows], self.means[rows]])
        return np.hstack([self.x.take(rows, axis=0), self.means.take(rows, axis=0)])


def on_demand(compute: Callable[[Rows], Tree], count: int, like: Tree) -> Tree:
    """Matrices of `count` rows, with the structure, widths and types of those in `like`.

    `compute` gives some rows of them all. Its latest result is kept, since a loop asks each matrix
    in turn for the same rows.
    """
    latest: list[Any] = [None, None]

    def together(rows: Rows) -> list[Array]:
        asked, results = latest
        if rows is not asked:
            latest[:] = rows, (results := leaves(compute(rows)))
        return results

    return rebuild(like, (_Matrix(together, n, count, one) for n, one in enumerate(leaves(like))))


class _Matrix(Streamed):
    def __init__(
        self, together: Callable[[Rows], list[Array]], place: int, count: int, like: Array
    ) -> None:
        self._together, self._place = together, place
        self.shape, self.dtype = (count, like.shape[1]), like.dtype

    def __getitem__(self, rows: Rows) -> Array:
        return self._together(rows)[self._place]


def width_after(stages: Sequence[Stage], x: Array) -> int:
    function, arrays = chain(stages)
    return function(np, arrays, np.zeros((0, x.shape[1]), x.dtype)).shape[1]

"""Several matrices whose rows are computed together, and only when they are asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xnn.maths import Array
from xnn_backends.base import Streamed
from xnn_backends.tree import Tree, leaves, rebuild

Rows = slice | np.ndarray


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

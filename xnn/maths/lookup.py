"""A first layer that looks rows of its weights up, where the dense form multiplies by every row.

A category is one row of W, a cell of a grid four, and a text a few dozen. The bins of a numeric
column are full up to the value's own bin k, which is filled to a fraction f. So with T the running
sum of W down the column's bins, their share of z is (1 − f)·T[k − 1] + f·T[k]: two rows of T.
Where the bins are 0 at the column's median, the sums go outward from there, both up and down.

W is that of the dense form, and so are z and the gradient, but for rounding.
"""

from dataclasses import dataclass
from typing import NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.rows import Lookups, Runs, gather_rows, running_sums, scatter_rows


class SparseInputs(NamedTuple):
    """Examples as dense `values` and `lookups` of the first layer's rows. One may be None.

    `embedded` looks up the rows of the network's `Embedding`, if it has one.
    """

    values: Array | None
    lookups: Lookups | None = None
    embedded: Lookups | None = None


class Lookup(NamedTuple):
    row: int
    weight: float


@dataclass(frozen=True)
class InputLayout:
    """How `SparseInputs` stand for the inputs x of the dense form.

    `dense` gives the input that each column of the values is. `runs` are the ranges of inputs that
    are summed: a lookup of one counts for those before it in its run too. `origin` is subtracted
    from every example's own lookups, for the bins that are 0 partway across.
    """

    dense: tuple[int, ...] = ()
    runs: Runs = ()
    origin: tuple[Lookup, ...] = ()

    def summed(
        self, xp: Namespace, weights: Array, biases: Array, scale: Array | None = None
    ) -> tuple[Array, Array]:
        """T, the running sums of scale·W, and the biases less the origin's share of z."""
        self._check(weights.shape[0])
        table = running_sums(xp, weights if scale is None else weights * scale[:, None], self.runs)
        if self.origin:
            biases = biases - xp.sum(gather_rows(xp, self._origin(xp, table), table), axis=0)
        return table, biases

    def product(self, xp: Namespace, x: SparseInputs, table: Array, biases: Array) -> Array:
        """z = x (scale·W) + b, from the results of `summed`."""
        z = biases
        if x.values is not None:
            z = z + x.values @ gather_rows(xp, self._dense(xp, table), table)
        if x.lookups is not None:
            z = z + gather_rows(xp, x.lookups, table)
        return z

    def gradient(self, xp: Namespace, x: SparseInputs, delta: Array, inputs: int) -> Array:
        """xᵀ delta, the gradient of scale·W: add up that of T, and sum it from the other end."""
        parts = []
        if x.values is not None:
            parts.append((self._dense(xp, delta), x.values.mT @ delta))
        if x.lookups is not None:
            parts.append((x.lookups, delta))
        if self.origin:
            parts.append((self._origin(xp, delta), -xp.sum(delta, axis=0, keepdims=True)))
        backwards = tuple((last, first) for first, last in self.runs)
        return running_sums(xp, scatter_rows(xp, inputs, parts), backwards)

    def _dense(self, xp: Namespace, like: Array) -> Lookups:
        """One row of lookups for each column of the values, which picks that column's input."""
        indices = xp.asarray(self.dense, dtype=xp.int32, device=like.device)[:, None]
        return Lookups(indices, xp.ones_like(indices, dtype=like.dtype))

    def _origin(self, xp: Namespace, like: Array) -> Lookups:
        indices, weights = zip(*self.origin, strict=True)
        return Lookups(
            xp.asarray(indices, dtype=xp.int32, device=like.device)[None, :],
            xp.asarray(weights, dtype=like.dtype, device=like.device)[None, :],
        )

    def _check(self, inputs: int) -> None:
        summed = [i for run in self.runs for i in range(min(run), max(run) + 1)]
        named = [*summed, *self.dense, *(index for index, _ in self.origin)]
        if len(set(summed)) < len(summed) or not all(0 <= index < inputs for index in named):
            raise IndexError(f"the layout does not fit a first layer of {inputs} inputs")

"""A large table of learnt rows, for many categories or hashed text. A step visits only a few."""

from typing import NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.rows import Lookups, distinct_rows, gather_rows, scatter_rows


class RowGradient(NamedTuple):
    """A table's gradient: `values` in the `rows` that `distinct_rows` gave, and 0 elsewhere."""

    rows: Array
    values: Array


class Embedding(NamedTuple):
    """Adds (lookups @ table) @ projection to the first layer's z; or these arrays' gradients.

    Without a projection the table has a column for each of the layer's units.
    """

    table: Array | None  # None only in an optimizer's moving average
    projection: Array | None = None

    def forward(self, xp: Namespace, lookups: Lookups | None) -> Array:
        rows = gather_rows(xp, _required(lookups), self.table)
        return rows if self.projection is None else rows @ self.projection

    def backward(self, xp: Namespace, lookups: Lookups | None, delta: Array) -> "Embedding":
        """The table's gradient is a `RowGradient` of the rows that have a weight in `lookups`."""
        assert self.table is not None
        indices, weights = lookups = _required(lookups)
        of_projection = None
        if self.projection is not None:
            of_projection = gather_rows(xp, lookups, self.table).mT @ delta
            delta = delta @ self.projection.mT
        rows, places = distinct_rows(xp, xp.where(weights != 0, indices, -1), self.table.shape[0])
        values = scatter_rows(xp, rows.shape[0], [(Lookups(places, weights), delta)])
        return Embedding(RowGradient(rows, values), of_projection)


def _required(lookups: Lookups | None) -> Lookups:
    """The `embedded` lookups of some examples, which must be there."""
    if lookups is None:
        raise ValueError("a network with an embedding needs SparseInputs with `embedded` lookups")
    return lookups

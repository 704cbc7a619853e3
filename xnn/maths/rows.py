"""Operations on whole rows of a matrix that the Array API lacks.

Each is written here in the standard's own functions. A compiler's namespace has a function of the
same name, which is used instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xnn.maths import Array, Namespace

# Ranges of rows that do not overlap, each as its first and last row. It may go down or up.
Runs = tuple[tuple[int, int], ...]
# More lookups a row than `MANY` are gathered in one go, if that makes no more entries than `SMALL`.
MANY, SMALL = 16, 2**20


class Lookups(NamedTuple):
    """A sparse matrix: its row i holds weights[i, j] in the column indices[i, j], for each j.

    The indices are int32. Repeated ones add up, and a weight of 0 pads a short row.
    """

    indices: Array
    weights: Array

    def only_where(self, xp: Namespace, keep: Array) -> "Lookups":
        """These lookups, with a weight of 0 wherever `keep` is False."""
        return self._replace(weights=xp.where(keep, self.weights, 0.0))


def gather_rows(xp: Namespace, lookups: Lookups, table: Array) -> Array:
    """The product `lookups` @ `table`: row i is Σ_j weights[i, j]·table[indices[i, j]]."""
    if hasattr(xp, "gather_rows"):
        return xp.gather_rows(table, *lookups)
    _check(xp, lookups, table.shape[0])
    indices, weights = lookups
    if indices.shape[0] * indices.shape[1] * table.shape[1] <= SMALL and indices.shape[1] > MANY:
        rows = xp.take(table, xp.reshape(indices, (-1,)), axis=0)
        return xp.sum(
            weights[..., None] * xp.reshape(rows, (*indices.shape, table.shape[1])), axis=1
        )
    return sum(
        weights[:, j : j + 1] * xp.take(table, indices[:, j], axis=0)
        for j in range(indices.shape[1])
    )


def take_rows(xp: Namespace, table: Array, rows: Array) -> Array:
    """The rows of `table` that the int32 column `rows` names."""
    return gather_rows(xp, Lookups(rows, xp.ones_like(rows, dtype=table.dtype)), table)


def scatter_rows(xp: Namespace, count: int, parts: Sequence[tuple[Lookups, Array]]) -> Array:
    """The transpose of `gather_rows`: Σ lookupsᵀ @ values over `parts`, which has `count` rows."""
    if hasattr(xp, "scatter_rows"):
        return xp.scatter_rows(count, [(*lookups, values) for lookups, values in parts])
    return sum(_scatter(xp, count, *part) for part in parts)


def _scatter(xp: Namespace, count: int, lookups: Lookups, values: Array) -> Array:
    """Sort the terms by their row, and sum those of each."""
    _check(xp, lookups, count)
    indices, weights = (xp.reshape(matrix, (-1,)) for matrix in lookups)
    order = xp.argsort(indices)
    terms = xp.take(values, order // lookups.indices.shape[1], axis=0)
    rows = xp.arange(count + 1, dtype=indices.dtype, device=indices.device)
    ends = xp.searchsorted(xp.take(indices, order), rows)
    return _sums_between(xp, terms * xp.take(weights, order)[:, None], ends[:-1], ends[1:])


def running_sums(xp: Namespace, x: Array, runs: Runs) -> Array:
    """Cumulative sums over the rows of each run. Rows outside the runs stay as they are.

    The transpose is the same with each run reversed.
    """
    if not runs:
        return x
    if hasattr(xp, "running_sums"):
        return xp.running_sums(x, runs)
    starts, stops = list(range(x.shape[0])), list(range(1, x.shape[0] + 1))
    for first, last in runs:
        for row in range(min(first, last), max(first, last) + 1):
            starts[row], stops[row] = min(first, row), max(first, row) + 1
    return _sums_between(xp, x, *(xp.asarray(ends, device=x.device) for ends in (starts, stops)))


def _sums_between(xp: Namespace, x: Array, starts: Array, stops: Array) -> Array:
    """The sum of each x[start:stop], as the difference of two cumulative sums in float64."""
    sums = xp.cumulative_sum(xp.astype(x, xp.float64), axis=0, include_initial=True)
    return xp.astype(xp.take(sums, stops, axis=0) - xp.take(sums, starts, axis=0), x.dtype)


def distinct_rows(xp: Namespace, indices: Array, count: int) -> tuple[Array, Array]:
    """A column of the different `indices`, which lie in range(-1, count), and each one's place.

    The column is in no set order, and may be padded with -1.
    """
    if hasattr(xp, "distinct_rows"):
        return xp.distinct_rows(indices, count)
    rows = xp.sort(xp.unique_values(indices))
    return rows[:, None], xp.astype(xp.searchsorted(rows, indices), xp.int32)


def put_rows(xp: Namespace, table: Array, rows: Array, values: Array) -> Array:
    """`table` with `values` in the rows from `distinct_rows`. Those for -1 are dropped."""
    if hasattr(xp, "put_rows"):
        return xp.put_rows(table, rows, values)
    order = xp.argsort(rows[:, 0])
    ordered = xp.take(rows[:, 0], order)
    every = xp.arange(table.shape[0], dtype=rows.dtype, device=rows.device)
    nearest = xp.minimum(xp.searchsorted(ordered, every), rows.shape[0] - 1)
    is_named = xp.take(ordered, nearest) == every
    return xp.where(is_named[:, None], xp.take(values, xp.take(order, nearest), axis=0), table)


def _check(xp: Namespace, lookups: Lookups, count: int) -> None:
    indices, weights = lookups
    if indices.shape != weights.shape:
        raise ValueError(f"indices of shape {indices.shape} have weights of shape {weights.shape}")
    if xp.any((indices < 0) | (indices >= count)):
        raise IndexError(f"an index is outside the {count} rows that can be looked up")

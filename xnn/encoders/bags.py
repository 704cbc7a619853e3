"""Text and sparse matrices: each row's terms, as weighted lookups of a network's `Embedding`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from xnn.maths import Array, Namespace
from xnn.maths.lookup import SparseInputs
from xnn.maths.rows import Lookups
from xnn.preprocessing import Arrays, Stage
from xnn_data import InputColumn

SAMPLE_ROWS = 50_000  # the most rows in which terms are counted
PRIOR_ROWS = 5  # a term's mean target is shrunk as if this many more rows were average
LEAST_RELEVANCE, POWER = 0.05, 0.8


@dataclass(frozen=True)
class Bags:
    """Turns bags of terms into lookups. Bag n is the `lengths[n]` columns from `starts[n]` on.

    The stage has an array for each bag, with a weight for each of its terms. The embedding has a
    row for each term, in the same order. If the bags are `valued`, each is followed by its terms'
    values, which multiply the weights. Otherwise a row's weights are scaled to a length of 1.
    """

    starts: tuple[int, ...]
    lengths: tuple[int, ...]
    valued: bool = False

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Lookups:
        parts, first = [], 0
        for start, length, table in zip(self.starts, self.lengths, arrays, strict=True):
            terms = x[:, start : start + length]
            is_term = (terms >= 0) & (terms < table.shape[0])
            rows = xp.astype(xp.where(is_term, terms, 0.0), xp.int32)
            weights = xp.reshape(xp.take(xp.asarray(table), xp.reshape(rows, (-1,))), rows.shape)
            if self.valued:
                values = x[:, start + length : start + 2 * length]
                weights = xp.where(is_term, weights * values, 0.0)
            else:
                weights = xp.where(is_term, weights, 0.0)
                norms = xp.sqrt(xp.sum(weights * weights, axis=1, keepdims=True))
                weights = weights / xp.maximum(norms, 1e-9)
            parts.append((rows + first, weights))
            first += table.shape[0]
        return Lookups(*(xp.concat(own, axis=1) for own in zip(*parts, strict=True)))


def with_lookups(x: Array, embedded: Lookups | None) -> Array:
    """A network's inputs `x`, dense or sparse, with any lookups of its embedding."""
    if embedded is None:
        return x
    return (x if isinstance(x, SparseInputs) else SparseInputs(x))._replace(embedded=embedded)


def bag_places(columns: Sequence[InputColumn]) -> list[int]:
    """The places of the columns that hold terms, their values or a text's embedding."""
    return [
        place for place, one in enumerate(columns) if one.kind in ("term", "value", "embedding")
    ]


def fit_bags(
    x: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    columns: Sequence[InputColumn],
    without: Collection[int] = (),
) -> Stage | None:
    """The stage for the bags among the `columns`, leaving out the places `without`; or None.

    A term weighs more the rarer it is in these `rows`, and the further the mean of their
    standardised `targets` lies from 0 where it occurs.
    """
    bags: dict[str, list[int]] = {}
    for place, column in enumerate(columns):
        if column.kind == "term" and place not in without:
            bags.setdefault(column.source, []).append(place)
    if not bags:
        return None
    from scipy.sparse import csr_array

    stride, valued = -(-len(rows) // SAMPLE_ROWS), any(one.kind == "value" for one in columns)
    rows, targets, tables = rows[::stride], np.nan_to_num(targets[::stride]), []
    for places in bags.values():
        start, stop = places[0], places[-1] + 1
        terms = x[rows, start:stop]
        is_term = terms >= 0
        ends = np.append(0, np.cumsum(is_term.sum(axis=1)))
        values = x[rows, stop : stop + len(places)][is_term] if valued else np.ones(ends[-1], "f4")
        shape = len(rows), columns[start].size
        matrix = csr_array((values, terms[is_term].astype(np.int32), ends), shape)
        tables.append(_term_weights(matrix, targets, valued).astype(np.float32))
    starts, lengths = zip(*((own[0], len(own)) for own in bags.values()), strict=True)
    return Stage(Bags(starts, lengths, valued), tuple(tables))


def _term_weights(matrix: Array, targets: np.ndarray, valued: bool) -> np.ndarray:
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    scales = np.ones(len(counts))
    if valued:  # so that a column's unit does not matter
        squares = np.bincount(matrix.indices, matrix.data.astype(float) ** 2, len(counts))
        scales = np.sqrt(counts / np.where(squares > 0, squares, 1))
    means = (matrix.T @ targets) * (scales / (counts + PRIOR_ROWS))[:, None]
    relevance = np.sqrt(np.mean(means**2, axis=1))
    weights = (
        (counts > 0)
        * np.log(1 + len(targets) / (counts + 1))
        * (relevance + LEAST_RELEVANCE) ** POWER
    )
    if valued:  # a row's length may matter, so only the mean length is 1
        return weights * scales / (np.sqrt(counts @ weights**2 / len(targets)) or 1)
    return weights

"""Each source column's share of a model's answer for a row.

Starting from a typical row, the source columns take the row's own values one after another, and
each is credited with the change that it makes. The mean over some orders estimates its Shapley
value. Every order is also taken backwards, which is exact unless three columns act together.

The model is only asked for answers, so any kind of column or member is covered.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from xnn.arrays import is_sparse
from xnn.maths import Array
from xnn_backends import get_backend
from xnn_data import InputColumn

if TYPE_CHECKING:
    from xnn.model.model import Model

MOST_ORDERS = 8  # each of which is taken both ways
STEPS = 64  # of all orders together, that a table with many columns is held to if it can be
PART_ENTRIES = 2**21


def typical_row(x: np.ndarray, columns: Sequence[InputColumn]) -> np.ndarray:
    """The median of each numeric column of `x`, no index or term, and the mean of any other column.

    So a categorical column holds each of its values by that value's share of the rows.
    """
    kinds, counts = np.array([one.kind for one in columns]), (~np.isnan(x)).sum(axis=0)
    with np.errstate(invalid="ignore"):
        row = np.nansum(x, axis=0, dtype=np.float64) / counts
    numeric = np.flatnonzero(kinds == "amount")
    row[numeric] = np.sort(x[:, numeric], axis=0)[counts[numeric] // 2, np.arange(len(numeric))]
    return np.where(np.isin(kinds, ("index", "term", "value")), np.nan, row).astype(np.float32)


def shares(model: "Model", rows: Array) -> np.ndarray:
    """The (rows, outputs, source columns) shares of the answers for some prepared `rows`."""
    rows, backend = rows.toarray() if is_sparse(rows) else rows, get_backend(model.device)
    typical, count = _starting_row(model, rows), len(model.inputs.sources)
    source_of = np.empty(rows.shape[1], int)
    for source, places in enumerate(model.inputs.sources.values()):
        source_of[places] = source
    random, orders = np.random.default_rng(0), min(max(STEPS // count, 1), MOST_ORDERS)
    turns = np.array([random.permutation(count) for _ in range(orders)])
    turns = np.concatenate([turns, count - 1 - turns])  # when each source column changes
    steps, length = (len(turns), count + 1), max(PART_ENTRIES // rows.shape[1], 1)
    calls = -(-len(rows) * steps[0] * steps[1] // length) * len(model.members)
    shape = len(rows) * steps[0] * steps[1], rows.shape[1]
    device = backend.for_job(lambda: model.job(shape))
    column_turns = turns[:, source_of]

    def answers(some: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        row, order, step = np.unravel_index(numbers, (len(some), *steps))
        mixed = np.where(column_turns[order] < step[:, None], some[row], typical)
        return model.answers(np, mixed, model.run(np, device, mixed, calls)[0])

    def part(some: np.ndarray) -> np.ndarray:
        numbers = np.arange(len(some) * steps[0] * steps[1])
        each = [answers(some, numbers[n : n + length]) for n in range(0, len(numbers) or 1, length)]
        walks = np.concatenate(each, dtype=np.float64).reshape(len(some), *steps, each[0].shape[1])
        changes = np.take_along_axis(np.diff(walks, axis=2), turns[None, :, :, None], axis=2)
        return changes.mean(axis=1).transpose(0, 2, 1)

    units = len(model.members[0].layers[-1].biases)
    size = max(PART_ENTRIES // (steps[0] * steps[1] * units), 1)
    return np.concatenate([part(rows[n : n + size]) for n in range(0, len(rows) or 1, size)])


def _starting_row(model: "Model", rows: np.ndarray) -> np.ndarray:
    """The typical row. A model that has saved none starts from missing values, or else zeros."""
    if model.inputs.typical is not None:
        return model.inputs.typical.astype(rows.dtype)
    return np.full(rows.shape[1], np.nan if model.imputes else 0, rows.dtype)

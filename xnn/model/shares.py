"""Each source column's share of a model's answer for a row.

Starting from a typical row, the source columns take the row's own values one after another, and
each is credited with the change that it makes. The mean over some orders estimates its Shapley
value. Every order is also taken backwards, which is exact unless three columns act together.

The model is only asked for answers, so any kind of column or member is covered.
"""

from collections.abc import Callable, Sequence

import numpy as np

from xnn.arrays import is_sparse
from xnn.maths import Array
from xnn.model.ensemble import Ensemble
from xnn_backends import Backend, get_backend
from xnn_data import InputColumn

MOST_ORDERS = 8  # each of which is taken both ways
STEPS = 64  # the most in all orders together, unless one order alone has more
PART_ENTRIES = 2**21

# Gives the final answers for some mixed rows, from the numbers of their own rows and the members'.
Revise = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def typical_row(x: np.ndarray, columns: Sequence[InputColumn]) -> np.ndarray:
    """The median of each numeric column of `x`, NaN for a code or term, and otherwise the mean.

    So the indicator of each category holds that category's share of the rows.
    """
    kinds, counts = np.array([one.kind for one in columns]), (~np.isnan(x)).sum(axis=0)
    with np.errstate(invalid="ignore"):
        row = np.nansum(x, axis=0, dtype=np.float64) / counts
    numeric = np.flatnonzero(kinds == "amount")
    row[numeric] = np.sort(x[:, numeric], axis=0)[counts[numeric] // 2, np.arange(len(numeric))]
    return np.where(np.isin(kinds, ("index", "term", "value")), np.nan, row).astype(np.float32)


def shares(
    model: Ensemble, rows: Array, device: str | Backend, revise: Revise | None = None
) -> np.ndarray:
    """The (rows, outputs, source columns) shares of the answers for some prepared `rows`."""
    rows = rows.toarray() if is_sparse(rows) else rows
    typical, count = _starting_row(model, rows), len(model.inputs.sources)
    source_of = np.empty(rows.shape[1], int)
    for source, columns in enumerate(model.inputs.sources.values()):
        source_of[columns] = source
    random, orders = np.random.default_rng(0), min(max(STEPS // count, 1), MOST_ORDERS)
    turns = np.array([random.permutation(count) for _ in range(orders)])
    turns = np.concatenate([turns, count - 1 - turns])  # when each source column changes
    order_of, step_of, places = _distinct_steps(turns)
    steps, length = len(step_of), max(PART_ENTRIES // rows.shape[1], 1)
    calls = -(-len(rows) * steps // length) * len(model.members)
    backend = get_backend(device).for_job(lambda: model.job((len(rows) * steps, rows.shape[1])))
    column_turns = turns[:, source_of]

    def answers(some: np.ndarray, first: int, numbers: np.ndarray) -> np.ndarray:
        row, step = np.divmod(numbers, steps)
        mixed = np.where(column_turns[order_of[step]] < step_of[step, None], some[row], typical)
        found = model.answers_on(backend, mixed, calls)
        return revise(mixed, first + row, found) if revise else found

    def part(some: np.ndarray, first: int) -> np.ndarray:
        numbers = np.arange(len(some) * steps)
        starts = range(0, len(numbers) or 1, length)
        each = [answers(some, first, numbers[n : n + length]) for n in starts]
        found = np.concatenate(each, dtype=np.float64).reshape(len(some), steps, each[0].shape[1])
        changes = np.diff(found[:, places], axis=2)
        credited = np.take_along_axis(changes, turns[None, :, :, None], axis=2)
        return credited.mean(axis=1).transpose(0, 2, 1)

    size = max(PART_ENTRIES // (places.size * model.members[0].units), 1)
    return np.concatenate([part(rows[n : n + size], n) for n in range(0, len(rows) or 1, size)])


def forecast_shares(
    model: Ensemble, rows: np.ndarray, series: np.ndarray, device: str | Backend
) -> np.ndarray:
    """The `shares` for rows of these `series`. All that their past adds is credited to the time."""
    forecaster = model.forecaster
    assert forecaster is not None

    def revise(mixed: np.ndarray, numbers: np.ndarray, answers: np.ndarray) -> np.ndarray:
        mixed[:, forecaster.calendar.place] = rows[numbers, forecaster.calendar.place]
        return forecaster.revised(series[numbers], mixed, answers)

    found, typical = shares(model, rows, device, revise), _starting_row(model, rows)[None]
    answers = model.answers_on(get_backend("cpu"), np.vstack([typical, rows]))
    totals = forecaster.revised(series, rows, answers[1:]) - answers[0]
    time = list(model.inputs.sources).index(forecaster.calendar.column)
    found[..., time] += totals - found.sum(axis=2)
    return found


def _distinct_steps(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps to evaluate, since orders often reach the same set of changed columns.

    Gives an order and a step number for each distinct set, and the (orders, columns + 1) place
    of every step among those. A set is known by the sum of a random number for each of its columns.
    """
    marks = np.random.default_rng(0).integers(0, 2**64, turns.shape[1], np.uint64)
    sums = np.insert(np.cumsum(marks[np.argsort(turns)], axis=1), 0, 0, axis=1)
    _, firsts, places = np.unique(sums, return_index=True, return_inverse=True)
    return *np.divmod(firsts, sums.shape[1]), places.reshape(sums.shape)


def _starting_row(model: Ensemble, rows: np.ndarray) -> np.ndarray:
    """The typical row. A model that has saved none starts from missing values, or else zeros."""
    if model.inputs.typical is not None:
        return model.inputs.typical.astype(rows.dtype)
    return np.full(rows.shape[1], np.nan if model.imputes else 0, rows.dtype)

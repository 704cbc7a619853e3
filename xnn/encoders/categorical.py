"""Categories: an indicator for each common value, and target encoding where there are many."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from xnn.encoders.first_layer import scaled_first_layer, with_first_layer
from xnn.encoders.numeric import ColumnSummary, Ramp
from xnn.maths import Array, Namespace
from xnn.maths.bins import searchsorted
from xnn.maths.network import Layer, Parameters
from xnn.preprocessing import Arrays, Stage, has_missing, known_mean, known_weights
from xnn_data import InputColumn

# A numeric column may be target encoded if it has more values, each in this many rows on average.
FEW_VALUES, REPEATS = 32, 20
LEAST_IRREGULARITY = 2.0
MOST_CLASSES = 16  # the commonest classes, whose frequencies are a category's target encoding
LEAST_ENCODED = 5  # the rows that a value needs before a model may store its mean target
PRIOR_RANGE = 1.0, 1e4  # in rows


def as_codes(
    xp: Namespace, x: Array, columns: Sequence[InputColumn], kept: Sequence[InputColumn]
) -> Array:
    """The matrix `x` with each categorical column's indicators replaced by one column of codes.

    `x` has the `columns`, and the result has the `kept` ones. A missing or unknown value is NaN.
    """
    places = {one: place for place, one in enumerate(columns)}
    indicators: dict[str, list[int]] = {}
    for place, one in enumerate(columns):
        if one.kind == "indicator":
            indicators.setdefault(one.source, []).append(place)
    coded = [indicators.get(one.source, []) for one in kept if one not in places]
    if not coded:
        return xp.take(x, xp.asarray([places[one] for one in kept], dtype=xp.int64), axis=1)
    numbers = np.zeros((len(columns), len(coded)))
    for place, own in enumerate(coded):
        numbers[own, place] = np.arange(1, len(own) + 1)
    codes = (
        xp.where(xp.isnan(x) | xp.isinf(x), xp.zeros_like(x), x)
        @ xp.astype(xp.asarray(numbers), x.dtype)
        - 1
    )
    both = xp.concat([x, xp.where(codes < 0, xp.full_like(codes, np.nan), codes)], axis=1)
    later = iter(range(len(columns), len(columns) + len(coded)))
    order = [places[one] if one in places else next(later) for one in kept]
    return xp.take(both, xp.asarray(order, dtype=xp.int64), axis=1)


def fit_indicator(column: ColumnSummary) -> list[Ramp]:
    """A 0-or-1 column as it stands. A missing category is a row of zeros, and needs no flag."""
    if column.lowest < column.highest:
        return [column.indicator()]
    return column.flag() if column.lowest == column.highest else []


class Indicators(NamedTuple):
    """The network's `inputs` for the values of one column, and each value's share of the rows."""

    inputs: np.ndarray
    shares: np.ndarray


def with_average_unknown(parameters: Parameters, columns: Sequence[Indicators]) -> Parameters:
    """The same network, but a row of zeros in one of these `columns` acts as its average value.

    An unknown category arrives as zeros, which training never saw, so its answer could otherwise be
    anything. The mean of the values' weights moves into the biases, which changes no other row.
    """
    if not columns:
        return parameters
    weights, biases = scaled_first_layer(parameters)
    for inputs, shares in columns:
        mean = (shares[:, None] * weights[inputs]).sum(axis=0).astype(weights.dtype)
        weights[inputs], biases = weights[inputs] - mean, biases + mean
    return with_first_layer(parameters, Layer(weights, biases))


class AppendsMeans(ABC):
    """A transform that keeps its inputs, and appends mean targets which it looks up."""

    impute: ClassVar[bool] = True
    traced: ClassVar[bool] = False

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        return xp.concat([x, *self.means(xp, arrays, x)], axis=1)

    @abstractmethod
    def means(self, xp: Namespace, arrays: Arrays, x: Array) -> list[Array]:
        """The appended columns alone."""


@dataclass(frozen=True)
class TargetEncoding(AppendsMeans):
    """Appends, for each of some `columns`, the mean targets of its value.

    Each column has two arrays: the edges between its values, and a table with a row for each value
    and a last row for a missing or unknown one.
    """

    columns: tuple[int, ...]

    def means(self, xp: Namespace, arrays: Arrays, x: Array) -> list[Array]:
        """The appended columns alone: a matrix for each of the `columns`."""
        return [
            xp.take(xp.asarray(table), bin_numbers(xp, edges, x[:, column]), axis=0)
            for column, edges, table in zip(self.columns, arrays[::2], arrays[1::2], strict=True)
        ]

    def sources(self, arrays: Arrays, names: np.ndarray) -> np.ndarray:
        widths = [table.shape[1] for table in arrays[1::2]]
        return np.append(names, np.repeat(names[list(self.columns)], widths))


def side_by_side(encodings: Sequence[Arrays]) -> Arrays:
    """The arrays of one `TargetEncoding` that gives the means of several on the same columns."""
    arrays = []
    for place in range(0, len(encodings[0]), 2):
        edges = np.unique(np.concatenate([one[place] for one in encodings]))
        values = np.append(edges, [np.inf, np.nan])  # one for each row of the table
        tables = [one[place + 1][bin_numbers(np, one[place], values)] for one in encodings]
        arrays += [edges, np.hstack(tables)]
    return tuple(arrays)


def bin_numbers(xp: Namespace, edges: np.ndarray, values: Array) -> Array:
    """Each value's bin between the `edges`. Missing values have the one after the last."""
    is_missing = xp.isnan(values)
    rows = searchsorted(xp, xp.asarray(edges), xp.where(is_missing, xp.zeros_like(values), values))
    return xp.where(is_missing, xp.full_like(rows, len(edges) + 1), rows)


def fit_target_encoding(
    columns: Mapping[int, np.ndarray],
    targets: np.ndarray,
    folds: np.ndarray,
    prior: float | None = None,
    least_rows: Mapping[int, int] = {},
    weight: np.ndarray | None = None,
) -> tuple[Stage, np.ndarray]:
    """The stage for the training rows of some `columns`, and those rows' cross-fitted means.

    `targets` come from `as_columns`. A training row gets the means of the rows in other `folds`,
    or the network would trust them too much. Each mean is shrunk as if `prior` more rows had been
    average; by default, by as many as the spread of the means calls for. A value with fewer than
    its column's `least_rows` gets no mean, which would give its targets away.
    """
    arrays, cross_fitted = [], []
    for place, values in columns.items():
        is_known = ~np.isnan(values)
        keys, places = np.unique_inverse(values[is_known])
        rows = np.full(len(values), len(keys))
        rows[is_known] = places
        least = least_rows.get(place, 0)
        means, outside = cross_fitted_means(rows, len(keys), targets, folds, prior, least, weight)
        arrays += _edges_and_table(keys, means)
        cross_fitted.append(outside)
    return Stage(TargetEncoding(tuple(columns)), tuple(arrays)), np.hstack(cross_fitted)


def cross_fitted_means(
    values: np.ndarray,
    count: int,
    targets: np.ndarray,
    folds: np.ndarray,
    prior: float | None = None,
    least_rows: int = 0,
    weight: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The shrunk mean targets of each of `count` values, and each row's from the other `folds`.

    `values` numbers each row's value. The number `count` itself is for a missing one, whose means
    are 0. Rows count by their `weight`, scaled so that the sum is their effective number (Kish's).
    Each target's means are of the rows that have it.
    """
    if has_missing(targets):
        each = [
            cross_fitted_means(values, count, own[:, None], folds, prior, least_rows, cells)
            for own, cells in zip(
                np.nan_to_num(targets).T, known_weights(targets, weight).T, strict=True
            )
        ]
        return np.hstack([means for means, _ in each]), np.hstack([outside for _, outside in each])
    weight = np.ones(len(values)) if weight is None else weight
    weight = weight * weight.sum() / (np.sum(weight**2) or 1)
    is_known, shape = values < count, (folds.max() + 1, count + 1, -1)
    cells = folds * (count + 1) + values
    counted = weight * is_known
    counts, *sums = (
        np.bincount(cells, own * counted, shape[0] * shape[1]) for own in (1, *targets.T)
    )
    counts, totals = counts.reshape(shape), np.stack(sums, axis=1).reshape(shape)
    rows, total = counts.sum(axis=0), totals.sum(axis=0)
    shrinkage = (
        prior_rows(rows, total, targets[is_known], weight[is_known]) if prior is None else prior
    )
    is_kept = np.bincount(values[weight > 0], minlength=count + 1)[:, None] >= least_rows
    outside = (is_kept * (total - totals) / (rows - counts + shrinkage)).astype(np.float32)
    return is_kept * total / (rows + shrinkage), outside.reshape(-1, targets.shape[1])[cells]


def _edges_and_table(keys: np.ndarray, means: np.ndarray) -> list[np.ndarray]:
    """The edges between the `keys`, and a row of means for each bin that they make.

    An unseen value gets the means of its nearest key. Among whole numbers it gets 0 instead, since
    it may be the code of a category that only the held-out rows have.
    """
    if len(keys) and not (keys % 1).any():
        absent = np.setdiff1d(np.concatenate([keys - 1, keys + 1]), keys)
        order = np.argsort(np.append(keys, absent))
        table = np.vstack([means[:-1], np.zeros((len(absent), means.shape[1]))])[order]
        keys, means = np.append(keys, absent)[order], np.vstack([table, means[-1:]])
    means = means if len(keys) else np.vstack([means, means])
    return [((keys[:-1] + keys[1:]) / 2).astype(np.float32), means.astype(np.float32)]


def prior_rows(
    count: np.ndarray, total: np.ndarray, targets: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """The shrinkage of each target's means: the variance within values over that between them.

    `count` and `total` have a row for each value. On pure noise the means are shrunk to nothing.
    """
    rows, values = weight.sum(), np.count_nonzero(count)
    if values < 2 or rows <= values:
        return np.array(PRIOR_RANGE[1])
    explained = (total**2 / np.where(count > 0, count, 1)).sum(axis=0)
    squares = (weight[:, None] * targets.astype(np.float64) ** 2).sum(axis=0)
    within = (squares - explained) / (rows - values)
    excess = explained - total.sum(axis=0) ** 2 / rows - (values - 1) * within
    between = excess / (rows - (count**2).sum() / rows)
    return (within / np.maximum(between, 1e-12)).clip(*PRIOR_RANGE)


def as_columns(targets: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Standardised targets; for class numbers, a standardised indicator of each common class.

    A missing target stays NaN.
    """
    if targets.dtype.kind == "i":
        targets = targets == np.argsort(-np.bincount(targets[:, 0]), kind="stable")[:MOST_CLASSES]
    targets = targets.astype(np.float32)
    centred = targets - known_mean(targets, weight)
    return centred / np.maximum(np.sqrt(known_mean(centred**2, weight)), 1e-12)


def repeats_like_categories(sorted_values: np.ndarray) -> bool:
    """Whether a numeric column has many values that each recur, as prices on a list do."""
    distinct = 1 + np.count_nonzero(np.diff(sorted_values))
    return bool(FEW_VALUES < distinct < len(sorted_values) / REPEATS)


def is_irregular(ranks: np.ndarray, target: np.ndarray) -> bool:
    """Whether values, given by their `ranks`, differ from their neighbours in mean `target`."""
    ranks, target = ranks[~np.isnan(target)], target[~np.isnan(target)]
    counts, sums = np.bincount(ranks), np.bincount(ranks, target)
    if np.count_nonzero(counts) < 3:
        return False
    means, variances = sums[counts > 0] / counts[counts > 0], 1 / counts[counts > 0]
    bends = means[1:-1] - (means[:-2] + means[2:]) / 2
    by_chance = variances[1:-1] + (variances[:-2] + variances[2:]) / 4
    return bool(np.mean(bends**2 / by_chance) > LEAST_IRREGULARITY)

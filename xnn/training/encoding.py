"""Fitting the encoding of a table's columns on its training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from xnn.arrays import LARGEST_OFFSET
from xnn.maths.scaling import Ramps
from xnn.model import Inputs
from xnn.model.inputs import Lookup
from xnn.preprocessing import Stage
from xnn.training.splits import k_folds
from xnn_backends import Backend
from xnn_backends.base import concatenate
from xnn_data import input_columns

SAMPLE_ROWS, SAMPLE_ENTRIES = 50_000, 2**23  # from which quantiles are taken
PART_ENTRIES = 2**21
SOFT_LIMIT = 3.0  # a scaled value approaches ± this, however wild its cell
LINEAR_LIMIT = 10.0  # in deviations, of a linear model's inputs
BIN_HEIGHT = 0.2
FEW_VALUES, REPEATS = 32, 20  # an amount with more values, repeated so often, may be looked up
LEAST_IRREGULARITY = 2.0
CROSS_FITS = 10
PRIOR_EXAMPLES = 10  # a category's mean target is shrunk as if this many were average
MOST_CLASSES = 16  # whose shares describe a category


class Ramp(NamedTuple):
    """One result of `Ramps`."""

    source: int
    centre: float = 0.0
    slope: float = 0.0
    floor: float = 0.0
    ceiling: float = 0.0
    softness: float = 0.0
    fill: float = 0.0


class ColumnStatistics:
    """What the training `rows` of `x` hold. `kinds` are those of `input_columns`."""

    def __init__(self, x: np.ndarray, rows: np.ndarray, kinds: Sequence[str]) -> None:
        self._kinds = [*kinds, *["lookup"] * (x.shape[1] - len(kinds))]
        self._sample = np.sort(x[_sample(rows, x.shape[1])].T)
        chosen = np.zeros((len(x), 1), bool)
        chosen[rows] = True
        self._lowest = np.fmin.reduce(x, where=chosen, initial=np.inf)
        self._highest = np.fmax.reduce(x, where=chosen, initial=-np.inf)
        self._has_gaps = np.isnan(np.maximum.reduce(x, where=chosen, initial=0))

    def encoder(self, bins: int, linear: bool) -> Stage:
        """The stage that scales each column, flags its gaps, and adds up to `bins` for an amount.

        Amounts are squashed, unless for a `linear` model. A column that never varied gives
        nothing, so that it can have no effect later.
        """
        ramps = [
            ramp for column in range(len(self._kinds)) for ramp in self._ramps(column, bins, linear)
        ]
        source, *others = zip(*ramps or [Ramp(0)], strict=True)
        return Stage(Ramps(), (np.array(source, np.int32), *map(np.array, others)))

    def _ramps(self, column: int, bins: int, linear: bool) -> list[Ramp]:
        kind, lowest, highest = self._kinds[column], self._lowest[column], self._highest[column]
        if kind == "index" or lowest > highest:
            return []
        # An empty category shows as a row of zeros, and needs no flag.
        ramps = [Ramp(column, fill=1.0)] if self._has_gaps[column] and kind == "amount" else []
        if lowest == highest:
            return ramps or [Ramp(column, fill=1.0)] * int(self._has_gaps[column])
        if kind == "lookup":
            return [Ramp(column, 0.0, 1.0, -LINEAR_LIMIT, LINEAR_LIMIT)]
        values = self._sample[column]
        values = values[~np.isnan(values)].astype(np.float64)
        if np.isin(values, (lowest, highest)).all():
            return [Ramp(column, lowest, 1 / (float(highest) - float(lowest)), ceiling=1.0), *ramps]
        median, half_range = float(np.median(values)), (float(highest) - float(lowest)) / 2
        if linear:
            tame = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
            slope = 1 / (tame.std() or half_range)
            ramps.append(Ramp(column, tame.mean(), slope, -LINEAR_LIMIT, LINEAR_LIMIT))
        else:
            slope, far = 1 / (_spread(values) or half_range), 1e3 * SOFT_LIMIT
            ramps.append(Ramp(column, median, slope, -far, far, SOFT_LIMIT**-2))
        for low, high in pairwise(_edges(values, bins)):
            # Each is 0 at the median, and so for a gap.
            centre, slope = min(max(median, low), high), BIN_HEIGHT / (high - low)
            ramps.append(
                Ramp(column, centre, slope, (low - centre) * slope, (high - centre) * slope)
            )
        return ramps


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles in which a value counts by the root of its frequency, so that none takes all."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    ranks = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
    places = np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], bins + 1))
    return np.unique(distinct[places.clip(max=len(distinct) - 1)])


def encode_table(
    inputs: Inputs, matrix: Any, rows: np.ndarray, targets: np.ndarray, seed: int
) -> tuple[Inputs, np.ndarray, ColumnStatistics]:
    """The inputs fitted on `rows`, all of `matrix` prepared by them, and its statistics.

    `targets` are as `Examples` holds them. A column of many categories is described by its mean
    targets, and each training row gets the means of other rows, or the network would trust them
    too much.
    """
    kinds, sizes = ["amount"] * inputs.width, [0] * inputs.width
    if inputs.schema:
        columns = input_columns(inputs.schema)
        kinds, sizes = [one.kind for one in columns], [one.size for one in columns]
    inputs = replace(inputs, origin=_origin(matrix[_sample(rows, inputs.width)], kinds))
    x, described = prepared(inputs, matrix), _described(targets[rows])
    folds, lookups, blocks = k_folds(np.zeros(len(rows)), CROSS_FITS, seed), [], [x]
    for column, keys in _looked_up(x, rows, kinds, sizes, described):
        lookup = Lookup(column, (keys[:-1] + keys[1:]) / 2, np.empty(0))
        index = lookup.places(np, x)
        whole, by_fold = _mean_targets(index[rows], len(keys), described, folds)
        lookups.append(lookup._replace(table=whole))
        blocks.append(whole[index])
        blocks[-1][rows] = by_fold[folds, index[rows]]
    if lookups:
        inputs, x = replace(inputs, lookups=tuple(lookups)), np.hstack(blocks)
    return inputs, x, ColumnStatistics(x, rows, kinds)


def _looked_up(
    x: np.ndarray, rows: np.ndarray, kinds: Sequence[str], sizes: Sequence[int], targets: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each column of many categories, or of amounts that act like them, and its values."""
    sample = _sample(np.arange(len(rows)), x.shape[1])
    for column, (kind, size) in enumerate(zip(kinds, sizes, strict=True)):
        if kind == "index":
            yield column, np.arange(size, dtype=np.float32)
        elif (
            kind == "amount"
            and targets.shape[1] <= 2
            and _is_irregular(x[rows[sample], column], targets[sample, 0])
        ):
            values = np.unique(x[rows, column])
            yield column, values[~np.isnan(values)]


def _is_irregular(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether values repeat, and their mean targets differ from their neighbours' beyond chance."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if not FEW_VALUES < len(counts) < len(values) / REPEATS:
        return False
    means, variances = np.bincount(places, targets) / counts, 1 / counts
    bends = means[1:-1] - (means[:-2] + means[2:]) / 2
    by_chance = variances[1:-1] + (variances[:-2] + variances[2:]) / 4
    return bool(np.mean(bends**2 / by_chance) > LEAST_IRREGULARITY)


def prepared(inputs: Inputs, matrix: Any, backend: Backend | None = None) -> np.ndarray:
    """All rows of a matrix from `inputs`, prepared for float32 networks."""
    count, length = matrix.shape[0], max(PART_ENTRIES // matrix.shape[1], 1)
    parts = (matrix[start : start + length] for start in inputs.starts(count, length))
    with np.errstate(over="ignore"):
        x = concatenate(
            np, (inputs.prepare(np, part, np.float32, backend) for part in parts), count
        )
    return np.ascontiguousarray(x)


def _sample(rows: np.ndarray, width: int) -> np.ndarray:
    size = min(SAMPLE_ROWS, max(SAMPLE_ENTRIES // width, 100))
    return (
        rows if len(rows) <= size else np.sort(np.random.default_rng(0).choice(rows, size, False))
    )


def _spread(values: np.ndarray) -> float:
    """The interquartile range or, if that is 0, the width of the middle 98%, or else 0."""
    least, low, high, most = np.quantile(values, [0.01, 0.25, 0.75, 0.99])
    return float(high - low or (most - least) / 2)


def _origin(sample: np.ndarray, kinds: Sequence[str]) -> np.ndarray | None:
    """The middle of each column that lies too far from zero for float32, if any does."""
    ordered = np.sort(sample.astype(np.float64), axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    least, low, middle, high, most = (
        ordered[last * quarter // 4, np.arange(len(kinds))] for quarter in range(5)
    )
    spread = np.where(high > low, high - low, most - least)
    is_far = (abs(middle) > LARGEST_OFFSET * spread) & (spread > 0) & (np.array(kinds) == "amount")
    return np.where(is_far, middle, 0) if is_far.any() else None


def _described(targets: np.ndarray) -> np.ndarray:
    """The targets, or for class numbers an indicator of each common class, standardised."""
    if targets.dtype.kind == "i":
        targets = targets == np.argsort(-np.bincount(targets[:, 0]), kind="stable")[:MOST_CLASSES]
    targets = targets.astype(np.float32)
    return (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), 1e-12)


def _mean_targets(
    index: np.ndarray, size: int, targets: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's shrunk mean of each target: over all rows, and over those outside each fold.

    One more row, of zeros, is for a value that is missing, as an unknown category is.
    """
    cells, shape = folds * (size + 1) + index, (CROSS_FITS, size + 1, -1)
    known = index < size
    counts, *sums = (
        np.bincount(cells, own * known, CROSS_FITS * (size + 1)) for own in (1, *targets.T)
    )
    counts, totals = counts.reshape(shape), np.stack(sums, axis=1).reshape(shape)
    whole = totals.sum(axis=0) / (counts.sum(axis=0) + PRIOR_EXAMPLES)
    outside = (totals.sum(axis=0) - totals) / (counts.sum(axis=0) - counts + PRIOR_EXAMPLES)
    return whole.astype(np.float32), outside

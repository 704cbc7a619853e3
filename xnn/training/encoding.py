"""Fitting the encoding of a table's columns on its training rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from xnn.maths.scaling import Ramps
from xnn.model import Inputs
from xnn.model.inputs import Lookup
from xnn.preprocessing import Stage
from xnn.training.splits import k_folds
from xnn_backends.base import concatenate
from xnn_data import input_columns

SAMPLE_ROWS, SAMPLE_ENTRIES = 50_000, 2**23  # from which quantiles are taken
PART_ENTRIES = 2**21
LARGEST_OFFSET = 1e3  # in spreads, of a column that float32 still holds well
SOFT_LIMIT = 3.0  # a scaled value approaches ± this, however wild its cell
BIN_HEIGHT = 0.15
CROSS_FITS = 10
PRIOR_EXAMPLES = 5  # a category's mean target is shrunk as if this many were average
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
        self._kinds = [*kinds, *["amount"] * (x.shape[1] - len(kinds))]
        self._sample = np.sort(x[_sample(rows, x.shape[1])].T)
        chosen = np.zeros((len(x), 1), bool)
        chosen[rows] = True
        self._lowest = np.fmin.reduce(x, where=chosen, initial=np.inf)
        self._highest = np.fmax.reduce(x, where=chosen, initial=-np.inf)
        self._has_gaps = np.isnan(np.maximum.reduce(x, where=chosen, initial=0))

    def encoder(self, bins: int) -> Stage:
        """The stage that scales each column, flags its gaps, and adds up to `bins` for an amount.

        A column that never varied gives nothing, so that it can have no effect later.
        """
        ramps = [ramp for column in range(len(self._kinds)) for ramp in self._ramps(column, bins)]
        source, *others = zip(*ramps or [Ramp(0)], strict=True)
        return Stage(Ramps(), (np.array(source, np.int32), *map(np.array, others)))

    def _ramps(self, column: int, bins: int) -> list[Ramp]:
        kind, lowest, highest = self._kinds[column], self._lowest[column], self._highest[column]
        if kind == "index" or lowest > highest:
            return []
        # An empty category shows as a row of zeros, and needs no flag.
        ramps = [Ramp(column, fill=1.0)] if self._has_gaps[column] and kind == "amount" else []
        if lowest == highest:
            return ramps or [Ramp(column, fill=1.0)] * int(self._has_gaps[column])
        values = self._sample[column]
        values = values[~np.isnan(values)].astype(np.float64)
        if np.isin(values, (lowest, highest)).all():
            return [Ramp(column, lowest, 1 / (float(highest) - float(lowest)), ceiling=1.0), *ramps]
        median, far = float(np.median(values)), 1e3 * SOFT_LIMIT
        spread = _spread(values) or (float(highest) - float(lowest)) / 2
        ramps.append(Ramp(column, median, 1 / spread, -far, far, SOFT_LIMIT**-2))
        edges = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest"))
        for low, high in pairwise(edges):
            slope = BIN_HEIGHT / (high - low)
            if high <= median:  # so that the median, and with it a gap, gives zeros
                ramps.append(Ramp(column, high, slope, floor=-BIN_HEIGHT))
            else:
                ramps.append(Ramp(column, low, slope, ceiling=BIN_HEIGHT))
        return ramps


def encode_table(
    inputs: Inputs, matrix: Any, rows: np.ndarray, targets: np.ndarray, seed: int
) -> tuple[Inputs, np.ndarray, ColumnStatistics]:
    """The inputs fitted on `rows`, all of `matrix` prepared by them, and its statistics.

    `targets` are as `Examples` holds them. A column of many categories is described by its mean
    targets, and each training row gets the means of other rows, or the network would trust them
    too much.
    """
    kinds, sizes = ["amount"] * inputs.width, {}
    if inputs.schema:
        columns = input_columns(inputs.schema)
        kinds = [column.kind for column in columns]
        sizes = {place: one.size for place, one in enumerate(columns) if one.kind == "index"}
    inputs = replace(inputs, origin=_origin(matrix[_sample(rows, inputs.width)], kinds))
    x = prepared(inputs, matrix)
    if sizes:
        described, folds = _described(targets[rows]), k_folds(rows * 0, CROSS_FITS, seed)
        lookups, blocks = [], [x]
        for column, size in sizes.items():
            index = np.nan_to_num(x[:, column], nan=size).astype(np.int64)
            lookups.append(Lookup(column, _category_table(index[rows], size, described)))
            blocks.append(lookups[-1].table[index])
            for fold in np.unique(folds):
                own, others = rows[folds == fold], folds != fold
                table = _category_table(index[rows[others]], size, described[others])
                blocks[-1][own] = table[index[own]]
        inputs, x = replace(inputs, lookups=tuple(lookups)), np.hstack(blocks)
    return inputs, x, ColumnStatistics(x, rows, kinds)


def prepared(inputs: Inputs, matrix: Any) -> np.ndarray:
    """All rows of a matrix from `inputs`, prepared for float32 networks."""
    count, length = matrix.shape[0], max(PART_ENTRIES // matrix.shape[1], 1)
    parts = (matrix[start : start + length] for start in range(0, count, length))
    with np.errstate(over="ignore"):
        x = concatenate(np, (inputs.prepare(np, part, np.float32) for part in parts), count)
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
    """The targets, or for class numbers an indicator of each common class, less their means."""
    if targets.dtype.kind == "i":
        targets = targets == np.argsort(-np.bincount(targets[:, 0]), kind="stable")[:MOST_CLASSES]
    return targets - targets.mean(axis=0)


def _category_table(index: np.ndarray, size: int, targets: np.ndarray) -> np.ndarray:
    """For each category: its shrunk mean of each target, and the logarithm of its count."""
    counts = np.bincount(index, minlength=size + 1)
    means = [np.bincount(index, own, size + 1) / (counts + PRIOR_EXAMPLES) for own in targets.T]
    table = np.stack([*means, np.log1p(counts)], axis=1).astype(np.float32)
    table[size] = 0  # an unknown category has no examples
    return table

"""Calibrating a regression's intervals on held-out errors.

This is conformal prediction with normalised errors. A penalised regression on binned columns learns
how large each row's error tends to be. The intervals are quantiles of the errors over that spread,
which for each row comes from a regression that did not see it.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xnn.encoders.inputs import RAMP_ARRAYS
from xnn.encoders.table import TableStatistics
from xnn.model.intervals import DOWN_TO_ZERO, QUANTILES, Bands, Spread
from xnn.preprocessing import Stage, known_weights
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters.base import CROSS_FITS, Splitter
from xnn_data import InputColumn

LEAST_ROWS, MOST_ROWS = 100, 8000  # from which a spread is learnt
MOST_BINS, ROWS_A_BIN, MOST_FEATURES, MOST_KNOTS = 24, 60, 160, 16
FOLDS, ROUNDS = 5, 3
PENALTIES = (4.0, 20.0, 100.0)
LEAST_GAIN = 3.0  # in log-likelihood over all rows, for which a constant spread is given up
SMALL_ERROR = 0.1  # of the mean error; it is added to each, to keep its logarithm finite
LEAST_SPREAD = 0.01  # likewise a share of the mean error
MOST_BANDS, ROWS_A_BAND = 10, 150
LEAST_TAIL = 2e-4  # the share of the errors beyond the outermost quantile


class Calibration(NamedTuple):
    """The quantiles of the errors over their `spread`, which is 1 if it is None."""

    residuals: np.ndarray | None = None
    spread: Spread | None = None


def calibrate(
    rows: Rows,
    splitter: Splitter,
    held: np.ndarray,
    outputs: np.ndarray,
    errors: np.ndarray,
    are_counts: bool,
    spread: Spread | None = None,
) -> Calibration:
    """Conformal intervals, from the `outputs` and `errors` of the rows `held`, in training scale.

    Errors on unfamiliar rows share a cause, whose sign need not recur, so they count with both
    signs. Otherwise the errors of targets that `are_counts`, or amounts that may be 0, have
    quantiles for each band of predictions. A `spread` from earlier training is kept.
    """
    problem, weight = rows.problem, rows.given_weights[held]
    is_zero = errors == -outputs
    if spread is not None:
        errors = errors / spread(np, rows.x[held], outputs)
    elif problem.encodes_table and len(held) >= LEAST_ROWS:
        sample = np.sort(np.random.default_rng(0).permutation(len(held))[:MOST_ROWS])
        x = np.hstack([rows.x[held[sample]], outputs[sample]], dtype=np.float32)
        without = [
            p for part in splitter.parts for n in part.columns for p in problem.columns_of(n)
        ]
        stage, features = _features(x, problem.inputs.columns, without)
        folds = splitter.error_folds(held, sample) * FOLDS // CROSS_FITS
        drift = splitter.drift(held, np.nan_to_num(errors))  # which tells no row's noise
        found = _fit(stage, features, abs(errors[sample]), weight[sample], folds, drift)
        if found is not None:
            spread, cross_fitted = found
            others = np.setdiff1d(np.arange(len(held)), sample)
            others = others[:: -(-len(others) // MOST_ROWS) or 1]
            of_others = spread(np, rows.x[held[others]], outputs[others].astype(np.float32))
            used = np.append(sample, others)
            errors, weight = errors[used] / np.vstack([cross_fitted, of_others]), weight[used]
            held, outputs, is_zero = held[used], outputs[used], is_zero[used]
    if splitter.is_unfamiliar:
        errors, weight = np.concatenate([errors, -errors]), np.tile(weight, 2)
    elif are_counts:
        errors, exposure = np.where(is_zero, DOWN_TO_ZERO, errors), problem.inputs.exposure
        if spread is not None:
            sizes = outputs if exposure is None else outputs * rows.x[held, exposure, None]
            spread = replace(spread, bands=Bands(*_bands(sizes, errors, weight), exposure))
    return Calibration(np.stack([_quantiles(own, weight) for own in errors.T], axis=1), spread)


def _bands(
    sizes: np.ndarray, errors: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges between equally full bands of `sizes`, and the quantiles of each band's errors."""
    known = int(np.count_nonzero(~np.isnan(errors), axis=0).min())
    count = min(max(known // ROWS_A_BAND, 1), MOST_BANDS)
    edges = np.quantile(sizes, np.arange(1, count) / count, axis=0)
    bands, residuals = np.count_nonzero(sizes[:, None] > edges, axis=1), []
    for band in range(count):
        inside = weight * (bands == band).T
        residuals.append(list(map(_quantiles, errors.T, inside)))
    return edges, np.ascontiguousarray(np.array(residuals).mT)


def _quantiles(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weibull's quantiles, which cover a new example at their level however few the errors.

    Beyond the outermost errors, each tail goes on as an exponential one.
    """
    order = np.argsort(errors)
    order = order[(weight[order] > 0) & ~np.isnan(errors[order])]
    if not len(order):  # no held-out row had this target, so it may vary as much as in training
        return _quantiles(np.array([-1.0, 1.0]), np.ones(2))
    weight = weight[order] / weight[order].mean()
    levels = (np.cumsum(weight) - (weight - 1) / 2) / (len(weight) + 1)
    errors, tail = errors[order], min(math.isqrt(len(order)), len(order) - 1)

    def beyond(outward: np.ndarray, last_share: float, shares: np.ndarray) -> np.ndarray:
        step = np.sum(outward[len(outward) - tail :] - outward[-tail - 1]) / max(tail, 1)
        return step * np.log(np.maximum(last_share / np.maximum(shares, LEAST_TAIL), 1))

    below = beyond(-errors[::-1], levels[0], QUANTILES)
    return (
        np.interp(QUANTILES, levels, errors) - below + beyond(errors, 1 - levels[-1], 1 - QUANTILES)
    )


def _features(
    x: np.ndarray, columns: list[InputColumn], without: list[int]
) -> tuple[Stage, np.ndarray]:
    """The stage that encodes the `columns` and the outputs after them, and its results for `x`.

    Where those would be too many, the outputs' stay, and the others that vary most.
    """
    every = columns + [InputColumn("", "", "amount")] * (x.shape[1] - len(columns))
    numeric = sum(one.kind == "amount" for one in every)
    bins = min(MOST_BINS, 2 * MOST_FEATURES // (3 * numeric), len(x) // ROWS_A_BIN)
    stage = TableStatistics(x, np.arange(len(x)), every).stage(bins, False, without=without)
    ramps, indicators = stage.arrays[:RAMP_ARRAYS], stage.arrays[RAMP_ARRAYS:]
    if len(source := np.concatenate([ramps[0], *indicators[:1]])) > MOST_FEATURES:
        sample = stage.transform(np, stage.arrays, x[:: -(-len(x) // 300)])
        variation = sample.std(axis=0) / np.maximum(np.ptp(sample, axis=0), 1e-9)
        ranks = np.argsort(np.argsort(-variation - (source >= len(columns)), kind="stable"))
        of_ramps, of_indicators = np.split(ranks < MOST_FEATURES, [len(ramps[0])])
        kept = (*(one[of_ramps] for one in ramps), *(one[of_indicators] for one in indicators))
        stage = stage._replace(arrays=kept)
    return stage, stage.transform(np, stage.arrays, x)


def _fit(
    stage: Stage,
    features: np.ndarray,
    sizes: np.ndarray,
    weight: np.ndarray,
    folds: np.ndarray,
    drift: np.ndarray,
) -> tuple[Spread, np.ndarray] | None:
    """A model of the errors' `sizes`, and its cross-fitted prediction for each row.

    None if no output's errors can be told apart by their size.
    """
    cells, sizes = np.ascontiguousarray(known_weights(sizes, weight).T), np.nan_to_num(sizes)
    if not np.vecdot(cells, sizes.T).all():
        return None
    each = [own * own.sum() / (own @ own) for own in cells]  # which sum to the effective rows
    count = int(np.clip(np.sqrt(min(own.sum() for own in each)) / 5, 2, MOST_KNOTS))
    width, columns = np.maximum(np.ptp(features, axis=0), 1e-9), list[tuple[np.ndarray, ...]]()
    for own, weight in zip(sizes.T, each, strict=True):
        if not columns or (cells != cells[0]).any():  # else one regression serves every output
            centre = np.average(features, 0, weight.astype(np.float32))
            regression = _Regression((features - centre) / width, weight, folds)
        coefficients, scores = regression.fit(
            np.log(own + SMALL_ERROR * np.average(own, 0, weight))
        )
        scores += centre @ (coefficients / width)
        columns.append((coefficients / width, *_levels(scores, own, weight, count), scores))
    weights, knots, levels, scores = (np.stack(own, axis=1) for own in zip(*columns, strict=True))
    levels = levels * (1 - drift)
    weights, knots, levels = (one.astype(np.float32) for one in (weights, knots, levels))
    spread = Spread(stage, weights, knots, levels)
    return (spread, spread.of_scores(np, scores)) if levels.any() else None


class _Regression:
    """Ridge regression on the centred features `x`, with its penalty chosen over `folds`.

    Refitting with each penalty divided by its last coefficient tends to the lasso, which finds the
    one bin at which the noise steps up.
    """

    def __init__(self, x: np.ndarray, weight: np.ndarray, folds: np.ndarray) -> None:
        self._x, self._weight = x, weight
        self._folds = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        parts = (x[own] * np.sqrt(weight[own, None], dtype=np.float32) for own in self._folds)
        self._grams = _without_each([part.T @ part for part in parts])

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients for all rows, and each row's prediction from the other folds."""
        y = y - np.average(y, weights=self._weight)
        weighted = (y * self._weight).astype(np.float32)
        moments = _without_each([weighted[own] @ self._x[own] for own in self._folds])
        tried = [one for penalty in PENALTIES for one in self._path(moments, penalty)]
        predictions = np.empty((len(y), len(tried)))
        for fold, own in enumerate(self._folds):
            predictions[own] = self._x[own] @ np.stack([one[fold] for one in tried], 1, dtype="f4")
        best = np.argmin(self._weight @ (predictions - y[:, None]) ** 2)
        return tried[best][-1], predictions[:, best]

    def _path(self, moments: np.ndarray, penalty: float) -> Iterator[np.ndarray]:
        penalties, identity = np.full(moments.shape, penalty), np.eye(moments.shape[1])
        for _ in range(ROUNDS):
            matrices = self._grams + penalties[..., None] * identity
            yield (coefficients := np.linalg.solve(matrices, moments[..., None])[..., 0])
            sizes = abs(coefficients) + 1e-9
            penalties = penalty * np.sqrt(np.mean(sizes**2, axis=1, keepdims=True)) / sizes


def _without_each(parts: list[np.ndarray]) -> np.ndarray:
    """The sum of the `parts` without each in turn, and then that of all."""
    return np.sum(parts, axis=0, dtype=float) - np.stack([*parts, 0 * parts[0]])


def _levels(
    scores: np.ndarray, sizes: np.ndarray, weight: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """The mean score in each of `count` quantile bins, and the logarithm of the mean error there.

    The levels are made monotone. They are all 0 unless they clearly beat a constant spread in
    Laplace log-likelihood.
    """
    order = np.argsort(scores, kind="stable")
    bins = np.empty(len(order), int)
    bins[order] = np.minimum(np.cumsum(weight[order]) * count // weight.sum(), count - 1)
    totals = np.bincount(bins, weight, count)
    if not totals.all():  # one row outweighs a whole bin
        return np.zeros(count), np.zeros(count)
    knots, means = (np.bincount(bins, own * weight) / totals for own in (scores, sizes))
    means = means / np.average(means, weights=totals)
    rising = (np.maximum.accumulate(means) + np.minimum.accumulate(means[::-1])[::-1]) / 2
    rising = np.maximum(rising, LEAST_SPREAD)
    gain = totals @ (1 - np.log(rising) - means / rising)
    return knots, np.log(rising) * (gain > LEAST_GAIN)

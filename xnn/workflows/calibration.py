"""Calibrating a regression's intervals on held-out errors.

This is conformal prediction with normalised errors. A ridge regression on binned columns learns how
large each row's error tends to be. The intervals are quantiles of the errors over that spread,
which for each row comes from a regression that did not see it.
"""

from typing import NamedTuple

import numpy as np

from xnn.encoders.table import TableStatistics
from xnn.model.intervals import QUANTILES, Spread
from xnn.preprocessing import Stage
from xnn.workflows.dependence import columns_of
from xnn.workflows.sources import Sets
from xnn.workflows.splits import CROSS_FITS, Splitter
from xnn_data import InputColumn

LEAST_ROWS, MOST_ROWS = 100, 8000  # from which a spread is learnt
MOST_BINS, MOST_FEATURES = 12, 192
FOLDS = 5
PENALTIES = (1.0, 8.0, 64.0, 512.0)
POWERS = np.linspace(0.2, 1.6, 15)  # of the spread, which the logarithm and the penalty flatten
LEAST_GAIN = 2.0  # in log-likelihood over all rows, for which a constant spread is given up
SMALL_ERROR = 0.1  # of the mean error; it is added to each, to keep its logarithm finite


class Calibration(NamedTuple):
    """The quantiles of the errors over their `spread`, which is 1 if it is None."""

    residuals: np.ndarray | None = None
    spread: Spread | None = None


def calibrate(
    sets: Sets,
    splitter: Splitter | None,
    rows: np.ndarray,
    outputs: np.ndarray,
    errors: np.ndarray,
    spread: Spread | None = None,
) -> Calibration:
    """From the `outputs` for some held-out `rows` and their `errors`, both as the networks learn.

    Errors of later times or new groups share a cause, whose sign need not recur. So those count
    with both signs. A `spread` from earlier training is kept.
    """
    data, first = (sets.validation, len(sets.train)) if sets.validation else (sets.train, 0)
    weight = np.ones(len(rows)) if data.weight is None else data.weight[rows - first]
    is_shared = splitter is not None and splitter.kind in ("time", "group")
    if spread is not None:
        errors = errors / spread(np, sets.x[rows], outputs)
    elif sets.encodes_table and len(rows) >= LEAST_ROWS:
        sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS])
        x = np.hstack([sets.x[rows[sample]], outputs[sample]], dtype=np.float32)
        without = columns_of(sets, splitter.column) if splitter and is_shared else []
        folds = splitter.cross_fits(rows[sample]) if splitter else sample % CROSS_FITS
        stage, features = _features(x, sets.inputs.columns, without)
        found = _fit(
            stage, features, abs(errors[sample]), weight[sample], folds * FOLDS // CROSS_FITS
        )
        if found is not None:
            spread, cross_fitted = found
            others = np.setdiff1d(np.arange(len(rows)), sample)
            others = others[:: -(-len(others) // MOST_ROWS) or 1]
            of_others = spread(np, sets.x[rows[others]], outputs[others].astype(np.float32))
            used = np.append(sample, others)
            errors, weight = errors[used] / np.vstack([cross_fitted, of_others]), weight[used]
    if is_shared:
        errors, weight = np.concatenate([errors, -errors]), np.tile(weight, 2)
    return Calibration(np.stack([_quantiles(own, weight) for own in errors.T], axis=1), spread)


def _quantiles(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weibull's quantiles, which cover a new example at their level however few the errors."""
    order = np.argsort(errors)
    order = order[weight[order] > 0]
    weight = weight[order] / weight[order].mean()
    levels = (np.cumsum(weight) - (weight - 1) / 2) / (len(weight) + 1)
    return np.interp(QUANTILES, levels, errors[order])


def _features(
    x: np.ndarray, columns: list[InputColumn], without: list[int]
) -> tuple[Stage, np.ndarray]:
    """The stage that encodes the `columns` and the outputs after them, and its results for `x`.

    Where those would be too many, the outputs' stay, and the others that vary most.
    """
    every = columns + [InputColumn("", "", "amount")] * (x.shape[1] - len(columns))
    numeric = sum(one.kind == "amount" for one in every)
    bins = min(MOST_BINS, 2 * MOST_FEATURES // (3 * numeric), len(x) // 50)
    stage = TableStatistics(x, np.arange(len(x)), every).stage(bins, False, without=without)
    if len(source := stage.arrays[0]) > MOST_FEATURES:
        sample = stage.transform(np, stage.arrays, x[:: -(-len(x) // 500)])
        variation = sample.std(axis=0) / np.maximum(np.ptp(sample, axis=0), 1e-9)
        kept = np.sort(np.argsort(-variation - (source >= len(columns)))[:MOST_FEATURES])
        stage = stage._replace(arrays=tuple(array[kept] for array in stage.arrays))
    return stage, stage.transform(np, stage.arrays, x)


def _fit(
    stage: Stage, features: np.ndarray, sizes: np.ndarray, weight: np.ndarray, folds: np.ndarray
) -> tuple[Spread, np.ndarray] | None:
    """The spread of errors of these `sizes`, and each row's own from the other `folds`.

    The penalty and the power are those under which the errors are likeliest, taken as Laplace's.
    None if no spread does clearly better than a constant.
    """
    if not (weight.any() and sizes.any(axis=0).all()):
        return None
    weight = weight * weight.sum() / (weight @ weight)  # so that it sums to the effective rows
    logs = np.log(sizes + SMALL_ERROR * np.average(sizes, 0, weight))
    logs, root = logs - np.average(logs, 0, weight), np.sqrt(weight, dtype=np.float32)[:, None]
    centre, width = np.average(features, 0, weight), np.maximum(np.ptp(features, axis=0), 1e-9)
    x = (features - centre.astype(np.float32)) / width
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    parts = [(x[own] * root[own], logs[own] * root[own]) for own in members]
    grams, moments = (
        np.array([a.T @ a for a, _ in parts], float),
        np.array([a.T @ b for a, b in parts]),
    )

    def ridge(gram: np.ndarray, moment: np.ndarray, penalty: float) -> np.ndarray:
        return np.linalg.solve(gram + penalty * np.eye(x.shape[1]), moment)

    def cross_fitted(penalty: float) -> np.ndarray:
        exponents = np.empty_like(logs)
        each = ridge(grams.sum(axis=0) - grams, moments.sum(axis=0) - moments, penalty)
        for own, coefficients in zip(members, each, strict=True):
            exponents[own] = x[own] @ coefficients.astype(np.float32)
        return exponents

    def losses(exponents: np.ndarray) -> np.ndarray:
        """Each output's negative log-likelihood, with the best constant factor."""
        return weight @ exponents + weight.sum() * np.log(weight @ (sizes * np.exp(-exponents)))

    tried = [cross_fitted(penalty) for penalty in PENALTIES]
    best = int(np.argmin([(weight @ (logs - one) ** 2).sum() for one in tried]))
    gains = losses(0 * logs) - np.array([losses(power * tried[best]) for power in POWERS])
    powers = np.where(gains.max(axis=0) > LEAST_GAIN, POWERS[gains.argmax(axis=0)], 0)
    if not powers.any():
        return None
    weights = (
        ridge(grams.sum(axis=0), moments.sum(axis=0), PENALTIES[best]) * powers / width[:, None]
    )
    exponents = tried[best] * powers
    limits = np.quantile(exponents, [0.002, 0.998], axis=0)
    arrays = (one.astype(np.float32) for one in (weights, -centre @ weights, limits))
    return Spread(stage, *arrays), np.exp(exponents.clip(*limits))

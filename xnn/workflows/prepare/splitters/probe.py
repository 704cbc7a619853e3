"""A cheap model, which tells whether a kind of split is harder than random folds."""

from typing import NamedTuple

import numpy as np

from xnn.encoders.bags import bag_places
from xnn.encoders.table import TableStatistics
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters.base import ByColumn, Splitter
from xnn.workflows.prepare.task import target_columns

MOST_ROWS, MOST_COLUMNS, MOST_FEATURES = 1600, 40, 100
FOLDS, BINS = 4, 3
PENALTY = 3.0  # of ridge regression, on features of about unit size
LEAST_SIGNIFICANCE = 3.0  # in standard errors


class Gap(NamedTuple):
    """How a split's squared errors compare with those of random folds.

    Attributes:
        ratio: of their means, on the same rows.
        significance: their mean difference, in standard errors.
        flattery: the mean of random folds over all the rows, divided by the split's.
        recognised: the share of rows that have the same key as their nearest neighbour.
    """

    ratio: float = 1.0
    significance: float = 0.0
    flattery: float = 1.0
    recognised: float = 0.0

    def exceeds(self, ratio: float) -> bool:
        return self.ratio > ratio and self.significance > LEAST_SIGNIFICANCE


def probe(rows: Rows, usual: Splitter, splitter: ByColumn) -> Gap:
    """The gap between a `splitter` and the `usual` one, on a sample of the rows.

    The model is ridge regression without the splitter's column. It is corrected by the residuals of
    the training rows that are nearest in the inputs, and of those that are nearest in the keys.
    Random folds set the weights of the corrections, so a leak earns them their weight.
    """
    numbers = rows.whole.train
    if rows.table and (groups := splitter.groups) is not None:
        # Most rows of a large table's sample have lost the others of their group.
        numbers = numbers[np.bincount(groups)[groups[numbers]] > 1]
    sample = splitter.sample(numbers, MOST_ROWS)
    usual, splitter = usual.among(sample), splitter.among(sample)
    if min(usual.most_folds, splitter.most_folds) < FOLDS:
        return Gap()
    y = np.nan_to_num(target_columns(rows, sample))
    x = _features(rows, sample, y, splitter.places(rows.problem))
    products = x @ x.T
    distances = np.diag(products) - 2 * products  # less a constant in each row
    np.fill_diagonal(distances, np.inf)

    def errors_and_corrections(split: Split) -> tuple[np.ndarray, ...]:
        residuals, barrier = _ridge_residuals(x, y, split.train), np.full(len(x), np.inf, x.dtype)
        barrier[split.train] = 0
        nearest = (distances[split.held] + barrier).argmin(axis=1)
        corrections = [residuals[nearest], *splitter.means_nearby(split, residuals)]
        return split.held, residuals[split.held], np.stack(corrections, axis=-1)

    def held_out(splits: list[Split]) -> list[np.ndarray]:
        return [*map(np.concatenate, zip(*map(errors_and_corrections, splits), strict=True))]

    held, errors, corrections = held_out(usual.folds(FOLDS))
    weights = _positive_weights(corrections.reshape(errors.size, -1), errors.ravel())
    at_random = np.empty(len(x))
    at_random[held] = np.mean((errors - corrections @ weights) ** 2, axis=1)
    held, errors, corrections = held_out(splitter.folds(splitter.usual_folds or FOLDS))
    own = np.mean((errors - corrections @ weights) ** 2, axis=1)
    # A few huge errors can hide a difference in the squares that their roots still show.
    differences = np.stack([own - at_random[held], np.sqrt(own) - np.sqrt(at_random[held])])
    tiny = np.finfo(np.float32).eps
    return Gap(
        float(own.mean() / (at_random[held].mean() + tiny)),
        float(max(differences.mean(axis=1) / (differences.std(axis=1) + tiny)) * len(held) ** 0.5),
        float(at_random.mean() / (own.mean() + tiny)),
        float(np.mean(splitter.keys[distances.argmin(axis=1)] == splitter.keys)),
    )


def _positive_weights(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares, from which the most negative weight is dropped until none is negative."""
    x = x.astype(np.float64)
    while (weights := np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)).min() < 0:
        x[:, weights.argmin()] = 0
    return weights


def _features(rows: Rows, sample: np.ndarray, y: np.ndarray, without: list[int]) -> np.ndarray:
    """The `sample` encoded with a few bins. Of many columns, it keeps those most related to `y`."""
    columns = rows.problem.inputs.columns
    places = np.setdiff1d(np.arange(len(columns)), [*without, *bag_places(columns)])
    if not len(places):
        return np.zeros((len(sample), 1), np.float32)
    x = rows.x[sample][:, places]
    kept = _most_related(np.nan_to_num(x), y, MOST_COLUMNS)
    x, columns = x[:, kept], [columns[place] for place in places[kept]]
    stage = TableStatistics(x, np.arange(len(x)), columns).stage(BINS, False)
    x = stage.transform(np, stage.arrays, x)
    return x[:, _most_related(x, y, MOST_FEATURES)]


def _most_related(x: np.ndarray, y: np.ndarray, most: int) -> np.ndarray:
    if x.shape[1] <= most:
        return np.arange(x.shape[1])
    x = x - x.mean(axis=0, dtype=np.float64)
    related = np.linalg.norm(x.T @ y, axis=1) / np.maximum(np.linalg.norm(x, axis=0), 1e-12)
    return np.sort(np.argsort(-related, kind="stable")[:most])


def _ridge_residuals(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Every row's residuals from a regression on the rows `train`."""
    x, y = x - x[train].mean(axis=0), y - y[train].mean(axis=0)
    known = x[train]
    gram = known.T @ known + PENALTY * np.eye(x.shape[1])
    return y - x @ np.linalg.solve(gram, known.T @ y[train]).astype(np.float32)

"""The target encoding of a large table's categories, from every row that a split trains on.

A sample has too few rows of each value, so its encoders' means are replaced before training.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from xnn.encoders import Encoder
from xnn.encoders.categorical import MOST_CLASSES, TargetEncoding, prior_rows
from xnn.maths import Array, Namespace
from xnn.model import Outputs
from xnn.model.learnt import row_hashes
from xnn.preprocessing import Arrays, Stage, known_weights, moments
from xnn_data import InputColumn

FOLDS = 5  # within which the means are cross-fitted


def folds_of(x: np.ndarray) -> np.ndarray:
    """A fold for each row, which its copies share."""
    return (row_hashes(x) % np.uint64(FOLDS)).astype(np.uint8)


def encoded_categories(encoder: Encoder, columns: list[InputColumn]) -> dict[int, int]:
    """The places of the categories that the `encoder` target-encodes, and their sizes."""
    first = encoder.stages[0].transform if encoder.stages else None
    places = first.columns if isinstance(first, TargetEncoding) else ()
    return {place: columns[place].size for place in places if columns[place].kind == "index"}


class CategoryMeans:
    """Sums the targets of each value of some categories, which have these `sizes` by their places.

    Targets are standardised as the labels `y` of the sample's training rows call for. Like all
    labels here, those are class numbers, or else values that the `outputs` are yet to encode.
    """

    def __init__(self, sizes: Mapping[int, int], outputs: Outputs, y: np.ndarray) -> None:
        self._outputs, self._classes = outputs, None
        if y.dtype.kind == "i":
            self._classes = np.argsort(-np.bincount(y[:, 0]), kind="stable")[:MOST_CLASSES]
        self._mean, deviation = moments(self._columns(y))
        self._deviation, targets = np.maximum(deviation, 1e-12), len(deviation)
        # Of the weights and of the weighted targets, by target, fold and value. The last value is
        # a missing one.
        self._sums = {p: np.zeros((2, targets, FOLDS, size + 1)) for p, size in sizes.items()}
        self._totals = np.zeros((3, targets))  # of the weights, their squares, and squared targets
        self._tables: dict[int, np.ndarray] = {}

    def add(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, folds: np.ndarray) -> None:
        targets = (self._columns(y) - self._mean) / self._deviation
        weights, targets = known_weights(targets, weight), np.nan_to_num(targets)
        self._totals += [one.sum(axis=0) for one in (weights, weights**2, weights * targets**2)]
        for place, sums in self._sums.items():
            cells = folds * np.intp(sums.shape[-1]) + _codes(x[:, place], sums.shape[-1])
            for totals, values in zip(sums, (weights, weights * targets), strict=True):
                for total, own in zip(totals, values.T, strict=True):
                    total += np.bincount(cells, own, total.size).reshape(total.shape)

    def finish(self) -> None:
        """Turn the sums into shrunk means: for each fold from the others, and then from all."""
        weight, squared_weights, squares = np.maximum(self._totals, 1e-30)
        effective, spread = weight / squared_weights, np.sqrt(squares / weight)  # Kish's
        while self._sums:
            place, sums = self._sums.popitem()
            sums[..., -1] = 0
            means = []
            for n, (counts, totals) in enumerate(
                sums.swapaxes(0, 1) * effective[:, None, None, None]
            ):
                count, total = counts.sum(axis=0), totals.sum(axis=0)
                as_one_row = spread[None, n, None], count.sum(keepdims=True)
                prior = prior_rows(count[:, None], total[:, None], *as_one_row)
                others = (total - totals) / (count - counts + prior)
                means.append(np.vstack([others, total / (count + prior)]).astype(np.float32))
            self._tables[place] = np.stack(means, axis=-1)

    def refitted(self, encoder: Encoder, x: np.ndarray) -> Encoder:
        """The `encoder` of the sample `x`, with these means in place of its own."""
        (transform, own), *later = encoder.stages
        assert isinstance(transform, TargetEncoding) and encoder.cross_fitted is not None
        arrays = list(own)
        for n, place in enumerate(transform.columns):
            if (table := self._tables.get(place)) is not None:
                edges = np.arange(table.shape[1] - 2, dtype=np.float32) + 0.5
                arrays[2 * n : 2 * n + 2] = edges, table[-1].copy()
        x, cross_fitted, start = x[encoder.rows], encoder.cross_fitted.copy(), 0
        by_fold = _ByFold(transform.columns, self._tables, folds_of(x)).means(np, own, x)
        for place, means in zip(transform.columns, by_fold, strict=True):
            if place in self._tables:
                cross_fitted[:, start : start + means.shape[1]] = means
            start += means.shape[1]
        stages = (Stage(transform, tuple(arrays)), *later)
        return replace(encoder, stages=stages, cross_fitted=cross_fitted)

    def for_training(self, encoder: Encoder, folds: np.ndarray) -> Encoder:
        """The `encoder` for some rows in these `folds`, whose own targets are in the means."""
        (transform, arrays), *later = encoder.stages
        assert isinstance(transform, TargetEncoding)
        by_fold = _ByFold(transform.columns, self._tables, folds)
        return replace(encoder, stages=(Stage(by_fold, arrays), *later))

    def _columns(self, y: np.ndarray) -> np.ndarray:
        if self._outputs.classes is None:
            return self._outputs.encode(y, np.float64)
        return (y if self._classes is None else y == self._classes).astype(np.float64)


@dataclass(frozen=True)
class _ByFold(TargetEncoding):
    """Gives each row the means of the other folds, for the columns that have such `tables`."""

    tables: Mapping[int, np.ndarray]
    folds: np.ndarray

    def means(self, xp: Namespace, arrays: Arrays, x: Array) -> list[Array]:
        return [
            table[self.folds, _codes(x[:, place], table.shape[1])]
            if (table := self.tables.get(place)) is not None
            else TargetEncoding((place,)).means(xp, arrays[2 * n : 2 * n + 2], x)[0]
            for n, place in enumerate(self.columns)
        ]


def _codes(column: np.ndarray, count: int) -> np.ndarray:
    """The codes in a `column`, with the last of so many for a missing one."""
    return np.fmin(column, count - 1).astype(np.intp)

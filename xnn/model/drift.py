"""Drift: columns whose values are spread otherwise than in training, and so move the answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xnn.arrays import sample_of
from xnn_data import Caution, InputColumn

LEVELS = 10  # of each column, each with a bin; one more bin holds the missing values
LEAST_ROWS, MOST_ROWS, MOST_TRIED = 100, 1000, 256  # that are compared, and that are answered anew
FITTED_ROWS, MOST_COLUMNS, MOST_SHIFTED = 5000, 300, 8
LEAST_DISTANCE = 0.1  # the share of the rows that would have to change their bin
MOST_TOLERATED = 0.8  # such a share, however much the seasons or the groups differ
LEAST_CHI_SQUARE = 45.0  # which chance exceeds about once in half a million times
LEAST_MOVE = 0.15  # of the answers' standard deviation
STRETCHES = 40  # of the training rows in their order, which show how far batches usually differ


class Moved(NamedTuple):
    """A column's `place`, and the share of the rows in each of its bins `before` and `now`."""

    place: int
    before: np.ndarray
    now: np.ndarray

    def caution(self, column: InputColumn) -> Caution:
        change = self.now - self.before
        mean_bins = [
            np.average(range(LEVELS), weights=x[:-1] + 1e-9) for x in (self.before, self.now)
        ]
        if abs(change[-1]) > abs(change).sum() / 4:
            how = f"missing or unknown in {self.now[-1]:.0%} of the rows, not {self.before[-1]:.0%}"
        elif column.kind != "amount" or abs(mean_bins[1] - mean_bins[0]) < 1:
            how = "spread otherwise than in training"
        else:
            how = f"{'higher' if mean_bins[1] > mean_bins[0] else 'lower'} than in training"
        return Caution(f"The values of {column.source[:40]!r} are {how}, which moves the answers.")


def compared_rows(count: int) -> np.ndarray:
    """Which of so many rows to compare with training; none if they are too few."""
    size = min(max(count // 8, LEAST_ROWS), MOST_ROWS)
    return sample_of(count if count >= LEAST_ROWS else 0, size)


@dataclass(frozen=True, eq=False)
class Distributions:
    """How the training values of the prepared columns at some `places` were spread.

    Attributes:
        levels: each column's deciles, rounded so that they are no row's own values.
        shares: of the rows that are nearest to each level, and then of those without a value.
        tolerances: the distance from those shares that is usual for a batch of rows.
        count: the number of rows from which the shares were taken.
    """

    places: np.ndarray
    levels: np.ndarray
    shares: np.ndarray
    tolerances: np.ndarray
    count: int

    @classmethod
    def of(
        cls, x: np.ndarray, places: Sequence[int], are_codes: Sequence[bool], in_batches: bool
    ) -> "Distributions | None":
        """The distributions of `x`. `in_batches` says that its successive rows are alike."""
        if len(x) < LEAST_ROWS or not 0 < len(places) <= MOST_COLUMNS:
            return None
        x = x[:, places]
        ordered, known = np.sort(x, axis=0), np.count_nonzero(~np.isnan(x), axis=0)
        ranks = ((np.arange(LEVELS)[:, None] + 0.5) / LEVELS * known).astype(int)
        levels = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0)).astype(np.float64)
        spread = np.where(levels[-2] > levels[1], levels[-2] - levels[1], abs(levels[-1]))
        unit = 10 ** np.floor(np.log10(np.where(spread > 0, spread, 1) / 20))
        levels = np.where(are_codes, levels, np.round(levels / unit) * unit).astype(np.float32)
        edges = _edges(levels)
        shares, distances = _shares(x, edges), [np.full(len(places), LEAST_DISTANCE)]
        count = min(STRETCHES, len(x) // LEAST_ROWS)
        for batch in np.array_split(x, count) if in_batches else ():
            distances.append(_distances(_shares(batch, edges), shares) + LEAST_DISTANCE)
        tolerances = np.minimum(np.max(distances, axis=0), MOST_TOLERATED).astype(np.float32)
        return cls(np.array(places), levels, shares.astype(np.float32), tolerances, len(x))

    def moved(self, rows: np.ndarray, answer: Callable[[np.ndarray], np.ndarray]) -> list[Moved]:
        """The columns of some prepared `rows` whose change moves the `answer`, the most first.

        A column that has changed is given training's values in the same order, and answered anew.
        """
        now = _shares(rows[:, self.places], self._edges)
        distances = _distances(now, self.shares)
        if not (is_far := distances > self.tolerances).any():
            return []
        pooled = (now * len(rows) + self.shares * self.count) / (len(rows) + self.count)
        chi_squares = np.sum((now - self.shares) ** 2 / np.maximum(pooled, 0.01), axis=0)
        is_far &= chi_squares / (1 / len(rows) + 1 / self.count) > LEAST_CHI_SQUARE
        if not len(shifted := np.argsort(-distances * is_far)[: min(is_far.sum(), MOST_SHIFTED)]):
            return []
        rows = rows[np.random.default_rng(0).permutation(len(rows))[:MOST_TRIED]]
        copies = np.repeat(rows[None], 1 + len(shifted), axis=0)  # the first stays as it is
        for copy, column in zip(copies[1:], shifted, strict=True):
            bins = np.searchsorted(np.cumsum(self.shares[:-1, column]), _ranks(len(rows)))
            values = np.append(self.levels[:, column], np.nan)[bins]
            copy[np.argsort(rows[:, self.places[column]], kind="stable"), self.places[column]] = (
                values
            )
        given, *others = answer(copies.reshape(-1, rows.shape[1])).reshape(*copies.shape[:2], -1)
        moves = [
            np.linalg.norm(one - given) / np.linalg.norm(one - one.mean(0) + 1e-9) for one in others
        ]
        return [
            Moved(int(self.places[column]), self.shares[:, column], now[:, column])
            for move, column in sorted(zip(moves, shifted, strict=True), reverse=True)
            if move > LEAST_MOVE
        ]

    @cached_property
    def _edges(self) -> np.ndarray:
        return _edges(self.levels)


def _edges(levels: np.ndarray) -> np.ndarray:
    return (levels[1:] + levels[:-1]) / 2


def _shares(x: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A row for each bin, with its share of each column of `x`."""
    above = np.add.reduce(x > edges[:, None], axis=1, dtype=np.uint16)
    missing = np.add.reduce(np.isnan(x), dtype=np.uint16)
    at_least = np.vstack([len(x) - missing, above]).astype(np.float32)
    return np.vstack([at_least[:-1] - at_least[1:], at_least[-1], missing]) / len(x)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return abs(first - second).sum(axis=0) / 2


def _ranks(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count

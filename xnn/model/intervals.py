"""A regression's intervals: quantiles of held-out errors, stretched to suit each row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xnn.arrays import is_sparse
from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.preprocessing import Stage

QUANTILES = np.linspace(0, 1, 401)
# Stands for the error of a count or an amount of 0, which no interval covers unless it reaches 0.
DOWN_TO_ZERO = -1e30


class Bands(NamedTuple):
    """Quantiles of errors by the size of the prediction, since a small count has another shape.

    The size is an output times the column `exposure`. `edges` has a row for each edge between the
    bands, and `residuals` a matrix of quantiles for each band. Both have a column for each output.
    """

    edges: np.ndarray
    residuals: np.ndarray
    exposure: int | None = None

    def margins(self, xp: Namespace, rows: Array, outputs: Array, coverage: float) -> list[Array]:
        """The lower and the upper margin of each output, in each row's own band."""
        sizes = outputs if self.exposure is None else outputs * rows[:, self.exposure, None]
        bands = xp.count_nonzero(sizes[:, None] > xp.asarray(self.edges), axis=1)
        both = np.stack([margins(own, coverage) for own in self.residuals], axis=1)
        return [xp.take_along_axis(xp.asarray(own), bands, axis=0) for own in both]


@dataclass(frozen=True, eq=False)
class Spread:
    """How large a row's errors tend to be, for each output.

    The `stage` makes features from the prepared row followed by the model's outputs for it, and the
    `weights` make a score of those. The logarithm of each output's spread is piecewise linear in
    that score: it has the `levels` at the `knots`, and is constant outside them. Any `bands` take
    the place of the model's own residuals.
    """

    stage: Stage
    weights: np.ndarray
    knots: np.ndarray
    levels: np.ndarray
    bands: Bands | None = None

    def __call__(self, xp: Namespace, rows: Array, outputs: Array) -> Array:
        x = xp.concat([rows.toarray() if is_sparse(rows) else rows, outputs], axis=1)
        features = self.stage.transform(xp, tuple(map(xp.asarray, self.stage.arrays)), x)
        return self.of_scores(xp, features @ xp.asarray(self.weights))

    def of_scores(self, xp: Namespace, scores: Array) -> Array:
        knots, levels = xp.asarray(self.knots), xp.asarray(self.levels)
        fractions = (scores[:, None] - knots[:-1]) / xp.maximum(knots[1:] - knots[:-1], 1e-9)
        rises = xp.minimum(xp.maximum(fractions, 0.0), 1.0) * (levels[1:] - levels[:-1])
        return xp.exp(levels[0] + xp.sum(rises, axis=1))


def margins(residuals: np.ndarray | None, coverage: float) -> np.ndarray:
    """Two rows, to add to the outputs for the ends of an interval where the spread is 1."""
    if residuals is None:
        raise XnnError("intervals need a regression from xnn train, with examples held out")
    if not 0 < coverage < 1:
        raise XnnError(f"the coverage of an interval must lie between 0 and 1, not {coverage}")
    return np.stack([_margins(own, coverage) for own in residuals.T], axis=1)


def _margins(residuals: np.ndarray, coverage: float) -> np.ndarray:
    """An interval that reaches 0 misses nothing below, so it may miss twice as much above."""
    low, high = (1 - coverage) / 2, (1 + coverage) / 2
    zeros = QUANTILES[residuals <= DOWN_TO_ZERO].max(initial=0)
    if zeros < low:
        return np.interp([low, high], QUANTILES, residuals)
    high = max(coverage, 1 - zeros)  # so that it holds every interval of less coverage
    return np.array([DOWN_TO_ZERO, max(np.interp(high, QUANTILES, residuals), 0)])


def row_margins(
    xp: Namespace,
    rows: Array,
    outputs: Array,
    residuals: np.ndarray | None,
    spread: Spread | None,
    coverage: float,
) -> list[Array]:
    """What to add to the `outputs` of some prepared `rows`, for each end of their intervals."""
    ends = list(xp.asarray(margins(residuals, coverage)))
    if spread is None:
        return ends
    ends = ends if spread.bands is None else spread.bands.margins(xp, rows, outputs, coverage)
    factor = spread(xp, rows, outputs)
    return [end * factor for end in ends]

"""A regression's intervals: quantiles of held-out errors, stretched to suit each row."""

from dataclasses import dataclass

import numpy as np

from xnn.arrays import is_sparse
from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.preprocessing import Stage

QUANTILES = np.linspace(0, 1, 401)


@dataclass(frozen=True, eq=False)
class Spread:
    """How large a row's errors tend to be, for each output.

    The `stage` makes features from the prepared row followed by the model's outputs for it, and the
    `weights` make a score of those. The logarithm of each output's spread is piecewise linear in
    that score: it has the `levels` at the `knots`, and is constant outside them.
    """

    stage: Stage
    weights: np.ndarray
    knots: np.ndarray
    levels: np.ndarray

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
    levels = [(1 - coverage) / 2, (1 + coverage) / 2]
    return np.stack([np.interp(levels, QUANTILES, own) for own in residuals.T], axis=1)

"""A regression's intervals: quantiles of held-out errors, stretched to suit each row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from xnn.arrays import is_sparse
from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.model.ranges import excess
from xnn.preprocessing import Stage

if TYPE_CHECKING:
    from xnn.model.model import Model

QUANTILES = np.linspace(0, 1, 401)
# Intervals widen by this many of the target's standard deviations, for an input that lies one
# whole training range outside it. That is a little more than a target moves over such a range.
WIDENING = 4.0


@dataclass(frozen=True, eq=False)
class Spread:
    """How large a row's errors tend to be, for each output.

    The `stage` makes features from the prepared row followed by the model's outputs for it, and the
    `weights` make a score of those. Each output's logarithm of the spread runs straight between its
    `levels` at the scores `knots`, and is flat outside them.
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


def bounds(
    model: "Model", coverage: float, xp: Namespace, rows: Array, mean: Array
) -> tuple[Array, Array]:
    """The ends of the interval of each of some prepared `rows`, given the members' `mean`."""
    outputs = model.activate(xp, mean)

    def ends_by(residuals: np.ndarray | None, spread: Spread | None) -> list[Array]:
        factor = spread(xp, rows, outputs) if spread else 1.0
        return [end * factor for end in xp.asarray(margins(residuals, coverage))]

    ends = ends_by(model.outputs.residuals, model.spread)
    for one in model.specialists:
        is_its = one.familiar.excludes(xp, rows)
        ends = list(map(xp.where, (is_its, is_its), ends_by(one.residuals, one.spread), ends))
    unit = 1.0 if model.outputs.scale else outputs
    wider = WIDENING * unit * excess(xp, model.inputs.ranges, rows).sum(axis=1, keepdims=True)
    low, high = (
        model.inputs.times_exposure(model.decode(xp, outputs + end), rows)
        for end in (ends[0] - wider, ends[1] + wider)
    )
    return low, high

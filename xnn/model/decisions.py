"""One yes-or-no decision over some examples: its scores, its curves and its best threshold."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Curve(NamedTuple):
    """The weight of the `true` and the `false` positives, at each of the falling `thresholds`."""

    thresholds: np.ndarray
    true: np.ndarray
    false: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return self.true / np.maximum(self.true + self.false, np.finfo(float).tiny)

    @property
    def recall(self) -> np.ndarray:
        return self.true / self.true[-1]


@dataclass(frozen=True, eq=False)
class Decision:
    """Whether each example is of the class `name`: the `truth`, and what a model `said`."""

    name: str
    truth: np.ndarray
    said: np.ndarray
    probability: np.ndarray | None
    weight: np.ndarray | None

    def share(self, chosen: np.ndarray) -> float:
        """The weighted share of the examples that are `chosen`."""
        return float(np.average(chosen, weights=self.weight))

    @property
    def precision(self) -> float:
        return _ratio(self.share(self.truth & self.said), self.share(self.said))

    @property
    def recall(self) -> float:
        return _ratio(self.share(self.truth & self.said), self.share(self.truth))

    @property
    def balanced_accuracy(self) -> float:
        specificity = _ratio(self.share(~self.truth & ~self.said), self.share(~self.truth))
        return (self.recall + specificity) / 2

    @property
    def f1(self) -> float:
        both = self.share(self.truth) + self.share(self.said)
        return _ratio(2 * self.share(self.truth & self.said), both)

    @cached_property
    def curve(self) -> Curve | None:
        """None without probabilities, or unless there are examples on both sides."""
        if self.probability is None or not 0 < self.share(self.truth) < 1:
            return None
        order = np.argsort(-self.probability)
        falling, truth = self.probability[order], self.truth[order]
        weight = 1.0 if self.weight is None else self.weight[order]
        ends = np.append(np.flatnonzero(np.diff(falling)), len(order) - 1)
        return Curve(falling[ends], *(np.cumsum(side * weight)[ends] for side in (truth, ~truth)))

    @property
    def auc(self) -> float:
        if self.curve is None:
            return np.nan
        true, false = (np.append(0, side) / side[-1] for side in self.curve[1:])
        return float(np.trapezoid(true, false))

    @property
    def average_precision(self) -> float:
        curve = self.curve
        return (
            np.nan if curve is None else float(np.diff(curve.recall, prepend=0) @ curve.precision)
        )

    def best_threshold(self, metric: str) -> float:
        """The threshold with the best "f1" or "balanced_accuracy", midway between two examples."""
        if self.curve is None:
            return 0.5
        thresholds, true, false = self.curve
        if metric == "f1":
            best = np.argmax(true / (true + false + true[-1]))
        else:
            best = np.argmax(true / true[-1] - false / false[-1])
        return float(np.append(thresholds, 0.0)[best : best + 2].mean())


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else np.nan

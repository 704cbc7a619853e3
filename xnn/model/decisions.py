"""One yes-or-no decision over some examples: its scores, its curves and its best threshold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np


class Side(NamedTuple):
    """The sorted probabilities of some examples, and the total weight at or above each."""

    probabilities: np.ndarray
    weight_from: np.ndarray  # ends with a 0, for a threshold above them all

    @classmethod
    def of(cls, probabilities: np.ndarray, weight: np.ndarray | None, chosen: np.ndarray) -> "Side":
        own = probabilities[chosen]
        if weight is None:
            return cls(np.sort(own), np.arange(len(own), -1.0, -1.0))
        order = np.argsort(own)
        return cls(own[order], np.append(np.cumsum(weight[chosen][order][::-1])[::-1], 0))

    def flagged(
        self, thresholds: np.ndarray, side: Literal["left", "right"] = "left"
    ) -> np.ndarray:
        """The weight at or above each threshold; with the `side` "right", above it."""
        return self.weight_from[np.searchsorted(self.probabilities, thresholds, side)]


class Curve(NamedTuple):
    """The weight of the `true` and the `false` positives, at each of the falling `thresholds`.

    The thresholds are the probabilities of the positive examples. `others` are the negative ones.
    """

    thresholds: np.ndarray
    true: np.ndarray
    false: np.ndarray
    others: Side

    @property
    def precision(self) -> np.ndarray:
        return self.true / np.maximum(self.true + self.false, np.finfo(float).tiny)

    @property
    def recall(self) -> np.ndarray:
        return self.true / self.true[-1]

    @property
    def flagged(self) -> np.ndarray:
        """The share of all examples that each threshold flags."""
        return (self.true + self.false) / (self.true[-1] + self.others.weight_from[0])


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
        if self.weight is None:
            return _ratio(int(np.count_nonzero(chosen)), len(chosen))
        return _ratio(float(np.sum(chosen * self.weight)), float(self.weight.sum()))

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
        """The counts at each threshold; None without probabilities, or if a class is absent."""
        if self.probability is None or not 0 < self.share(self.truth) < 1:
            return None
        own, others = (Side.of(self.probability, self.weight, s) for s in (self.truth, ~self.truth))
        thresholds = np.unique(own.probabilities)[::-1]
        return Curve(thresholds, own.flagged(thresholds), others.flagged(thresholds), others)

    @property
    def auc(self) -> float:
        """The chance that an example of the class has a higher probability than another."""
        if (curve := self.curve) is None:
            return np.nan
        above = (curve.false + curve.others.flagged(curve.thresholds, "right")) / 2  # ties are half
        outranked = np.sum(np.diff(curve.recall, prepend=0) * above)
        return float(1 - outranked / curve.others.weight_from[0])

    @property
    def average_precision(self) -> float:
        if (curve := self.curve) is None:
            return np.nan
        return float(np.sum(np.diff(curve.recall, prepend=0) * curve.precision))

    def best_threshold(self, metric: str) -> float:
        """The threshold with the best "f1" or "balanced_accuracy", midway between two examples."""
        if self.curve is None:
            return 0.5
        thresholds, true, false, others = self.curve
        if metric == "f1":
            best = thresholds[np.argmax(true / (true + false + true[-1]))]
        else:
            best = thresholds[np.argmax(true / true[-1] - false / others.weight_from[0])]
        every = np.asarray(self.probability)
        return (float(best) + float(every.max(where=every < best, initial=0))) / 2


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else np.nan

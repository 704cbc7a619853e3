"""The scores of more predictions than fit in memory, summed a part at a time."""

from collections.abc import Iterator

import numpy as np

from xnn.model import metrics
from xnn.model.decisions import Decision
from xnn.model.metrics import TERMS
from xnn.model.predictions import Predictions
from xnn.preprocessing import known_weights

BINS, MOST_BINS = 2**16, 2**20  # of one decision's probabilities, and of all decisions'
LARGEST_LOGIT = 17.0  # beyond which float32 rounds a probability to 1
TINY = np.finfo(float).tiny


class Tally:
    """Gives what `scores` would for all the parts together.

    The areas under curves are of probabilities in fine bins. Every other metric is exact.
    """

    def __init__(self) -> None:
        self.examples, self._total = 0, 0.0
        self._right = 0.0  # the weight of the examples that are classed rightly
        self._sums: dict[str, np.ndarray] = {}  # of each metric's terms, for each target
        self._classes: dict[str, np.ndarray] = {}  # the weight that was found, and the total
        self._cells: dict[int, np.ndarray] = {}  # a decision's weights by truth, answer and bin
        self._weight = self._mean = self._spread = self._errors = np.zeros(1)  # of each target
        self._is_regression, self._has_probabilities = False, True

    def add(self, p: Predictions) -> None:
        weight = np.ones(len(p.labels)) if p.weight is None else p.weight
        cells = weight[:, None] if p.missing is None else known_weights(p.labels, weight)
        self._is_regression = p.is_regression
        for name in TERMS.keys() & metrics.metrics_for(p.is_regression):
            terms = TERMS[name](p).reshape(len(weight), -1)
            self._sums[name] = self._sums.get(name, 0) + _sum(terms, cells)
        if p.is_regression:
            self._add_values(p, cells)
        else:
            self._add_classes(p)
            self._right += weight.sum() * metrics.accuracy(p)
        self.examples, self._total = self.examples + len(weight), self._total + weight.sum()
        self._weight = self._weight + cells.sum(axis=0)

    def scores(self) -> dict[str, float | None]:
        values = {
            name: self._over_targets(self._means(total)) for name, total in self._sums.items()
        }
        values |= self._of_values() if self._is_regression else self._of_classes()
        return metrics.reported(values, self._is_regression)

    def _means(self, sums: np.ndarray) -> np.ndarray:
        return sums / np.maximum(self._weight, TINY)

    def _over_targets(self, values: np.ndarray) -> float:
        """The mean of one value for each target, without the targets that no example had."""
        return float(np.mean(values, where=self._weight > 0))

    def _add_values(self, p: Predictions, cells: np.ndarray) -> None:
        """The squares about the mean are joined as by Chan, Golub and LeVeque."""
        y, predicted = (one.reshape(len(cells), -1) for one in (p.labels, p.predicted))
        added = np.maximum(cells.sum(axis=0), TINY)
        mean, share = _sum(y, cells) / added, added / (self._weight + added)
        shift = mean - self._mean
        self._spread = self._spread + _sum((y - mean) ** 2, cells) + shift**2 * self._weight * share
        self._mean = self._mean + shift * share
        self._errors = self._errors + _sum((y - predicted) ** 2, cells)

    def _of_values(self) -> dict[str, float]:
        return {
            "r2": 1 - self._over_targets(metrics.unexplained(self._errors, self._spread)),
            "rmse": self._over_targets(np.sqrt(self._means(self._errors))),
        }

    def _add_classes(self, p: Predictions) -> None:
        assert p.outputs.classes is not None
        bins = min(BINS, MOST_BINS // len(p.outputs.classes))
        self._has_probabilities &= p.probabilities is not None
        for place, one in enumerate(p.decisions()):
            cells = (2 * one.truth + one.said) * bins + _bin_of(one.probability, bins)
            weights = np.bincount(cells, one.weight, 4 * bins).reshape(2, 2, bins)
            self._cells[place] = self._cells.get(place, 0) + weights
        if not p.outputs.multilabel:
            classes, *sums = metrics.class_sums(p)
            for name, own in zip(classes.astype(str), np.transpose(sums), strict=True):
                self._classes[name] = self._classes.get(name, 0) + own

    def _of_classes(self) -> dict[str, float]:
        names = (*metrics.BY_DECISION, "balanced_accuracy")
        values = metrics.decision_means(self._decisions(), names)
        values["accuracy"] = float(self._right / self._total)
        if self._classes:  # each example has one class
            found, totals = np.transpose(list(self._classes.values()))
            values["balanced_accuracy"] = metrics.mean_recall(found, totals)
        return values

    def _decisions(self) -> Iterator[Decision]:
        for place, cells in self._cells.items():
            truth, said, bins = places = np.nonzero(cells)
            probability = bins / cells.shape[2] if self._has_probabilities else None
            yield Decision(str(place), truth == 1, said == 1, probability, cells[places])


def _sum(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each column's sum, by the weights of its `cells`, which are 0 for a missing target."""
    return np.sum(values * cells, axis=0, where=cells > 0)


def _bin_of(probability: np.ndarray | None, bins: int) -> np.ndarray | int:
    """Bins of equal width in the logit, so that they are fine near 0 and 1 too."""
    if probability is None:
        return 0
    with np.errstate(divide="ignore"):
        logits = np.log(probability) - np.log1p(-np.minimum(probability, 1))
    return ((logits / LARGEST_LOGIT + 1) * (bins / 2)).clip(0, bins - 1).astype(np.intp)

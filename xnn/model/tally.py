"""The scores of more predictions than fit in memory, summed a part at a time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from xnn.model.decisions import Decision
from xnn.model.metrics import METRICS, metrics_for
from xnn.model.predictions import Predictions

MEANS = {"accuracy", "log_loss", "brier", "mae", "deviance", "pinball"}  # over the examples
BINS, MOST_BINS = 2**16, 2**20  # of one decision's probabilities, and of all decisions'
LARGEST_LOGIT = 17.0  # beyond which float32 rounds a probability to 1


class Tally:
    """Gives what `scores` would for all the parts together.

    The areas under curves are of probabilities in fine bins. Every other metric is exact.
    """

    def __init__(self) -> None:
        self.examples, self._weight = 0, 0.0
        self._sums: dict[str, float] = {}
        self._totals: Counter[str] = Counter()  # the weight of each true class
        self._found: Counter[str] = Counter()  # and of its examples that were classed rightly
        self._cells: dict[str, np.ndarray] = {}  # a decision's weights by truth, answer and bin
        self._mean = self._spread = self._errors = np.zeros(1)  # of each target
        self._is_regression = self._is_multilabel = False
        self._has_probabilities = True

    def add(self, p: Predictions) -> None:
        weight = np.ones(len(p.labels)) if p.weight is None else p.weight
        total = float(weight.sum())
        self._is_regression, self._is_multilabel = p.is_regression, p.outputs.multilabel
        for name in MEANS.intersection(metrics_for(p.is_regression)):
            self._sums[name] = self._sums.get(name, 0) + total * METRICS[name].function(p)
        (self._add_values if p.is_regression else self._add_classes)(p, weight)
        self.examples, self._weight = self.examples + len(weight), self._weight + total

    def scores(self) -> dict[str, float | None]:
        values = {name: total / self._weight for name, total in self._sums.items()}
        values |= self._of_values() if self._is_regression else self._of_classes()
        names = metrics_for(self._is_regression)
        return {"accuracy": None} | {
            n: values[n] if np.isfinite(values[n]) else None for n in names
        }

    def _add_values(self, p: Predictions, weight: np.ndarray) -> None:
        """The squares about the mean are joined as by Chan, Golub and LeVeque."""
        y, predicted = (one.reshape(len(weight), -1) for one in (p.labels, p.predicted))
        mean, share = np.average(y, 0, weight), weight.sum() / (self._weight + weight.sum())
        shift = mean - self._mean
        self._spread = self._spread + weight @ (y - mean) ** 2 + shift**2 * self._weight * share
        self._mean = self._mean + shift * share
        self._errors = self._errors + weight @ (y - predicted) ** 2

    def _of_values(self) -> dict[str, float]:
        errors, spread = self._errors, self._spread
        unexplained = np.divide(errors, spread, out=np.sign(errors), where=spread > 0)
        rmse = np.sqrt(errors / self._weight)
        return {"r2": float(1 - unexplained.mean()), "rmse": float(rmse.mean())}

    def _add_classes(self, p: Predictions, weight: np.ndarray) -> None:
        assert p.outputs.classes is not None
        bins = min(BINS, MOST_BINS // len(p.outputs.classes))
        self._has_probabilities &= p.probabilities is not None
        for place, one in enumerate(p.decisions()):
            cells = (2 * one.truth + one.said) * bins + _bin_of(one.probability, bins)
            weights = np.bincount(cells, weight, 4 * bins).reshape(2, 2, bins)
            self._cells[str(place)] = self._cells.get(str(place), 0) + weights
        if not p.outputs.multilabel:
            labels, places = np.unique_inverse(p.labels)
            names, is_right = labels.astype(str).tolist(), p.predicted == p.labels
            self._totals.update(dict(zip(names, np.bincount(places, weight), strict=True)))
            self._found.update(
                dict(zip(names, np.bincount(places, weight * is_right), strict=True))
            )

    def _of_classes(self) -> dict[str, float]:
        names = "auc", "average_precision", "f1", "balanced_accuracy"
        each = np.array([[getattr(one, name) for name in names] for one in self._decisions()])
        defined = (own[~np.isnan(own)] for own in each.T)
        values = {
            n: float(x.mean()) if len(x) else np.nan for n, x in zip(names, defined, strict=True)
        }
        if not self._is_multilabel:
            recalls = [self._found[name] / total for name, total in self._totals.items() if total]
            values["balanced_accuracy"] = float(np.mean(recalls))
        return values

    def _decisions(self) -> Iterator[Decision]:
        for name, cells in self._cells.items():
            truth, said, bins = places = np.nonzero(cells)
            probability = bins / cells.shape[2] if self._has_probabilities else None
            yield Decision(name, truth == 1, said == 1, probability, cells[places])


def _bin_of(probability: np.ndarray | None, bins: int) -> np.ndarray | int:
    """Bins of equal width in the logit, so that they are fine near 0 and 1 too."""
    if probability is None:
        return 0
    with np.errstate(divide="ignore"):
        logits = np.log(probability) - np.log1p(-np.minimum(probability, 1))
    return ((logits / LARGEST_LOGIT + 1) * (bins / 2)).clip(0, bins - 1).astype(np.intp)

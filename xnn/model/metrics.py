"""How good some predictions are. Several targets count equally."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.model.predictions import Predictions, in_common
from xnn.settings import CLASS_METRICS, REGRESSION_METRICS

LEAST_LIKELIHOOD = 1e-7  # about the smallest that float32 tells from 0 beside 1


def accuracy(p: Predictions) -> float:
    """The fraction of examples that are wholly right."""
    return _mean(p, (p.predicted == p.labels).reshape(len(p.labels), -1).all(axis=1))


def balanced_accuracy(p: Predictions) -> float:
    """The mean over the true classes of the fraction of each that is found."""
    places = np.unique(p.labels, return_inverse=True)[1]
    return float(np.mean(np.bincount(places, p.predicted == p.labels) / np.bincount(places)))


def log_loss(p: Predictions) -> float:
    return _mean(p, row_losses(p))


def brier(p: Predictions) -> float:
    """The squared error of the probabilities, summed over the classes."""
    return _mean(p, np.asarray(p.squares, float) - 2 * np.asarray(p.likelihood) + 1)


def auc(p: Predictions) -> float:
    """The area under the ROC curve, as a mean over each class against the rest."""
    if p.probabilities is None or p.outputs.classes is None:
        return np.nan
    classes, labels = in_common(p.outputs.classes, p.labels)
    areas = []
    for name, probabilities in zip(classes, p.probabilities.T, strict=True):
        own, rest = probabilities[labels == name], np.sort(probabilities[labels != name])
        if len(own) and len(rest):
            below = np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")
            areas.append(below.mean() / (2 * len(rest)))
    return float(np.mean(areas)) if areas else np.nan


def r2(p: Predictions) -> float:
    """1 − squared error / variance."""
    error, spread = (
        _squared_errors(p, guess)
        for guess in (p.predicted, np.average(p.labels, axis=0, weights=p.weight))
    )
    return float(1 - np.divide(error, spread, out=np.sign(error), where=spread > 0).mean())


def rmse(p: Predictions) -> float:
    return float(np.sqrt(_squared_errors(p, p.predicted)).mean())


def mae(p: Predictions) -> float:
    return _mean(p, abs(p.predicted - p.labels))


def relative_loss(p: Predictions) -> float:
    """The squared error or the log loss, as a share of that of the best constant prediction."""
    if p.likelihood is None:
        return 1 - r2(p)
    totals = np.bincount(np.unique_inverse(p.labels).inverse_indices, p.weight)
    shares = totals[totals > 0] / totals.sum()
    return log_loss(p) / max(float(-shares @ np.log(shares)), 1e-9)


def row_losses(p: Predictions) -> np.ndarray:
    """Each example's log loss or, for a regression, its squared error."""
    if p.likelihood is None:
        return ((p.predicted - p.labels) ** 2).reshape(len(p.labels), -1).mean(axis=1)
    return -np.log(np.maximum(p.likelihood, LEAST_LIKELIHOOD, dtype=float))


def _squared_errors(p: Predictions, guess: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.atleast_1d(np.average((guess - p.labels) ** 2, axis=0, weights=p.weight))


def _mean(p: Predictions, values: np.ndarray) -> float:
    return float(np.mean(np.average(values, axis=0, weights=p.weight)))


class Metric(NamedTuple):
    """`sign` is 1 if higher is better, and -1 if lower is."""

    function: Callable[[Predictions], float]
    title: str
    sign: int = 1
    pattern: str = ".4g"

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def show(self, value: float | None) -> str:
        return "–" if value is None or np.isnan(value) else format(value, self.pattern)


METRICS = {
    "accuracy": Metric(accuracy, "accuracy", pattern=".2%"),
    "balanced_accuracy": Metric(balanced_accuracy, "balanced accuracy", pattern=".2%"),
    "log_loss": Metric(log_loss, "log loss", -1),
    "brier": Metric(brier, "Brier score", -1),
    "auc": Metric(auc, "AUC", pattern=".4f"),
    "r2": Metric(r2, "R²", pattern=".4f"),
    "rmse": Metric(rmse, "RMSE", -1, ".5g"),
    "mae": Metric(mae, "mean absolute error", -1, ".5g"),
}


def score_name(is_regression: bool) -> str:
    """The metric that `score` means, as in scikit-learn."""
    return "r2" if is_regression else "accuracy"


def score(p: Predictions) -> float:
    return METRICS[score_name(p.is_regression)].function(p)


def scores(p: Predictions) -> dict[str, float | None]:
    """Every metric that suits the task, with None for one that is undefined."""
    names = ("accuracy",) if p.outputs.multilabel else metrics_for(p.is_regression)
    values = {name: METRICS[name].function(p) for name in names}
    return {"accuracy": None} | {name: x if np.isfinite(x) else None for name, x in values.items()}


def metrics_for(is_regression: bool) -> tuple[str, ...]:
    return REGRESSION_METRICS if is_regression else CLASS_METRICS


def check_metric(name: str, is_regression: bool) -> str:
    if name not in (offered := metrics_for(is_regression)):
        task = "a regression" if is_regression else "classes"
        raise XnnError(f"the metric for {task} must be one of {', '.join(offered)}, not {name!r}")
    return name

"""How good some predictions are. Several targets count equally, each over the rows that have it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.maths.losses import Head, Pinball, Tweedie, binary_cross_entropy, poisson
from xnn.model.decisions import Decision
from xnn.model.predictions import Predictions
from xnn.settings import CLASS_METRICS, REGRESSION_METRICS

BY_DECISION = ("auc", "average_precision", "f1")  # the metrics that are means over `decisions`
RARE = 0.2  # the share of the examples below which accuracy says little about a class
LEAST_LIKELIHOOD = 1e-7  # about the smallest that float32 tells from 0 beside 1


def accuracy(p: Predictions) -> float:
    """The fraction of examples that are right in every label that they have."""
    is_right = p.predicted == p.labels
    is_right = is_right if p.missing is None else is_right | p.missing
    return float(np.average(is_right.reshape(len(p.labels), -1).all(axis=1), weights=p.weight))


def balanced_accuracy(p: Predictions) -> float:
    """The mean over the true classes of the fraction of each that is found."""
    if p.outputs.multilabel:
        return _mean_of(one.balanced_accuracy for one in p.decisions())
    _, found, totals = class_sums(p)
    return mean_recall(found, totals)


def class_sums(p: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true classes, the weight of each that is classed rightly, and the total of each."""
    (classes, places), is_right = np.unique_inverse(p.labels), p.predicted == p.labels
    found = np.bincount(places, is_right if p.weight is None else is_right * p.weight)
    return classes, found, np.bincount(places, p.weight)


def mean_recall(found: np.ndarray, totals: np.ndarray) -> float:
    return float(np.mean(found[totals > 0] / totals[totals > 0]))


def log_loss(p: Predictions) -> float:
    return p.mean(row_losses(p) if p.missing is None else _losses(p))


def _losses(p: Predictions) -> np.ndarray:
    """The log loss or, for a regression, the squared error, with a column for each target."""
    if p.outputs.multilabel:
        return binary_cross_entropy(np, p.probabilities, p.labels.astype(float))
    if p.likelihood is None:
        return ((p.predicted - p.labels) ** 2).reshape(len(p.labels), -1)
    return -np.log(np.maximum(p.likelihood, LEAST_LIKELIHOOD, dtype=float))[:, None]


def _brier_scores(p: Predictions) -> np.ndarray:
    """The squared error of the probabilities, summed over the classes: both of them, if two."""
    if p.outputs.multilabel:
        return 2 * (p.probabilities - p.labels) ** 2
    return np.asarray(p.squares, float) - 2 * np.asarray(p.likelihood) + 1


def auc(p: Predictions) -> float:
    """The area under the ROC curve, as a mean over each class against the rest."""
    return _mean_of(one.auc for one in p.decisions())


def average_precision(p: Predictions) -> float:
    """The area under the precision-recall curve: of the positive class, or a mean over many."""
    return _mean_of(one.average_precision for one in p.decisions())


def f1(p: Predictions) -> float:
    """The harmonic mean of precision and recall: of the positive class, or a mean over many."""
    return _mean_of(one.f1 for one in p.decisions())


def r2(p: Predictions) -> float:
    """1 − squared error / variance."""
    errors, spread = (_squared_errors(p, guess) for guess in (p.predicted, p.means(p.labels)))
    return 1 - p.over_targets(unexplained(errors, spread))


def unexplained(errors: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each target's 1 − R², from its squared `errors` and its squares about its mean."""
    return np.divide(errors, spread, out=np.sign(errors), where=spread > 0)


def rmse(p: Predictions) -> float:
    return p.over_targets(np.sqrt(_squared_errors(p, p.predicted)))


def _absolute_errors(p: Predictions) -> np.ndarray:
    return abs(p.predicted - p.labels)


def _deviances(p: Predictions) -> np.ndarray:
    """The Poisson or Tweedie deviance, for a model that was trained with that loss."""
    power = p.outputs.head.power if p.outputs.head else None
    if power is None or (p.labels < 0).any():
        return np.full(p.labels.shape, np.nan)
    half: Any = poisson if power == 1 else Tweedie(power)
    with np.errstate(all="ignore"):
        return 2 * half(np, np.maximum(p.predicted, 1e-12, dtype=float), p.labels)


def _pinball_losses(p: Predictions) -> np.ndarray:
    """The pinball loss, for a model that predicts a quantile."""
    quantile = p.outputs.head.quantile if p.outputs.head else None
    return Pinball(np.nan if quantile is None else quantile)(np, p.predicted, p.labels)


# The metrics that are the mean of a term for each example and target.
TERMS = {
    "log_loss": _losses,
    "brier": _brier_scores,
    "mae": _absolute_errors,
    "deviance": _deviances,
    "pinball": _pinball_losses,
}


def mean_term(name: str, p: Predictions) -> float:
    return p.mean(TERMS[name](p))


def relative_loss(p: Predictions) -> float:
    """The squared error or the log loss, as a share of that of the best constant prediction."""
    if p.outputs.multilabel:
        shares = p.means(p.labels)
        return log_loss(p) / max(p.over_targets(binary_cross_entropy(np, shares, shares)), 1e-9)
    if p.likelihood is None:
        return 1 - r2(p)
    totals = np.bincount(np.unique_inverse(p.labels).inverse_indices, p.weight)
    shares = totals[totals > 0] / totals.sum()
    return log_loss(p) / max(float(-shares @ np.log(shares)), 1e-9)


def row_losses(p: Predictions) -> np.ndarray:
    """Each example's log loss or, for a regression, its squared error."""
    return _losses(p).mean(axis=1, where=True if p.missing is None else ~p.missing)


def _squared_errors(p: Predictions, guess: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return p.means((guess - p.labels) ** 2)


def _mean_of(values: Iterable[float]) -> float:
    """The mean of the `values` that are defined."""
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan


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
        if value is None or np.isnan(value):
            return "–"
        shown = format(value, self.pattern)
        return f"{float(shown):.0f}" if "e+" in shown and abs(value) < 1e15 else shown


METRICS = {
    "accuracy": Metric(accuracy, "accuracy", pattern=".2%"),
    "balanced_accuracy": Metric(balanced_accuracy, "balanced accuracy", pattern=".2%"),
    "log_loss": Metric(log_loss, "log loss", -1),
    "brier": Metric(partial(mean_term, "brier"), "Brier score", -1),
    "auc": Metric(auc, "AUC", pattern=".4f"),
    "average_precision": Metric(average_precision, "average precision", pattern=".4f"),
    "f1": Metric(f1, "F1", pattern=".4f"),
    "r2": Metric(r2, "R²", pattern=".4f"),
    "rmse": Metric(rmse, "RMSE", -1, ".5g"),
    "mae": Metric(partial(mean_term, "mae"), "mean absolute error", -1, ".5g"),
    "deviance": Metric(partial(mean_term, "deviance"), "deviance", -1, ".5g"),
    "pinball": Metric(partial(mean_term, "pinball"), "pinball loss", -1, ".5g"),
}


def score_name(is_regression: bool) -> str:
    """The metric that `score` means, as in scikit-learn."""
    return "r2" if is_regression else "accuracy"


def has_rare_class(p: Predictions) -> bool:
    """Whether one of two classes is rare, or all but one of several classes together are."""
    if p.is_regression or p.outputs.multilabel:
        return False
    totals = np.bincount(np.unique_inverse(p.labels).inverse_indices, p.weight)
    if p.outputs.is_binary:
        return bool(len(totals) == 2 and totals.min() < RARE * totals.sum())
    return bool(totals.max() > (1 - RARE) * totals.sum())


def usual_metric(p: Predictions) -> str:
    """The metric to lead with. Accuracy would praise a model that never names a rare class."""
    if (p.outputs.multilabel or has_rare_class(p)) and np.isfinite(auc(p)):
        return "auc"
    return own_metric(p.outputs.head) or score_name(p.is_regression)


def by_target(p: Predictions) -> dict[str, dict[str, float]]:
    """The R² and the errors of each of a regression's several targets, in its own units."""
    if not p.is_regression or p.labels.ndim < 2 or p.labels.shape[1] < 2:
        return {}
    errors, spread = (_squared_errors(p, guess) for guess in (p.predicted, p.means(p.labels)))
    each = np.stack(
        [1 - unexplained(errors, spread), np.sqrt(errors), p.means(_absolute_errors(p))]
    )
    names = p.outputs.names or [f"target {place + 1}" for place in range(each.shape[1])]
    return {
        name: dict(zip(("r2", "rmse", "mae"), own.tolist(), strict=True))
        for name, own in zip(names, each.T, strict=True)
        if np.isfinite(own).all()
    }


def score(p: Predictions) -> float:
    return METRICS[score_name(p.is_regression)].function(p)


def scores(p: Predictions) -> dict[str, float | None]:
    """Every metric that suits the task, with None for one that is undefined."""
    # One sort of each class's probabilities serves both areas.
    values = {} if p.is_regression else decision_means(p.decisions(), BY_DECISION)
    others = (name for name in metrics_for(p.is_regression) if name not in values)
    return reported(values | {name: METRICS[name].function(p) for name in others}, p.is_regression)


def decision_means(decisions: Iterable[Decision], names: Sequence[str]) -> dict[str, float]:
    """The mean over the `decisions` of each of their scores with these `names`."""
    each = [[getattr(one, name) for name in names] for one in decisions]
    return dict(zip(names, map(_mean_of, zip(*each, strict=True)), strict=True))


def reported(values: dict[str, float], is_regression: bool) -> dict[str, float | None]:
    """The `values` in the order of the task's metrics, with None for one that is not finite."""
    names = metrics_for(is_regression)
    return {"accuracy": None} | {n: values[n] if np.isfinite(values[n]) else None for n in names}


def metrics_for(is_regression: bool) -> tuple[str, ...]:
    return REGRESSION_METRICS if is_regression else CLASS_METRICS


def own_metric(head: Head | None) -> str | None:
    """The metric that only a model with this `head` has, if there is one."""
    if head and head.power:
        return "deviance"
    return "pinball" if head and head.quantile else None


def check_metric(name: str, is_regression: bool, heads: Iterable[Head | None] = ()) -> str:
    """The `name`, if that metric can score the task and models with these `heads`."""
    if name in ("deviance", "pinball") and any(own_metric(head) != name for head in heads):
        losses = "quantile" if name == "pinball" else "poisson or tweedie"
        raise XnnError(f"the metric {name} is for models with the {losses} loss")
    if name not in (offered := metrics_for(is_regression)):
        task = "a regression" if is_regression else "classes"
        raise XnnError(f"the metric for {task} must be one of {', '.join(offered)}, not {name!r}")
    return name

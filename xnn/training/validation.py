"""Measuring a network on held-out examples after each epoch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xnn.maths import Array
from xnn.maths.step import Objective
from xnn.model import Model
from xnn.model.metrics import METRICS, relative_loss, score
from xnn.model.predictions import Predictions, labels_only
from xnn.preprocessing import has_missing, known_mean

LOSS = "loss"  # the name, as a metric, of the loss that training minimises


class Measurement(NamedTuple):
    score: float  # the accuracy or R²
    metric: float | None  # signed so that higher is better
    loss: float | None
    relative_loss: float  # the squared error or log loss, as a share of the best constant's


@dataclass(frozen=True, eq=False)
class Validation:
    """The inputs `x` and labels `y` of some held-out examples.

    The `metric` selects the best epoch and decides when to stop; without one they are only
    measured. `with_loss` also records their loss, without the penalty or dropout.
    """

    x: Array
    y: np.ndarray
    weight: np.ndarray | None = None
    metric: str | None = None
    with_loss: bool = False
    every: int = 1  # the epochs between measurements; the last epoch is always measured

    def measure(
        self, parts: Iterable[np.ndarray], model: Model, objective: Objective
    ) -> Measurement:
        """Score the outputs of the `model`'s network for `x`, which come in `parts`."""
        loss = None
        if self.with_loss or self.metric == LOSS:
            parts = [np.concatenate(list(parts))]
            targets = model.outputs.encode(self.y, model.dtype)
            loss = mean_loss(objective, parts[0], targets, self.weight)
        decoded = (model.decode(np, part) for part in parts)
        predictions = Predictions.gather(labels_only(self.y), model.outputs, decoded, self.weight)
        metric = -loss if self.metric == LOSS and loss is not None else None
        if chosen := METRICS.get(self.metric or ""):
            metric = chosen.sign * chosen.function(predictions)
        return Measurement(score(predictions), metric, loss, relative_loss(predictions))


def mean_loss(
    objective: Objective, outputs: np.ndarray, targets: np.ndarray, weight: np.ndarray | None
) -> float:
    return float(np.average(example_losses(objective, outputs, targets), weights=weight))


def example_losses(objective: Objective, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each example's loss, without the penalty. `targets` are as `Examples` holds them."""
    with np.errstate(all="ignore"):
        y = objective.targets(np, targets, outputs)
        losses = objective.loss.value(np, outputs, y)
        return (np.where(np.isnan(y), 0, losses) if has_missing(targets) else losses).sum(axis=1)


def constant_loss(objective: Objective, targets: np.ndarray, units: int) -> float:
    """The loss of always predicting the mean of some `targets`."""
    like = np.empty((0, units), np.float32)
    mean = known_mean(objective.targets(np, targets, like))[None]
    return mean_loss(objective, np.repeat(mean, len(targets), axis=0), targets, None)

"""Measuring a network on held-out examples after each epoch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xnn.arrays import on_host
from xnn.maths import Array
from xnn.maths.step import Objective
from xnn.model import Model
from xnn.model.metrics import METRICS, score, unexplained
from xnn.model.predictions import Predictions, labels_only

LOSS = "loss"  # as a metric: the one that training descends


class Measurement(NamedTuple):
    score: float  # the accuracy or R²
    metric: float | None  # signed so that higher is better
    loss: float | None
    unexplained: float  # the squared error or log loss, as a share of the best constant's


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
    every: int = 1  # so many epochs, and after the last

    def measure(self, model: Model, objective: Objective) -> Measurement:
        parts, loss = map(on_host, model.forward(self.x)), None
        if self.with_loss or self.metric == LOSS:
            outputs = np.concatenate(list(parts))
            targets = objective.targets(np, model.outputs.encode(self.y, model.dtype), outputs)
            with np.errstate(all="ignore"):
                losses = objective.loss.value(np, outputs, targets).sum(axis=1)
                parts, loss = (
                    map(on_host, [outputs]),
                    float(np.average(losses, weights=self.weight)),
                )
        decoded = (model.decode(np, part) for part in parts)
        predictions = Predictions.gather(labels_only(self.y), model.outputs, decoded, self.weight)
        metric = -loss if self.metric == LOSS and loss is not None else None
        if chosen := METRICS.get(self.metric or ""):
            metric = chosen.sign * chosen.function(predictions)
        return Measurement(score(predictions), metric, loss, unexplained(predictions))

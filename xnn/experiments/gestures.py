"""A network learns to see a thumbs-down gesture."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.experiments.method import CLASSIC, Method, Report
from xnn.jobs.answers import Answers, answer
from xnn.model import Model
from xnn_backends import Backend
from xnn_data import Dataset

METHODS = {
    "classic": Method(
        replace(CLASSIC, hidden=(100,), epochs=1000, shuffle=False, initial_range=0.01),
        "The exercise fixes every setting. The weights start small, so that each sigmoid begins "
        "on the steep part of its curve, and random, so that the hidden units can come to differ.",
    ),
}


@dataclass(frozen=True, eq=False)
class GesturesResult:
    method: Method
    model: Model
    losses: list[float]  # one an epoch
    train: Answers
    test: Answers

    @property
    def baseline(self) -> float:
        """The score of always saying no."""
        return float(np.mean(self.test.labels == 0))

    def summary(self) -> dict[str, Any]:
        return {
            "accuracy": self.test.score(),
            "train_accuracy": self.train.score(),
            "baseline": self.baseline,
            "predictions": self.test.records(),
        }


def run_gestures(
    train: Dataset,
    test: Dataset,
    method: Method = METHODS["classic"],
    *,
    seed: int = 0,
    device: str | Backend = "auto",
    report: Report | None = None,
) -> GesturesResult:
    """Train on one list and answer for both. The label 1 means "down"."""
    model, progress = method.train(
        method.recipe, train, classes=(0, 1), seed=seed, device=device, report=report
    )
    return GesturesResult(method, model, progress.losses, answer(model, train), answer(model, test))

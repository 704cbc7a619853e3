"""A network with hidden layers learns all ten digits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.experiments.method import CLASSIC, Method, Report, check_sizes, random_subset, shares
from xnn.jobs.answers import Answers, answer, labels_of
from xnn.model import Model
from xnn.training import Recipe
from xnn_backends import Backend
from xnn_data import Dataset

METHODS = {
    "classic": Method(
        replace(CLASSIC, epochs=20),
        "This is back-propagation in its textbook form. Every unit is a sigmoid, each output is "
        "trained towards 1 for its own digit and 0 for the others, and the weights move after "
        "every example. One hidden layer of 100 units can combine strokes into shapes, which a "
        "single unit cannot do, and is still quick to train.",
    ),
    "fast": Method(
        Recipe(
            hidden=(256,),
            rate=4e-3,
            schedule="one_cycle",
            epochs=10,
            batch_size=128,
            dropout=0.1,
            label_smoothing=0.05,
        ),
        "Rectified units do not flatten out as sigmoids do, and the cross-entropy keeps a steep "
        "slope while an answer is badly wrong, so a few epochs are enough. Adam gives each weight "
        "its own step size, which suits pixels that are seldom inked. The rate first rises and "
        "then falls to zero, so that training ends settled. Dropout and softened targets "
        "discourage learning the training images by heart.",
    ),
}


@dataclass(frozen=True)
class DigitsRun:
    size: int
    accuracy: float
    train_accuracy: float
    losses: list[float]  # one an epoch


@dataclass(frozen=True, eq=False)
class DigitsResult:
    method: Method
    runs: list[DigitsRun]
    model: Model  # of the largest size
    answers: Answers  # its answers on the test set

    def summary(self) -> dict[str, Any]:
        return {
            "runs": [
                {"size": run.size, "accuracy": run.accuracy, "train_accuracy": run.train_accuracy}
                for run in self.runs
            ],
            "classes": self.answers.classes.tolist(),
            "confusion": self.answers.confusion().tolist(),
        }


def run_digits(
    train: Dataset,
    test: Dataset,
    method: Method = METHODS["fast"],
    *,
    sizes: Sequence[int] | None = None,
    seed: int = 0,
    device: str | Backend = "auto",
    report: Report | None = None,
) -> DigitsResult:
    """Train a network on a random subset of `train` at each size, and test each."""
    if sizes is None:
        sizes = [max(len(train) // part, 1) for part in (60, 6, 1) if len(train) >= 10 * part]
        sizes = sizes if len(sizes) > 1 else [-(-len(train) // 2), len(train)]
    sizes, classes, runs = check_sizes(sizes, len(train)), np.unique(labels_of(train)), []
    for size, tell in zip(sizes, shares(report, sizes), strict=True):
        part = train if size == len(train) else train.take(random_subset(len(train), size, seed))
        model, progress = method.train(
            method.recipe, part, classes=classes, seed=seed, device=device, report=tell
        )
        answers = answer(model, test)
        runs.append(DigitsRun(size, answers.score(), answer(model, part).score(), progress.losses))
    return DigitsResult(method, runs, model, answers)

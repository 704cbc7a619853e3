"""A network learns to see a thumbs-down gesture."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from xnn.exercises.library import LibraryResult
from xnn.exercises.method import CLASSIC, Method, inputs_for, set_up, voting
from xnn.exercises.plateau import Plateau, plateau_of
from xnn.images.features import Features
from xnn.model import Model
from xnn.model.metrics import accuracy, balanced_accuracy
from xnn.model.predictions import Predictions
from xnn.training import Recipe
from xnn.training.optimisations import Optimisations
from xnn.training.run import ProgressCallback
from xnn.workflows.prepare.splits import Split
from xnn_backends import Backend
from xnn_data import Dataset

METHODS = {
    "classic": Method(
        replace(CLASSIC, hidden=(100,), epochs=1000, shuffle=False, initial_range=0.01),
        "The exercise fixes every setting. The weights start small, so that each sigmoid begins "
        "on the steep part of its curve, and random, so that the hidden units can come to differ.",
    ),
    "best": Method(
        Recipe(
            hidden=(64,),
            rate=3e-3,
            schedule="one_cycle",
            epochs=100,
            batch_size=32,
            weight_decay=0.05,
            label_smoothing=0.05,
            features=Features(directions=8, grid=6, signed=False, blur=0.45),
            distort=1.5,
        ),
        "Grey levels say more about the wall and the lighting than about the hand. So this network "
        "sees edges instead: how much outline runs in each direction near each point, whether it "
        "is light on dark or dark on light, and scaled to one contrast. Training on shifted, "
        "turned and bent copies of the images teaches it that the hand's exact place does not "
        "matter. The settings were chosen beforehand, by cross-validation "
        "on the exercise's own training list.",
    ),
}


@dataclass(frozen=True, eq=False)
class GesturesResult:
    method: Method
    model: Model
    losses: list[float]  # one an epoch
    train: Predictions
    test: Predictions
    seconds: float  # of training alone
    optimisations: Optimisations
    plateau: Plateau | None
    library: LibraryResult | None = None

    @property
    def baseline(self) -> float:
        """The score of always saying no."""
        return float(np.mean(self.test.labels == 0))

    def summary(self) -> dict[str, Any]:
        return {
            "accuracy": accuracy(self.test),
            "train_accuracy": accuracy(self.train),
            "balanced_accuracy": balanced_accuracy(self.test),
            "baseline": self.baseline,
            "seconds": self.seconds,
            "plateau_epochs": self.plateau and self.plateau.epochs,
            "library": self.library and asdict(self.library),
            "predictions": self.test.records(),
        }


def run_gestures(
    train: Dataset,
    test: Dataset,
    method: Method = METHODS["classic"],
    *,
    seed: int = 0,
    device: str | Backend = "auto",
    report: ProgressCallback | None = None,
) -> GesturesResult:
    """Train on one list and predict for both. The label 1 means "down"."""
    inputs = inputs_for(train)
    maker, runner = set_up(train, (0, 1), inputs, device)
    started = time.perf_counter()
    fits = runner.run(method.trials(maker, Split(np.arange(len(train))), seed), report)
    seconds = time.perf_counter() - started
    model, losses = voting(inputs, fits, runner.backend)
    assert fits[0].optimisations is not None
    return GesturesResult(
        method,
        model,
        losses,
        model.predictions(train),
        model.predictions(test),
        seconds,
        fits[0].optimisations,
        plateau_of(fits[0], runner),
    )

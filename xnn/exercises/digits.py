"""A network with hidden layers learns all ten digits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from xnn.exercises.method import CLASSIC, Method, training_set
from xnn.images.features import Pose
from xnn.model import Model
from xnn.model.metrics import accuracy
from xnn.model.predictions import Predictions, labels_of
from xnn.training import Recipe
from xnn.training.parallel import shares
from xnn.training.run import Report
from xnn.training.splits import check_sizes, random_subset
from xnn_backends import Backend
from xnn_data import Dataset

FAST = Recipe(
    hidden=(128,),
    activation="silu",
    rate=6e-3,
    schedule="one_cycle",
    epochs=5,
    batch_size=128,
    weight_decay=0.05,
    label_smoothing=0.1,
    features="digit",
)
POSES = (
    Pose(),
    Pose(aspect=0.1),
    Pose(aspect=0.9, reach=2.0),
    Pose(slant=0.0),
    Pose(aspect=0.2, slant=0.1),
    Pose(aspect=0.8, slant=0.3),
    None,
)
METHODS = {
    "classic": Method(
        replace(CLASSIC, epochs=20),
        "This is back-propagation in its textbook form. Every unit is a sigmoid, each output is "
        "trained towards 1 for its own digit and 0 for the others, and the weights move after "
        "every example. One hidden layer of 100 units can combine strokes into shapes, which a "
        "single unit cannot do, and is still quick to train.",
    ),
    "fast": Method(
        FAST,
        "The same digit can be written anywhere, at any slant and size, so each image is first "
        "brought to a standard pose. What then tells digits apart is which way their strokes run "
        "in each region, so the network sees edges by direction, and not pixels. With such inputs "
        "a small network and a few epochs are enough. The cross-entropy keeps a steep slope while "
        "a prediction is badly wrong, Adam gives each weight its own step size, and the rate rises "
        "and then falls to zero, so that training ends settled.",
        least_steps=600,
    ),
    "best": Method(
        replace(FAST, hidden=(256,), rate=4e-3, epochs=20, label_smoothing=0.05, distort=1.4),
        "Several networks vote. Each sees edges by direction, as in the fast recipe, but in a pose "
        "of its own: with more or less of the slant removed, and the proportions kept or made "
        "square. They therefore make different mistakes, which their mean outvotes. Each trains on "
        "randomly bent, turned and thickened copies of the images, which fade into the real ones.",
        poses=POSES,
        least_steps=1000,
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
    predictions: Predictions  # its own, on the test set

    def summary(self) -> dict[str, Any]:
        return {
            "runs": [
                {"size": run.size, "accuracy": run.accuracy, "train_accuracy": run.train_accuracy}
                for run in self.runs
            ],
            "classes": self.predictions.classes.tolist(),
            "confusion": self.predictions.confusion().tolist(),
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
    sizes, runs = check_sizes(sizes, len(train)), []
    examples = training_set(train, labels_of(train), device)
    for size, tell in zip(sizes, shares(report, sizes), strict=True):
        rows = None if size == len(train) else random_subset(len(train), size, seed)
        model, losses = method.train(examples, rows, seed, tell)
        predictions, seen = model.predictions(test), examples.predictions(model, rows)
        runs.append(DigitsRun(size, accuracy(predictions), accuracy(seen), losses))
    return DigitsResult(method, runs, model, predictions)

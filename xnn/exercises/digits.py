"""A network with hidden layers learns all ten digits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.exercises.method import CLASSIC, Method, training_set
from xnn.exercises.scoring import predictions_of
from xnn.images.distortion import Distortion
from xnn.images.drawing import draw_digits, holds_digits
from xnn.images.features import Features, Pose
from xnn.images.frames import CHUNK
from xnn.model import Model
from xnn.model.metrics import accuracy
from xnn.model.predictions import Predictions, labels_of
from xnn.training import Recipe
from xnn.training.parallel import shares
from xnn.training.run import Report
from xnn.training.splits import check_sizes, random_subset
from xnn_backends import Backend
from xnn_data import Dataset
from xnn_data.dataset import NumberedNames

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
BEST = replace(
    FAST,
    hidden=(384,),
    rate=3e-3,
    epochs=16,
    weight_decay=0.01,
    label_smoothing=0.05,
    features=Features(Pose(side=20), grid=6),
    distort=Distortion(epochs=2).times(1.4),  # new features cost more than an epoch
)
POSES = (
    Pose(side=20),
    Pose(side=20, aspect=0.1),
    Pose(side=20, aspect=0.9, reach=2.0),
    Pose(side=20, slant=0.0),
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
        drawn_share=0.05,
    ),
    "best": Method(
        BEST,
        "Several networks vote. Each sees edges by direction, as in the fast recipe, but in a pose "
        "of its own: with the slant removed or left, and the proportions kept or made "
        "square. They therefore make different mistakes, which their mean outvotes. Each trains on "
        "randomly bent, turned and thickened copies of the images, which fade into the real ones.",
        poses=POSES,
        least_steps=600,
        drawn_share=0.025,
    ),
}


@dataclass(frozen=True)
class DigitsRun:
    size: int
    accuracy: float
    train_accuracy: float
    losses: list[float]  # one an epoch
    drawn: int  # the digits that xnn drew and trained on besides


@dataclass(frozen=True, eq=False)
class DigitsResult:
    method: Method
    runs: list[DigitsRun]
    model: Model  # of the largest size
    predictions: Predictions  # its own, on the test set

    def summary(self) -> dict[str, Any]:
        return {
            "runs": [
                {key: getattr(run, key) for key in ("size", "accuracy", "train_accuracy", "drawn")}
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
    sizes, trained = check_sizes(sizes, len(train)), []
    joined = _with_drawn_digits(train, method.drawn_share, seed)
    examples = training_set(joined, labels_of(train), device)
    for size, tell in zip(sizes, shares(report, sizes), strict=True):
        drawn, rows = (len(joined) - len(train)) * size // len(train), None
        if size < len(train):
            rows = np.append(random_subset(len(train), size, seed), len(train) + np.arange(drawn))
        model, losses = method.train(examples, rows, seed, tell)
        seen = examples.predictions(model, rows)
        train_accuracy = float(np.mean((seen.predicted == seen.labels)[:size]))
        trained.append((model, train_accuracy, losses, drawn))
    tested = predictions_of([model for model, *_ in trained], test, examples.backend)
    runs = [
        DigitsRun(size, accuracy(predictions), train_accuracy, losses, drawn)
        for size, predictions, (_, train_accuracy, losses, drawn) in zip(
            sizes, tested, trained, strict=True
        )
    ]
    return DigitsResult(method, runs, model, tested[-1])


def _with_drawn_digits(train: Dataset, share: float, seed: int) -> Dataset:
    """`train`, followed by that `share` of drawn digits if it holds frames of the ten digits."""
    count, labels = int(share * len(train)), labels_of(train)
    if not (count and holds_digits(train)):
        return train
    frames, digits = draw_digits(count, seed)
    y = np.append(labels, digits.astype(labels.dtype))
    x = np.empty((len(y), frames.shape[1]), np.float32)
    for start in range(0, len(train), CHUNK):  # so that there is never a second copy of them all
        part = train.rows[start : start + CHUNK]
        x[start : start + len(part)] = part
    x[len(train) :] = frames
    return Dataset(x, y, NumberedNames("image ", range(len(y))), train.image_shape)

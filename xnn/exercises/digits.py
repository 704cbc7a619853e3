"""A network with hidden layers learns all ten digits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.exercises.method import CLASSIC, Method, inputs_for, set_up, voting
from xnn.images.distortion import Distortion
from xnn.images.drawing import draw_digits, holds_digits
from xnn.images.features import Features, Pose
from xnn.images.frames import CHUNK
from xnn.model import Model
from xnn.model.metrics import accuracy
from xnn.model.predictions import Predictions, labels_of, labels_only
from xnn.options import ExerciseOptions
from xnn.training import Recipe
from xnn.training.parallel import shares
from xnn.training.run import ProgressCallback
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.prepare.splits import Split, check_sizes, held_out, random_subset
from xnn_backends import Backend
from xnn_data import DataError, Dataset, as_digits
from xnn_data.dataset import NumberedNames

TEST_FRACTION = 0.2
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
    drawn: int  # the number of synthetic digits that were added to the training set


@dataclass(frozen=True, eq=False)
class DigitsResult:
    method: Method
    runs: list[DigitsRun]
    model: Model  # trained at the largest size
    predictions: Predictions  # the model's, for the test set

    def summary(self) -> dict[str, Any]:
        return {
            "runs": [
                {key: getattr(run, key) for key in ("size", "accuracy", "train_accuracy", "drawn")}
                for run in self.runs
            ],
            "classes": self.predictions.classes.tolist(),
            "confusion": self.predictions.confusion().tolist(),
        }


def load_digits(source: str, options: ExerciseOptions) -> tuple[Dataset, Dataset]:
    """Images of digits to train on, and others to test on, held out if there is no test set."""
    rows = read_rows(source, options, grey=True)
    train, test = as_digits(rows.train, source), rows.test
    if test is not None:
        return train, as_digits(test, options.get("test", source))
    is_held = held_out(labels_of(train), TEST_FRACTION, options.get("seed", 0))
    if not is_held.any():
        raise DataError(source, "has too few examples to keep some for testing: give --test")
    note = f"There is no test set, so {np.sum(is_held):,} examples serve as one."
    return train.take(~is_held), train.take(is_held).noting(note)


def run_digits(
    train: Dataset,
    test: Dataset,
    method: Method = METHODS["fast"],
    *,
    sizes: Sequence[int] | None = None,
    seed: int = 0,
    device: str | Backend = "auto",
    report: ProgressCallback | None = None,
) -> DigitsResult:
    """Train a network on a random subset of `train` at each size, and test each."""
    if sizes is None:
        sizes = [max(len(train) // part, 1) for part in (60, 6, 1) if len(train) >= 10 * part]
        sizes = sizes if len(sizes) > 1 else [-(-len(train) // 2), len(train)]
    sizes, runs, inputs = check_sizes(sizes, len(train)), [], inputs_for(train)
    joined = _with_drawn_digits_and_test(train, test, method.drawn_share, seed)
    maker, runner = set_up(joined, labels_of(train), inputs, device)
    first_test = len(joined) - len(test)
    for size, tell in zip(sizes, shares(report, sizes), strict=True):
        drawn = (first_test - len(train)) * size // len(train)
        real = random_subset(len(train), size, seed) if size < len(train) else np.arange(size)
        split = Split(
            np.append(real, len(train) + np.arange(drawn)), np.arange(first_test, len(joined))
        )
        fits = runner.run(method.trials(maker, split, seed), tell)
        model, losses = voting(inputs, fits, runner.backend)
        tested = model.predictions_from(test, [np.asarray(fit.held_logits) for fit in fits])
        logits = [runner.examples.logits(fit.trial.encoder, [fit.member], real)[0] for fit in fits]
        seen = model.predictions_from(labels_only(labels_of(train)[real]), logits)
        runs.append(DigitsRun(size, accuracy(tested), accuracy(seen), losses, drawn))
    return DigitsResult(method, runs, model, tested)


def _with_drawn_digits_and_test(train: Dataset, test: Dataset, share: float, seed: int) -> Dataset:
    """`train`, then that `share` of drawn digits if it holds the ten digits, then `test`.

    The test images are included so that their features are computed once, but with dummy labels.
    """
    labels, width = labels_of(train), train.rows.shape[1]
    count = int(share * len(train)) if share and holds_digits(train) else 0
    frames, digits = draw_digits(count, seed) if count else (np.empty((0, width)), labels[:0])
    y = np.concatenate([labels, digits.astype(labels.dtype), np.repeat(labels[:1], len(test))])
    x, end = np.empty((len(y), width), np.float32), 0
    for rows in (train.rows, frames, test.rows):
        for start in range(0, len(rows), CHUNK):  # so that there is never a second copy of them all
            part = rows[start : start + CHUNK]
            x[end : end + len(part)], end = part, end + len(part)
    return Dataset(x, y, NumberedNames("image ", range(len(y))), train.image_shape)

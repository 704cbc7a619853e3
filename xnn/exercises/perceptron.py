"""One sigmoid unit learns to tell one digit from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.exercises.method import CLASSIC, set_up
from xnn.maths.network import Layer, Parameters
from xnn.model import Inputs, Model, Outputs
from xnn.model.predictions import labels_of
from xnn.training import Recipe
from xnn.training.run import ProgressCallback
from xnn.workflows.prepare.splits import Split, check_sizes, random_subset
from xnn_backends import Backend
from xnn_data import Dataset

RECIPE = replace(CLASSIC, hidden=(), epochs=20, shuffle=False)
SIZES = (100, 300, 1_000, 3_000, 10_000)


@dataclass(frozen=True, eq=False)
class PerceptronResult:
    digit: str
    recipe: Recipe
    train: Dataset
    test: Dataset
    sizes: list[int]
    accuracies: np.ndarray  # (sizes, runs)
    baseline: float  # the score of never naming the digit
    model: Model  # of the last run at the largest size
    found: float  # the share of the digit's test images that `model` recognises

    @property
    def weights(self) -> np.ndarray:
        """A weight for each pixel, then that of the input fixed at −1, which is minus the bias."""
        [(weights, bias)] = self.model.members[0].layers
        return np.append(weights, -bias)

    def summary(self) -> dict[str, Any]:
        curve = zip(self.sizes, self.accuracies.tolist(), strict=True)
        return {
            "digit": int(self.digit) if self.digit.isdecimal() else self.digit,
            "curve": [{"size": size, "accuracies": accuracies} for size, accuracies in curve],
            "baseline": self.baseline,
            "bias_weight": float(self.weights[-1]),
        }


def run_perceptron(
    train: Dataset,
    test: Dataset,
    *,
    digit: str = "7",
    sizes: Sequence[int] | None = None,
    runs: int = 5,
    recipe: Recipe = RECIPE,
    seed: int = 0,
    device: str | Backend = "auto",
    report: ProgressCallback | None = None,
) -> PerceptronResult:
    """Train `runs` times at each size, each time on a new subset of `train`, and test each."""
    wanted, truth = (labels_of(part).astype(str) == digit for part in (train, test))
    if not wanted.any():
        raise XnnError(
            f"no training example has the label {digit}, which the perceptron is to find"
        )
    sizes = check_sizes(default_sizes(len(train)) if sizes is None else sizes, len(train))
    subsets = [random_subset(len(train), n, seed, run) for n, run in product(sizes, range(runs))]
    seeds = np.random.SeedSequence(seed).generate_state(len(subsets))
    inputs, yes_or_no = Inputs(train.x.shape[1]), Dataset(train.x, wanted.astype(int), train.names)
    maker, runner = set_up(yes_or_no, (0, 1), inputs, device)
    trials = [
        maker.trial(recipe, Split(rows), int(own)) for rows, own in zip(subsets, seeds, strict=True)
    ]
    models = [
        replace(fit.model(inputs), device=runner.backend) for fit in runner.run(trials, report)
    ]
    said = side_by_side(models).predict_proba(test.x).T > 0.5
    return PerceptronResult(
        digit,
        recipe,
        train,
        test,
        sizes,
        accuracies=(said == truth).mean(axis=1).reshape(len(sizes), runs),
        baseline=float(np.mean(~truth)),
        model=models[-1],
        found=float(np.sum(said[-1] & truth) / max(truth.sum(), 1)),
    )


def side_by_side(perceptrons: Sequence[Model]) -> Model:
    """One layer of all the units, which reads the images only once."""
    weights, biases = zip(*(model.members[0].layers[0] for model in perceptrons), strict=True)
    parameters = Parameters((Layer(np.hstack(weights), np.hstack(biases)),))
    member = replace(perceptrons[0].members[0], parameters=parameters)
    outputs = Outputs(np.arange(len(perceptrons)), multilabel=True)
    return replace(perceptrons[0], members=(member,), outputs=outputs)


def default_sizes(available: int) -> list[int]:
    """`SIZES`, or with fewer examples five sizes that leave room for the subsets to differ."""
    largest = max(available * 4 // 5, 1)
    if largest >= SIZES[-1]:
        return list(SIZES)
    return np.geomspace(min(max(largest / 30, 4), largest), largest, 5).round().astype(int).tolist()

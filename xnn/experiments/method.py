"""The ways to train that `--recipe` chooses among."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.images.features import Pose
from xnn.model import Model
from xnn.sweep.together import Report, run_together, shared
from xnn.training import Progress, Recipe, fit
from xnn_backends import Backend
from xnn_data import Dataset

# Back-propagation as the textbook has it: sigmoids, half the squared error, one example a step.
CLASSIC = Recipe(
    activation="logistic", loss="squared_error", solver="sgd", momentum=0, rate=0.1, batch_size=1
)


@dataclass(frozen=True)
class Method:
    """One choice of `--recipe`: its settings, and the reasons for them.

    With `poses` it trains a committee: a network on the recipe's features in each pose. A small set
    gets more epochs, so that it takes at least `least_steps`.
    """

    recipe: Recipe
    reasons: str
    poses: tuple[Pose | None, ...] = ()
    least_steps: int = 0

    def train(
        self,
        data: Dataset,
        classes: Any,
        seed: int,
        device: str | Backend,
        report: Report | None,
    ) -> tuple[Model, list[float]]:
        """The model, and its members' mean loss in each epoch."""
        recipes, x = self._recipes(len(data)), shared(data.x, device)
        options = {"classes": classes, "image_shape": data.image_shape, "device": device}

        def train(number: int, tell: Report) -> tuple[Model, Progress]:
            own = (seed * len(recipes) + number) % 2**32
            return fit(recipes[number], x, data.y, seed=own, report=tell, **options)

        jobs = [partial(train, number) for number in range(len(recipes))]
        runs = dict(run_together(jobs, device, report))
        (first, *others), progress = zip(*map(runs.get, range(len(jobs))), strict=True)
        losses = [fmean(each) for each in zip(*(one.losses for one in progress), strict=False)]
        return replace(first, others=tuple(other.members[0] for other in others)), losses

    def recipe_for(self, examples: int) -> Recipe:
        steps = math.ceil(examples / self.recipe.batch_size)
        return replace(self.recipe, epochs=max(self.recipe.epochs, self.least_steps // steps))

    def _recipes(self, examples: int) -> list[Recipe]:
        recipe = self.recipe_for(examples)
        features = recipe.image_features()
        if features is None or not self.poses:
            return [recipe]
        return [replace(recipe, features=replace(features, pose=pose)) for pose in self.poses]


def choose(methods: Mapping[str, Method], name: str, changes: Mapping[str, Any]) -> Method:
    """The method called `name`, with `changes` made to its recipe."""
    if name not in methods:
        raise XnnError(f"--recipe must be one of {', '.join(methods)}, not {name!r}")
    method = methods[name]
    if not changes:
        return method
    return Method(
        replace(method.recipe, **changes),
        f"This is the {name} recipe with some settings given, as the table shows.",
        () if "features" in changes else method.poses,
        0 if "epochs" in changes else method.least_steps,
    )


def shares(report: Report | None, costs: Sequence[float]) -> list[Report]:
    """A `Report` for each of several jobs done in turn, which together tell `report` their sum."""
    ends = np.cumsum(costs) / sum(costs)

    def share(start: float, end: float) -> Report:
        return lambda done: report(start + done * (end - start)) if report else None

    return [share(start, end) for start, end in zip([0, *ends], ends, strict=False)]

"""The ways to train that `--recipe` chooses among."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from xnn.images.features import Pose
from xnn.images.frames import holds_frames
from xnn.model import Inputs, Model, Outputs
from xnn.model.predictions import labels_of
from xnn.settings import Setting
from xnn.training import Recipe
from xnn.training.examples import TrainingSet, shared
from xnn.training.jobs import Planned
from xnn.training.parallel import run_in_parallel
from xnn.training.run import LoopOptions, Report, Run
from xnn_backends import Backend, get_backend
from xnn_data import Dataset

# Back-propagation as the textbook has it: sigmoids, half the squared error, one example a step.
CLASSIC = Recipe(
    activation="logistic", loss="squared_error", solver="sgd", momentum=0, rate=0.1, batch_size=1
)


@dataclass(frozen=True)
class Method:
    """One choice of `--recipe`: its settings, and the reasons for them.

    With `poses` it trains an ensemble: a network on the recipe's features in each pose. A small set
    gets more epochs, so that it takes at least `least_steps`. A set of digits is joined by
    `drawn_share` as many again that xnn draws itself.
    """

    recipe: Recipe
    reasons: str
    poses: tuple[Pose, ...] = ()
    least_steps: int = 0
    drawn_share: float = 0

    def train(
        self,
        examples: TrainingSet,
        rows: np.ndarray | None,
        seed: int,
        report: Report | None,
        keep: Callable[[Run], None] = lambda run: None,
    ) -> tuple[Model, list[float]]:
        """The model that learns those `rows`, or all, and its members' mean loss in each epoch.

        `keep` is given each member's run.
        """
        count = len(examples.y if rows is None else rows)
        recipes = self._recipes(count)
        examples = examples.placed([Planned(recipe, count) for recipe in recipes])

        def train(number: int, tell: Report) -> tuple[Model, list[float]]:
            own = (seed * len(recipes) + number) % 2**32
            run = examples.start(recipes[number], own, LoopOptions(rows, report=tell))
            keep(run)
            return run.finish(), run.progress.losses

        jobs = [partial(train, number) for number in range(len(recipes))]
        runs = dict(run_in_parallel(jobs, examples.backend, report))
        models, losses = zip(*(runs[number] for number in range(len(jobs))), strict=True)
        members = tuple(model.members[0] for model in models)
        return replace(models[0], members=members), [*map(fmean, zip(*losses, strict=False))]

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
    Setting(choices=methods).check("--recipe", name)
    method = methods[name]
    if not changes:
        return method
    return Method(
        replace(method.recipe, **changes),
        f"This is the {name} recipe with some settings given, as the table shows.",
        () if "features" in changes else method.poses,
        0 if "epochs" in changes else method.least_steps,
        method.drawn_share,
    )


def training_set(data: Dataset, classes: Any, device: str | Backend) -> TrainingSet:
    """The images of an exercise. If they are frames, its models will redraw what they are given."""
    inputs, backend = Inputs.of(data), get_backend(device)
    if holds_frames(data):
        inputs = replace(inputs, digits=True, levels="each")
    outputs = Outputs(np.unique(classes))
    return TrainingSet(inputs, outputs, shared(data.x, backend), labels_of(data), backend)

"""The ways to train that `--recipe` chooses among."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from xnn.images.features import Pose
from xnn.images.frames import holds_frames
from xnn.model import Inputs, Model, Outputs
from xnn.settings import Setting
from xnn.training import Recipe
from xnn.workflows.plan.trials import Fit, Trial, TrialMaker
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters import Splitter
from xnn.workflows.run.runner import Runner
from xnn_backends import Backend
from xnn_data import Dataset

# Back-propagation as the textbook has it: sigmoids, half the squared error, one example a step.
CLASSIC = Recipe(
    activation="logistic", loss="squared_error", solver="sgd", momentum=0, rate=0.1, batch_size=1
)


@dataclass(frozen=True)
class Method:
    """One choice of `--recipe`: its settings, and the reasons for them.

    With `poses` it trains an ensemble: a network on the recipe's features in each pose. A small set
    gets more epochs, so that it takes at least `least_steps`. To a set of digits, xnn adds
    synthetic ones: `drawn_share` of them for each real one.
    """

    recipe: Recipe
    reasons: str
    poses: tuple[Pose, ...] = ()
    least_steps: int = 0
    drawn_share: float = 0

    def trials(self, maker: TrialMaker, split: Split, seed: int) -> list[Trial]:
        """A trial for each of the method's networks."""
        recipes = self._recipes(len(split.train))
        return [maker.trial(one, split, seed * len(recipes) + n) for n, one in enumerate(recipes)]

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


def set_up(
    data: Dataset, classes: Any, inputs: Inputs, device: str | Backend
) -> tuple[TrialMaker, Runner]:
    """The maker and the runner of an exercise's trials on `data`."""
    rows = Rows(Problem(inputs, len(data), outputs=Outputs(np.unique(classes))), data)
    return TrialMaker(rows, Splitter(rows.y, True, 0)), Runner(inputs, data.x, rows.y, device)


def inputs_for(data: Dataset) -> Inputs:
    """The inputs for these images. If they are frames, a model will redraw what it is given."""
    inputs = Inputs.of(data)
    return replace(inputs, digits=True, levels="each") if holds_frames(data) else inputs


def voting(inputs: Inputs, fits: Sequence[Fit], device: Backend) -> tuple[Model, list[float]]:
    """The model in which these networks vote, and their mean loss in each epoch."""
    model = Model(inputs, tuple(fit.member for fit in fits), fits[0].trial.outputs, device=device)
    losses = (fit.history.losses for fit in fits if fit.history)
    return model, [*map(fmean, zip(*losses, strict=False))]

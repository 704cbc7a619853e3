"""How long a run did no better than a constant guess, and whether tiny weights were the cause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from xnn.training.initial import uniform_parameters
from xnn.training.validation import constant_loss
from xnn.workflows.plan.trials import Fit
from xnn.workflows.run.runner import Runner

MARGIN = 0.1  # the share by which a loss must undercut the constant's to have left the plateau
SLOW_EPOCHS = 5
CLEAR_GAIN = 0.75  # larger weights helped if the plateau shrank to this share


@dataclass(frozen=True)
class Plateau:
    """The first `losses` of a run. The `control` repeats it from larger initial weights."""

    constant_loss: float  # of always giving the share of ones among the labels
    losses: Sequence[float]
    control: "Plateau | None" = None

    @property
    def epochs(self) -> int:
        """The number of epochs before the loss is clearly below a constant guess's."""
        level = (1 - MARGIN) * self.constant_loss
        return next((n for n, loss in enumerate(self.losses) if loss < level), len(self.losses))

    @property
    def has_ended(self) -> bool:
        return self.epochs < len(self.losses)

    @property
    def is_slow(self) -> bool:
        return self.epochs >= SLOW_EPOCHS

    @property
    def control_is_faster(self) -> bool:
        """Whether larger initial weights clearly shortened the plateau."""
        control = self.control
        return bool(control and control.has_ended and control.epochs <= CLEAR_GAIN * self.epochs)


def plateau_of(fit: Fit, runner: Runner) -> Plateau | None:
    """The plateau of a `fit` on labels of 0 and 1, or None if the labels are all alike."""
    y = runner.examples.y.astype(float)[:, None]
    if np.ptp(y) == 0 or fit.history is None:
        return None
    objective = fit.trial.recipe.step(fit.trial.outputs.task).objective
    whole = Plateau(constant_loss(objective, y, 1), fit.history.losses)
    first = replace(whole, losses=whole.losses[: 3 * whole.epochs + 1])
    losses = _from_larger_weights(fit, runner, len(first.losses)) if whole.is_slow else []
    return replace(first, control=Plateau(whole.constant_loss, losses)) if losses else first


def _from_larger_weights(fit: Fit, runner: Runner, epochs: int) -> list[float]:
    """The first losses of the same trial from weights scaled to each layer, if those are larger."""
    recipe, layers = fit.trial.recipe, fit.member.layers
    if recipe.initial_range is None or recipe.fitted_start:
        return []
    scaled = replace(recipe, initial_range=None)
    sizes = len(layers[0].weights), len(layers[-1].biases)
    start = uniform_parameters(scaled, *sizes, np.float32, np.random.RandomState(fit.trial.seed))
    if any(np.abs(weights).max() <= recipe.initial_range for weights, _ in start.layers):
        return []
    [control] = runner.stream([replace(fit.trial, recipe=scaled, last_epoch=epochs)])
    return control.history.losses[:epochs] if control.history else []

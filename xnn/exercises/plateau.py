"""How long a run did no better than a constant guess, and whether tiny weights were the cause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from xnn.errors import DivergenceError
from xnn.training.examples import TrainingSet
from xnn.training.run import LoopOptions, Run

MARGIN = 0.1  # the share by which a loss must undercut the constant's to have left the plateau
SLOW_EPOCHS = 5


@dataclass(frozen=True)
class Plateau:
    """The first `losses` of a run. Those of the `control` are from larger initial weights."""

    constant_loss: float  # of always giving the share of ones among the labels
    losses: Sequence[float]
    control: "Plateau | None" = None

    @property
    def epochs(self) -> int:
        """Those before the first that is clearly better than the constant; all, if none is."""
        level = (1 - MARGIN) * self.constant_loss
        return next((n for n, loss in enumerate(self.losses) if loss < level), len(self.losses))

    @property
    def has_ended(self) -> bool:
        return self.epochs < len(self.losses)

    @property
    def is_slow(self) -> bool:
        return self.epochs >= SLOW_EPOCHS


def plateau_of(run: Run, examples: TrainingSet, seed: int) -> Plateau | None:
    """That of a finished run on labels of 0 and 1, unless they are all alike."""
    if np.ptp(examples.y) == 0:
        return None
    objective, y = run.step.objective, examples.y.astype(float)[:, None]
    guess = np.full_like(y, y.mean())
    constant_loss = float(objective.loss.value(np, guess, objective.targets(np, y, guess)).mean())
    whole = Plateau(constant_loss, run.progress.losses)
    first = replace(whole, losses=whole.losses[: 3 * whole.epochs + 1])
    losses = _from_larger_weights(run, examples, seed, len(first.losses)) if whole.is_slow else []
    return replace(first, control=Plateau(constant_loss, losses)) if losses else first


def _from_larger_weights(run: Run, examples: TrainingSet, seed: int, epochs: int) -> list[float]:
    """The first losses of the same run from weights scaled to each layer, if those are larger."""
    bound = run.recipe.initial_range
    if bound is None or run.recipe.fitted_start:
        return []
    control = examples.start(replace(run.recipe, initial_range=None), seed, LoopOptions())
    layers = control.progress.state.parameters.layers
    if any(np.abs(weights).max() <= bound for weights, _ in layers):
        return []
    try:
        for _ in control:
            if control.progress.epoch >= epochs:
                break
    except DivergenceError:
        return []
    return control.progress.losses[:epochs]

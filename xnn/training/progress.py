"""Where a training run stands: all that it needs to resume."""

import math
from dataclasses import dataclass, field

import numpy as np

from xnn.maths.network import Parameters
from xnn.maths.step import State
from xnn.training.recipe import Recipe
from xnn_backends.tree import map_leaves

LEAST_ADAPTIVE_RATE = 1e-6


@dataclass
class Progress:
    """Plain host data. A run that resumes from it ends with the bits of an unbroken one."""

    state: State
    random: np.random.RandomState
    rate: float
    key: int = 0  # seeds dropout and distortions
    steps: int = 0
    seen: int = 0  # examples, over whole epochs
    epoch: int = 0  # whole epochs done
    order: np.ndarray | None = None  # places among the training rows, in the latest epoch's order
    step_losses: np.ndarray = field(default_factory=lambda: np.empty(0))  # of an unfinished epoch
    losses: list[float] = field(default_factory=list)  # one an epoch
    scores: list[float] = field(default_factory=list)  # accuracy or R² on any validation set
    validation_losses: list[float] = field(default_factory=list)
    best: float = -math.inf  # the highest value of the monitored metric; NaN if not yet measured
    best_parameters: Parameters | None = None  # those that had it, on a validation set
    best_epoch: int = 0
    unexplained: float = math.inf  # the least validation loss, as a share of a constant's
    stale: int = 0  # epochs since the last improvement
    converged: bool = False

    @classmethod
    def start(
        cls, recipe: Recipe, parameters: Parameters, random: np.random.RandomState
    ) -> "Progress":
        """The beginning of a run from `parameters`, with the optimizer's slots at zero."""
        count = recipe.optimizer().slot_count
        slots = tuple(map_leaves(np.zeros_like, parameters) for _ in range(count))
        key = int(random.randint(2**31)) if recipe.dropout or recipe.distort else 0
        return cls(State(parameters, slots), random, recipe.rate, key)

    def monitor(self, recipe: Recipe, metric: float) -> None:
        """Count an epoch's `metric` (higher is better) towards stopping or lowering the rate."""
        self.stale = self.stale + 1 if metric < self.best + recipe.tolerance else 0
        self.best = max(self.best, metric)
        if recipe.patience is None or self.stale <= recipe.patience:
            return
        if recipe.schedule == "adaptive" and self.rate > LEAST_ADAPTIVE_RATE:
            self.rate /= 5
            self.stale = 0
        else:
            self.converged = True

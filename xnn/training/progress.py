"""Where a training run stands: all that it needs to go on."""

import math
from dataclasses import dataclass, field

import numpy as np

from xnn.maths.network import Layer
from xnn.maths.step import State
from xnn.training.recipe import Recipe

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
    order: np.ndarray | None = None  # the examples in the latest epoch's order
    step_losses: np.ndarray = field(default_factory=lambda: np.empty(0))  # of an unfinished epoch
    losses: list[float] = field(default_factory=list)  # one an epoch
    scores: list[float] = field(default_factory=list)  # one an epoch, if there is validation
    best: float = -math.inf  # the highest score, or else minus the lowest loss
    best_layers: tuple[Layer, ...] | None = None  # those that had the highest score
    stale: int = 0  # epochs since the last real gain
    converged: bool = False

    @classmethod
    def start(
        cls, recipe: Recipe, layers: tuple[Layer, ...], random: np.random.RandomState
    ) -> "Progress":
        """The beginning of a run from `layers`, with an optimizer that remembers nothing."""
        slots = range(recipe.optimizer().slots)
        memory = tuple(
            (tuple(np.zeros_like(w) for _ in slots), tuple(np.zeros_like(b) for _ in slots))
            for w, b in layers
        )
        key = int(random.randint(2**31)) if recipe.dropout or recipe.distort else 0
        return cls(State(layers, memory), random, recipe.rate, key)

    def judge(self, recipe: Recipe, merit: float) -> None:
        """Count an epoch's `merit` (higher is better) towards stopping or lowering the rate."""
        self.stale = self.stale + 1 if merit < self.best + recipe.tolerance else 0
        self.best = max(self.best, merit)
        if recipe.patience is None or self.stale <= recipe.patience:
            return
        if recipe.schedule == "adaptive" and self.rate > LEAST_ADAPTIVE_RATE:
            self.rate /= 5
            self.stale = 0
        else:
            self.converged = True

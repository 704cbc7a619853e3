"""What an estimator remembers of its training, beyond the weights."""

from typing import NamedTuple

import numpy as np

from xnn.maths.network import Parameters
from xnn.maths.step import State
from xnn.training import Progress, Recipe


class LastRun(NamedTuple):
    """The parts of a `Progress` from which `partial_fit` and a warm start go on."""

    slots: tuple[Parameters, ...]
    initial_rate: float
    rate: float
    key: int
    steps: int
    seen: int
    best: float
    stale: int
    stopped_early: bool  # whether `best` is a validation score

    @classmethod
    def of(cls, recipe: Recipe, progress: Progress, stopped_early: bool) -> "LastRun":
        counts = progress.key, progress.steps, progress.seen, progress.best, progress.stale
        return cls(progress.state.slots, recipe.rate, progress.rate, *counts, stopped_early)

    def resume(
        self,
        recipe: Recipe,
        parameters: Parameters,
        random: np.random.RandomState,
        stops_early: bool,
        incremental: bool,
    ) -> Progress:
        """The start of a further run. Only an `incremental` one keeps the optimizer's slots."""
        if incremental and recipe.optimizer().slot_count == len(self.slots):
            rate = self.rate if recipe.rate == self.initial_rate else recipe.rate
            progress = Progress(State(parameters, self.slots), random, rate, self.key, self.steps)
        else:
            progress = Progress.start(recipe, parameters, random)
            progress.key = (progress.key + self.seen) % 2**31  # or a seed would repeat its masks
        progress.seen = self.seen
        if stops_early == self.stopped_early:
            progress.best, progress.stale = self.best, self.stale
        return progress

"""Where a training run stands: all that it needs to resume, and the file that holds that."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from xnn.files import StrPath, write_atomically
from xnn.maths.network import Parameters
from xnn.maths.step import State
from xnn.model.container import pack, reading_tensors
from xnn.model.serialization import deserialize, serialize
from xnn.training.recipe import Recipe

LEAST_ADAPTIVE_RATE = 1e-6


class EarlierEpoch(NamedTuple):
    epoch: int
    parameters: Parameters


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
    best_parameters: Parameters | None = None  # that gave `best`, if there is a validation set
    best_epoch: int = 0
    relative_loss: float = math.inf  # the validation or else training loss, over a constant's
    stale: int = 0  # epochs since the last improvement
    converged: bool = False
    earlier: tuple[EarlierEpoch, ...] = ()  # from which an ensemble may choose its epoch

    @classmethod
    def start(
        cls, recipe: Recipe, parameters: Parameters, random: np.random.RandomState
    ) -> "Progress":
        """The beginning of a run from `parameters`, with the optimizer's slots at zero."""
        key = int(random.randint(2**31)) if recipe.dropout or recipe.distort else 0
        return cls(State.start(np, recipe.optimizer(), parameters), random, recipe.rate, key)

    def latest(self, recipe: Recipe) -> Parameters:
        """The parameters, or their moving average if the `recipe` keeps one."""
        return self.state.trained(recipe.optimizer()) if self.steps else self.state.parameters

    def finished(self, recipe: Recipe) -> "Progress":
        """This run as one that has ended: its curves, and only the parameters that it keeps."""
        kept = self.best_parameters or self.latest(recipe)
        return replace(
            self, state=State(kept, ()), best_parameters=kept, order=None, converged=True
        )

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


def save_checkpoint(path: StrPath, progress: Progress, metadata: Any = None) -> None:
    """Save a run's `snapshot()`, with any JSON-able `metadata` of the caller's."""
    description, tensors = serialize(progress)
    content = {"progress": description, "metadata": metadata}
    write_atomically(path, pack("checkpoint", content, tensors))


def load_checkpoint(path: StrPath) -> tuple[Progress, Any]:
    """The progress to pass to `begin` or `fit`, and the metadata that was saved with it."""
    with reading_tensors(path, "checkpoint") as (content, tensors):
        return deserialize(Progress, content["progress"], tensors), content["metadata"]

"""What every kind of training run offers, whichever solver takes its steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from xnn.errors import DivergenceError, XnnError
from xnn.maths import Array, Namespace
from xnn.maths.network import Parameters
from xnn.maths.step import Examples, Step
from xnn.model import Model
from xnn.model.member import run_network
from xnn.training.feeds import Feed, FixedFeed
from xnn.training.kept import KeptLoop
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe
from xnn.training.validation import Measurement, Validation
from xnn_backends import Loop, get_backend
from xnn_backends.tree import leaves

# Told the fraction of some work that is done. It may raise, to stop the work.
ProgressCallback: TypeAlias = Callable[[float], None]


@dataclass(frozen=True, eq=False)
class LoopOptions:
    """How a run goes through its examples."""

    rows: np.ndarray | None = None  # the examples to train on, in their first order; not copied
    validation: Validation | None = None
    report: ProgressCallback | None = None
    feed: Callable[[FixedFeed], Feed] | None = None  # makes a feed to use in place of the `rows`
    each_epoch: bool = False  # yield after every epoch, however short
    resumable: bool = False  # a run resumed from any snapshot must end with the same bits
    one_of_many: bool = False  # other runs will share its compiled program
    keeps_epochs: bool = False  # keep the parameters of a few earlier epochs in the progress
    constant_loss: float | None = None  # of the best constant prediction, for adaptive decay
    kept: KeptLoop | None = None  # more runs will follow this one, and may share its loop
    # A step divides by its batch's total weight, which cancels the weight of a lone example. With
    # this, the weight scales the rate and the loss of a batch of one.
    weighted_rates: bool = True


@dataclass(eq=False, repr=False)
class Run(ABC):
    """Takes `progress` forward. Iterating runs it, and yields the fraction done now and then.

    At each yield the caller may take a `snapshot`, or stop. `untrained` is a model of one member,
    which lacks only the parameters.
    """

    recipe: Recipe
    step: Step
    untrained: Model
    progress: Progress
    options: LoopOptions
    feed: Feed
    loop: Loop = field(init=False)

    def __post_init__(self) -> None:
        self.backend = get_backend(self.untrained.device)
        self._report = self.options.report or (lambda done: None)

    @abstractmethod
    def __iter__(self) -> Iterator[float]: ...

    @abstractmethod
    def snapshot(self) -> Progress:
        """Bring `progress` up to date with the device, and return it."""

    def model(self, parameters: Parameters | None = None) -> Model:
        """The model with these `parameters`: by default the best on validation, else the latest."""
        parameters = (
            parameters or self.snapshot().best_parameters or self.progress.latest(self.recipe)
        )
        member = replace(self.untrained.members[0], parameters=parameters)
        return replace(self.untrained, members=(member,))

    def finish(self) -> Model:
        """Train to the end."""
        for _ in self:
            pass
        return self.model()

    def _measure(self, validation: Validation, parameters: Parameters) -> Measurement:
        """Score the network on the validation inputs, which are encoded already."""
        objective = self.step.objective
        outputs = run_network(self.backend, objective.network, parameters, validation.x)
        return validation.measure(outputs, self.untrained, objective)

    def _validate(self, validation: Validation) -> float | None:
        """Record how the latest parameters do, keep them if they are best, and give the metric."""
        progress = self.snapshot()
        latest = progress.latest(self.recipe)
        score, metric, loss, relative_loss = self._measure(validation, latest)
        progress.relative_loss = min(progress.relative_loss, relative_loss)
        progress.scores.append(score)
        if loss is not None:
            progress.validation_losses.append(loss)
        if metric is not None and metric > progress.best:
            progress.best_parameters, progress.best_epoch = latest, progress.epoch
        return metric

    def _divergence(self, examples: Examples | None, advice: str = "Scale") -> XnnError:
        """The error for a run that is no longer finite: bad `examples`, or else divergence."""
        if examples and not self.backend.get(self.backend.map(_finite_rows, None, examples)).all():
            return XnnError("the training data contains NaN or infinity")
        return DivergenceError(
            f"training diverged: the loss or the weights are no longer finite. {advice} the inputs "
            "and targets to about ±1"
        )


def _finite_rows(xp: Namespace, _: None, examples: Examples) -> Array:
    zeros = [xp.astype(part, xp.float64) * 0.0 for part in leaves(examples)]
    return xp.isfinite(sum(xp.sum(part, axis=1, keepdims=True) for part in zeros))

"""Following a run on an estimator's behalf: its printing, callback, warnings and attributes."""

import math
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from xnn.errors import DivergenceError
from xnn.estimators.held_out import measure
from xnn.estimators.inputs import Labelled
from xnn.maths.network import Layer
from xnn.maths.step import State
from xnn.model import Model, NotFiniteError
from xnn.training import Progress, Recipe, Training
from xnn.training.lbfgs import Lbfgs

# These begin as scikit-learn's messages do, so that its users' filters and handlers still match.
NOT_FINITE = (
    "Solver produced non-finite parameter weights. The input data may contain large values and "
    "need to be preprocessed. In short, {}."
)
OUT_OF_EPOCHS = "Stochastic Optimizer: Maximum iterations ({}) reached while still improving."
LBFGS_UNFINISHED = (
    "lbfgs failed to converge after {} iteration(s): {}. Raise max_iter or max_fun, or scale the "
    "data."
)
CALLER = 5  # the stack level of the code that called `fit`


class LastRun(NamedTuple):
    """What an estimator remembers of its training, beyond the weights."""

    recipe: Recipe
    progress: Progress
    stopped_early: bool  # whether it was judged by validation scores

    def go_on(
        self,
        recipe: Recipe,
        layers: tuple[Layer, ...],
        random: np.random.RandomState,
        stops_early: bool,
        incremental: bool,
    ) -> Progress:
        """The start of a further run. Only an `incremental` one keeps the optimizer's memory."""
        last = self.progress
        if incremental and type(recipe.optimizer()) is type(self.recipe.optimizer()):
            rate = last.rate if recipe.rate == self.recipe.rate else recipe.rate
            progress = Progress(
                State(layers, last.state.memory), random, rate, last.key, last.steps
            )
        else:
            progress = Progress.start(recipe, layers, random)
            progress.key = (progress.key + last.seen) % 2**31  # or a seed would repeat its masks
        progress.seen = last.seen
        if stops_early == self.stopped_early:
            progress.best, progress.stale = last.best, last.stale
        return progress


class Watch:
    """Runs one call of `fit` or `partial_fit`, and leaves the outcome on the estimator."""

    def __init__(
        self, estimator: Any, held: Labelled | None, fresh: bool, incremental: bool
    ) -> None:
        self._estimator, self._held, self._incremental = estimator, held, incremental
        self.needs_each_epoch = held is not None or estimator.callback is not None
        self._epochs = 0  # of this run, that have been dealt with

        def curve(name: str) -> list[float]:
            so_far = (None if fresh else getattr(estimator, name, None)) or []
            return so_far if incremental else list(so_far)

        self._losses = curve("loss_curve_")
        self._scores = curve("validation_scores_")
        self._held_losses = curve("validation_loss_curve_")

    def follow(self, model: Model, run: Training | Lbfgs) -> None:
        names = getattr(self._estimator, "feature_names_in_", None)
        names = None if names is None else tuple(names)
        self._model = replace(model, device=self._estimator.device, feature_names=names)
        self._run, self._rate = run, run.progress.rate
        try:
            self._publish(self._train())
        except DivergenceError as error:
            raise DivergenceError(NOT_FINITE.format(error)) from None

    def measure(self, layers: tuple[Layer, ...]) -> float:
        """Record how `layers` do on the validation data, and return their score."""
        assert self._held is not None
        score, loss = measure(self._model, self._run.step.objective, layers, self._held)
        self._scores.append(score)
        self._held_losses.append(loss)
        return score

    def _train(self) -> tuple[Layer, ...]:
        run, progress = self._run, self._run.progress
        try:
            told_to_stop = any(self._after_epochs() for _ in run)
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=CALLER)
            return run.layers()
        except DivergenceError as error:
            if progress.best_layers is None:
                raise
            self._scores.append(math.nan)
            self._held_losses.append(math.nan)
            message = f"Keeping the best weights seen before {error}."
            warnings.warn(message, ConvergenceWarning, stacklevel=CALLER)
            return progress.best_layers
        layers = run.layers()
        if not (progress.converged or told_to_stop or self._incremental):
            message = OUT_OF_EPOCHS.format(progress.epoch)
            if isinstance(run, Lbfgs):
                message = LBFGS_UNFINISHED.format(progress.epoch, run.message)
            warnings.warn(message, ConvergenceWarning, stacklevel=CALLER)
        return layers

    def _after_epochs(self) -> bool:
        """Deal with the epochs that have just ended, if any. Return whether to stop."""
        estimator, progress = self._estimator, self._run.progress
        first, self._epochs = self._epochs, len(progress.losses)
        if first == self._epochs:
            return False
        self._losses += progress.losses[first:]
        if self._held is not None and not estimator._stops_early():
            try:
                self.measure(self._run.layers())
            except NotFiniteError as error:
                raise DivergenceError(f"in the validation data, {error}") from None
        if estimator.verbose:
            self._print(first)
        if estimator.callback is None:
            return False
        self._publish(self._run.snapshot().state.layers)
        return bool(estimator.callback(estimator))

    def _print(self, first: int) -> None:
        progress = self._run.progress
        for number, loss in enumerate(progress.losses[first:], start=first + 1):
            print(f"Iteration {number}, loss = {loss:.8f}")
        if self._held is not None:
            print(f"Validation score: {self._scores[-1]:f}")
        if progress.converged:
            print("There is no more gain to speak of. Stopping.")
        elif self._run.recipe.schedule == "adaptive" and progress.rate != self._rate:
            print(f"Lowering the learning rate to {progress.rate:g}.")
        self._rate = progress.rate

    def _publish(self, layers: tuple[Layer, ...]) -> None:
        estimator, run, progress = self._estimator, self._run, self._run.progress
        stops_early, validated = estimator._stops_early(), self._held is not None
        estimator._model = replace(self._model, layers=layers)
        estimator._last_run = LastRun(run.recipe, progress, stops_early)
        estimator.coefs_ = [layer.weights for layer in layers]
        estimator.intercepts_ = [layer.biases for layer in layers]
        estimator.n_layers_ = len(layers) + 1
        estimator.n_outputs_ = len(layers[-1].biases)
        estimator.out_activation_ = self._model.network.activations[-1].name
        estimator.n_iter_ = progress.epoch
        estimator.t_ = progress.seen
        estimator.loss_curve_ = self._losses
        estimator.loss_ = self._losses[-1] if self._losses else math.nan
        if isinstance(run, Lbfgs) and math.isfinite(progress.best):
            estimator.loss_ = -progress.best  # known even if no iteration was needed
        estimator.best_loss_ = None if stops_early else -progress.best
        estimator.validation_scores_ = self._scores if validated else None
        estimator.validation_loss_curve_ = self._held_losses if validated else None
        best = progress.best if stops_early else max(self._scores, default=None)
        estimator.best_validation_score_ = best if validated else None

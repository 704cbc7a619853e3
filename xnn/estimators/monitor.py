"""Following a run as scikit-learn's MLPs do: printing, a callback and warnings."""

import math
import warnings
from collections.abc import Callable

from sklearn.exceptions import ConvergenceWarning

from xnn.errors import DivergenceError
from xnn.model import Model
from xnn.training import Run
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


class Monitor:
    """Takes a `run` to its end. The `callback` is asked after each epoch whether to stop."""

    def __init__(self, run: Run, verbose: bool, callback: Callable[[], bool] | None) -> None:
        self._run, self._verbose, self._callback = run, verbose, callback
        self._epochs, self._rate = 0, run.progress.rate  # as last seen

    def finish(self, should_converge: bool) -> Model:
        """Train until the run ends, the callback says so, or Ctrl-C is pressed."""
        try:
            return self._train(should_converge)
        except DivergenceError as error:
            raise DivergenceError(NOT_FINITE.format(error)) from None

    def _train(self, should_converge: bool) -> Model:
        run, progress = self._run, self._run.progress
        try:
            told_to_stop = any(self._after_epochs() for _ in run)
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=CALLER)
            return run.model()
        except DivergenceError as error:
            if progress.best_parameters is None:
                raise
            progress.scores.append(math.nan)
            progress.validation_losses.append(math.nan)
            message = f"Keeping the best weights seen before {error}."
            warnings.warn(message, ConvergenceWarning, stacklevel=CALLER)
            return run.model(progress.best_parameters)
        model = run.model()
        if should_converge and not (progress.converged or told_to_stop):
            message = OUT_OF_EPOCHS.format(progress.epoch)
            if isinstance(run, Lbfgs):
                message = LBFGS_UNFINISHED.format(progress.epoch, run.message)
            warnings.warn(message, ConvergenceWarning, stacklevel=CALLER)
        return model

    def _after_epochs(self) -> bool:
        """Deal with the epochs that have just ended, if any. Return whether to stop."""
        first, self._epochs = self._epochs, len(self._run.progress.losses)
        if first == self._epochs:
            return False
        if self._verbose:
            self._print(first)
        return bool(self._callback and self._callback())

    def _print(self, first: int) -> None:
        progress = self._run.progress
        for number, loss in enumerate(progress.losses[first:], start=first + 1):
            print(f"Iteration {number}, loss = {loss:.8f}")
        if progress.scores:
            print(f"Validation score: {progress.scores[-1]:f}")
        if progress.converged:
            print("There is no more improvement. Stopping.")
        elif self._run.recipe.schedule == "adaptive" and progress.rate != self._rate:
            print(f"Lowering the learning rate to {progress.rate:g}.")
        self._rate = progress.rate

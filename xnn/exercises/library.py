"""The same network, trained by scikit-learn on the same examples, to compare with."""

import math
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.model import Model
from xnn.model.predictions import labels_of
from xnn.preprocessing import chain
from xnn.training import Recipe
from xnn_backends import Plain
from xnn_backends.blas import one_blas_thread
from xnn_data import Dataset

ACTIVATIONS = ("relu", "logistic", "tanh", "identity")  # scikit-learn's, its default first
TIMED_STEPS, MOST_TIMED_EPOCHS = 300, 20
SEARCH_EXAMPLES = 600  # L-BFGS's own work in an iteration is like a gradient over this many
MOST_WORK = 4e8  # weights × examples in an iteration, for a few seconds in all


@dataclass(frozen=True)
class LibraryResult:
    version: str
    activation: str
    alpha: float
    iterations: int
    converged: bool
    accuracy: float
    train_accuracy: float
    seconds: float
    epoch_seconds: float | None  # with the recipe's solver and batch size, unless that is L-BFGS


def is_quick(model: Model, examples: int) -> bool:
    """Whether scikit-learn would train this network in a few seconds."""
    weights = sum(layer.weights.size for layer in model.members[0].layers)
    return weights * (examples + SEARCH_EXAMPLES) <= MOST_WORK


def run_library(
    train: Dataset, test: Dataset, model: Model, recipe: Recipe, seed: int
) -> LibraryResult:
    """Train `MLPClassifier` with the `model`'s layers and inputs, and test it.

    Its solver is L-BFGS, which its manual advises for small sets. It has one thread, since NumPy's
    and SciPy's pools contend: with more it is slower, and its scores depend on their number.
    """
    import sklearn
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    x, test_x, y = _features(model, train), _features(model, test), labels_of(train)
    names = {g.name for g in recipe.hidden_activations()}
    activation = next((name for name in ACTIVATIONS if names == {name}), ACTIVATIONS[0])

    def fit(**settings: Any) -> tuple[Any, float, bool]:
        network = MLPClassifier(recipe.hidden, activation, random_state=seed, **settings)
        with one_blas_thread(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            started = time.perf_counter()
            network.fit(x, y)
            seconds = time.perf_counter() - started
        if any("interrupted" in str(one.message) for one in caught):  # its answer to Ctrl-C
            raise KeyboardInterrupt
        return network, seconds, all(one.category is not ConvergenceWarning for one in caught)

    network, seconds, converged = fit(solver="lbfgs")
    epoch_seconds = None
    if recipe.solver in ("sgd", "adam"):
        batch = min(recipe.batch_size, len(y))
        epochs = min(math.ceil(TIMED_STEPS * batch / len(y)), MOST_TIMED_EPOCHS)
        brief, taken, _ = fit(solver=recipe.solver, batch_size=batch, max_iter=epochs)
        epoch_seconds = taken / brief.n_iter_
    return LibraryResult(
        sklearn.__version__,
        activation,
        network.alpha,
        int(network.n_iter_),
        converged,
        float(network.score(test_x, labels_of(test))),
        float(network.score(x, y)),
        seconds,
        epoch_seconds,
    )


def _features(model: Model, data: Dataset) -> np.ndarray:
    """What the first layer sees."""
    x = model.inputs.prepare(np, data.x, model.dtype)
    return Plain().map(*chain(model.members[0].preprocessing), x)

"""Training on fewer examples than inputs, within the space that the examples span.

Gradient descent only ever adds multiples of the examples to the first layer's weights, and turning
the axes does not change it. So factor xᵀ = Q R, train on the short triangular rows of Rᵀ with the
weights QᵀW, and turn the change back with Q. The result is the same but for rounding.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from xnn.maths.optimizers import Descent
from xnn.maths.step import State
from xnn.training.recipe import Recipe
from xnn_backends.blas import one_blas_thread

# The settings that may have any value without changing the direction of the first layer's moves.
HARMLESS = {
    *("hidden", "activation", "loss", "average_outputs", "label_smoothing", "dropout"),
    *("rate", "schedule", "power_t", "momentum", "nesterov"),
    *("epochs", "batch_size", "shuffle", "patience", "tolerance"),
    *("features", "distort", "bins", "initial_range", "fitted_start"),
    *("beta_1", "beta_2", "epsilon", "evaluations", "adaptive_decay"),  # unused by SGD alone
}


def moves_along_examples(recipe: Recipe) -> bool:
    """Whether training only adds multiples of the examples to the first layer's weights.

    The span and `blocks` both rely on that. Any setting not known to be harmless must be at its
    default, so that a new one rules them out when it is used.
    """
    others = [field for field in fields(recipe) if field.name not in {"solver", *HARMLESS}]
    is_sgd = recipe.solver == "sgd" or isinstance(recipe.solver, Descent)
    return is_sgd and all(getattr(recipe, field.name) == field.default for field in others)


def is_worthwhile(recipe: Recipe, x: Any, state: State) -> bool:
    """Whether the shortcut is exact for this recipe, and saves more than the factoring costs."""
    if not isinstance(x, np.ndarray):
        return False
    examples, inputs = x.shape
    units = state.parameters.layers[0].weights.shape[1]
    worthwhile = 2 * examples <= inputs and recipe.epochs * units >= 50 * examples
    return worthwhile and moves_along_examples(recipe)


class Span:
    """The examples `x` and a `state` in the span's own axes, and the way back."""

    def __init__(self, x: np.ndarray, state: State) -> None:
        with one_blas_thread():
            self._axes, triangle = np.linalg.qr(x.T.astype(np.float64))
            self.x = np.ascontiguousarray(triangle.T, x.dtype)
            turned = [(self._axes.T @ full).astype(x.dtype) for full in _facing_inputs(state)]
        self.state = _replace_facing_inputs(state, turned)
        self._starts = list(zip(_facing_inputs(state), turned, strict=True))

    def lift(self, state: State) -> State:
        """A later state, in the axes of the real inputs.

        Outside the span nothing moves, since the optimizer's slots start at zero.
        """
        with one_blas_thread():
            lifted = [
                (full + self._axes @ (now.astype(np.float64) - turned)).astype(full.dtype)
                for (full, turned), now in zip(self._starts, _facing_inputs(state), strict=True)
            ]
        return _replace_facing_inputs(state, lifted)


def _facing_inputs(state: State) -> list[np.ndarray]:
    """The first layer's weights, and each of the optimizer's slots for them."""
    return [tree.layers[0].weights for tree in (state.parameters, *state.slots)]


def _replace_facing_inputs(state: State, arrays: list[np.ndarray]) -> State:
    parameters, *slots = (
        tree._replace(layers=(tree.layers[0]._replace(weights=array), *tree.layers[1:]))
        for tree, array in zip((state.parameters, *state.slots), arrays, strict=True)
    )
    return State(parameters, tuple(slots))

"""Checking a user's derivatives against finite differences."""

from collections.abc import Callable
from functools import partial

import numpy as np

from xnn.errors import XnnError
from xnn.maths.activations import ACTIVATIONS, Activation
from xnn.maths.losses import Loss, Task
from xnn.training.recipe import Recipe

POINTS, MOST_COLUMNS = 64, 4
STEP = 1e-3
TOLERANCE = 0.02  # of the slope, or of a twentieth of the typical slope if that is more
ADVICE = "If the difference is meant, make it with check=False"


def check_derivatives(recipe: Recipe, task: Task, outputs: int) -> None:
    """Refuse a custom activation or loss whose derivative is not that of its function."""
    for g, units in dict(zip(recipe.hidden_activations(), recipe.hidden, strict=True)).items():
        if g.check and g != ACTIVATIONS.get(g.name):
            _check_activation(g, units)
    if isinstance(recipe.loss, Loss) and recipe.loss.check:
        _check_loss(recipe.loss, task, outputs)


def _check_activation(g: Activation, units: int) -> None:
    z = 2 * np.random.default_rng(0).standard_normal((-(-POINTS // units), units))
    with np.errstate(all="ignore"):
        claimed = np.broadcast_to(g.derivative(np, z, g.forward(np, z)), z.shape)
        _compare(f"the activation {g.name!r}", "z", partial(g.forward, np), z, claimed)


def _check_loss(loss: Loss, task: Task, outputs: int) -> None:
    if loss.derivative is None:
        raise XnnError(f"the loss {loss.name!r} needs a derivative")
    random, shape = np.random.default_rng(0), (POINTS, outputs)
    a, y = 2 * random.standard_normal((2, *shape))
    if task != "values":
        a = random.uniform(0.05, 0.95, shape)
        y = np.eye(outputs + 1)[random.integers(2, size=POINTS), :outputs]
    with np.errstate(all="ignore"):
        claimed = np.broadcast_to(loss.derivative(np, a, y), shape)
        for column in range(min(outputs, MOST_COLUMNS)):  # one at a time, since a loss may mix them

            def value(moved: np.ndarray, column: int = column) -> np.ndarray:
                changed = np.where(np.arange(outputs) == column, moved[:, None], a)
                return loss.value(np, changed, y).sum(axis=1)

            _compare(f"the loss {loss.name!r}", "a", value, a[:, column], claimed[:, column])


def _compare(
    what: str,
    variable: str,
    function: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    claimed: np.ndarray,
) -> None:
    """Refuse `claimed` slopes that are wrong. At a kink, any between the two sides' will do."""
    below, middle, above = (np.asarray(function(x + step), float) for step in (-STEP, 0, STEP))
    left, right = (middle - below) / STEP, (above - middle) / STEP
    is_defined, slope = np.isfinite(left + right), (left + right) / 2
    if not is_defined.any():
        return
    allowed = TOLERANCE * np.maximum(abs(slope), np.quantile(abs(slope[is_defined]), 0.75) / 20)
    excess = abs(claimed - slope) - abs(right - left) / 2 - allowed - 1e-9
    excess = np.where(is_defined, np.nan_to_num(excess, nan=np.inf), 0)
    if excess.max() > 0:
        worst = np.unravel_index(excess.argmax(), x.shape)
        raise XnnError(
            f"the derivative of {what} is {float(claimed[worst]):.4g} at {variable} = "
            f"{x[worst]:.4g}, where its slope is {slope[worst]:.4g}. {ADVICE}"
        )

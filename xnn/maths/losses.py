"""Losses, each beside its derivative. All compare outputs `a` with targets `y`, entry by entry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from xnn.maths import Array, Namespace


@dataclass(frozen=True)
class Loss:
    """An example's loss is the sum of `value(xp, a, y)` along its row.

    `derivative(xp, a, y)` is taken with respect to a. It is None for a built-in loss that is
    matched to its output activation g, where the chain rule through g collapses to a - y. With
    `check`, a custom one is compared with finite differences before training.
    """

    name: str
    value: Callable[[Namespace, Array, Array], Array]
    derivative: Callable[[Namespace, Array, Array], Array] | None
    check: bool = True


def safe_log(xp: Namespace, probability: Array) -> Array:
    """The logarithm, kept finite where a probability has rounded to zero."""
    return xp.log(xp.maximum(probability, float(xp.finfo(probability.dtype).eps)))


def cross_entropy(xp: Namespace, a: Array, y: Array) -> Array:
    """Matched to softmax."""
    return -y * safe_log(xp, a)


def binary_cross_entropy(xp: Namespace, a: Array, y: Array) -> Array:
    """Matched to the logistic function."""
    return cross_entropy(xp, a, y) + cross_entropy(xp, 1 - a, 1 - y)


def poisson(xp: Namespace, a: Array, y: Array) -> Array:
    """Half the Poisson deviance, matched to exp."""
    return y * xp.log(xp.where(y > 0, y / a, 1.0)) - y + a


def squared_error(xp: Namespace, a: Array, y: Array) -> Array:
    return 0.5 * (a - y) ** 2


def squared_error_derivative(xp: Namespace, a: Array, y: Array) -> Array:
    return a - y


def absolute_error(xp: Namespace, a: Array, y: Array) -> Array:
    return xp.abs(a - y)


def absolute_error_derivative(xp: Namespace, a: Array, y: Array) -> Array:
    return xp.sign(a - y)


def huber(xp: Namespace, a: Array, y: Array) -> Array:
    """Half the squared error up to an error of 1, and a straight line beyond."""
    slope = huber_derivative(xp, a, y)
    return slope * (a - y - 0.5 * slope)


def huber_derivative(xp: Namespace, a: Array, y: Array) -> Array:
    return xp.minimum(xp.maximum(a - y, -1.0), 1.0)


@dataclass(frozen=True)
class PerOutput:
    """A loss's `value`, divided by the number of outputs."""

    value: Callable[[Namespace, Array, Array], Array]

    def __call__(self, xp: Namespace, a: Array, y: Array) -> Array:
        return self.value(xp, a, y) * (1 / a.shape[1])


# What the outputs stand for: one class of many, a yes or no each, or a number each.
Task = Literal["classes", "labels", "values"]

SQUARED_ERROR = Loss("squared_error", squared_error, squared_error_derivative)

# For each task, the losses on offer (the default first) and the output activation of each.
HEADS: dict[Task, dict[str, tuple[Loss, str]]] = {
    "classes": {
        "log_loss": (Loss("log_loss", cross_entropy, None), "softmax"),
        "squared_error": (SQUARED_ERROR, "logistic"),
    },
    "labels": {
        "log_loss": (Loss("log_loss", binary_cross_entropy, None), "logistic"),
        "squared_error": (SQUARED_ERROR, "logistic"),
    },
    "values": {
        "squared_error": (SQUARED_ERROR, "identity"),
        "absolute_error": (
            Loss("absolute_error", absolute_error, absolute_error_derivative),
            "identity",
        ),
        "huber": (Loss("huber", huber, huber_derivative), "identity"),
        "poisson": (Loss("poisson", poisson, None), "exp"),
    },
}

"""Losses, each beside its derivative. All compare outputs `a` with targets `y`, entry by entry."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from xnn.maths import Array, Namespace

MEDIAN, TWEEDIE_POWER = 0.5, 1.5  # the parameters of the losses that take one, by default


@dataclass(frozen=True)
class Loss:
    """An example's loss is the sum of `value(xp, a, y)` along its row.

    `derivative(xp, a, y)` is taken with respect to a. It is None for a built-in loss that is
    matched to its output activation g, where the chain rule through g collapses to a - y. With
    `check`, a custom one is compared with finite differences before training. With `own_units`, a
    regression's `a` and `y` come in the targets' own units, and not standardised.
    """

    name: str
    value: Callable[[Namespace, Array, Array], Array]
    derivative: Callable[[Namespace, Array, Array], Array] | None
    check: bool = True
    own_units: bool = False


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
class Pinball:
    """The loss that is least where a is this `quantile` of y."""

    quantile: float

    def __call__(self, xp: Namespace, a: Array, y: Array) -> Array:
        return (a - y) * self.derivative(xp, a, y)

    def derivative(self, xp: Namespace, a: Array, y: Array) -> Array:
        return xp.astype(a > y, a.dtype) - self.quantile


@dataclass(frozen=True)
class Tweedie:
    """Half the Tweedie deviance, for amounts that are often 0. The `power` p is between 1 and 2."""

    power: float

    def __call__(self, xp: Namespace, a: Array, y: Array) -> Array:
        p = self.power
        of_y = xp.where(y > 0, _raised(xp, y, 2 - p), 0.0) / ((1 - p) * (2 - p))
        return of_y + _raised(xp, a, 1 - p) * (a / (2 - p) - y / (1 - p))

    def derivative(self, xp: Namespace, a: Array, y: Array) -> Array:
        return (a - y) * _raised(xp, a, -self.power)


def _raised(xp: Namespace, base: Array, exponent: float) -> Array:
    """A power, kept finite in float32 where the base has rounded to zero."""
    return xp.exp(exponent * xp.log(xp.maximum(base, 1e-12)))


@dataclass(frozen=True)
class PerOutput:
    """A loss's `value`, divided by the number of outputs."""

    value: Callable[[Namespace, Array, Array], Array]

    def __call__(self, xp: Namespace, a: Array, y: Array) -> Array:
        return self.value(xp, a, y) * (1 / a.shape[1])


@dataclass(frozen=True)
class InOwnUnits:
    """A loss's value or derivative, of standardised outputs and targets. `factor` multiplies it."""

    function: Callable[[Namespace, Array, Array], Array]
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    factor: tuple[float, ...]

    def __call__(self, xp: Namespace, a: Array, y: Array) -> Array:
        mean, deviation, factor = (
            xp.asarray(each, dtype=a.dtype, device=a.device)
            for each in (self.mean, self.deviation, self.factor)
        )
        return self.function(xp, a * deviation + mean, y * deviation + mean) * factor


# What the outputs stand for: one class of many, a yes or no each, or a number each.
Task = Literal["classes", "labels", "values"]


@dataclass(frozen=True)
class Head:
    """A network's output layer and its loss: the loss's `name`, and the activation `link`.

    A model file holds those two names. It holds no code, so a loaded head has no `loss`.
    """

    name: str
    link: str
    loss: Loss | None = field(default=None, compare=False, metadata={"saved": False})

    def __getstate__(self) -> dict[str, Any]:
        """A user's own loss is often made of lambdas, which cannot be pickled."""
        return {**vars(self), "loss": None}

    @property
    def takes_any_value(self) -> bool:
        """Whether the outputs are unbounded, so that the targets may be standardised."""
        return self.link == "identity"

    @property
    def quantile(self) -> float | None:
        """The quantile that the pinball loss learns; None for another loss."""
        return self._parameter("quantile", MEDIAN)

    @property
    def power(self) -> float | None:
        """The power of the Tweedie deviance, which is 1 for Poisson's; None for another loss."""
        return 1.0 if self.name == "poisson" else self._parameter("tweedie", TWEEDIE_POWER)

    def _parameter(self, family: str, default: float) -> float | None:
        name, _, number = self.name.partition(":")
        return float(number or default) if name == family else None

    def logits_of(self, xp: Namespace, outputs: Array) -> Array:
        """The inverse of the link, kept finite."""
        if self.takes_any_value:
            return outputs
        outputs = xp.maximum(outputs, 1e-6)
        if self.link == "exp":
            return xp.log(outputs)
        outputs = xp.minimum(outputs, 1 - 1e-6)
        return xp.log(outputs / (1 - outputs) if self.link == "logistic" else outputs)


def _heads(*pairs: tuple[Loss, str]) -> dict[str, Head]:
    return {loss.name: Head(loss.name, link, loss) for loss, link in pairs}


def head_with_parameter(name: str) -> Head:
    """The head of a loss such as "quantile:0.9" or "tweedie:1.3". The number may be left out."""
    if (quantile := Head(name, "identity").quantile) is not None:
        pinball = Pinball(quantile)
        return Head(name, "identity", Loss(name, pinball, pinball.derivative))
    tweedie = Tweedie(Head(name, "exp").power or TWEEDIE_POWER)
    return Head(name, "exp", Loss(name, tweedie, tweedie.derivative))


SQUARED_ERROR = Loss("squared_error", squared_error, squared_error_derivative)

# The heads on offer for each task, the default first.
HEADS: dict[Task, dict[str, Head]] = {
    "classes": _heads(
        (Loss("log_loss", cross_entropy, None), "softmax"), (SQUARED_ERROR, "logistic")
    ),
    "labels": _heads(
        (Loss("log_loss", binary_cross_entropy, None), "logistic"), (SQUARED_ERROR, "logistic")
    ),
    "values": _heads(
        (SQUARED_ERROR, "identity"),
        (Loss("absolute_error", absolute_error, absolute_error_derivative), "identity"),
        (Loss("huber", huber, huber_derivative), "identity"),
        (Loss("poisson", poisson, None), "exp"),
    )
    | {name: head_with_parameter(name) for name in ("tweedie", "quantile")},
}

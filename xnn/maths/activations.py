"""Activation functions, each beside its derivative."""

from collections.abc import Callable
from typing import NamedTuple

from xnn.maths import Array, Namespace


class Activation(NamedTuple):
    """`forward(xp, z)` gives a = g(z); `derivative(xp, z, a)` gives g'(z) from either.

    With `check`, the derivative is compared with finite differences before training.
    """

    name: str
    forward: Callable[[Namespace, Array], Array]
    derivative: Callable[[Namespace, Array, Array], Array]
    check: bool = True


def identity(xp: Namespace, z: Array) -> Array:
    return z


def identity_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    return xp.ones_like(a)


def logistic(xp: Namespace, z: Array) -> Array:
    return 1 / (1 + xp.exp(-z))


def logistic_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    return a * (1 - a)


def tanh(xp: Namespace, z: Array) -> Array:
    return xp.tanh(z)


def tanh_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    return 1 - a * a


def relu(xp: Namespace, z: Array) -> Array:
    return xp.maximum(z, 0.0)


def relu_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    return xp.astype(a > 0, a.dtype)


def leaky_relu(xp: Namespace, z: Array) -> Array:
    return xp.where(z > 0, z, 0.01 * z)


def leaky_relu_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    return xp.where(a > 0, xp.ones_like(a), 0.01)


def silu(xp: Namespace, z: Array) -> Array:
    return z * logistic(xp, z)


def silu_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    return a + logistic(xp, z) * (1 - a)


def exp(xp: Namespace, z: Array) -> Array:
    return xp.exp(z)


def exp_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    return a


def softmax(xp: Namespace, z: Array) -> Array:
    powers = xp.exp(z - xp.max(z, axis=1, keepdims=True))
    return powers * (1 / xp.sum(powers, axis=1, keepdims=True))


def softmax_derivative(xp: Namespace, z: Array, a: Array) -> Array:
    raise ValueError("softmax mixes its units, so it serves only as an output")


def softmax_product(xp: Namespace, a: Array, v: Array) -> Array:
    """The Jacobian of a = softmax(z), which is symmetric, times `v` along axis 1."""
    return a * (v - xp.sum(a * v, axis=1, keepdims=True))


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation("identity", identity, identity_derivative),
        Activation("logistic", logistic, logistic_derivative),
        Activation("tanh", tanh, tanh_derivative),
        Activation("relu", relu, relu_derivative),
        Activation("leaky_relu", leaky_relu, leaky_relu_derivative),
        Activation("silu", silu, silu_derivative),
        Activation("exp", exp, exp_derivative),
        Activation("softmax", softmax, softmax_derivative),
    )
}
HIDDEN_ACTIVATIONS = tuple(name for name in ACTIVATIONS if name != "softmax")

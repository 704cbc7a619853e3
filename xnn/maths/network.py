"""A dense network: the forward pass and back-propagation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.activations import Activation
from xnn.maths.losses import Loss
from xnn.maths.noise import uniform_like


class Layer(NamedTuple):
    """Weights of shape (inputs, units) and biases of shape (units,), or their gradients."""

    weights: Array
    biases: Array


class Signals(NamedTuple):
    """What a layer saw and said: a = g(z), z = x W + b. `kept` scales `a` under dropout."""

    x: Array
    z: Array
    a: Array
    kept: Array | None


@dataclass(frozen=True)
class Network:
    """A network's form: one activation a layer, the output's last, and the hidden dropout rate."""

    activations: tuple[Activation, ...]
    dropout: float = 0.0

    def forward(
        self, xp: Namespace, layers: Sequence[Layer], x: Array, key: Array | None = None
    ) -> list[Signals]:
        """Pass the examples `x` through every layer. Dropout applies when there is a `key`."""
        signals = []
        for depth, (layer, g) in enumerate(zip(layers, self.activations, strict=True), start=1):
            z = x @ layer.weights + layer.biases
            a = g.forward(xp, z)
            kept = None
            if self.dropout and key is not None and depth < len(layers):
                draws = uniform_like(xp, a, key ^ depth)
                kept = xp.astype(draws >= self.dropout, a.dtype) * (1 / (1 - self.dropout))
            signals.append(Signals(x, z, a, kept))
            x = a if kept is None else a * kept
        return signals

    def outputs(self, xp: Namespace, layers: Sequence[Layer], x: Array) -> Array:
        return self.forward(xp, layers, x)[-1].a

    def output_delta(self, xp: Namespace, loss: Loss, last: Signals, y: Array) -> Array:
        """Each example's ∂loss/∂z at the output layer."""
        if loss.derivative is None:
            return last.a - y
        return loss.derivative(xp, last.a, y) * self.activations[-1].derivative(xp, last.z, last.a)

    def backward(
        self, xp: Namespace, layers: Sequence[Layer], signals: Sequence[Signals], delta: Array
    ) -> list[Layer]:
        """Carry `delta`, the output's ∂loss/∂z, back through the layers. Return their gradients."""
        gradients = []
        for depth in reversed(range(len(layers))):
            gradients.append(Layer(signals[depth].x.mT @ delta, xp.sum(delta, axis=0)))
            if depth > 0:
                below, g = signals[depth - 1], self.activations[depth - 1]
                delta = (delta @ layers[depth].weights.mT) * g.derivative(xp, below.z, below.a)
                if below.kept is not None:
                    delta = delta * below.kept
        return gradients[::-1]

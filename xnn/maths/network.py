"""A dense network: the forward pass and back-propagation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xnn.maths import Array, Namespace, cast_like
from xnn.maths.activations import Activation, softmax_product
from xnn.maths.losses import Loss
from xnn.maths.noise import uniform_like


class Layer(NamedTuple):
    """Weights of shape (inputs, units) and biases of shape (units,), or their gradients."""

    weights: Array
    biases: Array


class Parameters(NamedTuple):
    """The tree of a network's trainable arrays, or of their gradients.

    Optimizers, checkpoints and model files walk the tree, so a new field needs only its lines in
    `Network.forward` and `Network.backward`, and its initial value.
    """

    layers: tuple[Layer, ...]
    scale: Array | None = None  # a factor for each input


class Signals(NamedTuple):
    """A layer's input x, its z = x W + b and its a = g(z). `kept` scales `a` under dropout."""

    x: Array
    z: Array
    a: Array
    kept: Array | None


@dataclass(frozen=True)
class Network:
    """An architecture: one activation a layer, the output's last, and the hidden dropout rate."""

    activations: tuple[Activation, ...]
    dropout: float = 0.0

    def forward(
        self, xp: Namespace, parameters: Parameters, x: Array, key: Array | None = None
    ) -> list[Signals]:
        """Pass the examples `x` through every layer. Dropout applies when there is a `key`."""
        layers, signals = parameters.layers, []
        for depth, (layer, g) in enumerate(zip(layers, self.activations, strict=True), start=1):
            scaled = x * parameters.scale if depth == 1 and parameters.scale is not None else x
            z = scaled @ layer.weights + layer.biases
            a = cast_like(xp, z, g.forward(xp, z))
            kept = None
            if self.dropout and key is not None and depth < len(layers):
                draws = uniform_like(xp, a, key ^ depth)
                kept = xp.astype(draws >= self.dropout, a.dtype) * (1 / (1 - self.dropout))
            signals.append(Signals(x, z, a, kept))
            x = a if kept is None else a * kept
        return signals

    def output_delta(self, xp: Namespace, loss: Loss, last: Signals, y: Array) -> Array:
        """Each example's ∂loss/∂z at the output layer."""
        if loss.derivative is None:
            return last.a - y
        slope, g = cast_like(xp, last.a, loss.derivative(xp, last.a, y)), self.activations[-1]
        if g.name == "softmax":
            return softmax_product(xp, last.a, slope)
        return slope * g.derivative(xp, last.z, last.a)

    def deltas(
        self, xp: Namespace, parameters: Parameters, signals: Sequence[Signals], delta: Array
    ) -> Iterator[tuple[Signals, Array]]:
        """Carry `delta`, the output's ∂loss/∂z, back. Yield each layer's signals and its delta."""
        for depth in reversed(range(len(signals))):
            yield signals[depth], delta
            if depth > 0:
                below, g = signals[depth - 1], self.activations[depth - 1]
                delta = delta @ parameters.layers[depth].weights.mT
                delta = delta * cast_like(xp, delta, g.derivative(xp, below.z, below.a))
                if below.kept is not None:
                    delta = delta * below.kept

    def input_gradient(
        self, xp: Namespace, parameters: Parameters, signals: Sequence[Signals], delta: Array
    ) -> Array:
        """Each example's ∂loss/∂x."""
        *_, (_, first) = self.deltas(xp, parameters, signals, delta)
        gradient = first @ parameters.layers[0].weights.mT
        return gradient if parameters.scale is None else gradient * parameters.scale

    def backward(
        self, xp: Namespace, parameters: Parameters, signals: Sequence[Signals], delta: Array
    ) -> Parameters:
        """The gradient of each of the parameters."""
        gradients = [
            Layer(layer.x.mT @ own, xp.sum(own, axis=0))
            for layer, own in self.deltas(xp, parameters, signals, delta)
        ][::-1]
        if parameters.scale is None:
            return Parameters(tuple(gradients))
        # The first layer multiplies by scale·W, and so far has the gradient of that product.
        of_product, of_biases = gradients[0]
        gradients[0] = Layer(of_product * parameters.scale[:, None], of_biases)
        return Parameters(
            tuple(gradients), xp.sum(of_product * parameters.layers[0].weights, axis=1)
        )

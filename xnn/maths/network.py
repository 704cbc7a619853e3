"""A dense network: the forward pass and back-propagation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xnn.maths import Array, Namespace, cast_like
from xnn.maths.activations import Activation, softmax_product
from xnn.maths.embedding import Embedding
from xnn.maths.lookup import InputLayout, SparseInputs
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
    embedding: Embedding | None = None  # learnt rows, which are added to the first layer's z


class Signals(NamedTuple):
    """A layer's input x, its z = x W + b and its a = g(z). `kept` scales `a` under dropout."""

    x: Array
    z: Array
    a: Array
    kept: Array | None


@dataclass(frozen=True)
class Network:
    """An architecture: one activation a layer, the output's last, and the hidden dropout rate.

    Its examples are a matrix, or `SparseInputs` that stand for one as the `layout` says. With
    no layout, their values are the first inputs, and lookups name single rows.
    """

    activations: tuple[Activation, ...]
    dropout: float = 0.0
    layout: InputLayout | None = None

    def forward(
        self, xp: Namespace, parameters: Parameters, x: Array, key: Array | None = None
    ) -> list[Signals]:
        """Pass the examples `x` through every layer. Dropout applies when there is a `key`."""
        layers, signals = parameters.layers, []
        for depth, (layer, g) in enumerate(zip(layers, self.activations, strict=True), start=1):
            z = self._first_z(xp, parameters, x) if depth == 1 else x @ layer.weights + layer.biases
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
        *later, (first, delta) = self.deltas(xp, parameters, signals, delta)
        layers = [Layer(layer.x.mT @ own, xp.sum(own, axis=0)) for layer, own in reversed(later)]
        gradients = self._first_gradients(xp, parameters, first.x, delta)
        return gradients._replace(layers=(*gradients.layers, *layers))

    def _first_z(self, xp: Namespace, parameters: Parameters, x: Array) -> Array:
        """z = (scale·x) W + b in the first layer, plus the rows of any embedding."""
        (weights, biases), scale = parameters.layers[0], parameters.scale
        x, layout = self._described(x)
        if layout is None:
            z = (x.values if scale is None else x.values * scale) @ weights + biases
        else:
            z = layout.product(xp, x, *layout.summed(xp, weights, biases, scale))
        if parameters.embedding is not None:
            z = z + parameters.embedding.forward(xp, x.embedded)
        return z

    def _first_gradients(
        self, xp: Namespace, parameters: Parameters, x: Array, delta: Array
    ) -> Parameters:
        """The gradients of all that `_first_z` reads, given each example's ∂loss/∂z."""
        weights, scale = parameters.layers[0].weights, parameters.scale
        x, layout = self._described(x)
        # The layer multiplies by scale·W, so the gradient of that product comes first.
        if layout is None:
            of_weights = x.values.mT @ delta
        else:
            of_weights = layout.gradient(xp, x, delta, weights.shape[0])
        of_biases, of_scale, of_embedding = xp.sum(delta, axis=0), None, None
        if scale is not None:
            of_weights, of_scale = of_weights * scale[:, None], xp.sum(of_weights * weights, axis=1)
        if parameters.embedding is not None:
            of_embedding = parameters.embedding.backward(xp, x.embedded, delta)
        return Parameters((Layer(of_weights, of_biases),), of_scale, of_embedding)

    def _described(self, x: Array) -> tuple[SparseInputs, InputLayout | None]:
        """`x` as `SparseInputs`, with its layout; or with None if its values are all the inputs."""
        if not isinstance(x, SparseInputs):
            return SparseInputs(x), None
        if x.lookups is None:
            return x, None
        leading = range(0 if x.values is None else x.values.shape[1])
        return x, self.layout or InputLayout(tuple(leading))

    def for_prediction(self, xp: Namespace, parameters: Parameters) -> tuple["Network", Parameters]:
        """A network that gives the same outputs for `SparseInputs`, and only for those.

        Its first layer holds the running sums, which would otherwise be found again for each batch.
        """
        if self.layout is None:
            return self, parameters
        first, *later = parameters.layers
        first = Layer(*self.layout.summed(xp, *first, parameters.scale))
        network = replace(self, layout=InputLayout(self.layout.dense))
        return network, parameters._replace(layers=(first, *later), scale=None)

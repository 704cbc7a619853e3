"""One step of training: a batch's loss and gradients, then the optimizer's move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.losses import Loss
from xnn.maths.network import Layer, Network
from xnn.maths.optimizers import Memory, Optimizer, Tick


class Examples(NamedTuple):
    """Matrices with one row an example.

    `y` holds the wanted outputs, or is one int32 column of class numbers. `weight` is one column.
    """

    x: Array
    y: Array
    weight: Array | None = None


class State(NamedTuple):
    """The layers, and for each the optimizer's memory of its weights and of its biases."""

    layers: tuple[Layer, ...]
    memory: tuple[tuple[Memory, Memory], ...]


@dataclass(frozen=True)
class Objective:
    """(Σ weight·loss + ½ α Σ W²) / Σ weight, over the examples of a batch."""

    network: Network
    loss: Loss
    alpha: float = 0.0
    label_smoothing: float = 0.0

    def __call__(
        self,
        xp: Namespace,
        layers: Sequence[Layer],
        batch: Examples,
        present: Array,
        key: Array | None = None,
    ) -> tuple[Array, list[Layer]]:
        """Return the value and its gradients. The column `present` is False on padding rows."""
        weight = xp.astype(present, batch.x.dtype)
        if batch.weight is not None:
            weight = weight * batch.weight
        total = xp.sum(weight)
        per_total = xp.where(total > 0, 1 / total, 0.0)
        share = weight * per_total

        signals = self.network.forward(xp, layers, batch.x, key)
        y = self.targets(xp, batch.y, signals[-1].a)
        value = xp.sum(share * self.loss.value(xp, signals[-1].a, y))
        delta = share * self.network.output_delta(xp, self.loss, signals[-1], y)
        gradients = self.network.backward(xp, layers, signals, delta)

        if self.alpha:
            penalty = self.alpha * per_total
            for depth, (weights, _) in enumerate(layers):
                value = value + 0.5 * penalty * xp.sum(weights * weights)
                gradient = gradients[depth]
                gradients[depth] = Layer(gradient.weights + penalty * weights, gradient.biases)
        return value, gradients

    def targets(self, xp: Namespace, y: Array, outputs: Array) -> Array:
        """The wanted outputs: class numbers become rows with a single 1, smoothed if asked."""
        classes = 2
        if y.dtype == xp.int32:
            classes = outputs.shape[1]
            y = xp.astype(y == xp.arange(classes, dtype=y.dtype, device=y.device), outputs.dtype)
        if self.label_smoothing:
            y = y * (1 - self.label_smoothing) + self.label_smoothing / classes
        return y


@dataclass(frozen=True)
class Step:
    """A pure function from a state and a batch to the next state and the batch's loss."""

    objective: Objective
    optimizer: Optimizer
    weight_decay: float = 0.0

    def __call__(
        self, xp: Namespace, state: State, batch: Examples, present: Array, tick: Tick
    ) -> tuple[State, Array]:
        loss, gradients = self.objective(xp, state.layers, batch, present, tick.key)
        layers, memory = [], []
        for (w, b), (dw, db), (of_w, of_b) in zip(
            state.layers, gradients, state.memory, strict=True
        ):
            if self.weight_decay:
                w = w * (1 - tick.rate * self.weight_decay)
            w, of_w = self.optimizer.update(xp, w, dw, of_w, tick)
            b, of_b = self.optimizer.update(xp, b, db, of_b, tick)
            layers.append(Layer(w, b))
            memory.append((of_w, of_b))
        return State(tuple(layers), tuple(memory)), loss

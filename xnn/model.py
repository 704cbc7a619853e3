"""A trained network with all that prediction needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.maths.network import Layer, Network
from xnn_backends import Backend, get_backend


def as_inputs(x: Any, dtype: Any = None) -> Array:
    """`x` as a float matrix, left where it is if it is sparse or on a GPU.

    Without a `dtype`, float32 stays so and all else becomes float64.
    """
    if not (hasattr(x, "tocsr") or hasattr(x, "__cuda_array_interface__")):
        x = np.asarray(x)
    if x.ndim != 2:
        raise XnnError(f"the inputs must be a matrix with one row an example, not {x.ndim}-D")
    if dtype is None:
        dtype = np.float32 if x.dtype == np.float32 else np.float64
    return x.astype(dtype, copy=False)


@dataclass(frozen=True)
class Prediction:
    """The row function behind `Model.outputs`. Row sums come too, to reveal NaN and infinity."""

    network: Network

    def __call__(self, xp: Namespace, layers: tuple[Layer, ...], x: Array) -> tuple[Array, Array]:
        return self.network.outputs(xp, layers, x), xp.sum(x, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Model:
    """A network, its layers on the host, and its sorted classes (None for regression)."""

    network: Network
    layers: tuple[Layer, ...]
    classes: np.ndarray | None
    device: str | Backend = "auto"

    def outputs(self, x: Any) -> np.ndarray:
        """The output layer's values, one row an example."""
        weights, backend = self.layers[0].weights, get_backend(self.device)
        x = as_inputs(x, weights.dtype)
        if x.shape[1] != len(weights):
            raise XnnError(f"the model takes {len(weights)} inputs an example, not {x.shape[1]}")
        outputs, sums = map(backend.get, backend.map(Prediction(self.network), self.layers, x))
        if not np.isfinite(sums).all():
            raise XnnError(f"example {np.argmin(np.isfinite(sums))} contains NaN or infinity")
        return outputs

    def predict(self, x: Any) -> np.ndarray:
        """Each example's class, or its values for regression."""
        outputs = self.outputs(x)
        if self.classes is None:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        if outputs.shape[1] == 1:
            return np.where(outputs[:, 0] > 0.5, self.classes[-1], self.classes[0])
        return self.classes[outputs.argmax(axis=1)]

    def score(self, x: Any, y: Any) -> float:
        """The fraction of examples classed correctly, or R² for regression."""
        predicted, y = self.predict(x), np.asarray(y)
        if self.classes is not None:
            return float(np.mean(predicted == y))
        error = np.mean((predicted.reshape(y.shape) - y) ** 2, axis=0)
        return float(np.mean(1 - error / np.maximum(y.var(axis=0), np.finfo(float).tiny)))

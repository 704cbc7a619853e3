"""One network of a model, and its forward pass as a row function."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from xnn.arrays import is_sparse
from xnn.maths import Array, Namespace
from xnn.maths.network import Layer, Network, Parameters
from xnn.preprocessing import Arrays, Chain, Stage, chain
from xnn_backends import Backend
from xnn_backends.tree import map_leaves

SPARSE_DENSITY = 0.03  # an estimate of where filling out the rows overtakes SciPy's product

Fixed = tuple[tuple[Arrays, ...], Parameters]


@dataclass(frozen=True)
class Forward:
    """The row function from a member's inputs to its outputs, or to their `logits`."""

    preprocessing: Chain
    network: Network
    logits: bool = False

    def outputs(self, xp: Namespace, fixed: Fixed, x: Array) -> Array:
        last = self.network.forward(xp, fixed[1], self.preprocessing(xp, fixed[0], x))[-1]
        return last.z if self.logits else last.a

    def __call__(self, xp: Namespace, fixed: Fixed, x: Array) -> tuple[Array, Array]:
        """The outputs, and a column that is NaN where inputs or outputs are not finite, else 0."""
        outputs = self.outputs(xp, fixed, x)
        if self.preprocessing.imputes:
            x = xp.where(xp.isnan(x), 0.0, x)
        of_x, of_outputs = (xp.sum(part * 0.0, axis=1, keepdims=True) for part in (x, outputs))
        return outputs, of_x + of_outputs


@dataclass(frozen=True, eq=False)
class Member:
    """A network, its parameters on the host, its own preprocessing, and its share of the mean."""

    network: Network
    parameters: Parameters
    preprocessing: tuple[Stage, ...] = ()
    weight: float = 1.0

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.parameters.layers

    @property
    def structure(self) -> str:
        """The widths from the first layer's inputs to the outputs, such as 784-100-10."""
        widths = [len(self.layers[0].weights), *(len(layer.biases) for layer in self.layers)]
        return "-".join(map(str, widths))

    def astype(self, dtype: DTypeLike) -> "Member":
        parameters = map_leaves(lambda array: array.astype(dtype), self.parameters)
        stages = tuple(stage.astype(dtype) for stage in self.preprocessing)
        return replace(self, parameters=parameters, preprocessing=stages)

    def forward(self, logits: bool) -> tuple[Forward, Fixed]:
        """The member as a pure function and its arrays."""
        preprocessing, arrays = chain(self.preprocessing)
        return Forward(preprocessing, self.network, logits), (arrays, self.parameters)

    def run(self, backend: Backend, x: Array, logits: bool, calls: int) -> tuple[Array, Array]:
        """Map `forward` over `x`. On the CPU, SciPy multiplies a matrix that has few entries."""
        function, fixed = self.forward(logits)
        is_thin = is_sparse(x) and x.nnz < SPARSE_DENSITY * x.shape[0] * x.shape[1]
        if not is_thin or self.preprocessing or backend.xp is not np:
            return backend.map(function, fixed, x, calls)
        with np.errstate(all="ignore"):
            outputs = function.outputs(np, fixed, x)
            of_x = 0.0 if np.isfinite(x.data).all() else (x * 0.0) @ np.ones((x.shape[1], 1))
            return outputs, of_x + np.sum(outputs * 0.0, axis=1, keepdims=True)

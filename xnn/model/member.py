"""One network of a model, and its forward pass as a row function."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from xnn.arrays import is_sparse, on_host
from xnn.encoders.bags import with_lookups
from xnn.encoders.dates import Trend
from xnn.encoders.inputs import SparseTable, sparse_form
from xnn.errors import NotFiniteError
from xnn.maths import Array, Namespace
from xnn.maths.lookup import SparseInputs
from xnn.maths.network import Layer, Network, Parameters
from xnn.preprocessing import Arrays, Chain, Stage, chain, untraced_first
from xnn_backends import Backend
from xnn_backends.compiled import WORTH_COMPILING_ROWS
from xnn_backends.tree import leaves, map_leaves

PART_ENTRIES = 2**23  # of the inputs and outputs that are in memory at once
LEAST_LOOKED_UP = WORTH_COMPILING_ROWS  # rows; fewer are not compiled, and are quicker when dense
SHARED_CALLS = 4  # of one program, by the folds and epochs of a run
SPARSE_DENSITY = 0.03  # an estimate of where filling out the rows overtakes SciPy's product

Fixed = tuple[tuple[Arrays, ...], Parameters]


@dataclass(frozen=True)
class Forward:
    """The row function from a member's inputs to its outputs, or to their `logits`."""

    preprocessing: Chain
    network: Network
    logits: bool

    def __call__(self, xp: Namespace, fixed: Fixed, x: Array) -> Array:
        """`x` is a matrix or `SparseInputs`, whose embedded lookups bypass the preprocessing."""
        arrays, parameters = fixed
        if self.preprocessing.transforms:
            x, _, embedded = x if isinstance(x, SparseInputs) else SparseInputs(x)
            x = with_lookups(self.preprocessing(xp, arrays, x), embedded)
        last = self.network.forward(xp, parameters, x)[-1]
        return last.z if self.logits else last.a


@dataclass(frozen=True)
class Checked:
    """`forward`, and a column that is NaN where its inputs or outputs are not finite, else 0."""

    forward: Forward

    def __call__(self, xp: Namespace, fixed: Fixed, x: Array) -> tuple[Array, Array]:
        outputs = self.forward(xp, fixed, x)
        x = x.values if isinstance(x, SparseInputs) else x
        if self.forward.preprocessing.imputes:
            x = xp.where(xp.isnan(x), 0.0, x)
        of_x, of_outputs = (xp.sum(part * 0.0, axis=1, keepdims=True) for part in (x, outputs))
        return outputs, of_x + of_outputs


@dataclass(frozen=True, eq=False)
class Member:
    """A network, its parameters on the host, its own preprocessing, and its share of the mean.

    A member that forecasts may have a `trend`, which moves its logits with the row's time.
    One that reads text has `bags`, which gives the lookups of its embedding.
    """

    network: Network
    parameters: Parameters
    preprocessing: tuple[Stage, ...] = ()
    weight: float = 1.0
    trend: Trend | None = None
    bags: Stage | None = None

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.parameters.layers

    @property
    def units(self) -> int:
        """The width of the output layer."""
        return len(self.parameters.layers[-1].biases)

    @property
    def structure(self) -> str:
        """The widths from the first layer's inputs to the outputs, such as 784-100-10."""
        widths = [len(self.layers[0].weights), *(len(layer.biases) for layer in self.layers)]
        return "-".join(map(str, widths))

    def astype(self, dtype: DTypeLike) -> "Member":
        parameters = map_leaves(lambda array: array.astype(dtype), self.parameters)
        stages = tuple(stage.astype(dtype) for stage in self.preprocessing)
        bags = self.bags and self.bags.astype(dtype)
        return replace(self, parameters=parameters, preprocessing=stages, bags=bags)

    def rescaled(self, factor: np.ndarray | float, shift: np.ndarray | float = 0.0) -> "Member":
        """The member whose logits are `factor` times this one's, plus `shift`."""
        *hidden, (weights, biases) = self.layers
        last = Layer(weights * factor, biases * factor + shift)
        layers = (*hidden, map_leaves(lambda array: array.astype(weights.dtype), last))
        trend = self.trend and self.trend.rescaled(factor, shift)
        return replace(self, parameters=self.parameters._replace(layers=layers), trend=trend)

    def with_trend(self, xp: Namespace, logits: Array, rows: Array) -> Array:
        if self.trend is None:
            return logits
        gain, shift = self.trend.at(xp, rows)
        return logits * gain + shift

    def look_up(self, xp: Namespace, x: Array) -> Array:
        """Apply the leading stages that the compiler does not cover, such as a target encoding."""
        embedded = self.bags and self.bags.transform(xp, self.bags.arrays, x)
        for transform, arrays in untraced_first(self.preprocessing)[0]:
            x = transform(xp, arrays, x.toarray() if is_sparse(x) else x)
        return with_lookups(x, embedded)

    def forward(self, logits: bool) -> tuple[Forward, Fixed]:
        """All that comes after `look_up`, as a pure function and its arrays."""
        preprocessing, arrays = chain(untraced_first(self.preprocessing)[1])
        return Forward(preprocessing, self.network, logits), (arrays, self.parameters)

    @cached_property
    def _looking_up(self) -> tuple[Network, Any] | None:
        """The network and the fixed arrays that take a table as `SparseInputs`, if that gains."""
        sparse = sparse_form(untraced_first(self.preprocessing)[1], len(self.layers[0].biases))
        if sparse is None:
            return None
        layout, arrays = sparse
        network = replace(self.network, layout=layout)
        network, parameters = network.for_prediction(np, self.parameters)
        return network, ((arrays,), parameters)

    def run(self, backend: Backend, x: Array, logits: bool, calls: int) -> tuple[Array, Array]:
        """The results of the `Checked` forward pass for `x`, by the quickest equivalent way.

        On the CPU, a table's bins and categories are looked up, and SciPy multiplies a matrix that
        has few entries.
        """
        is_long = leaves(x)[0].shape[0] * calls >= LEAST_LOOKED_UP
        if backend.xp is np and is_long and self._looking_up:
            network, fixed = self._looking_up
            function = Forward(Chain((SparseTable(),)), network, logits)
            return backend.map(Checked(function), fixed, x, calls)
        function, fixed = self.forward(logits)
        is_thin = is_sparse(x) and x.nnz < SPARSE_DENSITY * x.shape[0] * x.shape[1]
        if not is_thin or self.preprocessing or backend.xp is not np:
            return backend.map(Checked(function), fixed, x, calls)
        with np.errstate(all="ignore"):
            outputs = function(np, fixed, x)
            of_x = 0.0 if np.isfinite(x.data).all() else (x * 0.0) @ np.ones((x.shape[1], 1))
            return outputs, of_x + np.sum(outputs * 0.0, axis=1, keepdims=True)


def run_network(
    backend: Backend, network: Network, parameters: Parameters, x: Array, logits: bool = False
) -> Iterator[np.ndarray]:
    """A network's outputs or `logits` for inputs that are encoded already, in parts on the host."""
    member, first = Member(*network.for_prediction(np, parameters)), leaves(x)[0]
    count, length = first.shape[0], rows_in_a_part(member, first)
    for start in range(0, max(count, 1), length):
        rows, part = x, slice(start, start + length)
        if count > length or not hasattr(first, "ndim"):
            rows = map_leaves(itemgetter(part), x)
        calls = -(-count // length)
        if isinstance(x, SparseInputs):
            outputs = backend.get(backend.map(*member.forward(logits), rows, calls * SHARED_CALLS))
            faults = ~np.isfinite(outputs).all(axis=1)
        else:
            outputs, faults = map(backend.get, member.run(backend, rows, logits, calls))
        refuse_faults(faults, start)
        yield outputs


def rows_in_a_part(member: Member, x: Array) -> int:
    """How many rows of `x` to predict at a time."""
    width = member.units + (0 if is_sparse(x) else x.shape[1])
    return max(PART_ENTRIES // width, 1)


def refuse_faults(faults: Array, start: int) -> None:
    """Raise for the first row that `Checked` marked. The rows are numbered from `start`."""
    if faults.any():
        raise NotFiniteError(
            f"example {start + on_host(faults).nonzero()[0][0]} contains NaN, infinity or a value "
            "too large for the model"
        )

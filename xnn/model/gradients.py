"""The derivatives of a model's answers by its inputs: back-propagation, one layer further."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.arrays import is_sparse, located, on_host
from xnn.encoders.bags import with_lookups
from xnn.encoders.numeric import two_valued_columns
from xnn.errors import NotFiniteError, XnnError
from xnn.maths import Array, Namespace
from xnn.maths.activations import softmax_product
from xnn.maths.lookup import SparseInputs
from xnn.model.ensemble import Ensemble
from xnn.model.member import PART_ENTRIES, Fixed, Forward, Member
from xnn_backends import Backend
from xnn_backends.base import concatenate


@dataclass(frozen=True)
class Backward:
    """The row function that gives the logits, and the gradient of the one that `picks` marks."""

    forward: Forward

    def __call__(self, xp: Namespace, fixed: tuple[Fixed, Array], x: Array) -> tuple[Array, Array]:
        (arrays, parameters), picks = fixed
        x, _, embedded = x if isinstance(x, SparseInputs) else SparseInputs(x)
        network, inputs = self.forward.network, [x]
        transforms: Any = self.forward.preprocessing.transforms
        for transform, own in zip(transforms, arrays, strict=True):
            inputs.append(transform(xp, own, inputs[-1]))
        signals = network.forward(xp, parameters, with_lookups(inputs.pop(), embedded))
        delta = xp.broadcast_to(picks, signals[-1].z.shape)
        gradient = network.input_gradient(xp, parameters, signals, delta)
        for transform, own in zip(transforms[::-1], arrays[::-1], strict=True):
            gradient = transform.backward(xp, own, inputs.pop(), gradient)
        return signals[-1].z, gradient


def _logits_and_jacobian(
    member: Member, backend: Backend, x: np.ndarray, columns: list[int], calls: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, units) logits of prepared rows `x`, and their Jacobian by some `columns`."""
    forward, fixed = member.forward(logits=True)
    picks, inputs = np.eye(member.units, dtype=x.dtype)[:, None], member.look_up(np, x)
    results = [
        backend.map(Backward(forward), (fixed, one), inputs, calls * len(picks)) for one in picks
    ]
    logits = backend.get(results[0][0])
    jacobian = np.stack([backend.get(gradient) for _, gradient in results], axis=1)
    if trend := member.trend:
        jacobian = jacobian * trend.at(np, x)[0][..., None]
        times = x[:, trend.column, None]
        per_time = logits * np.diff(trend.gain, axis=0) + np.diff(trend.shift, axis=0)
        is_moving = (times >= trend.start) & (times < trend.end)
        jacobian[..., trend.column] += is_moving * per_time / (trend.end - trend.start)
    return member.with_trend(np, logits, x), jacobian[..., columns]


def input_gradients(model: Ensemble, x: Array, device: str | Backend) -> np.ndarray:
    """`Model.input_gradients`, for a matrix from the model's inputs."""
    forwards = (member.forward(logits=True)[0] for member in model.all_members)
    transforms = (one for forward in forwards for one in forward.preprocessing.transforms)
    if model.inputs.photographs or not all(hasattr(one, "backward") for one in transforms):
        raise XnnError("input gradients are not offered through image features")
    (x, backend), columns = located(x, device), list(model.inputs.amounts.values())
    length = max(PART_ENTRIES // (x.shape[1] * model.members[0].units), 1)
    calls = -(-x.shape[0] // length) * len(model.members)
    two_valued = two_valued_columns(model.members[0].preprocessing)

    def part(start: int) -> np.ndarray:
        rows = x[start : start + length]
        rows = on_host(rows.toarray() if is_sparse(x) else rows)
        rows = model.inputs.prepare(np, rows, model.dtype)
        gradients = _gradients_at(model, backend, rows, columns, calls)
        for place, column in enumerate(columns):
            if column in two_valued:
                gradients[..., place] = _slope(model, backend, rows, column, *two_valued[column])
        return gradients

    with np.errstate(over="ignore"):
        gradients = concatenate(np, map(part, range(0, max(x.shape[0], 1), length)), x.shape[0])
    if not np.isfinite(gradients).all():
        raise NotFiniteError("an example contains NaN, infinity or a value too large for the model")
    return gradients


def _gradients_at(
    model: Ensemble, backend: Backend, rows: np.ndarray, columns: list[int], calls: int
) -> np.ndarray:
    """The derivatives of the answers for some prepared `rows`, by those `columns`."""
    g = model.link

    def activated(z: np.ndarray, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a = g.forward(np, z)
        if g.name == "softmax":
            return a, softmax_product(np, a[..., None], jacobian)
        return a, jacobian * g.derivative(np, z, a)[..., None]

    def of(member: Member) -> tuple[np.ndarray, np.ndarray]:
        z, jacobian = _logits_and_jacobian(member, backend, rows, columns, calls)
        return (z, jacobian) if model.averages_logits else activated(z, jacobian)

    outputs, jacobian = model.mean(np, rows, of)
    if model.averages_logits:
        outputs, jacobian = activated(outputs, jacobian)
    decoded = replace(model, outputs=replace(model.outputs, smoothing=0.0)).decode(np, outputs)
    jacobian = model.outputs.decode_jacobian(outputs, decoded, jacobian)
    if (exposure := model.inputs.exposure) is not None:
        jacobian = jacobian * rows[:, exposure, None, None]
        jacobian[..., columns.index(exposure)] = decoded
    return jacobian if model.outputs.multilabel else jacobian * (1 - model.outputs.smoothing)


def _slope(
    model: Ensemble, backend: Backend, rows: np.ndarray, column: int, low: float, high: float
) -> np.ndarray:
    """How the answers change as one `column` goes from `low` to `high`, for each unit of it."""
    answers, rows = [], rows.copy()
    for value in (low, high):
        rows[:, column] = value
        answers.append(model.answers_on(backend, rows))
    return (answers[1] - answers[0]) / (high - low)

"""The derivatives of a member's logits by its inputs: back-propagation, one layer further."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.maths import Array, Namespace
from xnn.model.member import Fixed, Forward, Member
from xnn_backends import Backend


@dataclass(frozen=True)
class Backward:
    """The row function that gives the logits, and the gradient of those that a row `picks`."""

    forward: Forward

    def __call__(self, xp: Namespace, fixed: tuple[Fixed, Array], x: Array) -> tuple[Array, Array]:
        (arrays, parameters), picks = fixed
        network, inputs = self.forward.network, [x]
        transforms: Any = self.forward.preprocessing.transforms
        for transform, own in zip(transforms, arrays, strict=True):
            inputs.append(transform(xp, own, inputs[-1]))
        signals = network.forward(xp, parameters, inputs.pop())
        delta = xp.broadcast_to(picks, signals[-1].z.shape)
        gradient = network.input_gradient(xp, parameters, signals, delta)
        for transform, own in zip(transforms[::-1], arrays[::-1], strict=True):
            gradient = transform.backward(xp, own, inputs.pop(), gradient)
        return signals[-1].z, gradient


def logits_and_jacobian(
    member: Member, backend: Backend, x: np.ndarray, columns: list[int], calls: int
) -> tuple[np.ndarray, np.ndarray]:
    """For prepared rows `x`: (rows, units), and (rows, units, those `columns` of x)."""
    forward, fixed = member.forward(logits=True)
    picks, inputs = (
        np.eye(len(member.layers[-1].biases), dtype=x.dtype)[:, None],
        member.look_up(np, x),
    )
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

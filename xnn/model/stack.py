"""Answering a few rows, where the cost is that of NumPy's calls and not of the arithmetic.

Members of one shape are stacked along a leading axis, over which NumPy broadcasts the usual forward
pass. So an ensemble costs about as many calls as one network.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.encoders.categorical import TargetEncoding, side_by_side
from xnn.model.ensemble import Ensemble
from xnn.model.member import Member
from xnn.preprocessing import Stage, untraced_first
from xnn_backends.tree import leaves, rebuild

FEW_ROWS = 8


class Stacked:
    """A model that averages logits, with one member to stand for each stack of its members."""

    def __init__(self, model: Ensemble) -> None:
        self._stacks: dict[Member, Stack] = {}
        others = (replace(one, members=self._stack(one.members)) for one in model.specialists)
        self._model = replace(model, members=self._stack(model.members), specialists=tuple(others))

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """The model's mean logits for some prepared `rows`."""

        def of(member: Member) -> tuple[np.ndarray]:
            return (member.with_trend(np, self._stacks[member].logits(rows), rows),)

        return self._model.mean(np, rows, of)[0]

    def _stack(self, members: Sequence[Member]) -> tuple[Member, ...]:
        alike: dict[Hashable, list[Member]] = {}
        for member in members:
            alike.setdefault(_form_of(member), []).append(member)
        stacks = {
            replace(own[0], weight=sum(one.weight for one in own)): Stack(own)
            for own in alike.values()
        }
        self._stacks |= stacks
        return tuple(stacks)


class Stack:
    """Some members that differ only in their parameters, and in their tables of mean targets."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._forward, (self._arrays, first) = members[0].forward(logits=True)
        stages = zip(*(untraced_first(one.preprocessing)[0] for one in members), strict=True)
        self._looked_up: list[Any] = list(map(_side_by_side, stages))
        arrays = zip(*(leaves(member.parameters) for member in members), strict=True)
        self._parameters = rebuild(first, (np.stack([*map(np.atleast_2d, own)]) for own in arrays))
        weights = np.array([member.weight for member in members])
        self._shares = (weights / weights.sum()).astype(first.layers[0].weights.dtype)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """The members' weighted mean logits for some prepared `rows`, without any trend."""
        count, members, x = len(rows), len(self._shares), rows
        if self._looked_up:
            parts = [rows[:, None].repeat(members, axis=1)]
            for transform, arrays in self._looked_up:
                parts += [m.reshape(count, members, -1) for m in transform.means(np, arrays, rows)]
            x = np.concatenate(parts, axis=2).reshape(count * members, -1)
        x = self._forward.preprocessing(np, self._arrays, x)
        x = x.reshape(count, -1, x.shape[1]).swapaxes(0, 1)
        logits = self._forward.network.forward(np, self._parameters, x)[-1].z
        return (self._shares @ logits.reshape(members, -1)).reshape(count, -1)


def _form_of(member: Member) -> tuple[Any, ...]:
    """What the members of one stack have in common. One with a trend stands alone."""
    function, (arrays, parameters) = member.forward(logits=True)
    edges = tuple(
        (transform, *(a.shape[1] if a.ndim == 2 else _edges_key(transform, a) for a in own))
        for transform, own in untraced_first(member.preprocessing)[0]
    )
    encoding = tuple(array.tobytes() for stage in arrays for array in stage)
    shapes = tuple(array.shape for array in leaves(parameters))
    return function, edges, encoding, shapes, member.trend and member


def _edges_key(transform: Any, edges: np.ndarray) -> bytes:
    """A target encoding's edges may differ, since `side_by_side` merges them."""
    return b"" if isinstance(transform, TargetEncoding) else edges.tobytes()


def _side_by_side(stages: Sequence[Stage]) -> Stage:
    """One stage that looks up, in each of its tables, the means of all the `stages` in turn."""
    transform, each = stages[0].transform, [stage.arrays for stage in stages]
    if isinstance(transform, TargetEncoding):
        return Stage(transform, side_by_side(each))
    arrays = (np.hstack(own) if own[0].ndim == 2 else own[0] for own in zip(*each, strict=True))
    return Stage(transform, tuple(arrays))

"""Answering a few rows at once, where the cost is that of the calls and not of the arithmetic.

Members of one shape are stacked along a leading axis, over which NumPy broadcasts the usual forward
pass. So an ensemble costs about as many calls as one network.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from xnn.model.member import Member
from xnn.preprocessing import untraced_first
from xnn_backends.tree import leaves, rebuild

FEW_ROWS = 8


class Stack:
    """Some `members` that differ only in their parameters and in what they look up."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self._forward, (self._arrays, first) = members[0].forward(logits=True)
        self._looks_up = any(untraced_first(one.preprocessing)[0] for one in members)
        arrays = zip(*(leaves(member.parameters) for member in members), strict=True)
        self._parameters = rebuild(
            first, (np.stack([*map(np.atleast_2d, each)]) for each in arrays)
        )

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """The (members, rows, units) logits for some prepared `rows`, without any trend."""
        x = (
            np.concatenate([one.look_up(np, rows) for one in self.members])
            if self._looks_up
            else rows
        )
        x = self._forward.preprocessing(np, self._arrays, x)
        x = x.reshape(-1, len(rows), x.shape[1])
        return self._forward.network.forward(np, self._parameters, x)[-1].z


def stacks_of(members: Sequence[Member]) -> dict[Member, tuple[Stack, int]]:
    """Each member's stack, and its place in that."""
    alike: dict[Hashable, list[Member]] = {}
    for member in members:
        function, (arrays, parameters) = member.forward(logits=True)
        encoding = tuple(array.tobytes() for stage in arrays for array in stage)
        shapes = tuple(array.shape for array in leaves(parameters))
        alike.setdefault((function, encoding, shapes), []).append(member)
    stacks = map(Stack, alike.values())
    return {one: (stack, place) for stack in stacks for place, one in enumerate(stack.members)}


def stacked_logits(
    stacks: dict[Member, tuple[Stack, int]], rows: np.ndarray
) -> Callable[[Member], tuple[np.ndarray]]:
    """The function that gives any member's logits for the `rows`. Each stack runs once at most."""
    results: dict[Stack, np.ndarray] = {}

    def of(member: Member) -> tuple[np.ndarray]:
        stack, place = stacks[member]
        if stack not in results:
            results[stack] = stack.logits(rows)
        return (member.with_trend(np, results[stack][place], rows),)

    return of

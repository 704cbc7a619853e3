"""Verifying a program against the plain loop on the host, since it may be new to the card."""

import math

import numpy as np

from xnn_backends.base import Loop
from xnn_backends.tree import Tree, leaves, map_leaves

STEPS = 3
OUTPUT_TOLERANCE = 1e-3  # of an output's largest entry, or of 1
CHANGE_TOLERANCE = 0.02  # of the largest change that a step makes to an array
ROUNDING = 1e-6  # of an array's largest entry
STRAY_SHARE = 0.02


class KernelFault(Exception):
    """A program cannot be relied on here. The message says why."""


def verify(kernels: Loop, plain: Loop, data: Tree, order: np.ndarray, given: Tree) -> bool:
    """Run the first steps on two spare loops, and raise `KernelFault` if they disagree.

    Rounding can grow quickly from step to step, so both take each one from the same state. Then the
    kernels take all in one launch, which must give the same bits. Returns False if the plain loop's
    own numbers are not finite, so that nothing can be judged.
    """
    on_card, order = kernels.fetch(data, order[:STEPS])
    rows = {kernels: on_card, plain: map_leaves(kernels.backend.get, on_card)}

    def run(loop: Loop, steps: slice) -> tuple[list[np.ndarray], list[np.ndarray]]:
        outputs = loop.advance(rows[loop], order[steps], map_leaves(lambda x: x[steps], given))
        return _as_floats(loop.snapshot()), _as_floats(map_leaves(loop.backend.get, outputs))

    start = kernels.snapshot()
    before, singly = _as_floats(start), []
    for number in range(len(order)):
        plain.write(kernels.snapshot())
        state, outputs = run(kernels, slice(number, number + 1))
        right_state, right_outputs = run(plain, slice(number, number + 1))
        if not all(np.isfinite(array).all() for array in right_state + right_outputs):
            return False
        if not all(map(_close, outputs, right_outputs)):
            raise KernelFault("their outputs differ from the plain loop's")
        if not _same_move(before, state, right_state):
            raise KernelFault("their state differs from the plain loop's")
        before = state
        singly.append(outputs)

    kernels.write(start)
    state, outputs = run(kernels, slice(len(order)))
    stacked = [np.concatenate(parts) for parts in zip(*singly, strict=True)]
    if not all(map(np.array_equal, state + outputs, before + stacked)):
        raise KernelFault("they give different results each time")
    return True


def _as_floats(tree: Tree) -> list[np.ndarray]:
    return [np.asarray(array).astype(np.float64) for array in leaves(tree)]


def _largest(array: np.ndarray) -> float:
    return float(np.abs(array).max())


def _close(found: np.ndarray, right: np.ndarray) -> bool:
    return _largest(found - right) <= OUTPUT_TOLERANCE * max(_largest(right), 1)


def _same_move(before: list[np.ndarray], found: list[np.ndarray], right: list[np.ndarray]) -> bool:
    """Whether nearly all entries changed alike, and none is off by more than a few steps' size.

    A few may differ, where a step depends on the sign of a number that is zero but for rounding.
    """
    changes = [_largest(new - old) for new, old in zip(right, before, strict=True)]
    for one, other, change in zip(found, right, changes, strict=True):
        error = np.abs(one - other) - ROUNDING * _largest(other)
        strays = np.count_nonzero(error > CHANGE_TOLERANCE * change)
        allowed = max(math.sqrt(one.size), STRAY_SHARE * one.size)
        if strays > allowed or not error.max() <= 3 * max(changes):
            return False
    return True

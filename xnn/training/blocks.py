"""Running one example a step through `xnn.maths.blocks`, where that is exact and quicker."""

import numpy as np

from xnn.maths import Array
from xnn.maths.blocks import BlockStep
from xnn.maths.lookup import SparseInputs
from xnn.maths.optimizers import Descent, Tick
from xnn.maths.schedules import SCHEDULES
from xnn.maths.step import Examples, State, Step
from xnn.training.recipe import Recipe
from xnn.training.span import moves_along_examples
from xnn_backends import Backend, Loop, in_batches
from xnn_backends.compiled import Compiled, density
from xnn_backends.tree import Tree, map_leaves

GPU_BLOCK = 32
CPU_BLOCK = 16
LEAST_STEPS = 5000  # fewer would not repay the longer compilation
# What the first layer and the data must have for blocks to gain on the CPU:
LEAST_UNITS, LEAST_INPUTS = 12, 64  # with fewer, the Gram matrix costs more than it saves
LEAST_WEIGHTS = 2**13  # fewer stay in the fastest cache
LEAST_DENSITY = 0.3  # below it, skipping the zeros saves more


def block_size(
    recipe: Recipe, step: Step, state: State, examples: Examples, backend: Backend, steps: float
) -> int:
    """How many of a run's one-example steps to take together; 1 if blocks do not suit it."""
    # A block keeps no momentum, and has one rate and one key for noise.
    is_plain = isinstance(step.optimizer, Descent) and recipe.schedule not in SCHEDULES
    is_exact = moves_along_examples(recipe) and is_plain and not recipe.dropout
    is_exact = is_exact and examples.weight is None and state.parameters.scale is None
    is_exact = is_exact and not isinstance(examples.x, SparseInputs)
    if not is_exact or steps < LEAST_STEPS or not isinstance(backend, Compiled):
        return 1
    if backend.xp is not np:
        return GPU_BLOCK
    inputs, units = state.parameters.layers[0].weights.shape
    is_large = inputs >= LEAST_INPUTS and units >= LEAST_UNITS and inputs * units >= LEAST_WEIGHTS
    return CPU_BLOCK if is_large and density(backend, examples.x) >= LEAST_DENSITY else 1


class BlockLoop(Loop):
    """A loop of one example a step, which runs in blocks of `size`.

    A run is whole epochs of `count` examples, or a part of one. Blocks start afresh with each epoch
    and `pace` is a number of whole blocks, so the bits do not depend on where runs are cut.
    """

    batch = 1

    def __init__(
        self,
        backend: Backend,
        step: Step,
        state: State,
        examples: Examples,
        ticks: Tick,
        size: int,
        count: int,
    ) -> None:
        self.backend, self._count = backend, count
        self.inner = backend.loop(BlockStep(step), state, examples, ticks, size, np.inf)
        self.pace = self.inner.pace * size

    def read(self) -> Tree:
        return self.inner.read()

    def snapshot(self) -> Tree:
        return self.inner.snapshot()

    def write(self, state: Tree) -> None:
        self.inner.write(state)

    def run(self, data: Tree, order: np.ndarray, given: Tree = None) -> Array:
        epochs = order.reshape(-1, min(len(order), self._count))
        size, length, xp = self.inner.batch, epochs.shape[1], self.backend.xp
        blocks = np.concatenate([in_batches(rows, size) for rows in epochs])
        ticks = map_leaves(lambda each: each.reshape(epochs.shape)[:, ::size].flatten(), given)
        losses = self.inner.run(data, blocks, ticks)
        with self.backend.working():
            return xp.reshape(xp.reshape(losses, (len(epochs), -1))[:, :length], (-1,))

    advance = run

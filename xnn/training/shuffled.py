"""Examples that are never all in memory: blocks in a random order, each one shuffled in itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xnn.encoders import Encoder
from xnn.maths.step import Examples
from xnn.training.encoded import Encoded
from xnn.training.on_demand import Rows, on_demand
from xnn_backends import Backend
from xnn_backends.base import concatenate
from xnn_backends.tree import map_leaves


class Block(NamedTuple):
    """Some rows `x` as they are before the `encoder`, and their columns of targets and weights."""

    encoder: Encoder
    x: np.ndarray
    targets: np.ndarray
    weight: np.ndarray | None


class Blocks(NamedTuple):
    """The `sizes` of some blocks, and how to `read` each. Each is a fair sample of all the rows."""

    sizes: np.ndarray
    read: Callable[[int], Block]
    seed: int


class ShuffledEpoch:
    """The rows of the `blocks` in the order of one `epoch`, which their seed alone decides.

    They are encoded for a first layer of so many `units`, as `Encoded` takes those.
    """

    def __init__(self, blocks: Blocks, backend: Backend, units: int, epoch: int) -> None:
        self._blocks, self._backend, self._units, self._epoch = blocks, backend, units, epoch
        self._order = np.random.default_rng([blocks.seed, epoch]).permutation(len(blocks.sizes))
        self._starts = np.append(0, np.cumsum(blocks.sizes[self._order]))
        self._open: tuple[int, Block, Encoded, np.ndarray] | None = None

    def examples(self, like: Examples) -> Examples:
        """Matrices with the columns of those `like`. They are quick to read from top to bottom."""
        return on_demand(self._rows, int(self._starts[-1]), like)

    def _rows(self, rows: Rows) -> Examples:
        numbers = np.arange(*rows.indices(self._starts[-1])) if isinstance(rows, slice) else rows
        turns = np.searchsorted(self._starts, numbers, "right") - 1
        pieces = np.split(numbers, np.flatnonzero(np.diff(turns)) + 1)
        return concatenate(self._backend.xp, map(self._within_a_block, pieces), len(numbers))

    def _within_a_block(self, numbers: np.ndarray) -> Examples:
        turn = int(np.searchsorted(self._starts, numbers[0], "right")) - 1
        if self._open is None or self._open[0] != turn:
            self._open = None  # so that two blocks are never in memory together
            block = self._blocks.read(self._order[turn])
            encoded = Encoded(block.encoder, block.x, self._backend, self._units, for_training=True)
            random = np.random.default_rng([self._blocks.seed, self._epoch, turn + 1])
            self._open = turn, block, encoded, random.permutation(len(block.x))
        _, block, encoded, order = self._open
        rows = order[numbers - self._starts[turn]]
        weight = None if block.weight is None else block.weight[rows]
        return map_leaves(self._backend.put, Examples(encoded[rows], block.targets[rows], weight))

"""Feeds give a run the examples of each epoch: the same ones, distorted ones, or some from disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xnn.encoders import Encoder
from xnn.images.distortion import Distortion, distorted_inputs
from xnn.maths.step import Examples
from xnn.maths.warping import Shape
from xnn.training.encoded import Encoded, Rows, on_demand
from xnn_backends import Backend
from xnn_backends.base import concatenate
from xnn_backends.tree import map_leaves


class Feed(ABC):
    """The source of a run's examples."""

    count: int  # of the examples in each epoch
    rows: np.ndarray | None = None  # of the matrices, to train on; None for all of them
    varies = True  # whether each epoch has examples of its own
    # Whether the examples come checked and shuffled, and must be read once, from top to bottom.
    streams = False

    @abstractmethod
    def epoch(self, number: int) -> Examples:
        """The encoded examples of an epoch. A resumed run must be given the same ones again."""


class FixedFeed(Feed):
    """The same `examples` in every epoch. Every other feed is made from one of these.

    Other feeds can encode rows in the same form, by giving `Encoded` the `backend` and `units`.
    """

    varies = False

    def __init__(
        self, examples: Examples, rows: np.ndarray | None, backend: Backend, units: int
    ) -> None:
        self.examples, self.rows, self.backend, self.units = examples, rows, backend, units
        self.count = examples.y.shape[0] if rows is None else len(rows)

    def epoch(self, number: int) -> Examples:
        return self.examples


class DistortedFeed(Feed):
    """The `images`, distorted afresh for each of so many `epochs`, and only then encoded."""

    def __init__(
        self,
        images: FixedFeed,
        distortion: Distortion,
        shape: Shape,
        encoder: Encoder,
        seed: int,
        epochs: int,
    ) -> None:
        self.count, rows = images.count, images.rows
        are_first = rows is None or np.array_equal(rows, np.arange(self.count))
        chosen = slice(self.count) if are_first else rows  # a slice makes no copy
        self._examples = map_leaves(lambda matrix: matrix[chosen], images.examples)
        self._inputs = distorted_inputs(
            distortion, self._examples.x, shape, encoder.stages, images.backend, seed, epochs
        )

    def epoch(self, number: int) -> Examples:
        return self._examples._replace(x=self._inputs(number))


class DiskBlock(NamedTuple):
    """Some rows `x` as they are before the `encoder`, and their columns of targets and weights."""

    encoder: Encoder
    x: np.ndarray
    targets: np.ndarray
    weight: np.ndarray | None


class DiskBlocks(NamedTuple):
    """The `sizes` of some blocks, and how to `read` one. Each is a fair sample of all the rows."""

    sizes: np.ndarray
    read: Callable[[int], DiskBlock]
    seed: int


class DiskFeed(Feed):
    """Rows that are never all in memory: `blocks` in a random order, each shuffled in itself.

    They are encoded as the `sample` is. An epoch's matrices serve until the next is asked for.
    """

    streams = True

    def __init__(self, blocks: DiskBlocks, sample: FixedFeed) -> None:
        self._blocks, self._sample, self.count = blocks, sample, int(blocks.sizes.sum())

    def epoch(self, number: int) -> Examples:
        sizes, _, seed = self._blocks
        self._epoch = number
        self._order = np.random.default_rng([seed, number]).permutation(len(sizes))
        self._starts = np.append(0, np.cumsum(sizes[self._order]))
        self._open: tuple[int, DiskBlock, Encoded, np.ndarray] | None = None
        return on_demand(self._read, self.count, self._sample.examples)

    def _read(self, rows: Rows) -> Examples:
        numbers = np.arange(*rows.indices(self.count)) if isinstance(rows, slice) else rows
        turns = np.searchsorted(self._starts, numbers, "right") - 1
        pieces = np.split(numbers, np.flatnonzero(np.diff(turns)) + 1)
        return concatenate(self._sample.backend.xp, map(self._within_a_block, pieces), len(numbers))

    def _within_a_block(self, numbers: np.ndarray) -> Examples:
        backend, units = self._sample.backend, self._sample.units
        turn = int(np.searchsorted(self._starts, numbers[0], "right")) - 1
        if self._open is None or self._open[0] != turn:
            self._open = None  # so that two blocks are never in memory together
            block = self._blocks.read(self._order[turn])
            encoded = Encoded(block.encoder, block.x, backend, units, for_training=True)
            random = np.random.default_rng([self._blocks.seed, self._epoch, turn + 1])
            self._open = turn, block, encoded, random.permutation(len(block.x))
        _, block, encoded, order = self._open
        rows = order[numbers - self._starts[turn]]
        weight = None if block.weight is None else block.weight[rows]
        return map_leaves(backend.put, Examples(encoded[rows], block.targets[rows], weight))

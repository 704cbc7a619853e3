"""Random splits that keep the copies of a row together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from xnn.model.learnt import row_hashes
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters.base import Exclusion, Keyed

LEAST_DISTINCT = 8  # rows
PHOTOGRAPHS_AT_ONCE = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Copies(Keyed):
    """Rows with the same inputs and the same target share one of the `keys`."""

    kind: str = "copies"

    @property
    def sentence(self) -> str:
        count = len(self.labels) - self.distinct_keys
        return (
            f"Copies are held out together, since {count:,} of the examples repeat others exactly."
        )

    def exclusion(self, sample: Rows, splits: Sequence[Split]) -> Exclusion:
        """Marks the rows that equal one that a split holds out."""
        hashes = _example_hashes(sample)
        return partial(_is_copy, [np.unique(hashes[split.held]) for split in splits])


def find_copies(rows: Rows) -> np.ndarray | None:
    """A key that the copies of a row share; None unless rows repeat more often than by chance.

    Chance is measured with the columns shuffled apart, so that a table of a few small categories,
    which repeats by nature, is not taken for copies.
    """
    inputs, count, y = rows.problem.inputs, len(rows.train), rows.filled_y
    if inputs.photographs:  # whose embeddings may never be needed
        parts = (slice(n, n + PHOTOGRAPHS_AT_ONCE) for n in range(0, count, PHOTOGRAPHS_AT_ONCE))
        hashes = np.concatenate([row_hashes(rows.train.rows[part]) for part in parts])
    else:
        hashes = rows.hashes[:count]
    if not inputs.image_shape:
        labels = np.unique(y, axis=0 if y.ndim > 1 else None, return_inverse=True)[1]
        hashes = hashes + (of_labels := _label_hashes(labels))
    if not (repeats := _repeats(hashes)) or count - repeats < LEAST_DISTINCT:
        return None
    if not inputs.image_shape:
        random, shuffled = np.random.default_rng(0), of_labels
        for places in inputs.sources.values():
            of_column = random.permutation(row_hashes(rows.x[:, places]))
            shuffled = shuffled * np.uint64(1_000_003) + of_column
        if repeats <= 2 * _repeats(shuffled):
            return None
    return np.unique(hashes, return_inverse=True)[1]


def _repeats(hashes: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def _label_hashes(labels: np.ndarray) -> np.ndarray:
    return row_hashes(labels.reshape(len(labels), -1).astype(np.float32)) * np.uint64(3)


def _example_hashes(rows: Rows) -> np.ndarray:
    """A hash of each row's inputs and target, which is the same in every part of a table."""
    problem = rows.problem
    y = rows.y if problem.is_regression else problem.outputs.encode(rows.y, np.float32)
    return rows.hashes[: len(y)] + _label_hashes(y)


def _is_copy(held: list[np.ndarray], rows: Rows) -> np.ndarray:
    hashes = _example_hashes(rows)
    nearest = (own[np.searchsorted(own, hashes) % len(own)] for own in held)
    return np.column_stack([own == hashes for own in nearest])

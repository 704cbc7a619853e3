"""A `Split` of some rows, and ways to draw folds, held-out rows and subsets at random."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xnn.errors import XnnError


@dataclass(frozen=True, eq=False)
class Split:
    """The numbers of the rows to `train` on, and of those that are `held` out for scoring."""

    train: np.ndarray
    held: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def without(self, numbers: np.ndarray | None) -> "Split":
        """The split with these rows on neither side."""
        if numbers is None:
            return self
        return Split(*(side[~np.isin(side, numbers)] for side in (self.train, self.held)))


def trained_on(splits: Sequence[Split]) -> np.ndarray:
    """The rows that some split trains on."""
    return np.flatnonzero(np.bincount(np.concatenate([split.train for split in splits])))


def given_splits(folds: Any, y: np.ndarray, groups: np.ndarray | None) -> list[Split]:
    """The splits of a scikit-learn splitter, or of some (train, held) pairs of row numbers."""
    x = np.empty((len(y), 0))
    try:
        pairs = list(folds.split(x, y, groups) if hasattr(folds, "split") else folds)
        splits = [Split(*(_row_numbers(rows, len(y)) for rows in (a, b))) for a, b in pairs]
    except (TypeError, ValueError, IndexError) as error:
        raise XnnError(
            "folds takes a number, a scikit-learn splitter, or (train, held) pairs of row numbers "
            f"({error})"
        ) from None
    if not splits:
        raise XnnError("folds holds no (train, held) pair")
    for number, split in enumerate(splits):
        if len(both := np.intersect1d(split.train, split.held)):
            raise XnnError(f"fold {number} both trains on row {both[0]} and holds it out")
    return splits


def _row_numbers(rows: Any, count: int) -> np.ndarray:
    if np.ndim(rows) != 1 or not len(rows) or not len(picked := np.arange(count)[np.asarray(rows)]):
        raise ValueError("each side of a pair needs some rows")
    return picked


def k_folds(labels: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each example's fold. Every class, or range of a regression's targets, is dealt evenly."""
    fold_of = np.empty(len(labels), np.int32)
    fold_of[_label_order(labels, seed)] = np.arange(len(labels)) % folds
    return fold_of


def held_out(labels: np.ndarray, fraction: float, seed: int, by_class: bool = True) -> np.ndarray:
    """True for a `fraction` of the examples, taken evenly along the labels.

    `by_class` leaves every class at least one example to train on.
    """
    order = _label_order(labels, seed)
    chosen = np.diff(np.floor(np.arange(len(labels) + 1) * fraction + 0.5)) > 0
    starts = np.unique(labels[order], return_index=True)[1] if by_class else np.array([0])
    chosen[starts[np.logical_and.reduceat(chosen, starts)]] = False
    is_held = np.zeros(len(labels), bool)
    is_held[order[chosen]] = True
    return is_held


def _label_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """Row numbers sorted by the (first) label, and at random among equal labels."""
    order = np.random.default_rng(seed).permutation(len(labels))
    return order[np.argsort(labels.reshape(len(labels), -1)[order, 0], kind="stable")]


def split_as_scikit_learn(
    y: np.ndarray, classes: np.ndarray | None, fraction: float, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and to hold out: the very ones that scikit-learn's MLPs choose."""
    from sklearn.model_selection import train_test_split

    strata = None
    if classes is not None and len(classes) <= 2 and y.ndim == 1:
        strata = (y != classes[0])[:, None]
    kept, held = train_test_split(
        np.arange(len(y)), test_size=fraction, random_state=random, stratify=strata
    )
    if len(held) < 2:
        raise XnnError(
            "The validation set is too small. Raise validation_fraction, or use more examples."
        )
    return kept, held


def check_sizes(sizes: Sequence[int], available: int) -> list[int]:
    """The distinct training-set sizes, smallest first."""
    if not sizes or min(sizes) < 1 or max(sizes) > available:
        raise XnnError(f"--sizes must lie between 1 and the {available:,} training examples")
    return sorted(set(sizes))


def random_subset(available: int, size: int, *seeds: int) -> np.ndarray:
    """`size` different row numbers in a random order, which only the arguments decide."""
    return np.random.default_rng([size, *seeds]).choice(available, size, replace=False)

"""Dividing examples: into folds, into training and validation, and into subsets."""

from collections.abc import Sequence

import numpy as np

from xnn.errors import XnnError

NEVER_HELD_OUT = -1


def k_folds(labels: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each example's fold. Every class, or range of a regression's targets, is dealt evenly."""
    fold_of = np.empty(len(labels), np.int32)
    fold_of[_label_order(labels, seed)] = np.arange(len(labels)) % folds
    return fold_of


def hold_out(labels: np.ndarray, fraction: float, seed: int, by_class: bool = True) -> np.ndarray:
    """Each example's fold: 0 for a `fraction` taken evenly along the labels, else NEVER_HELD_OUT.

    `by_class` leaves every class at least one example to train on.
    """
    order = _label_order(labels, seed)
    chosen = np.diff(np.floor(np.arange(len(labels) + 1) * fraction + 0.5)) > 0
    starts = np.unique(labels[order], return_index=True)[1] if by_class else np.array([0])
    chosen[starts[np.logical_and.reduceat(chosen, starts)]] = False
    fold_of = np.full(len(labels), NEVER_HELD_OUT, np.int32)
    fold_of[order[chosen]] = 0
    return fold_of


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

"""Dividing rows: into folds, into training and held-out rows, and into subsets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from xnn.errors import XnnError

CROSS_FITS = 10
LATEST_SHARE = 0.4  # of the rows, which forward steps hold out between them


@dataclass(frozen=True, eq=False)
class Split:
    """The numbers of the rows to `train` on, and of those that are `held` out for scoring."""

    train: np.ndarray
    held: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))


def trained_on(splits: Sequence[Split]) -> np.ndarray:
    """The rows that some split trains on."""
    return np.flatnonzero(np.bincount(np.concatenate([split.train for split in splits])))


@dataclass(frozen=True, eq=False)
class Splitter:
    """Holds rows out in the way of its `kind`.

    - "random": evenly along their `labels`.
    - "copies" and "group": likewise, but rows with equal `keys` stay together.
    - "time": the latest, by the times in `keys`. A row without one is always trained on.

    `column` is where the keys came from.
    """

    labels: np.ndarray
    are_classes: bool
    seed: int
    kind: Literal["random", "copies", "group", "time"] = "random"
    keys: np.ndarray | None = None
    column: str = ""

    @property
    def most_folds(self) -> int:
        if self.keys is None:
            return len(self.labels) // (1 if self.are_classes else 2)  # R² needs two rows
        return len(np.unique(self.keys[~np.isnan(self.keys)])) - (self.kind == "time")

    def folds(self, count: int, used: int | None = None) -> list[Split]:
        """Splits that hold each row out once; by time, forward steps through the latest rows.

        With `used`, only so many of the folds are held out.
        """
        if not 2 <= count <= self.most_folds:
            self._refuse(count)
        rows = np.arange(len(self.labels), dtype=np.int32)
        if self.kind == "time":
            return self._forward([LATEST_SHARE * (count - n) / count for n in range(count)])
        labels, units = self._units(rows)
        fold_of = k_folds(labels, count, self.seed)[units]
        return [Split(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(count)[:used]]

    def hold_out(self, fraction: float, rows: np.ndarray | None = None) -> Split:
        """A split that holds out about that `fraction` of some `rows`, or of all."""
        rows = np.arange(len(self.labels)) if rows is None else rows
        if self.keys is not None and fraction:
            own = replace(self, labels=self.labels[rows], keys=self.keys[rows])
            if own.most_folds < 2 - (self.kind == "time"):
                own._refuse(1)
            if self.kind == "time":
                [split] = own._forward([fraction])
                return Split(rows[split.train], rows[split.held])
            fraction = min(max(fraction, 1 / own.most_folds), 1 - 1 / own.most_folds)
        labels, units = self._units(rows)
        by_class = self.are_classes and self.kind != "group"
        is_held = held_out(labels, fraction, self.seed, by_class)[units]
        return Split(rows[~is_held], rows[is_held])

    def cross_fits(self, rows: np.ndarray) -> np.ndarray:
        """A fold for each of the `rows`, within which a target encoding is cross-fitted."""
        labels, units = self._units(rows)
        if self.kind == "time":  # stretches of time
            return np.arange(len(labels))[units] * CROSS_FITS // len(labels)
        return (np.random.default_rng(self.seed).permutation(len(labels)) % CROSS_FITS)[units]

    def _units(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
        """A label for each row or group that is dealt out, and the place of each row among them."""
        labels = self.labels[rows]
        if self.keys is None:
            return labels, slice(None)
        _, first, places, counts = np.unique_all(self.keys[rows])
        if self.are_classes:
            return labels[first], places
        return np.bincount(places, labels.reshape(len(rows), -1)[:, 0]) / counts, places

    def _forward(self, shares: Sequence[float]) -> list[Split]:
        """A forward split for each of the falling `shares`, which starts with that share left.

        It holds out the rows up to the next one's beginning. Rows of one time stay together.
        """
        assert self.keys is not None
        times, counts = np.unique_counts(self.keys[~np.isnan(self.keys)])
        left = 1 - (np.cumsum(counts) - counts) / counts.sum()
        starts = [0]
        for later, share in zip(range(len(shares), 0, -1), shares, strict=True):
            nearest = int(np.argmin(abs(left - share)))
            starts.append(min(max(nearest, starts[-1] + 1), len(times) - later))
        bounds = [*times[starts[1:]], np.inf]
        return [
            Split(
                np.flatnonzero(~(self.keys >= a)),
                np.flatnonzero((self.keys >= a) & (self.keys < b)),
            )
            for a, b in pairwise(bounds)
        ]

    def _refuse(self, folds: int) -> None:
        if self.kind in ("random", "copies") or not folds >= 1 + (self.most_folds >= 2):
            raise XnnError(f"--folds must lie between 2 and {self.most_folds:,}")
        values = self.most_folds + (self.kind == "time")
        found = "has no values" if not values else "is constant" if values == 1 else ""
        wanted = "holding some out" if folds == 1 else f"{folds} folds"
        raise XnnError(
            f"the {self.kind} column {self.column!r} "
            + (found or f"has only {values} values, too few for {wanted}")
            + f": give {'fewer --folds, ' * (self.most_folds >= 2)}another --{self.kind}, or "
            "--split random"
        )


def given_splits(
    folds: Any, x: np.ndarray, y: np.ndarray, groups: np.ndarray | None
) -> list[Split]:
    """The splits of a scikit-learn splitter, or of some (train, held) pairs of row numbers."""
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

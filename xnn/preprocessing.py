"""Stages: the fixed transforms that come before a network.

A transform is a frozen dataclass of JSON-able options, called as a pure Array API function of its
arrays and some rows. `xnn.encoders` fits them, and lists those that can be saved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from xnn.errors import XnnError
from xnn.maths import Array, Namespace

Arrays: TypeAlias = tuple[Array, ...]


class Transform(Protocol):
    """A transform may also have these.

    `impute`: true if NaN in its inputs stands for a missing value, rather than a mistake.
    `traced`: false if the compiler does not cover it, so that it runs first, on its own.
    `sources(arrays, names)`: the source column of each result, if its results are not one a column.
    """

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array: ...


class Stage(NamedTuple):
    """A transform and its arrays, on the host."""

    transform: Transform
    arrays: Arrays

    def astype(self, dtype: DTypeLike) -> "Stage":
        """The stage with its floating-point arrays in a network's `dtype`."""
        arrays = (a.astype(dtype, copy=False) if a.dtype.kind == "f" else a for a in self.arrays)
        return self._replace(arrays=tuple(arrays))


@dataclass(frozen=True)
class Chain:
    """The row function that applies several transforms in turn."""

    transforms: tuple[Transform, ...]

    def __call__(self, xp: Namespace, arrays: tuple[Arrays, ...], x: Array) -> Array:
        for transform, own in zip(self.transforms, arrays, strict=True):
            x = transform(xp, own, x)
        return x

    @property
    def imputes(self) -> bool:
        """Whether NaN in the inputs stands for a missing value, rather than a mistake."""
        return bool(self.transforms) and getattr(self.transforms[0], "impute", False)


def chain(stages: Sequence[Stage]) -> tuple[Chain, tuple[Arrays, ...]]:
    """The function and the fixed arrays with which `Backend.map` runs `stages`."""
    return Chain(tuple(s.transform for s in stages)), tuple(s.arrays for s in stages)


def untraced_first(stages: Sequence[Stage]) -> tuple[Sequence[Stage], Sequence[Stage]]:
    """The leading `stages` that run outside the compiler, and the rest."""
    count = sum(not getattr(stage.transform, "traced", True) for stage in stages)
    return stages[:count], stages[count:]


def sources_after(stages: Sequence[Stage], names: np.ndarray) -> np.ndarray:
    """The source column of each result of a table's `stages`, given that of each of its inputs."""
    for transform, arrays in stages:
        names = transform.sources(arrays, names) if hasattr(transform, "sources") else names
    return names


@dataclass(frozen=True)
class Standardise:
    """(x − mean) / deviation. With `impute`, a missing value (NaN) counts as the mean."""

    impute: bool = False

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        mean, deviation = arrays
        scaled = (x - mean) / deviation
        return xp.where(xp.isnan(x), xp.zeros_like(x), scaled) if self.impute else scaled

    def backward(self, xp: Namespace, arrays: Arrays, x: Array, gradient: Array) -> Array:
        """A gradient by the results, as one by `x`."""
        return xp.where(xp.isnan(x), xp.zeros_like(x), gradient / arrays[1])


def standardiser(x: Array, impute: bool | None = None) -> Stage:
    """The stage that standardises the columns of the host matrix `x`.

    It imputes missing values if `impute` says so, or by default if `x` has any. A column that is
    constant in `x` gives 0, whatever it holds later.
    """
    x = np.asarray(x)
    if np.isinf(x).any():
        raise XnnError("the training data contains infinity")
    mean, deviation = moments(x)
    deviation[deviation == 0] = np.inf
    impute = np.isnan(x).any() if impute is None else impute
    return Stage(Standardise(bool(impute)), (mean, deviation))


def known_mean(
    values: np.ndarray, weight: np.ndarray | None = None, y: np.ndarray | None = None
) -> np.ndarray:
    """Each column's weighted mean over the rows in which its target is not missing; NaN if none.

    The targets are `y`, or else the `values` themselves. Only one of several can be missing.
    """
    if not has_missing(y := values if y is None else y) or values.ndim == 1:
        return np.average(values, axis=0, weights=weight)
    cells = known_weights(y, weight)
    with np.errstate(invalid="ignore"):
        return np.sum(values * cells, axis=0, where=cells > 0) / cells.sum(axis=0)


def has_missing(y: np.ndarray) -> bool:
    """Whether some row of a matrix of several targets lacks one of them."""
    return y.dtype.kind == "f" and y.size > len(y) and bool(np.isnan(y).any())


def known_weights(y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """For each entry of the matrix `y`, its row's weight, or 0 if the entry is missing."""
    return ~np.isnan(y) * (1.0 if weight is None else weight[:, None])


def with_means_filled(y: np.ndarray) -> np.ndarray:
    """The targets `y`, with each missing one replaced by the mean of its column."""
    return np.where(np.isnan(y), np.nan_to_num(known_mean(y)), y) if has_missing(y) else y


def moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation in float64, without its NaNs."""
    known = ~np.isnan(x)
    counts = np.maximum(known.sum(axis=0), 1)
    mean = x.sum(axis=0, where=known, dtype=np.float64) / counts
    squares = x - mean
    deviation = np.sqrt(np.square(squares, out=squares).sum(axis=0, where=known) / counts)
    # What varies by no more than rounding is constant, and must not be blown up into noise.
    lowest, highest = np.fmin.reduce(x), np.fmax.reduce(x)
    deviation[~(highest - lowest > 8 * np.finfo(np.float64).eps * np.abs(mean))] = 0
    return mean, deviation

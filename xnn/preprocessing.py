"""The fixed transforms that come before a network.

A transform is a frozen dataclass of JSON-able options, called as a pure Array API function of its
arrays and some rows. Listing a new one in `TRANSFORMS` lets it be saved, loaded and exported.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.maths.edges import Edges
from xnn.maths.planes import Columns, Grey, Joined
from xnn.maths.scaling import Ramps, Standardise
from xnn.maths.warping import Straighten

Arrays: TypeAlias = tuple[Array, ...]


class Transform(Protocol):
    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array: ...


TRANSFORMS: dict[str, type] = {
    "standardise": Standardise,
    "ramps": Ramps,
    "straighten": Straighten,
    "edges": Edges,
    "columns": Columns,
    "grey": Grey,
    "joined": Joined,
}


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

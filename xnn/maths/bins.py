"""Turning the bins of numeric columns into `Lookups`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.rows import Lookups, Runs


class Bin(NamedTuple):
    """A value x fills this bin to the fraction clip((x − anchor)·slope + at_anchor, 0, 1)."""

    anchor: float
    slope: float
    at_anchor: float = 0.0

    @property
    def low(self) -> float:
        return self.anchor - self.at_anchor / self.slope

    @property
    def high(self) -> float:
        return self.low + 1 / self.slope

    def fraction(self, x: float) -> float:
        return min(max((x - self.anchor) * self.slope + self.at_anchor, 0.0), 1.0)


class Position(NamedTuple):
    """For each value: the int32 `number` of its bin, and the `fraction` of that which it fills."""

    number: Array
    fraction: Array


class Bins(NamedTuple):
    """The bins of some columns, in rising order. Each matrix has a row for each column.

    The rows are padded with NaN to a power of two. A missing value counts as its column's `fill`.
    """

    low: Array
    anchor: Array
    slope: Array
    at_anchor: Array
    fill: Array

    @classmethod
    def of(
        cls, xp: Namespace, columns: Sequence[Sequence[Bin]], fill: Sequence[float], dtype: object
    ) -> "Bins":
        width = 1 << (max(map(len, columns)) - 1).bit_length()
        padded = [[*bins, *[Bin(math.nan, 1.0)] * (width - len(bins))] for bins in columns]
        fields = (
            [[getattr(one, name) for one in bins] for bins in padded] for name in cls._fields[:-1]
        )
        return cls(*(xp.asarray(field, dtype=dtype) for field in (*fields, fill)))

    def locate(self, xp: Namespace, x: Array) -> Position:
        """Where each value of `x`, which has a column for each of these, lies. A binary search."""
        x = xp.where(xp.isnan(x), self.fill, x).mT
        number, stride = xp.zeros_like(x, dtype=xp.int32), self.low.shape[1]
        while stride := stride // 2:
            is_reached = x >= xp.take_along_axis(self.low, number + stride, axis=1)
            number = xp.where(is_reached, number + stride, number)
        anchor, slope, at_anchor = (
            xp.take_along_axis(field, number, axis=1)
            for field in (self.anchor, self.slope, self.at_anchor)
        )
        fraction = xp.minimum(xp.maximum((x - anchor) * slope + at_anchor, 0.0), 1.0)
        return Position(number.mT, fraction.mT)


def searchsorted(xp: Namespace, edges: Array, values: Array) -> Array:
    """How many of the ascending `edges` lie below each of the `values`.

    A graph for any number of values, as in ONNX, has no operator for this, and would compare each
    value with each edge. So it gets a binary search.
    """
    if values.shape[0] is not None:
        return xp.searchsorted(edges, values)
    stride = 1 << edges.shape[0].bit_length()
    padded = xp.concat([edges, xp.full((stride - edges.shape[0],), math.inf, dtype=edges.dtype)])
    count = xp.zeros_like(values, dtype=xp.int64)
    while stride := stride // 2:
        is_above = values > xp.take(padded, count + (stride - 1), axis=0)
        count = count + xp.astype(is_above, xp.int64) * stride
    return count


def cumulative(
    xp: Namespace, position: Position, first: Array, below: Array, height: Array
) -> Lookups:
    """Two lookups a column, for bins that begin at the input `first` and each rise by `height`.

    The lowest `below` of them rise to 0, and the others from 0. The layout needs `outward_runs`.
    """
    number, fraction = position
    is_above = number >= below
    height = xp.where(is_above, height, -height)
    part = xp.where(is_above, fraction, 1 - fraction) * height
    inner = xp.where(is_above, xp.maximum(number - 1, below), xp.minimum(number + 1, below - 1))
    rest = xp.where(inner == number, 0.0, height - part)
    return joined(xp, Lookups(first + inner, rest), Lookups(first + number, part))


def outward_runs(first: int, below: int, count: int) -> Runs:
    """The runs of a column's `count` bins, as `cumulative` looks them up."""
    middle = first + below
    down = ((middle - 1, first),) if below > 0 else ()
    up = ((middle, first + count - 1),) if below < count else ()
    return down + up


def joined(xp: Namespace, *parts: Lookups) -> Lookups:
    """All the lookups of `parts`, side by side."""
    return Lookups(*(xp.concat(matrices, axis=1) for matrices in zip(*parts, strict=True)))

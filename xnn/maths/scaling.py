"""Bringing a table's columns to a size that a network can learn from."""

from dataclasses import dataclass
from typing import ClassVar

from xnn.maths import Array, Namespace


@dataclass(frozen=True)
class Standardise:
    """(x − mean) / deviation. With `impute`, a missing value (NaN) counts as the mean."""

    impute: bool = False

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        mean, deviation = arrays
        scaled = (x - mean) / deviation
        return xp.where(xp.isnan(x), xp.zeros_like(x), scaled) if self.impute else scaled

    def backward(
        self, xp: Namespace, arrays: tuple[Array, ...], x: Array, gradient: Array
    ) -> Array:
        """A gradient by the results, as one by `x`."""
        return xp.where(xp.isnan(x), xp.zeros_like(x), gradient / arrays[1])


@dataclass(frozen=True)
class Ramps:
    """Each result is a clipped linear function of one `source` column, or `fill` if that is NaN.

    z = clip((x − centre)·slope, floor, ceiling), and the result is z / √(1 + softness·z²). That
    covers a robustly scaled value, a bin of a piecewise-linear encoding, and a missing-value flag.
    """

    impute: ClassVar[bool] = True

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        source, centre, slope, floor, ceiling, softness, fill = arrays
        x = xp.take(x, xp.astype(source, xp.int64), axis=1)
        z = xp.minimum(xp.maximum((x - centre) * slope, floor), ceiling)
        return xp.where(xp.isnan(x), fill, z / xp.sqrt(1 + softness * z * z))

    def backward(
        self, xp: Namespace, arrays: tuple[Array, ...], x: Array, gradient: Array
    ) -> Array:
        """A gradient by the results, as one by `x`. At a bin's edge, it is that from the right."""
        source, centre, slope, floor, ceiling, softness, _ = arrays
        z = (xp.take(x, xp.astype(source, xp.int64), axis=1) - centre) * slope
        root = xp.sqrt(1 + softness * z * z)
        moved = gradient * slope / (root * root * root)
        moved = xp.where((z >= floor) & (z < ceiling), moved, xp.zeros_like(moved))
        columns = xp.arange(x.shape[1], dtype=source.dtype, device=source.device)
        return moved @ xp.astype(source[:, None] == columns, x.dtype)

"""Bringing columns to a mean of 0 and a deviation of 1, and back. `arrays` is (mean, deviation)."""

from dataclasses import dataclass

from xnn.maths import Array, Namespace


@dataclass(frozen=True)
class Standardise:
    """(x − mean) / deviation. With `impute`, a missing value (NaN) counts as the mean."""

    impute: bool = False

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        mean, deviation = arrays
        scaled = (x - mean) / deviation
        return xp.where(xp.isnan(x), xp.zeros_like(x), scaled) if self.impute else scaled


@dataclass(frozen=True)
class Rescale:
    """x·deviation + mean"""

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        mean, deviation = arrays
        return x * deviation + mean

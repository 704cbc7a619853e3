"""Stages that all members share, for the numeric columns that hold a row's time or its group."""

from dataclasses import dataclass

import numpy as np

from xnn.maths import Array, Namespace
from xnn.preprocessing import Arrays, Stage


@dataclass(frozen=True)
class FractionalYear:
    """Adds to the `year` column the share of a year that its `parts`, such as a month, stand for.

    Each part has a table of those shares, indexed by its value. Any other value adds nothing.
    """

    year: int
    parts: tuple[int, ...]

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        year = x[:, self.year]
        for place, shares in zip(self.parts, arrays, strict=True):
            is_listed = (x[:, place] >= 0) & (x[:, place] < len(shares))
            index = xp.astype(xp.where(is_listed, x[:, place], 0.0), xp.int64)
            share = xp.take(xp.astype(xp.asarray(shares), x.dtype), index)
            year = year + xp.where(is_listed, share, 0.0)
        return _with_column(xp, x, self.year, year)


@dataclass(frozen=True)
class KnownValues:
    """Makes each value of a `column` missing unless it is listed, so that no other is stored."""

    column: int

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        known, values = xp.asarray(arrays[0]), x[:, self.column]
        rounded = xp.astype(values, xp.float32)
        rounded = xp.where(xp.isnan(rounded), known[0], rounded)
        is_known = xp.take(known, xp.searchsorted(known, rounded)) == rounded
        return _with_column(xp, x, self.column, xp.where(is_known, values, xp.nan))


def known_values(column: int, values: np.ndarray) -> Stage:
    """The stage that keeps these sorted `values`. Their list ends above any other value."""
    return Stage(KnownValues(column), (np.append(values, np.inf).astype(np.float32),))


def _with_column(xp: Namespace, x: Array, place: int, values: Array) -> Array:
    return xp.concat([x[:, :place], values[:, None], x[:, place + 1 :]], axis=1)

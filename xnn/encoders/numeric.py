"""Numeric columns: centring, robust scaling, and a piecewise-linear encoding over quantile bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from xnn.arrays import LARGEST_OFFSET
from xnn.maths import Array, Namespace
from xnn.preprocessing import Arrays, Stage, untraced_first

SOFT_LIMIT = 3.0  # a scaled value approaches ± this, however wild its cell
LINEAR_LIMIT = 10.0  # in standard deviations, of a linear model's inputs
BIN_HEIGHT = 0.2


@dataclass(frozen=True)
class Centre:
    """Subtracts an origin from each column in float64, before float32 would blur a large offset."""

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        return xp.astype(x, xp.float64) - xp.asarray(arrays[0])


def fit_centre(sample: np.ndarray, is_numeric: np.ndarray) -> Stage | None:
    """The stage that subtracts the median of each column that lies too far from zero, if any."""
    ordered = np.sort(sample.astype(np.float64), axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    least, low, middle, high, most = (
        ordered[last * quarter // 4, np.arange(sample.shape[1])] for quarter in range(5)
    )
    spread = np.where(high > low, high - low, most - least)
    is_far = (abs(middle) > LARGEST_OFFSET * spread) & (spread > 0) & is_numeric
    return Stage(Centre(), (np.where(is_far, middle, 0),)) if is_far.any() else None


@dataclass(frozen=True)
class Ramps:
    """Each result is a clipped linear function of one `source` column, or `fill` if that is NaN.

    z = clip((x − centre)·slope, floor, ceiling), and the result is z / √(1 + softness·z²). That
    covers a robustly scaled value, a bin of a piecewise-linear encoding, and a missing-value flag.
    """

    impute: ClassVar[bool] = True

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        source, centre, slope, floor, ceiling, softness, fill = arrays
        x = xp.take(x, xp.astype(source, xp.int64), axis=1)
        z = xp.minimum(xp.maximum((x - centre) * slope, floor), ceiling)
        return xp.where(xp.isnan(x), fill, z / xp.sqrt(1 + softness * z * z))

    def backward(self, xp: Namespace, arrays: Arrays, x: Array, gradient: Array) -> Array:
        """The gradient by `x`, given that by the results. At a bin's edge it is from the right."""
        source, centre, slope, floor, ceiling, softness, _ = arrays
        z = (xp.take(x, xp.astype(source, xp.int64), axis=1) - centre) * slope
        root = xp.sqrt(1 + softness * z * z)
        moved = gradient * slope / (root * root * root)
        moved = xp.where((z >= floor) & (z < ceiling), moved, xp.zeros_like(moved))
        columns = xp.arange(x.shape[1], dtype=source.dtype, device=source.device)
        return moved @ xp.astype(source[:, None] == columns, x.dtype)

    def sources(self, arrays: Arrays, names: np.ndarray) -> np.ndarray:
        return names[arrays[0]]


class Ramp(NamedTuple):
    """One result of `Ramps`."""

    source: int
    centre: float = 0.0
    slope: float = 0.0
    floor: float = 0.0
    ceiling: float = 0.0
    softness: float = 0.0
    fill: float = 0.0


def ramps_stage(ramps: Sequence[Ramp]) -> Stage:
    """The stage that gives these results; without any, one column of zeros."""
    source, *others = zip(*ramps or [Ramp(0)], strict=True)
    return Stage(Ramps(), (np.array(source, np.int32), *(np.float32(one) for one in others)))  # type: ignore[arg-type]


class ColumnSummary(NamedTuple):
    """What the column at `place` holds in the rows that an encoder is fitted on."""

    place: int
    sample: np.ndarray  # sorted, without missing values
    lowest: float
    highest: float
    has_missing: bool

    def flag(self) -> list[Ramp]:
        """An input that is 1 where the value is missing, if it ever is."""
        return [Ramp(self.place, fill=1.0)] if self.has_missing else []

    def indicator(self) -> Ramp:
        """An input that runs from 0 at the lowest value to 1 at the highest."""
        return Ramp(self.place, self.lowest, 1 / (self.highest - self.lowest), ceiling=1.0)


def fit_numeric(column: ColumnSummary, bins: int, linear: bool) -> list[Ramp]:
    """A column's missing-value flag, its scaled value, and up to `bins` quantile bins.

    The value is squashed, unless it is for a `linear` model. A column that never varied gives
    nothing, so that it can have no effect later.
    """
    place, values, lowest, highest, _ = column
    if lowest >= highest:
        return column.flag() if lowest == highest else []
    if np.isin(values, (lowest, highest)).all():
        return [column.indicator(), *column.flag()]
    values, ramps = values.astype(np.float64), column.flag()
    median, half_range = float(np.median(values)), (highest - lowest) / 2
    if linear:
        tame = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
        slope = 1 / (tame.std() or half_range)
        ramps.append(Ramp(place, tame.mean(), slope, -LINEAR_LIMIT, LINEAR_LIMIT))
    else:
        slope, far = 1 / (_spread(values) or half_range), 1e3 * SOFT_LIMIT
        ramps.append(Ramp(place, median, slope, -far, far, SOFT_LIMIT**-2))
    for low, high in pairwise(_edges(values, bins) if bins else ()):
        # Each bin is 0 at the median, and so for a missing value.
        centre, slope = min(max(median, low), high), BIN_HEIGHT / (high - low)
        ramps.append(Ramp(place, centre, slope, (low - centre) * slope, (high - centre) * slope))
    return ramps


def two_valued_columns(stages: Sequence[Stage]) -> dict[int, tuple[float, float]]:
    """The lower and the higher value of each column that these `stages` take as an indicator."""
    traced = untraced_first(stages)[1]
    if not traced or len(traced[0].arrays) < len(Ramp._fields):  # so it holds no ramps
        return {}
    ramps = map(Ramp, *(array.tolist() for array in traced[0].arrays[: len(Ramp._fields)]))
    return {
        r.source: (r.centre, r.centre + 1 / r.slope)
        for r in ramps
        if (r.floor, r.ceiling) == (0, 1)
    }


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Bin edges at quantiles. A value counts by the root of its frequency, so none fills many."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    ranks = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
    places = np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], bins + 1))
    return np.unique(distinct[places.clip(max=len(distinct) - 1)])


def _spread(values: np.ndarray) -> float:
    """The interquartile range or, if that is 0, half the width of the middle 98%, or else 0."""
    least, low, high, most = np.quantile(values, [0.01, 0.25, 0.75, 0.99])
    return float(high - low or (most - least) / 2)

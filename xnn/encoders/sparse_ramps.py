"""The results of a `Ramps` stage as `SparseInputs`, without computing each of its bins."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xnn.encoders.numeric import Ramp, Ramps
from xnn.maths import Array, Namespace
from xnn.maths.bins import Bin, Bins, cumulative, outward_runs
from xnn.maths.lookup import InputLayout, Lookup, SparseInputs
from xnn.maths.rows import Runs

LEAST_BINS = 7  # a column with fewer is quicker as dense values than as a lookup
TOLERANCE = 1e-5  # relative; a stage's numbers may have been rounded to float32


class BinnedColumns(NamedTuple):
    """Each column's number in x, its `bins`, and the arguments that `cumulative` needs for it."""

    source: Array
    bins: Bins
    first: Array
    below: Array
    height: Array


class SparseRamps(NamedTuple):
    """The arrays of the ramps that stay `dense`, and the columns whose bins are looked up."""

    dense: tuple[Array, ...] | None
    binned: BinnedColumns | None


def sparse_inputs(xp: Namespace, ramps: SparseRamps, x: Array) -> SparseInputs:
    """What `Ramps` makes of the rows `x`, in the form that `split_ramps` chose."""
    values = None if ramps.dense is None else Ramps()(xp, ramps.dense, x)
    if ramps.binned is None:
        return SparseInputs(values)
    source, bins, *others = ramps.binned
    position = bins.locate(xp, xp.take(x, source, axis=1))
    return SparseInputs(values, cumulative(xp, position, *others))


def split_ramps(
    xp: Namespace, arrays: Sequence[Array], least_bins: int = LEAST_BINS
) -> tuple[InputLayout, SparseRamps]:
    """Find the bins among a `Ramps` stage's `arrays`, which are on the host."""
    ramps = [_Ramp(*row) for row in zip(*(array.tolist() for array in arrays), strict=True)]
    columns = [one for one in _columns(ramps) if len(one.ramps) >= least_bins and one.has_zero]
    dense = sorted(set(range(len(ramps))).difference(*(one.inputs for one in columns)))
    places = xp.asarray(dense, dtype=xp.int32)
    kept = tuple(xp.take(array, places) for array in arrays) if dense else None
    if not columns:
        return InputLayout(tuple(dense)), SparseRamps(kept, None)

    runs: Runs = ()
    origin, dtype = [], arrays[1].dtype
    for column in columns:
        runs += outward_runs(column.first, column.below, len(column.ramps))
        if column.middle.floor < 0 < column.middle.ceiling:
            origin.append(Lookup(column.first + column.below, -column.middle.floor))
    bins = [[ramp.bin for ramp in column.ramps] for column in columns]
    binned = BinnedColumns(
        xp.asarray([column.middle.source for column in columns], dtype=xp.int32),
        Bins.of(xp, bins, [column.middle.centre for column in columns], dtype),
        xp.asarray([column.first for column in columns], dtype=xp.int32),
        xp.asarray([column.below for column in columns], dtype=xp.int32),
        xp.asarray([column.middle.height for column in columns], dtype=dtype),
    )
    return InputLayout(tuple(dense), runs, tuple(origin)), SparseRamps(kept, binned)


class _Ramp(Ramp):
    """A `Ramp`, seen as a possible bin."""

    @property
    def height(self) -> float:
        return self.ceiling - self.floor

    @property
    def is_bin(self) -> bool:
        return self.slope > 0 and 0 < self.height < math.inf and self.softness == self.fill == 0

    @property
    def bin(self) -> Bin:
        return Bin(self.centre, self.slope / self.height, -self.floor / self.height)

    def follows(self, other: "_Ramp") -> bool:
        """Whether this is a like bin of the same column, and starts only once `other` is full."""
        if not (self.is_bin and other.is_bin and self.source == other.source):
            return False
        overlap = (other.bin.high - self.bin.low) * max(self.bin.slope, other.bin.slope)
        return overlap <= TOLERANCE and math.isclose(self.height, other.height, rel_tol=TOLERANCE)


class _Column(NamedTuple):
    """The consecutive bins of one column. They are the stage's results from number `first` on."""

    first: int
    ramps: list[_Ramp]

    @property
    def inputs(self) -> range:
        return range(self.first, self.first + len(self.ramps))

    @property
    def below(self) -> int:
        return sum(ramp.ceiling <= 0 for ramp in self.ramps)

    @property
    def middle(self) -> _Ramp:
        """The first bin that rises above 0, or else the last."""
        return self.ramps[min(self.below, len(self.ramps) - 1)]

    @property
    def has_zero(self) -> bool:
        """Whether all the bins are 0 at the middle one's centre, as for a missing value."""
        centre, bins = self.middle.centre, (ramp.bin for ramp in self.ramps)
        return all(abs(one.fraction(centre) - one.at_anchor) <= TOLERANCE for one in bins)


def _columns(ramps: list[_Ramp]) -> Iterator[_Column]:
    start = 0
    for stop in range(1, len(ramps) + 1):
        if stop == len(ramps) or not ramps[stop].follows(ramps[stop - 1]):
            if ramps[start].is_bin:
                yield _Column(start, ramps[start:stop])
            start = stop

"""The results of a `Ramps` stage as `SparseInputs`, without computing each of its bins."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.bins import Bin, Bins, cumulative
from xnn.maths.lookup import InputLayout, SparseInputs
from xnn.maths.scaling import Ramps

LEAST_BINS = 6  # of a column; fewer are quicker as dense values
TOLERANCE = 1e-5  # relative; a stage's numbers may have been rounded to float32


class BinnedColumns(NamedTuple):
    """Each column's number in x, its `bins`, the input of its `first` bin, and their `height`."""

    source: Array
    bins: Bins
    first: Array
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
    source, bins, first, height = ramps.binned
    position = bins.locate(xp, xp.take(x, source, axis=1))
    return SparseInputs(values, cumulative(xp, position, first, height))


def split_ramps(
    xp: Namespace, arrays: Sequence[Array], least_bins: int = LEAST_BINS
) -> tuple[InputLayout, SparseRamps]:
    """Find the bins among a `Ramps` stage's `arrays`, which are on the host."""
    ramps = [_Ramp(*row) for row in zip(*(array.tolist() for array in arrays), strict=True)]
    runs = [run for run in _runs(ramps) if len(run) >= least_bins and _zero(ramps, run) is not None]
    dense = sorted(set(range(len(ramps))).difference(*runs))
    places = xp.asarray(dense, dtype=xp.int32)
    kept = tuple(xp.take(array, places) for array in arrays) if dense else None
    if not runs:
        return InputLayout(tuple(dense)), SparseRamps(kept, None)

    # A bin is its floor plus what the value fills. As a lookup counts for the earlier bins too,
    # the floors are the differences between neighbours, of which only one or two are not 0.
    origin = []
    for run in runs:
        depths = [-ramps[i].floor / ramps[i].height for i in run] + [0.0]
        changes = zip(run, depths, depths[1:], strict=False)
        origin += [(i, (a - b) * ramps[run[0]].height) for i, a, b in changes if a != b]
    heads, dtype = [ramps[run[0]] for run in runs], arrays[1].dtype
    columns = [[ramps[i].bin for i in run] for run in runs]
    binned = BinnedColumns(
        xp.asarray([head.source for head in heads], dtype=xp.int32),
        Bins.of(xp, columns, [_zero(ramps, run) or 0.0 for run in runs], dtype),
        xp.asarray([run.start for run in runs], dtype=xp.int32),
        xp.asarray([head.height for head in heads], dtype=dtype),
    )
    layout = InputLayout(tuple(dense), tuple((run.start, run.stop) for run in runs), tuple(origin))
    return layout, SparseRamps(kept, binned)


class _Ramp(NamedTuple):
    """One result of `Ramps`."""

    source: int
    centre: float
    slope: float
    floor: float
    ceiling: float
    softness: float
    fill: float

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


def _runs(ramps: list[_Ramp]) -> Iterator[range]:
    """The longest ranges of bins in which each follows the one before."""
    start = 0
    for stop in range(1, len(ramps) + 1):
        if stop == len(ramps) or not ramps[stop].follows(ramps[stop - 1]):
            if ramps[start].is_bin:
                yield range(start, stop)
            start = stop


def _zero(ramps: list[_Ramp], run: range) -> float | None:
    """A value at which all the bins of `run` are 0, as they are for a missing one."""
    value = next((ramps[i] for i in run if ramps[i].ceiling > 0), ramps[run[-1]]).centre
    bins = (ramps[i].bin for i in run)
    return (
        value
        if all(abs(one.fraction(value) - one.at_anchor) <= TOLERANCE for one in bins)
        else None
    )

"""Finding the inputs that lie outside the ranges on which a model was trained."""

import numpy as np

from xnn.arrays import is_sparse, on_host
from xnn.maths import Array, Namespace
from xnn.model.inputs import Inputs, warn_of
from xnn.model.outputs import abridged
from xnn_data import Caution

FAR_OUTSIDE = 0.45  # of the training range


def excess(xp: Namespace, ranges: np.ndarray | None, rows: Array) -> Array:
    """How far each value of some prepared `rows` lies outside its range, as a share of that."""
    if ranges is None or is_sparse(rows):
        return xp.zeros((rows.shape[0], 1))
    lowest, highest = xp.asarray(ranges)
    beyond = xp.maximum(lowest - rows, rows - highest) / (highest - lowest)
    return xp.where(beyond > 0, beyond, 0.0)  # a column without a range has NaN


def warn_if_far_outside(inputs: Inputs, rows: Array) -> None:
    """Warn of each column in which some prepared `rows` lie far outside the training range."""
    if (ranges := inputs.ranges) is None or is_sparse(rows) or not rows.shape[0]:
        return
    rows = on_host(rows)
    if len(rows) == 1 and not np.count_nonzero((rows < ranges[0]) | (rows > ranges[1])):
        return
    places = np.flatnonzero(~np.isnan(ranges[0]))
    values = rows[:, places] if len(places) < rows.shape[1] else rows
    ends = np.full(ranges.shape, np.nan)
    ends[:, places] = np.fmin.reduce(values), np.fmax.reduce(values)
    is_far = excess(np, ranges, ends).max(axis=0) > FAR_OUTSIDE
    if names := list({inputs.columns[place].source: 0 for place in np.flatnonzero(is_far)}):
        listed = abridged([repr(name[:40]) for name in names], 5)
        warn_of([Caution(f"Some values of {listed} lie far outside the range that was learnt.")])

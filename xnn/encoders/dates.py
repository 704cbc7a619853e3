"""Dates: taking the level of a target out of its past, and carrying it on into the future."""

from typing import NamedTuple

import numpy as np

from xnn.maths import Array, Namespace

YEAR, WEEK = 365.25, 7.0  # in days
SHORT_PERIODS = 6  # a span of under two years is cut into this many periods
LEAST_SLOPE_PERIODS = 3
LEAST_FACTOR = 0.1  # a multiplying level falls at most to this share of its lowest past value


class Trend(NamedTuple):
    """Turns a network's logits z into gain·z + shift, where both move with the time in `column`.

    `gain` and `shift` have a row for the time `start`, and one for the time `end`. Between those
    they run straight, and outside them they stay as they are.
    """

    column: int
    start: float
    end: float
    gain: np.ndarray
    shift: np.ndarray

    def at(self, xp: Namespace, rows: Array) -> tuple[Array, Array]:
        """The gain and the shift of each of some prepared `rows`."""
        share = (rows[:, self.column : self.column + 1] - self.start) / (self.end - self.start)
        share = xp.minimum(xp.maximum(xp.where(xp.isnan(share), 0.0, share), 0.0), 1.0)

        def between(ends: np.ndarray) -> Array:
            first, last = (xp.astype(xp.asarray(end), rows.dtype) for end in ends)
            return first + share * (last - first)

        return between(self.gain), between(self.shift)

    def rescaled(self, factor: np.ndarray | float, shift: np.ndarray | float) -> "Trend":
        """The trend for logits that become factor·z + shift, and whose results do so too."""
        return self._replace(shift=factor * self.shift + shift * (1 - self.gain))


class Level(NamedTuple):
    """The slowly moving level of some targets: a row of `values` at each of some `times`.

    At the last training time the level is 1 if it `multiplies` the targets, and 0 if it is added.
    The last two rows are for that time, and for the furthest time to which it is extrapolated.
    """

    times: np.ndarray
    values: np.ndarray
    multiplies: bool

    def taken_out(self, times: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The targets `y`, one column each, as they would be at the last training time."""
        times = np.nan_to_num(times, nan=self.times[-2])
        level = np.stack([np.interp(times, self.times, own) for own in self.values.T], axis=1)
        return y / level if self.multiplies else y - level

    def trend(self, column: int, mean: np.ndarray, deviation: np.ndarray, logged: Array) -> Trend:
        """The trend that puts the level back, for targets standardised after any logarithm."""
        ends, span = self.values[-2:], self.times[-2:].tolist()
        if not self.multiplies:
            return Trend(column, *span, np.ones_like(ends), ends / deviation)  # type: ignore[call-arg]
        shift = np.where(logged, np.log(ends), (ends - 1) * mean) / deviation
        return Trend(column, *span, np.where(logged, 1, ends), shift)  # type: ignore[call-arg]


def _interpolated(times: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The `target`, with each missing value interpolated between its means at the nearest times."""
    is_known = ~np.isnan(target)
    distinct, _, places, counts = np.unique_all(times[is_known])
    means = np.bincount(places, target[is_known]) / counts
    return np.where(is_known, target, np.interp(times, distinct, means))


def fit_level(
    times: np.ndarray,
    y: np.ndarray,
    day: float | None,
    with_slope: bool,
    weight: np.ndarray | None = None,
) -> Level | None:
    """The mean of `y` period by period, carried on flat or `with_slope`; None if too short.

    Periods are whole years or weeks if the length of a `day` is known, so that no season is taken
    for a level. The level multiplies targets that are all positive.
    """
    weight = (np.ones(len(times)) if weight is None else weight)[~np.isnan(times)]
    times, y = times[~np.isnan(times)].astype(np.float64), y[~np.isnan(times)]
    distinct = np.unique(times)
    if len(distinct) < 2 * SHORT_PERIODS or np.isnan(y).all(axis=0).any():
        return None
    if np.isnan(y).any():
        y = np.stack([_interpolated(times, own) for own in y.T], axis=1)
    step, first, last = np.median(np.diff(distinct)), distinct[0], distinct[-1]
    span = last - first + step
    period = span / SHORT_PERIODS
    if day:
        year, week = YEAR * day, WEEK * day
        period = year if span >= 2 * year - step else week * (period // week) or period
    ago = ((last + step / 2 - times) // period).astype(int)  # whole periods before the last time
    is_whole = ago < max(int(span / period + 0.02), 2)
    places = np.unique_inverse(-ago[is_whole]).inverse_indices
    if len(totals := np.bincount(places, weight[is_whole])) < 2:
        return None
    knots, *means = (
        np.bincount(places, (own * weight)[is_whole]) / totals for own in (times, *y.T)
    )
    values, multiplies = np.stack(means, axis=1), bool(y.min() > 0)
    recent = slice(-max(len(knots) // 2, LEAST_SLOPE_PERIODS), None)
    slope = np.polyfit(knots[recent] - last, values[recent], 1)[0] * with_slope
    later = np.array([last, last + span])
    # The last period's mean lags by half a period. Its second half, beside the same half of the
    # period before, tells how far the level has moved since.
    now, before = ((times > end - period / 2) & (times <= end) for end in (last, last - period))
    change = 0.0
    if before.any():
        latest, earlier = (np.average(y[rows], 0, weight[rows]) for rows in (now, before))
        change = (latest - earlier) * (values[-1] / earlier if multiplies else 1)
    carried = values[-1] + change / 2 + (later[:, None] - last) * slope
    earliest = values[0] + (first - knots[0]) * (values[1] - values[0]) / (knots[1] - knots[0])
    values = np.vstack([earliest, values, carried])
    if multiplies:
        values = np.maximum(values, LEAST_FACTOR * values[1:-2].min(axis=0))
    values = values / values[-2] if multiplies else values - values[-2]
    return Level(np.concatenate([[first], knots, later]), values, multiplies)

"""The parts of a date or time that become columns of the matrix.

They are computed in two ways that must agree. NumPy's calendar fills a matrix in place, about three
times as fast as the plain arithmetic to which an exported model is limited.
"""

import math
from typing import Any

import numpy as np

from xnn_data.schema import DateParts, InputColumn

DAY_SECONDS = 86_400.0
DAY = 86_400_000_000  # microseconds
YEAR_DAYS = 365.25
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
THURSDAY = 3  # 1 January 1970
DAYS_BEFORE_1970 = 719_162  # from 1 January of the year 1


def part_columns(name: str, parts: DateParts) -> list[InputColumn]:
    def cycle(part: str) -> list[InputColumn]:
        labels = (part, f"{part}, sine", f"{part}, cosine")
        return [InputColumn(f"{name} ({label})", name, "amount") for label in labels]

    made = []
    if parts != "time of day":
        made.append(InputColumn(f"{name} (days)", name, "amount"))
        made += [InputColumn(f"{name}={day}", name, "indicator") for day in WEEKDAYS]
        made += cycle("day of year")
    return made if parts == "date" else made + cycle("hour")


def fill_parts(parts: DateParts, times: np.ndarray, out: np.ndarray) -> None:
    """Write the `parts` of some `times`, in microseconds since 1970, into the zeros of `out`."""
    empty = np.isnan(times)
    times = np.where(empty, 0, times)
    days = np.floor(times / DAY)
    if parts != "time of day":
        whole = days.astype(np.int64)
        dates = whole.view("datetime64[D]")
        out[:, 0] = times / DAY
        out[np.arange(len(out)), 1 + (whole + THURSDAY) % 7] = 1
        day_of_year = (dates - dates.astype("datetime64[Y]")).view(np.int64) + 1
        _fill_cycle(day_of_year, YEAR_DAYS, out[:, 8:11])
    if parts != "date":
        _fill_cycle((times - days * DAY) / (DAY / 24), 24, out[:, -3:])
    out[empty] = np.nan


def _fill_cycle(values: np.ndarray, period: float, out: np.ndarray) -> None:
    angles = values * (2 * np.pi / period)
    out[:, 0], out[:, 1], out[:, 2] = values, np.sin(angles), np.cos(angles)


def export_parts(xp: Any, parts: DateParts, seconds: Any) -> Any:
    """The `parts` for a column of `seconds` since 1970, against the Array API."""
    days, results = xp.floor(seconds / DAY_SECONDS), []
    if parts != "time of day":
        weekday = days + THURSDAY - 7 * xp.floor((days + THURSDAY) / 7)
        weekdays = xp.astype(weekday == xp.arange(len(WEEKDAYS), dtype=xp.float64), xp.float64)
        results += [seconds / DAY_SECONDS, weekdays, *_cycle(xp, _day_of_year(xp, days), YEAR_DAYS)]
    if parts != "date":
        results += _cycle(xp, (seconds - days * DAY_SECONDS) / 3600, 24)
    return xp.where(xp.isnan(seconds), math.nan, xp.concat(results, axis=1))


def _day_of_year(xp: Any, days: Any) -> Any:
    """The day of the year, from 1, after taking off whole spans of 400, 100, 4 and 1 years."""
    days = days + DAYS_BEFORE_1970
    for length, most in ((146_097, math.inf), (36_524, 3.0), (1461, math.inf), (365, 3.0)):
        days = days - length * xp.minimum(xp.floor(days / length), most)
    return days + 1


def _cycle(xp: Any, values: Any, period: float) -> list[Any]:
    """The `values`, their sines and their cosines.

    The sines and cosines of whole values come from a table, so that they are NumPy's to the bit in
    any runtime. Training may have put a bin's edge between two of them, such as 0 and 1e-16.
    """
    angles, whole = values * (2 * np.pi / period), xp.floor(values)
    rows = xp.astype(xp.where(xp.isnan(whole), 0.0, whole)[:, 0], xp.int64)
    steps = np.arange(period + 2)[:, None] * (2 * np.pi / period)
    table = xp.asarray(np.hstack([np.sin(steps), np.cos(steps)]))
    computed = xp.concat([xp.sin(angles), xp.sin(angles + np.pi / 2)], axis=1)
    return [values, xp.where(values == whole, xp.take(table, rows, axis=0), computed)]

"""From a table's own columns to its matrix, against the Array API, so that it can be exported.

The readers fill the same matrix in place, which is quicker and takes any spelling.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from xnn.maths import Array, Namespace
from xnn_data.schema import WEEKDAYS, Column, DateParts, kind_of
from xnn_data.tables.columns.categories import EMPTY, UNKNOWN
from xnn_data.tables.columns.matrix import THURSDAY, YEAR_DAYS
from xnn_data.tables.spelling.numbers import MISSING

DAY_SECONDS = 86_400.0
DAYS_BEFORE_1970 = 719_162  # from 1 January of the year 1

# Gives each string's number in a mapping, or a default.
LookUp = Callable[[Array, Mapping[str, int], int], Array]


def takes_text(column: Column) -> bool:
    return kind_of(column) in ("category", "code")


def matrix_columns(xp: Namespace, column: Column, cells: Array, look_up: LookUp) -> Array:
    """What one column's vector of `cells` becomes in the matrix, in float64.

    Categories are strings, with "" for a missing one. Dates are seconds since 1970.
    """
    if takes_text(column):
        values = column.get("values", column["categories"])
        known = dict.fromkeys(_missing_marks(column), EMPTY) | {v: n for n, v in enumerate(values)}
        positions = look_up(cells, known, UNKNOWN)
        return _categories(xp, column, positions[:, None])
    if kind_of(column) == "date":
        return _dates(xp, column["parts"], cells[:, None])
    return cells[:, None]


def _missing_marks(column: Column) -> list[str]:
    """The usual spellings of a missing value, but for any that the column has as a category."""
    own = {value.casefold() for value in column.get("values", column["categories"])}
    marks = [""] if column.get("only_blanks") else sorted(MISSING - own)
    return [spell(mark) for mark in marks for spell in (str.lower, str.upper, str.title)]


def _categories(xp: Namespace, column: Column, positions: Array) -> Array:
    places = {value: n for n, value in enumerate(column.get("values", column["categories"]))}
    indicated = xp.asarray([places[value] for value in column["categories"]], dtype=xp.int64)
    results = [xp.astype(positions == indicated, xp.float64)]
    if "values" in column:
        results.append(xp.where(positions >= 0, xp.astype(positions, xp.float64), math.nan))
    return xp.where(positions == EMPTY, math.nan, xp.concat(results, axis=1))


def _dates(xp: Namespace, parts: DateParts, seconds: Array) -> Array:
    days, results = xp.floor(seconds / DAY_SECONDS), []
    if parts != "time of day":
        weekday = days + THURSDAY - 7 * xp.floor((days + THURSDAY) / 7)
        weekdays = xp.astype(weekday == xp.arange(len(WEEKDAYS), dtype=xp.float64), xp.float64)
        results += [seconds / DAY_SECONDS, weekdays, *_cycle(xp, _day_of_year(xp, days), YEAR_DAYS)]
    if parts != "date":
        results += _cycle(xp, (seconds - days * DAY_SECONDS) / 3600, 24)
    return xp.where(xp.isnan(seconds), math.nan, xp.concat(results, axis=1))


def _day_of_year(xp: Namespace, days: Array) -> Array:
    """The day of the year, from 1, after taking off whole spans of 400, 100, 4 and 1 years."""
    days = days + DAYS_BEFORE_1970
    for length, most in ((146_097, math.inf), (36_524, 3.0), (1461, math.inf), (365, 3.0)):
        days = days - length * xp.minimum(xp.floor(days / length), most)
    return days + 1


def _cycle(xp: Namespace, values: Array, period: float) -> list[Array]:
    """The `values`, their sines and their cosines.

    Those of whole values come from a table. Training may put a bin between the 0 and the 1e-16
    that two of them round to, so they must be the very same numbers in any runtime.
    """
    angles, whole = values * (2 * np.pi / period), xp.floor(values)
    rows = xp.astype(xp.where(xp.isnan(whole), 0.0, whole)[:, 0], xp.int64)
    steps = np.arange(period + 2)[:, None] * (2 * np.pi / period)
    table = xp.asarray(np.hstack([np.sin(steps), np.cos(steps)]))
    computed = xp.concat([xp.sin(angles), xp.sin(angles + np.pi / 2)], axis=1)
    return [values, xp.where(values == whole, xp.take(table, rows, axis=0), computed)]

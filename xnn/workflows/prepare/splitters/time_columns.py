"""Finding the columns that may hold a table's time: dates, years, and running numbers."""

import calendar
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.encoders.dates import YEAR
from xnn.encoders.keys import FractionalYear
from xnn.errors import XnnError
from xnn.options import TaskOptions
from xnn.preprocessing import Stage
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters.columns import (
    cells_of,
    date_inputs,
    field_of,
    given_columns,
    is_sorted,
    numbers_in,
    table_columns,
    whole_inputs,
)
from xnn.workflows.prepare.splitters.time import Time
from xnn_data import Caution
from xnn_data.schema import IDENTIFIES, ROW_NUMBERS, stored_values
from xnn_data.tables import names
from xnn_data.tables.columns.calendar import DAY
from xnn_data.tables.columns.dates import DateColumn
from xnn_data.tables.table import Text

LEAST_TIMES = 8  # in a column that is found without being named
YEARS = 1800, 2100
PERIODS = {"quarter": 4, "month": 12, "week": 53}  # in a year
MONTHS = [name.casefold() for name in calendar.month_abbr]
LEAST_DENSITY = 0.2  # the share of the numbers in its range that a running number takes
LEAST_STEPS = 32  # of a counter that repeats, so that it is no hour and no day of a month
EVEN = 3.0  # the factor within which the years of a record have equally many rows
MOST_STRAYS, STRAY_STEPS = 3, 10  # distinct dates at each end; the least gap, in usual steps
# The gap that parts a stray date from the rest, as a share of their span. Old dates are often rare.
EARLY_GAP, LATE_GAP = 1.0, 0.25


def time_candidates(rows: Rows, options: TaskOptions) -> list[Time]:
    """The time that is given; or else the columns that could be it, the likeliest first."""
    if (given := options.get("time")) is not None:
        return [_given(rows, given_columns(given, len(rows.train)))]
    dates = [
        _given(rows, [name])
        for name, column in date_inputs(rows).items()
        if column["parts"] != "time of day" and not names.is_birth_name(name)
    ]
    whole = whole_inputs(rows)
    found = [*dates, *_calendars(rows, whole), *_running_numbers(rows, whole)]
    return [time for time in found if time.distinct_keys >= LEAST_TIMES]


def with_time(rows: Rows, time: Time | None, candidates: list[Time]) -> Rows:
    """The `rows` with any stage that the `time` needs, and without the rows of stray dates."""
    if time and time.stage:
        inputs = rows.problem.inputs
        rows = rows.with_problem(inputs=replace(inputs, stages=(*inputs.stages, time.stage)))
    dated = time or next(iter(candidates), None)
    if not (dated and (strays := dated.strays)):
        return rows
    more = f" and {len(strays) - 1:,} more" if len(strays) > 1 else ""
    note = f"Left out, since {dated.named} lies far from all other dates: "
    rows = rows.noting(Caution(f"{note}{rows.train.names[strays[0]]}{more}."))
    earlier = () if rows.problem.left_out is None else rows.problem.left_out
    return rows.with_problem(left_out=np.union1d(earlier, strays).astype(int))


def _given(rows: Rows, wanted: list[Any]) -> Time:
    """The time in these columns: a year and its parts, or any others from the coarsest down."""
    columns = [cells_of(rows, one, "time") for one in wanted]
    name, others = columns[0][0], [other for other, _ in columns[1:]]
    if (years := whole_inputs(rows, [name]).get(name)) is not None and _are_years(years):
        time = _calendar(rows, name, years, others)
        if len(time.columns) == len(columns):
            return time
    times, are_dates = _times(rows, *columns[0])
    for column in columns[1:]:  # each one's rank is a fraction of the least step so far
        ranks = np.unique_inverse(_times(rows, *column)[0]).inverse_indices
        times = times + ranks / (ranks.max() + 1) * np.nanmin([*np.diff(np.unique(times)), np.inf])
    is_stray = _is_stray(times) if are_dates else np.zeros(len(times), bool)
    return Time.of_rows(
        rows,
        columns=(name, *others),
        keys=np.where(is_stray, np.nan, times),
        day=1.0 if are_dates else None,
        strays=tuple(np.flatnonzero(is_stray).tolist()),
    )


def _times(rows: Rows, name: str, cells: Any) -> tuple[np.ndarray, bool]:
    """A column's times as numbers, and whether those are days since 1970."""
    if name in date_inputs(rows):
        return rows.input(rows.problem.columns_of(name)[0]), True
    if isinstance(cells, Text):
        if (dates := DateColumn.infer(field_of(rows, name))) and dates.values is not None:
            return dates.values / DAY, True
        if not np.isnan(numbers := numbers_in(field_of(rows, name))).all():
            return numbers, False
    elif cells.dtype.kind == "M":
        return (cells - np.datetime64(0, "D")) / np.timedelta64(1, "D"), True
    elif cells.dtype.kind in "biuf":
        return np.asarray(cells, np.float64), False
    raise XnnError(f"the time column {name!r} holds neither dates nor numbers")


def _is_stray(days: np.ndarray) -> np.ndarray:
    """Which `days` are among a few that a long gap parts from all the others."""
    distinct = np.unique(days[~np.isnan(days)])
    few = min(max(MOST_STRAYS, len(distinct) // 100), len(distinct) // LEAST_TIMES)
    if not few:
        return np.zeros(len(days), bool)
    span, gaps = distinct[-few - 1] - distinct[few], np.diff(distinct)
    is_long = gaps > STRAY_STEPS * np.median(gaps)
    early = np.flatnonzero((is_long & (gaps > EARLY_GAP * span))[:few])
    late = np.flatnonzero((is_long & (gaps > LATE_GAP * span))[-few:]) - few
    first = distinct[early.max(initial=-1) + 1]
    return (days < first) | (days > distinct[late.min(initial=0) - 1])


def _are_years(values: np.ndarray) -> bool:
    return bool(YEARS[0] <= np.nanmin(values) < np.nanmax(values) <= YEARS[1])


def _calendars(rows: Rows, whole: dict[str, np.ndarray]) -> Iterator[Time]:
    """The latest column of years, with any parts.

    A year alone may as well be that in which a thing was made. It is sure to be the time only if
    the rows are spread evenly over the years, as those of a record are.
    """
    years = {n: x for n, x in whole.items() if _are_years(x) and not names.is_origin_name(n)}
    if years:
        name = max(years, key=lambda name: np.nanmean(years[name]))
        others = [one["name"] for one in table_columns(rows) if one["role"] == "input"]
        time = _calendar(rows, name, years[name], [one for one in others if one not in years])
        counts = np.unique_counts(time.keys[~np.isnan(time.keys)] // 1).counts[1:-1]
        is_even = not len(counts) or counts.max() <= EVEN * counts.min()
        yield replace(time, is_sure=len(time.columns) > 1 or is_even)


def _calendar(rows: Rows, name: str, years: np.ndarray, others: list[str]) -> Time:
    """The `years` with the finest period among the `others`, and with any day of the month."""
    tables = {one: table for one in others if (table := _shares_of_year(rows, one)) is not None}
    days = [one for one in tables if names.period_named(one) == "day"]
    periods = sorted(tables.keys() - days, key=lambda one: (tables[one].max(), one))[-1:]
    is_month = periods and np.isclose(tables[periods[0]].max(), 11 / 12)
    parts = periods + days[:1] if is_month else periods
    time = Time.of_rows(rows, columns=(name, *parts), keys=years, day=1 / YEAR)
    places = [rows.problem.columns_of(one)[0] for one in time.columns]
    inputs = rows.problem.inputs
    if not parts or any(isinstance(stage.transform, FractionalYear) for stage in inputs.stages):
        return time
    stage = Stage(FractionalYear(places[0], tuple(places[1:])), tuple(map(tables.get, parts)))
    x = rows.x[: len(rows.train)]
    added = stage.transform(np, stage.arrays, x)[:, places[0]] - x[:, places[0]]
    return replace(time, keys=years + added, stage=stage)


def _shares_of_year(rows: Rows, name: str) -> np.ndarray | None:
    """For each value of an input that is a part of a year, the share of the year before it."""
    places, period = rows.problem.columns_of(name), names.period_named(name)
    kind = rows.problem.inputs.columns[places[0]].kind if len(places) == 1 else None
    if kind == "index":
        [column] = (one for one in table_columns(rows) if one["name"] == name)
        words = [value.casefold() for value in stored_values(column)]
        if words and all(word[:3] in MONTHS[1:] for word in words):
            return np.array([MONTHS.index(word[:3]) - 1 for word in words]) / 12
        are_quarters = words and set(words) <= {"q1", "q2", "q3", "q4"}
        return np.array([int(word[1]) - 1 for word in words]) / 4 if are_quarters else None
    if kind != "amount" or (values := whole_inputs(rows, [name]).get(name)) is None:
        return None
    lowest, highest = np.nanmin(values), np.nanmax(values)
    if period is None and lowest == 1 and names.is_unnamed(name):
        period = {12: "month", 52: "week", 53: "week"}.get(highest)
    if period is None or lowest < 0 or highest > (count := PERIODS.get(period, 31)):
        return None
    return np.maximum(np.arange(count + 1) - 1, 0) / PERIODS.get(period, 12 * 31)


def _running_numbers(rows: Rows, whole: dict[str, np.ndarray]) -> Iterator[Time]:
    """The columns that count the rows off, or count the steps of a record.

    A number that was given after the table had been sorted is no time.
    """
    counters = dict(whole)
    for column in table_columns(rows):
        if column.get("reason") in (ROW_NUMBERS, IDENTIFIES):
            counters[column["name"]] = numbers_in(field_of(rows, column["name"]))
    for name, values in counters.items():
        span = np.fmax.reduce(values) - np.fmin.reduce(values) + 1
        is_step = names.is_step_name(name)
        may_count_rows = 1 - 2 * LEAST_DENSITY < span / rows.problem.size < 1 / LEAST_DENSITY
        if not (may_count_rows or (is_step and span >= LEAST_STEPS)):
            continue
        time = Time.of_rows(rows, columns=(name,), keys=values)
        least = LEAST_STEPS if is_step else 0.95 * len(values)
        if time.distinct_keys >= least and (is_step or not _follows_sort(rows, time)):
            yield time


def _follows_sort(rows: Rows, time: Time) -> bool:
    """Whether the target, or an input that is no time itself, is sorted along the `time`."""
    times = [name for name, x in whole_inputs(rows).items() if _are_years(x)]
    return is_sorted(rows, np.argsort(time.keys), [*time.columns, *date_inputs(rows), *times])

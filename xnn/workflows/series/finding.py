"""Finding that a table is a set of series: its time, its frequency, its keys and a horizon."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from xnn.encoders.bags import bag_places
from xnn.encoders.numeric import Centre
from xnn.errors import XnnError
from xnn.model.series import Calendar, Keys, cells_in, field_in, keys_in
from xnn.options import TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters.columns import table_columns
from xnn.workflows.prepare.splitters.time import Time
from xnn.workflows.prepare.splitters.time_columns import time_candidates, with_time
from xnn.workflows.prepare.targets import MOST_UNORDERED
from xnn.workflows.prepare.task import choose_task
from xnn_data.request import as_list
from xnn_data.schema import kind_of, targets_of
from xnn_data.tables.names import is_subject_name

MONTH, YEAR = 30.436875, 365.2425  # in days
# By the days in a period: its name, the periods in each cycle, and the usual horizon.
FREQUENCIES = {
    1 / 24: ("hour", (24, 168), 48),
    1: ("day", (7, 364), 28),
    7: ("week", (52,), 13),
    MONTH: ("month", (12,), 12),
    3 * MONTH: ("quarter", (4,), 8),
    YEAR: ("year", (1,), 5),
}
LEAST_PERIODS, LEAST_ROWS = 12, 40
MOST_KEYS, MOST_TRIED = 3, 12  # columns
NEARLY_ALL = 0.98  # of the rows
LEAST_FILLED = 0.1  # the share of all periods of all series that have a row
LEAST_CORRELATION = 0.05
SAMPLE_ROWS, LARGE = 20_000, 7_000  # rows
FEW_COLUMNS = 16
NOT_WITH = ("validation", "validation_fraction", "refit", "group", "weight", "exposure")


@dataclass(frozen=True)
class SeriesLayout:
    """A table's `count` series, named by the `keys`. They are read from the period `start` on.

    The forecaster `stands_alone` if the table is large, and its series' past is the best guide.
    The members that read no past are then few and small.
    """

    calendar: Calendar
    keys: tuple[str, ...]
    count: int
    start: int
    cycles: tuple[int, ...]
    horizon: int
    is_horizon_given: bool
    effort: str
    stands_alone: bool = False

    @property
    def sentence(self) -> str:
        names = " and ".join(repr(name[:40]) for name in self.keys)
        what = f"{self.count:,} series by {names}" if self.keys else "one series"
        unit, ahead = self.calendar.unit, self.horizon
        return (
            f"The rows are {what}, with a value for each {unit}. The horizon is {ahead:,} "
            f"{unit}{'s' * (ahead != 1)}; give --horizon for another, or 0 not to read their past."
        )

    def summary(self) -> dict[str, Any]:
        about = {"series": list(self.keys), "count": self.count, "period": self.calendar.unit}
        return about | {"season": self.cycles[0], "horizon": self.horizon}

    def changing(self, rows: Rows, series: np.ndarray) -> list[str]:
        """The inputs, other than the time, that change within some of the rows' `series`."""
        x, times = rows.x, (self.calendar.column, *self.calendar.parts, *self.keys)
        one_of_each = np.zeros(series.max() + 1, np.int64)
        one_of_each[series] = np.arange(len(series))
        others, sources = one_of_each[series], rows.problem.inputs.sources
        return [
            name
            for name, places in sources.items()
            if name not in times
            and not np.array_equal(x[:, places], x[:, places][others], equal_nan=True)
        ]

    def cells(self, rows: Rows) -> tuple[Keys, np.ndarray, np.ndarray, np.ndarray]:
        """The keys; each row's series and period; and the numbers of the rows that are used."""
        keys, series = Keys.none(self.keys).including(rows.train)
        periods = self.calendar.periods_of(rows.x)
        is_used = (periods >= self.start) & (periods <= 0)
        if (wild := rows.problem.left_out) is not None:  # many in one series are no mistakes
            is_used[wild[np.bincount(series[wild])[series[wild]] <= 3]] = False
        return keys, series, np.nan_to_num(periods).astype(np.int64), np.flatnonzero(is_used)


class NotSeriesError(XnnError):
    """Why a table cannot be forecast as series. It is shown only if that was asked for."""


def find_series(rows: Rows, options: TrainOptions) -> tuple[Rows, Time, SeriesLayout] | None:
    """The `rows` as series, with their time and layout; None if their past would not help.

    Whole numbers of many values are amounts in a series, even if they might else be classes.
    """
    is_asked = bool(options.get("horizon") or options.get("series"))
    try:
        _refuse_others(rows, options, is_asked)
        if not (times := time_candidates(rows, options)):
            raise NotSeriesError("no column was found to hold the time: give --time")
        layout = _layout(timed := with_time(rows, times[0], times), options, times[0])
    except NotSeriesError as error:
        if is_asked:
            raise XnnError(f"--series and --horizon cannot be followed, since {error}") from None
        return None
    within, between = _persistence(timed, layout)
    if not (is_asked or within or between):
        return None
    if not rows.problem.is_regression:
        rows = choose_task(rows, options | {"regression": True}, [options.get("loss")])
    is_usual = not (pick(options, RecipeOptions).keys() - {"loss"} or "folds" in options)
    is_large = layout.count > 1 and len(rows.train) > LARGE and layout.effort != "best"
    inputs = rows.problem.inputs
    is_plain = len(inputs.sources) <= FEW_COLUMNS and not bag_places(inputs.columns)
    alone = within and is_usual and is_large and is_plain
    rows = with_time(rows, times[0], times) if alone else rows
    return rows, replace(times[0], is_sure=True), replace(layout, stands_alone=alone)


def _refuse_others(rows: Rows, options: TrainOptions, is_asked: bool) -> None:
    problem, y = rows.problem, rows.y
    if options.get("horizon") == 0:
        raise NotSeriesError("the horizon is 0")
    if not (problem.encodes_table and table_columns(rows) and (schema := problem.inputs.schema)):
        raise NotSeriesError("the data is not a table that is standardised")
    are_counts = (
        y.dtype.kind == "i"
        and not options.keys() & {"regression", "class_weight", "metric", "threshold", "loss"}
        and all(one.get("kind") != "category" for one in targets_of(schema))
        and (is_asked or len(np.unique(y)) > MOST_UNORDERED)
    )
    if y.ndim > 1 or not (problem.is_regression or are_counts):
        raise NotSeriesError("the target is not one column of amounts")
    given = [f"--{name.replace('_', '-')}" for name in NOT_WITH if name in options]
    if options.get("split", "auto") not in ("auto", "time"):
        given.append(f"--split {options['split']}")
    if not isinstance(options.get("folds", 0), int | np.integer):
        given.append("a splitter")
    if rows.train.weight is not None or not isinstance(options.get("loss", ""), str):
        given.append("a weight or a loss of your own")
    if given:
        raise NotSeriesError(f"{given[0]} is given")
    if rows.table:
        raise NotSeriesError("the table is so large that it is read in parts; keep its latest rows")


def _layout(rows: Rows, options: TrainOptions, time: Time) -> SeriesLayout:
    kinds = {one["name"]: kind_of(one) for one in table_columns(rows) if one["role"] == "input"}
    is_whole = len(time.columns) == (2 if time.stage else 1)
    if not (is_whole and kinds.get(time.columns[0]) in ("date", "amount")):
        raise NotSeriesError(
            "the time is not one input of dates or numbers, or a year and a period"
        )
    calendar, cycles, horizon = _calendar(rows, time, kinds[time.columns[0]] == "date")
    periods = calendar.periods(time.keys)
    kinds = {name: kind for name, kind in kinds.items() if name not in time.columns}
    dated = np.flatnonzero(~np.isnan(periods))
    periods = periods[dated].astype(np.int64)
    if given := as_list(options.get("series")):
        tried = [tuple(field_in(rows.train, one).name for one in given)]
        if others := set(tried[0]) - kinds.keys():
            raise NotSeriesError(f"{min(others)!r} is the time, or is no input; try --categorical")
    else:
        tried = _key_sets(rows, kinds, periods)
    keys, series = _first_unique(rows, tried, dated, periods)
    if not given and (people := list(filter(is_subject_name, keys))):
        raise NotSeriesError(
            f"{people[0]!r} names people, whose values the model's file would hold: to allow "
            "that, give --series"
        )
    count, sizes = int(series.max()) + 1, np.bincount(-periods)
    filled = np.cumsum(sizes) / (count * np.arange(1, len(sizes) + 1))
    span = int(np.flatnonzero(filled >= LEAST_FILLED).max(initial=-1)) + 1
    starts = np.zeros(count, np.int64)
    np.minimum.at(starts, series, periods)
    is_latest = periods > -max(span // 5, 1)
    persist = np.mean(starts[series[is_latest]] <= -max(span // 5, 1))
    if (
        span < LEAST_PERIODS
        or sizes[:span].sum() < max(LEAST_ROWS, len(dated) / 2)
        or persist < 0.5
    ):
        raise NotSeriesError(
            f"the series are too short: they need {LEAST_PERIODS} periods and {LEAST_ROWS} rows, "
            "and most must go on from earlier periods to the latest"
        )
    if not (keys or time.day or options.keys() & {"time", "horizon"}):
        raise NotSeriesError("a number that counts the rows need be no time")
    cycles = tuple(one for one in cycles if one < span) or (1,)
    horizon = options.get("horizon") or max(min(horizon, span // 4), 1)
    effort = options.get("recipe", "default")
    return SeriesLayout(
        calendar, keys, count, 1 - span, cycles, horizon, "horizon" in options, effort
    )


def _calendar(rows: Rows, time: Time, is_date: bool) -> tuple[Calendar, tuple[int, ...], int]:
    """The calendar whose period is the usual gap between the times, its cycles and a horizon."""
    name, stages = time.columns[0], rows.problem.inputs.stages
    distinct, firsts, _, counts = np.unique_all(np.where(np.isnan(time.keys), -np.inf, time.keys))
    distinct, firsts, counts = (one[np.isfinite(distinct)] for one in (distinct, firsts, counts))
    if len(distinct) < LEAST_PERIODS:
        raise NotSeriesError(f"{name!r} has fewer than {LEAST_PERIODS} different times")
    gaps = np.diff(distinct)
    step = gaps[abs(gaps / np.quantile(gaps, 0.3, method="lower") - 1) < 0.25].mean()
    step, end, months = float(step), float(distinct[-1]), 0
    if is_date:  # the prepared times are rounded
        step = max(round(step * 86_400), 1) / 86_400
        ticks = 1440 if step >= 1 / 1440 else 86_400
        end, months = round(end * ticks) / ticks, round(step / MONTH)
        months = months if abs(step - months * MONTH) < 1 else 0
    days = step / time.day if time.day else np.inf
    cycles: tuple[int, ...]
    cycles = (round(1 / days), round(7 / days)) if days < 0.6 else (max(round(YEAR / days), 1),)
    usual = "period", cycles, max(cycles[0] if days < 0.6 else 0, 12)
    unit, cycles, horizon = next(
        (found for length, found in FREQUENCIES.items() if abs(days / length - 1) < 0.05), usual
    )
    place = rows.problem.columns_of(name)[0]
    is_centred = stages and isinstance(stages[0].transform, Centre)
    origin = float(stages[0].arrays[0][place]) if is_centred else 0.0
    calendar = Calendar(name, place, origin, end, step, is_date, months, unit)
    periods = calendar.periods(distinct).astype(np.int64)
    is_regular = abs(calendar.times(periods) - distinct) <= 0.25 * step
    is_dense = len(distinct) > -periods[0] * LEAST_FILLED / 2
    if not is_dense or np.average(is_regular, weights=counts) < NEARLY_ALL:
        raise NotSeriesError(f"the times in {name!r} are not evenly spaced")
    if time.stage:
        cycles, examples = (round(1 / step),), np.zeros(round(1 / step), np.int64)
        examples[periods % cycles[0]] = firsts
        parts = {one: cells_in(rows.train, one, examples) for one in time.columns[1:]}
        calendar = replace(calendar, parts=parts)
    week = cycles[0] if time.stage else round(7 / days) if days < 2 else 1
    if time.stage or len(distinct) > 3 * week:
        closed = np.setdiff1d(np.arange(week), periods % week)
        calendar = replace(calendar, week=week, closed=tuple(closed.tolist()))
    return calendar, cycles, horizon


def _key_sets(rows: Rows, kinds: Mapping[str, str], periods: np.ndarray) -> list[tuple[str, ...]]:
    """The sets of columns that may name a series, those with the fewest values first."""
    per_period, sizes = np.unique_counts(periods).counts, {}
    if len(per_period) >= NEARLY_ALL * len(periods):
        return [()]
    widest = NEARLY_ALL * np.median(per_period)
    for name in kinds:
        cells = field_in(rows.train, name).cells
        is_whole = (
            kinds[name] == "amount" and isinstance(cells, np.ndarray) and not (cells % 1).any()
        )
        if kinds[name] in ("category", "code") or is_whole:
            size = len(keys_in(rows.train, [name])[0].values)
            if 1 < size <= min(len(periods) / 4, per_period.max() / LEAST_FILLED):
                sizes[name] = size
    names = sorted(sizes, key=lambda n: (not is_subject_name(n), kinds[n] == "amount"))[:MOST_TRIED]
    sets = [one for count in range(MOST_KEYS) for one in combinations(names, count + 1)]
    sets = [one for one in sets if prod(sizes[name] for name in one) >= widest]

    def rank(one: tuple[str, ...]) -> tuple[int, ...]:
        """A person comes first, so that no other column can stand in for one."""
        amounts, size = sum(kinds[n] == "amount" for n in one), prod(sizes[n] for n in one)
        return len(one), not any(map(is_subject_name, one)), amounts, size

    return sorted(sets, key=rank)


def _first_unique(
    rows: Rows, tried: list[tuple[str, ...]], dated: np.ndarray, periods: np.ndarray
) -> tuple[tuple[str, ...], np.ndarray]:
    """The first of the sets `tried` that has one row for each period, and each row's series."""
    names = sorted({name for one in tried for name in one})
    texts = dict(zip(names, keys_in(rows.train, names), strict=True))

    def numbered(keys: tuple[str, ...], some: np.ndarray) -> np.ndarray:
        numbers = np.zeros(len(some), np.int64)
        for text in map(texts.__getitem__, keys):
            numbers = numbers * len(text.values) + text.codes[some]
        return np.unique_inverse(numbers).inverse_indices

    latest = periods >= np.quantile(periods, max(1 - SAMPLE_ROWS / len(periods), 0), method="lower")
    found: list[tuple[float, int, tuple[str, ...]]] = []
    for keys in tried:
        series = numbered(keys, dated[latest])
        repeats = np.mean(np.diff(np.sort(series * (1 - periods.min()) - periods[latest])) == 0)
        # A later set may tell a few more series apart, but must not split them all.
        if repeats <= 1 - NEARLY_ALL and (not found or series.max() <= 1.1 * found[0][1]):
            found.append((repeats, series.max(), keys))
            if not repeats:
                break
    if not found:
        raise NotSeriesError(
            "a series has several rows for one time: name all its columns with --series, or add "
            "up those rows"
        )
    keys = min(found, key=lambda one: one[0])[2]
    return keys, numbered(keys, dated)


def _persistence(rows: Rows, layout: SeriesLayout) -> tuple[bool, bool]:
    """Whether earlier values of a series tell of later ones; and whether only their means do.

    The means count only if no other column changes, since any member can learn them.
    """
    _, numbers, periods, used = layout.cells(rows)
    series, places, y = numbers[used], periods[used] - layout.start, rows.y[used]
    counts = np.maximum(np.bincount(series), 1)
    deviations = y - (np.bincount(series, y) / counts)[series]
    spreads = np.sqrt(np.bincount(series, deviations**2) / counts)
    grid = np.zeros((len(counts), 1 - layout.start), np.float32)
    grid[series, places] = deviations / np.where(spreads > 0, spreads, 1)[series]
    least = max(LEAST_CORRELATION, 3 / np.sqrt(len(y)))
    bias = layout.count / len(y)  # which taking out each mean gives
    products = (np.sum(grid[:, lag:] * grid[:, :-lag]) for lag in {1, 2, *layout.cycles})
    within = any(abs(one / len(y) + bias) > least for one in products)
    return within, bool(deviations.var() < 0.5 * y.var()) and not layout.changing(rows, numbers)

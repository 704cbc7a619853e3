"""Columns of dates or times."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from xnn_data.errors import DataError
from xnn_data.labels import tidy
from xnn_data.schema import Column, DateOrder, InputColumn
from xnn_data.tables.cells import as_text, first_values, is_empty
from xnn_data.tables.columns.base import ColumnReader, Inferred, LookUp, are_few, new_input
from xnn_data.tables.columns.calendar import DAY, export_parts, fill_parts, part_columns
from xnn_data.tables.columns.notations import TICKS_A_SECOND, evenness, find_notation, times_in
from xnn_data.tables.columns.zones import MINUTE, in_saved_zone, zones_of
from xnn_data.tables.names import is_birth_name, is_date_name, is_duration_name, is_time_name
from xnn_data.tables.spelling.dates import LAST_YEAR, ORDERS, Moment, parse_moment
from xnn_data.tables.spelling.numbers import is_number, is_placeholder
from xnn_data.tables.table import MANY_VALUES, Cells, Field, Text

# Spreadsheets count days from 30 December 1899. Under a date's name, these are 1954 to 2064.
SERIAL_EPOCH = 25_569
SERIAL_RANGE = (20_000, 60_000)
# Two-digit years of birth may run this far beyond the year of training.
YEARS_AHEAD = 10
# So many dates tell day from month if they fill this share of an even run in just one order.
FEWEST_EVEN, LEAST_EVENNESS = 4, 0.5
NO_DATE = ("NaT", "0000-00-00", "0000-00-00 00:00:00")
_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
_ISO_DATE = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T][012]\d:\d\d(:\d\d)?)?", re.ASCII)

Parser = Callable[[str], Moment | None]
# Each row's time on its own clock, and that clock's minutes from UTC if any row has a zone.
Times = tuple[np.ndarray, np.ndarray | None]


class AmbiguousDates(DataError):
    """Day and month cannot be told apart."""


class Moments(NamedTuple):
    """The distinct values of `text` as dates and times. Values that no row has count as empty.

    `days` has a column for each of the `ORDERS`, NaN where that gives no date. `seconds` is NaN
    for a value that is empty or, if `is_word`, no date or time. `offsets` is NaN without a zone.
    """

    text: Text
    days: np.ndarray
    seconds: np.ndarray
    offsets: np.ndarray
    has_day: np.ndarray
    is_word: np.ndarray

    def unread(self, needs_day: bool) -> np.ndarray:
        """Which values are words, or are times alone where a day is needed."""
        return self.is_word | (needs_day & ~self.has_day & ~np.isnan(self.seconds))


class DateColumn(ColumnReader):
    """Reads each cell as float64 microseconds since 1970 on its own clock, or NaN if missing."""

    @staticmethod
    def infer(field: Field, order: DateOrder | None = None) -> Inferred | None:
        """The column as dates, with their form, or None if it holds none.

        `order` serves where the column's own values do not tell day from month.
        """
        cells, column = field.cells, new_input(field, "date")
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "Mm":
            (times, offsets), has_day = _typed_times(field, cells), cells.dtype.kind == "M"
        elif moments := _find_moments(field):
            has_day, order = bool(moments.has_day.any()), _find_order(field, moments, order)
            if (moments.days[:, 0] != moments.days[:, 1]).any():
                column["order"] = order
            times, offsets = _times(field, moments, order)
            times = _born_in_the_past(field, times, order, column)
        elif notation := find_notation(field):
            column["notation"], has_day = notation, True
            times, offsets = _in_notation(field, column)
        else:
            return None
        # The first rows usually settle it.
        has_time = any((part > np.floor(part / DAY) * DAY).any() for part in (times[:1000], times))
        column["parts"] = "time of day" if not has_day else "date and time" if has_time else "date"
        column["zones"] = zones_of(times, offsets)
        return Inferred(column, times)

    def matrix_columns(self) -> list[InputColumn]:
        return part_columns(self.name, self.column["parts"])

    def describe(self) -> str:
        column = self.column
        form = column.get("order") or ("notation" in column and f"from {column['notation']}")
        return f"{column['parts']}, {form}" if form else column["parts"]

    def read(self, field: Field, notes: list[str]) -> np.ndarray:
        cells, column = field.cells, self.column
        kinds = "Mm" if column["parts"] == "time of day" else "M"
        if isinstance(cells, np.ndarray) and cells.dtype.kind in kinds:
            times, offsets = _typed_times(field, cells)
        else:
            times, offsets = (_in_notation if "notation" in column else _spelled)(field, column)
        return in_saved_zone(field, times, offsets, column, notes)

    def fill(self, values: np.ndarray, out: np.ndarray) -> None:
        fill_parts(self.column["parts"], values, out)

    def read_one(self, value: Any, row: np.ndarray, first: int) -> None:
        if type(value) is date or (type(value) is str and _ISO_DATE.fullmatch(value)):
            value = datetime.fromisoformat(str(value))
        time = np.array([np.nan])
        if type(value) in (int, float) and "notation" in self.column:
            time = times_in(np.array([value], np.float64), self.column["notation"])
        elif isinstance(value, datetime) and not is_empty(value) and not value.tzinfo:
            time[0] = (value - _EPOCH) // _TICK
        if np.isnan(time[0]):
            raise ValueError(value)
        self.fill(time, row[None, first : first + self.width])

    def describe_export(self) -> str:
        is_time = self.column["parts"] == "time of day"
        return f"seconds since {'midnight' if is_time else '1970-01-01'}"

    def export(self, xp: Any, cells: Any, look_up: LookUp) -> Any:
        return export_parts(xp, self.column["parts"], cells[:, None])


def looks_like_durations(dates: Inferred) -> bool:
    """Times without a date are durations by their name, or if they have seconds and stay short."""
    column, times = dates
    if times is None or column["parts"] != "time of day" or column["zones"]:
        return False
    is_short = np.fmax.reduce(times) < DAY / 2 and (times % MINUTE > 0).any()
    return is_short or is_duration_name(column["name"])


def _spelled(field: Field, column: Column) -> Times:
    """The times of cells that are spelled in any form, as a saved `column` reads them."""
    last_year = column.get("last_year", LAST_YEAR)
    takes_serials = "notation" not in column
    moments = _parse_values(
        field.cells,
        lambda v: parse_moment(v, True, last_year) or (_serial(v) if takes_serials else None),
    )
    if (bad := moments.unread(column.get("parts") != "time of day")).any():
        cause = "is not a date; write it as 2024-01-31 or empty the cell"
        raise field.unread_value(moments.text, bad, cause)
    return _times(field, moments, column.get("order") or _find_order(field, moments, None))


def _in_notation(field: Field, column: Column) -> Times:
    """The times of cells in the `column`'s notation. Any other cell must be a date on its own."""
    times = times_in(field.cells, column["notation"])
    offsets = np.full(len(times), 0.0 if column["notation"] in TICKS_A_SECOND else np.nan)
    if len(rows := np.flatnonzero(np.isnan(times))):
        table = replace(field.table, row_numbers=field.table.row_numbers[rows])
        times[rows], zones = _spelled(Field(table, field.name, field.cells[rows]), column)
        offsets[rows] = np.nan if zones is None else zones
    return times, None if np.isnan(offsets).all() else offsets


def _born_in_the_past(
    field: Field, times: np.ndarray, order: DateOrder, column: Column
) -> np.ndarray:
    """`times`, with two-digit years of birth in the last hundred years. `column` records that."""
    this_year = date.today().year
    if not is_birth_name(field.name) or _year(np.fmax.reduce(times)) <= this_year:
        return times
    if (moments := _find_moments(field, this_year)) is None:
        return times
    past = _times(field, moments, order)[0]
    earliest = max(_year(np.fmin.reduce(past)), this_year - 99)
    column["last_year"] = min(this_year + YEARS_AHEAD, earliest + 99)
    return past


def _year(time: float) -> int:
    return 1970 + int(np.datetime64(int(time), "us").astype("datetime64[Y]").astype(int))


def _typed_times(field: Field, cells: np.ndarray) -> Times:
    times, offsets = cells.view(np.int64).astype(np.float64), field.declared.offsets
    times[np.isnat(cells)] = np.nan
    if offsets is not None and offsets.any():
        times += np.nan_to_num(offsets) * float(MINUTE)
    return times, offsets


def _is_empty(value: str) -> bool:
    return is_placeholder(value) or value in NO_DATE


def _serial(value: str) -> Moment | None:
    """The moment of a spreadsheet's day number, such as 45322.5."""
    if not re.fullmatch(r"\d{5}(\.\d+)?", value):
        return None
    day, fraction = divmod(float(value), 1)
    if not SERIAL_RANGE[0] <= day <= SERIAL_RANGE[1]:
        return None
    return Moment((int(day) - SERIAL_EPOCH,) * len(ORDERS), round(fraction * 86_400))


def _parse_values(cells: Cells, parse: Parser) -> Moments:
    text = cells if isinstance(cells, Text) else as_text(cells)
    size, left = len(text.values), text.counts > 0
    result = _empty_arrays(size)
    if size > MANY_VALUES and hasattr(text.values, "halves"):
        # Timestamps hardly repeat, but their dates and their times do.
        pieces, heads, tails = text.values.halves()
        days, seconds, offsets, has_day, _ = _parse_each(pieces, parse)
        is_date, is_time = has_day & (seconds == 0), ~has_day & ~np.isnan(seconds)
        done = np.flatnonzero(is_date[heads] & is_time[tails] & left[:-1])
        result[0][done], result[1][done] = days[heads[done]], seconds[tails[done]]
        result[2][done], result[3][done], left[done] = offsets[tails[done]], True, False
    codes = np.flatnonzero(left)
    parsed = _parse_each([text.values[code] for code in codes.tolist()], parse)
    for whole, part in zip(result, parsed, strict=True):
        whole[codes] = part
    return Moments(text, *result)


def _empty_arrays(size: int) -> list[np.ndarray]:
    """The arrays of `Moments` for so many empty values."""
    return [np.zeros((size, len(ORDERS))), *np.full((2, size), np.nan), *np.zeros((2, size), bool)]


def _parse_each(values: list[str], parse: Parser) -> tuple[np.ndarray, ...]:
    """The arrays of `Moments` for these values."""
    days, seconds, offsets, has_day, is_word = _empty_arrays(len(values))
    for index, value in enumerate(map(tidy, values)):
        if (moment := parse(value)) is None:
            is_word[index] = not _is_empty(value)
            continue
        seconds[index], offsets[index] = moment.seconds, moment.offset
        if moment.days:
            days[index], has_day[index] = moment.days, True
    return days, seconds, offsets, has_day, is_word


def _find_moments(field: Field, last_year: int = LAST_YEAR) -> Moments | None:
    """The distinct values as moments, if nearly all are. Numbers need a date's name."""
    compact = is_time_name(field.name)
    if isinstance(field.cells, np.ndarray) and not compact:
        return None
    says_date = compact and is_date_name(field.name)

    def parse(value: str) -> Moment | None:
        return parse_moment(value, compact, last_year) or (_serial(value) if says_date else None)

    first = [value for value in first_values(field) if not _is_empty(value)]
    if 2 * sum(parse(value) is not None for value in first) <= len(first):
        return None
    moments = _parse_values(field.cells, parse)
    if not (bad := moments.unread(bool(moments.has_day.any()))).any():
        return moments
    # Lap times and seasons such as 2019-20 are text, but a slip among full dates is a mistake.
    counts = moments.text.counts
    is_full = any(len(value) >= 8 and not is_number(value) and parse(value) for value in first)
    # As many odd cells as dates still count as few.
    if is_full and are_few(counts[bad].sum(), counts[moments.has_day].sum() + 1, counts.sum()):
        raise field.odd_value(moments.text, bad, "is not a date such as 2024-01-31")
    return None


def _find_order(field: Field, moments: Moments, usual: DateOrder | None) -> DateOrder:
    """The order of day and month that fits every value.

    Of several, it is the `usual` one, or else the only one that spaces the dates evenly.
    """
    text, days = moments.text, moments.days
    fits = ~np.isnan(days)
    possible = [order for index, order in enumerate(ORDERS) if fits[:, index].all()]
    differ = days[:, 0] != days[:, 1]
    if not possible:
        best = fits[:, text.counts.dot(fits).argmax()]
        raise field.bad_value(text, ~best, "has day and month in another order than other rows")
    if usual not in possible and possible[:2] == list(ORDERS[:2]) and differ.any():
        dates = np.unique(days[moments.has_day, :2], axis=0).T
        are_even = [len(each) >= FEWEST_EVEN and evenness(each) >= LEAST_EVENNESS for each in dates]
        if sum(are_even) == 1:
            return ORDERS[are_even.index(True)]
        cause = (
            "may have the day or the month first, and no other row tells; "
            "write the dates as 2024-01-31, or leave the column out with --ignore"
        )
        raise AmbiguousDates(*field.bad_value(text, differ, cause).args)
    return usual if usual and usual in possible else possible[0]


def _times(field: Field, moments: Moments, order: DateOrder) -> Times:
    text, days = moments.text, moments.days[:, ORDERS.index(order)]
    if np.isnan(days).any():
        cause = f"is no date with the {order}, as in training; write it so, or as 2024-01-31"
        raise field.bad_value(text, np.isnan(days), cause)
    times = days * DAY + np.rint(moments.seconds * 1e6)
    has_zones = not np.isnan(moments.offsets).all()
    return times[text.codes], moments.offsets[text.codes] if has_zones else None

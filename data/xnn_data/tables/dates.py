"""Reading a column as dates or times, as float64 microseconds since 1970 in UTC."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xnn_data.errors import DataError
from xnn_data.labels import tidy
from xnn_data.schema import Column, DateOrder
from xnn_data.tables.cells import as_text
from xnn_data.tables.date_spelling import ORDERS, Moment, parse_moment
from xnn_data.tables.spelling import is_missing, is_number
from xnn_data.tables.table import MANY_VALUES, Cells, Field, Text

DAY = 86_400_000_000
# Spreadsheets count days from 30 December 1899. Under a date's name, these are 1954 to 2064.
SERIAL_EPOCH = 25_569
SERIAL_RANGE = (20_000, 60_000)
SAMPLE_VALUES = 30
NO_DATE = ("NaT", "0000-00-00", "0000-00-00 00:00:00")
# Not "update", "candidate" or "sales to date".
_DATE_NAME = re.compile(
    r"(?<!\bto )\b(date|datum|fecha|datetime|timestamp)\b|^(date|dte)|(?<![pi])(?<!man)\Bdate$| at$"
)
_TIME_NAME = re.compile(r"\b(day|dt|time|ymd|yyyymmdd|dob|birthday|born|on)$")

Parser = Callable[[str], Moment | None]


class AmbiguousDates(DataError):
    """Day and month cannot be told apart."""


class Moments(NamedTuple):
    """The distinct values of `text` as dates and times. Values that no row has count as empty.

    `days` has a column for each of the `ORDERS`, NaN where that gives no date. `seconds` is NaN
    for a value that is empty or, if `is_word`, no date or time.
    """

    text: Text
    days: np.ndarray
    seconds: np.ndarray
    has_day: np.ndarray
    is_word: np.ndarray

    def unread(self, needs_day: bool) -> np.ndarray:
        return self.is_word | (needs_day & ~self.has_day & ~np.isnan(self.seconds))


def read_dates(field: Field, column: Column) -> np.ndarray:
    """A column that must hold dates, with NaN for an empty cell."""
    cells, needs_day = field.cells, column.get("parts") != "time of day"
    if isinstance(cells, np.ndarray) and cells.dtype.kind in ("M" if needs_day else "Mm"):
        return _microseconds(cells)
    moments = _parse_values(cells, lambda value: parse_moment(value, True) or _serial(value))
    if (bad := moments.unread(needs_day)).any():
        raise _not_a_date(field, moments.text, bad)
    return _resolve(field, moments, column.get("order"))[0]


def infer_dates(field: Field, column: Column, order: DateOrder | None) -> np.ndarray | None:
    """The column as dates, or None if it holds none. Their form is recorded in `column`.

    `order` serves where the column's own values do not tell day from month.
    """
    cells = field.cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "Mm":
        times, has_day = _microseconds(cells), cells.dtype.kind == "M"
    else:
        if (moments := _find_moments(field)) is None:
            return None
        has_day = bool(moments.has_day.any())
        times, order = _resolve(field, moments, order)
        if order:
            column["order"] = order
    # The first rows usually settle it.
    has_time = any((part > np.floor(part / DAY) * DAY).any() for part in (times[:1000], times))
    column["parts"] = "time of day" if not has_day else "date and time" if has_time else "date"
    return times


def _microseconds(cells: np.ndarray) -> np.ndarray:
    times = cells.view(np.int64).astype(np.float64)
    times[np.isnat(cells)] = np.nan
    return times


def _is_empty(value: str) -> bool:
    return is_missing(value) or value in NO_DATE


def _serial(value: str) -> Moment | None:
    if not re.fullmatch(r"\d{5}(\.\d+)?", value):
        return None
    day, fraction = divmod(float(value), 1)
    if not SERIAL_RANGE[0] <= day <= SERIAL_RANGE[1]:
        return None
    return Moment((int(day) - SERIAL_EPOCH,) * len(ORDERS), round(fraction * 86_400))


def _parse_values(cells: Cells, parse: Parser) -> Moments:
    text = cells if isinstance(cells, Text) else as_text(cells)
    size, left = len(text.values), text.counts > 0
    result = [np.zeros((size, len(ORDERS))), np.full(size, np.nan), *np.zeros((2, size), bool)]
    if size > MANY_VALUES and hasattr(text.values, "halves"):
        # Timestamps hardly repeat, but their dates and their times do.
        pieces, heads, tails = text.values.halves()
        days, seconds, has_day, _ = _parse_each(pieces, parse)
        is_date, is_time = has_day & (seconds == 0), ~has_day & ~np.isnan(seconds)
        done = np.flatnonzero(is_date[heads] & is_time[tails] & left[:-1])
        result[0][done], result[1][done] = days[heads[done]], seconds[tails[done]]
        result[2][done], left[done] = True, False
    codes = np.flatnonzero(left)
    parsed = _parse_each([text.values[code] for code in codes.tolist()], parse)
    for whole, part in zip(result, parsed, strict=True):
        whole[codes] = part
    return Moments(text, *result)


def _parse_each(values: list[str], parse: Parser) -> tuple[np.ndarray, ...]:
    """The arrays of `Moments` for these values."""
    days, seconds = np.zeros((len(values), len(ORDERS))), np.full(len(values), np.nan)
    has_day, is_word = np.zeros((2, len(values)), bool)
    for index, value in enumerate(map(tidy, values)):
        if (moment := parse(value)) is None:
            is_word[index] = not _is_empty(value)
            continue
        seconds[index] = moment.seconds
        if moment.days:
            days[index], has_day[index] = moment.days, True
    return days, seconds, has_day, is_word


def _find_moments(field: Field) -> Moments | None:
    """The distinct values as moments, if nearly all are. Numbers need a date's name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", field.name).casefold()
    says_date = _DATE_NAME.search(words) is not None
    compact = says_date or _TIME_NAME.search(words) is not None
    if isinstance(field.cells, np.ndarray) and not compact:
        return None

    def parse(value: str) -> Moment | None:
        return parse_moment(value, compact) or (_serial(value) if says_date else None)

    first = [value for value in first_values(field) if not _is_empty(value)]
    if 2 * sum(parse(value) is not None for value in first) <= len(first):
        return None
    moments = _parse_values(field.cells, parse)
    if not (bad := moments.unread(bool(moments.has_day.any()))).any():
        return moments
    # Lap times and seasons such as 2019-20 are text, but a slip among full dates is a mistake.
    counts = moments.text.counts
    is_full = any(len(value) >= 8 and not is_number(value) and parse(value) for value in first)
    if is_full and counts[bad].sum() <= min(
        max(2, counts.sum() / 10), counts[moments.has_day].sum()
    ):
        raise _not_a_date(field, moments.text, bad)
    return None


def first_values(field: Field) -> list[str]:
    """A few of a column's distinct values, without reading the others."""
    cells = field.cells
    if isinstance(cells, Text):
        codes = np.flatnonzero(cells.counts)[:SAMPLE_VALUES].tolist()
        return [tidy(cells.values[code]) for code in codes]
    first = cells[~np.isnan(cells)][:SAMPLE_VALUES]
    return list(as_text(first).values) if len(first) else []


def _not_a_date(field: Field, text: Text, bad: np.ndarray) -> Exception:
    return field.bad_value(text, bad, "is not a date; write it as 2024-01-31 or empty the cell")


def _resolve(
    field: Field, moments: Moments, usual: DateOrder | None
) -> tuple[np.ndarray, DateOrder | None]:
    """Each row's time, and the order of day and month if it matters.

    The `usual` order holds unless the values rule it out.
    """
    text, days, seconds = moments.text, moments.days, moments.seconds
    fits = ~np.isnan(days)
    possible = [order for index, order in enumerate(ORDERS) if fits[:, index].all()]
    differ = days[:, 0] != days[:, 1]
    if not possible:
        best = fits[:, text.counts.dot(fits).argmax()]
        raise field.bad_value(text, ~best, "has day and month in another order than other rows")
    if usual not in possible and possible[:2] == list(ORDERS[:2]) and differ.any():
        cause = (
            "may have the day or the month first, and no other row tells; "
            "write the dates as 2024-01-31, or leave the column out with --ignore"
        )
        raise AmbiguousDates(*field.bad_value(text, differ, cause).args)
    order = usual if usual and usual in possible else possible[0]
    times = days[:, ORDERS.index(order)] * DAY + np.rint(seconds * 1e6)
    return times[text.codes], order if differ.any() else None

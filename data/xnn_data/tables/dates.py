"""Reading a column as dates or times, as float64 microseconds since 1970 in UTC."""

import re

import numpy as np

from xnn_data.errors import DataError
from xnn_data.schema import Column, DateOrder
from xnn_data.tables.cells import as_text
from xnn_data.tables.date_spelling import ORDERS, Moment, parse_moment
from xnn_data.tables.spelling import is_missing
from xnn_data.tables.table import Field, Text

DAY = 86_400_000_000
# Spreadsheets count days from 30 December 1899. Under a date's name, these are 1954 to 2064.
SERIAL_EPOCH = 25_569
SERIAL_RANGE = (20_000, 60_000)
SAMPLE_VALUES = 30
NO_DATE = ("NaT", "0000-00-00", "0000-00-00 00:00:00")
_DATE_NAME = re.compile(r"(?<![a-z])(date|datum|fecha|datetime)(?![a-z])|^(date|dte)|[^p]date$")
_TIME_NAME = re.compile(r"(?<![a-z])(day|dt|time|timestamp|ymd|yyyymmdd|dob|birthday|born|at|on)$")


class AmbiguousDates(DataError):
    """Day and month cannot be told apart."""


def read_dates(field: Field, column: Column) -> np.ndarray:
    """A column that must hold dates, with NaN for an empty cell."""
    cells, needs_day = field.cells, column.get("parts") != "time of day"
    if isinstance(cells, np.ndarray) and cells.dtype.kind in ("M" if needs_day else "Mm"):
        return _microseconds(cells)
    text = as_text(cells)
    moments = [parse_moment(value, compact=True) or _serial(value) for value in text.values]
    if any(bad := _unread(text, moments, needs_day)):
        raise _not_a_date(field, text, bad)
    return _resolve(field, text, moments, column.get("order"))[0]


def infer_dates(field: Field, column: Column, order: DateOrder | None) -> np.ndarray | None:
    """The column as dates, or None if it holds none. Their form is recorded in `column`.

    `order` serves where the column's own values do not tell day from month.
    """
    cells = field.cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "Mm":
        times, has_day = _microseconds(cells), cells.dtype.kind == "M"
    else:
        if (found := _find_moments(field)) is None:
            return None
        text, moments = found
        has_day = any(moment and moment.days for moment in moments)
        times, order = _resolve(field, text, moments, order)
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


def _find_moments(field: Field) -> tuple[Text, list[Moment | None]] | None:
    """The distinct values as moments, if nearly all are. Numbers need a date's name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", field.name).casefold()
    says_date = _DATE_NAME.search(words) is not None
    compact = says_date or _TIME_NAME.search(words) is not None
    if isinstance(field.cells, np.ndarray) and not compact:
        return None

    def parse(value: str) -> Moment | None:
        return parse_moment(value, compact) or (_serial(value) if says_date else None)

    first = [value for value in first_values(field) if not _is_empty(value)]
    if 2 * sum(parse(value) is not None for value in first) <= len(first):
        return None
    text = as_text(field.cells)
    moments = list(map(parse, text.values))
    has_day = any(moment and moment.days for moment in moments)
    if not any(bad := _unread(text, moments, has_day)):
        return text, moments
    # Lap times and seasons such as 2019-20 are text, but a slip among full dates is a mistake.
    good = [code for code, moment in enumerate(moments) if moment and moment.days]
    is_full = any(len(text.values[code]) >= 8 for code in good)
    if is_full and text.counts[bad].sum() <= max(2, text.counts[good].sum() / 10):
        raise _not_a_date(field, text, bad)
    return None


def first_values(field: Field) -> list[str]:
    """A few of a column's distinct values, without reading the others."""
    cells = field.cells
    if isinstance(cells, Text):
        codes = np.flatnonzero(cells.counts)[:SAMPLE_VALUES].tolist()
        return [cells.values[code].strip() for code in codes]
    first = cells[~np.isnan(cells)][:SAMPLE_VALUES]
    return list(as_text(first).values) if len(first) else []


def _unread(text: Text, moments: list[Moment | None], needs_day: bool) -> list[bool]:
    return [
        needs_day and moment.days is None if moment else not _is_empty(value)
        for value, moment in zip(text.values, moments, strict=True)
    ]


def _not_a_date(field: Field, text: Text, bad: list[bool]) -> Exception:
    return field.bad_value(text, bad, "is not a date; write it as 2024-01-31 or empty the cell")


def _resolve(
    field: Field, text: Text, moments: list[Moment | None], usual: DateOrder | None
) -> tuple[np.ndarray, DateOrder | None]:
    """Each row's time, and the order of day and month if it matters.

    The `usual` order holds unless the values rule it out.
    """
    nowhere = (0,) * len(ORDERS)
    days = np.array([(each and each.days) or nowhere for each in moments], np.float64)
    seconds = np.array([each.seconds if each else np.nan for each in moments])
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

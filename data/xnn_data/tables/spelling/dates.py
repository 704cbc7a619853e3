"""Dates and times as people and spreadsheets spell them."""

import re
from datetime import date
from functools import lru_cache, partial
from typing import NamedTuple

from xnn_data.schema import DateOrder

ORDERS: tuple[DateOrder, ...] = ("day first", "month first", "year first")
EPOCH = date(1970, 1, 1).toordinal()
# The latest year that two digits usually stand for, as in POSIX.
LAST_YEAR = 2068
_MONTH_NAMES = (
    "january januar janvier enero jän",
    "february februar février febrero",
    "march märz mars marzo mrz",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
_ZONE_HOURS = {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONE_HOURS |= {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "jst": 9}
# CST and BST each name several zones, so a time in one of them is taken as its clock shows it.
_TIME = re.compile(
    r"(?:^|(?<=\d)t|[ ,_]+(?:at |- )?)(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    rf"(?: ?(?P<half>[ap])\.?m\.?)?(?: ?(?P<zone>{'|'.join(_ZONE_HOURS)})| ?[bc]st)?"
    r"(?: ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?(?= |$)"
)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:t?(\d\d)(\d\d)(\d\d)(z?))?")
# After a whole date, a time may have almost any separators: 2024-01-05-10.30.00, 2024-01-05T10.
_STAMP = re.compile(
    r"(\d{4}[-/:.]\d\d[-/:.]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]?[a-z]{3}[-/]?\d{4})"
    r"[-t_: ]([0-2]\d)(?:[-:.h]?([0-5]\d)(?:[-:.]?([0-5]\d(?:[.,]\d+)?))?)?h?"
    r"( ?(?:z|utc|[+-]\d\d(?::?\d\d)?))?"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/年]|\. ?(?=\d+\.))(\d\d?)(?:(?:[-/月]|\. ?)(\d\d?)[.日]?)?")
_MONTH_AND_YEAR = re.compile(r"(\d\d?)/(\d{4})")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_YEAR = r"(?:fy ?)?(?P<year>(?:1[6-9]|20)\d\d)"
_QUARTER, _WEEK = r"(?:q|qtr ?|quarter )(?P<quarter>[1-4])", r"(?:k?w|wk ?|week )(?P<week>\d\d?)"
_PERIODS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}[-/:_. ]?(?:{_QUARTER}|m(?P<month>\d\d?)|{_WEEK}(?:-(?P<weekday>[1-7]))?)",
        rf"(?:{_QUARTER}|{_WEEK})(?:[-/_ ]|, ){_YEAR}",
        r"(?P<quarter>[1-4])q[- ]?(?P<year>(?:19|20)?\d\d)",
        r"q(?P<quarter>[1-4])(?:[-/ ]| ?'| fy)(?P<year>\d\d)",
    )
]
# pandas writes a week as its first and its last day.
_SPAN = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")
_MONTH_AND_NUMBER = re.compile(r"([^\W\d_]+)\.?(?:[-/ ]| ?')?(\d\d)")
_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(st|nd|rd|th)\b|\b(of|de) "
)
_TOKEN = re.compile(r"[^\W\d_]+|\d+|[^-/.,' ]")

# Days since 1970 under each of the `ORDERS`, or None where that gives no date.
Days = tuple[int | None, ...]


class Moment(NamedTuple):
    """A date, a time or both. A time alone has no `days`.

    `seconds` count from midnight on the clock, which is `offset` minutes from UTC if it has a zone.
    """

    days: Days | None
    seconds: float
    offset: int | None = None


def parse_moment(cell: str, compact: bool = False, last_year: int = LAST_YEAR) -> Moment | None:
    """The date or time in `cell`; None if it has neither.

    `compact` allows 20240131. A year of two digits is at most `last_year`.
    """
    text = cell.casefold()
    if (digits := _COMPACT.fullmatch(text)) and (compact or "t" in text):
        text = digits.expand(r"\1-\2-\3 \4:\5:\6\7" if digits[4] else r"\1-\2-\3")
    moment = _parse_moment(text, last_year)
    if moment is None and (stamp := _STAMP.fullmatch(text)):
        day, hour, minute, second, zone = stamp.groups()
        text = f"{day.replace(':', '-')} {hour}:{minute or '00'}:{second or '00'}{zone or ''}"
        return _parse_moment(text, last_year)
    return moment


def _parse_moment(text: str, last_year: int) -> Moment | None:
    clock: Moment | None = Moment(None, 0.0)
    if time := _TIME.search(text):
        text, clock = text[: time.start()] + text[time.end() :], _parse_clock(time)
    if clock is None or (time and not text):
        return clock
    days = _parse_date(text, last_year)
    return Moment(days, *clock[1:]) if days and days.count(None) < len(days) else None


def _parse_clock(time: re.Match[str]) -> Moment | None:
    hour, minute, second, half, zone, sign, zone_hours, zone_minutes = time.groups()
    if int(hour) > (12 if half else 24):
        return None
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    seconds = 3600 * hours + 60 * int(minute or 0) + float((second or "0").replace(",", "."))
    offset = 60 * _ZONE_HOURS.get(zone, 0)
    if sign:
        offset += int(f"{sign}1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    return Moment(None, seconds, offset if zone or sign else None)


@lru_cache(maxsize=2**15)
def _parse_date(text: str, last_year: int) -> Days | None:
    text, day_of = _FILLER.sub("", text), partial(_day, last_year=last_year)
    if match := _YEAR_LAST.fullmatch(text):
        first, mark, second, last = match.groups()
        if mark == ".":  # Nobody puts the month first with dots, and 1.2.10 is a version.
            is_version = len(last) == 2 and len(first + second) < 4
            return None if is_version else (day_of(last, second, first),) * len(ORDERS)
        year_first = day_of(first, second, last) if len(first) == len(last) else None
        return day_of(last, second, first), day_of(last, first, second), year_first
    if match := _YEAR_FIRST.fullmatch(span[1] if (span := _SPAN.fullmatch(text)) else text):
        day = _day(match[1], match[2], match[3] or 1)
    elif match := next(filter(None, (period.fullmatch(text) for period in _PERIODS)), None):
        day = _start_of_period(match.groupdict(), last_year)
    elif match := _MONTH_AND_YEAR.fullmatch(text):
        day = _day(match[2], match[1], 1)
    else:
        day = _named_month(_TOKEN.findall(text), last_year)
    return (day,) * len(ORDERS)


def _start_of_period(parts: dict[str, str], last_year: int) -> int | None:
    """The first day of 2000Q1, 2020M01 or 2020-W05. As in ISO 8601, week 1 has 4 January."""
    if week := parts.get("week"):
        first = date.fromisocalendar(int(parts["year"]), 1, int(parts.get("weekday") or 1))
        return first.toordinal() - EPOCH + 7 * (int(week) - 1) if int(week) <= 53 else None
    return _day(parts["year"], parts.get("month") or 3 * int(parts["quarter"]) - 2, 1, last_year)


def month_and_number(cell: str) -> tuple[int, int] | None:
    """The month in Jan-12, and the number, which could be a year or a day. Else None."""
    match = _MONTH_AND_NUMBER.fullmatch(cell.strip().casefold())
    return (_MONTHS[match[1]], int(match[2])) if match and match[1] in _MONTHS else None


def _named_month(tokens: list[str], last_year: int) -> int | None:
    """The day in 5 Jan 2024, Jan 5, 2024, 2024-Jan-05, 5-Jan-24 or January 2024; else None."""
    months = [_MONTHS[token] for token in tokens if token in _MONTHS]
    numbers = [token for token in tokens if token.isdecimal()]
    if len(months) != 1 or len(numbers) != len(tokens) - 1 or len(numbers) not in (1, 2):
        return None
    if len(numbers) == 1:  # Jan 24 could be a day without a year.
        return _day(numbers[0], months[0], 1) if len(numbers[0]) == 4 else None
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return _day(year, months[0], day, last_year) if len(year) in (2, 4) and len(day) <= 2 else None


def _day(year: str, month: str | int, day: str | int, last_year: int = LAST_YEAR) -> int | None:
    full_year = int(year) if len(year) == 4 else last_year - (last_year - int(year)) % 100
    try:
        return date(full_year, int(month), int(day)).toordinal() - EPOCH
    except ValueError:
        return None

"""Dates and times as people and spreadsheets spell them."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from xnn_data.schema import DateOrder

ORDERS: tuple[DateOrder, ...] = ("day first", "month first", "year first")
EPOCH = date(1970, 1, 1).toordinal()
# Two-digit years from here on lie in the 1900s, as in POSIX.
CENTURY_PIVOT = 69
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
_ZONE_HOURS = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8}
_ZONE_HOURS |= {"pdt": -7, "z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "jst": 9}
_TIME = re.compile(
    r"(?:^|(?<=\d)t|[ ,_]+(?:at |- )?)(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    rf"(?: ?(?P<half>[ap])\.?m\.?)?(?: ?(?P<zone>{'|'.join(_ZONE_HOURS)}))?"
    r"(?: ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?(?= |$)"
)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:t?(\d\d)(\d\d)(\d\d)(z?))?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/年]|\. ?(?=\d+\.))(\d\d?)(?:(?:[-/月]|\. ?)(\d\d?)[.日]?)?")
_MONTH_AND_YEAR = re.compile(r"(\d\d?)/(\d{4})")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(st|nd|rd|th)\b|\b(of|de) "
)
_TOKEN = re.compile(r"[^\W\d_]+|\d+|[^-/.,' ]")

# Days since 1970 under each of the `ORDERS`, or None where that gives no date.
Days = tuple[int | None, ...]


class Moment(NamedTuple):
    """A date, a time or both. A time alone has no `days`. `seconds` count from midnight UTC."""

    days: Days | None
    seconds: float


def parse_moment(cell: str, compact: bool = False) -> Moment | None:
    """The date or time in `cell`; None if it has neither. `compact` allows 20240131."""
    text, seconds = cell.casefold(), 0.0
    if (digits := _COMPACT.fullmatch(text)) and (compact or "t" in text):
        text = digits.expand(r"\1-\2-\3 \4:\5:\6\7" if digits[4] else r"\1-\2-\3")
    if time := _TIME.search(text):
        if (found := _seconds(time)) is None:
            return None
        text, seconds = text[: time.start()] + text[time.end() :], found
        if not text:
            return Moment(None, seconds)
    days = _parse_date(text)
    return Moment(days, seconds) if days and days.count(None) < len(days) else None


def _seconds(time: re.Match[str]) -> float | None:
    hour, minute, second, half, zone, sign, zone_hours, zone_minutes = time.groups()
    if int(hour) > (12 if half else 24):
        return None
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    minutes = 60 * (hours - _ZONE_HOURS.get(zone, 0)) + int(minute or 0)
    if sign:
        minutes -= int(f"{sign}1") * (60 * int(zone_hours) + int(zone_minutes or 0))
    return 60 * minutes + (float(second.replace(",", ".")) if second else 0)


@lru_cache(maxsize=2**15)
def _parse_date(text: str) -> Days | None:
    text = _FILLER.sub("", text)
    if match := _YEAR_LAST.fullmatch(text):
        first, mark, second, last = match.groups()
        if mark == ".":  # Nobody puts the month first with dots, and 1.2.10 is a version.
            is_version = len(last) == 2 and len(first + second) < 4
            return None if is_version else (_day(last, second, first),) * len(ORDERS)
        year_first = _day(first, second, last) if len(first) == len(last) else None
        return _day(last, second, first), _day(last, first, second), year_first
    if match := _YEAR_FIRST.fullmatch(text):
        day = _day(match[1], match[2], match[3] or 1)
    elif match := _MONTH_AND_YEAR.fullmatch(text):
        day = _day(match[2], match[1], 1)
    else:
        day = _named_month(_TOKEN.findall(text))
    return (day,) * len(ORDERS)


def _named_month(tokens: list[str]) -> int | None:
    """5 Jan 2024, Jan 5, 2024, 2024-Jan-05, 5-Jan-24 or January 2024."""
    months = [_MONTHS[token] for token in tokens if token in _MONTHS]
    numbers = [token for token in tokens if token.isdecimal()]
    if len(months) != 1 or len(numbers) != len(tokens) - 1 or len(numbers) not in (1, 2):
        return None
    if len(numbers) == 1:  # Jan 24 could be a day without a year.
        return _day(numbers[0], months[0], 1) if len(numbers[0]) == 4 else None
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return _day(year, months[0], day) if len(year) in (2, 4) and len(day) <= 2 else None


def _day(year: str, month: str | int, day: str | int) -> int | None:
    century = 0 if len(year) == 4 else 1900 if int(year) >= CENTURY_PIVOT else 2000
    try:
        return date(century + int(year), int(month), int(day)).toordinal() - EPOCH
    except ValueError:
        return None

"""Dates that only their whole column shows to be dates: 202101, Jan-12 or 1710000000.

Any one such cell could be a code or a price. So a notation is found in training, from all the
values and the column's name, and is then saved.
"""

import numpy as np

from xnn_data.schema import Notation
from xnn_data.tables.cells import as_text, first_values
from xnn_data.tables.columns.calendar import DAY, THURSDAY
from xnn_data.tables.names import is_moment_name, is_reference_name, period_in_name
from xnn_data.tables.spelling.dates import LAST_YEAR, month_and_number
from xnn_data.tables.spelling.numbers import is_placeholder, is_plain
from xnn_data.tables.table import FEW_VALUES, Cells, Field, Text

YEARS = (1900, 2099)
# For a year that is packed with a period: the factor that shifts it, and its periods.
PACKED: dict[Notation, tuple[int, int]] = {
    "year and quarter": (10, 4),
    "year and month": (100, 12),
    "year and week": (100, 52),
}
TICKS_A_SECOND: dict[Notation, float] = {
    "Unix seconds": 1,
    "Unix milliseconds": 1e3,
    "Unix microseconds": 1e6,
    "Unix nanoseconds": 1e9,
}
NUMERIC: tuple[Notation, ...] = (*PACKED, "year, month and day", *TICKS_A_SECOND)
UNIX_RANGE = (315_532_800, 2_524_608_000)  # 1980 to 2050, in seconds
SMALLEST = 10 * YEARS[0]  # of the numbers in any of these notations
FEWEST_PERIODS = 6  # that show a calendar without the help of a name
FIRST_CELLS = 64


def find_notation(field: Field) -> Notation | None:
    """The notation that every cell fits, if the column's values or its name bear it out."""
    cells = field.cells
    if field.declared.unit:
        return None
    if isinstance(cells, Text):
        first = [value for value in first_values(field) if not is_placeholder(value)]
        if first and all(map(month_and_number, first)):
            return "month and short year" if _are_months(as_text(cells)) else None
        if not first or not all(is_plain(value, ".") for value in first):
            return None
        sample = np.array(first, float)
    else:
        sample = cells[:FIRST_CELLS]
    if field.declared.kind == "period":
        return "year"
    if np.fmin.reduce(sample) < SMALLEST:
        return None
    fitting = [notation for notation in NUMERIC if _fits(sample, notation)]
    if not fitting or (numbers := _distinct_numbers(cells)) is None:
        return None
    fitting = [notation for notation in fitting if _fits(numbers, notation)]
    return next((each for each in fitting if _is_borne_out(field.name, numbers, each)), None)


def times_in(cells: Cells, notation: Notation) -> np.ndarray:
    """Each cell in microseconds since 1970; NaN for one that is not in this `notation`."""
    is_numeric = notation != "month and short year"
    if is_numeric and isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        return _from_numbers(cells, notation)
    text = cells if isinstance(cells, Text) else as_text(cells)
    if is_numeric:
        return _from_numbers(_numbers(text), notation)[text.codes]
    months, years = _months_and_numbers(text)
    return _start_of_month(LAST_YEAR - (LAST_YEAR - years) % 100, months)[text.codes]


def evenness(days: np.ndarray) -> float:
    """The share of an evenly spaced run of days or months that some distinct `days` fill."""
    dates = np.sort(days).astype(np.int64).view("M8[D]")
    months = dates.astype("M8[M]")
    is_monthly = len(np.unique(dates - months)) == 1 or (dates + 1 == months + 1).all()
    steps = np.diff(months if is_monthly else dates).view(np.int64)
    return float((len(steps) + 1) / (steps.sum() / np.gcd.reduce(steps) + 1)) if steps.any() else 1


def _numbers(text: Text) -> np.ndarray:
    return np.array([value if is_plain(value, ".") else "nan" for value in text.values], float)


def _distinct_numbers(cells: Cells) -> np.ndarray | None:
    """The numbers in a column, in order; None if it has none, or has words too."""
    if isinstance(cells, Text):
        numbers, is_used = _numbers(cells), cells.counts > 0
        others = np.flatnonzero(np.isnan(numbers) & is_used).tolist()
        if not all(is_placeholder(cells.values[code]) for code in others):
            return None
        cells = numbers[is_used]
    distinct = np.unique(cells[~np.isnan(cells)])
    return distinct if len(distinct) else None


def _fits(numbers: np.ndarray, notation: Notation) -> bool:
    """Whether each number that is not NaN is a likely date in this `notation`."""
    times = _from_numbers(numbers[~np.isnan(numbers)], notation)
    if notation in TICKS_A_SECOND:
        return bool(((UNIX_RANGE[0] <= times / 1e6) & (times / 1e6 < UNIX_RANGE[1])).all())
    return not np.isnan(times).any()


def _is_borne_out(name: str, numbers: np.ndarray, notation: Notation) -> bool:
    """Whether the `name` or the distinct `numbers` show that these are dates, and no codes."""
    period = period_in_name(name)
    if notation in PACKED and period:
        return notation.endswith(period)
    if is_moment_name(name):
        return True
    if is_reference_name(name) or len(numbers) < FEWEST_PERIODS:
        return False
    if notation in PACKED:  # They step evenly, and do so across the end of a year too.
        years, periods = np.divmod(numbers, PACKED[notation][0])
        steps = np.maximum(np.diff(years * PACKED[notation][1] + periods), 1)
        is_usual = steps == (step := steps.min())
        may_step = step == 1 or (step == 3 and notation == "year and month")
        return bool(may_step and is_usual.mean() > 0.75 and np.diff(years)[is_usual].any())
    times = _from_numbers(numbers, notation)
    if notation == "year, month and day":  # Other numbers would hardly skip days 32 to 99.
        return bool(np.ptp(times) > 31 * DAY)
    # They lie whole minutes apart, and not by a round number as yearly sums of money may.
    step = np.gcd.reduce(np.diff(times).astype(np.int64)) / 1e6
    return bool(len(numbers) >= FEW_VALUES and step % 60 == 0 and step % 1000)


def _from_numbers(numbers: np.ndarray, notation: Notation) -> np.ndarray:
    numbers = np.where(np.abs(numbers) < 1e19, numbers, np.nan)
    if notation in TICKS_A_SECOND:
        times = np.rint(numbers * (1e6 / TICKS_A_SECOND[notation]))
        # A number in a finer or a coarser unit must not pass for a time in 1970, or in 50000.
        return np.where((times > 1e13) & (times < 1e16), times, np.nan)
    numbers = np.where(numbers == np.floor(numbers), numbers, np.nan)
    if notation == "year":
        return _start_of_month(numbers, np.ones(len(numbers)), years=(1, 9999))
    if notation not in PACKED:
        return _from_digits(numbers)
    years, periods = np.divmod(numbers, PACKED[notation][0])
    if notation != "year and week":
        return _start_of_month(years, periods if notation == "year and month" else 3 * periods - 2)
    # As in ISO 8601, week 1 has 4 January. Other calendars have a week 0, or a 53rd in other years.
    fourth = _start_of_month(years, np.where(periods <= 53, 1, np.nan)) / DAY + 3
    return (fourth - (fourth + THURSDAY) % 7 + 7 * (periods - 1)) * DAY


def _from_digits(numbers: np.ndarray) -> np.ndarray:
    """The times in 20240131, to which two digits each may add the hour, minute and second."""
    for _ in range(3):
        numbers = np.where(numbers < 1e12, 100 * numbers, numbers)
    month, day, hour, minute, second = (numbers // 100**place % 100 for place in range(4, -1, -1))
    years = numbers // 100**5
    days = _start_of_month(years, month) + (day - 1) * DAY
    is_over = days >= _start_of_month(years + month // 12, month % 12 + 1)
    is_valid = (day > 0) & ~is_over & (hour <= 24) & (minute < 60) & (second < 60)
    return np.where(is_valid, days + (3600 * hour + 60 * minute + second) * 1e6, np.nan)


def _start_of_month(
    year: np.ndarray, month: np.ndarray, years: tuple[int, int] = YEARS
) -> np.ndarray:
    is_valid = (years[0] <= year) & (year <= years[1]) & (month >= 1) & (month <= 12)
    months = np.where(is_valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64).view("M8[M]")
    return np.where(is_valid, months.astype("M8[us]").view(np.int64), np.nan)


def _months_and_numbers(text: Text) -> np.ndarray:
    return np.array([month_and_number(value) or (np.nan, np.nan) for value in text.values]).T


def _are_months(text: Text) -> bool:
    """Whether values like Jan-12 are spaced more evenly as months of years than as days."""
    months, numbers = _months_and_numbers(text)
    is_read = ~np.isnan(months)
    if not all(is_placeholder(text.values[code]) for code in np.flatnonzero(~is_read).tolist()):
        return False
    as_months = times_in(Text(text.values, np.flatnonzero(is_read)), "month and short year")
    as_days = _from_digits(20_000_000 + 100 * months[is_read] + numbers[is_read])
    if np.isnan(as_days).any() or np.ptp(numbers[is_read]) == 0:
        return True
    return evenness(as_months / DAY) > evenness(as_days / DAY)

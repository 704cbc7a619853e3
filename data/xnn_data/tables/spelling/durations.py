"""Lengths of time as people and programs spell them, in seconds."""

import re

import numpy as np

from xnn_data.schema import DURATION, Column
from xnn_data.tables.cells import as_text, first_values
from xnn_data.tables.spelling.numbers import is_placeholder, parse_number, unit_key
from xnn_data.tables.table import FEW_VALUES, Field, Text

_SECONDS = {
    name: seconds
    for seconds, names in {
        604_800: "w wk wks week weeks",
        86_400: "d day days",
        3600: "h hr hrs hour hours",
        60: "m min mins minute minutes",
        1: "s sec secs second seconds",
        0.001: "ms",
    }.items()
    for name in names.split()
}
_PART = re.compile(rf"(\d+(?:[.,]\d{{1,2}}|\.\d+)?) ?({'|'.join(_SECONDS)})(?![a-z])\.?,? ?")
_DURATION = re.compile(
    rf"(?P<minus>-)?(?P<parts>(?:{_PART.pattern})*)"
    r"(?:(?P<plus>\+)?(?:(?P<hours>\d+):(?=[0-5]\d:))?(?P<minutes>\d+):"
    r"(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
)
_ISO = re.compile(r"(-?)p(\d+[wd])?(?:t(\d[\d.hms]+))?")


def parse_duration(cell: str) -> float | None:
    """The seconds in `2:09:37`, `45:10`, `5h 20m`, `2 days 02:35:24` or `PT5H20M`, or None."""
    text = cell.strip().casefold()
    if iso := _ISO.fullmatch(text):
        text = iso.expand(r"\1\2\3")
    match = _DURATION.fullmatch(text)
    if match is None or not (match["parts"] or match["minutes"]):
        return None
    parts = sum(_number(count) * _SECONDS[name] for count, name in _PART.findall(match["parts"]))
    clock = 0.0
    if match["minutes"]:
        clock = 60 * int(match["minutes"]) + _number(match["seconds"])
        # After a number of days, 2:30 is hours and minutes.
        clock = 3600 * int(match["hours"]) + clock if match["hours"] else clock
        clock *= 60 if match["parts"] and not match["hours"] else 1
    if not match["minus"]:
        return parts + clock
    # Python and pandas write minus one hour as "-1 day, 23:00:00".
    return clock - parts if match["parts"] else -clock


def read_durations(field: Field) -> np.ndarray:
    """A column that must hold durations, with NaN for a missing value."""
    cells = field.cells
    if isinstance(cells, np.ndarray) and field.declared.unit == DURATION:
        return cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "m":
        return cells / np.timedelta64(1, "s")
    text = as_text(cells)
    seconds, is_word = _parse_values(text, field.declared.unit)
    if is_word.any():
        raise field.bad_value(text, is_word, "is not a duration; write it as 1:30:00 or 1h 30m")
    return seconds[text.codes]


def infer_durations(field: Field, column: Column) -> np.ndarray | None:
    """The column in seconds if most of its cells are durations, which is recorded in `column`.

    A few values that repeat are categories, and numbers that all have one unit keep it.
    """
    if isinstance(field.cells, np.ndarray) and field.cells.dtype.kind != "m":
        return None
    first = [value for value in first_values(field) if not is_placeholder(value)]
    if 2 * sum(parse_duration(value) is not None for value in first) <= len(first):
        return None
    text = as_text(field.cells)
    seconds, is_word = _parse_values(text)
    is_duration = ~np.isnan(seconds)
    count, words = text.counts[is_duration].sum(), text.counts[is_word].sum()
    if is_duration.sum() <= min(FEW_VALUES, count / 2) or words > min(
        count - 1, max(2, count / 10)
    ):
        return None
    numbers = (
        parse_number(text.values[code], ".") for code in np.flatnonzero(seconds > 0).tolist()
    )
    if len(units := {each and unit_key(each[1]) for each in numbers}) == 1 and None not in units:
        return None
    if words:
        raise field.odd_value(text, is_word, "is not a duration")
    column["unit"] = DURATION
    return seconds[text.codes]


def _parse_values(text: Text, unit: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The seconds of each distinct value, and which values are neither durations nor missing."""
    values = [value and value + unit for value in text.values]
    seconds = np.array([0 if value == "0" else parse_duration(value) for value in values], float)
    return seconds, np.isnan(seconds) & [not is_placeholder(value) for value in values]


def _number(digits: str) -> float:
    return float(digits.replace(",", "."))

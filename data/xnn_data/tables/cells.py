"""Typed columns from NumPy arrays and Python objects, and any column as text."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from xnn_data.labels import tidy
from xnn_data.schema import DURATION
from xnn_data.tables.table import Cells, Declared, Field, Text, TypedColumn

# From here on float64 merges whole numbers, so longer ones are kept as text.
EXACT_LIMIT = 2**53
SAMPLE_VALUES = 30
NOT_A_TIME = np.iinfo(np.int64).min
_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
BOOLEANS = ("False", "True")
_EMPTY_SPELLINGS = ("nan", "NaN", "NaT", "<NA>")
_NUMBER_TYPES = (float, int, np.floating, np.integer, Decimal)


def column_from_array(array: np.ndarray) -> TypedColumn:
    kind = array.dtype.kind
    if kind == "b":
        return TypedColumn(Text(BOOLEANS, array.astype(np.int32)))
    if kind == "M":
        return TypedColumn(array.astype("datetime64[us]", copy=False))
    if kind == "m":
        return TypedColumn(array / np.timedelta64(1, "s"), Declared(unit=DURATION))
    if kind == "f" or (kind in "iu" and -EXACT_LIMIT < array.min() <= array.max() < EXACT_LIMIT):
        return TypedColumn(array.astype(np.float64, copy=False))
    return column_from_objects(array.tolist())


def column_from_objects(objects: Sequence[Any]) -> TypedColumn:
    """The cells of some `objects`, declared as durations or with time zones if they are such."""
    first = next((value for value in objects if not is_empty(value)), None)
    if isinstance(first, timedelta | time):
        lengths = [None if is_empty(value) else value for value in objects]
        is_duration = any(isinstance(value, timedelta) for value in lengths)
        if is_duration and all(isinstance(value, timedelta | time | None) for value in lengths):
            return TypedColumn(np.array(list(map(_seconds, lengths))), Declared(unit=DURATION))
    cells = cells_from_objects(objects)
    if isinstance(first, datetime) and first.tzinfo and isinstance(cells, np.ndarray):
        zones = [value.utcoffset() if isinstance(value, datetime) else None for value in objects]
        return TypedColumn(cells, Declared(offsets=np.array(list(map(_seconds, zones))) / 60))
    return TypedColumn(cells)


def _seconds(length: timedelta | time | None) -> float:
    """A duration in seconds. A spreadsheet may give one below a day as a time of day."""
    if isinstance(length, time):
        length = datetime.combine(_EPOCH, length) - _EPOCH
    return np.nan if length is None else length.total_seconds()


def cells_from_objects(objects: Sequence[Any]) -> Cells:
    """Numbers or times if all the `objects` are, else the text that a CSV would hold."""
    types = set(map(type, objects))
    if all(issubclass(t, _NUMBER_TYPES) and t is not bool for t in types - {type(None)}):
        with suppress(OverflowError):
            numbers = np.array(objects, np.float64)
            if int not in types or not (np.abs(numbers) >= EXACT_LIMIT).any():
                return numbers
    if datetime in types and types <= {datetime, date, type(None)}:
        return _times(objects)
    # True and 1 are one key of a dictionary, and a list is none, so mixtures are spelled first.
    if len(types - {type(None)}) > 1 or any(t.__hash__ is None for t in types):
        objects = list(map(spell, objects))
    positions = {value: position for position, value in enumerate(dict.fromkeys(objects))}
    codes = np.fromiter(map(positions.__getitem__, objects), np.int32, len(objects))
    return Text(list(map(spell, positions)), codes)


def _times(objects: Sequence[date | None]) -> np.ndarray:
    """The `objects` as datetime64[us], many times more quickly than NumPy converts them."""

    def microseconds(value: date | None) -> int:
        if value is None:
            return NOT_A_TIME
        if not isinstance(value, datetime):
            return (value - _EPOCH.date()) // _TICK
        return (value - (_EPOCH if value.utcoffset() is None else _UTC_EPOCH)) // _TICK

    ticks = [
        (value - _EPOCH) // _TICK
        if type(value) is datetime and value.tzinfo is None
        else microseconds(value)
        for value in objects
    ]
    return np.array(ticks, np.int64).view("datetime64[us]")


def is_empty(value: Any) -> bool:
    """Whether `value` is None, NaN, NaT or pandas's NA."""
    return value is None or (not isinstance(value, str) and str(value) in _EMPTY_SPELLINGS)


def are_whole(numbers: np.ndarray) -> bool:
    """Whether all the `numbers` are whole, or NaN."""
    return not (numbers > np.floor(numbers)).any() and not np.isinf(numbers).any()


def spell(value: Any) -> str:
    """One cell as text. A whole number has no decimal point."""
    if isinstance(value, str):
        return str(value)
    if is_empty(value):
        return ""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value) if abs(float(value)) < EXACT_LIMIT else value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_text(cells: Cells) -> Text:
    """Any column as its distinct, tidy values."""
    if isinstance(cells, Text):
        return cells.tidied
    distinct, codes = _factorize(cells)
    if cells.dtype.kind == "m":
        return Text(
            [spell(t and t.time()) for t in (np.datetime64(0, "us") + distinct).tolist()], codes
        )
    return Text([spell(value).removesuffix(" 00:00:00") for value in distinct.tolist()], codes)


def first_values(field: Field) -> list[str]:
    """A few of a column's distinct values, without reading the others."""
    cells = field.cells
    if isinstance(cells, Text):
        codes = np.flatnonzero(cells.counts)[:SAMPLE_VALUES].tolist()
        return [tidy(cells.values[code]) for code in codes]
    first = cells[~np.isnan(cells)][:SAMPLE_VALUES]
    return list(as_text(first).values) if len(first) else []


def _factorize(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and each row's position among them."""
    if cells.dtype.kind == "f" and 0 <= cells.min() <= cells.max() < len(cells):
        whole = cells.astype(np.intp)
        if (whole == cells).all():  # Counting is many times quicker than sorting.
            occurs = np.bincount(whole) > 0
            return np.flatnonzero(occurs), (np.cumsum(occurs, dtype=np.int32) - 1)[whole]
    distinct, codes = np.unique(cells, return_inverse=True)
    return distinct, codes.astype(np.int32)

"""Numeric columns: plain numbers, numbers with a unit, and durations."""

import re
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xnn_data.limits import first_too_large
from xnn_data.schema import DURATION, Column, InputColumn
from xnn_data.tables.cells import EXACT_LIMIT, as_text, first_values
from xnn_data.tables.columns.base import ColumnReader, Inferred, LookUp, are_few, new_input
from xnn_data.tables.columns.units import (
    are_multiples,
    check_unit,
    refuse_bare_strays,
    refuse_multipliers,
    refuse_other_scale,
    unit_test,
    usual_unit,
)
from xnn_data.tables.spelling.durations import may_be_months, parse_duration
from xnn_data.tables.spelling.numbers import (
    BOOLEAN_VALUES,
    BOUNDS,
    decimal_mark,
    has_two_values,
    in_full,
    is_ambiguous,
    is_missing,
    is_placeholder,
    is_scale,
    marked_spellings,
    parse_number,
    unit_key,
)
from xnn_data.tables.table import FEW_VALUES, Declared, Field, Text

# From this many distinct values on, reading them in bulk repays importing Arrow's functions.
BULK_VALUES = 5000
_PLAIN_CHARACTERS = re.compile(r"[-\d.]*")
_NUMBER_TYPES = {float, int, np.float64, np.float32, np.int64, np.int32}


class NumericColumn(ColumnReader):
    """Reads each cell as a float64, which is NaN for a missing value. Durations are in seconds."""

    @staticmethod
    def infer(field: Field) -> Inferred | None:
        """The column as numbers, with their spelling, or None if it is text.

        A few words among numbers are a mistake in the file, not a reason to call the numbers text.
        """
        table = field.table
        if isinstance(field.cells, np.ndarray):
            if field.cells.dtype.kind != "f":
                return None
            is_plain = table.separator == "," and table.decimal == "."
            decimal = field.declared.decimal or (None if is_plain else table.decimal)
            return _inferred(field, field.cells, field.declared.unit, decimal)
        text = field.cells.tidied
        values = _parse(field, text, _unknown(field), None)
        numbers, is_word, is_marginal, decimal, unit, has_multiples = values
        is_number = ~np.isnan(numbers) & ~is_marginal
        is_varied, count = is_number.sum() > FEW_VALUES, text.counts[is_number].sum()
        if not is_varied and not are_few(text.counts[is_marginal].sum(), count, count):
            is_word = is_word | is_marginal
        if is_word.any():
            words = text.counts[is_word].sum()
            # Among measurements, up to three different words are marks such as "unknown".
            are_marks = is_varied and is_word.sum() <= 3 and words < count
            if are_marks or are_few(words, count, count if is_varied else 0):
                raise field.odd_value(text, is_word, "is not a number")
            return None
        is_plain = table.separator == "," and not any("," in value for value in text.values)
        found = _inferred(field, numbers[text.codes], unit, None if is_plain else decimal)
        if has_multiples:
            found.column["multiples"] = True
        else:
            refuse_bare_strays(field, text, numbers, unit)
        return found

    @staticmethod
    def infer_durations(field: Field) -> Inferred | None:
        """The column in seconds, or None unless most of its cells are durations.

        A few values that repeat are categories, and numbers that all have one unit keep it.
        """
        if isinstance(field.cells, np.ndarray) and field.cells.dtype.kind != "m":
            return None
        first = [value for value in first_values(field) if not is_placeholder(value)]
        if 2 * sum(parse_duration(value) is not None for value in first) <= len(first):
            return None
        text = as_text(field.cells)
        seconds, is_word = _parse_durations(text)
        is_duration = ~np.isnan(seconds)
        count, words = text.counts[is_duration].sum(), text.counts[is_word].sum()
        if is_duration.sum() <= min(FEW_VALUES, count / 2) or not are_few(words, count, count):
            return None
        positive = np.flatnonzero(seconds > 0).tolist()
        numbers = (parse_number(text.values[code], ".") for code in positive)
        units = {number and unit_key(number[1]) for number in numbers}
        if len(units) == 1 and None not in units:
            return None
        if words:
            raise field.odd_value(text, is_word, "is not a duration")
        if any(doubtful := may_be_months(text.values)):
            cause = "may be in minutes or in months; write it with min, or in days"
            raise field.bad_value(text, doubtful, f"{cause}, or take the column as --categorical")
        return _inferred(field, seconds[text.codes], DURATION)

    @classmethod
    def forced(cls, field: Field) -> Inferred:
        """The column as numbers whatever it looks like, or an error that names a cell."""
        field = in_bulk(field)
        found = cls.infer_durations(field) or cls.infer(field)
        return found or Inferred(new_input(field, "amount"), read_numbers(field))

    def matrix_columns(self) -> list[InputColumn]:
        return [InputColumn(self.name, self.name, "amount")]

    def describe(self) -> str:
        if (unit := _unit_name(self.column)) == DURATION:
            return "duration, in seconds"
        return f"numeric, in {unit}" if unit else "numeric"

    def read(self, field: Field, notes: list[str]) -> np.ndarray:
        return read_numbers(field, self.column)

    def checked(self, field: Field, values: np.ndarray) -> np.ndarray:
        if (row := first_too_large(values)) is not None:
            raise field.error(np.arange(len(values)) == row, "the number is infinite or too large")
        return values

    def read_one(self, value: Any, row: np.ndarray, first: int) -> None:
        is_exact = type(value) in _NUMBER_TYPES and abs(value) < EXACT_LIMIT
        if not is_exact or self._needs_unit:
            raise ValueError(value)
        row[first] = value

    @cached_property
    def _needs_unit(self) -> bool:
        """Whether a bare number is in doubt, as 45 is among durations or percentages."""
        unit = self.column.get("unit", "")
        return unit == DURATION or is_scale(unit)

    def describe_export(self) -> str:
        unit = "seconds" if self.column.get("unit") == DURATION else self.column.get("unit")
        return f"number, in {unit}" if unit else "number"

    def export(self, xp: Any, cells: Any, look_up: LookUp) -> Any:
        return cells[:, None]


def _inferred(field: Field, numbers: np.ndarray, unit: str, decimal: str | None = None) -> Inferred:
    column = Column(name=field.name, role="input", kind="amount", unit=unit)
    if decimal:
        column["decimal"] = decimal
    return Inferred(column, numbers)


def _unknown(field: Field) -> Column:
    """A column of whose spelling nothing is known."""
    return Column(name=field.name, role="input")


def _unit_name(column: Column) -> str:
    return column.get("unit") or " or ".join(column.get("units", ()))


def saved_decimal(column: Column, separator: str) -> str | None:
    """The decimal mark by which a saved column is read in a file with this `separator`."""
    return column.get("decimal", "." if separator == "," else None)


def read_numbers(field: Field, column: Column | None = None) -> np.ndarray:
    """Cells that must be numbers, as a saved `column` spells them or else in any spelling."""
    column = column or _unknown(field)
    if column.get("unit") == DURATION:
        return _read_durations(field)
    decimal = saved_decimal(column, field.table.separator)
    field = field if column.get("multiples") else in_bulk(field, decimal)
    if isinstance(field.cells, np.ndarray) and field.cells.dtype.kind == "f":
        check_unit(field, field.cells, column)
        return field.cells
    text = as_text(field.cells)
    numbers, is_word, *_ = _parse(field, text, column, _follow_decimal(field, text, decimal))
    for code in np.flatnonzero(is_word).tolist():
        numbers[code] = BOOLEAN_VALUES.get(text.values[code].casefold(), np.nan)
    if (faulty := is_word & np.isnan(numbers)).any():
        wanted = f"a number in {unit}" if (unit := _unit_name(column)) else "a number"
        raise field.unread_value(text, faulty, f"is not {wanted}; correct or empty the cell")
    return numbers[text.codes]


def _read_durations(field: Field) -> np.ndarray:
    cells = field.cells
    if isinstance(cells, np.ndarray) and field.declared.unit == DURATION:
        return cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "m":
        return cells / np.timedelta64(1, "s")
    text = as_text(cells)
    seconds, is_word = _parse_durations(text, field.declared.unit)
    if is_word.any():
        raise field.unread_value(text, is_word, "is not a duration; write it as 1:30:00 or 1h 30m")
    return seconds[text.codes]


def _parse_durations(text: Text, unit: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The seconds of each distinct value, and which values are neither durations nor missing."""
    values = [value and value + unit for value in text.values]
    seconds = np.array([0 if value == "0" else parse_duration(value) for value in values], float)
    return seconds, np.isnan(seconds) & [not is_placeholder(value) for value in values]


def in_bulk(field: Field, decimal: str | None = None) -> Field:
    """`field` with numbers for cells, if it has many that are all spelled alike."""
    cells = field.cells
    if not isinstance(cells, Text) or len(cells.values) < BULK_VALUES:
        return field
    strings = getattr(cells.values, "array", None)
    if strings is None or not all(
        is_missing(value) or parse_number(value, ".") or parse_number(value, ",")
        for value in first_values(field)
    ):
        return field
    from xnn_data.tables.columns.bulk_numbers import read_in_bulk

    table = field.table
    found = read_in_bulk(
        [strings], decimal or table.decimal, table.separator, cells.counts[:-1] > 0
    )
    if found is None:
        return field
    declared = Declared(unit=found.unit, decimal=found.decimal)
    return field._replace(cells=np.append(found.numbers, np.nan)[cells.codes], declared=declared)


def _follow_decimal(field: Field, text: Text, saved: str | None) -> str | None:
    """The decimal mark to read by: the `saved` one, unless some cells need the other.

    The other is taken only if it fits every cell and no cell is ambiguous, so that no cell's value
    depends on the other rows.
    """
    if saved is None:
        return None
    other = "." if saved == "," else ","
    marked = marked_spellings(text.values)
    breaks = [not parse_number(cell, saved) and parse_number(cell, other) for cell in marked]
    if not any(breaks):
        return saved
    if all(parse_number(cell, other) and not has_two_values(cell) for cell in marked):
        return other
    faulty = [not parse_number(cell, saved) and parse_number(cell, other) for cell in text.values]
    name = "comma" if saved == "," else "point"
    cause = f"has no decimal {name}, by which this column is read; write all its numbers with one"
    raise field.bad_value(text, list(map(bool, faulty)), cause)


class _Values(NamedTuple):
    """The number of each distinct value, NaN if it is missing or a word, and their spelling.

    `is_marginal` marks bounds such as `>100` and placeholders such as `***`, which count as
    numeric only in a column that plainly is.
    """

    numbers: np.ndarray
    is_word: np.ndarray
    is_marginal: np.ndarray
    decimal: str | None
    unit: str
    has_multiples: bool = False


def _parse(field: Field, text: Text, column: Column, decimal: str | None) -> _Values:
    """The values under the given `decimal` mark, or else under the one that the table proves."""
    table, values = field.table, text.values
    usual = decimal or table.decimal
    has_point = usual == "." or (usual is None and table.separator != ";")
    if not is_scale(column.get("unit", "")) and (plain := _plain(text, has_point)) is not None:
        none = np.zeros(len(values), bool)
        return _Values(plain, none, none, usual, "")
    decimal = decimal or decimal_mark(values) or usual
    if decimal is None and any(doubtful := [is_ambiguous(v, table.separator) for v in values]):
        cause = (
            "may have a thousands mark or a decimal mark; "
            "save the file with commas between the cells and decimal points"
        )
        raise field.bad_value(text, doubtful, cause)
    parsed = [parse_number(value, decimal or ".") for value in values]
    has_multiples = column.get("multiples") or ("kind" not in column and are_multiples(parsed))
    parsed = [each and in_full(*each) for each in parsed] if has_multiples else parsed
    units: Counter[str] = Counter()
    for each, count in zip(parsed, text.counts.tolist(), strict=True):
        if each:
            units[each[1]] += count
    if not has_multiples and ("kind" in column or "units" in column):
        refuse_multipliers(field, text, column, list(units))
    unit = column.get("unit") or usual_unit(units)
    fits = dict(zip(units, map(unit_test(column, unit), units), strict=True))
    if not all(fits.values()):
        refuse_other_scale(field, text, parsed, unit, column)
    numbers = np.array([p[0] if p and (fits[p[1]] or p == (0, "")) else np.nan for p in parsed])
    is_word, is_marginal = np.zeros((2, len(values)), bool)
    for code, (value, is_number) in enumerate(zip(values, ~np.isnan(numbers), strict=True)):
        if is_number:
            is_marginal[code] = value.startswith(BOUNDS)
        elif not is_missing(value):
            (is_marginal if is_placeholder(value) else is_word)[code] = True
    return _Values(numbers, is_word, is_marginal, decimal, unit, has_multiples)


def _plain(text: Text, has_point: bool) -> np.ndarray | None:
    """The values at once, if they are all written as programs write them."""
    joined = "".join(text.values)
    if not _PLAIN_CHARACTERS.fullmatch(joined) or ("." in joined and not has_point):
        return None
    try:
        return np.array([value or "nan" for value in text.values], np.float64)
    except ValueError:
        return None

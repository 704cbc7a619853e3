"""Reading a column as numbers."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from xnn_data.limits import first_too_large
from xnn_data.schema import DURATION, Column
from xnn_data.tables.cells import as_text, first_values
from xnn_data.tables.columns.units import (
    check_unit,
    refuse_multipliers,
    refuse_other_scale,
    unit_test,
    usual_unit,
)
from xnn_data.tables.spelling.durations import infer_durations, read_durations
from xnn_data.tables.spelling.numbers import (
    BOOLEAN_VALUES,
    BOUNDS,
    decimal_mark,
    has_two_values,
    is_ambiguous,
    is_missing,
    is_placeholder,
    is_scale,
    marked_spellings,
    parse_number,
)
from xnn_data.tables.table import FEW_VALUES, Declared, Field, Text

# From this many distinct values on, reading them in bulk repays importing Arrow's functions.
BULK_VALUES = 5000
_PLAIN_CHARACTERS = re.compile(r"[-\d.]*")


class Amounts(NamedTuple):
    """The number of each distinct value, NaN if it is missing or a word, and their spelling.

    `is_marginal` marks bounds such as `>100` and placeholders such as `***`, which count as
    numeric only in a column that plainly is.
    """

    numbers: np.ndarray
    is_word: np.ndarray
    is_marginal: np.ndarray
    decimal: str | None
    unit: str


def saved_decimal(column: Column, separator: str) -> str | None:
    """The decimal mark by which a saved column is read in a file with this `separator`."""
    return column.get("decimal", "." if separator == "," else None)


def read_amounts(field: Field, column: Column) -> np.ndarray:
    """A column that must hold numbers as `column` spells them, with NaN for a missing value."""
    if column.get("unit") == DURATION:
        return read_durations(field)
    decimal = saved_decimal(column, field.table.separator)
    field = in_bulk(field, decimal)
    if isinstance(field.cells, np.ndarray) and field.cells.dtype.kind == "f":
        check_unit(field, field.cells, column)
        return field.cells
    text = as_text(field.cells)
    amounts = _parse(field, text, column, _follow_decimal(field, text, decimal))
    for code in np.flatnonzero(amounts.is_word).tolist():
        amounts.numbers[code] = BOOLEAN_VALUES.get(text.values[code].casefold(), np.nan)
    if (is_word := amounts.is_word & np.isnan(amounts.numbers)).any():
        unit = column.get("unit") or " or ".join(column.get("units", ()))
        cause = f"is not a number{f' in {unit}' * bool(unit)}; correct or empty the cell"
        raise field.bad_value(text, is_word, cause)
    return amounts.numbers[text.codes]


def infer_amounts(field: Field, column: Column) -> np.ndarray | None:
    """The column as numbers, or None if it is text. Their spelling is recorded in `column`.

    A few words among numbers are a mistake in the file, not a reason to call the numbers text.
    """
    table = field.table
    if isinstance(field.cells, np.ndarray):
        if field.cells.dtype.kind != "f":
            return None
        is_plain = table.separator == "," and table.decimal == "."
        _record(
            column,
            field.declared.decimal or (None if is_plain else table.decimal),
            field.declared.unit,
        )
        return field.cells
    text = field.cells.tidied
    numbers, is_word, is_marginal, decimal, unit = _parse(field, text, column, None)
    is_number = ~np.isnan(numbers) & ~is_marginal
    is_varied, others = is_number.sum() > FEW_VALUES, text.counts[is_number].sum()
    if not is_varied and text.counts[is_marginal].sum() > min(others - 1, max(2, others / 10)):
        is_word = is_word | is_marginal
    if is_word.any():
        words = text.counts[is_word].sum()
        is_measure = is_varied and (10 * words <= others or is_word.sum() <= 3)
        if words < others and (words <= 2 or is_measure):
            raise field.odd_value(text, is_word, "is not a number")
        return None
    is_plain = table.separator == "," and not any("," in value for value in text.values)
    _record(column, None if is_plain else decimal, unit)
    return numbers[text.codes]


def as_numbers(field: Field, column: Column) -> np.ndarray:
    """A column of a training table that must hold numbers, whose spelling is then recorded."""
    field = in_bulk(field)
    numbers = infer_durations(field, column)
    numbers = infer_amounts(field, column) if numbers is None else numbers
    return read_amounts(field, column) if numbers is None else numbers


def _record(column: Column, decimal: str | None, unit: str) -> None:
    if decimal:
        column["decimal"] = decimal
    column["unit"] = unit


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


def check_finite(field: Field, numbers: np.ndarray) -> np.ndarray:
    if (row := first_too_large(numbers)) is not None:
        raise field.error(np.arange(len(numbers)) == row, "the number is infinite or too large")
    return numbers


def _follow_decimal(field: Field, text: Text, saved: str | None) -> str | None:
    """The `saved` decimal mark, or the other if every cell has only one value, and has it so.

    Either way no cell's value depends on the other rows.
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


def _parse(field: Field, text: Text, column: Column, decimal: str | None) -> Amounts:
    """The values under the given `decimal` mark, or else under the one that the table proves."""
    table, values = field.table, text.values
    usual = decimal or table.decimal
    has_point = usual == "." or (usual is None and table.separator != ";")
    if not is_scale(column.get("unit", "")) and (plain := _plain(text, has_point)) is not None:
        none = np.zeros(len(values), bool)
        return Amounts(plain, none, none, usual, "")
    decimal = decimal or decimal_mark(values) or usual
    if decimal is None and any(doubtful := [is_ambiguous(v, table.separator) for v in values]):
        cause = (
            "may have a thousands mark or a decimal mark; "
            "save the file with commas between the cells and decimal points"
        )
        raise field.bad_value(text, doubtful, cause)
    parsed = [parse_number(value, decimal or ".") for value in values]
    units: Counter[str] = Counter()
    for each, count in zip(parsed, text.counts.tolist(), strict=True):
        if each:
            units[each[1]] += count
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
    return Amounts(numbers, is_word, is_marginal, decimal, unit)


def _plain(text: Text, has_point: bool) -> np.ndarray | None:
    """The values at once, if they are all written as programs write them."""
    joined = "".join(text.values)
    if not _PLAIN_CHARACTERS.fullmatch(joined) or ("." in joined and not has_point):
        return None
    try:
        return np.array([value or "nan" for value in text.values], np.float64)
    except ValueError:
        return None

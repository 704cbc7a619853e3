"""Reading a column as numbers."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from xnn_data.limits import first_too_large
from xnn_data.schema import Column
from xnn_data.tables.cells import as_text
from xnn_data.tables.spelling import (
    BOOLEAN_VALUES,
    CURRENCIES,
    decimal_mark,
    has_multiplier,
    is_ambiguous,
    is_missing,
    parse_number,
)
from xnn_data.tables.table import Field, Text

# Up to this many different values can be the levels of a scale, such as 0, 1, 2 and 3+.
FEW_VALUES = 12
_PLAIN_CHARACTERS = re.compile(r"[-\d.]*")


class Amounts(NamedTuple):
    """The number of each distinct value, NaN if it is empty or a word, and their spelling."""

    numbers: np.ndarray
    is_word: np.ndarray
    decimal: str | None
    units: list[str]


def read_amounts(field: Field, column: Column) -> np.ndarray:
    """A column that must hold numbers, as float64 with NaN for an empty cell."""
    if isinstance(field.cells, np.ndarray) and field.cells.dtype.kind == "f":
        return field.cells
    text = as_text(field.cells)
    amounts = _parse(field, text, column)
    for code in np.flatnonzero(amounts.is_word).tolist():
        amounts.numbers[code] = BOOLEAN_VALUES.get(text.values[code].casefold(), np.nan)
    if (is_word := amounts.is_word & np.isnan(amounts.numbers)).any():
        raise _not_a_number(field, text, is_word)
    return amounts.numbers[text.codes]


def infer_amounts(field: Field, column: Column) -> np.ndarray | None:
    """The column as numbers, or None if it is text. Their spelling is recorded in `column`.

    A few words among numbers are a mistake in the file, not a reason to call the numbers text.
    """
    if isinstance(field.cells, np.ndarray):
        if field.cells.dtype.kind != "f":
            return None
        if field.table.decimal and field.table.separator != ",":
            column["decimal"] = field.table.decimal
        return field.cells
    text = field.cells.tidied
    numbers, is_word, decimal, units = _parse(field, text, column)
    if is_word.any():
        is_number = ~np.isnan(numbers)
        words, others = text.counts[is_word].sum(), text.counts[is_number].sum()
        is_measure = is_number.sum() > FEW_VALUES and (10 * words <= others or is_word.sum() <= 3)
        if words < others and (words <= 2 or is_measure):
            raise _not_a_number(field, text, is_word)
        return None
    if decimal and (field.table.separator != "," or any("," in value for value in text.values)):
        column["decimal"] = decimal
    if units:
        column["units"] = units
    return numbers[text.codes]


def check_finite(field: Field, numbers: np.ndarray) -> np.ndarray:
    if (row := first_too_large(numbers)) is not None:
        raise field.error(np.arange(len(numbers)) == row, "the number is infinite or too large")
    return numbers


def _not_a_number(field: Field, text: Text, is_word: np.ndarray) -> Exception:
    return field.bad_value(text, is_word, "is not a number; correct or empty the cell")


def _parse(field: Field, text: Text, column: Column) -> Amounts:
    table, values = field.table, text.values
    decimal = table.decimal or column.get("decimal")
    has_point = decimal == "." or (decimal is None and table.separator != ";")
    if (plain := _parse_plain(text, has_point)) is not None:
        return Amounts(plain, np.zeros(len(values), bool), decimal, [])
    decimal = decimal_mark(values) or decimal
    if decimal is None and any(doubtful := [is_ambiguous(v, table.separator) for v in values]):
        cause = (
            "may have a thousands mark or a decimal mark; "
            "save the file with commas between the cells and decimal points"
        )
        raise field.bad_value(text, doubtful, cause)
    parsed = [parse_number(value, decimal or ".") for value in values]
    units = Counter(each[1] for each in parsed if each)
    _refuse_multipliers(field, text, column, list(units))
    # A bare 12 may stand among amounts in kg or $, but 12 g among them is something else.
    currencies = [unit for unit in units if unit and unit in CURRENCIES]
    usual = column.get("units", [*currencies[:1], *(unit for unit, _ in units.most_common(1))])
    allowed = {"", *usual}
    numbers = np.array([each[0] if each and each[1] in allowed else np.nan for each in parsed])
    is_word = np.isnan(numbers) & [not is_missing(value) for value in values]
    return Amounts(numbers, is_word, decimal, sorted(allowed - {""}))


def _parse_plain(text: Text, has_point: bool) -> np.ndarray | None:
    """The values at once, if they are all written as programs write them."""
    joined = "".join(text.values)
    if not _PLAIN_CHARACTERS.fullmatch(joined) or ("." in joined and not has_point):
        return None
    try:
        return np.array([value or "nan" for value in text.values], np.float64)
    except ValueError:
        return None


def _refuse_multipliers(field: Field, text: Text, column: Column, units: list[str]) -> None:
    """Among 950 and 1.2k, the k is no unit that could be dropped."""
    # A column saved without a unit had plain numbers, unless its schema predates kinds.
    expected = column.get("units", [""] if "kind" in column else [])
    if len({*units, *expected}) < 2:
        return
    scaled = [has_multiplier(value) for value in text.values]
    others = [value for value, is_scaled in zip(text.values, scaled, strict=True) if not is_scaled]
    if any(scaled) and not any(v[-1].isalpha() for v in others if not is_missing(v)):
        cause = (
            "is short for thousands or millions, unlike other cells; "
            "write the number in full, or take the column as --categorical"
        )
        raise field.bad_value(text, scaled, cause)

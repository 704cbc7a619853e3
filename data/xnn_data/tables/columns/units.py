"""Which unit a numeric column has, and which cells cannot be read in it."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from xnn_data.schema import DURATION, Column
from xnn_data.tables.spelling.numbers import (
    has_multiplier,
    is_currency,
    is_missing,
    is_placeholder,
    is_scale,
    unit_key,
)
from xnn_data.tables.table import Field, Text

# The number and unit of each distinct value, or None for a value that is no number.
Numbers = list[tuple[float, str] | None]


def usual_unit(units: Counter[str]) -> str:
    """The unit of the most cells. A currency counts even if most cells go without it."""
    totals: Counter[str] = Counter()
    for unit, count in units.items():
        totals[unit_key(unit)] += count
    ranked = sorted(units, key=lambda unit: (-totals[unit_key(unit)], -units[unit]))
    return next((unit for unit in ranked if unit == ranked[0] != "" or is_currency(unit)), "")


def unit_test(column: Column, usual: str) -> Callable[[str], bool]:
    """A function that says whether a cell may have some unit, where most have the `usual` one.

    A bare 12 may stand among numbers in kg or $, but not among 15% or 5k, and 12 g among none of
    these. A saved column that records no one `unit` is more lenient: it always takes bare numbers.
    """
    if "unit" not in column and ("kind" in column or "units" in column):
        allowed = {unit_key(unit.casefold()) for unit in ("", *column.get("units", [usual]))}
        return lambda unit: unit_key(unit.casefold()) in allowed
    if column.get("unit") == "" and is_scale(usual):
        return lambda unit: not unit
    return lambda unit: unit_key(unit) == unit_key(usual) if unit else not is_scale(usual)


def _other_scale(unit: str, usual: str) -> str:
    if not unit:
        return f"has no {usual}, which this column's numbers have; write it with {usual}"
    expected = f"are in {usual}" if usual else "have no unit"
    return f"is in {unit}, but this column's numbers {expected}; convert it"


def check_unit(field: Field, numbers: np.ndarray, column: Column) -> None:
    """Refuse cells that the file's reader has parsed already, if they had another unit."""
    unit, saved = field.declared.unit, column.get("unit", "")
    if unit in (saved, DURATION) or (saved == "%" and field.table.has_fractions_for_percent):
        return
    if not unit_test(column, saved or unit)(unit) and (faulty := np.abs(numbers) > 0).any():
        shown = numbers[faulty.argmax()] * (100 if unit == "%" else 1)
        raise field.error(faulty, f"'{shown:.15g}{unit}' {_other_scale(unit, saved)}")


def refuse_other_scale(
    field: Field, text: Text, parsed: Numbers, usual: str, column: Column
) -> None:
    """Refuse a number on another scale, such as 15 among 15% or MW among mW, however common."""
    pairs = zip(parsed, text.values, strict=True)
    if "unit" not in column and not all(each or is_placeholder(value) for each, value in pairs):
        return  # The column may be text.
    fits = unit_test(column, usual)
    for code, (number, unit) in ((code, each) for code, each in enumerate(parsed) if each):
        if number and unit.casefold() in ("", usual.casefold()) and not fits(unit):
            cause = _other_scale(unit, column.get("unit", usual))
            raise field.bad_value(text, np.arange(len(parsed)) == code, cause)


def refuse_multipliers(field: Field, text: Text, column: Column, units: list[str]) -> None:
    """Refuse 1.2k among numbers such as 950, since that k is no unit that could be dropped."""
    # A column that is known to be numeric, and records no unit, had plain numbers.
    expected = column.get("units", [column.get("unit", "")] if "kind" in column else [])
    if len({unit.casefold() for unit in (*units, *expected)}) < 2:
        return
    scaled = [has_multiplier(value) for value in text.values]
    others = [value for value, is_scaled in zip(text.values, scaled, strict=True) if not is_scaled]
    if any(scaled) and not any(v[-1].isalpha() for v in others if not is_missing(v)):
        cause = (
            "is short for thousands or millions, unlike other cells; "
            "write the number in full, or take the column as --categorical"
        )
        raise field.bad_value(text, scaled, cause)

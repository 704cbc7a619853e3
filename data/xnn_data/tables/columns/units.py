"""Which unit a numeric column has, and which cells cannot be read in it."""

import re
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
    split_multiplier,
    unit_key,
)
from xnn_data.tables.table import Field, Text

# The number and unit of each distinct value, or None for a value that is no number.
Numbers = list[tuple[float, str] | None]
_BYTES = re.compile(r"[kmgt]i?b", re.IGNORECASE)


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


def refuse_bare_strays(field: Field, text: Text, numbers: np.ndarray, unit: str) -> None:
    """Refuse a bare 300 among 2 GB and 8 GB, which is likely to be in another unit.

    It passes within a factor of two of the others' range, unless sizes of memory are meant.
    """
    if not unit or is_currency(unit):
        return
    sizes = np.abs(numbers)
    is_bare = (sizes > 0) & [value[-1:].isdigit() and unit not in value for value in text.values]
    low, high = np.fmin.reduce(sizes[~is_bare]), np.fmax.reduce(sizes[~is_bare])
    is_stray = is_bare & ((sizes < low / 2) | (sizes > 2 * high) | bool(_BYTES.fullmatch(unit)))
    if is_stray.any():
        raise field.bad_value(text, is_stray, _other_scale("", unit))


def are_multiples(parsed: Numbers) -> bool:
    """Whether numbers are short for thousands and millions, as in 950, 754.91K and 1.20M.

    With just one suffix, that is their unit. 3m may be metres, and 221B a house.
    """
    parts = [split_multiplier(unit) for unit in {each[1] for each in parsed if each}]
    suffixes = {suffix for _, suffix in parts}
    if len(set(map(str.casefold, suffixes))) < 2 or any(u and not is_currency(u) for u, _ in parts):
        return False
    is_money = any(currency for currency, _ in parts)
    has_fractions = any(each[1] and each[0] % 1 for each in parsed if each)
    is_plain = any(len(suffix) > 1 or suffix in ("k", "K") for suffix in suffixes)
    return is_money or is_plain or (has_fractions and "".join(suffixes).isupper())


def refuse_multipliers(field: Field, text: Text, column: Column, units: list[str]) -> None:
    """Refuse 1.2k in a saved column of numbers such as 950, since that k is no unit to drop."""
    expected = column.get("units", [column.get("unit", "")])
    if len({unit.casefold() for unit in (*units, *expected)}) < 2:
        return
    scaled = [has_multiplier(value) for value in text.values]
    others = [value for value, is_scaled in zip(text.values, scaled, strict=True) if not is_scaled]
    if any(scaled) and not any(v[-1].isalpha() for v in others if not is_missing(v)):
        cause = "is short for thousands or millions, unlike in training; write the number in full"
        raise field.bad_value(text, scaled, cause)

"""Reading one column of text: as numbers, or as categories."""

import re
import unicodedata
from collections import Counter

import numpy as np

from xnn_data.limits import MAX_CATEGORIES
from xnn_data.tables.sheet import Sheet, Text
from xnn_data.tables.spelling import (
    CURRENCIES,
    decimal_mark,
    is_ambiguous,
    is_missing,
    parse_number,
)

# Up to this many different values can be the levels of a scale, such as 0, 1, 2 and 3+.
FEW_VALUES = 12
_IDENTIFIER_NAME = re.compile(
    r"(?i:|index|unnamed: 0|row ?(no|num|number)?|(.*[ _.])?id)|.*[a-z]I[dD]"
)


def read_numbers(sheet: Sheet, column: Text, name: str, required: bool) -> np.ndarray | None:
    """`column` as float64 with NaN for empty cells, or None if it is text and not `required`.

    A few words among numbers are a mistake in the file, not a reason to call the numbers text.
    """
    numbers, is_word = _parse_values(sheet, column, name)
    if not is_word.any():
        return numbers[column.codes]
    counts, is_number = column.counts, ~np.isnan(numbers)
    words, others = counts[is_word].sum(), counts[is_number].sum()
    is_measure = is_number.sum() > FEW_VALUES and (10 * words <= others or is_word.sum() <= 3)
    if required or (words < others and (words <= 2 or is_measure)):
        position = int(is_word[column.codes].argmax())
        cell = column.values[column.codes[position]][:60]
        raise sheet.error_at(position, name, f"{cell!r} is not a number; correct or empty the cell")
    return None


def _parse_values(sheet: Sheet, column: Text, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct value as a number, and whether it is a word instead."""
    decimal = decimal_mark(column.values) or sheet.layout.decimal
    parsed = [parse_number(value, decimal or ".") for value in column.values]
    for code, value in enumerate(column.values if decimal is None else ()):
        if is_ambiguous(value, sheet.layout.separator):
            cause = (
                f"{value!r} may have a thousands mark or a decimal mark; "
                "save the file with commas between the cells and decimal points"
            )
            raise sheet.error_at(int((column.codes == code).argmax()), name, cause)
    # A bare 12 may stand among amounts in kg or $, but 12 k among bare numbers is something else.
    units = Counter(number[1] for number in parsed if number)
    currencies = [unit for unit in units if unit and unit in CURRENCIES]
    allowed = {"", *currencies[:1], *(unit for unit, _ in units.most_common(1))}
    numbers = np.array([each[0] if each and each[1] in allowed else np.nan for each in parsed])
    return numbers, np.isnan(numbers) & [not is_missing(value) for value in column.values]


def is_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name) is not None


def choose_categories(column: Text) -> list[str] | None:
    """The commonest values, sorted; None if values hardly repeat, as names and dates do not."""
    counts = {
        value: count for value, count in zip(column.values, column.counts, strict=True) if value
    }
    filled = sum(counts.values())
    if len(counts) == filled > 2 or len(counts) > max(FEW_VALUES, filled / 2):
        return None
    return sorted(sorted(counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES])


def _spelling_key(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().rstrip(".")


def in_one_spelling(column: Text) -> Text:
    """`column` with Cat and CAT spelled like the commoner cat. Short codes (A, a; Aa) differ."""
    commonest: dict[str, str] = {}
    for code in np.argsort(-column.counts, kind="stable").tolist():
        commonest.setdefault(_spelling_key(column.values[code]), column.values[code])
    return column.respelled(
        [commonest[_spelling_key(value)] if len(value) > 2 else value for value in column.values]
    )


def respelled_as(column: Text, categories: list[str]) -> Text:
    """`column` with each other spelling of a category replaced by the category's own."""
    exact, loose = set(categories), {_spelling_key(value): value for value in categories}
    return column.respelled(
        [v if v in exact or not v else loose.get(_spelling_key(v), v) for v in column.values]
    )


def one_hot(column: Text, categories: list[str]) -> np.ndarray:
    """(rows, categories) float32: NaN for an empty cell, zeros for a value of no category."""
    positions = {value: position for position, value in enumerate(categories)}
    unknown, empty = len(categories), len(categories) + 1
    table = np.eye(len(categories) + 2, len(categories), dtype=np.float32)
    table[empty] = np.nan
    codes = np.array([positions.get(value, unknown) if value else empty for value in column.values])
    return table[codes[column.codes]]

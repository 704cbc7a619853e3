"""Reading a column as categories, however each is spelled."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from xnn_data.labels import is_slip, without_spare_decimals
from xnn_data.limits import MAX_CATEGORIES
from xnn_data.notes import Caution
from xnn_data.schema import Column
from xnn_data.tables.cells import EXACT_LIMIT, as_text
from xnn_data.tables.spelling.numbers import (
    BOOLEAN_VALUES,
    is_missing,
    is_placeholder,
    parse_number,
)
from xnn_data.tables.table import FEW_VALUES, Field, Text

UNKNOWN, EMPTY = -1, -2


def hardly_repeats(distinct: int, filled: int) -> bool:
    """Whether so many `distinct` values in `filled` cells are like names, with nothing to learn."""
    if distinct > MAX_CATEGORIES:
        return 3 * distinct > 2 * filled
    return distinct == filled > 2 or distinct > max(FEW_VALUES, filled / 2)


def count_values(text: Text) -> dict[str, int]:
    counts = dict(zip(text.values, text.counts.tolist(), strict=True))
    counts.pop("", None)
    return counts


def record_categories(column: Column, counts: dict[str, int], fewest: int) -> None:
    """Give the commonest values an indicator each, and list them all if there are more.

    A value in less than the `fewest` rows could name a person, so it is only counted.
    """
    values = sorted(value for value, count in counts.items() if count >= fewest)
    column["categories"] = sorted(sorted(values, key=lambda v: -counts[v])[:MAX_CATEGORIES])
    if len(values) > MAX_CATEGORIES:
        column["values"] = values
    if len(values) < len(counts):
        column["rare"] = len(counts) - len(values)


def _without_marks(value: str) -> str:
    return unicodedata.normalize("NFKC", value).rstrip(".")


def _spelling_key(value: str) -> str:
    return _without_marks(value).casefold()


def _number_key(value: str) -> float | None:
    """What 1, 1.0, 01 and True share."""
    number, unit = parse_number(value, ".") or parse_number(value, ",") or (None, "")
    if number is None or unit or abs(number) >= EXACT_LIMIT:
        return BOOLEAN_VALUES.get(value.casefold())
    return number


def in_one_spelling(field: Field, text: Text, notes: list[str], are_classes: bool = False) -> Text:
    """`text` with a rare Cat or CAT spelled like the usual cat, and a note if there is any.

    Unless they `are_classes`, these three join however common they are; but hId is not hid.
    Short codes (A, a; Aa) always differ.
    """
    spellings, counts = list(text.values), text.counts.tolist()
    kept: dict[str, list[int]] = {}
    joined, apart = [], []
    for code in np.argsort(-text.counts, kind="stable").tolist():
        value = text.values[code]
        others = kept.setdefault(_spelling_key(value), [])
        for other in others if len(value) > 2 else ():
            usual = text.values[other]
            if (
                _without_marks(value) == _without_marks(usual)
                or is_slip(counts[code], counts[other])
                or (not are_classes and _is_plain_case(value) and _is_plain_case(usual))
            ):
                spellings[code] = usual
                joined.append(code)
                break
        else:
            apart += [(text.values[others[0]], value)] if others else []
            others.append(code)
    if joined:
        first = int(np.isin(text.codes, joined).argmax())
        count = sum(counts[code] for code in joined)
        notes.append(
            f"Column {field.name!r}: another spelling of a value was taken for the usual one in "
            f"{count:,} of its rows, first in row {field.table.row_numbers[first]}."
        )
    if apart and are_classes:
        one, another = apart[0]
        notes.append(f"Classes that differ only in case were kept apart: {one!r} and {another!r}.")
    return text.respelled(without_spare_decimals(spellings))


def _is_plain_case(value: str) -> bool:
    return value in (value.lower(), value.upper(), value.title(), value.capitalize())


@lru_cache(maxsize=64)
def _loose_positions(categories: tuple[str, ...]) -> dict[str | float | None, int]:
    # Of 038 and 38, the number 38 means the shorter.
    longest_first = sorted(enumerate(categories), key=lambda each: -len(each[1]))
    positions: dict[str | float | None, int] = {_number_key(v): i for i, v in longest_first}
    positions.pop(None, None)
    # A third spelling of both hid and hId means neither.
    spellings: dict[str | float | None, int] = {}
    for position, key in enumerate(map(_spelling_key, categories)):
        spellings[key] = UNKNOWN if key in spellings else position
    return positions | spellings


def find_categories(values: Sequence[str], categories: Sequence[str]) -> list[int]:
    """Each value's position among the `categories`: by its spelling, else by its number."""
    exact = dict(zip(categories, range(len(categories)), strict=True)) | {"": EMPTY}
    found = [exact.get(value, UNKNOWN) for value in values]
    if UNKNOWN in found:
        loose = _loose_positions(tuple(categories))
        for code, value in enumerate(values):
            if found[code] == UNKNOWN:
                key = _spelling_key(value)
                found[code] = loose.get(key if key in loose else _number_key(value), UNKNOWN)
    return found


def read_categories(field: Field, column: Column, notes: list[str]) -> np.ndarray:
    """For each row, its position among all the column's values, or `UNKNOWN` or `EMPTY`."""
    text = as_text(field.cells)
    found = np.array(find_categories(text.values, column.get("values", column["categories"])))
    for code in () if column.get("only_blanks") else np.flatnonzero(found == UNKNOWN).tolist():
        is_empty = is_placeholder if column["kind"] == "code" else is_missing
        found[code] = EMPTY if is_empty(text.values[code]) else UNKNOWN
    positions = found.astype(np.int32)[text.codes]
    if UNKNOWN in found:
        unknown = np.flatnonzero(positions == UNKNOWN)
        row = field.table.row_numbers[unknown[0]]
        rare = " It is new, or was too rare in training to be stored." * ("rare" in column)
        before = f"Column {field.name!r} has a value outside its categories in "
        after = f" of its rows, first {text.at(unknown[0])[:60]!r} in row {row}.{rare}"
        notes.append(Caution.counting(before, len(unknown), after))
    return positions

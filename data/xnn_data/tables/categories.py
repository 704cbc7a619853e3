"""Reading a column as categories, however each is spelled."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from xnn_data.labels import without_spare_decimals
from xnn_data.limits import MAX_CATEGORIES
from xnn_data.schema import Column
from xnn_data.tables.amounts import FEW_VALUES
from xnn_data.tables.cells import EXACT_LIMIT, as_text
from xnn_data.tables.spelling import BOOLEAN_VALUES, is_missing, parse_number
from xnn_data.tables.table import Field, Text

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


def record_categories(column: Column, counts: dict[str, int]) -> None:
    """Give the commonest values an indicator each, and list them all if there are more."""
    values = sorted(counts)
    column["categories"] = sorted(sorted(values, key=lambda v: -counts[v])[:MAX_CATEGORIES])
    if len(values) > MAX_CATEGORIES:
        column["values"] = values


def _spelling_key(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().rstrip(".")


def _number_key(value: str) -> float | None:
    """What 1, 1.0, 01 and True share."""
    number, unit = parse_number(value, ".") or parse_number(value, ",") or (None, "")
    if number is None or unit or abs(number) >= EXACT_LIMIT:
        return BOOLEAN_VALUES.get(value.casefold())
    return number


def in_one_spelling(text: Text) -> Text:
    """`text` with Cat and CAT spelled like the commoner cat. Short codes (A, a; Aa) differ."""
    keys = list(map(_spelling_key, text.values))
    commonest: dict[str, str] = {}
    for code in np.argsort(-text.counts, kind="stable").tolist():
        commonest.setdefault(keys[code], text.values[code])
    spellings = [commonest[k] if len(v) > 2 else v for k, v in zip(keys, text.values, strict=True)]
    return text.respelled(without_spare_decimals(spellings))


@lru_cache(maxsize=64)
def _loose_positions(categories: tuple[str, ...]) -> dict[str | float | None, int]:
    # Of 038 and 38, the number 38 means the shorter.
    longest_first = sorted(enumerate(categories), key=lambda each: -len(each[1]))
    positions: dict[str | float | None, int] = {_number_key(v): i for i, v in longest_first}
    positions.pop(None, None)
    return positions | {_spelling_key(value): i for i, value in enumerate(categories)}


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
    for code in np.flatnonzero(found == UNKNOWN).tolist() if "kind" in column else ():
        found[code] = EMPTY if is_missing(text.values[code]) else UNKNOWN
    positions = found.astype(np.int32)[text.codes]
    if UNKNOWN in found:
        unknown = np.flatnonzero(positions == UNKNOWN)
        row = field.table.row_numbers[unknown[0]]
        notes.append(
            f"Column {field.name!r} has a value outside its categories in {len(unknown):,} of its "
            f"rows, first {text.at(unknown[0])[:60]!r} in row {row}."
        )
    return positions

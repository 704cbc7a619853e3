"""Columns of categories, however each is spelled, and of codes: numbers that name things."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from xnn_data.labels import has_leading_zero, is_padded, is_slip, without_spare_decimals
from xnn_data.limits import MAX_CATEGORIES
from xnn_data.notes import Caution, Note
from xnn_data.schema import HARDLY_REPEATS, Column, InputColumn, Kind, left_out, stored_values
from xnn_data.tables.cells import EXACT_LIMIT, are_whole, as_text, first_values, spell
from xnn_data.tables.columns.base import ColumnReader, Inference, Inferred, LookUp, new_input
from xnn_data.tables.columns.copies import MOST_COPIES
from xnn_data.tables.columns.useless import hardly_repeats
from xnn_data.tables.names import is_code_name, is_reference_name
from xnn_data.tables.spelling.numbers import (
    BOOLEAN_VALUES,
    MISSING,
    is_missing,
    is_placeholder,
    parse_number,
)
from xnn_data.tables.table import Field, Text

UNKNOWN, EMPTY = -1, -2  # the codes of a value that is not stored, and of a missing one
SHORTEST_CODE = 4  # in digits
LONGEST_NUMBER = 20  # digits, as in 64 bits
_LETTERED = re.compile(r"[A-Za-z]{1,3}-?(\d+)|(\d+)-?[A-Za-z]{1,2}")


class CategoryColumn(ColumnReader):
    """Reads each cell as its code: its position among the stored values, `UNKNOWN` or `EMPTY`.

    The matrix has an indicator for each of the column's `categories`. If the column stores more
    `values` than those, the code itself follows.
    """

    kind: ClassVar[Kind] = "category"
    means_missing = staticmethod(is_missing)

    @classmethod
    def infer(cls, field: Field, how: Inference) -> Inferred:
        """The column as categories, or left out if its values hardly repeat."""
        notes: list[str] = []
        found = cls._if_repeating(field, in_one_spelling(field, as_text(field.cells), notes), how)
        if found.column["role"] == "input":
            how.notes.extend(notes)
        return found

    @classmethod
    def forced(cls, field: Field, how: Inference) -> Inferred:
        """The column as categories, whatever it looks like."""
        text = in_one_spelling(field, as_text(field.cells), how.notes)
        return cls._from_text(field, text, how)

    @classmethod
    def _if_repeating(cls, field: Field, text: Text, how: Inference) -> Inferred:
        counts = count_values(text)
        if hardly_repeats(len(counts), sum(counts.values())):
            return Inferred(left_out(field.name, HARDLY_REPEATS))
        return cls._from_text(field, text, how)

    @classmethod
    def _from_text(cls, field: Field, text: Text, how: Inference) -> Inferred:
        column, counts = new_input(field, cls.kind), count_values(text)
        may_be_copies = any(1 < how.fewest <= n < how.fewest * MOST_COPIES for n in counts.values())
        if may_be_copies and (rows := how.counted()) is not None:
            counts |= {v: n for v, n in count_values(text[rows]).items() if n < how.fewest}
        record_categories(column, counts, how.fewest)
        reason = f"each {cls.kind} in it is in fewer than {how.fewest} rows"
        return Inferred(column if column["categories"] else left_out(field.name, reason))

    def matrix_columns(self) -> list[InputColumn]:
        name, column = self.name, self.column
        made = [InputColumn(f"{name}={value}", name, "indicator") for value in column["categories"]]
        if "values" in column:
            made.append(InputColumn(f"{name} (index)", name, "index", len(column["values"])))
        return made

    def describe(self) -> str:
        return f"{self.kind}, {self.describe_values()}"

    def describe_values(self) -> str:
        count = len(stored_values(self.column))
        values = "1 value" if count == 1 else f"{count:,} values"
        return f"{values} and {self.column['rare']:,} rare" if "rare" in self.column else values

    def read(self, field: Field, notes: list[str]) -> np.ndarray:
        text = as_text(field.cells)
        found = np.array(find_categories(text.values, stored_values(self.column)), np.int32)
        if not self.column.get("only_blanks"):
            for place in np.flatnonzero(found == UNKNOWN).tolist():
                found[place] = EMPTY if self.means_missing(text.values[place]) else UNKNOWN
        codes = found[text.codes]
        if UNKNOWN in found:
            unknown = np.flatnonzero(codes == UNKNOWN)
            row = field.table.row_numbers[unknown[0]]
            before = f"Column {field.name!r} has a value outside its categories in "
            after = f" of its rows, first {text.at(unknown[0])[:60]!r} in row {row}."
            if "rare" in self.column:
                after += " It is new, or was too rare in training to be stored."
            notes.append(Caution.counting(before, len(unknown), after))
        return codes

    def fill(self, values: np.ndarray, out: np.ndarray) -> None:
        if self.column["categories"]:
            places = self._indicators[values]
            known = np.flatnonzero(places >= 0)
            out[known, places[known]] = 1
            out[values == EMPTY] = np.nan
        if "values" in self.column:
            out[:, -1] = np.where(values >= 0, values, np.nan)

    def read_one(self, value: Any, row: np.ndarray, first: int) -> None:
        code = self._codes[value if type(value) is str else spell(value)]
        if "values" not in self.column:  # Each value then has an indicator, in the codes' order.
            row[first + code] = 1
            return
        row[first + self.width - 1] = code
        if self.column["categories"] and (place := self._indicators[code]) >= 0:
            row[first + place] = 1

    def describe_export(self) -> str:
        return "category"

    def export(self, xp: Any, cells: Any, look_up: LookUp) -> Any:
        """The `cells` are strings, in which only the usual spellings of a missing value count."""
        marks = {""} if self.column.get("only_blanks") else MISSING
        unused = sorted(marks - set(map(str.casefold, self._codes)))
        missing = {case(m): EMPTY for m in unused for case in (str.lower, str.upper, str.title)}
        codes = look_up(cells, missing | self._codes, UNKNOWN)[:, None]
        indicated = [self._codes[value] for value in self.column["categories"]]
        results = [xp.astype(codes == xp.asarray(indicated, dtype=xp.int64), xp.float64)]
        if "values" in self.column:
            results.append(xp.where(codes >= 0, xp.astype(codes, xp.float64), math.nan))
        return xp.where(codes == EMPTY, math.nan, xp.concat(results, axis=1))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(stored_values(self.column))}

    @cached_property
    def _indicators(self) -> np.ndarray:
        """The place of each code's indicator, or -1. The last two serve `EMPTY` and `UNKNOWN`."""
        places = {value: place for place, value in enumerate(self.column["categories"])}
        return np.array([*(places.get(value, -1) for value in stored_values(self.column)), -1, -1])


class CodeColumn(CategoryColumn):
    """Categories that look like numbers, such as postcodes. Among them, `***` is missing too."""

    kind = "code"
    means_missing = staticmethod(is_placeholder)

    @classmethod
    def infer_numbered(cls, field: Field, numeric: Inferred, how: Inference) -> Inferred | None:
        """A `numeric` column as codes, if its name or its leading zeros say that it holds such."""
        column, numbers = numeric
        if numbers is None or column["unit"]:
            return None
        is_named = is_code_name(field.name)
        text = field.cells.tidied if isinstance(field.cells, Text) else None
        has_zeros = text is not None and any(map(has_leading_zero, text.values))
        if not (is_named or has_zeros) or not are_whole(numbers) or np.isnan(numbers).all():
            return None
        if text is None or not (has_zeros or np.fmax.reduce(numbers) >= EXACT_LIMIT):
            return cls._if_repeating(field, as_text(numbers), how)
        text = _without_placeholders(text)
        counts = count_values(text)
        # Padded numbers that hardly repeat are measurements from a fixed-width export.
        repeats = not hardly_repeats(len(counts), sum(counts.values()))
        are_codes = is_named or (repeats and is_padded(counts))
        return cls._if_repeating(field, text, how) if are_codes else None

    @classmethod
    def infer_long(cls, field: Field, how: Inference) -> Inferred | None:
        """The column as codes if it holds references, with more digits than a quantity has."""
        first = [v for v in first_values(field) if v] if isinstance(field.cells, Text) else []
        if not first or not all(v.isdecimal() and len(v) > LONGEST_NUMBER for v in first):
            return None
        return cls._if_repeating(field, _without_placeholders(as_text(field.cells)), how)

    @classmethod
    def infer_lettered(cls, field: Field, how: Inference) -> Inferred | None:
        """The column as codes if it is like invoice numbers, a few with a letter: C70016."""
        if not isinstance(field.cells, Text) or not any(map(str.isdecimal, first_values(field))):
            return None
        text = _without_placeholders(field.cells.tidied)
        counts = count_values(text)
        lettered = [_LETTERED.fullmatch(value) for value in counts if not value.isdecimal()]
        if not lettered or not all(lettered):
            return None
        widths = {len(value) for value in counts if value.isdecimal()}
        widths |= {len(match[1] or match[2]) for match in lettered if match}
        # Without a code's name, 1200kg among 1350 and 1420 has a unit.
        has_unit = any(match[2] and not match[0].isupper() for match in lettered if match)
        is_even = len(widths) == 1 and min(widths) >= SHORTEST_CODE
        are_codes = is_reference_name(field.name) or (is_even and not has_unit)
        return cls._if_repeating(field, text, how) if are_codes else None


def _without_placeholders(text: Text) -> Text:
    return text.respelled(
        [v if v.isdecimal() or not is_placeholder(v) else "" for v in text.values]
    )


def count_values(text: Text) -> dict[str, int]:
    counts = dict(zip(text.values, text.counts.tolist(), strict=True))
    counts.pop("", None)
    return counts


def record_categories(column: Column, counts: dict[str, int], fewest: int) -> None:
    """Give the commonest values an indicator each, and list them all if there are more.

    A value in fewer than `fewest` rows could name a person, so it is only counted.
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
    """The number that `value` stands for, so that 1, 1.0, 01 and True can match. Or None."""
    number, unit = parse_number(value, ".") or parse_number(value, ",") or (None, "")
    if number is None or unit or abs(number) >= EXACT_LIMIT:
        return BOOLEAN_VALUES.get(value.casefold())
    return number


def in_one_spelling(field: Field, text: Text, notes: list[str], are_classes: bool = False) -> Text:
    """`text` with a rare Cat or CAT spelled like the usual cat, and a note if there is any.

    In an input, lower, upper and title case are merged however common each is. Other mixtures of
    case (hId beside hid), and any among values that `are_classes`, are merged only if one spelling
    is rare. Values of one or two characters are never merged.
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
            if others:
                apart.append((text.values[others[0]], value))
            others.append(code)
    if joined:
        first = int(np.isin(text.codes, joined).argmax())
        count = sum(counts[code] for code in joined)
        before = (
            f"Column {field.name!r}: another spelling of a value was taken for the usual one in "
        )
        after = f" of its rows, first in row {field.table.row_numbers[first]}."
        notes.append(Note.counting(before, count, after))
    if apart and are_classes:
        one, another = apart[0]
        notes.append(f"Classes that differ only in case were kept apart: {one!r} and {another!r}.")
    return text.respelled(without_spare_decimals(spellings))


def _is_plain_case(value: str) -> bool:
    return value in (value.lower(), value.upper(), value.title(), value.capitalize())


@lru_cache(maxsize=64)
def _loose_positions(categories: tuple[str, ...]) -> dict[str | float | None, int]:
    """The positions of the `categories` by their numbers, and by their spellings in any case."""
    # If both 038 and 38 are categories, the number 38 matches the shorter one.
    longest_first = sorted(enumerate(categories), key=lambda each: -len(each[1]))
    positions: dict[str | float | None, int] = {_number_key(v): i for i, v in longest_first}
    positions.pop(None, None)
    # If both hid and hId are categories, HID matches neither.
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

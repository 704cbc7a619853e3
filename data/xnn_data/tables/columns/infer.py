"""Deciding what each column of a training table is: numeric, a category, a code, a date or text."""

import re
from dataclasses import dataclass

import numpy as np

from xnn_data.labels import has_leading_zero, is_padded
from xnn_data.limits import MAX_CATEGORIES
from xnn_data.schema import IDENTIFIES, WEIGHTS, Column, DateOrder, Kind
from xnn_data.tables.cells import EXACT_LIMIT, as_text, first_values
from xnn_data.tables.columns.categories import (
    count_values,
    hardly_repeats,
    in_one_spelling,
    record_categories,
)
from xnn_data.tables.columns.dates import DAY, infer_dates
from xnn_data.tables.columns.numbers import as_numbers, in_bulk, infer_amounts
from xnn_data.tables.columns.text import has_phrases, record_text
from xnn_data.tables.names import (
    is_code_name,
    is_counter_name,
    is_duration_name,
    is_identifier_name,
    is_reference_name,
)
from xnn_data.tables.spelling.durations import infer_durations
from xnn_data.tables.spelling.numbers import is_number, is_placeholder
from xnn_data.tables.table import MANY_VALUES, Cells, Field, Text

FEWEST_ROW_NUMBERS = 10
HARDLY_REPEATS = "its values hardly repeat"
_LETTERED = re.compile(r"[A-Za-z]{1,3}-?(\d+)|(\d+)-?[A-Za-z]{1,2}")
SHORTEST_CODE = 4


@dataclass(frozen=True)
class Settling:
    """What all the columns of a table are settled by.

    Attributes:
        fewest: the rows that a category needs to be stored.
        notes: receives what the user should be told.
        fewest_for_text: the rows that an n-gram needs; None if no column is to be text.
        order: of day and month, where a column's own dates do not tell it.
    """

    fewest: int
    notes: list[str]
    fewest_for_text: int | None = None
    order: DateOrder | None = None


def leave_out(column: Column, reason: str) -> None:
    name = column["name"]
    column.clear()  # type: ignore[attr-defined]
    column.update({"name": name, "role": "ignored", "reason": reason})


def is_row_number(field: Field) -> bool:
    """Whether the column holds consecutive whole numbers, under no name or an identifier's."""
    is_named = field.table.header.titles is not None
    if is_named and not is_counter_name(field.name):
        return False
    cells = field.cells
    if len(cells) < FEWEST_ROW_NUMBERS or not _all_differ(cells[:FEWEST_ROW_NUMBERS]):
        return False
    if isinstance(cells, Text):
        if not all(value.isdecimal() for value in first_values(field)):
            return False
        text = cells.tidied
        cells = np.array([v if v.isdecimal() else "nan" for v in text.values], float)[text.codes]
    if cells.dtype.kind != "f" or cells.max() - cells.min() != len(cells) - 1:
        return False
    return _are_whole(cells) and _all_differ(cells)


def settle_input(
    field: Field, column: Column, forced: Kind | None, how: Settling
) -> np.ndarray | None:
    """Record in `column` how an input is taken. Gives its numbers or dates, if it has such."""
    if forced == "amount":
        numbers = as_numbers(field, column)
        column["kind"] = "amount"
        return numbers
    if _is_empty(field.cells):
        leave_out(column, "it is empty")
    elif forced == "text":
        if not _settle_text(field, column, how):
            leave_out(column, f"each word in it is in fewer than {how.fewest_for_text} rows")
    elif forced or field.declared.kind == "category":
        _record(column, "category", in_one_spelling(field, as_text(field.cells), how.notes), how)
        if not forced:
            _find_text(field, column, how)
    elif field.declared.kind == "weight":
        leave_out(column, WEIGHTS)
    elif (times := infer_dates(field, column, how.order)) is not None:
        return _settle_times(field, column, times)
    elif is_identifier_name(field.name) and len(field.cells) > 1 and _all_differ(field.cells):
        leave_out(column, IDENTIFIES)
    else:
        found = _settle_values(in_bulk(field), column, how)
        _find_text(field, column, how)
        return found
    return None


def _find_text(field: Field, column: Column, how: Settling) -> None:
    """Read phrases as text: those that are no categories, and many categories as both."""
    count = len(column.get("values", column.get("categories", ()))) + column.get("rare", 0)
    is_open = column["role"] == "ignored" or (
        column["kind"] == "category" and count > MAX_CATEGORIES
    )
    if is_open and how.fewest_for_text and has_phrases(field.cells):
        _settle_text(field, column, how)


def _settle_text(field: Field, column: Column, how: Settling) -> bool:
    if not record_text(column, field.cells, how.fewest_for_text or 1):
        return False
    column.pop("reason", None)
    column.update({"role": "input", "kind": column.get("kind", "text")})
    return True


def _settle_times(field: Field, column: Column, times: np.ndarray) -> np.ndarray:
    """Times without a date are durations by their name, or if they have seconds and stay short."""
    if column["parts"] == "time of day" and not column["zones"]:
        is_short = np.fmax.reduce(times) < DAY / 2 and (times % (DAY / 1440) > 0).any()
        spelled = Column(name=column["name"], role="input", kind="amount")
        is_likely = is_short or is_duration_name(field.name)
        if is_likely and (seconds := infer_durations(field, spelled)) is not None:
            del column["parts"], column["zones"]
            column.update(spelled)
            return seconds
    column["kind"] = "date"
    return times


def _settle_values(field: Field, column: Column, how: Settling) -> np.ndarray | None:
    """As `settle_input`, for a column that holds neither dates nor the rows' identifiers."""
    numbers = infer_durations(field, column)
    if numbers is None and _is_free_text(field):
        leave_out(column, HARDLY_REPEATS)
    elif numbers is None and (codes := _as_lettered_codes(field)) is not None:
        _settle_categories(column, "code", codes, how)
    elif numbers is None and (numbers := infer_amounts(field, column)) is None:
        notes: list[str] = []
        text = in_one_spelling(field, as_text(field.cells), notes)
        _settle_categories(column, "category", text, how)
        how.notes.extend(notes if column["role"] == "input" else ())
    elif not column["unit"] and (codes := _as_codes(field, numbers)) is not None:
        column.pop("decimal", None)
        del column["unit"]
        _settle_categories(column, "code", codes, how)
    else:
        column["kind"] = "amount"
        return numbers
    return None


def _settle_categories(column: Column, kind: Kind, text: Text, how: Settling) -> None:
    counts = count_values(text)
    if hardly_repeats(len(counts), sum(counts.values())):
        leave_out(column, HARDLY_REPEATS)
    else:
        _record(column, kind, text, how)


def _record(column: Column, kind: Kind, text: Text, how: Settling) -> None:
    column["kind"] = kind
    record_categories(column, count_values(text), how.fewest)
    if not column["categories"]:
        leave_out(column, f"each {kind} in it is in fewer than {how.fewest} rows")


def _as_codes(field: Field, numbers: np.ndarray) -> Text | None:
    """The column as text if its numbers name things: by its name, or by their leading zeros."""
    is_named = is_code_name(field.name)
    text = field.cells.tidied if isinstance(field.cells, Text) else None
    has_zeros = text is not None and any(map(has_leading_zero, text.values))
    if not (is_named or has_zeros) or not _are_whole(numbers) or np.isnan(numbers).all():
        return None
    if text is None or not (has_zeros or np.fmax.reduce(numbers) >= EXACT_LIMIT):
        return as_text(numbers)
    text = _without_placeholders(text)
    counts = count_values(text)
    # Padded numbers that hardly repeat are measurements from a fixed-width export.
    repeats = not hardly_repeats(len(counts), sum(counts.values()))
    return text if is_named or (repeats and is_padded(counts)) else None


def _as_lettered_codes(field: Field) -> Text | None:
    """The column as text if it is like invoice numbers, a few of which have a letter: C70016."""
    if not isinstance(field.cells, Text):
        return None
    if not any(value.isdecimal() for value in first_values(field)):
        return None
    text = _without_placeholders(field.cells.tidied)
    counts = count_values(text)
    lettered = [_LETTERED.fullmatch(value) for value in counts if not value.isdecimal()]
    if not lettered or not all(lettered):
        return None
    widths = {len(value) for value in counts if value.isdecimal()}
    widths |= {len(match[1] or match[2]) for match in lettered if match}
    is_named = is_reference_name(field.name)
    # Without a code's name, 1200kg among 1350 and 1420 has a unit.
    has_unit = any(match[2] and not match[0].isupper() for match in lettered if match)
    is_even = len(widths) == 1 and min(widths) >= SHORTEST_CODE
    return text if is_named or (is_even and not has_unit) else None


def _without_placeholders(text: Text) -> Text:
    return text.respelled(
        [v if v.isdecimal() or not is_placeholder(v) else "" for v in text.values]
    )


def _are_whole(numbers: np.ndarray) -> bool:
    return not (numbers > np.floor(numbers)).any() and not np.isinf(numbers).any()


def _is_empty(cells: Cells) -> bool:
    if isinstance(cells, Text):
        return not cells.at(0).strip() and cells.tidied.values == [""]
    return bool(np.isnan(cells[0]) and np.isnan(cells).all())


def _all_differ(cells: Cells) -> bool:
    if isinstance(cells, Text):
        return cells.counts.max() == 1
    return bool((cells[1:] > cells[:-1]).all()) or len(np.unique(cells)) == len(cells)


def _is_free_text(field: Field) -> bool:
    cells = field.cells
    if not isinstance(cells, Text) or len(cells.values) < MANY_VALUES:
        return False
    is_varied = hardly_repeats(int(np.count_nonzero(cells.counts)), len(cells))
    return is_varied and not any(map(is_number, first_values(field)))

"""Deciding what each column of a training table is: an amount, a category, a code or a date."""

import re

import numpy as np

from xnn_data.labels import has_leading_zero
from xnn_data.schema import Column, DateOrder, Kind
from xnn_data.tables.amounts import infer_amounts, read_amounts
from xnn_data.tables.categories import (
    count_values,
    hardly_repeats,
    in_one_spelling,
    record_categories,
)
from xnn_data.tables.cells import EXACT_LIMIT, as_text
from xnn_data.tables.dates import first_values, infer_dates
from xnn_data.tables.spelling import is_missing, is_number
from xnn_data.tables.table import MANY_VALUES, Cells, Field, Text

FEWEST_ROW_NUMBERS = 10
HARDLY_REPEATS = "its values hardly repeat"
IDENTIFIER_NAME = re.compile(
    r"(?i:|index|unnamed: 0|row ?(no|num|number)?|(.*[ _.])?id)|.*[a-z]I[dD]"
)
_COUNTER_NAME = re.compile(
    r"(?i:#|idx|obs|instant|rownames"
    r"|(row|s|sl|sr|serial|record|case|line)?[ _.]*(no|nr|num|number)\.?)"
)
_CODE_NAME = re.compile(
    r"(?i:(.*[ _.-])?(zip|(zip|post|postal)[ _-]?code|plz|fips|sku|id|(?<!of.)code))"
    r"|.*[a-z](I[dD]|(?<!Of)Code|Zip)"
)


def leave_out(column: Column, reason: str) -> None:
    name = column["name"]
    column.clear()  # type: ignore[attr-defined]
    column.update({"name": name, "role": "ignored", "reason": reason})


def is_row_number(field: Field) -> bool:
    """Whether the column holds consecutive whole numbers, under no name or an identifier's."""
    is_named = field.table.header.titles is not None
    if is_named and not (
        IDENTIFIER_NAME.fullmatch(field.name) or _COUNTER_NAME.fullmatch(field.name)
    ):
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
    field: Field, column: Column, forced: Kind | None, order: DateOrder | None
) -> np.ndarray | None:
    """Record in `column` how an input is taken. Gives its amounts or dates, if it has such."""
    if forced == "amount":
        numbers = infer_amounts(field, column)
        numbers = read_amounts(field, column) if numbers is None else numbers
        column["kind"] = "amount"
        return numbers
    if _is_empty(field.cells):
        leave_out(column, "it is empty")
    elif forced:
        column["kind"] = "category"
        record_categories(column, count_values(in_one_spelling(as_text(field.cells))))
    elif (times := infer_dates(field, column, order)) is not None:
        column["kind"] = "date"
        return times
    elif (
        IDENTIFIER_NAME.fullmatch(field.name) and len(field.cells) > 1 and _all_differ(field.cells)
    ):
        leave_out(column, "it identifies the rows")
    elif _is_free_text(field):
        leave_out(column, HARDLY_REPEATS)
    elif (numbers := infer_amounts(field, column)) is None:
        _settle_categories(column, "category", in_one_spelling(as_text(field.cells)))
    elif (codes := _as_codes(field, numbers)) is not None and "units" not in column:
        column.pop("decimal", None)
        _settle_categories(column, "code", codes)
    else:
        column["kind"] = "amount"
        return numbers
    return None


def _settle_categories(column: Column, kind: Kind, text: Text) -> None:
    counts = count_values(text)
    if hardly_repeats(len(counts), sum(counts.values())):
        leave_out(column, HARDLY_REPEATS)
    else:
        column["kind"] = kind
        record_categories(column, counts)


def _as_codes(field: Field, numbers: np.ndarray) -> Text | None:
    """The column as text if its numbers name things: by its name, or by their leading zeros."""
    is_named = _CODE_NAME.fullmatch(field.name) is not None
    text = field.cells.tidied if isinstance(field.cells, Text) else None
    is_padded = text is not None and any(map(has_leading_zero, text.values))
    if not (is_named or is_padded) or not _are_whole(numbers) or np.isnan(numbers).all():
        return None
    if text is None or not (is_padded or np.fmax.reduce(numbers) >= EXACT_LIMIT):
        return as_text(numbers)
    text = text.respelled(["" if is_missing(value) else value for value in text.values])
    counts = count_values(text)
    # Padded numbers that hardly repeat are amounts from a fixed-width export.
    return text if is_named or not hardly_repeats(len(counts), sum(counts.values())) else None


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

"""Recognising the columns from which nothing can be learnt."""

import numpy as np

from xnn_data.limits import MAX_CATEGORIES
from xnn_data.tables.cells import are_whole, first_values
from xnn_data.tables.names import is_counter_name, is_identifier_name, is_reference_name
from xnn_data.tables.spelling.numbers import is_number
from xnn_data.tables.table import FEW_VALUES, MANY_VALUES, Cells, Field, Text

FEWEST_ROW_NUMBERS = 10


def is_blank(cells: Cells) -> bool:
    """Whether every cell is empty."""
    if isinstance(cells, Text):
        return not cells.at(0).strip() and cells.tidied.values == [""]
    return bool(np.isnan(cells[0]) and np.isnan(cells).all())


def is_row_number(field: Field) -> bool:
    """Whether the column holds consecutive whole numbers, under no name or a counter's."""
    if field.table.header.titles is not None and not is_counter_name(field.name):
        return False
    cells = field.cells
    if field.declared.kind == "period":
        return False
    if len(cells) < FEWEST_ROW_NUMBERS or not _all_differ(cells[:FEWEST_ROW_NUMBERS]):
        return False
    if isinstance(cells, Text):
        if not all(value.isdecimal() for value in first_values(field)):
            return False
        text = cells.tidied
        cells = np.array([v if v.isdecimal() else "nan" for v in text.values], float)[text.codes]
    if cells.dtype.kind != "f" or cells.max() - cells.min() != len(cells) - 1:
        return False
    return are_whole(cells) and _all_differ(cells)


def identifies_rows(field: Field) -> bool:
    """Whether the column has an identifier's name, and another value in each row."""
    return is_identifier_name(field.name) and len(field.cells) > 1 and _all_differ(field.cells)


def tells_rows_apart(field: Field) -> bool:
    """Whether the column is like an order number, in which even copies of a row may differ."""
    is_named = is_counter_name(field.name) or is_reference_name(field.name)
    return is_named and _all_differ(field.cells)


def hardly_repeats(distinct: int, filled: int) -> bool:
    """Whether so many `distinct` values in `filled` cells are like names, with nothing to learn."""
    if distinct > MAX_CATEGORIES:
        return 3 * distinct > 2 * filled
    return distinct == filled > 2 or distinct > max(FEW_VALUES, filled / 2)


def are_distinct_words(field: Field) -> bool:
    """Whether a column has very many values that hardly repeat, and starts with no numbers.

    This spares parsing each value, only to find that the column is not numeric.
    """
    cells = field.cells
    if not isinstance(cells, Text) or len(cells.values) < MANY_VALUES:
        return False
    is_varied = hardly_repeats(int(np.count_nonzero(cells.counts)), len(cells))
    return is_varied and not any(map(is_number, first_values(field)))


def _all_differ(cells: Cells) -> bool:
    if isinstance(cells, Text):
        return cells.counts.max() == 1
    return bool((cells[1:] > cells[:-1]).all()) or len(np.unique(cells)) == len(cells)

"""Reading a table's target columns."""

import numpy as np

from xnn_data.errors import DataError
from xnn_data.labels import are_codes, labels_from_numbers
from xnn_data.schema import Column, Kind
from xnn_data.tables.amounts import FEW_VALUES, infer_amounts, read_amounts
from xnn_data.tables.categories import find_categories, in_one_spelling
from xnn_data.tables.cells import as_text
from xnn_data.tables.roles import Placed
from xnn_data.tables.spelling import is_missing
from xnn_data.tables.table import Field, Table, Text

CLASSES_THAT_LOOK_MISSING = ("none", "None", "NONE", "Na", "-", "--", ".")
ANSWERS = ("YES", "NO", "TRUE", "FALSE")


def read_targets(
    table: Table, targets: Placed, forced: dict[int, Kind], saved: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the rows that have them, and the mask of those rows.

    Unless the `targets` are `saved` ones, their kinds and classes are recorded in them.
    """
    columns = []
    for output, (index, column) in enumerate(targets):
        field, column = table.field(index), column.copy() if saved else column
        if len(targets) == 1:
            cells = _read_one(field, column, forced.get(index), saved)
        else:
            cells = _read_among_several(field, column)
            column["output"] = output
        if isinstance(cells, Text):
            column["kind"], column["categories"] = "category", sorted(filter(None, cells.values))
            labelled = np.array(list(map(bool, cells.values)))[cells.codes]
            return np.array(cells.values)[cells.codes[labelled]], labelled
        if (infinite := np.isinf(cells)).any():
            raise field.error(infinite, "the target is infinite; correct or empty the cell")
        column["kind"] = "amount"
        columns.append(cells)
    y = columns[0] if len(columns) == 1 else np.column_stack(columns)
    labelled = ~np.isnan(y).reshape(len(y), -1).any(axis=1)
    y = y if labelled.all() else y[labelled]
    return labels_from_numbers(y) if y.ndim == 1 and len(y) else y, labelled


def _read_among_several(field: Field, column: Column) -> np.ndarray:
    try:
        numbers = infer_amounts(field, column)
        return read_amounts(field, column) if numbers is None else numbers
    except DataError as error:
        raise DataError(
            error.source, f"{error.cause}. Several targets must all be numbers"
        ) from None


def _read_one(field: Field, column: Column, forced: Kind | None, saved: bool) -> np.ndarray | Text:
    if forced == "amount":
        return read_amounts(field, column)
    is_text = "categories" in column if saved else bool(forced) or _names_classes(field)
    if not is_text and (numbers := infer_amounts(field, column)) is not None:
        return numbers
    text, known = as_text(field.cells), column.get("categories", [])
    found = zip(text.values, find_categories(text.values, known), strict=True)
    text = text.respelled(
        [known[position] if position >= 0 else value for value, position in found]
    )
    classes = {*known, *CLASSES_THAT_LOOK_MISSING}
    if forced or (not saved and _are_abbreviations(text)):
        classes.add("NA")
    text = text.respelled([v if v in classes or not is_missing(v) else "" for v in text.values])
    return text if saved else in_one_spelling(text)


def _names_classes(field: Field) -> bool:
    """ "2 star" and 01101 are class names, while many values in kg are amounts."""
    if not isinstance(field.cells, Text):
        return False
    text = field.cells.tidied
    ends = [value[-1] for value in text.values if value]
    if len(ends) <= FEW_VALUES and all(map(str.isalpha, ends)):
        return True
    return are_codes([value for value in text.values if not is_missing(value)], len(text))


def _are_abbreviations(text: Text) -> bool:
    """Beside EU and AS, NA is a class. Beside yes and no, it is R's mark for a missing value."""
    others = [value for value in text.values if not is_missing(value)]
    return bool(others) and all(
        v.isupper() and 1 < len(v) <= 5 and v not in ANSWERS for v in others
    )


def unlabelled_note(count: int, first: str) -> str:
    if count == 1:
        return f"1 row has an empty target and was left out: {first}."
    return f"{count:,} rows have an empty target and were left out, first {first}."

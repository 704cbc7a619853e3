"""Reading a table's target columns, and the column that says how much each row counts."""

import re

import numpy as np

from xnn_data.errors import DataError, NoWeightError
from xnn_data.labels import (
    LONGEST_LABEL,
    are_codes,
    labels_from_numbers,
    shortened,
    without_outsized,
)
from xnn_data.notes import Caution, Note
from xnn_data.request import Request
from xnn_data.schema import DURATION, WEIGHTS, Column, Kind, Schema, left_out_for
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.base import Inferred
from xnn_data.tables.columns.categories import count_values, find_categories, in_one_spelling
from xnn_data.tables.columns.match import Placed
from xnn_data.tables.columns.numbers import NumericColumn, in_bulk, read_numbers
from xnn_data.tables.spelling.numbers import YES_OR_NO, is_missing
from xnn_data.tables.table import FEW_VALUES, Field, Table, Text, name_key

CLASSES_THAT_LOOK_MISSING = ("none", "None", "NONE", "Na", "-", "--", ".")
ANSWERS = ("YES", "NO", "TRUE", "FALSE")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}")


def read_targets(
    table: Table, targets: Placed, forced: dict[int, Kind], saved: bool, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the rows that have any, and the mask of those rows. A missing label is NaN.

    Unless the `targets` are from a `saved` schema, their kinds and classes are recorded in them.
    """
    columns = []
    for output, (index, column) in enumerate(targets):
        field, column = table.field(index), column.copy() if saved else column
        if len(targets) == 1:
            cells = _read_one(field, column, forced.get(index), saved, notes)
        else:
            cells = _read_among_several(field, column, saved)
            column["output"] = output
        if isinstance(cells, Text):
            column["kind"], column["categories"] = "category", sorted(filter(None, cells.values))
            labelled = np.array(list(map(bool, cells.values)))[cells.codes]
            return np.array(cells.values)[cells.codes[labelled]], labelled
        if (infinite := np.isinf(cells)).any():
            raise field.error(infinite, "the target is infinite; correct or empty the cell")
        has_classes = field.declared.kind == "category" and len(targets) == 1
        column["kind"] = "category" if has_classes and index not in forced else "amount"
        if column.get("unit") == DURATION and not saved:
            notes.append(f"The target {field.name!r} holds durations, and is taken in seconds.")
        columns.append(cells)
    y = columns[0] if len(columns) == 1 else np.column_stack(columns)
    labelled = ~np.isnan(y).reshape(len(y), -1).all(axis=1)
    y = y if labelled.all() else y[labelled]
    return labels_from_numbers(y) if y.ndim == 1 and len(y) else y, labelled


def yes_or_no(text: Text) -> np.ndarray | None:
    """1 for each yes, 0 for each no and NaN for a missing value; None if there are other words."""
    text = text.tidied
    answers = [np.nan if is_missing(v) else YES_OR_NO.get(v.casefold()) for v in text.values]
    return None if None in answers else np.array(answers)[text.codes]


def _read_among_several(field: Field, column: Column, saved: bool) -> np.ndarray:
    if isinstance(field.cells, Text) and (answers := yes_or_no(field.cells)) is not None:
        return answers
    try:
        return (
            read_numbers(field, column) if saved else _recorded(column, NumericColumn.forced(field))
        )
    except DataError as error:
        raise DataError(
            error.source, f"{error.cause}. Several targets must all be numbers, or yes and no"
        ) from None


def _read_one(
    field: Field, column: Column, forced: Kind | None, saved: bool, notes: list[str]
) -> np.ndarray | Text:
    if saved:
        is_numeric = "categories" not in column and ("kind" in column or NumericColumn.infer(field))
        numbers = read_numbers(field, column) if is_numeric else None
    elif forced:
        numbers = _recorded(column, NumericColumn.forced(field)) if forced == "amount" else None
    else:
        numbers = _infer_numbers(in_bulk(field), column)
    return _read_classes(field, column, bool(forced), saved, notes) if numbers is None else numbers


def _recorded(target: Column, numeric: Inferred) -> np.ndarray:
    """The numbers of a `numeric` column, whose unit and decimal mark the `target` takes over."""
    target.update(numeric.column | {"role": "target"})
    assert numeric.values is not None
    return numeric.values


def _infer_numbers(field: Field, column: Column) -> np.ndarray | None:
    """The target as numbers, or None if it names classes. Declared classes may be numbered."""
    if field.declared.kind == "category":
        text = as_text(field.cells)
        if not all(_WHOLE_NUMBER.fullmatch(value) for value in text.values if value):
            return None
        return np.array([value or "nan" for value in text.values], np.float64)[text.codes]
    found = NumericColumn.infer_durations(field)
    if found is None and not _names_classes(field):
        found = NumericColumn.infer(field)
    return _recorded(column, found) if found else None


def _read_classes(
    field: Field, column: Column, forced: bool, saved: bool, notes: list[str]
) -> Text:
    text, known = as_text(field.cells), column.get("categories", [])
    text = _as_known(field, text, known, notes) if known else text
    classes = {*known, *CLASSES_THAT_LOOK_MISSING}
    if forced or (not saved and _are_abbreviations(text)):
        classes.add("NA")
    text = text.respelled([v if v in classes or not is_missing(v) else "" for v in text.values])
    if not saved:
        text = in_one_spelling(field, text, notes, are_classes=True)
    shorter = without_outsized(text.values, text.counts)
    shorter = [v if v in classes else s for v, s in zip(text.values, shorter, strict=True)]
    if any(cut := [s != v for v, s in zip(text.values, shorter, strict=True)]):
        row = field.table.row_numbers[np.array(cut)[text.codes].argmax()]
        note = f"The class in row {row} is far longer than the others, and was shortened."
        notes.append(Note(note, about_rows=True))
    return text.respelled(shorter)


def _as_known(field: Field, text: Text, known: list[str], notes: list[str]) -> Text:
    """`text` with each value spelled like the `known` class that it means, if there is one."""
    values = [
        shortened(value) if len(value) > LONGEST_LABEL and shortened(value) in known else value
        for value in text.values
    ]
    found = zip(values, find_categories(values, known), strict=True)
    spellings = [known[position] if position >= 0 else value for value, position in found]
    pairs = zip(values, spellings, strict=True)
    if recased := [(v, s) for v, s in pairs if v != s and v.casefold() == s.casefold()]:
        value, spelling = recased[0]
        note = f"In column {field.name!r}, {value!r} was taken for the class {spelling!r}."
        notes.append(Note(note, about_rows=True))
    return text.respelled(spellings)


def _names_classes(field: Field) -> bool:
    """Whether numbers name classes, as "2 star" and 01101 do. Many values in kg do not."""
    if not isinstance(field.cells, Text):
        return False
    text = field.cells.tidied
    ends = [value[-1] for value in text.values if value]
    if len(ends) <= FEW_VALUES and all(map(str.isalpha, ends)):
        return True
    return are_codes({v: count for v, count in count_values(text).items() if not is_missing(v)})


def _are_abbreviations(text: Text) -> bool:
    """Whether the classes are short and in capitals, like EU and AS, so that NA is one of them.

    Beside YES and NO, it is R's mark for a missing value.
    """
    others = [value for value in text.values if not is_missing(value)]
    return bool(others) and all(
        v.isupper() and 1 < len(v) <= 5 and v not in ANSWERS for v in others
    )


def unlabelled_note(count: int, first: str) -> Note:
    before, after = "Rows with an empty target were left out: ", f", first {first}."
    return Caution.counting(before, count, after, about_rows=True)


def read_weights(table: Table, schema: Schema, request: Request) -> np.ndarray | None:
    """The column that the request names; or else the schema's weights, if the table has them."""
    header, wanted = table.header, request.weight
    if wanted is None:
        names = left_out_for(schema, WEIGHTS) + [
            header.names[index] for index, one in table.declared.items() if one.kind == "weight"
        ]
        if not names or name_key(names[0]) not in map(name_key, header.names):
            return None
        if header.titles is None and header.width != len(schema["columns"]):
            return None  # the position may be another column's
        wanted = names[0]
    field = table.field(header.find(wanted))
    weights = read_numbers(field)
    if (faulty := ~(weights >= 0) | np.isinf(weights)).any():
        raise field.error(faulty, weight_fault(weights[faulty.argmax()]))
    if not weights.any():
        raise NoWeightError(header.source, f"column {field.name!r}: every weight is 0")
    return weights


def weight_fault(weight: float) -> str:
    """What an error says of a `weight` that cannot be used."""
    found = "missing" if np.isnan(weight) else f"{weight:g}"
    return f"the weight is {found}, but must be a number of 0 or more"

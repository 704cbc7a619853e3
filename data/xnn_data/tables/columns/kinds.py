"""The kinds of input column, and the order in which a training column is tried against them."""

from collections.abc import Callable

from xnn_data.limits import MAX_CATEGORIES
from xnn_data.schema import (
    HARDLY_REPEATS,
    IDENTIFIES,
    IS_EMPTY,
    WEIGHTS,
    Column,
    InputColumn,
    Kind,
    Schema,
    inputs_of,
    kind_of,
    left_out,
    stored_values,
)
from xnn_data.tables.columns.base import ColumnReader, Inference, Inferred
from xnn_data.tables.columns.categories import CategoryColumn, CodeColumn
from xnn_data.tables.columns.dates import DateColumn, looks_like_durations
from xnn_data.tables.columns.numbers import NumericColumn, in_bulk
from xnn_data.tables.columns.terms import SparseColumn
from xnn_data.tables.columns.text import CategoryAndTextColumn, TextColumn, has_phrases
from xnn_data.tables.columns.useless import are_distinct_words, identifies_rows, is_blank
from xnn_data.tables.columns.words import are_codes_and_words, without_words
from xnn_data.tables.table import Field, OddCells

MOST_UNEMBEDDED = 20  # values of a category whose phrases a backbone leaves alone
READERS: dict[Kind, Callable[[Column], ColumnReader]] = {
    "amount": NumericColumn,
    "category": CategoryColumn,
    "code": CodeColumn,
    "date": DateColumn,
    "text": TextColumn,
    "sparse": SparseColumn,
}


def reader_for(column: Column) -> ColumnReader:
    if "categories" in column and "terms" in column:
        return CategoryAndTextColumn(column)
    return READERS[kind_of(column)](column)


def input_columns(schema: Schema) -> list[InputColumn]:
    """The columns of `x`, in order."""
    return [each for column in inputs_of(schema) for each in reader_for(column).matrix_columns()]


def describe_columns(schema: Schema) -> list[tuple[str, str]]:
    """Each column's name, and how it was taken in a few words."""
    return [(column["name"], _describe(column)) for column in schema["columns"]]


def _describe(column: Column) -> str:
    if column["role"] == "target":
        return "target"
    if column.get("reason") == WEIGHTS:
        return "weights of the rows"
    if column["role"] == "ignored":
        return f"left out: {column['reason']}" if "reason" in column else "left out"
    return reader_for(column).describe()


def infer_input(field: Field, forced: Kind | None, how: Inference) -> Inferred:
    """How a column of a training table is taken: as the `forced` kind, or else as it looks."""
    if forced == "amount":
        return NumericColumn.forced(field)
    if is_blank(field.cells):
        return _unused(field, IS_EMPTY)
    if forced == "text":
        reason = f"each word in it is in fewer than {how.fewest_for_text} rows"
        return TextColumn.infer(field, how) or _unused(field, reason)
    if forced:
        return CategoryColumn.forced(field, how)
    if field.declared.kind == "category":
        return _with_any_text(field, CategoryColumn.forced(field, how), how)
    if field.declared.kind == "weight":
        return _unused(field, WEIGHTS)
    try:
        return _infer_kind(field, how)
    except OddCells as error:
        if error.text.counts[error.odd].max() < 2:  # A lone one is a slip.
            raise
        if are_codes_and_words(field, error, how.fewest):
            return CategoryColumn.infer(field, how)
        column, values = _infer_kind(without_words(field, error, how.notes), how)
        return Inferred(column | {"has_words": True}, values)


def _infer_kind(field: Field, how: Inference) -> Inferred:
    if dates := DateColumn.infer(field, how.order):
        durations = looks_like_durations(dates) and NumericColumn.infer_durations(field)
        return durations or dates
    if identifies_rows(field):
        return _unused(field, IDENTIFIES)
    return _with_any_text(field, _infer_by_values(in_bulk(field), how), how)


def _infer_by_values(field: Field, how: Inference) -> Inferred:
    """The kind of a column that holds neither dates nor the rows' identifiers."""
    if durations := NumericColumn.infer_durations(field):
        return durations
    if are_distinct_words(field):
        return _unused(field, HARDLY_REPEATS)
    if codes := CodeColumn.infer_long(field, how) or CodeColumn.infer_lettered(field, how):
        return codes
    if numbers := NumericColumn.infer(field):
        return CodeColumn.infer_numbered(field, numbers, how) or numbers
    return CategoryColumn.infer(field, how)


def _with_any_text(field: Field, found: Inferred, how: Inference) -> Inferred:
    """Phrases are text if they would be left out, and also if they make very many categories."""
    column, most = found.column, MOST_UNEMBEDDED if how.backbone else MAX_CATEGORIES
    is_unused = column["role"] == "ignored"
    has_many = (
        kind_of(column) == "category" and len(stored_values(column)) + column.get("rare", 0) > most
    )
    may_be_text = (is_unused or has_many) and how.fewest_for_text and has_phrases(field.cells)
    if not (may_be_text and (text := TextColumn.infer(field, how))):
        return found
    return text if is_unused else Inferred(text.column | column)


def _unused(field: Field, reason: str) -> Inferred:
    return Inferred(left_out(field.name, reason))

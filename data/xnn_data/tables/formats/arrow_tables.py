"""An Arrow table as a `Table`. One that pandas wrote is read as its frame would be."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from xnn_data.errors import StrPath
from xnn_data.request import Request
from xnn_data.schema import inputs_of, kind_of
from xnn_data.tables.columns.match import known_names
from xnn_data.tables.formats.arrow import column_from_arrow, convert_columns
from xnn_data.tables.formats.nested import Named, flattened
from xnn_data.tables.formats.pandas_types import pandas_column
from xnn_data.tables.table import Table, TypedColumn, check_shape, listed, make_table, name_key

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def table_from_arrow(
    source: StrPath, table: pa.Table, request: Request, coded: Collection[str] = ()
) -> tuple[Table, list[str]]:
    """The table, and a note about the index that was left out, unless the request names it.

    A dictionary declares categories, except in the columns that were `coded` only for speed.
    """
    about, known = table.schema.pandas_metadata or {}, set(map(name_key, known_names(request)))
    index = [name for name in about.get("index_columns", ()) if isinstance(name, str)]
    index = [name for name in index if name in table.column_names and name_key(name) not in known]
    names = enumerate(table.column_names)
    table = table.select(
        [i for i, n in names if n not in index and not _UNNAMED_INDEX.fullmatch(n)]
    )
    check_shape(source, table.shape)
    described = about.get("columns", ())
    categorical = {c.get("field_name") for c in described if c.get("pandas_type") == "categorical"}
    named = _flat_columns(source, table, known, _saved_as_ordinals(request))
    del table
    titles, columns = [name for name, _ in named], [column for _, column in named]
    del named
    typed = [
        column.of_kind("category" if title in categorical else None)
        if title in categorical or title in coded
        else column
        for title, column in zip(titles, convert_columns(columns), strict=True)
    ]
    index = [name for name in index if not _UNNAMED_INDEX.fullmatch(name)]
    note = f"The frame's index, {listed(index)}, is no input; reset_index() makes it a column."
    return make_table(source, titles, typed), [note] if index else []


def nested_columns(name: str, series: Any, whole: Collection[str]) -> list[tuple[str, TypedColumn]]:
    """The columns in a pandas column of lists or dictionaries; none if it stays one column."""
    try:
        column = pa.chunked_array([pa.array(series, from_pandas=True)])
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # The cells differ in type.
        return []
    return [
        (title, part if isinstance(part, TypedColumn) else column_from_arrow(part))
        for title, part in flattened(name, column, whole)
        if title != name
    ]


def _saved_as_ordinals(request: Request) -> set[str]:
    """Schemas up to 0.2.0 took a file's periods by their ordinal numbers."""
    inputs = inputs_of(request.schema) if request.schema else []
    return {c["name"] for c in inputs if kind_of(c) == "amount" and "unit" not in c}


def _flat_columns(
    source: StrPath, table: pa.Table, whole: Collection[str], ordinals: Collection[str]
) -> list[Named]:
    named: list[Named] = []
    for field, column in zip(table.schema, table.columns, strict=True):
        if field.name not in ordinals and (typed := pandas_column(source, field, column)):
            named.append((field.name, typed))
        else:
            named += flattened(field.name, column, whole)
    return named

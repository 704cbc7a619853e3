"""Arrow's tables and columns as a `Table` and its typed columns.

A table that pandas wrote is read as its frame would be. Structs, and lists of numbers, become
columns of their own.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from xnn_data.errors import StrPath, require
from xnn_data.limits import MAX_COLUMNS
from xnn_data.request import Request
from xnn_data.schema import DURATION, Schema, inputs_of
from xnn_data.tables.buffers import fixed_width_values
from xnn_data.tables.cells import BOOLEANS, EXACT_LIMIT, NOT_A_TIME, cells_from_objects
from xnn_data.tables.columns.zones import offsets_in
from xnn_data.tables.formats.index import with_index
from xnn_data.tables.rows.layout import known_keys
from xnn_data.tables.table import (
    UNDECLARED,
    Cells,
    Declared,
    Noted,
    Text,
    TypedColumn,
    check_shape,
    listed,
    make_table,
    name_key,
)

# Arrow keeps freed memory for itself, so it is told to return it after this many cells.
RELEASE_CELLS = 4_000_000
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_BRACKETS = {"right": "({}]", "left": "[{})", "both": "[{}]", "neither": "({})"}

# A column that is still Arrow's, or is typed already.
AnyColumn: TypeAlias = pa.ChunkedArray | TypedColumn
Named = tuple[str, AnyColumn]


class Strings(Sequence[str]):
    """An Arrow array of strings, followed by "". Each becomes a `str` only when it is read."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array) + 1

    def __getitem__(self, index: Any) -> Any:
        return "" if index == len(self.array) else self.array[index].as_py() or ""

    def __iter__(self) -> Iterator[str]:
        return iter([*(value or "" for value in self.array.to_pylist()), ""])

    def halves(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The strings split at their first space: the distinct pieces, and each half's codes.

        A string without a space has its only piece twice. The last, empty string is left out.
        """
        from pyarrow import compute

        split = compute.split_pattern(self.array.cast(pa.large_string()), " ", max_splits=1)
        pieces = split.values.dictionary_encode()
        codes, starts = (
            fixed_width_values([a], "i4", np.intp, 0) for a in (pieces.indices, split.offsets)
        )
        return pieces.dictionary.to_pylist(), codes[starts[:-1]], codes[starts[1:] - 1]


def table_from_arrow(
    source: StrPath, table: pa.Table, request: Request, coded: Collection[str] = ()
) -> Noted:
    """The table, with a note if a pandas index was left out.

    An index stays if it holds dates, or is asked for. A dictionary type declares categories, except
    in the columns that were `coded` only for speed.
    """
    about, known = table.schema.pandas_metadata or {}, known_keys(request)
    index = [name for name in about.get("index_columns", ()) if name in table.column_names]
    levels = index if any(_is_time(table.field(name)) for name in index) else []
    index = [name for name in index if name not in levels and name_key(name) not in known]
    names = enumerate(table.column_names)
    own = [i for i, n in names if n not in (*index, *levels) and not UNNAMED_INDEX.fullmatch(n)]
    table = table.select([*own, *levels])
    check_shape(source, (len(table), len(own)))
    described = about.get("columns", ())
    categorical = {c.get("field_name") for c in described if c.get("pandas_type") == "categorical"}
    named = _flat_columns(source, table, known, request.schema)
    del table
    titles, columns = [name for name, _ in named], [column for _, column in named]
    del named
    typed = [
        column.of_kind("category" if title in categorical else None)
        if title in categorical or title in coded
        else column
        for title, column in zip(titles, convert_columns(columns), strict=True)
    ]
    index = [name for name in index if not UNNAMED_INDEX.fullmatch(name)]
    note = f"The frame's index, {listed(index)}, is no input; reset_index() makes it a column."
    width = len(typed) - len(levels)
    made = make_table(source, titles[:width], typed[:width])
    labels = [None if UNNAMED_INDEX.fullmatch(name) else name for name in levels]
    return with_index(made, list(zip(labels, typed[width:], strict=True))), [note] if index else []


def _is_time(field: pa.Field) -> bool:
    is_date = pa.types.is_timestamp(field.type) or pa.types.is_date(field.type)
    return is_date or _extension(field)[0] == "pandas.period"


def nested_columns(name: str, series: Any, whole: Collection[str]) -> list[tuple[str, TypedColumn]]:
    """The columns in a pandas column of lists or dictionaries; none if it stays one column."""
    try:
        column = pa.chunked_array([pa.array(series, from_pandas=True)])
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # The cells differ in type.
        return []
    return [
        (title, part if isinstance(part, TypedColumn) else column_from_arrow(part))
        for title, part in _flattened(name, column, whole)
        if title != name
    ]


def convert_columns(columns: list[AnyColumn]) -> list[TypedColumn]:
    """The `columns` as typed ones. The list is emptied, so that none is in memory twice."""
    converted, freed = [], 0
    while columns:
        is_typed = isinstance(columns[-1], TypedColumn)
        converted.append(columns.pop() if is_typed else column_from_arrow(columns.pop()))
        freed += len(converted[-1].cells)
        if freed > RELEASE_CELLS:
            pa.default_memory_pool().release_unused()
            freed = 0
    return converted[::-1]


def column_from_arrow(column: pa.ChunkedArray) -> TypedColumn:
    """The cells, and what their type declares: categories, durations or a time zone."""
    kind, cells, declared = column.type, _cells(column), UNDECLARED
    if pa.types.is_dictionary(kind):
        declared = Declared("category")
    elif pa.types.is_duration(kind):
        declared = Declared(unit=DURATION)
    elif pa.types.is_timestamp(kind) and kind.tz and isinstance(cells, np.ndarray):
        declared = Declared(offsets=offsets_in(kind.tz, cells))
    return TypedColumn(cells, declared)


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _cells(column: pa.ChunkedArray) -> Cells:
    kind = column.type
    if pa.types.is_dictionary(kind):
        # Arrow cannot unify dictionaries that hold a null, or outgrow their type of index.
        if not (is_string(kind.value_type) and _share_dictionary(column.chunks)):
            plain = pa.large_string() if is_string(kind.value_type) else kind.value_type
            decoded = [one.dictionary.cast(plain).take(one.indices) for one in column.chunks]
            return _cells(pa.chunked_array(decoded))
        values = Strings(column.chunk(0).dictionary)
        indices = [chunk.indices for chunk in column.chunks]
        return Text(
            values, fixed_width_values(indices, _stored(kind.index_type), np.int32, len(values) - 1)
        )
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        numbers = fixed_width_values(column.chunks, _stored(kind), np.float64, np.nan)
        is_long = pa.types.is_integer(kind) and kind.bit_width == 64
        if not (is_long and max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) >= EXACT_LIMIT):
            return numbers
        return _cells(column.cast(pa.string()))
    if is_string(kind):
        strings = column.cast(pa.large_string()) if kind == pa.string_view() else column
        return _cells(strings.dictionary_encode())
    if pa.types.is_boolean(kind):
        return Text(
            (*BOOLEANS, ""), fixed_width_values(column.cast(pa.int8()).chunks, "i1", np.int32, 2)
        )
    if pa.types.is_decimal(kind):  # Through text, for the float that a CSV would give.
        return _cells(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return _times(column)
    return cells_from_objects(column.to_pylist())


def _share_dictionary(chunks: list[pa.Array]) -> bool:
    return all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks[1:])


def _times(column: pa.ChunkedArray) -> np.ndarray:
    kind = column.type
    unit = "D" if kind == pa.date32() else "ms" if kind == pa.date64() else kind.unit
    ticks = fixed_width_values(column.chunks, f"i{kind.byte_width}", np.int64, NOT_A_TIME)
    if pa.types.is_duration(kind):
        return ticks.view(f"m8[{unit}]") / np.timedelta64(1, "s")
    code = "m8" if pa.types.is_time(kind) else "M8"
    return ticks.view(f"{code}[{unit}]").astype(f"{code}[us]", copy=False)


def _stored(kind: pa.DataType) -> str:
    letter = (
        "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    )
    return f"{letter}{kind.byte_width}"


def _flat_columns(
    source: StrPath, table: pa.Table, whole: Collection[str], schema: Schema | None
) -> list[Named]:
    ordinals = {one["name"] for one in inputs_of(schema) if one.get("ordinals")} if schema else ()
    saved = [one["name"] for one in schema["columns"]] if schema else []
    named: list[Named] = []
    for field, column in zip(table.schema, table.columns, strict=True):
        if field.name not in ordinals and (typed := _pandas_column(source, field, column)):
            named.append((field.name, typed))
        else:
            named += _flattened(field.name, column, whole, saved)
    return named


def _flattened(
    name: str, column: pa.ChunkedArray, whole: Collection[str], saved: Sequence[str] = ()
) -> Iterator[Named]:
    """The columns in `column`, named `point.x` or `embedding[0]`, or else `column` itself.

    The column stays as it is if its `name_key` is in `whole`, or if its lists differ in length.
    If it is empty, it shows no shape, and stands for those of the `saved` columns that it made.
    """
    kind, starts = column.type, (f"{name}[", f"{name}.")
    if not (pa.types.is_nested(kind) or pa.types.is_null(kind)) or name_key(name) in whole:
        yield name, column
    elif pa.types.is_struct(kind) and kind.num_fields:
        for member, part in zip(kind, column.flatten(), strict=True):
            yield from _flattened(f"{name}.{member.name}", part, whole, saved)
    elif (matrix := _as_matrix(column)) is not None:
        for index, numbers in enumerate(matrix):
            yield f"{name}[{index}]", TypedColumn(numbers)
    elif (made := [one for one in saved if one.startswith(starts)]) and not any(column.to_pylist()):
        yield from ((one, TypedColumn(np.full(len(column), np.nan))) for one in made)
    else:
        yield name, column


def _as_matrix(column: pa.ChunkedArray) -> np.ndarray | None:
    """Lists of numbers that all have one length, as (length, rows) with NaN for a missing list."""
    from pyarrow import compute

    kind, lists = column.type, (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    if not isinstance(kind, lists):
        return None
    if not (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)):
        return None
    lengths = compute.list_value_length(column).cast(pa.int64()).chunks
    lengths = fixed_width_values(lengths, "i8", np.int64, 0)
    length, filled = int(lengths.max()), lengths > 0
    if not 0 < length <= MAX_COLUMNS or (lengths[filled] != length).any():
        return None
    numbers = column_from_arrow(compute.list_flatten(column)).cells
    if not isinstance(numbers, np.ndarray):
        return None
    matrix = np.full((length, len(lengths)), np.nan)
    matrix[:, filled] = numbers.reshape(-1, length).T
    return matrix


def _pandas_column(source: StrPath, field: pa.Field, column: pa.ChunkedArray) -> TypedColumn | None:
    """A column of pandas' periods or intervals, spelled as in a frame. None for any other."""
    name, about = _extension(field)
    if name == "pandas.interval":
        brackets = _BRACKETS[about["closed"]]
        texts = [c and brackets.format(f"{c['left']}, {c['right']}") for c in column.to_pylist()]
        typed = TypedColumn(cells_from_objects(texts))
    elif name == "pandas.period":
        require(source, "pandas")
        import pandas

        ordinals = [NOT_A_TIME if cell is None else cell for cell in column.to_pylist()]
        codes, periods = pandas.PeriodIndex.from_ordinals(ordinals, freq=about["freq"]).factorize()
        typed = TypedColumn(
            cells_from_objects([*periods.tolist(), None])[codes], Declared("period")
        )
    else:
        return None
    return typed.of_kind("category") if pa.types.is_dictionary(field.type) else typed


def _extension(field: pa.Field) -> tuple[str, Any]:
    """The name and settings of a pandas type. Until pandas is loaded, they are only metadata."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    stored = field.metadata or {}
    name = getattr(kind, "extension_name", stored.get(b"ARROW:extension:name", b"").decode())
    if not name.startswith("pandas."):
        return "", None
    is_known = isinstance(kind, pa.ExtensionType)
    about = kind.__arrow_ext_serialize__() if is_known else stored[b"ARROW:extension:metadata"]
    return name, json.loads(about)

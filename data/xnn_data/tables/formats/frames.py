"""Tables in memory: pandas, Polars and Arrow tables, and arrays of objects or text."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from xnn_data.errors import DataError, StrPath, require
from xnn_data.request import Request
from xnn_data.tables.cells import column_from_array, column_from_objects, is_empty
from xnn_data.tables.formats.index import with_index
from xnn_data.tables.rows.layout import known_keys
from xnn_data.tables.table import Declared, Table, TypedColumn, check_shape, make_table

# Arrow has no such types, so they are read as text.
POLARS_LONG_INTEGERS = ("Int128", "UInt128")
TIME_TYPES = ("datetime64", "datetime", "date", "period")  # as pandas infers them


def is_frame(source: Any) -> bool:
    is_table = hasattr(type(source), "columns")  # unlike a series
    return is_table and (hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__"))


def table_from_frame(source: StrPath, frame: Any, request: Request) -> Table:
    if not hasattr(frame, "iloc"):
        require(source, "pyarrow")
        from xnn_data.tables.formats.arrow import table_from_arrow

        return table_from_arrow(source, _as_arrow(source, frame), request)[0]
    check_shape(source, frame.shape)
    labels, whole = frame.columns.tolist(), known_keys(request)
    named = [each for label, series in frame.items() for each in _columns(label, series, whole)]
    titles, columns = [title for title, _ in named], [column for _, column in named]
    is_numbered = all(isinstance(label, int | np.integer) for label in labels)
    has_positions = is_numbered and labels == list(range(len(columns)))
    table = make_table(source, None if has_positions else titles, columns, is_numbered)
    levels = list(map(frame.index.get_level_values, range(frame.index.nlevels)))
    if not any(level.inferred_type in TIME_TYPES for level in levels):
        return table
    return with_index(table, [(one.name, _column_from_series(one.to_series())) for one in levels])


def table_from_array(source: StrPath, array: np.ndarray, titles: list[str] | None = None) -> Table:
    check_shape(source, array.shape)
    return make_table(source, titles, [column_from_array(column) for column in array.T])


def _as_arrow(source: StrPath, frame: Any) -> Any:
    import pyarrow as pa

    if type(frame).__module__.startswith("polars"):
        kinds = {name: str(kind) for name, kind in frame.schema.items()}
        if objects := [name for name, kind in kinds.items() if kind == "Object"]:
            raise DataError(source, f"column {objects[0]!r} holds objects; cast it or drop it")
        frame = frame.cast({name: str for name in kinds if kinds[name] in POLARS_LONG_INTEGERS})
    try:
        return pa.RecordBatchReader.from_stream(frame).read_all()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(source, f"has a column of a type that cannot be read ({error})") from error


def _columns(label: Any, series: Any, whole: set[str]) -> list[tuple[Any, TypedColumn]]:
    """A pandas column with its label, or the columns that its lists or dictionaries hold."""
    if series.dtype.kind == "O" and find_spec("pyarrow"):
        first = next((value for value in series.array if not is_empty(value)), None)
        if isinstance(first, list | tuple | dict | np.ndarray):
            from xnn_data.tables.formats.arrow import nested_columns

            if nested := nested_columns(str(label), series, whole):
                return nested
    return [(label, _column_from_series(series))]


def _column_from_series(series: Any) -> TypedColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return column_from_array(series.to_numpy(copy=dtype.kind in "fM"))
    if getattr(dtype, "tz", None) is not None:
        utc, clock = (
            each.to_numpy() for each in (series.dt.tz_convert(None), series.dt.tz_localize(None))
        )
        offsets = (clock - utc) / np.timedelta64(1, "m")
        return TypedColumn(column_from_array(utc).cells, Declared(offsets=offsets))
    if getattr(dtype, "storage", None) == "pyarrow":
        import pyarrow as pa

        from xnn_data.tables.formats.arrow import column_from_arrow

        return column_from_arrow(pa.chunked_array(series.array.__arrow_array__()))
    codes, distinct = series.array.factorize()  # A missing value has the code -1.
    cells, declared = column_from_objects([*distinct.tolist(), None])
    if dtype.name == "category" or dtype.name.startswith("period"):
        declared = declared._replace(kind="category" if dtype.name == "category" else "period")
    return TypedColumn(cells[codes], declared.for_rows(codes))

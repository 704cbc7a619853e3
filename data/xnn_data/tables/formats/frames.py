"""Tables in memory: pandas, Polars and Arrow tables, and arrays of objects or text."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from xnn_data.errors import DataError, StrPath, require
from xnn_data.request import Request
from xnn_data.tables.cells import column_from_array, is_empty
from xnn_data.tables.columns.match import known_names
from xnn_data.tables.formats.series import column_from_series
from xnn_data.tables.table import Table, TypedColumn, check_shape, make_table, name_key

# Arrow has no such types.
POLARS_LONG_INTEGERS = ("Int128", "UInt128")


def is_frame(source: Any) -> bool:
    is_series = not hasattr(type(source), "columns")
    return not is_series and (hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__"))


def table_from_frame(source: StrPath, frame: Any, request: Request) -> Table:
    if not hasattr(frame, "iloc"):
        require(source, "pyarrow")
        from xnn_data.tables.formats.arrow_tables import table_from_arrow

        return table_from_arrow(source, _as_arrow(source, frame), request)[0]
    check_shape(source, frame.shape)
    labels, whole = frame.columns.tolist(), set(map(name_key, known_names(request)))
    named = [each for label, series in frame.items() for each in _columns(label, series, whole)]
    titles, columns = [title for title, _ in named], [column for _, column in named]
    is_numbered = all(isinstance(label, int | np.integer) for label in labels)
    has_positions = is_numbered and labels == list(range(len(columns)))
    return make_table(source, None if has_positions else titles, columns, is_numbered)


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
            from xnn_data.tables.formats.arrow_tables import nested_columns

            if nested := nested_columns(str(label), series, whole):
                return nested
    return [(label, column_from_series(series))]

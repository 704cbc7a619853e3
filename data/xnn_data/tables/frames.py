"""Tables in memory: pandas, Polars and Arrow tables, and arrays of objects or text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from xnn_data.errors import DataError, StrPath, require
from xnn_data.labels import tidy
from xnn_data.tables.cells import cells_from_array, cells_from_objects
from xnn_data.tables.table import Cells, Header, Table

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def is_frame(source: Any) -> bool:
    is_series = not hasattr(type(source), "columns")
    return not is_series and (hasattr(source, "iloc") or hasattr(source, "__arrow_c_stream__"))


def table_from_frame(source: StrPath, frame: Any) -> Table:
    if not hasattr(frame, "iloc"):
        require(source, "pyarrow")
        import pyarrow as pa

        return table_from_arrow(source, pa.RecordBatchReader.from_stream(frame).read_all())
    _check_shape(source, frame.shape)
    labels = frame.columns.tolist()
    titles = None if all(isinstance(label, int | np.integer) for label in labels) else labels
    return make_table(source, titles, [_cells_from_series(series) for _, series in frame.items()])


def table_from_arrow(source: StrPath, table: Any) -> Table:
    from xnn_data.tables.arrow import convert_columns

    kept = [i for i, name in enumerate(table.column_names) if not _PANDAS_INDEX.fullmatch(name)]
    table = table.select(kept)
    _check_shape(source, table.shape)
    titles, columns = table.column_names, table.columns
    del table
    return make_table(source, titles, convert_columns(columns))


def table_from_array(source: StrPath, array: np.ndarray, titles: list[str] | None = None) -> Table:
    _check_shape(source, array.shape)
    return make_table(source, titles, [cells_from_array(column) for column in array.T])


def make_table(source: StrPath, titles: Sequence[Any] | None, columns: list[Cells]) -> Table:
    """A table whose rows are numbered from 0."""
    names = None if titles is None else [tidy(str(title)) for title in titles]
    return Table(Header(source, names, len(columns)), columns, np.arange(len(columns[0])))


def _check_shape(source: StrPath, shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise DataError(source, "has no rows" if shape[1] else "has no columns")


def _cells_from_series(series: Any) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return cells_from_array(series.to_numpy(copy=dtype.kind in "fM"))
    if getattr(dtype, "tz", None) is not None:
        return cells_from_array(series.dt.tz_convert(None).to_numpy())
    if getattr(dtype, "storage", None) == "pyarrow":
        import pyarrow as pa

        from xnn_data.tables.arrow import cells_from_arrow

        return cells_from_arrow(pa.chunked_array(series.array.__arrow_array__()))
    codes, distinct = series.array.factorize()  # An empty cell has the code -1.
    return cells_from_objects([*distinct.tolist(), None])[codes]

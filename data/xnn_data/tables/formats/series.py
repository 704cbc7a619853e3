"""A typed column from one of pandas."""

from typing import Any

import numpy as np

from xnn_data.tables.cells import column_from_array, column_from_objects
from xnn_data.tables.table import Declared, TypedColumn


def column_from_series(series: Any) -> TypedColumn:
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
    if dtype.name == "category":
        declared = declared._replace(kind="category")
    return TypedColumn(cells[codes], declared.for_rows(codes))

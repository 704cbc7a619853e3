"""Arrow's structs, and lists of numbers, as columns of their own."""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from xnn_data.limits import MAX_COLUMNS
from xnn_data.tables.formats.arrow import column_from_arrow, fixed_width_values
from xnn_data.tables.table import TypedColumn, name_key

Named = tuple[str, pa.ChunkedArray | TypedColumn]


def flattened(name: str, column: pa.ChunkedArray, whole: Collection[str]) -> Iterator[Named]:
    """The columns in `column`, named `point.x` or `embedding[0]`, or else `column` itself.

    It stays as it is if its `name_key` is in `whole`, or if its lists differ in length.
    """
    kind = column.type
    if not pa.types.is_nested(kind) or name_key(name) in whole:
        yield name, column
    elif pa.types.is_struct(kind) and kind.num_fields:
        for member, part in zip(kind, column.flatten(), strict=True):
            yield from flattened(f"{name}.{member.name}", part, whole)
    elif (matrix := _as_matrix(column)) is not None:
        for index, numbers in enumerate(matrix):
            yield f"{name}[{index}]", TypedColumn(numbers)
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

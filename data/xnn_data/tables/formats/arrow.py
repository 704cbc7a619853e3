"""Typed columns from Arrow's.

Arrow's `to_numpy` and `array` import pandas where it is installed, which takes longer than a
whole prediction, so the buffers are read directly.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from xnn_data.schema import DURATION
from xnn_data.tables.cells import BOOLEANS, EXACT_LIMIT, NOT_A_TIME, cells_from_objects
from xnn_data.tables.columns.zones import offsets_in
from xnn_data.tables.table import UNDECLARED, Cells, Declared, Text, TypedColumn

# Arrow keeps freed memory for itself, so it is told to return it after this many cells.
RELEASE_CELLS = 4_000_000


class Strings(Sequence[str]):
    """Arrow's strings and a last, empty one. They become Python's only when they are read."""

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array) + 1

    def __getitem__(self, index: Any) -> Any:
        return "" if index == len(self.array) else self.array[index].as_py() or ""

    def __iter__(self) -> Iterator[str]:
        return iter([*(value or "" for value in self.array.to_pylist()), ""])

    def halves(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The strings split at their first space: the distinct pieces, and each one's two codes.

        A string without a space has its only piece twice. The last, empty string is left out.
        """
        from pyarrow import compute

        split = compute.split_pattern(self.array.cast(pa.large_string()), " ", max_splits=1)
        pieces = split.values.dictionary_encode()
        codes, starts = (
            fixed_width_values([a], "i4", np.intp, 0) for a in (pieces.indices, split.offsets)
        )
        return pieces.dictionary.to_pylist(), codes[starts[:-1]], codes[starts[1:] - 1]


def convert_columns(columns: list[pa.ChunkedArray | TypedColumn]) -> list[TypedColumn]:
    """The `columns` as typed ones. The list is emptied on the way, to hold each column once."""
    converted, freed = [], 0
    while columns:
        is_typed = isinstance(columns[-1], TypedColumn)
        converted.append(columns.pop() if is_typed else column_from_arrow(columns.pop()))
        freed += len(converted[-1].cells)
        if freed > RELEASE_CELLS:
            pa.default_memory_pool().release_unused()
            freed = 0
    return converted[::-1]


def arrow_buffer(data: bytes) -> pa.Buffer:
    """A copy: if Arrow's threads let go of Python's memory during exit, Python aborts."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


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
        if not is_string(kind.value_type):
            return _cells(pa.chunked_array([c.dictionary.take(c.indices) for c in column.chunks]))
        if not _share_dictionary(column.chunks):
            column = column.unify_dictionaries()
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
    """Arrow would unify even one shared dictionary, once for every chunk."""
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


def fixed_width_values(chunks: list[pa.Array], stored: str, dtype: type, null: float) -> np.ndarray:
    """Chunks of fixed-width values as one array of `dtype`."""
    result: np.ndarray = np.empty(sum(map(len, chunks)), dtype)
    start = 0
    for chunk in filter(len, chunks):
        validity, data = chunk.buffers()
        end = chunk.offset + len(chunk)
        part = result[start : start + len(chunk)]
        part[:] = np.frombuffer(data, stored, end)[chunk.offset :]
        if chunk.null_count:
            valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")
            part[valid[chunk.offset :] == 0] = null
        start += len(chunk)
    return result

"""Which columns of a text file can be parsed whole, without a look at each distinct value."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from xnn_data.labels import has_leading_zero
from xnn_data.request import Request, as_list
from xnn_data.schema import Column
from xnn_data.tables.columns.bulk_numbers import read_in_bulk
from xnn_data.tables.columns.match import find_targets, match_inputs
from xnn_data.tables.columns.numbers import saved_decimal
from xnn_data.tables.columns.zones import fixed_offset
from xnn_data.tables.formats.arrow import column_from_arrow
from xnn_data.tables.rows.layout import SAMPLE_ROWS
from xnn_data.tables.spelling.numbers import is_ambiguous, is_missing, is_plain, parse_number
from xnn_data.tables.table import FEW_VALUES, Declared, Header, Text, TypedColumn

TEXT = pa.dictionary(pa.int32(), pa.string())
# Two kinds of column are read as plain strings, and then `finished`. Their types tell them apart.
SPELLED_NUMBERS, ZONED_TIMES = pa.large_string(), pa.string()
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(Z|[+-]\d\d:?\d\d)?")
_ZONE = re.compile(r"(Z|[+-]\d\d(:?\d\d)?)$")
_LONG_FRACTION = re.compile(r"[.,]\d{4}")

Types = dict[int, pa.DataType]


def column_types(
    header: Header, body: list[list[str]], separator: str, decimal: str | None, request: Request
) -> Types:
    """The columns that Arrow may parse, judged by their first cells. Others keep their spelling."""

    def is_marked_otherwise(column: Column) -> bool:
        saved = saved_decimal(column, separator) if "kind" in column else None
        return saved not in (None, decimal or ".")

    spelled = {header.find(name) for name in as_list(request.categorical) if not request.schema}
    for index, column in match_inputs(header, request.schema, request) if request.schema else ():
        if "categories" in column or is_marked_otherwise(column):
            spelled.add(index)
    targets = find_targets(header, request) if request.wants_own_labels else []
    columns = zip(*body, strict=True)
    samples = [{cell for cell in set(cells) if not is_missing(cell)} for cells in columns]
    spelled.update(
        index
        for index, column in targets
        if "categories" in column
        or is_marked_otherwise(column)
        or (samples and _may_be_classes(samples[index]))
    )
    types = {}
    for index, cells in enumerate(samples):
        if not cells or index in spelled:
            continue
        if _are_plain_numbers(cells, separator, decimal):
            types[index] = pa.float64()
        elif all(times := [_ISO_TIME.fullmatch(cell) for cell in cells]):
            types[index] = ZONED_TIMES if times[0] and times[0][1] else pa.timestamp("us")
        elif len(cells) > FEW_VALUES and _are_spelled_numbers(cells, decimal):
            types[index] = SPELLED_NUMBERS
    return types


def _may_be_classes(cells: Collection[str]) -> bool:
    """Whether a target's first values could be classes whose spelling matters, such as 1.10."""
    return len(cells) < 0.75 * SAMPLE_ROWS and not any(map(_LONG_FRACTION.search, cells))


def _are_spelled_numbers(cells: Collection[str], decimal: str | None) -> bool:
    """Whether `cells` are numbers such as `$3` or `1,200`, and no codes or names like `3 star`."""
    if all(map(str.isdecimal, cells)) or any(cell.strip()[-1].isalpha() for cell in cells):
        return False
    return all(parse_number(cell, decimal or ".") for cell in cells)


def _are_plain_numbers(cells: Collection[str], separator: str, decimal: str | None) -> bool:
    if decimal is None and any(is_ambiguous(cell, separator) for cell in cells):
        return False
    if all(map(str.isdigit, cells)):
        lengths = set(map(len, cells))
        # Codes have one length, and their leading zeros may come only further down.
        if max(lengths) > 15 or (len(lengths) == 1 < len(cells) and 2 <= max(lengths) <= 5):
            return False
    return all(is_plain(cell, decimal or ".") and not has_leading_zero(cell) for cell in cells)


def finished(
    columns: list[pa.ChunkedArray], separator: str, decimal: str | None
) -> list[pa.ChunkedArray | TypedColumn]:
    """The `columns`, with plain strings parsed if all their cells allow it. The list is reused."""
    for index, column in enumerate(columns):
        if column.type == SPELLED_NUMBERS:
            columns[index] = _numbers(column, separator, decimal) or column
        elif column.type == ZONED_TIMES:
            columns[index] = _zoned_times(column) or column
    return columns


def _numbers(column: pa.ChunkedArray, separator: str, decimal: str | None) -> TypedColumn | None:
    found = read_in_bulk(column.chunks, decimal, separator)
    if found and found.decimal not in (None, decimal or "."):  # A saved schema may not allow it.
        return None
    return found and TypedColumn(found.numbers, Declared(unit=found.unit, decimal=found.decimal))


def _zoned_times(column: pa.ChunkedArray) -> TypedColumn | None:
    from pyarrow import compute

    ends = column_from_arrow(compute.utf8_slice_codeunits(column, -len("+00:00"))).cells
    assert isinstance(ends, Text)
    zones = [match and fixed_offset(match[1]) for match in map(_ZONE.search, ends.values)]
    if any(
        zone is None and not is_missing(end) for zone, end in zip(zones, ends.values, strict=True)
    ):
        return None
    offsets = np.array(zones, float)[ends.codes]
    filled = ~np.isnan(offsets)
    if not filled.all():
        bits = pa.py_buffer(np.packbits(filled, bitorder="little"))
        column = column.filter(pa.Array.from_buffers(pa.bool_(), len(filled), [None, bits]))
    try:
        parsed = column_from_arrow(column.cast(pa.timestamp("us", "UTC"))).cells
    except pa.ArrowInvalid:
        return None
    times = np.full(len(filled), "NaT", "datetime64[us]")
    times[filled] = parsed
    return TypedColumn(times, Declared(offsets=offsets))

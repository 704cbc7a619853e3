"""Splitting delimited text into columns, through Arrow.

Where the first rows allow it, a column is parsed in bulk, without a look at each distinct value.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from xnn_data.errors import DataError
from xnn_data.files import decode_text, read_bytes
from xnn_data.labels import has_leading_zero
from xnn_data.request import Request, as_list
from xnn_data.schema import Column
from xnn_data.tables.buffers import arrow_buffer
from xnn_data.tables.columns.bulk_numbers import read_in_bulk
from xnn_data.tables.columns.match import find_targets, match_inputs
from xnn_data.tables.columns.numbers import saved_decimal
from xnn_data.tables.columns.zones import fixed_offset
from xnn_data.tables.formats.arrow import AnyColumn, column_from_arrow
from xnn_data.tables.formats.csv_records import padded_records
from xnn_data.tables.rows.layout import SAMPLE_ROWS, TableLayout, split_rows
from xnn_data.tables.rows.skipped import MOST_NOTES
from xnn_data.tables.spelling.numbers import (
    MISSING,
    SPREADSHEET_ERRORS,
    is_ambiguous,
    is_missing,
    is_plain,
    parse_number,
)
from xnn_data.tables.table import FEW_VALUES, Declared, Header, Text, TypedColumn

BLOCK_BYTES = 8 * 2**20
# Each retry reads the file again, so past this many every column is read as text.
MAX_RETRIES = 8
NULLS = [
    spell(word) for word in MISSING | SPREADSHEET_ERRORS for spell in (str, str.upper, str.title)
]
TEXT = pa.dictionary(pa.int32(), pa.string())
# These two kinds of column are read as plain strings, and parsed by `finished`. Each has its own
# string type, only so that `finished` can tell them apart.
SPELLED_NUMBERS, ZONED_TIMES = pa.large_string(), pa.string()
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(Z|[+-]\d\d:?\d\d)?")
_ZONE = re.compile(r"(Z|[+-]\d\d(:?\d\d)?)$")
_QUOTED = re.compile(rb'"[^"]*"')
_LONG_FRACTION = re.compile(r"[.,]\d{4}")

Types = dict[int, pa.DataType]


class Dialect(NamedTuple):
    """How a file is written. Its data begins at the byte `offset`, with the rows in `sample`."""

    separator: str
    decimal: str | None
    layout: TableLayout
    sample: list[list[str]]
    offset: int


class Splitter:
    """Arrow's CSV reader, run on some `text`, or without that on the file at `path`."""

    def __init__(self, path: Path, text: bytes | None, dialect: Dialect) -> None:
        self.path = path
        self.separator, self.decimal, self.layout, _, self.offset = dialect
        self.uneven: list[csv.InvalidRow] = []
        self.notes = 0  # how many of the uneven rows are not blank
        self.first_short = 0  # the number of the first row that was padded, if any was
        self.buffer = None if text is None else arrow_buffer(text)
        self.quotes = self.count('"')

    def count(self, character: str) -> int:
        with self._open() as stream:
            blocks = iter(lambda: stream.read(2**18), b"")
            found = (np.frombuffer(block, "u1") == ord(character) for block in blocks)
            return sum(int(np.count_nonzero(each)) for each in found)

    def split(self, types: Types) -> list[pa.ChunkedArray]:
        """The columns. Each one in `types` is parsed as that type, if all its cells allow it."""
        careful, retries = False, 0
        while True:
            try:
                columns = self._read(types, careful).columns
                if not self._pad_short_rows():
                    return columns
            except pa.ArrowInvalid as error:
                column = re.match(r"In CSV column #(\d+)", str(error))
                if column and int(column[1]) in types:
                    del types[int(column[1])]
                    retries += 1
                    types = types if retries < MAX_RETRIES else {}
                elif not careful:
                    self._check_utf8()
                    careful = True
                elif not self._pad_short_rows():
                    raise self._explain(error) from error

    def _pad_short_rows(self) -> bool:
        """Fill up the rows whose last cells were left off, and say whether there were any.

        In training, a short row is a slip if it is the only one, or if other rows do end in an
        empty cell. Between spaces, any cell may be the absent one.
        """
        if not self.uneven or self.first_short or self.separator == " ":
            return False
        width, kinds = self.layout.width, self.layout.kinds
        short = [
            n for n, row in self.uneven_rows().items() if len(row) < width and kinds.is_data(row)
        ]
        if len(short) < (1 if kinds.predicting else 2):
            return False
        with self._open() as stream:
            text = stream.read()
        ends_empty = rf"[^{self.separator}\r\n][{self.separator}]\r?\n".encode()
        if not kinds.predicting and re.search(ends_empty, text):
            return False
        self.buffer = arrow_buffer(padded_records(text, self.separator, width))
        self.first_short, self.offset = short[0], 0
        return True

    def uneven_rows(self) -> dict[int, list[str]]:
        """The cells of the rows that have too few or too many, by their numbers in the file."""
        return {
            row.number + self.layout.rows_above: next(
                split_rows(self.path, row.text, self.separator)
            )
            for row in self.uneven
            if not self._is_blank(row)
        }

    def empty_lines(self) -> list[int]:
        """The numbers of the rows that hold nothing, not even a separator."""
        with self._open() as stream:
            lines = _QUOTED.sub(b"cell", stream.read()).splitlines()
        first = self.layout.rows_above + 1
        return [number for number, line in enumerate(lines, first) if not line.strip(b" ")]

    def _open(self) -> pa.NativeFile:
        stream = pa.OSFile(str(self.path)) if self.buffer is None else pa.BufferReader(self.buffer)
        stream.seek(self.offset)
        return stream

    def _check_utf8(self) -> None:
        """Refuse text that is not UTF-8. Arrow does so too, but names no line."""
        decode_text(self.path, bytes(self.buffer or read_bytes(self.path)))

    def _read(self, types: Types, careful: bool) -> pa.Table:
        """`careful` reads on one thread, so that Arrow can tell the number of an uneven row."""
        self.uneven, self.notes = [], 0
        names = [str(index) for index in range(self.layout.width)]
        with self._open() as stream:
            return csv.read_csv(
                stream,
                csv.ReadOptions(
                    column_names=names, block_size=BLOCK_BYTES, use_threads=not careful
                ),
                csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=bool(self.quotes),
                    ignore_empty_lines=False,
                    invalid_row_handler=self._on_uneven_row if careful else None,
                ),
                csv.ConvertOptions(
                    column_types={name: types.get(int(name), TEXT) for name in names},
                    null_values=NULLS,
                    decimal_point=self.decimal or ".",
                ),
            )

    def _is_blank(self, row: csv.InvalidRow) -> bool:
        return not row.text.strip(' \t"`\x1a' + self.separator)

    def _on_uneven_row(self, row: csv.InvalidRow) -> str:
        self.uneven.append(row)
        if not self._is_blank(row):
            self.notes += 1
        return "skip" if self.notes <= MOST_NOTES else "error"

    def _explain(self, error: Exception) -> DataError:
        if self.notes > MOST_NOTES:
            row = next(row for row in self.uneven if not self._is_blank(row))
            return DataError(
                self.path,
                f"row {row.number + self.layout.rows_above} has {row.actual_columns} cells, "
                f"but the others have {row.expected_columns}",
            )
        return DataError(self.path, f"cannot be read as a table ({error})")


def column_types(header: Header, dialect: Dialect, request: Request) -> Types:
    """The columns that Arrow may parse, judged by their first cells. Others keep their spelling."""
    separator, decimal = dialect.separator, dialect.decimal

    def is_marked_otherwise(column: Column) -> bool:
        saved = saved_decimal(column, separator) if "kind" in column else None
        return saved not in (None, decimal or ".")

    spelled = {header.find(name) for name in as_list(request.categorical) if not request.schema}
    for index, column in match_inputs(header, request.schema, request) if request.schema else ():
        if "categories" in column or is_marked_otherwise(column):
            spelled.add(index)
    targets = find_targets(header, request) if request.wants_own_labels else []
    columns = zip(*dialect.sample, strict=True)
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
) -> list[AnyColumn]:
    """The `columns`, with plain strings parsed where all cells allow it, changed in place."""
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

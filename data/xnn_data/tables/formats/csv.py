"""CSV and its relatives, split by Arrow."""

import io
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from xnn_data.errors import DataError
from xnn_data.files import decode_text, is_packed, read_bytes
from xnn_data.limits import check_bytes, check_values
from xnn_data.request import Request
from xnn_data.tables.columns.match import known_names
from xnn_data.tables.formats.arrow import arrow_buffer, convert_columns
from xnn_data.tables.formats.csv_columns import TEXT, Types, column_types, finished
from xnn_data.tables.formats.csv_folders import csv_parts
from xnn_data.tables.formats.csv_records import folder_records, read_blocks
from xnn_data.tables.rows.layout import (
    LAYOUT_ROWS,
    SAMPLE_ROWS,
    Layout,
    choose_separator,
    find_layout,
    split_rows,
)
from xnn_data.tables.rows.skipped import MOST_NOTES, Surroundings, saved_categories, without_filler
from xnn_data.tables.spelling.numbers import (
    MISSING,
    SPREADSHEET_ERRORS,
    decimal_mark,
)
from xnn_data.tables.table import Header, Table, Text, TypedColumn

BLOCK_BYTES = 8 * 2**20
SAMPLE_BYTES = 4 * 2**20
# A wide table is judged on fewer rows, to keep one prediction quick.
FEWEST_SAMPLE_ROWS = 12
SAMPLE_CELLS = 10_000
# Each retry reads the file again, so past this many every column is read as text.
MAX_RETRIES = 8
NULLS = [
    spell(word) for word in MISSING | SPREADSHEET_ERRORS for spell in (str, str.upper, str.title)
]
BOM = b"\xef\xbb\xbf"
_SPARE_SPACES = re.compile(rb'("[^"]*")|^ +| +(?=[ \r\n]|\Z)', re.MULTILINE)
_QUOTED = re.compile(rb'"[^"]*"')


class Dialect(NamedTuple):
    """How a file is written, by its first rows: the `body` of data begins at the byte `offset`."""

    separator: str
    decimal: str | None
    layout: Layout
    body: list[list[str]]
    offset: int


def read_delimited(path: Path, request: Request) -> tuple[Table, list[str]]:
    """The table in a text file or a folder of them, and notes about the rows that were skipped."""
    # Arrow reads a plain file itself, so that its bytes are never all in memory.
    data = None
    if path.is_dir():
        data = _joined(path, request)
    elif request.encoding:
        data = decode_text(path, read_bytes(path), request.encoding).encode()
    elif is_packed(path):
        data = read_bytes(path)
    start = read_bytes(path, SAMPLE_BYTES + 1) if data is None else data
    separator = _find_separator(path, start, request)
    if separator == " ":
        start = data = single_spaced(data or read_bytes(path))
    dialect = find_dialect(path, start, separator, request)
    return read_rows(path, data, dialect.offset, dialect, request)


def _joined(folder: Path, request: Request) -> bytes:
    """The files in a folder as the text of one."""
    files = csv_parts(folder)
    check_bytes(folder, sum(file.stat().st_size for file in files))
    separator, joined = file_separator(files[0], request), bytearray()
    for records in folder_records(folder, files, separator, request.encoding):
        joined += records.text.data
        check_bytes(folder, len(joined))
    return bytes(joined)


def file_separator(file: Path, request: Request) -> str:
    """The separator of a file that is read in blocks, judged by its first one."""
    start = next(read_blocks(file, request.encoding, SAMPLE_BYTES + 1), b"")
    return _find_separator(file, start, request)


def _find_separator(path: Path, start: bytes, request: Request) -> str:
    return choose_separator(path, decode_text(path, _first_lines(start)), known_names(request))


def find_dialect(path: Path, start: bytes, separator: str, request: Request) -> Dialect:
    rows, ends = _first_rows(path, start, separator)
    known, categories = known_names(request), saved_categories(request)
    layout = find_layout(path, rows, known, categories, request.wants_every_row)
    body = [row for row in rows[layout.rows_above :] if len(row) == layout.width][:SAMPLE_ROWS]
    decimal = decimal_mark({cell for row in body for cell in row})
    if len(start) <= ends[layout.rows_above]:
        raise DataError(path, "has a header but no rows")
    return Dialect(separator, decimal, layout, body, ends[layout.rows_above])


def read_rows(
    path: Path, data: bytes | None, offset: int, dialect: Dialect, request: Request
) -> tuple[Table, list[str]]:
    """The rows from the byte `offset` on, in `data` or else in the file, with notes about them."""
    separator, decimal, layout, body, _ = dialect
    header = Header(path, layout.titles, layout.width)
    types = column_types(header, body, separator, decimal, request)
    splitter = _Splitter(path, data, offset, layout, separator, decimal)
    columns = splitter.split(types)
    check_values(path, (len(columns[0]), layout.width))
    skipped = np.array([row.number for row in splitter.uneven], int)
    numbers = np.delete(np.arange(1, len(columns[0]) + len(skipped) + 1), skipped - 1)
    uneven = splitter.uneven_rows()
    if not len(numbers):
        raise DataError(path, "has a header but no rows")
    typed = convert_columns(finished(columns, separator, decimal))
    table = Table.of(
        header,
        [TypedColumn(each.cells) if isinstance(each.cells, Text) else each for each in typed],
        numbers + layout.rows_above,
    )
    table = replace(table, separator=separator, decimal=decimal)
    if splitter.quotes % 2:
        _refuse_open_quote(table)
    around = Surroundings(layout.kinds, layout.skipped, uneven, splitter.empty_lines)
    return without_filler(table, request, around)


def _first_lines(data: bytes) -> bytes:
    """Whole lines from the start: all of a small file, and enough of a large one."""
    end = 0
    for _ in range(2 * LAYOUT_ROWS):
        if not (end := data.find(b"\n", end, SAMPLE_BYTES) + 1):
            break
    if not end and len(data) > SAMPLE_BYTES:
        end = max(data.rfind(mark, 0, SAMPLE_BYTES) for mark in (b"\n", b"\r")) + 1
    return data[: end or SAMPLE_BYTES]


def single_spaced(data: bytes) -> bytes:
    data = data.removeprefix(BOM).replace(b"\t", b" ")
    is_padded = b" " in (data[:1], data[-1:])
    if is_padded or any(run in data for run in (b"  ", b"\n ", b" \n", b" \r")):
        return _SPARE_SPACES.sub(rb"\1", data)
    return data


def _first_rows(path: Path, data: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the byte at which each begins and the last one ends."""
    text = decode_text(path, _first_lines(data))
    lines = io.StringIO(text, newline="")
    rows, ends, position, cells = [], [len(BOM) * data.startswith(BOM)], 0, 0
    for row in islice(split_rows(path, lines, separator), LAYOUT_ROWS):
        rows.append(row)
        ends.append(ends[-1] + len(text[position : lines.tell()].encode()))
        position, cells = lines.tell(), cells + len(row)
        if len(rows) >= FEWEST_SAMPLE_ROWS and cells > SAMPLE_CELLS:
            break
    return rows, ends


def _refuse_open_quote(table: Table) -> None:
    """An open quote in the last column turns the rows below it into one long cell."""
    last = table.columns[-1]
    if isinstance(last, Text):
        spans = np.array([len(value.splitlines()) > 1 for value in last.values])[last.codes]
        if spans.any():
            row = table.row_numbers[spans.argmax()]
            raise DataError(table.header.source, f"row {row} opens a quote that is never closed")


class _Splitter:
    """Arrow's reader, run on the file or on its `data` from byte `offset`."""

    def __init__(
        self,
        path: Path,
        data: bytes | None,
        offset: int,
        layout: Layout,
        separator: str,
        decimal: str | None,
    ) -> None:
        self.path, self.offset, self.layout = path, offset, layout
        self.separator, self.decimal = separator, decimal
        self.uneven: list[csv.InvalidRow] = []
        self.notes = 0
        self.buffer = None if data is None else arrow_buffer(data)
        with self._open() as stream:
            blocks = iter(lambda: stream.read(2**18), b"")
            self.quotes = sum(np.count_nonzero(np.frombuffer(b, "u1") == ord('"')) for b in blocks)

    def split(self, types: Types) -> list[pa.ChunkedArray]:
        """The columns. Those in `types` are parsed, if all their cells allow it."""
        careful, retries = False, 0
        while True:
            try:
                return self._read(types, careful).columns
            except pa.ArrowInvalid as error:
                column = re.match(r"In CSV column #(\d+)", str(error))
                if column and int(column[1]) in types:
                    del types[int(column[1])]
                    retries += 1
                    types = types if retries < MAX_RETRIES else {}
                elif careful:
                    raise self._explain(error) from error
                else:
                    self._check_utf8()
                    careful = True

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
        """Arrow refuses other bytes too, but names no line."""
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
        self.notes += not self._is_blank(row)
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

"""CSV and its relatives, read whole or in parts."""

import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from xnn_data.errors import DataError
from xnn_data.files import decode_text, is_packed, read_bytes, read_text
from xnn_data.limits import check_bytes, check_values
from xnn_data.notes import Note
from xnn_data.progress import tracked_sizes
from xnn_data.request import Request
from xnn_data.tables.formats.arrow import convert_columns
from xnn_data.tables.formats.csv_columns import Dialect, Splitter, column_types, finished
from xnn_data.tables.formats.csv_records import (
    Records,
    blank_bytes,
    file_records,
    folder_records,
    read_blocks,
)
from xnn_data.tables.formats.table_file import TableFile, positions_in_part
from xnn_data.tables.rows.kinds import RowKinds
from xnn_data.tables.rows.layout import (
    LAYOUT_ROWS,
    SAMPLE_ROWS,
    choose_separator,
    find_layout,
    known_keys,
    split_rows,
)
from xnn_data.tables.rows.quotes import may_need_mending, with_standard_quotes
from xnn_data.tables.rows.skipped import without_filler
from xnn_data.tables.spelling.numbers import decimal_mark
from xnn_data.tables.table import Header, Noted, Table, Text, TypedColumn

SAMPLE_BYTES, SCAN_BYTES = 4 * 2**20, 2**18
# A wide table is judged on fewer rows, to keep one prediction quick.
FEWEST_SAMPLE_ROWS = 12
SAMPLE_CELLS = 10_000
MOST_PACKING = 20  # the factor by which a compressed file is taken to grow, at most
SURELY_FEWER = 0.7  # A table whose estimated size is below this share of a limit is within it.
_SPARE_SPACES = re.compile(rb'("[^"]*")|^ +| +(?=[ \r\n]|\Z)', re.MULTILINE)


class CsvFile(TableFile):
    """A text file, or a folder of them. A folder named `year=2024` adds a column.

    The `request` that opens it settles its dialect for all its parts, whatever schema reads them.
    """

    def __init__(self, path: Path, files: list[Path], request: Request) -> None:
        super().__init__(path, files)
        self._request = request

    @cached_property
    def rows(self) -> int:
        return sum(records.rows for records in self._body())

    @property
    def width(self) -> int:
        return self._dialect.layout.width

    @property
    def first_row(self) -> int:
        return self._dialect.layout.rows_above + 1

    def exceeds(self, values: int) -> bool:
        size = sum(
            file.stat().st_size * (MOST_PACKING if is_packed(file) else 1) for file in self.files
        )
        if size <= values:
            return False
        _, row_bytes = self._start
        likely_values = size / row_bytes * self.width  # an estimate, which spares counting the rows
        return likely_values >= SURELY_FEWER * values and self.rows * self.width > values

    def whole(self, request: Request) -> Noted:
        path, text = self.path, None  # Arrow reads a plain file itself, which saves memory.
        if path.is_dir():
            text = self._joined()
        elif request.encoding:
            text = read_text(path, request.encoding).encode()
        elif is_packed(path):
            text = read_bytes(path)
        start = read_bytes(path, SAMPLE_BYTES + 1) if text is None else text
        separator = _find_separator(path, start, request)
        if separator == " ":
            start = text = _single_spaced(text or read_bytes(path))
        blocks = read_blocks(path, None, SCAN_BYTES) if text is None else [text]
        if not path.is_dir() and any(may_need_mending(block, separator) for block in blocks):
            start = text = with_standard_quotes((text or read_bytes(path)), separator)
        return _read_rows(path, text, _find_dialect(path, start, separator, request), request)

    def parts(self, request: Request, title: str) -> Iterator[Noted]:
        for first, records in self._numbered_blocks(title):
            text = records.text.tobytes()
            if text.strip(blank_bytes(self._separator)):
                yield self._read_part(text, first, request)

    def select(self, numbers: np.ndarray, request: Request) -> Noted:
        text = b"".join(
            records.select(positions_in_part(numbers, first, records.rows))
            for first, records in self._numbered_blocks("Sampling")
        )
        try:
            table, _ = self._read_part(text, self.first_row, request)
        except DataError:
            for _ in self.parts(request, "Checking"):  # which names a faulty row by its own number
                pass
            raise
        return replace(table, row_numbers=numbers[table.row_numbers - self.first_row]), []

    @cached_property
    def _separator(self) -> str:
        blocks = read_blocks(self.files[0], self._request.encoding, SAMPLE_BYTES + 1)
        return _find_separator(self.files[0], next(blocks, b""), self._request)

    @cached_property
    def _start(self) -> tuple[Dialect, float]:
        """What the first blocks tell: the dialect, and the bytes in an average row."""
        start = b""
        for records in self._blocks():
            start += records.text.tobytes()
            if len(start) > SAMPLE_BYTES:
                break
        start = _single_spaced(start) if self._separator == " " else start
        row_bytes = len(start) / max(start.count(b"\n"), start.count(b"\r"), 1)
        return _find_dialect(self.path, start, self._separator, self._request), row_bytes

    @property
    def _dialect(self) -> Dialect:
        return self._start[0]

    def _blocks(self) -> Iterator[Records]:
        """Every record, with the header and any rows above it."""
        if self.path.is_dir():
            return folder_records(self.path, self.files, self._separator, self._request.encoding)
        return file_records(self.path, self._separator, self._request.encoding)

    def _joined(self) -> bytes:
        """The files of a folder as the text of one."""
        check_bytes(self.path, sum(file.stat().st_size for file in self.files))
        joined = bytearray()
        for records in self._blocks():
            joined += records.text.data
            check_bytes(self.path, len(joined))
        return bytes(joined)

    def _body(self) -> Iterator[Records]:
        """The records below the header."""
        above = self.first_row - 1
        for records in self._blocks():
            yield records.after(above)
            above = max(above - records.rows, 0)

    def _numbered_blocks(self, title: str) -> Iterator[tuple[int, Records]]:
        """The blocks of the body under a progress bar, each with the number of its first row."""
        for start, records in tracked_sizes(self._body(), lambda one: one.rows, self.rows, title):
            yield self.first_row + start, records

    def _read_part(self, text: bytes, first: int, request: Request) -> Noted:
        """The rows in `text`, numbered from `first`. Only the first part has rows above it."""
        layout = self._dialect.layout
        if first > self.first_row:
            layout = replace(layout, rows_above=first - 1, skipped={})
        text = _single_spaced(text) if self._separator == " " else text
        return _read_rows(self.path, text, self._dialect._replace(layout=layout, offset=0), request)


def _find_separator(path: Path, start: bytes, request: Request) -> str:
    return choose_separator(path, decode_text(path, _first_lines(start)), known_keys(request))


def _find_dialect(path: Path, start: bytes, separator: str, request: Request) -> Dialect:
    rows, ends = _first_rows(path, start, separator)
    layout = find_layout(path, rows, request)
    sample = [row for row in rows[layout.rows_above :] if len(row) == layout.width][:SAMPLE_ROWS]
    decimal = decimal_mark({cell for row in sample for cell in row})
    if len(start) <= ends[layout.rows_above]:
        raise DataError(path, "has a header but no rows")
    return Dialect(separator, decimal, layout, sample, ends[layout.rows_above])


def _read_rows(path: Path, text: bytes | None, dialect: Dialect, request: Request) -> Noted:
    """The rows of data in `text`, or else in the file, with notes about the others."""
    separator, decimal, layout, *_ = dialect
    header = Header(path, layout.titles, layout.width)
    splitter = Splitter(path, text, dialect)
    columns = splitter.split(column_types(header, dialect, request))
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
    is_unpaired = splitter.quotes % 2 == 1
    if is_unpaired or (splitter.quotes and splitter.count("\n") > len(numbers) + len(skipped)):
        _refuse_open_quote(table, layout.kinds, is_unpaired)
    layout = replace(layout, uneven=uneven, empty_lines=splitter.empty_lines)
    table, notes = without_filler(table, request, layout)
    if row := splitter.first_short:
        note = f"Rows with too few cells were taken to end in empty ones, first row {row}."
        notes.append(Note(note, about_rows=True))
    return table, notes


def _first_lines(data: bytes) -> bytes:
    """Whole lines from the start: all of a small file, and enough of a large one."""
    end = 0
    for _ in range(2 * LAYOUT_ROWS):
        if not (end := data.find(b"\n", end, SAMPLE_BYTES) + 1):
            break
    if not end and len(data) > SAMPLE_BYTES:
        end = max(data.rfind(mark, 0, SAMPLE_BYTES) for mark in (b"\n", b"\r")) + 1
    return data[: end or SAMPLE_BYTES]


def _single_spaced(data: bytes) -> bytes:
    """Columns that are aligned by spaces and tabs, with just one space between cells."""
    data = data.removeprefix(BOM_UTF8).replace(b"\t", b" ")
    is_padded = b" " in (data[:1], data[-1:])
    if is_padded or any(run in data for run in (b"  ", b"\n ", b" \n", b" \r")):
        return _SPARE_SPACES.sub(rb"\1", data)
    return data


def _first_rows(path: Path, data: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the byte at which each begins and the last one ends."""
    text = decode_text(path, _first_lines(data))
    lines = io.StringIO(text, newline="")
    rows, ends, position, cells = [], [len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0], 0, 0
    for row in islice(split_rows(path, lines, separator), LAYOUT_ROWS):
        rows.append(row)
        ends.append(ends[-1] + len(text[position : lines.tell()].encode()))
        position, cells = lines.tell(), cells + len(row)
        if len(rows) >= FEWEST_SAMPLE_ROWS and cells > SAMPLE_CELLS:
            break
    return rows, ends


def _refuse_open_quote(table: Table, kinds: RowKinds, is_unpaired: bool) -> None:
    """Refuse a quote that turns the rows below into one long cell.

    If the quotes pair up, a stray one is known by the lines in its cell, which are rows of data.
    """

    def holds_rows(lines: list[str]) -> bool:
        rows = (line.split(table.separator) for line in lines[1:-1])
        return len(lines) > 3 and all(len(r) == kinds.width > 1 and kinds.is_data(r) for r in rows)

    for cells in table.columns:
        if isinstance(cells, Text):
            is_open = is_unpaired and cells is table.columns[-1]
            values = map(str.splitlines, cells.values)
            spans = np.array([len(v) > 1 if is_open else holds_rows(v) for v in values])[
                cells.codes
            ]
            if spans.any():
                cause = (
                    f"row {table.row_numbers[spans.argmax()]} opens a quote and does not close it"
                )
                raise DataError(table.header.source, cause)

"""CSV and its relatives, split by Arrow."""

import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from xnn_data.errors import DataError
from xnn_data.files import decode_text, is_gzipped, read_bytes
from xnn_data.labels import has_leading_zero
from xnn_data.limits import check_values
from xnn_data.request import Request, as_list
from xnn_data.tables.arrow import convert_columns
from xnn_data.tables.layout import SAMPLE_ROWS, Layout, choose_separator, find_layout, split_rows
from xnn_data.tables.roles import find_targets, known_names, match_inputs
from xnn_data.tables.spelling import (
    MISSING,
    SPREADSHEET_ERRORS,
    decimal_mark,
    is_ambiguous,
    is_missing,
    is_plain,
)
from xnn_data.tables.table import Header, Table, Text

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
TEXT = pa.dictionary(pa.int32(), pa.string())
BOM = b"\xef\xbb\xbf"
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(Z|[+-]\d\d:?\d\d)?")
_LONG_FRACTION = re.compile(r"[.,]\d{4}")
_SPARE_SPACES = re.compile(rb'("[^"]*")|^ +| +(?=[ \r\n]|\Z)', re.MULTILINE)

Types = dict[int, pa.DataType]


def read_delimited(path: Path, request: Request) -> Table:
    # Arrow reads a plain file itself, so that its bytes are never all in memory.
    data = None
    if request.encoding:
        data = decode_text(path, read_bytes(path), request.encoding).encode()
    elif is_gzipped(path):
        data = read_bytes(path)
    start = read_bytes(path, SAMPLE_BYTES + 1) if data is None else data
    separator = choose_separator(path, decode_text(path, _first_lines(start)))
    if separator == " ":
        start = data = _single_spaced(data or read_bytes(path))
    rows, ends = _first_rows(path, start, separator)
    layout = find_layout(path, rows, known_names(request))
    header = Header(path, layout.titles, layout.width)
    body = rows[layout.rows_above :]
    decimal = decimal_mark({cell for row in body for cell in row})
    if len(start) <= ends[layout.rows_above]:
        raise DataError(path, "has a header but no rows")
    types = _column_types(header, body, separator, decimal, request)
    splitter = _Splitter(path, data, ends[layout.rows_above], layout, separator, decimal)
    columns = splitter.split(types)
    check_values(path, (len(columns[0]), layout.width))
    skipped = np.array([row.number for row in splitter.uneven], int)
    numbers = np.delete(np.arange(1, len(columns[0]) + len(skipped) + 1), skipped - 1)
    table = Table(header, convert_columns(columns), numbers + layout.rows_above, separator, decimal)
    if splitter.quotes % 2:
        _refuse_open_quote(table)
    return table


def _first_lines(data: bytes) -> bytes:
    """Whole lines from the start: all of a small file, and enough of a large one."""
    end = 0
    for _ in range(4 * SAMPLE_ROWS):
        if not (end := data.find(b"\n", end, SAMPLE_BYTES) + 1):
            break
    if not end and len(data) > SAMPLE_BYTES:
        end = max(data.rfind(mark, 0, SAMPLE_BYTES) for mark in (b"\n", b"\r")) + 1
    return data[: end or SAMPLE_BYTES]


def _single_spaced(data: bytes) -> bytes:
    data = data.removeprefix(BOM).replace(b"\t", b" ")
    is_padded = b" " in (data[:1], data[-1:])
    if is_padded or any(run in data for run in (b"  ", b"\n ", b" \n", b" \r")):
        return _SPARE_SPACES.sub(rb"\1", data)
    return data


def _first_rows(path: Path, data: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the byte at which each begins and the last one ends."""
    text = decode_text(path, _first_lines(data))
    lines = io.StringIO(text, newline="")
    rows, ends, position = [], [len(BOM) * data.startswith(BOM)], 0
    for row in islice(split_rows(path, lines, separator), SAMPLE_ROWS):
        rows.append(row)
        ends.append(ends[-1] + len(text[position : lines.tell()].encode()))
        position = lines.tell()
        if len(rows) >= FEWEST_SAMPLE_ROWS and sum(map(len, rows)) > SAMPLE_CELLS:
            break
    return rows, ends


def _column_types(
    header: Header, body: list[list[str]], separator: str, decimal: str | None, request: Request
) -> Types:
    """The columns that Arrow may parse, judged by their first cells. Others keep their spelling."""
    spelled = {header.find(name) for name in as_list(request.categorical) if not request.schema}
    for index, column in match_inputs(header, request.schema, request) if request.schema else ():
        in_doubt = column.get("decimal") == "," and decimal is None and separator != ","
        if "categories" in column or in_doubt:
            spelled.add(index)
    targets = find_targets(header, request) if request.wants_own_labels else []
    columns = zip(*(row for row in body if len(row) == header.width), strict=True)
    samples = [{cell for cell in set(cells) if not is_missing(cell)} for cells in columns]
    spelled.update(
        index
        for index, column in targets
        if "categories" in column or (samples and _may_be_classes(samples[index]))
    )
    types = {}
    for index, cells in enumerate(samples):
        if not cells or index in spelled:
            continue
        if _are_plain_numbers(cells, separator, decimal):
            types[index] = pa.float64()
        elif all(times := [_ISO_TIME.fullmatch(cell) for cell in cells]):
            types[index] = pa.timestamp("us", "UTC" if times[0] and times[0][1] else None)
    return types


def _may_be_classes(cells: Collection[str]) -> bool:
    """Whether a target's first values could be classes whose spelling matters, such as 1.10."""
    return len(cells) < 0.75 * SAMPLE_ROWS and not any(map(_LONG_FRACTION.search, cells))


def _are_plain_numbers(cells: Collection[str], separator: str, decimal: str | None) -> bool:
    if decimal is None and any(is_ambiguous(cell, separator) for cell in cells):
        return False
    if all(map(str.isdigit, cells)):
        lengths = set(map(len, cells))
        # Codes have one length, and their leading zeros may come only further down.
        if max(lengths) > 15 or (len(lengths) == 1 < len(cells) and 2 <= max(lengths) <= 5):
            return False
    return all(is_plain(cell, decimal or ".") and not has_leading_zero(cell) for cell in cells)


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
        self.buffer = None
        if data is not None:
            # A copy: if Arrow's threads let go of Python's memory during exit, Python aborts.
            self.buffer = pa.allocate_buffer(len(data))
            memoryview(self.buffer).cast("B")[:] = data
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

    def _open(self) -> pa.NativeFile:
        stream = pa.OSFile(str(self.path)) if self.buffer is None else pa.BufferReader(self.buffer)
        stream.seek(self.offset)
        return stream

    def _check_utf8(self) -> None:
        """Arrow refuses other bytes too, but names no line."""
        decode_text(self.path, bytes(self.buffer or read_bytes(self.path)))

    def _read(self, types: Types, careful: bool) -> pa.Table:
        """`careful` reads on one thread, so that Arrow can tell the number of an uneven row."""
        self.uneven.clear()
        names = [str(index) for index in range(self.layout.width)]
        return csv.read_csv(
            self._open(),
            csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=not careful),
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
        return "skip" if self._is_blank(row) else "error"

    def _explain(self, error: Exception) -> DataError:
        if self.uneven and not self._is_blank(row := self.uneven[-1]):
            return DataError(
                self.path,
                f"row {row.number + self.layout.rows_above} has {row.actual_columns} cells, "
                f"but the others have {row.expected_columns}",
            )
        return DataError(self.path, f"cannot be read as a table ({error})")

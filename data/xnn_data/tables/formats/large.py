"""Parquet and CSV tables that are read a part at a time, each part as a small file would be."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from xnn_data.errors import DataError, decoding
from xnn_data.progress import tracked_sizes
from xnn_data.request import Request
from xnn_data.tables.formats import csv as delimited
from xnn_data.tables.formats.arrow import arrow_buffer
from xnn_data.tables.formats.arrow_tables import table_from_arrow
from xnn_data.tables.formats.csv_records import Records, blank_bytes, file_records, folder_records
from xnn_data.tables.formats.parquet_files import open_dataset, read_parts
from xnn_data.tables.table import Table

PART_VALUES = 2**21
CHECKSUM_BYTES = 2**22

Noted = tuple[Table, list[str]]


class LargeTable(ABC):
    """The table at `path`, which the `files` make up. Its rows are numbered from `first_row`."""

    first_row = 0

    def __init__(self, path: Path, files: list[Path], width: int) -> None:
        self.path, self.files, self.width = path, files, width

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many rows there are, with any blank ones."""

    @abstractmethod
    def parts(self, request: Request, title: str) -> Iterator[Noted]:
        """Every row in order, under a progress bar with this `title`."""

    @abstractmethod
    def select(self, numbers: np.ndarray, request: Request) -> Noted:
        """The rows with these ascending `numbers`."""

    @cached_property
    def checksum(self) -> str:
        """The number of rows, and a checksum of the files' bytes."""
        crc = 0
        for file in self.files:
            with decoding(file, "table"), file.open("rb") as stream:
                while block := stream.read(CHECKSUM_BYTES):
                    crc = zlib.crc32(block, crc)
        return f"{self.rows:,} rows in files with checksum {crc:08x}"


class LargeParquet(LargeTable):
    def __init__(self, path: Path) -> None:
        self._dataset = open_dataset(path)
        super().__init__(path, list(map(Path, self._dataset.files)), len(self._dataset.schema))

    @cached_property
    def rows(self) -> int:
        with decoding(self.path, "Parquet"):
            return int(self._dataset.count_rows())

    def parts(self, request: Request, title: str) -> Iterator[Noted]:
        for start, part in self._parts(title):
            yield self._table(part, np.arange(start, start + len(part)), request)

    def select(self, numbers: np.ndarray, request: Request) -> Noted:
        chosen = []
        for start, part in self._parts("Sampling"):
            rows = _within(numbers, start, len(part)).astype(np.int64)
            places = [None, arrow_buffer(rows.tobytes())]
            chosen.append(part.take(pa.Array.from_buffers(pa.int64(), len(rows), places)))
        return self._table(pa.concat_tables(chosen), numbers, request)

    def _parts(self, title: str) -> Iterator[tuple[int, pa.Table]]:
        parts = read_parts(self._dataset, max(PART_VALUES // self.width, 1))
        return tracked_sizes(parts, len, self.rows, title)

    def _table(self, part: pa.Table, numbers: np.ndarray, request: Request) -> Noted:
        table, notes = table_from_arrow(self.path, part, request)
        return replace(table, row_numbers=numbers), notes


class LargeCsv(LargeTable):
    def __init__(self, path: Path, files: list[Path], request: Request) -> None:
        self._encoding = request.encoding
        self._separator = delimited.file_separator(files[0], request)
        super().__init__(path, files, 0)
        start = self._start()
        self._row_bytes = len(start) / max(start.count(b"\n"), start.count(b"\r"), 1)
        self._dialect = delimited.find_dialect(path, start, self._separator, request)
        self.width, self.first_row = self._dialect.layout.width, self._dialect.layout.rows_above + 1

    def records(self) -> Iterator[Records]:
        """Every record, with the header and any rows above it."""
        if self.path.is_dir():
            return folder_records(self.path, self.files, self._separator, self._encoding)
        return file_records(self.path, self._separator, self._encoding)

    @cached_property
    def rows(self) -> int:
        return sum(records.rows for records in self._body())

    def parts(self, request: Request, title: str) -> Iterator[Noted]:
        for start, records in self._parts(title):
            text = records.text.tobytes()
            if text.strip(blank_bytes(self._separator)):
                yield self._table(text, self.first_row + start, request)

    def select(self, numbers: np.ndarray, request: Request) -> Noted:
        text = b"".join(
            records.select(_within(numbers, self.first_row + start, records.rows))
            for start, records in self._parts("Sampling")
        )
        try:
            table, _ = self._table(text, self.first_row, request)
        except DataError:
            for _ in self.parts(request, "Checking"):  # which names a faulty row by its own number
                pass
            raise
        return replace(table, row_numbers=numbers[table.row_numbers - self.first_row]), []

    def estimated_rows(self, size: int) -> float:
        """How many rows there would be in so many bytes, if all were like the first ones."""
        return size / self._row_bytes

    def _start(self) -> bytes:
        start = b""
        for records in self.records():
            start += records.text.tobytes()
            if len(start) > delimited.SAMPLE_BYTES:
                break
        return self._tidy(start)

    def _body(self) -> Iterator[Records]:
        above = self.first_row - 1
        for records in self.records():
            yield records.after(above)
            above = max(above - records.rows, 0)

    def _parts(self, title: str) -> Iterator[tuple[int, Records]]:
        return tracked_sizes(self._body(), lambda records: records.rows, self.rows, title)

    def _table(self, text: bytes, first: int, request: Request) -> Noted:
        dialect = self._dialect
        if first > self.first_row:
            dialect = dialect._replace(
                layout=replace(dialect.layout, rows_above=first - 1, skipped={})
            )
        return delimited.read_rows(self.path, self._tidy(text), 0, dialect, request)

    def _tidy(self, text: bytes) -> bytes:
        return delimited.single_spaced(text) if self._separator == " " else text


def _within(numbers: np.ndarray, start: int, count: int) -> np.ndarray:
    """The positions, among `count` rows from `start` on, of those that have some `numbers`."""
    first, last = np.searchsorted(numbers, [start, start + count])
    return numbers[first:last] - start

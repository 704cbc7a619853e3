"""A table's cells, split by Arrow.

Arrow's `to_numpy` and `array` import pandas where it is installed, which takes longer than a
whole prediction; tensors and DLPack do not.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from xnn_data.errors import DataError
from xnn_data.files import decode_text
from xnn_data.labels import tidy
from xnn_data.limits import check_values
from xnn_data.tables.layout import Layout
from xnn_data.tables.spelling import MISSING, SPREADSHEET_ERRORS

BLOCK_BYTES = 8 * 2**20
# Each retry reads the file again, so past this many every column is read as text.
MAX_RETRIES = 8
NULLS = [
    spell(word) for word in MISSING | SPREADSHEET_ERRORS for spell in (str, str.upper, str.title)
]
TEXT = pa.dictionary(pa.int32(), pa.string())
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class Text:
    """A column as its distinct tidy `values`, and for each row the index of its value."""

    values: list[str]
    codes: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    def respelled(self, spellings: Sequence[str]) -> "Text":
        """The column with `spellings[i]` for `values[i]`, merging the values that now agree."""
        positions: dict[str, int] = {}
        codes = np.zeros(len(spellings), np.int32)
        for code in np.flatnonzero(self.counts).tolist():
            codes[code] = positions.setdefault(spellings[code], len(positions))
        return Text(list(positions), codes[self.codes])


class Sheet:
    """The rows of data, without blank rows and a closing total.

    `rows` holds the number of each as a spreadsheet would show it.
    """

    def __init__(self, path: Path, data: bytes, layout: Layout, types: Mapping[int, str]) -> None:
        """The columns in `types` are parsed as float32 or float64, if all their cells allow it."""
        self.path, self.layout = path, layout
        self.notes: list[str] = []
        self._uneven: list[csv.InvalidRow] = []
        self._table = self._parse(data, dict(types))
        check_values(path, self._table.shape)
        skipped = np.array([row.number for row in self._uneven], int)
        numbers = np.arange(1, self._table.num_rows + len(skipped) + 1)
        self.rows = np.delete(numbers, skipped - 1) + layout.rows_above
        self._kept: slice | np.ndarray = slice(None)
        self._texts = {
            index: self._read_text(index)
            for index, kind in enumerate(self._table.schema.types)
            if kind == TEXT
        }
        if b'"' in data and data.count(b'"') % 2:
            self._refuse_open_quote()
        self._drop_rows_without_data()

    def is_parsed(self, index: int) -> bool:
        return index not in self._texts

    def text(self, index: int) -> Text:
        column = self._texts[index]
        return Text(column.values, column.codes[self._kept]).respelled(
            [tidy(value) for value in column.values]
        )

    def numbers(self, indices: Sequence[int], dtype: type = np.float32) -> np.ndarray:
        """Parsed columns as (rows, columns), with NaN for an empty cell."""
        matrix: np.ndarray = np.empty((self._table.num_rows, len(indices)), dtype)
        start = 0
        for batch in self._table.select(indices).to_batches() if indices else ():
            matrix[start : start + len(batch)] = batch.to_tensor(null_to_nan=True).to_numpy()
            start += len(batch)
        return matrix[self._kept]

    def error_at(self, position: int, name: str, cause: str) -> DataError:
        return DataError(self.path, f"row {self.rows[position]}, column {name!r}: {cause}")

    def _parse(self, data: bytes, types: dict[int, str]) -> pa.Table:
        content = memoryview(data)[self.layout.offset :]
        if not content:
            raise DataError(self.path, "has a header but no rows")
        if not data.isascii():
            decode_text(self.path, data)  # Arrow would refuse it too, but name no line.
        # Arrow gets a copy: if its threads let go of Python's memory during exit, Python aborts.
        body = pa.allocate_buffer(len(content))
        memoryview(body).cast("B")[:] = content
        careful, retries = False, 0
        while True:
            try:
                return self._split(body, types, b'"' in data, careful)
            except pa.ArrowInvalid as error:
                column = re.match(r"In CSV column #(\d+)", str(error))
                if column and int(column[1]) in types:
                    del types[int(column[1])]
                    retries += 1
                    types = types if retries < MAX_RETRIES else {}
                elif not careful:
                    careful = True
                else:
                    raise self._explain(error) from error

    def _split(
        self, body: pa.Buffer, types: dict[int, str], quoted: bool, careful: bool
    ) -> pa.Table:
        """`careful` reads on one thread, so that Arrow can tell the number of an uneven row."""
        self._uneven.clear()
        names = [str(index) for index in range(self.layout.width)]
        return csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=not careful),
            csv.ParseOptions(
                delimiter=self.layout.separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=self._on_uneven_row if careful else None,
            ),
            csv.ConvertOptions(
                column_types={name: types.get(int(name), TEXT) for name in names},
                null_values=NULLS,
                decimal_point=self.layout.decimal or ".",
            ),
        )

    def _is_blank(self, row: csv.InvalidRow) -> bool:
        return not row.text.strip(' \t"`\x1a' + self.layout.separator)

    def _on_uneven_row(self, row: csv.InvalidRow) -> str:
        self._uneven.append(row)
        return "skip" if self._is_blank(row) else "error"

    def _explain(self, error: Exception) -> DataError:
        if self._uneven and not self._is_blank(row := self._uneven[-1]):
            return DataError(
                self.path,
                f"row {row.number + self.layout.rows_above} has {row.actual_columns} cells, "
                f"but the others have {row.expected_columns}",
            )
        return DataError(self.path, f"cannot be read as a table ({error})")

    def _read_text(self, index: int) -> Text:
        column = self._table.column(index).combine_chunks()
        return Text(column.dictionary.to_pylist(), np.from_dlpack(column.indices))

    def _refuse_open_quote(self) -> None:
        """An open quote in the last column turns the rows below it into one long cell."""
        index = self.layout.width - 1
        if self.is_parsed(index):
            return
        column = self._texts[index]
        for code, value in enumerate(column.values):
            if len(value.splitlines()) > 1:
                row = self.rows[(column.codes == code).argmax()]
                raise DataError(self.path, f"row {row} opens a quote that is never closed")

    def _drop_rows_without_data(self) -> None:
        blank = np.ones(len(self.rows), bool)
        for column in self._texts.values():
            blank &= np.array([not value.strip() for value in column.values], bool)[column.codes]
        parsed = [index for index in range(self.layout.width) if self.is_parsed(index)]
        if blank.any() and all(self._table.column(index).null_count for index in parsed):
            blank &= np.isnan(self.numbers(parsed, np.float64)).all(axis=1)
        elif parsed:
            blank[:] = False
        kept = np.flatnonzero(~blank)
        if len(kept) > 2 and self._is_total(kept[-1]):
            self.notes.append(f"Row {self.rows[kept[-1]]} is a total and was left out.")
            kept = kept[:-1]
        if not len(kept):
            raise DataError(self.path, "has a header but no rows")
        # A slice spares a copy in the usual case, where only the last rows go.
        self._kept = slice(len(kept)) if kept[-1] == len(kept) - 1 else kept
        self.rows = self.rows[self._kept]

    def _is_total(self, position: int) -> bool:
        return any(
            _TOTAL.fullmatch(column.values[column.codes[position]].strip())
            and column.counts[column.codes[position]] == 1
            for column in self._texts.values()
        )

"""A table's cells, split by Arrow.

Arrow's `to_numpy` and `array` import pandas where it is installed, which takes longer than a
whole prediction; tensors and DLPack do not.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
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

BLOCK_BYTES = 8 * 2**20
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

    def __init__(self, path: Path, data: bytes, layout: Layout, numeric: Collection[int]) -> None:
        """Columns in `numeric` are parsed as numbers at once, where all their cells allow it."""
        self.path, self.layout = path, layout
        self.notes: list[str] = []
        self._skipped: list[int] = []
        self._table = self._parse(data, set(numeric))
        check_values(path, self._table.shape)
        numbers = np.arange(1, self._table.num_rows + len(self._skipped) + 1)
        self.rows = np.delete(numbers, np.array(self._skipped, int) - 1) + layout.rows_above
        self._kept: slice | np.ndarray = slice(None)
        self._texts = {
            index: self._read_text(index)
            for index, kind in enumerate(self._table.schema.types)
            if kind == TEXT
        }
        self._drop_rows_without_data()

    def is_parsed(self, index: int) -> bool:
        return index not in self._texts

    def text(self, index: int) -> Text:
        column = self._texts[index]
        return Text(column.values, column.codes[self._kept]).respelled(
            [tidy(value) for value in column.values]
        )

    def numbers(self, indices: Sequence[int]) -> np.ndarray:
        """Parsed columns as (rows, columns) float32, with NaN for an empty cell."""
        matrix = np.empty((self._table.num_rows, len(indices)), np.float32)
        start = 0
        for batch in self._table.select(indices).to_batches() if indices else ():
            matrix[start : start + len(batch)] = batch.to_tensor(null_to_nan=True).to_numpy()
            start += len(batch)
        return matrix[self._kept]

    def error_at(self, position: int, name: str, cause: str) -> DataError:
        return DataError(self.path, f"row {self.rows[position]}, column {name!r}: {cause}")

    def _parse(self, data: bytes, numeric: set[int]) -> pa.Table:
        if not data[self.layout.offset : self.layout.offset + BLOCK_BYTES].strip():
            raise DataError(self.path, "has a header but no rows")
        body = pa.py_buffer(data)[self.layout.offset :]
        quoted = b'"' in data
        careful = False
        while True:
            try:
                return self._split(body, numeric, quoted, careful)
            except pa.ArrowInvalid as error:
                column = re.match(r"In CSV column #(\d+)", str(error))
                if self._ragged:
                    raise self._ragged from None
                if column and int(column[1]) in numeric:
                    # One column of odd spellings is common. If there are more, few are plain.
                    numeric = set() if careful else numeric - {int(column[1])}
                elif careful:
                    decode_text(self.path, data)
                    raise DataError(self.path, f"cannot be read as a table ({error})") from error
                careful = True

    def _split(self, body: pa.Buffer, numeric: set[int], quoted: bool, careful: bool) -> pa.Table:
        """`careful` reads on one thread, so that Arrow can tell the number of an uneven row."""
        self._skipped.clear()
        self._ragged: DataError | None = None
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
                column_types={n: pa.float32() if int(n) in numeric else TEXT for n in names},
                decimal_point=self.layout.decimal or ".",
            ),
        )

    def _on_uneven_row(self, row: csv.InvalidRow) -> str:
        if not row.text.replace(self.layout.separator, "").strip(' \t"`\x1a'):
            self._skipped.append(row.number)
            return "skip"
        self._ragged = DataError(
            self.path,
            f"row {row.number + self.layout.rows_above} has {row.actual_columns} cells, "
            f"but the others have {row.expected_columns}",
        )
        return "error"

    def _read_text(self, index: int) -> Text:
        column = self._table.column(index).combine_chunks()
        return Text(column.dictionary.to_pylist(), np.from_dlpack(column.indices))

    def _drop_rows_without_data(self) -> None:
        blank = np.ones(len(self.rows), bool)
        for column in self._texts.values():
            blank &= np.array([not value.strip() for value in column.values], bool)[column.codes]
        parsed = [index for index in range(self.layout.width) if self.is_parsed(index)]
        if blank.any() and all(self._table.column(index).null_count for index in parsed):
            blank &= np.isnan(self.numbers(parsed)).all(axis=1)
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


def in_one_case(column: Text) -> Text:
    """`column` with Cat and CAT spelled like the commoner cat. Short codes (A, a; Aa) differ."""
    commonest: dict[str, str] = {}
    for value, _ in Counter(dict(zip(column.values, column.counts, strict=True))).most_common():
        commonest.setdefault(value.casefold(), value)
    return column.respelled(
        [commonest[value.casefold()] if len(value) > 2 else value for value in column.values]
    )

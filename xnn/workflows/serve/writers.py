"""Writing a table a part at a time, as CSV, a workbook or Parquet. Text stays text in each."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from xnn.errors import XnnError
from xnn.files import draft_in, replacing
from xnn_data.errors import require
from xnn_data.locations import WORKBOOK_SUFFIXES

FORMULA_STARTS = ("=", "+", "-", "@")
SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767
WIDTH_SAMPLE = 1000  # cells, by which a column of text gets its width
ANSWERS = "predicted", "low", "high", "share", "probability", "confidence"
SHEET_DIGITS = 15  # A spreadsheet keeps only so many digits of a number.
FIRST_SHEET_MONTH = 1900, 3  # Spreadsheets lack earlier dates, or disagree about them.
DATE_FORMAT = "yyyy-mm-dd hh:mm:ss"
NUMBER_WIDTH, MOST_WIDTH = 12, 40  # of a column, in characters

# Some rows, as a vector for each column. A missing value is masked, or None among text.
Part = Mapping[str, np.ndarray]


def check_format(path: Path) -> None:
    """Refuse a name that promises a format which is not written."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES and suffix not in WRITERS:
        workbook = path.with_suffix(".xlsx")
        raise XnnError(f"{path}: workbooks are written as .xlsx; give --out {workbook}")
    if suffix == ".parquet":
        require(path, "pyarrow")


def write_table(path: Path, parts: Iterable[Part]) -> None:
    """Write the `parts`, which have the same columns, as the suffix says; by default as CSV."""
    parts = iter(parts)
    first = next(parts)
    with replacing(path) as file:
        WRITERS.get(path.suffix.lower(), _write_csv)(file, list(first), chain([first], parts))


def as_csv(records: Iterable[dict[str, Any]], columns: Sequence[str]) -> bytes:
    """Records as CSV. A quote mark goes before text that a spreadsheet would run."""
    return _csv_lines(
        map(_inert, row) for row in (columns, *(map(r.get, columns) for r in records))
    )


def _csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    is_formula = cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula else cell


def _write_csv(file: BinaryIO, names: list[str], parts: Iterator[Part]) -> None:
    file.write(as_csv([], names))
    for part in parts:
        columns = (map(_inert, c.tolist()) if _is_text(c) else c.tolist() for c in part.values())
        file.write(_csv_lines(zip(*columns, strict=True)))


def _write_parquet(file: BinaryIO, names: list[str], parts: Iterator[Part]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def table(part: Part) -> Any:
        columns = [
            pa.array(map(_in_utf8, c.tolist()), pa.string()) if _is_text(c) else pa.array(c)
            for c in part.values()
        ]
        return pa.table(columns, list(map(_in_utf8, names)))

    first = table(next(parts))
    with pq.ParquetWriter(file, first.schema) as writer:
        for one in chain([first], map(table, parts)):
            writer.write_table(one.cast(first.schema))


class _OpenBuffer(io.BytesIO):
    """Stays open, since a zip archive that was given up still writes its end when it is freed."""

    def close(self) -> None:
        pass


def _write_workbook(file: BinaryIO, names: list[str], parts: Iterator[Part]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "nan_inf_to_errors": True, "use_zip64": True}
    packed = _OpenBuffer()
    # XlsxWriter removes its own files only if it succeeds.
    with draft_in(Path(file.name).parent) as scratch:
        scratch.mkdir()
        try:
            with Workbook(
                packed, options | {"tmpdir": scratch, "default_date_format": DATE_FORMAT}
            ) as book:
                _fill_sheet(book, names, parts)
        except FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getbuffer())


def _fill_sheet(book: Any, names: list[str], parts: Iterator[Part]) -> None:
    sheet = book.add_worksheet("Predictions")
    sheet.freeze_panes(1, 0)
    first = next(parts)
    for place, (name, column) in enumerate(list(first.items())[:SHEET_COLUMNS]):
        # Excel widens no column on opening, and shows a date that does not fit as ####.
        width = len(DATE_FORMAT) if column.dtype.kind in "mM" else NUMBER_WIDTH
        if _is_text(column):
            width = max(len(str(cell)) for cell in ["", *column[:WIDTH_SAMPLE].tolist()])
        number_format = book.add_format({"num_format": _number_format(name, column)})
        # A filter's button covers the end of the name.
        width = min(max(width, len(name) + 2), MOST_WIDTH) + 1
        sheet.set_column(place, place, width, number_format)
    columns = ([column.tolist() for column in part.values()] for part in chain([first], parts))
    rows = (row for own in columns for row in zip(*own, strict=True))
    for number, row in enumerate(chain([names], rows)):
        if number == SHEET_ROWS or len(row) > SHEET_COLUMNS:
            raise XnnError(
                f"a sheet holds at most {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns: "
                "write .csv or .parquet instead"
            )
        for place, cell in enumerate(row):
            if _must_be_text(cell):
                if len(text := _in_utf8(str(cell))) > CELL_LENGTH:
                    raise XnnError(
                        f"row {number}, column {names[place]!r}: is too long for a sheet; "
                        "write .csv or .parquet instead"
                    )
                sheet.write_string(number, place, text)  # so never a formula, number or link
            else:
                sheet.write(number, place, cell)
    sheet.autofilter(0, 0, number, len(names) - 1)


def _number_format(name: str, column: np.ndarray) -> str:
    """Probabilities as percentages, and other answers to about four digits of a usual one."""
    kind = name.partition(" ")[0]
    if column.dtype.kind != "f" or kind not in ANSWERS or not len(column):
        return "General"
    if kind in ("probability", "confidence"):
        return "0.0%"
    usual = np.median(abs(np.ma.filled(column, 0)))
    decimals = int(np.clip(3 - np.floor(np.log10(usual)), 0, 9)) if 0 < usual < np.inf else 3
    return f"#,##0.{'0' * decimals}".rstrip(".")


def _must_be_text(cell: object) -> bool:
    """Whether a cell is text, or is a number or a date that a sheet would change."""
    if isinstance(cell, date):
        return (cell.year, cell.month) < FIRST_SHEET_MONTH
    return isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= 10**SHEET_DIGITS)


def _is_text(column: np.ndarray) -> bool:
    return column.dtype.kind in "OU"


def _in_utf8(text: Any) -> Any:
    """`text` with any undecodable bytes of a file's name spelled out."""
    return None if text is None else str(text).encode(errors="backslashreplace").decode()


WRITERS: dict[str, Callable[[BinaryIO, list[str], Iterator[Part]], None]] = {
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}

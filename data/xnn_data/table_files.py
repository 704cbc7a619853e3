"""Reading a table from a file or a folder, whole or in parts.

Each library is imported only for its format.
"""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from xnn_data.dataset import Dataset
from xnn_data.errors import DataError, NoLabelsError, NoWeightError, require
from xnn_data.files import is_packed, read_bytes
from xnn_data.folders import csv_parts, is_csv_name, parquet_parts
from xnn_data.from_tables import dataset_from_table
from xnn_data.limits import data_limit
from xnn_data.locations import START_BYTES, Format, file_format
from xnn_data.notes import PartNotes
from xnn_data.request import Request
from xnn_data.tables.columns.targets import unlabelled_note
from xnn_data.tables.formats.arff import read_arff
from xnn_data.tables.formats.table_file import TableFile
from xnn_data.tables.rows.skipped import without_filler
from xnn_data.tables.table import Noted

_LIBSVM = re.compile(rb"(#.*\s+)*[-+\d.,]+([ \t]+(qid|\d+):[-+\d.eE]+){2,}\s")
_FANN = re.compile(rb"\s*\d+ +(\d+) +(\d+) *\r?\n(.*)\n(.*)\n")


def read_table(path: Path, form: Format, request: Request) -> Dataset:
    """All the examples of the table in a file or folder of this format."""
    if form == "text" and not path.is_dir():
        _refuse_other_formats(path)
    table, notes = _whole_table(path, form, request)
    # Text and workbooks lose their filler as they are read. Elsewhere, as in a data frame, every
    # row gets its prediction.
    if form not in ("text", "workbook") and not request.schema:
        table, skipped = without_filler(table, request)
        notes += skipped
    return dataset_from_table(table, request, f"{path.name}:", notes)


def open_table(source: Any, request: Request, more_than: int = 0) -> TableFile | None:
    """The CSV or Parquet table at `source`, to be read in parts.

    It is None if `source` can only be read whole, or has no `more_than` so many values.
    """
    if not isinstance(source, str | os.PathLike) or request.labels or not find_spec("pyarrow"):
        return None
    if data_limit() < math.inf:
        # Arrow's own allocator reserves a gigabyte at once, which counts against `ulimit -d`.
        # The allocator is chosen when Arrow is first imported.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        form = _format_in_parts(Path(source), request)
    except (OSError, ValueError):  # Reading it whole will say what is wrong.
        return None
    table = form and _table_file(Path(source), form, request)
    return table if table and table.exceeds(more_than) else None


def read_in_parts(
    table: TableFile, request: Request, title: str, notes: PartNotes | None = None
) -> Iterator[Dataset]:
    """The examples by the request's schema, a part at a time. Their notes go to `notes`.

    If labels are wanted, a part that has none, or no weight above 0, is passed over.
    """
    for part, own in table.parts(request, title):
        try:
            data = dataset_from_table(part, request, f"{table.path.name}:", own)
        except NoLabelsError:
            own.append(unlabelled_note(len(part), f"row {part.row_numbers[0]}"))
        except NoWeightError:
            pass
        else:
            yield replace(data, notes=())
        if notes is not None:
            notes.add(own)


def _whole_table(path: Path, form: Format, request: Request) -> Noted:
    if form == "workbook":
        from xnn_data.tables.formats.workbook import read_workbook

        return read_workbook(path, request)
    if form == "arff":
        return read_arff(path, request.encoding), []
    require(path, "pyarrow")
    if form in ("text", "parquet"):
        return _table_file(path, form, request).whole(request)
    from xnn_data.tables.formats.arrow_files import read_feather, read_json_lines

    return (read_feather if form == "feather" else read_json_lines)(path, request)


def _table_file(path: Path, form: Format, request: Request) -> TableFile:
    if form == "parquet":
        from xnn_data.tables.formats.arrow_files import ParquetFile

        return ParquetFile(path, parquet_parts(path) if path.is_dir() else [path])
    from xnn_data.tables.formats.csv import CsvFile

    return CsvFile(path, csv_parts(path) if path.is_dir() else [path], request)


def _format_in_parts(path: Path, request: Request) -> Format | None:
    """The format of the table at `path`, if it can be read a part at a time."""
    if path.is_dir():
        return "parquet" if parquet_parts(path) else "text" if csv_parts(path) else None
    if not path.is_file():
        return None
    if is_packed(path):
        return "text" if path.suffix in (".gz", ".bz2") and is_csv_name(path.name) else None
    with path.open("rb") as file:
        form = file_format(path.name.lower(), file.read(START_BYTES), request.encoding)
    is_csv = form == "text" and (is_csv_name(path.name) or path.suffix == ".txt")
    return form if is_csv or form == "parquet" else None


def _refuse_other_formats(path: Path) -> None:
    start = read_bytes(path, 2**16)
    if path.suffix in (".libsvm", ".svmlight") or _LIBSVM.match(start):
        raise DataError(
            path,
            "is in LIBSVM format, which does not state its columns; read it with "
            "sklearn.datasets.load_svmlight_file and save x and y as .npz",
        )
    if fann := _FANN.match(start):
        sizes = [int(fann[1]), int(fann[2])]
        if sizes == [len(fann[3].split()), len(fann[4].split())] != [3, 3]:
            raise DataError(path, "is in FANN's format; save it as CSV, with one example a row")

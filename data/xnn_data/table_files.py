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
from xnn_data.errors import DataError, NoLabelsError, NoWeightError, decoding, require
from xnn_data.files import is_packed, open_unpacked, read_bytes, refuse_impostor, unpacked_name
from xnn_data.folders import csv_parts, parquet_parts
from xnn_data.from_tables import dataset_from_table
from xnn_data.limits import check_memory, process_limit
from xnn_data.locations import START_BYTES, Format, file_format, is_mnist, locate, part_path
from xnn_data.notes import Note, PartNotes
from xnn_data.request import Part, Request
from xnn_data.schema import with_codes
from xnn_data.tables.columns.kinds import input_columns
from xnn_data.tables.columns.targets import unlabelled_note
from xnn_data.tables.formats.arff import read_arff
from xnn_data.tables.formats.table_file import TableFile
from xnn_data.tables.rows.skipped import without_filler
from xnn_data.tables.table import Noted

_LIBSVM = re.compile(rb"(#.*\s+)*[-+\d.,]+([ \t]+(qid|\d+):[-+\d.eE]+){2,}\s")
LIBSVM_BYTES = 2**16  # by which such a file is told
ARROW_BYTES, STACK_BYTES = 2**27, 2**23  # to load it and read; and for the thread of each core
MOST_PART_ENTRIES = 2**23  # of a part's matrix, in which a text takes hundreds of columns


def read_table(path: Path, form: Format, request: Request) -> Dataset:
    """All the examples of the table in a file or folder of this format."""
    if form == "text" and not path.is_dir():
        _refuse_libsvm(path, read_bytes(path, LIBSVM_BYTES))
    table, notes = _whole_table(path, form, request)
    # Text and workbooks lose their filler as they are read. Elsewhere, as in a data frame, every
    # row gets its prediction.
    if form not in ("text", "workbook") and not request.schema:
        table, skipped = without_filler(table, request)
        notes += skipped
    return dataset_from_table(table, request, f"{path.name}:", notes)


def open_table(
    source: Any, request: Request, more_than: int = 0, part: Part = "train"
) -> TableFile | None:
    """The CSV or Parquet table that is the `part` of `source`, to be read in parts.

    It is None if that can only be read whole, has no `more_than` so many values, or is a test part
    that is missing or has no labels.
    """
    if not isinstance(source, str | os.PathLike) or request.labels or not find_spec("pyarrow"):
        return None
    try:
        path = None if is_mnist(source) else part_path(Path(source), part)
        form = path and _format_in_parts(path, request)
    except (OSError, ValueError):  # Reading it whole will say what is wrong.
        return None
    if not (path and form):
        return None
    _load_arrow(path)
    table = _table_file(path, form, request)
    if not table.exceeds(more_than):
        return None
    if part == "test":
        labelled = read_in_parts(table, replace(request, labelled=None), "Looking for labels")
        return table if any(one.y is not None for one in labelled) else None
    return table


def read_in_parts(
    table: TableFile, request: Request, title: str, notes: PartNotes | None = None
) -> Iterator[Dataset]:
    """The examples by the request's schema, a part at a time. Their notes go to `notes`.

    If labels are wanted, a part that has none, or no weight above 0, is passed over.
    """
    assert request.schema is not None
    most = MOST_PART_ENTRIES // (len(input_columns(with_codes(request.schema))) + 1) + 1
    for read, said in table.parts(request, title):
        for start in range(0, len(read), most):
            part, own = read if len(read) <= most else read[start : start + most], list(said)
            said = [note for note in said if isinstance(note, Note) and note.needs_all_parts]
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


def _load_arrow(path: Path) -> None:
    require(path, "pyarrow")
    if process_limit() < math.inf:
        # Arrow's own allocator reserves a gigabyte at once, which counts against `ulimit -d`.
        # The allocator is chosen when Arrow is first imported.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        # Arrow waits for ever for a thread that could not start.
        check_memory(ARROW_BYTES + STACK_BYTES * min(os.cpu_count() or 1, 8))


def _whole_table(path: Path, form: Format, request: Request) -> Noted:
    if form == "workbook":
        from xnn_data.tables.formats.workbook import read_workbook

        return read_workbook(path, request)
    if form == "arff":
        return read_arff(path, request.encoding), []
    _load_arrow(path)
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
        form: Format | None = (
            "parquet" if parquet_parts(path) else "text" if csv_parts(path) else None
        )
        return form if form and locate(path, "train") == path else None  # It may hold pictures too.
    if not path.is_file():
        return None
    with decoding(path, "table"), open_unpacked(path) as file:
        start = file.read(LIBSVM_BYTES)
    refuse_impostor(path, start)
    _refuse_libsvm(path, start)
    form = file_format(unpacked_name(path), start[:START_BYTES], request.encoding)
    return form if form == "text" or (form == "parquet" and not is_packed(path)) else None


def _refuse_libsvm(path: Path, start: bytes) -> None:
    if path.suffix in (".libsvm", ".svmlight") or _LIBSVM.match(start):
        raise DataError(
            path,
            "is in LIBSVM format, which does not state its columns; read it with "
            "sklearn.datasets.load_svmlight_file and save x and y as .npz",
        )

"""Finding out whether a source is a table too large to read whole, and reading it in parts."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xnn_data.dataset import Dataset
from xnn_data.errors import NoLabelsError, NoWeightError
from xnn_data.files import is_packed
from xnn_data.folders import parquet_parts
from xnn_data.from_tables import dataset_from_table
from xnn_data.limits import data_limit
from xnn_data.locations import file_format
from xnn_data.notes import PartNotes
from xnn_data.request import Request
from xnn_data.tables.columns.targets import unlabelled_note
from xnn_data.tables.formats.csv_folders import csv_parts, is_csv_name

if TYPE_CHECKING:
    from xnn_data.tables.formats.large import LargeTable

START_BYTES = 4096
STREAMED_PACKINGS = (".gz", ".bz2")
MOST_PACKING = 20  # the factor by which a compressed file is taken to grow, at most
SURELY_FEWER = 0.7  # as an estimate's share of a limit


def open_large(source: Any, request: Request, values: int) -> "LargeTable | None":
    """The Parquet or CSV table at `source`, if it has more than so many `values`; else None."""
    if not isinstance(source, str | os.PathLike) or request.labels or not find_spec("pyarrow"):
        return None
    _spare_limited_memory()
    try:
        form, files = _table_files(path := Path(source), request)
        size = _parquet_values(files) if form == "parquet" else sum(map(_text_bytes, files))
    except (OSError, ValueError):  # Reading it whole will say what is wrong.
        return None
    if size <= values:
        return None
    from xnn_data.tables.formats.large import LargeCsv, LargeParquet

    if form == "parquet":
        return LargeParquet(path)
    table = LargeCsv(path, files, request)
    if table.estimated_rows(size) * table.width < SURELY_FEWER * values:  # spares counting them
        return None
    return table if table.rows * table.width > values else None


def _spare_limited_memory() -> None:
    """Arrow's own allocator reserves a gigabyte at once, which counts against `ulimit -d`.

    It is chosen when Arrow is first imported.
    """
    if data_limit() < math.inf:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _parquet_values(files: list[Path]) -> int:
    from pyarrow import parquet

    return sum(one.num_rows * one.num_columns for one in map(parquet.read_metadata, files))


def _text_bytes(file: Path) -> int:
    return file.stat().st_size * (MOST_PACKING if file.suffix in STREAMED_PACKINGS else 1)


def _table_files(path: Path, request: Request) -> tuple[str, list[Path]]:
    """The format, and the files; none unless they can be read a part at a time."""
    if path.is_dir():
        files = parquet_parts(path)
        return ("parquet", list(map(Path, files))) if files else ("text", csv_parts(path))
    if not path.is_file():
        return "", []
    if is_packed(path):
        return "text", [path] * (path.suffix in STREAMED_PACKINGS and is_csv_name(path.name))
    with path.open("rb") as file:
        form = file_format(path.name.lower(), file.read(START_BYTES), request.encoding)
    return form, [path] * (
        form == "parquet" or (form == "text" and (is_csv_name(path.name) or path.suffix == ".txt"))
    )


def read_in_parts(
    table: "LargeTable", request: Request, title: str, notes: PartNotes | None = None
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

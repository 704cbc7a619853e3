"""A table file, in whichever format, as a `Table`. Each library is imported only for its format."""

import io
import re
from pathlib import Path

import numpy as np

from xnn_data.errors import DataError, decoding, require
from xnn_data.files import decode_text, open_seekable, read_bytes
from xnn_data.limits import check_values
from xnn_data.request import Request
from xnn_data.tables.cells import cells_from_array, cells_from_objects
from xnn_data.tables.frames import make_table, table_from_arrow
from xnn_data.tables.roles import known_names
from xnn_data.tables.table import Table, without_filler

_LIBSVM = re.compile(rb"(#.*\s+)*[-+\d.,]+([ \t]+(qid|\d+):[-+\d.eE]+){2,}\s")
_FANN = re.compile(rb"\s*\d+ +(\d+) +(\d+) *\r?\n(.*)\n(.*)\n")


def read_table(path: Path, form: str, request: Request) -> tuple[Table, list[str]]:
    """The table in a "parquet", "workbook", "arff" or "text" file, and notes about it."""
    notes: list[str] = []
    if form == "parquet":
        table = _read_parquet(path)
        if request.schema:  # As in a data frame, every row gets its prediction.
            return table, notes
    elif form == "workbook":
        from xnn_data.tables.workbook import read_workbook

        table, notes = read_workbook(path, known_names(request))
    elif form == "arff":
        table = _read_arff(path, request.encoding)
    else:
        _refuse_other_formats(path)
        require(path, "pyarrow")
        from xnn_data.tables.delimited import read_delimited

        table = read_delimited(path, request)
    table, dropped = without_filler(table, request.schema)
    return table, notes + dropped


def _read_parquet(path: Path) -> Table:
    require(path, "pyarrow")
    import pyarrow as pa
    from pyarrow import parquet

    from xnn_data.tables.arrow import is_string

    with decoding(path, "Parquet"), open_seekable(path) as file:
        about = parquet.read_metadata(file)
        check_values(path, (about.num_rows, about.num_columns))
        texts = [each.name for each in about.schema.to_arrow_schema() if is_string(each.type)]
        with pa.OSFile(str(path)) if isinstance(file, io.BufferedReader) else file as content:
            reader = parquet.ParquetFile(content, read_dictionary=texts)
            return table_from_arrow(path, reader.read())


def _read_arff(path: Path, encoding: str | None) -> Table:
    from scipy.io.arff import loadarff

    text = decode_text(path, read_bytes(path), encoding)
    try:
        records, about = loadarff(io.StringIO(text, newline=None))
    except Exception as error:  # SciPy raises many kinds, and reads no string or sparse data.
        raise DataError(path, f"cannot be read as ARFF ({error}); save it as CSV") from error
    if not len(records):
        raise DataError(path, "has a header but no rows")
    columns = [
        cells_from_objects(np.where(cells == b"?", b"", cells).tolist())
        if cells.dtype.kind == "S"
        else cells_from_array(cells)
        for cells in map(records.__getitem__, about.names())
    ]
    return make_table(path, about.names(), columns)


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

"""A table file, in whichever format, as a `Table`. Each library is imported only for its format."""

import re
from pathlib import Path

from xnn_data.errors import DataError, require
from xnn_data.files import read_bytes
from xnn_data.request import Request
from xnn_data.tables.formats.arff import read_arff
from xnn_data.tables.rows.skipped import without_filler
from xnn_data.tables.table import Table

_LIBSVM = re.compile(rb"(#.*\s+)*[-+\d.,]+([ \t]+(qid|\d+):[-+\d.eE]+){2,}\s")
_FANN = re.compile(rb"\s*\d+ +(\d+) +(\d+) *\r?\n(.*)\n(.*)\n")


def read_table(path: Path, form: str, request: Request) -> tuple[Table, list[str]]:
    """The table in a file of a format that `file_format` names, and notes about it."""
    if form == "workbook":
        from xnn_data.tables.formats.workbook import read_workbook

        return read_workbook(path, request)
    if form == "arff":
        return _without_filler(read_arff(path, request.encoding), [], request)
    if form == "text":
        if not path.is_dir():
            _refuse_other_formats(path)
        require(path, "pyarrow")
        from xnn_data.tables.formats.csv import read_delimited

        return read_delimited(path, request)
    require(path, "pyarrow")
    from xnn_data.tables.formats.arrow_files import read_feather, read_json_lines, read_parquet

    read = {"parquet": read_parquet, "feather": read_feather, "json": read_json_lines}[form]
    return _without_filler(*read(path, request), request)


def _without_filler(table: Table, notes: list[str], request: Request) -> tuple[Table, list[str]]:
    if request.schema:  # As in a data frame, every row gets its prediction.
        return table, notes
    table, skipped = without_filler(table, request)
    return table, notes + skipped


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

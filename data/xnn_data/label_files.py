"""A file of labels, given beside the examples that it describes."""

from collections.abc import Sequence

import numpy as np

from xnn_data.arrays.idx import is_idx, read_idx
from xnn_data.arrays.matlab import MATLAB_MAGIC, read_mat_labels
from xnn_data.arrays.npy import NPY_MAGIC, read_npy
from xnn_data.errors import DataError, StrPath
from xnn_data.files import base_name, read_bytes, read_text
from xnn_data.labels import labels_from_array, labels_from_texts, stem, tidy
from xnn_data.pictures.java import looks_like_java, read_java
from xnn_data.pictures.lists import list_entries, looks_like_list
from xnn_data.tables.names import TARGET_NAMES
from xnn_data.tables.rows.layout import choose_separator, split_rows
from xnn_data.tables.spelling.numbers import is_number

NumberedRows = list[tuple[int, list[str]]]


def read_labels(path: StrPath, names: Sequence[str], encoding: str | None = None) -> np.ndarray:
    """One label for each of `names`, from an IDX, Java, .npy, .mat or text file."""
    start = read_bytes(path, 16)
    # A Java file's count can pass for IDX's magic number (2,049 does), so its width of 1 decides.
    has_java_width = start[4:8] in (b"\0\0\0\1", b"\1\0\0\0") and len(names) > 1
    if start.startswith(NPY_MAGIC):
        array = read_npy(path)
    elif start.startswith(MATLAB_MAGIC):
        array = read_mat_labels(path)
    elif is_idx(start) and not has_java_width:
        array = read_idx(path)
    elif looks_like_java(start):
        array = read_java(path)
    else:
        return labels_from_texts(_text_labels(path, names, encoding))
    return labels_from_array(path, array, len(names))


def _text_labels(path: StrPath, names: Sequence[str], encoding: str | None) -> list[str]:
    text = read_text(path, encoding)
    separator = choose_separator(path, text)
    if separator == " " and not all(map(is_number, text.strip().splitlines()[-1].split())):
        separator = ","  # A label may have spaces, as "type 2" has.
    numbered = list(enumerate(split_rows(path, text, separator), 1))
    if all(len(row) < 2 for _, row in numbered) and looks_like_list(text.encode()):
        numbered = [(number, [name, label]) for number, name, label in list_entries(text)]
    rows = [(number, list(map(tidy, row))) for number, row in numbered if "".join(row).strip()]
    if not rows:
        raise DataError(path, "holds no labels")
    if len(rows) == 1 and len(rows[0][1]) == len(names):
        return rows[0][1]
    rows, column = _below_header(rows, len(names))
    for number, row in rows:
        if len(row) != len(rows[0][1]) or not row[column]:
            raise DataError(path, f"row {number} has no label, or another number of cells")
    if len(rows[0][1]) > 1 and (matched := _by_name(path, rows, column, names)):
        return matched
    if len(rows) != len(names):
        raise DataError(path, f"holds {len(rows):,} labels for {len(names):,} examples")
    return [row[column] for _, row in rows]


def _below_header(rows: NumberedRows, count: int) -> tuple[NumberedRows, int]:
    """The rows of labels, and their column: the one named like a target, or else the last."""
    for index, (_, row) in enumerate(rows[:-1][:5]):
        for column, cell in enumerate(row):
            if cell.casefold() in TARGET_NAMES and len(rows) != count:
                return rows[index + 1 :], column
    first = rows[0][1][-1]
    has_header = len(rows) == count + 1 and sum(row[-1] == first for _, row in rows) == 1
    return rows[1:] if has_header and not first.isdigit() else rows, -1


def _by_name(
    path: StrPath, rows: NumberedRows, column: int, names: Sequence[str]
) -> list[str] | None:
    """Labels matched by the file names in another column; None if it holds no such names."""
    key_column = 1 if column == 0 else 0
    keys = [row[key_column].replace("\\", "/") for _, row in rows]
    for shorten in (_with_folder, base_name, stem):
        labels: dict[str, set[str]] = {}
        for key, (_, row) in zip(keys, rows, strict=True):
            labels.setdefault(shorten(key).casefold(), set()).add(row[column])
        found = [labels.get(shorten(tidy(name)).casefold(), set()) for name in names]
        if all(len(candidates) == 1 for candidates in found):
            return [min(candidates) for candidates in found]
    if not any(found) and all(key.isdigit() for key in keys):
        return None
    name = next(name for name, candidates in zip(names, found, strict=True) if len(candidates) != 1)
    raise DataError(path, f"has no label, or more than one, for {name}")


def _with_folder(name: str) -> str:
    return "/".join(name.replace("\\", "/").split("/")[-2:])

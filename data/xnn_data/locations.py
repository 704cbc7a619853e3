"""Which files a source stands for, and the format of each."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from xnn_data.arrays.idx import is_idx
from xnn_data.arrays.matlab import MATLAB_MAGIC
from xnn_data.arrays.npy import NPY_MAGIC
from xnn_data.errors import DataError, StrPath
from xnn_data.exercises import MNIST_FOLDER, gesture_lists
from xnn_data.files import read_bytes, unpacked_name
from xnn_data.folders import (
    csv_parts,
    entries_in,
    find_parts,
    find_pictures,
    labels_beside,
    parquet_parts,
    wrapped_folder,
)
from xnn_data.pictures.decoding import is_picture_name
from xnn_data.pictures.java import looks_like_java
from xnn_data.pictures.lists import PictureFiles, list_entries, looks_like_list
from xnn_data.request import Part

Format = Literal[
    "npz",
    "workbook",
    "parquet",
    "mat",
    "idx",
    "npy",
    "picture",
    "list",
    "java",
    "arff",
    "text",
    "feather",
    "json",
]

START_BYTES = 4096  # by which a file's format is told
WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PICTURE_START = re.compile(rb"P[1-6]\s+[#\d]|\x89PNG|\xff\xd8\xff")
FEATHER_MAGIC = b"ARROW1\0\0"
_JSON_RECORD = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_ARFF = re.compile(rb"^\s*@relation\s", re.IGNORECASE | re.MULTILINE)
_TEXT_NAME = re.compile(
    r"\.(txt|csv|tsv|md|list|xlsx?|parquet|arff|jsonl?|feather)$|^readme$|label", re.IGNORECASE
)


def is_mnist(source: StrPath) -> bool:
    return source == "mnist" or (Path(source) == Path("mnist") and not Path(source).exists())


def is_pair(source: Any) -> bool:
    return isinstance(source, tuple) and len(source) == 2


def file_format(name: str, start: bytes, encoding: str | None = None) -> Format:
    """The format of a file, by its `unpacked_name` and its first bytes."""
    if start.startswith(b"PK") and name.endswith(".npz"):
        return "npz"
    if start.startswith(WORKBOOK_MAGIC) and (name.endswith(WORKBOOK_SUFFIXES) or b"xl/" in start):
        return "workbook"
    if start.startswith(b"PAR1\x15") or name.endswith(".parquet"):
        return "parquet"
    if start.startswith(FEATHER_MAGIC) or name.endswith((".feather", ".arrow", ".arrows")):
        return "feather"
    if name.endswith((".jsonl", ".ndjson")) or _JSON_RECORD.match(start):
        return "json"
    if name.endswith(".mat") or (start.startswith(MATLAB_MAGIC) and b"\0" in start):
        return "mat"
    if is_idx(start) or name.endswith("ubyte"):
        return "idx"
    if start.startswith(NPY_MAGIC) or name.endswith((".npy", ".npz")):
        return "npy"
    if is_picture_name(name) or _PICTURE_START.match(start):
        return "picture"
    if name.endswith((".list", ".list.txt")) or looks_like_list(start):
        return "list"
    if looks_like_java(start) and not encoding:
        return "java"
    return "arff" if name.endswith(".arff") or _ARFF.search(start) else "text"


def part_path(path: Path, part: Part) -> Path | None:
    """The file or the innermost folder that holds the `part` of the source at `path`.

    Only a test part can be None.
    """
    entries = entries_in(path) if path.is_dir() else []
    names = [entry.name for entry in entries]
    if parts := [*(gesture_lists(path, names) or find_parts(path, names)).values()]:
        if part == "test" and len(parts) == 1:
            return None
        # A lone part is trained on, whatever its name.
        return part_path(parts[1 if part == "test" else 0], "train")
    is_partitioned = any("=" in name for name in names)
    if not is_partitioned and (inner := wrapped_folder(entries)):
        return part_path(inner, part)
    return None if part == "test" else path


def locate(
    source: Path, part: Part, labels: StrPath | None = None
) -> Path | PictureFiles | list[str] | None:
    """Where the folder `source` holds its `part`: in one file, in pictures or in Java-form files.

    A folder of Parquet or CSV files counts as one file. Only a test part can be None.
    """
    folder = part_path(source, part)
    if folder is None or not folder.is_dir():
        return folder
    entries = entries_in(folder)
    if (pictures := find_pictures(folder, entries)).files:
        return pictures
    if parquet_parts(folder) or csv_parts(folder):
        return folder
    labels_name = Path(labels).name if labels else None
    others = (entry for entry in entries if entry.is_file() and entry.name != labels_name)
    files = [entry.path for entry in others if not _TEXT_NAME.search(entry.name)]
    if not files:
        raise DataError(folder, "holds no images; to read a table or a list, name the file itself")
    return files


def is_input(path: StrPath, source: Any) -> bool:
    """Whether writing `path` would replace a file that reading `source` uses."""
    if is_pair(source):
        return is_input(path, source[0])
    if not isinstance(source, str | os.PathLike) or not Path(path).is_file():
        return False
    written = Path(path).stat()
    with suppress(DataError):  # What cannot be read uses no further files.
        for file in input_files(MNIST_FOLDER if is_mnist(source) else Path(source)):
            with suppress(OSError, ValueError):
                if os.path.samestat(written, file.stat()):
                    return True
    return False


def input_files(path: Path) -> Iterator[Path]:
    """The files that reading the file or folder at `path` uses."""
    if path.is_dir():
        for found in (locate(path, "train"), locate(path, "test")):
            if isinstance(found, Path) and found.is_dir():
                yield from parquet_parts(found) or csv_parts(found)
            elif isinstance(found, Path):
                yield from input_files(found)
            else:
                files = found.files if isinstance(found, PictureFiles) else found
                yield from map(Path, files or ())
        return
    yield path
    form = file_format(unpacked_name(path), read_bytes(path, START_BYTES))
    if form in ("idx", "npy") and (labels := labels_beside(path)):
        yield labels
    elif form == "list":
        entries = list_entries(read_bytes(path).decode("utf-8-sig", "replace"))
        yield from (path.parent / name for _, name, _ in entries)

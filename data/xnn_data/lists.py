"""Lists of picture files, one a line."""

import os.path
from pathlib import Path

from xnn_data.errors import DataError, StrPath
from xnn_data.files import decode_text, read_bytes
from xnn_data.pictures import is_picture_name


def entries_of(text: str) -> list[tuple[int, str]]:
    """Each line's number and the file it names. Blank lines and comments name none."""
    lines = (line.strip().strip("\"'").replace("\\", "/") for line in text.splitlines())
    return [
        (number, line)
        for number, line in enumerate(lines, 1)
        if line and (not line.startswith("#") or (is_picture_name(line) and line[1] != " "))
    ]


def read_list(path: StrPath) -> tuple[list[str], list[str]]:
    """The entries of a list, in order and with repeats, and the files they name beside it."""
    entries = entries_of(decode_text(path, read_bytes(path)))
    if not entries:
        raise DataError(path, "names no files")
    folder = Path(path).parent
    # os.path is several times quicker than pathlib, which shows on 60,000 lines.
    files = [os.path.join(folder, entry) for _, entry in entries]  # noqa: PTH118
    for (number, entry), file in zip(entries, files, strict=True):
        if not os.path.isfile(file):  # noqa: PTH113
            raise DataError(path, f"line {number} names {entry}, but there is no such file")
    return [entry for _, entry in entries], files

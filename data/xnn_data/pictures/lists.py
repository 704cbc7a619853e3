"""Lists of picture files, one a line, perhaps with a label after the name."""

import os.path
import re
from pathlib import Path
from typing import NamedTuple

from xnn_data.errors import DataError, StrPath
from xnn_data.files import PICTURE_SUFFIX, read_text
from xnn_data.pictures.decoding import is_picture_name

_PADDING = " \t\xa0\"',;"
_LABELLED = re.compile(rf"(.*{PICTURE_SUFFIX})[{_PADDING}]+(.+)", re.IGNORECASE)


class PictureFiles(NamedTuple):
    """Picture files in order: what to call each, where it is, and its class ("" if unknown)."""

    names: list[str]
    files: list[str]
    classes: list[str]


def list_entries(text: str) -> list[tuple[int, str, str]]:
    """The line number, file name and label of each line that is not blank or a comment."""
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        name, label = line.strip(_PADDING).replace("\\", "/"), ""
        if not is_picture_name(name) and (labelled := _LABELLED.fullmatch(name)):
            name, label = labelled.groups()
        if name and not name.startswith("#"):
            entries.append((number, name, label))
    return entries


def looks_like_list(start: bytes) -> bool:
    """Whether most lines in the first bytes of a file name a picture, with at most a label."""
    entries = list_entries(start.decode("utf-8-sig", "replace"))
    named = [
        is_picture_name(name) and not re.search("[,;\t]", name + label)
        for _, name, label in entries
    ]
    return any(named) and 2 * sum(named) >= len(named)


def read_list(path: StrPath, encoding: str | None = None) -> PictureFiles:
    """The pictures that a list names, found beside it. Repeats are kept.

    A picture's class is the label on its line or else, in a list of several folders, its folder.
    """
    entries = list_entries(read_text(path, encoding))
    folder = str(Path(path).parent)
    names, files, labels = [], [], []
    for number, name, label in entries:
        # os.path is several times quicker than pathlib, which shows on 60,000 lines.
        file = os.path.join(folder, name)  # noqa: PTH118
        if os.path.isfile(file):  # noqa: PTH113
            names.append(name)
            files.append(file)
            labels.append(label)
        elif files or "." in name[-5:] or "/" in name:  # Anything else is a title or a header.
            raise DataError(path, f"line {number} names {name}, but there is no such file")
    if not files:
        raise DataError(path, "names no files")
    if not any(labels):
        folders = [name.rpartition("/")[0].rpartition("/")[2].strip(".") for name in names]
        labels = folders if len(set(folders)) > 1 else labels
    return PictureFiles(names, files, labels)

"""Finding the CSV files in a folder that make up one table."""

import re
from pathlib import Path

from xnn_data.folders import entries_in

_CSV_NAME = re.compile(r"[^_].*\.(?i:csv|tsv)(\.gz|\.bz2)?")
_SET_NAME = re.compile(r"(?<![a-z])(train|test|val(?=id|[^a-z])|label)")


def is_csv_name(name: str) -> bool:
    return _CSV_NAME.fullmatch(name) is not None


def csv_parts(folder: Path) -> list[Path]:
    """The CSV files that make up one table: in `folder`, or in its folders like `year=2024`.

    There are none if the folder holds anything else, or both training and test files.
    """
    files = []
    for entry in entries_in(folder):
        if entry.is_dir(follow_symlinks=False) and "=" in entry.name:
            files += csv_parts(Path(entry.path))
        elif entry.is_file() and is_csv_name(entry.name):
            files.append(Path(entry.path))
        elif not entry.name.lower().startswith(("_", "readme")):
            return []
    sets = (_SET_NAME.search(file.name.lower()) for file in files)
    return files if len({name and name[1] for name in sets}) == 1 else []

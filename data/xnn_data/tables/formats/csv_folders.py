"""Finding the CSV files in a folder that make up one table."""

import re
from pathlib import Path

from xnn_data.folders import are_of_several_sets, partition_entries

_CSV_NAME = re.compile(r"[^_].*\.(?i:csv|tsv)(\.gz|\.bz2)?")


def is_csv_name(name: str) -> bool:
    return _CSV_NAME.fullmatch(name) is not None


def csv_parts(folder: Path) -> list[Path]:
    """The CSV files that make up one table: in `folder`, or in its folders like `year=2024`.

    There are none if the folder holds anything else, or both training and test files.
    """
    files = []
    for entry in partition_entries(folder):
        if entry.is_file() and is_csv_name(entry.name):
            files.append(Path(entry.path))
        elif not entry.name.lower().startswith(("_", "readme")):
            return []
    return [] if are_of_several_sets(files) else files

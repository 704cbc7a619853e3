"""What CSV and Parquet tables share: they can be read whole, in parts, or by chosen rows."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from xnn_data.errors import decoding
from xnn_data.request import Request
from xnn_data.tables.table import Noted

CHECKSUM_BYTES = 2**22
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class TableFile(ABC):
    """The table at `path`, which the `files` make up. Nothing is read until it is asked for."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self.files = path, files

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many rows there are, with any blank ones."""

    @property
    @abstractmethod
    def width(self) -> int:
        """How many columns there are."""

    @property
    def first_row(self) -> int:
        """The number by which messages and `select` know the first row of data."""
        return 0

    @abstractmethod
    def exceeds(self, values: int) -> bool:
        """Whether the table has more than so many values. A small table is not read to tell."""

    @abstractmethod
    def whole(self, request: Request) -> Noted:
        """Every row at once."""

    @abstractmethod
    def parts(self, request: Request, title: str) -> Iterator[Noted]:
        """Every row in order, under a progress bar with this `title`. A small table is one part."""

    @abstractmethod
    def select(self, numbers: np.ndarray, request: Request) -> Noted:
        """The rows with these ascending `numbers`."""

    @cached_property
    def checksum(self) -> str:
        """The number of rows, and a checksum of the files' bytes."""
        crc = 0
        for file in self.files:
            with decoding(file, "table"), file.open("rb") as stream:
                while block := stream.read(CHECKSUM_BYTES):
                    crc = zlib.crc32(block, crc)
        return f"{self.rows:,} rows in files with checksum {crc:08x}"


def partition_values(folder: Path, file: Path) -> dict[str, str]:
    """The columns that folders like `year=2024` add to a `file` under `folder`; "" for a null."""
    pairs = (name.partition("=") for name in file.relative_to(folder).parts[:-1])
    return {unquote(key): "" if value == HIVE_NULL else unquote(value) for key, _, value in pairs}


def positions_in_part(numbers: np.ndarray, start: int, count: int) -> np.ndarray:
    """Where the ascending row `numbers` lie in a part of `count` rows that begins at `start`."""
    first, last = np.searchsorted(numbers, [start, start + count])
    return numbers[first:last] - start

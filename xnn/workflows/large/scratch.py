"""Rows on disk, dealt at random into blocks that each fit in memory."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

import numpy as np
from platformdirs import user_cache_path

from xnn.errors import XnnError
from xnn.files import draft_in

BLOCK_BYTES = 2**23
MOST_BLOCKS = 2048  # past which they grow, since each part is written in so many pieces
SPARE_BYTES = 2**26  # for the checkpoints and the model
ADVICE = "set XNN_SCRATCH to a folder on another disk"


def scratch_folder() -> Path:
    """XNN_SCRATCH, or else the user's cache: the system's temporary folder may be in memory."""
    return Path(os.environ.get("XNN_SCRATCH") or user_cache_path("xnn", appauthor=False))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise XnnError(f"{scratch_folder()}: cannot hold the rows ({cause}); {ADVICE}") from None


def check_space(size: int) -> None:
    """Refuse to start unless the scratch folder can take so many bytes."""
    folder = scratch_folder()
    with _explaining():
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with draft_in(folder) as trial:
            trial.touch()
        free = shutil.disk_usage(folder).free
    if free < size + SPARE_BYTES:
        raise XnnError(
            f"{folder}: has {free / 1e9:.2f} GB free, but training on this table needs "
            f"{(size + SPARE_BYTES) / 1e9:.2f} GB there; make room, or {ADVICE}"
        )


class Scratch:
    """Room for so many `rows` of a structured `dtype`. Threads may read it at once.

    Its file is the user's alone, and the system removes it when the process ends in any way.
    """

    def __init__(self, rows: int, dtype: np.dtype) -> None:
        check_space(rows * dtype.itemsize)
        self.blocks = min(max(-(-rows * dtype.itemsize // BLOCK_BYTES), 1), MOST_BLOCKS)
        self._dtype, self._capacity = dtype, -(-rows // self.blocks)
        self._sizes, self._lock = np.zeros(self.blocks, np.int64), Lock()
        self._random = np.random.default_rng(0)
        with _explaining():
            self._file = tempfile.TemporaryFile(prefix="xnn-", dir=scratch_folder())  # noqa: SIM115

    def deal(self, records: np.ndarray) -> np.ndarray:
        """Spread the `records` evenly over the blocks, and return the block of each."""
        order, first = self._random.permutation(len(records)), int(self._sizes.sum())
        blocks = np.empty(len(records), np.intp)
        for turn in range(min(self.blocks, len(records))):
            block, rows = (first + turn) % self.blocks, order[turn :: self.blocks]
            if self._sizes[block] + len(rows) > self._capacity:
                raise XnnError("the table has grown since training began; start again")
            with _explaining():
                self._seek(block, int(self._sizes[block]))
                self._file.write(records.take(rows).view(np.uint8).data)
                self._file.flush()
            blocks[rows] = block
            self._sizes[block] += len(rows)
        return blocks

    def read(self, block: int) -> np.ndarray:
        records = np.empty(self._sizes[block], self._dtype)
        with self._lock, _explaining():
            self._seek(block, 0)
            self._file.readinto(records.view(np.uint8).data)
        return records

    def close(self) -> None:
        with self._lock, suppress(OSError):  # a full disk refuses what is still buffered
            self._file.close()

    def _seek(self, block: int, row: int) -> None:
        self._file.seek((block * self._capacity + row) * self._dtype.itemsize)

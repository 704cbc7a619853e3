"""Keeping an unfinished `xnn train` on the disk: a checkpoint for each of its networks."""

import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

from xnn.errors import XnnError
from xnn.training import Progress, load_checkpoint, save_checkpoint

FIRST = "checkpoint.safetensors"
NAME = re.compile(r"checkpoint(-refit)?(-\d+)?\.safetensors")


class Record(TypedDict):
    """What a checkpoint says of its run, so that it can resume whatever the defaults are now."""

    fingerprint: dict[str, str]
    options: dict[str, Any]  # those that decide which networks are trained
    scaling: str
    recipe: dict[str, Any]  # of its own network, serialized


class Checkpoint:
    """The file of one network, which is due to be saved every so many `seconds`."""

    def __init__(self, path: Path, record: Record, seconds: float) -> None:
        self.path, self._record, self._seconds = path, record, seconds
        # The first marks the folder as unfinished, so it is due at once.
        self._due = 0.0 if path.name == FIRST else time.monotonic() + seconds

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def load(self) -> Progress | None:
        return load_checkpoint(self.path)[0] if self.path.exists() else None

    def save(self, progress: Progress) -> None:
        save_checkpoint(self.path, progress, self._record)
        self._due = time.monotonic() + self._seconds


def checkpoint_path(folder: Path, name: int | str) -> Path:
    return folder / (FIRST if name == 0 else f"checkpoint-{name}.safetensors")


def read_record(path: Path) -> Record:
    record = load_checkpoint(path)[1]
    if not isinstance(record, dict) or record.keys() != Record.__required_keys__:
        raise XnnError(f"{path}: was not written by xnn train")
    return Record(**record)  # type: ignore[typeddict-item]


def checkpoints_in(folder: Path) -> list[Path]:
    """Those that exist, the first network's first."""
    found = (path for path in folder.glob("checkpoint*") if NAME.fullmatch(path.name))
    return sorted(found, key=lambda path: (len(path.name), path.name))


def remove_checkpoints(folder: Path) -> None:
    for path in reversed(checkpoints_in(folder)):
        path.unlink()


def unfinished(folders: Iterable[Path]) -> list[Path]:
    """Those that hold checkpoints, the latest first."""
    return sorted(filter(checkpoints_in, folders), key=lambda folder: -folder.stat().st_mtime)

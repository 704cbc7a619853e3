"""What a plan records of its options and its data, so that only the same run resumes from it."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.encoders.sentences import without_embeddings
from xnn.errors import XnnError
from xnn.model.predictions import labels_of
from xnn.workflows.prepare.rows import Rows
from xnn_data import Dataset, input_columns

CHECKSUM_ENTRIES = 2**20
NOT_GIVEN = "not given"
# The options that may change when a run resumes, or that the data's checksums stand for.
UNRECORDED = {
    *("out", "resume", "device", "scheduler", "checkpoint_seconds", "seeds", "samples"),
    *("labels", "test", "test_labels", "validation", "validation_labels", "from_"),
}


@dataclass(frozen=True, eq=False)
class Record:
    """How a run began.

    Attributes:
        values: as text, the options that were given, the defaults that took effect, and the data's
            checksums. A command that resumes the run may repeat these, or leave them out.
        notes: what was said about the data when it was first read.
        asked: the options of a sweep, which a command that continues it must all repeat.
    """

    values: dict[str, str]
    notes: tuple[str, ...]
    asked: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, settings: Mapping[str, Any], options: Mapping[str, Any]) -> "Record":
        """The record of the given `options`, and of a recipe's `settings`."""
        problem = rows.problem
        defaults = {"seed": problem.seed, "regression": problem.is_regression}
        values = {**settings, **defaults, "standardise": problem.standardise, **options}
        return cls(as_text(values), tuple(rows.notes))

    def with_checksums(self, rows: Rows) -> "Record":
        """The record with its data's checksums, which only a run that can be resumed needs."""
        return replace(self, values=self.values | checksums(rows))

    def refuse_changes(self, now: Mapping[str, str]) -> None:
        for name, value in now.items():
            refuse_change(name, self.values.get(name, NOT_GIVEN), value)


class OtherRunError(XnnError):
    """A folder holds a run with other data or settings than those given."""


def refuse_change(name: str, before: object, now: object) -> None:
    if before != now:
        raise OtherRunError(
            f"its {name} was {before}, and is now {now}. To resume it, repeat its command with "
            "--resume added"
        )


def as_text(options: Mapping[str, Any]) -> dict[str, str]:
    """The options that decide a result, as text that is the same in every process."""
    return {name: _text(value) for name, value in options.items() if name not in UNRECORDED}


def _text(value: Any) -> str:
    if getattr(value, "shape", ()):
        return f"{zlib.crc32(on_host(value).astype(str).tobytes()):08x}"
    if hasattr(value, "name") and not isinstance(value, PathLike):  # a user's own maths
        return str(value.name)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_text, value))})"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def checksums(rows: Rows) -> dict[str, str]:
    return {
        "data": rows.table.checksum if rows.table else checksum(rows.train),
        "validation set": checksum(rows.validation) if rows.validation else NOT_GIVEN,
    }


def checksum(data: Dataset, rows: np.ndarray | None = None) -> str:
    """The number of some `rows`, or of all, and a checksum of their values and labels."""
    rows = np.arange(len(data)) if rows is None else rows
    crc, length = 0, max(CHECKSUM_ENTRIES // data.rows.shape[1], 1)
    columns = input_columns(data.schema) if data.schema else []
    for start in range(0, len(rows), length):
        with np.errstate(over="ignore"):
            part = np.ascontiguousarray(data.rows[rows[start : start + length]], np.float32)
        crc = zlib.crc32(without_embeddings(part, columns).data, crc)
    crc = zlib.crc32(labels_of(data)[rows].tobytes(), crc)
    crc = crc if data.weight is None else zlib.crc32(data.weight[rows].tobytes(), crc)
    return f"{len(rows):,} examples with checksum {crc:08x}"

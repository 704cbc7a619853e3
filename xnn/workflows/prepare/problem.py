"""What a plan records of its data and options, so that a resumed run reads and learns the same."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.errors import XnnError
from xnn.model import Inputs, Model, Outputs
from xnn.model.predictions import labels_of
from xnn.options import Data, DataOptions
from xnn.training import Recipe
from xnn.workflows.large.sample import reopened, sample_sets_as
from xnn.workflows.prepare.rows import Sample, Sets, load_sets_as
from xnn.workflows.prepare.task import with_outputs
from xnn_data import Dataset

CHECKSUM_ENTRIES = 2**20
# The options that may change when a run resumes, or that the data's checksums stand for.
UNRECORDED = {
    *("out", "resume", "device", "scheduler", "checkpoint_seconds", "seeds", "samples"),
    *("labels", "test", "test_labels", "validation", "validation_labels", "from_"),
}


@dataclass(frozen=True, eq=False)
class Setup:
    """How a run read its data, and its task, seed and metric.

    `record` has each option as text: those that were given, and the defaults that took effect.
    A table that is read in parts has a `sample`.
    """

    inputs: Inputs
    outputs: Outputs
    standardise: bool
    class_weights: np.ndarray | None
    left_out: np.ndarray | None
    metric: str
    seed: int
    notes: tuple[str, ...]
    record: dict[str, str]
    sample: Sample | None = None

    @classmethod
    def of(
        cls,
        sets: Sets,
        outputs: Outputs,
        metric: str,
        options: Mapping[str, Any],
        recipe: Recipe | None = None,
    ) -> "Setup":
        seed = options.get("seed", 0)
        defaults = {"seed": seed, "regression": sets.is_regression, "standardise": sets.standardise}
        record = as_text({**(vars(recipe) if recipe else {}), **defaults, **options})
        notes, weights = tuple(sets.notes), sets.class_weights
        return cls(
            sets.inputs,
            outputs,
            sets.standardise,
            weights,
            sets.left_out,
            metric,
            seed,
            notes,
            record,
            sets.source.sample if sets.source else None,
        )

    def with_checksums(self, sets: Sets) -> "Setup":
        """This setup with its data's checksums, which only a run that can be resumed needs."""
        return replace(self, record=self.record | checksums(sets))

    def read(self, source: Data, options: DataOptions) -> Sets:
        """The sets as they were when this was planned, or an error that says what has changed.

        The `options` may repeat the recorded ones, or leave them out.
        """
        self.refuse_changes(as_text(options))
        if self.sample:
            whole = reopened(source, options, self.inputs, self.sample)
            self.refuse_changes({"data": whole.table.checksum if whole else "no such table"})
            assert whole is not None
            sets = sample_sets_as(self.inputs, whole, options)
        else:
            sets = load_sets_as(self.inputs, self.standardise, source, options)
        sets = replace(
            with_outputs(sets, self.outputs),
            class_weights=self.class_weights,
            left_out=self.left_out,
        )
        self.refuse_changes(checksums(sets))
        return replace(sets, train=replace(sets.train, notes=self.notes))

    def refuse_changes(self, now: Mapping[str, str]) -> None:
        for name, value in now.items():
            refuse_change(name, self.record.get(name, "not given"), value)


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


def checksums(sets: Sets) -> dict[str, str]:
    return {
        "data": sets.source.table.checksum if sets.source else checksum(sets.train),
        "validation set": checksum(sets.validation) if sets.validation else "not given",
    }


def checksum(data: Dataset, rows: np.ndarray | None = None) -> str:
    """The number of some `rows`, or of all, and a checksum of their values and labels."""
    rows = np.arange(len(data)) if rows is None else rows
    crc, length = 0, max(CHECKSUM_ENTRIES // data.rows.shape[1], 1)
    for start in range(0, len(rows), length):
        with np.errstate(over="ignore"):
            part = np.ascontiguousarray(data.rows[rows[start : start + length]], np.float32)
        crc = zlib.crc32(part.data, crc)
    crc = zlib.crc32(labels_of(data)[rows].tobytes(), crc)
    crc = crc if data.weight is None else zlib.crc32(data.weight[rows].tobytes(), crc)
    return f"{len(rows):,} examples with checksum {crc:08x}"


def model_checksum(model: Model) -> str:
    return f"the one with checksum {zlib.crc32(model.to_bytes()):08x}"


def own_maths(values: Any) -> list[Any]:
    """Some settings' `values` as a flat list, which holds any maths of the user's own."""
    is_nested = isinstance(values, list | tuple) and not hasattr(values, "name")
    return [one for value in values for one in own_maths(value)] if is_nested else [values]

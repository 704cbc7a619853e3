"""Examples in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from xnn_data.levels import Levels, ScaledRows
from xnn_data.schema import Schema, targets_of
from xnn_data.tables.columns.kinds import input_columns
from xnn_data.tables.columns.matrix import TableRows
from xnn_data.tables.table import Table


class NumberedNames(Sequence[str]):
    """Names such as `scans.csv:12`, each made only when it is asked for."""

    def __init__(self, prefix: str, numbers: ArrayLike) -> None:
        self.prefix = prefix
        self.numbers = np.asarray(numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice | np.ndarray) -> "NumberedNames": ...
    def __getitem__(self, index: int | slice | np.ndarray) -> "str | NumberedNames":
        if isinstance(index, slice | np.ndarray):
            return NumberedNames(self.prefix, self.numbers[index])
        return f"{self.prefix}{self.numbers[index]}"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples, one a row.

    Attributes:
        values: the examples as they stand: a matrix in its own dtype, or a `Table`.
        y: (n,) int64 if every label is a whole number, float64 for other numbers, else str;
            (n, k) float64 for several targets. None when the source has no labels.
        names: where each example came from.
        image_shape: (height, width), or None when the rows are not images. A row in colour holds
            the red plane, then the green, then the blue.
        levels: the (black, white) by which images are scaled, or "each" if every image has its
            own. None if `values` already run from 0 to 1, or are not images.
        schema: how a table's columns become `x`, to read another table the same way.
        notes: what the reader left out or changed, as sentences for the user.
        weight: (n,) float64, how much each example counts; None if all count alike.
    """

    values: np.ndarray | Table
    y: np.ndarray | None
    names: Sequence[str]
    image_shape: tuple[int, int] | None = None
    levels: Levels | None = None
    schema: Schema | None = None
    notes: tuple[str, ...] = ()
    weight: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without the cached matrices."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def rows(self) -> np.ndarray | ScaledRows | TableRows:
        """The matrix `x`, made only for the rows that a slice or an array of positions picks.

        Tables give float64, images float32 from 0 to 1, and other arrays their own dtype.
        """
        if isinstance(self.values, Table):
            if self.schema is None:
                raise ValueError("a Dataset that holds a Table needs a schema")
            return TableRows(self.values, self.schema)
        if self.image_shape is None:
            return self.values
        if self.levels is None:
            return self.values.astype(np.float32, copy=False)
        return ScaledRows(self.values, self.levels)

    @cached_property
    def x(self) -> np.ndarray:
        """(n, inputs) float32, C-contiguous: images from 0 to 1, and NaN for an empty cell."""
        if isinstance(self.rows, TableRows):
            return self.rows.build(slice(None), np.float32)
        return np.require(self.rows[:], np.float32, ["C", "W"])

    @property
    def channels(self) -> int:
        """3 for images in colour, else 1."""
        return self.rows.shape[1] // prod(self.image_shape) if self.image_shape else 1

    def pictures(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Some images from 0 to 1, as (n, height, width), or (n, height, width, 3) in colour."""
        planes = self.rows[rows].reshape(-1, self.channels, *self.image_shape or ())
        return planes[:, 0] if self.channels == 1 else np.moveaxis(planes, 1, 3)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """A name for each column of `x`, for tables."""
        if self.schema is None or not isinstance(self.values, Table):
            return None
        return tuple(column.name for column in input_columns(self.schema))

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the target columns, in the order of `y`."""
        return tuple(column["name"] for column in targets_of(self.schema)) if self.schema else ()

    def noting(self, note: str) -> "Dataset":
        return replace(self, notes=(*self.notes, note))

    def take(self, indices: ArrayLike | slice) -> "Dataset":
        """The examples that `indices` picks: positions, a mask or a slice."""
        rows = np.arange(len(self))[indices]  # type: ignore[index]
        names = self.names
        return replace(
            self,
            values=self.values[rows],
            y=None if self.y is None else self.y[rows],
            weight=None if self.weight is None else self.weight[rows],
            names=names[rows] if isinstance(names, NumberedNames) else [names[i] for i in rows],
        )

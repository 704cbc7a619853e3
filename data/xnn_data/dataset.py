"""Examples in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NotRequired, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike


class Column(TypedDict):
    """What one column of a table is for. Text has `categories`; numbers have none."""

    name: str
    role: Literal["input", "target", "ignored"]
    categories: NotRequired[list[str]]


class Schema(TypedDict):
    """A table's columns in their order. Plain data, so that it can be saved as JSON."""

    columns: list[Column]


class NumberedNames(Sequence[str]):
    """Names such as `scans.csv:12`, written only when asked for."""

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
        x: (n, inputs) float32, C-contiguous. Images row by row, from 0 to 1; tables as they
            stand, with NaN for an empty cell.
        y: (n,) int64 if every label is a whole number, float64 for other numbers, else str.
            None when the source has no labels.
        names: where each example came from.
        image_shape: (height, width), or None when the rows are not images.
        columns: a name for each column of `x`, for tables.
        schema: how a table's columns became `x`, to read another table the same way.
        notes: what the reader left out or changed, as sentences for the user.
    """

    x: np.ndarray
    y: np.ndarray | None
    names: Sequence[str]
    image_shape: tuple[int, int] | None = None
    columns: tuple[str, ...] | None = None
    schema: Schema | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.x)

    def noting(self, note: str) -> "Dataset":
        return replace(self, notes=(*self.notes, note))

    def take(self, indices: ArrayLike | slice) -> "Dataset":
        """The examples that `indices` picks: positions, a mask or a slice."""
        rows = np.arange(len(self))[indices]  # type: ignore[index]
        names = self.names
        return replace(
            self,
            x=self.x[rows],
            y=None if self.y is None else self.y[rows],
            names=names[rows] if isinstance(names, NumberedNames) else [names[i] for i in rows],
        )

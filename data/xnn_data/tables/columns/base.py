"""What every kind of column provides, and what inferring a kind takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xnn_data.schema import Column, DateOrder, InputColumn, Kind, TextBackbone
from xnn_data.tables.table import Field

# Gives each string's number in a mapping, or a default, in an Array API namespace.
LookUp = Callable[[Any, Mapping[str, int], int], Any]


class ColumnReader(ABC):
    """Reads later tables as the input `column` of a schema says.

    A column's cells are first `read` as values, which a table keeps. The rows of the matrix are
    filled from those values only when they are asked for.
    """

    def __init__(self, column: Column) -> None:
        self.column, self.name = column, column["name"]

    @abstractmethod
    def matrix_columns(self) -> list[InputColumn]:
        """The columns of the matrix that this column becomes."""

    @cached_property
    def width(self) -> int:
        return len(self.matrix_columns())

    @abstractmethod
    def describe(self) -> str:
        """How the column is taken, in a few words."""

    @abstractmethod
    def read(self, field: Field, notes: list[str]) -> np.ndarray:
        """A value, or a row of values, for each cell. `notes` receives what to tell the user."""

    def checked(self, field: Field, values: np.ndarray) -> np.ndarray:
        """The `values` that were read or inferred, or an error if they cannot be inputs."""
        return values

    def fill(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write the matrix columns for some of the `values` into `out`, which holds zeros."""
        out[:] = values

    def read_one(self, value: Any, row: np.ndarray, first: int) -> None:
        """Write the matrix columns for one Python `value` into a `row` of zeros, from `first` on.

        This is a shortcut. It raises ValueError or KeyError to leave the value to `read`.
        """
        raise ValueError(value)

    def describe_export(self) -> str:
        """What an exported model takes for this column."""
        raise NotImplementedError

    def export(self, xp: Any, cells: Any, look_up: LookUp) -> Any:
        """The float64 matrix columns for a vector of `cells`, against the Array API."""
        raise NotImplementedError


@dataclass(frozen=True)
class Inference:
    """The settings by which the kinds of a training table's columns are inferred.

    Attributes:
        fewest: the rows that a category needs to be stored.
        notes: receives what the user should be told.
        fewest_for_text: the rows that an n-gram needs; None if no column is to be text.
        order: the order of day and month, for a column whose own dates do not tell it.
        counted: gives the mask of the rows that count towards `fewest`, or None if all do.
        backbone: finds the model that is to embed text, if there is one.
    """

    fewest: int
    notes: list[str]
    fewest_for_text: int | None = None
    order: DateOrder | None = None
    counted: Callable[[], np.ndarray | None] = lambda: None
    backbone: Callable[[], TextBackbone] | None = None


class Inferred(NamedTuple):
    """A column of a new schema, and its `values` if they had to be read to infer it."""

    column: Column
    values: np.ndarray | None = None


def new_input(field: Field, kind: Kind) -> Column:
    return Column(name=field.name, role="input", kind=kind)


def are_few(odd: int, usual: int, rows: int) -> bool:
    """Whether so many `odd` cells are exceptions among the `usual` ones, and not another kind.

    They must be the minority, and at most two cells or a tenth of the `rows`.
    """
    return odd < usual and odd <= max(2, rows / 10)

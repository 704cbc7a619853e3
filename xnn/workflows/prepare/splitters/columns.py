"""The columns of the training table as they were read, from which splitters take their keys."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.errors import XnnError
from xnn.workflows.prepare.rows import Rows
from xnn_data import Table
from xnn_data.schema import Column, kind_of
from xnn_data.tables.table import Field, Text

FIRST_ROWS = 100  # by which a column is taken to hold whole numbers
SORT_SAMPLE = 2000
NUMBERED = re.compile(r"\D*?(\d+(\.\d+)?)\s*")


def table_columns(rows: Rows) -> list[Column]:
    """The columns of the schema; none if the examples are pictures, or came as a bare matrix."""
    inputs = rows.problem.inputs
    is_table = isinstance(rows.train.values, Table) and not inputs.image_shape
    return inputs.schema["columns"] if inputs.schema and is_table else []


def date_inputs(rows: Rows) -> dict[str, Column]:
    inputs = (column for column in table_columns(rows) if column["role"] == "input")
    return {column["name"]: column for column in inputs if kind_of(column) == "date"}


def whole_inputs(rows: Rows, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """The values of the numeric inputs that hold whole numbers: of a table's, or of these."""
    inputs, found = rows.problem.inputs, {}
    if inputs.image_shape or not (table_columns(rows) if names is None else names):
        return {}
    for name, places in inputs.sources.items():
        is_numeric = len(places) == 1 and inputs.columns[places[0]].kind == "amount"
        if is_numeric and (names is None or name in names):
            first = rows.input(places[0], FIRST_ROWS)
            if not ((first % 1 > 0).any() or np.isnan(values := rows.input(places[0])).all()):
                found[name] = values
    return found


def is_sorted(rows: Rows, order: np.ndarray, but: Collection[str] = ()) -> bool:
    """Whether, in this `order`, the rows are sorted by the target or by an input `but` these."""
    order, columns = order[:: -(-len(order) // SORT_SAMPLE)], rows.problem.inputs.columns
    places = [n for n, one in enumerate(columns) if one.source not in but]
    ranks = np.unique_inverse(rows.filled_y[order].reshape(len(order), -1)[:, 0]).inverse_indices
    steps = np.diff(np.column_stack([rows.x[order][:, places], ranks]), axis=0)
    rises, falls = (steps > 0).any(axis=0), (steps < 0).any(axis=0)
    in_runs = np.count_nonzero(steps[:, -1]) == ranks.max() < len(order) / 2  # classes in any order
    return bool((rises != falls).any() or in_runs)


def numbers_in(field: Field) -> np.ndarray:
    """A column's numbers. Text gives its digits, as INV-0041 does; without any, it gives NaN."""
    if not isinstance(cells := field.cells, Text):
        return cells if cells.dtype.kind == "f" else np.full(len(cells), np.nan)
    if not NUMBERED.fullmatch(cells.at(0)):
        return np.full(len(cells), np.nan)
    matches = map(NUMBERED.fullmatch, cells.values)
    return np.array([float(match[1]) if match else np.nan for match in matches])[cells.codes]


def given_columns(given: Any, count: int) -> list[Any]:
    """The columns that an option gives: several names, or one name, position or array of cells."""
    are_names = isinstance(given, list | tuple) and all(isinstance(one, str) for one in given)
    return list(given) if are_names and 0 < len(given) < count else [given]


def field_of(rows: Rows, name: str | int) -> Field:
    table = rows.train.values
    assert isinstance(table, Table)
    return table.field(table.header.find(name))


def cells_of(rows: Rows, wanted: Any, option: str) -> tuple[str, Any]:
    """The name and the cells of the column that an `option` gives by name, position or array."""
    table, count, inputs = rows.train.values, len(rows.train), rows.problem.inputs
    if not isinstance(wanted, str | int):
        if np.shape(wanted) != (count,):
            raise XnnError(
                f"{option} takes a column's name, or one value for each of {count:,} rows"
            )
        return option, on_host(wanted)
    if isinstance(table, Table):
        field = field_of(rows, wanted)
        if field.name in rows.train.targets:
            raise XnnError(f"--{option} cannot be the target, {field.name!r}")
        return field.name, field.cells
    if inputs.image_shape or not str(wanted).isdecimal() or int(wanted) >= inputs.width:
        raise XnnError(f"--{option} names the column {wanted!r}, which this data does not have")
    return inputs.columns[int(wanted)].source, table[:, int(wanted)]

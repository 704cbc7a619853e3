"""The columns of the training table as they were read, from which splitters take their keys."""

from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.errors import XnnError
from xnn.workflows.prepare.rows import Rows
from xnn_data import Table
from xnn_data.schema import Column
from xnn_data.tables.table import Field


def table_columns(rows: Rows) -> list[Column]:
    """The columns of the schema; none if the examples are pictures, or came as a bare matrix."""
    inputs = rows.problem.inputs
    is_table = isinstance(rows.train.values, Table) and not inputs.image_shape
    return inputs.schema["columns"] if inputs.schema and is_table else []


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

"""From a table's own columns to its matrix, against the Array API, so that it can be exported."""

from xnn.maths import Array, Namespace
from xnn_data.schema import Column
from xnn_data.tables.columns.base import LookUp
from xnn_data.tables.columns.kinds import reader_for


def takes_text(column: Column) -> bool:
    return "categories" in column


def matrix_columns(xp: Namespace, column: Column, cells: Array, look_up: LookUp) -> Array:
    return reader_for(column).export(xp, cells, look_up)

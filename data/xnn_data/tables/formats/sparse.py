"""A SciPy sparse matrix as a table of one column, whose cells are bags of its entries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn_data.errors import DataError
from xnn_data.limits import FLOAT32_OVERFLOW
from xnn_data.schema import Schema, inputs_of
from xnn_data.tables.columns.terms import SparseColumn
from xnn_data.tables.table import Header, Parsed, Table

FEW_COLUMNS, DENSE_SHARE = 100, 0.1  # a narrower or a fuller matrix is read as a dense one


@dataclass(frozen=True, eq=False)
class SparseCells:
    matrix: Any

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> "SparseCells":
        return SparseCells(self.matrix[rows])


def is_wide_and_sparse(source: Any) -> bool:
    if not hasattr(source, "tocsr") or source.ndim != 2:
        return False
    rows, columns = source.shape
    return bool(columns > FEW_COLUMNS and source.nnz < DENSE_SHARE * rows * columns)


def is_of_sparse_matrix(schema: Schema | None) -> bool:
    return schema is not None and schema["columns"][0].get("kind") == "sparse"


def table_from_sparse(
    name: str, source: Any, schema: Schema | None, fewest: int
) -> tuple[Table, Schema, list[str]]:
    """The table, its `schema` or a new one, and any notes. A missing entry counts as 0."""
    from scipy.sparse import csr_array

    try:
        matrix = csr_array(source, dtype=np.float64, copy=True)
    except (TypeError, ValueError):
        raise DataError(name, "is not a matrix of numbers, which the model takes") from None
    matrix.sum_duplicates()
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    if (abs(matrix.data) >= FLOAT32_OVERFLOW).any():
        raise DataError(name, "has a value that is infinite or too large for float32")
    column = inputs_of(schema)[0] if schema else SparseColumn.infer(name, matrix, fewest)
    if matrix.shape[1:] != (column["width"],):
        raise DataError(name, f"has {matrix.shape[-1]:,} columns, not {column['width']:,}")
    schema, notes = schema or Schema(columns=[column]), list[str]()
    parsed = Parsed(schema, [SparseColumn(column).read_matrix(matrix, notes)])
    header, cells = Header(name, [column["name"]], 1), list[Any]([SparseCells(matrix)])
    return Table(header, cells, np.arange(matrix.shape[0]), parsed=parsed), schema, notes

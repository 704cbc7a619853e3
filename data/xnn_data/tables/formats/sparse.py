"""A SciPy sparse matrix as a table of one column, whose cells are bags of its entries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn_data.errors import DataError
from xnn_data.limits import FLOAT32_OVERFLOW
from xnn_data.notes import Caution
from xnn_data.schema import Column, Schema, inputs_of
from xnn_data.tables.columns.terms import padded, places_of, record_terms
from xnn_data.tables.spelling.ngrams import Bags
from xnn_data.tables.table import Header, Parsed, Table

NAME = "matrix"
FEW_COLUMNS, DENSE_SHARE = 100, 0.1  # a narrower or a fuller matrix is read as a dense one
MOST_PADDING = 4  # a row has room for this many times the mean number of entries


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
    column = inputs_of(schema)[0] if schema else _settle(name, matrix, fewest)
    if matrix.shape[1:] != (column["width"],):
        raise DataError(name, f"has {matrix.shape[-1]:,} columns, not {column['width']:,}")
    rows, notes = _entries(column, matrix)
    schema, cells = schema or Schema(columns=[column]), list[Any]([SparseCells(matrix)])
    table = Table(
        Header(name, [NAME], 1), cells, np.arange(len(rows)), parsed=Parsed(schema, [rows])
    )
    return table, schema, notes


def _settle(name: str, matrix: Any, fewest: int) -> Column:
    column = Column(name=NAME, role="input", kind="sparse", width=matrix.shape[1])
    record_terms(column, matrix.indices, np.ones(matrix.nnz), fewest)
    if not column["terms"]:
        raise DataError(name, f"has no column with an entry in {fewest} rows or more")
    sizes = np.bincount(matrix.tocoo().row[places_of(column, matrix.indices) >= 0])
    column["length"] = int(min(sizes.max(), MOST_PADDING * np.ceil(sizes[sizes > 0].mean())))
    return column


def _entries(column: Column, matrix: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's terms, and then their values. A row that has too many keeps the largest."""
    count, length = matrix.shape[0], column["length"]
    places = places_of(column, matrix.indices)
    owners, values = matrix.tocoo().row[places >= 0], matrix.data[places >= 0]
    order = np.lexsort((-abs(values), owners))
    halves = [
        padded(Bags(count, owners, own[order]), length) for own in (places[places >= 0], values)
    ]
    cut = np.count_nonzero(np.bincount(owners) > length)
    note = f"Only the {length:,} largest entries of a row are read. That cut {cut:,} of the rows."
    return np.hstack(halves), [Caution(note) if cut > count / 10 else note] * bool(cut)

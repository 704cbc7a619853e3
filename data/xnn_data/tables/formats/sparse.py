"""A SciPy sparse matrix as a table: a column of bags of its entries, and any numeric columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn_data.errors import DataError
from xnn_data.limits import FLOAT32_OVERFLOW
from xnn_data.schema import Column, Schema
from xnn_data.tables.columns.terms import SparseColumn
from xnn_data.tables.table import Header, Parsed, Table

FEW_COLUMNS, DENSE_SHARE = 100, 0.1  # a narrower or a fuller matrix is read as a dense one
COMMON_SHARE = 0.01  # of the rows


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
    """The table, its `schema` or a new one, and any notes. An entry of NaN is no term."""
    from scipy.sparse import csr_array

    try:
        matrix = csr_array(source, dtype=np.float64, copy=True)
    except (TypeError, ValueError):
        raise DataError(name, "is not a matrix of numbers, which the model takes") from None
    matrix.sum_duplicates()
    terms = matrix.copy()
    terms.data[np.isnan(terms.data)] = 0
    terms.eliminate_zeros()
    if (abs(matrix.data) >= FLOAT32_OVERFLOW).any():
        raise DataError(name, "has a value that is infinite or too large for float32")
    schema, notes = schema or _infer_schema(name, terms, fewest), list[str]()
    bags, *numeric = schema["columns"]
    if matrix.shape[1:] != (bags["width"],):
        raise DataError(name, f"has {matrix.shape[-1]:,} columns, not {bags['width']:,}")
    numbers = _filled_out(matrix, np.array([int(column["name"]) for column in numeric], int))
    parsed = Parsed(schema, [SparseColumn(bags).read_matrix(terms, notes), *numbers])
    header = Header(name, [column["name"] for column in schema["columns"]], 1 + len(numbers))
    cells = list[Any]([SparseCells(matrix), *numbers])
    return Table(header, cells, np.arange(matrix.shape[0]), parsed=parsed), schema, notes


def _infer_schema(name: str, matrix: Any, fewest: int) -> Schema:
    """The column of bags, and then the numeric columns, which are named by their positions."""
    places = _numeric_columns(matrix, fewest).tolist()
    numeric = [Column(name=str(place), role="input", kind="amount") for place in places]
    return Schema(columns=[SparseColumn.infer(name, matrix, fewest), *numeric])


def _numeric_columns(matrix: Any, fewest: int) -> np.ndarray:
    """The columns that are learnt as a table's are, besides being terms.

    An encoded table has few columns with other values than 1. Those are its numbers, and its common
    indicators join them. Text has many, of which only one that most rows fill is a measurement.
    """
    places, counts = np.unique_counts(matrix.indices)
    is_varied = np.isin(places, matrix.indices[matrix.data != 1])
    if not 0 < is_varied.sum() <= FEW_COLUMNS:
        return places[is_varied & (2 * counts > matrix.shape[0])]
    least = max(COMMON_SHARE * matrix.shape[0], np.sort(counts)[:-FEW_COLUMNS].max(initial=0))
    return places[(is_varied | (counts > least)) & (counts >= fewest)]


def _filled_out(matrix: Any, places: np.ndarray) -> np.ndarray:
    """A row for each of these columns. SciPy's indexing would need memory for every column."""
    entries, columns = matrix.tocoo(), np.zeros((len(places), matrix.shape[0]))
    own = np.isin(entries.col, places)
    columns[np.searchsorted(places, entries.col[own]), entries.row[own]] = entries.data[own]
    return columns

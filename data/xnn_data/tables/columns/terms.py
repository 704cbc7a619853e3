"""Bags of terms as columns of a matrix. A term is a hashed n-gram, or a sparse matrix's column.

A schema lists the terms that enough training rows have, the commonest first. A row of the matrix
holds the places in that list of its own terms, in ascending order and padded with NaN.
"""

from base64 import b64decode, b64encode
from functools import lru_cache
from typing import Any

import numpy as np

from xnn_data.errors import DataError
from xnn_data.notes import Caution, Note
from xnn_data.schema import Column, InputColumn
from xnn_data.tables.columns.base import ColumnReader
from xnn_data.tables.spelling.ngrams import Occurrences
from xnn_data.tables.table import Field

MOST_TERMS = 2**16  # of one column
MOST_PADDING = 4  # a sparse matrix's row has room for this many times the mean number of entries


class TermsColumn(ColumnReader):
    """A column that takes `length` columns of the matrix, for the terms of each cell."""

    def matrix_columns(self) -> list[InputColumn]:
        name, size = self.name, count_terms(self.column)
        slots = range(1, self.column["length"] + 1)
        return [InputColumn(f"{name} (term {n})", name, "term", size) for n in slots]


class SparseColumn(TermsColumn):
    """A whole SciPy matrix as one column. A row's terms are followed by their values."""

    @staticmethod
    def infer(source: str, matrix: Any, fewest: int) -> Column:
        """The column that learns those columns of `matrix` which have `fewest` entries or more."""
        column = Column(name="matrix", role="input", kind="sparse", width=matrix.shape[1])
        record_terms(column, matrix.indices, np.ones(matrix.nnz), fewest)
        if not column["terms"]:
            raise DataError(source, f"has no column with an entry in {fewest} rows or more")
        sizes = np.bincount(matrix.tocoo().row[places_of(column, matrix.indices) >= 0])
        column["length"] = int(min(sizes.max(), MOST_PADDING * np.ceil(sizes[sizes > 0].mean())))
        return column

    def matrix_columns(self) -> list[InputColumn]:
        name, slots = self.name, range(1, self.column["length"] + 1)
        values = [InputColumn(f"{name} (value {n})", name, "value") for n in slots]
        return super().matrix_columns() + values

    def describe(self) -> str:
        return f"sparse, {count_terms(self.column):,} of {self.column['width']:,} columns"

    def read(self, field: Field, notes: list[str]) -> np.ndarray:
        raise DataError(field.table.header.source, "is a table, but the model takes a matrix")

    def read_matrix(self, matrix: Any, notes: list[str]) -> np.ndarray:
        """Each row's terms, and then their values. A row that has too many keeps the largest."""
        count, length = matrix.shape[0], self.column["length"]
        places = places_of(self.column, matrix.indices)
        owners, values = matrix.tocoo().row[places >= 0], matrix.data[places >= 0]
        order = np.lexsort((-abs(values), owners))
        if cut := np.count_nonzero(np.bincount(owners) > length):
            note = f"Only the {length:,} largest entries of a row are read."
            note += f" That cut {cut:,} of the rows."
            notes.append(Caution(note) if cut > count / 10 else Note(note))
        halves = places[places >= 0][order], values[order]
        return np.hstack([padded(Occurrences(count, owners, half), length) for half in halves])


def count_terms(column: Column) -> int:
    return len(column["terms"]) * 6 // 32  # a character holds 6 bits


def record_terms(column: Column, terms: np.ndarray, rows: np.ndarray, fewest: int) -> None:
    """List in `column` the commonest terms that are in `fewest` rows or more.

    `terms` may repeat, and `rows` says for how many rows each of its entries stands.
    """
    distinct, places = np.unique_inverse(terms)
    counts = np.bincount(places, rows)
    commonest = np.argsort(-counts, kind="stable")[:MOST_TERMS]
    kept = distinct[commonest[counts[commonest] >= fewest]]
    column["terms"] = b64encode(kept.astype("<u4").tobytes()).decode()


def places_of(column: Column, terms: np.ndarray) -> np.ndarray:
    """Each term's place in the column's list, or -1."""
    ordered, places = _sorted_terms(column["terms"])
    found = np.searchsorted(ordered, terms).clip(max=len(ordered) - 1)
    return np.where(ordered[found] == terms, places[found], -1)


@lru_cache(maxsize=64)
def _sorted_terms(encoded: str) -> tuple[np.ndarray, np.ndarray]:
    terms = np.frombuffer(b64decode(encoded), "<u4")
    order = np.argsort(terms)
    return terms[order], order


def padded(found: Occurrences, length: int) -> np.ndarray:
    """A row for each owner, with its first `length` terms."""
    sizes = np.bincount(found.owners, minlength=found.size)
    slots = np.arange(len(found.owners)) - (np.cumsum(sizes) - sizes)[found.owners]
    matrix, fits = np.full((found.size, length), np.nan, np.float32), slots < length
    matrix[found.owners[fits], slots[fits]] = found.terms[fits]
    return matrix

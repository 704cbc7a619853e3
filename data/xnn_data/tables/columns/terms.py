"""Bags of terms as columns of a matrix. A term is a hashed n-gram, or a sparse matrix's column.

A schema lists the terms that enough training rows have, the commonest first. A row of the matrix
holds the places in that list of its own terms, in ascending order and padded with NaN.
"""

from base64 import b64decode, b64encode
from functools import lru_cache

import numpy as np

from xnn_data.schema import Column
from xnn_data.tables.spelling.ngrams import Bags

MOST_TERMS = 2**16  # of one column


def record_terms(column: Column, terms: np.ndarray, rows: np.ndarray, fewest: int) -> None:
    """List the commonest of the `terms`, each of which so many `rows` have."""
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


def padded(bags: Bags, length: int) -> np.ndarray:
    """A row for each bag, with its first `length` terms."""
    sizes = np.bincount(bags.owners, minlength=bags.size)
    slots = np.arange(len(bags.owners)) - (np.cumsum(sizes) - sizes)[bags.owners]
    matrix, fits = np.full((bags.size, length), np.nan, np.float32), slots < length
    matrix[bags.owners[fits], slots[fits]] = bags.terms[fits]
    return matrix

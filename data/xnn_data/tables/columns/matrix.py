"""From a table's typed columns to rows of numbers, as a schema says."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from itertools import groupby

import numpy as np

from xnn_data.errors import DataError
from xnn_data.notes import Caution
from xnn_data.request import Request
from xnn_data.schema import Column, DateParts, Schema, expand, inputs_of, kind_of, with_codes
from xnn_data.tables.columns.categories import EMPTY, read_categories
from xnn_data.tables.columns.dates import DAY, read_dates
from xnn_data.tables.columns.match import Placed, match_inputs
from xnn_data.tables.columns.numbers import check_finite, read_amounts
from xnn_data.tables.columns.text import read_text
from xnn_data.tables.table import Parsed, Table

# Rows are filled in blocks that stay in the cache.
BLOCK_VALUES = 2**18
FEWEST_BLOCK_ROWS = 1024
THURSDAY = 3  # 1 January 1970
YEAR_DAYS = 365.25

# Fills its columns of a zeroed block with the given rows.
Filler = Callable[[slice | np.ndarray, np.ndarray], None]


def parse_inputs(
    table: Table, inputs: Placed, notes: list[str], ready: Mapping[int, np.ndarray | None] = {}
) -> list[np.ndarray]:
    """One array for each input. Those that are `ready`, by position, are not read again.

    Text has a row of terms for each cell, after the cell's position if it is a category too.
    """
    arrays = []
    for index, column in inputs:
        field, kind, array = table.field(index), kind_of(column), ready.get(index)
        if kind == "amount":
            array = check_finite(field, read_amounts(field, column) if array is None else array)
        elif kind == "sparse":
            raise DataError(table.header.source, "is a table, but the model takes a matrix")
        elif kind == "text":
            array = read_text(field, column, notes)
        elif "terms" in column:
            positions = read_categories(field, column, notes)[:, None]
            array = np.hstack([positions, read_text(field, column, notes)], dtype=np.float32)
        elif array is None:
            array = (
                read_dates(field, column, notes)
                if kind == "date"
                else read_categories(field, column, notes)
            )
        if len(array) > 1 and array.ndim == 1 and _is_all_missing(array):
            note = f"Column {field.name!r} has only missing values."
            notes.append(Caution(note, needs_all_parts=True))
        arrays.append(array)
    return arrays


def _is_all_missing(array: np.ndarray) -> bool:
    # The first row usually settles it.
    if array.dtype.kind == "f":
        return bool(np.isnan(array[:1]).all() and np.isnan(array).all())
    return bool((array[:1] == EMPTY).all() and (array == EMPTY).all())


class TableRows:
    """A table as a matrix, of which only the rows asked for are made."""

    dtype = np.dtype(np.float64)

    def __init__(self, table: Table, schema: Schema) -> None:
        parsed = table.parsed
        if parsed is None or inputs_of(parsed.schema) != inputs_of(schema):
            inputs = match_inputs(table.header, schema, Request())
            parsed = Parsed(schema, parse_inputs(table, inputs, []))
        self._lay_out(schema, parsed.arrays)

    def with_codes(self) -> "TableRows":
        """The same rows with one index for each categorical column, and no indicators."""
        compact = copy(self)
        compact._lay_out(with_codes(self._schema), self._arrays)
        return compact

    def _lay_out(self, schema: Schema, parsed: list[np.ndarray]) -> None:
        self._schema, self._arrays = schema, parsed
        self._fillers: list[tuple[int, Filler]] = []
        pairs = zip(inputs_of(schema), parsed, strict=True)
        for are_amounts, run in groupby(pairs, lambda pair: kind_of(pair[0]) == "amount"):
            if are_amounts:
                arrays = [array for _, array in run]
                self._fillers.append((len(arrays), partial(_fill_amounts, arrays)))
            else:
                self._fillers += [(len(expand(c)), _filler(c, array)) for c, array in run]
        self.shape = (len(parsed[0]), sum(width for width, _ in self._fillers))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.build(rows, np.float64)

    def build(self, rows: slice | np.ndarray, dtype: type) -> np.ndarray:
        picked: range | np.ndarray
        if isinstance(rows, slice):
            picked = range(len(self))[rows]
        else:
            rows = np.asarray(rows)
            picked = np.flatnonzero(rows) if rows.dtype == bool else rows
        matrix: np.ndarray = np.zeros((len(picked), self.shape[1]), dtype)
        size = max(FEWEST_BLOCK_ROWS, BLOCK_VALUES // max(self.shape[1], 1))
        for top in range(0, len(picked), size):
            block, left = picked[top : top + size], 0
            is_run = isinstance(block, range) and block.step == 1
            chosen = slice(block[0], block[-1] + 1) if is_run else np.asarray(block)
            for width, fill in self._fillers:
                fill(chosen, matrix[top : top + size, left : left + width])
                left += width
        return matrix


def _filler(column: Column, array: np.ndarray) -> Filler:
    if kind_of(column) == "date":
        return partial(fill_dates, array, column["parts"])
    if "terms" in column and "categories" not in column:
        return partial(_fill_terms, array)
    if array.ndim == 2:
        of_category = _filler(column, array[:, 0].astype(np.int32))
        return partial(_fill_category_and_terms, of_category, array[:, 1:])
    if not column["categories"] and "values" in column:
        return partial(_fill_codes, array)
    # Each value's indicator, or -1. The last two entries serve UNKNOWN and EMPTY.
    places = {value: place for place, value in enumerate(column["categories"])}
    indicators = [places.get(value, -1) for value in column.get("values", column["categories"])]
    return partial(_fill_categories, array, np.array([*indicators, -1, -1]), "values" in column)


def _fill_amounts(arrays: list[np.ndarray], rows: slice | np.ndarray, out: np.ndarray) -> None:
    out[:] = np.array([array[rows] for array in arrays], out.dtype).T


def _fill_terms(terms: np.ndarray, rows: slice | np.ndarray, out: np.ndarray) -> None:
    out[:] = terms[rows]


def _fill_category_and_terms(
    of_category: Filler, terms: np.ndarray, rows: slice | np.ndarray, out: np.ndarray
) -> None:
    of_category(rows, out[:, : -terms.shape[1]])
    out[:, -terms.shape[1] :] = terms[rows]


def _fill_codes(positions: np.ndarray, rows: slice | np.ndarray, out: np.ndarray) -> None:
    positions = positions[rows]
    out[:, 0] = np.where(positions >= 0, positions, np.nan)


def _fill_categories(
    positions: np.ndarray,
    indicators: np.ndarray,
    has_index: bool,
    rows: slice | np.ndarray,
    out: np.ndarray,
) -> None:
    positions = positions[rows]
    places = indicators[positions]
    known = np.flatnonzero(places >= 0)
    out[known, places[known]] = 1
    if has_index:
        out[:, -1] = np.where(positions >= 0, positions, np.nan)
    out[positions == EMPTY] = np.nan


def fill_dates(
    times: np.ndarray, parts: DateParts, rows: slice | np.ndarray, out: np.ndarray
) -> None:
    empty = np.isnan(times[rows])
    times = np.where(empty, 0, times[rows])
    days = np.floor(times / DAY)
    if parts != "time of day":
        whole = days.astype(np.int64)
        dates = whole.view("datetime64[D]")
        out[:, 0] = times / DAY
        out[np.arange(len(out)), 1 + (whole + THURSDAY) % 7] = 1
        _fill_cycle(
            (dates - dates.astype("datetime64[Y]")).view(np.int64) + 1, YEAR_DAYS, out[:, 8:11]
        )
    if parts != "date":
        _fill_cycle((times - days * DAY) / (DAY / 24), 24, out[:, -3:])
    out[empty] = np.nan


def _fill_cycle(values: np.ndarray, period: float, out: np.ndarray) -> None:
    angles = values * (2 * np.pi / period)
    out[:, 0], out[:, 1], out[:, 2] = values, np.sin(angles), np.cos(angles)

"""From a table's typed columns to rows of numbers, as a schema says."""

import math
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from itertools import groupby

import numpy as np

from xnn_data.notes import Caution
from xnn_data.request import Request
from xnn_data.schema import Schema, inputs_of, kind_of, with_codes
from xnn_data.tables.columns.base import ColumnReader
from xnn_data.tables.columns.categories import EMPTY
from xnn_data.tables.columns.kinds import reader_for
from xnn_data.tables.columns.match import Placed, match_inputs
from xnn_data.tables.columns.words import without_words
from xnn_data.tables.table import OddCells, Parsed, Table

# Rows are filled in blocks that stay in the cache.
BLOCK_VALUES = 2**18
FEWEST_BLOCK_ROWS = 1024

Rows = slice | np.ndarray


def parse_inputs(
    table: Table, inputs: Placed, notes: list[str], ready: Mapping[int, np.ndarray | None] = {}
) -> list[np.ndarray]:
    """The values of each input. Those that are `ready`, by position, are not read again."""
    arrays = []
    for index, column in inputs:
        field, reader, values = table.field(index), reader_for(column), ready.get(index)
        try:
            values = reader.read(field, notes) if values is None else values
        except OddCells as error:
            if not column.get("has_words"):
                raise
            values = reader.read(without_words(field, error, notes), notes)
        values = reader.checked(field, values)
        if field.declared.kind == "absent":
            note = f"The rows lack the index {field.name!r} that the model was trained with"
            notes.append(
                Caution(f"{note}, so it counts as missing. Give it as an index or a column.")
            )
        elif len(values) > 1 and values.ndim == 1 and _is_all_missing(values):
            note = f"Column {field.name!r} has only missing values."
            notes.append(Caution(note, needs_all_parts=True))
        arrays.append(values)
    return arrays


def _is_all_missing(array: np.ndarray) -> bool:
    # The first row usually settles it.
    if array.dtype.kind == "f":
        return bool(math.isnan(array[0]) and np.isnan(array).all())
    return bool(array[0] == EMPTY and (array == EMPTY).all())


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
        # Each of these fills so many columns of a block of zeros with the rows that it is given.
        self._fillers: list[tuple[int, Callable[[Rows, np.ndarray], None]]] = []
        pairs = zip(inputs_of(schema), parsed, strict=True)
        for are_numeric, run in groupby(pairs, lambda pair: kind_of(pair[0]) == "amount"):
            if are_numeric:  # Filling neighbours together is much quicker in a wide table.
                arrays = [values for _, values in run]
                self._fillers.append((len(arrays), partial(_fill_numbers, arrays)))
                continue
            for column, values in run:
                reader = reader_for(column)
                self._fillers.append((reader.width, partial(_fill, reader, values)))
        self.shape = (len(parsed[0]), sum(width for width, _ in self._fillers))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Rows) -> np.ndarray:
        return self.build(rows, np.float64)

    def build(self, rows: Rows, dtype: type) -> np.ndarray:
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


def _fill(reader: ColumnReader, values: np.ndarray, rows: Rows, out: np.ndarray) -> None:
    reader.fill(values[rows], out)


def _fill_numbers(arrays: list[np.ndarray], rows: Rows, out: np.ndarray) -> None:
    out[:] = np.array([array[rows] for array in arrays], out.dtype).T

"""Records: mappings from column names to values, as a service receives them."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.schema import Schema, inputs_of
from xnn_data.tables.cells import column_from_objects
from xnn_data.tables.columns.kinds import reader_for
from xnn_data.tables.table import Table, check_shape, make_table

Records = Sequence[Mapping[Any, Any]]


def as_records(source: Any) -> Records | None:
    """The records, if `source` is one or a list of them."""
    records = [source] if isinstance(source, Mapping) and not hasattr(source, "ndim") else source
    is_list = isinstance(records, list) and records and isinstance(records[0], Mapping)
    return records if is_list else None


def from_series(source: Any, schema: Schema | None) -> Any:
    """A pandas series as the record that it is, or as a model's only column. Else `source`."""
    if schema is None or getattr(source, "ndim", 0) != 1 or not hasattr(source, "iloc"):
        return source
    inputs = inputs_of(schema)
    names = [column["name"] for column in inputs if "level" not in column]
    if len(names) == 1 and names[0] not in source.index:
        return source.to_frame(names[0])
    # A row's name is its entry in the frame's index.
    labels = source.name if isinstance(source.name, tuple) else [source.name]
    levels = [column["name"] for column in inputs if "level" in column]
    is_dated = any(hasattr(label, "year") for label in labels) and len(labels) == len(levels)
    return (dict(zip(levels, labels, strict=True)) if is_dated else {}) | dict(source.items())


def table_from_records(source: StrPath, records: Records) -> Table:
    """A row for each record. A name that only some records lack is a missing value in those."""
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(source, f"row {row} is a {type(record).__name__}, not a record")
        for name, value in record.items():
            if isinstance(value, list | tuple | Mapping) or hasattr(value, "__array_ufunc__"):
                cause = "a record holds one value a column; for several rows, give a list of them"
                raise DataError(source, f"row {row}, column {name!r}: {cause}")
    names = list(dict.fromkeys(name for record in records for name in record))
    check_shape(source, (len(records), len(names)))
    columns = [column_from_objects([record.get(name) for record in records]) for name in names]
    return make_table(source, names, columns)


class RowReader:
    """Makes the matrix row of one record, without the cost of making a table of it.

    It takes only values that need no judgement: numbers, text, categories as they were stored,
    dates without a zone, and None or NaN. Any other record is read as a table, which may warn.
    """

    def __init__(self, schema: Schema) -> None:
        readers = [reader_for(column) for column in inputs_of(schema)]
        *firsts, self._width = accumulate((reader.width for reader in readers), initial=0)
        self._readers = list(zip(readers, firsts, strict=True))

    def __call__(self, source: Any) -> np.ndarray | None:
        """The matrix of one row; None unless `source` is one plain record, or a frame of one."""
        if (record := _only_record(source)) is None:
            return None
        row = np.zeros(self._width)
        try:
            for reader, first in self._readers:
                value = record[reader.name]
                if value is None or (type(value) is float and math.isnan(value)):
                    row[first : first + reader.width] = np.nan
                else:
                    reader.read_one(value, row, first)
        except (KeyError, ValueError):
            return None
        return row[None]


def _only_record(source: Any) -> Mapping[Any, Any] | None:
    if records := as_records(source):
        return records[0] if len(records) == 1 else None
    if hasattr(source, "iloc") and source.shape[:1] == (1,) and source.ndim == 2:
        record = dict(zip(source.columns.tolist(), source.iloc[0].tolist(), strict=True))
        return record if len(record) == source.shape[1] else None
    return None

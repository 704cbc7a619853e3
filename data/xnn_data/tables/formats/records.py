"""Records: mappings from column names to values, as a service receives them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.schema import Column, Schema, expand, inputs_of, kind_of
from xnn_data.tables.cells import EXACT_LIMIT, column_from_objects, is_empty, spell
from xnn_data.tables.columns.matrix import fill_dates
from xnn_data.tables.columns.text import term_rows
from xnn_data.tables.table import Table, check_shape, make_table

Records = Sequence[Mapping[Any, Any]]

_EPOCH, _TICK = datetime(1970, 1, 1), timedelta(microseconds=1)
_ISO_DATE = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T][012]\d:\d\d(:\d\d)?)?", re.ASCII)
_NUMBER_TYPES = {float, int, np.float64, np.float32, np.int64, np.int32}


def as_records(source: Any) -> Records | None:
    """The records, if `source` is one or a list of them."""
    records = [source] if isinstance(source, Mapping) and not hasattr(source, "ndim") else source
    is_list = isinstance(records, list) and records and isinstance(records[0], Mapping)
    return records if is_list else None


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
    dates without a zone, and None or NaN. All else is for the table's reader, which may warn.
    """

    def __init__(self, schema: Schema) -> None:
        self._columns: list[tuple[str, slice, Callable[[Any, np.ndarray], None]]] = []
        self._width = 0
        for column in inputs_of(schema):
            start, self._width = self._width, self._width + len(expand(column))
            self._columns.append((column["name"], slice(start, self._width), _writer(column)))

    def __call__(self, source: Any) -> np.ndarray | None:
        """The matrix of one row; None unless `source` is one plain record, or a frame of one."""
        if (record := _only_record(source)) is None:
            return None
        row = np.zeros(self._width)
        try:
            for name, places, write in self._columns:
                value = record[name]
                if value is None or (type(value) is float and math.isnan(value)):
                    row[places] = np.nan
                else:
                    write(value, row[places])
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


def _writer(column: Column) -> Callable[[Any, np.ndarray], None]:
    """The function that writes a value of this `column`, or raises ValueError or KeyError."""
    kind = kind_of(column)
    if kind == "amount" and column.get("unit") != "%":  # where 15 may mean 15% or 1500%
        return _write_number
    if kind == "date":
        return partial(_write_date, column["parts"])
    if kind == "text":
        return partial(_write_text, column)
    if kind not in ("category", "code") or "terms" in column:
        return _refuse
    indicators = {value: place for place, value in enumerate(column["categories"])}
    indices = {value: place for place, value in enumerate(column.get("values", ()))}
    return partial(_write_category, indicators, indices)


def _write_number(value: Any, out: np.ndarray) -> None:
    if type(value) not in _NUMBER_TYPES or not abs(value) < EXACT_LIMIT:
        _refuse(value, out)
    out[0] = value


def _write_text(column: Column, value: Any, out: np.ndarray) -> None:
    if type(value) is not str:
        _refuse(value, out)
    out[:] = term_rows(column, [value])[0]


def _write_category(
    indicators: dict[str, int], indices: dict[str, int], value: Any, out: np.ndarray
) -> None:
    text = value if type(value) is str else spell(value)
    if indices:
        out[-1] = indices[text]
    if text in indicators or not indices:
        out[indicators[text]] = 1


def _write_date(parts: Any, value: Any, out: np.ndarray) -> None:
    if type(value) is date or (type(value) is str and _ISO_DATE.fullmatch(value)):
        value = datetime.fromisoformat(str(value))
    if not isinstance(value, datetime) or is_empty(value) or value.tzinfo:
        _refuse(value, out)
    fill_dates(np.array([(value - _EPOCH) // _TICK], np.float64), parts, slice(None), out[None])


def _refuse(value: Any, out: np.ndarray) -> None:
    raise ValueError(value)

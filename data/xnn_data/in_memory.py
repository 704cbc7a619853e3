"""Examples as a Python caller holds them: arrays, data frames and `Dataset`s."""

from dataclasses import replace
from typing import Any

import numpy as np

from xnn_data.arrays.shapes import as_images, dataset_from_array, with_levels
from xnn_data.dataset import Dataset, NumberedNames
from xnn_data.errors import DataError, StrPath
from xnn_data.from_tables import dataset_from_table
from xnn_data.request import Request, as_list
from xnn_data.schema import Schema, inputs_of, kind_of
from xnn_data.tables.columns.kinds import input_columns
from xnn_data.tables.formats.frames import is_frame, table_from_array, table_from_frame
from xnn_data.tables.formats.records import as_records, table_from_records
from xnn_data.tables.formats.sparse import (
    is_of_sparse_matrix,
    is_wide_and_sparse,
    table_from_sparse,
)
from xnn_data.tables.rows.skipped import without_filler
from xnn_data.tables.table import Table

ROW = "row "  # what an example in memory is called, before its number


def source_name(source: Any) -> str:
    """What errors call a source that is no file."""
    if isinstance(source, Dataset):
        return "the dataset"
    return "the table" if is_frame(source) or as_records(source) else "the array"


def dataset_from_memory(source: Any, request: Request) -> Dataset:
    name = source_name(source)
    if isinstance(source, Dataset):
        return conform(_with_target(source, request), name, request)
    may_be_sparse = request.schema is None and request.text is not False
    if is_of_sparse_matrix(request.schema) or (may_be_sparse and is_wide_and_sparse(source)):
        return _dataset_from_sparse(name, source, request)
    if is_frame(source):
        table = table_from_frame(name, source, request)
    elif records := as_records(source):
        table = table_from_records(name, records)
    else:
        array = as_array(name, source)
        if array.ndim != 2 or array.dtype.kind in "biufc":
            data = dataset_from_array(name, array, request.levels, request.channels)
            return conform(
                replace(data, names=NumberedNames(ROW, np.arange(len(data)))), name, request
            )
        table = table_from_array(name, array)
    # A caller who pairs rows with labels or predictions needs every row to stay.
    keep_all = request.schema or not request.wants_own_labels
    table, notes = (table, []) if keep_all else without_filler(table, request)
    return dataset_from_table(table, request, ROW, notes)


def _dataset_from_sparse(name: str, source: Any, request: Request) -> Dataset:
    table, schema, notes = table_from_sparse(
        name, source, request.schema, request.min_category_rows
    )
    names = NumberedNames(ROW, table.row_numbers)
    return Dataset(table, None, names, schema=schema, notes=tuple(notes))


def _with_target(data: Dataset, request: Request) -> Dataset:
    """`data`, read anew if the request names a weight column or different targets."""
    table, wanted = data.values, as_list(request.target)
    prefix = data.names.prefix if isinstance(data.names, NumberedNames) else ROW
    if request.weight is not None and isinstance(table, Table):
        request = replace(request, target=wanted or data.targets)
        return dataset_from_table(table, request, prefix, [])
    if not wanted or request.schema or not isinstance(table, Table) or wanted == list(data.targets):
        return data
    if tuple(table.header.names[table.header.find(name)] for name in wanted) == data.targets:
        return data
    return dataset_from_table(table, request, prefix, [])


def as_array(name: str, source: Any) -> np.ndarray:
    if isinstance(source, np.ma.MaskedArray) and source.dtype.kind in "biuf":
        source = np.where(source.mask, np.nan, source.data) if source.mask.any() else source.data
    try:
        array = source.toarray() if hasattr(source, "toarray") else np.asarray(source)
    except ValueError as error:
        raise DataError(name, f"has rows of different lengths ({error})") from None
    if array.ndim == 0 and array.dtype == object:
        raise DataError(name, f"is a {type(source).__name__}, not a path, a table or an array")
    # NumPy turns a list that mixes text and numbers into text, and None into "None".
    is_mixed = isinstance(source, list) and array.dtype.kind == "U"
    return np.array(source, object) if is_mixed else array


def conform(data: Dataset, source: StrPath, request: Request) -> Dataset:
    """`data` under the requested schema and levels, with its own labels and names."""
    data, schema = with_levels(data, request.levels), request.schema
    if schema is None or schema == data.schema:
        return data
    table = data.values
    if not isinstance(table, Table):
        if data.schema is not None:  # Pixels from a table, which still have their names.
            titles = [column.name for column in input_columns(data.schema)]
            table = table_from_array(source, table, titles)
        elif not data.image_shape and holds_table_columns(source, table, schema):
            table = table_from_array(source, table)  # The table's own columns, such as codes.
        else:
            return data
    read = dataset_from_table(table, Request(schema=schema, labelled=False), ROW, [])
    read = replace(read, y=data.y, names=data.names, weight=data.weight)
    return (
        replace(as_images(read, source, data.levels), schema=schema) if data.image_shape else read
    )


def holds_table_columns(source: StrPath, array: np.ndarray, schema: Schema) -> bool:
    """Whether a matrix has a table's raw columns, like `frame.to_numpy()`, and not encoded ones.

    A width that fits both is refused, unless the training table had no names either.
    """
    own = [column for column in schema["columns"] if "level" not in column]
    roles, width = [column["role"] for column in own], array.shape[1]
    is_raw = width in (roles.count("input"), len(roles) - roles.count("target"), len(roles))
    if not is_raw or width != len(input_columns(schema)):
        return is_raw
    if all(kind_of(column) == "amount" for column in inputs_of(schema)):
        return False  # Both readings are the same.
    if all(column["name"] == str(place) for place, column in enumerate(own)):
        return True
    cause = f"has {width} columns, which could be the table's own or the encoded ones"
    raise DataError(source, f"{cause}; give a data frame, or the table's own as x.astype(object)")

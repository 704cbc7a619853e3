"""Examples as a Python caller holds them: arrays, data frames, pairs and `Dataset`s."""

from dataclasses import replace
from typing import Any

import numpy as np

from xnn_data.arrays import as_images, dataset_from_array, with_levels
from xnn_data.dataset import Dataset, NumberedNames
from xnn_data.errors import DataError, StrPath
from xnn_data.from_tables import dataset_from_table
from xnn_data.labels import tidy
from xnn_data.limits import show_shape
from xnn_data.request import Request, as_list
from xnn_data.schema import Column, Schema, input_columns, inputs_of
from xnn_data.tables.cells import cells_from_objects, is_empty, spell
from xnn_data.tables.frames import is_frame, table_from_array, table_from_frame
from xnn_data.tables.table import Table, Text, name_key, without_filler
from xnn_data.tables.targets import unlabelled_note

ROW = "row "


def source_name(source: Any) -> str:
    """What errors call a source that is no file."""
    if isinstance(source, Dataset):
        return "the dataset"
    return "the table" if is_frame(source) else "the array"


def dataset_from_memory(source: Any, request: Request) -> Dataset:
    name = source_name(source)
    if isinstance(source, Dataset):
        return conform(_with_target(source, request), name, request)
    if is_frame(source):
        table = table_from_frame(name, source)
    else:
        array = _as_array(name, source)
        if array.ndim != 2 or array.dtype.kind in "biufc":
            data = dataset_from_array(name, array, request.levels, request.channels)
            return conform(
                replace(data, names=NumberedNames(ROW, np.arange(len(data)))), name, request
            )
        table = table_from_array(name, array)
    # A caller who pairs rows with labels or predictions needs every row to stay.
    keep_all = request.schema or not request.wants_own_labels
    table, notes = (table, []) if keep_all else without_filler(table)
    return dataset_from_table(table, request, ROW, notes)


def _with_target(data: Dataset, request: Request) -> Dataset:
    """`data`, read anew if the request names other targets than it has."""
    table, wanted = data.values, as_list(request.target)
    if not wanted or request.schema or not isinstance(table, Table) or wanted == list(data.targets):
        return data
    if tuple(table.header.names[table.header.find(name)] for name in wanted) == data.targets:
        return data
    prefix = data.names.prefix if isinstance(data.names, NumberedNames) else ROW
    return dataset_from_table(table, request, prefix, [])


def _as_array(name: str, source: Any) -> np.ndarray:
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
        elif not data.image_shape and len(inputs_of(schema)) == table.shape[1] != len(
            input_columns(schema)
        ):
            table = table_from_array(source, table)  # The table's own columns, such as codes.
        else:
            return data
    read = dataset_from_table(table, Request(schema=schema, labelled=False), ROW, [])
    read = replace(read, y=data.y, names=data.names)
    return (
        replace(as_images(read, source, data.levels), schema=schema) if data.image_shape else read
    )


def with_labels(data: Dataset, labels: Any, saved: bool) -> Dataset:
    """`data` with the `y` of a pair, less the rows whose label is empty."""
    y = _as_array("y", labels)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim not in (1, 2) or len(y) != len(data) or not y.size:
        shape = show_shape(y.shape) or "1"
        raise DataError("y", f"holds {shape} labels for {len(data):,} examples")
    y, empty = _typed_labels(y)
    if y.dtype.kind == "f" and (infinite := np.isinf(y).reshape(len(y), -1).any(axis=1)).any():
        raise DataError("y", f"row {infinite.argmax()}: the target is infinite")
    if empty.all():
        raise DataError("y", "the target is empty in every row")
    data = replace(data, y=y)
    if empty.any():
        note = unlabelled_note(int(empty.sum()), data.names[int(empty.argmax())])
        data = data.take(~empty).noting(note)
    return data if saved else replace(data, schema=_with_targets(data, _label_names(labels)))


def _typed_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels as bool, int64, float64 or str, and the mask of the rows without one."""
    if y.ndim == 2:
        if y.dtype.kind not in "biuf":
            cells = cells_from_objects([None if is_empty(v) else v for v in y.ravel().tolist()])
            if isinstance(cells, Text):
                raise DataError("y", "has several targets, which must all be numbers")
            y = cells.reshape(y.shape)
        y = y.astype(np.float64)
        return y, np.isnan(y).any(axis=1)
    empty = np.zeros(len(y), bool)
    if y.dtype.kind not in "biufU":
        objects = y.tolist()
        empty = np.array([is_empty(value) for value in objects])
        filler = objects[empty.argmin()]
        objects = [filler if gap else value for value, gap in zip(objects, empty, strict=True)]
        if all(isinstance(value, int | np.integer | np.bool_) for value in objects):
            y = np.array(objects)
        elif isinstance(cells := cells_from_objects(objects), Text):
            y = np.array(list(map(spell, objects)))
        else:
            y = cells
    if y.dtype.kind == "f":
        return y.astype(np.float64), empty | np.isnan(y)
    if y.dtype.kind == "U":
        return y, empty | (y == "")
    return y.astype(np.int64) if y.dtype.kind in "iu" else y, empty


def _label_names(labels: Any) -> list[Any]:
    if is_frame(labels):
        return list(
            labels.column_names if hasattr(type(labels), "column_names") else labels.columns
        )
    return [getattr(labels, "name", None)]


def _with_targets(data: Dataset, names: list[Any]) -> Schema | None:
    """The schema with the named labels as its targets, so that a later table can hold them."""
    schema, table, y = data.schema, data.values, data.y
    if schema is None or y is None or not isinstance(table, Table) or table.header.titles is None:
        return schema
    if not all(isinstance(name, str) and name.strip() for name in names):
        return schema
    keys = [name_key(name) for name in (*names, *(column["name"] for column in schema["columns"]))]
    if any(keys.count(key) > 1 for key in keys[: len(names)]):
        return schema
    targets = [Column(name=tidy(name), role="target", kind="amount") for name in names]
    if y.dtype.kind in "bU":
        targets[0].update({"kind": "category", "categories": np.unique(y).astype(str).tolist()})
    return Schema(columns=[*schema["columns"], *targets])

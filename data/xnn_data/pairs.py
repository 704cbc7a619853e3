"""The labels of a pair `(x, y)`."""

from dataclasses import replace
from typing import Any

import numpy as np

from xnn_data.dataset import Dataset
from xnn_data.errors import DataError
from xnn_data.in_memory import as_array
from xnn_data.labels import text_array, tidy
from xnn_data.limits import show_shape
from xnn_data.notes import Caution
from xnn_data.schema import IS_TARGET, Column, Schema, inputs_of, left_out
from xnn_data.tables.cells import as_text, cells_from_objects, is_empty, spell
from xnn_data.tables.columns.targets import unlabelled_note, yes_or_no
from xnn_data.tables.formats.frames import is_frame
from xnn_data.tables.table import Cells, Table, Text, name_key


def with_labels(data: Dataset, labels: Any, saved: bool) -> Dataset:
    """`data` with the `y` of a pair, less the rows whose label is empty."""
    y = as_array("y", labels)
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
    if saved:
        return data
    data = _without_copies_of_y(data, _label_names(labels))
    is_declared = str(getattr(labels, "dtype", "")) == "category"
    return replace(data, schema=_with_targets(data, _label_names(labels), is_declared))


def _without_copies_of_y(data: Dataset, names: list[Any]) -> Dataset:
    """`data` without the inputs that have the name and the values of its labels."""
    schema, table, y = data.schema, data.values, data.y
    if schema is None or y is None or not isinstance(table, Table):
        return data
    labels = dict(
        zip((name_key(str(name)) for name in names), y.reshape(len(y), -1).T, strict=False)
    )
    copies = [
        name
        for index, name in enumerate(table.header.names)
        if name_key(name) in labels and _are_equal(table.columns[index], labels[name_key(name)])
    ]
    columns = [
        left_out(c["name"], IS_TARGET) if c["name"] in copies else c for c in schema["columns"]
    ]
    if not copies or not inputs_of(Schema(columns=columns)):
        return data
    notes = [Caution(f"Column {name!r} was left out: {IS_TARGET}.") for name in copies]
    return replace(data, schema=Schema(columns=columns), notes=(*data.notes, *notes))


def _are_equal(cells: Cells, labels: np.ndarray) -> bool:
    if isinstance(cells, np.ndarray) and labels.dtype.kind in "iuf":
        return np.array_equal(cells, labels, equal_nan=True)
    one, other = as_text(cells), as_text(cells_from_objects(labels.tolist()))
    return all(one.at(row) == other.at(row) for row in range(len(labels)))


def _typed_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels as bool, int64, float64 or str, and the mask of the rows without one."""
    if y.ndim == 2:
        if y.dtype.kind not in "biuf":
            cells = cells_from_objects([None if is_empty(v) else v for v in y.ravel().tolist()])
            numbers = yes_or_no(cells) if isinstance(cells, Text) else cells
            if numbers is None:
                raise DataError(
                    "y", "has several targets, which must all be numbers, or yes and no"
                )
            y = numbers.reshape(y.shape)
        y = y.astype(np.float64)
        return y, np.isnan(y).all(axis=1)
    empty = np.zeros(len(y), bool)
    if y.dtype.kind not in "biufU":
        objects = y.tolist()
        empty = np.array([is_empty(value) for value in objects])
        filler = objects[empty.argmin()]
        objects = [filler if lacks else value for value, lacks in zip(objects, empty, strict=True)]
        if all(isinstance(value, int | np.integer | np.bool_) for value in objects):
            y = np.array(objects)
        elif isinstance(cells := cells_from_objects(objects), Text):
            y = text_array(list(map(spell, objects)))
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


def _with_targets(data: Dataset, names: list[Any], are_classes: bool) -> Schema | None:
    """The schema with the named labels as its targets, so that a later table can hold them."""
    schema, table, y = data.schema, data.values, data.y
    if schema is None or y is None or not isinstance(table, Table) or table.header.titles is None:
        return schema
    if not all(isinstance(name, str) and name.strip() for name in names):
        return schema
    others = [column["name"] for column in schema["columns"] if column.get("reason") != IS_TARGET]
    keys = [name_key(name) for name in (*names, *others)]
    if any(keys.count(key) > 1 for key in keys[: len(names)]):
        return schema
    targets = [Column(name=tidy(name), role="target", kind="amount") for name in names]
    if are_classes:
        targets[0]["kind"] = "category"
    if y.dtype.kind in "bU":
        targets[0].update({"kind": "category", "categories": np.unique(y).astype(str).tolist()})
    for output, target in enumerate(targets if len(targets) > 1 else ()):
        target["output"] = output
    left = {name_key(target["name"]): target for target in targets}
    columns = [left.pop(name_key(column["name"]), column) for column in schema["columns"]]
    return Schema(columns=[*columns, *left.values()])

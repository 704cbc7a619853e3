"""Reading data as 0.1.0 did, so that a run which it left unfinished can resume."""

from dataclasses import replace
from typing import Any

from xnn.options import Data
from xnn.workflows.sources import Sets, load_sets
from xnn_data import DataError, Dataset, Schema, load_dataset
from xnn_data.labels import labels_from_texts
from xnn_data.tables.kinds import HARDLY_REPEATS, IDENTIFIER_NAME

FEW_VALUES = 12


def sets_of_version_1(source: Data, options: Any, today: Sets) -> Sets:
    """Labels such as 007 were numbers, and the inputs differed too."""
    sets = _with_old_inputs(source, options, today)
    train, validation, test = (one and _with_old_labels(one) for one in sets[1:4])
    assert train is not None
    return Sets(sets.inputs, train, validation, test)


def _with_old_labels(data: Dataset) -> Dataset:
    if data.y is None or data.y.dtype.kind != "U":
        return data
    return replace(data, y=labels_from_texts(data.y.tolist(), keep_codes=False))


def _with_old_inputs(source: Data, options: Any, today: Sets) -> Sets:
    """Codes and most row numbers were amounts, and dates were text.

    Text gave only its commonest values, and was left out if it hardly repeated.
    """
    if today.train.image_shape and today.train.schema is None:
        return load_sets(source, options, grey=True)
    if today.train.schema is None:
        return today
    columns = [one for one in today.train.schema["columns"] if one["role"] != "target"]
    numeric = [one["name"] for one in columns if _was_amount(one, source, options)]
    dates = [one["name"] for one in columns if one.get("kind") == "date"]
    sets = load_sets(source, options | {"numeric": numeric, "categorical": dates})
    schema: Any = sets.train.schema
    schema = Schema(columns=[_as_text(one, len(sets.train)) for one in schema["columns"]])
    train, validation, test = (one and load_dataset(one, schema=schema) for one in sets[1:4])
    assert train is not None
    inputs = replace(sets.inputs, schema=schema, width=train.rows.shape[1])
    return Sets(inputs, train, validation, test)


def _was_amount(column: Any, source: Data, options: Any) -> bool:
    if column.get("reason") == "row numbers":
        return not IDENTIFIER_NAME.fullmatch(column["name"])
    if column.get("reason") != HARDLY_REPEATS:
        return column.get("kind") == "code"
    try:
        load_sets(source, options | {"numeric": [column["name"]]})
    except DataError:  # it is text, and not a code
        return False
    return True


def _as_text(column: Any, rows: int) -> Any:
    distinct = len(column.get("values", column.get("categories", ())))
    if column["role"] == "input" and (distinct == rows > 2 or distinct > max(FEW_VALUES, rows / 2)):
        return {"name": column["name"], "role": "ignored"}
    return {key: value for key, value in column.items() if key != "values"}

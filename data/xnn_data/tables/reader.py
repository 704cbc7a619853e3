"""A table to a `Dataset`."""

from pathlib import Path

import numpy as np

from xnn_data.dataset import Column, Dataset, NumberedNames, Schema
from xnn_data.errors import DataError
from xnn_data.files import read_bytes
from xnn_data.labels import labels_from_numbers
from xnn_data.limits import check_values
from xnn_data.request import Request
from xnn_data.tables.columns import (
    FEW_VALUES,
    choose_categories,
    in_one_spelling,
    is_identifier_name,
    one_hot,
    read_numbers,
    respelled_as,
)
from xnn_data.tables.header import known_names, plan_columns
from xnn_data.tables.layout import Layout, find_layout
from xnn_data.tables.sheet import Sheet, Text
from xnn_data.tables.spelling import is_missing

CLASSES_THAT_LOOK_MISSING = ("none", "None", "NONE", "Na", "-", "--", ".")

Plan = dict[int, Column]


def read_table(path: Path, request: Request) -> Dataset:
    data = read_bytes(path)
    layout = find_layout(path, data, known_names(request))
    plan = plan_columns(path, layout, request)
    sheet = Sheet(path, data, layout, _number_types(plan, layout, request))
    if not request.schema:
        for index in _inputs(plan):
            if not sheet.is_parsed(index):
                _decide(sheet, index, plan[index])
    y = None
    for index, column in plan.items():
        if column["role"] == "target" and request.wants_own_labels:
            y = _read_target(sheet, index, column, saved=request.schema is not None)
    x, columns = _read_inputs(sheet, plan)
    schema = request.schema or Schema(columns=list(plan.values()))
    names = NumberedNames(f"{path.name}:", sheet.rows)
    return Dataset(x, y, names, columns=columns, schema=schema, notes=tuple(sheet.notes))


def _number_types(plan: Plan, layout: Layout, request: Request) -> dict[int, str]:
    """The columns for Arrow to parse. Identifiers stay text: float32 would merge long ones."""
    return {
        index: "float64" if column["role"] == "target" else "float32"
        for index, column in plan.items()
        if index in layout.plain
        and "categories" not in column
        and (request.schema or column["role"] == "target" or not is_identifier_name(column["name"]))
    }


def _inputs(plan: Plan) -> list[int]:
    return [index for index, column in plan.items() if column["role"] == "input"]


def _decide(sheet: Sheet, index: int, column: Column) -> None:
    """Settle in `column` whether text holds numbers, categories or nothing to learn from."""
    name, text = column["name"], sheet.text(index)
    if text.values == [""]:
        reason = "it is empty"
    elif is_identifier_name(name) and len(text.values) == len(text.codes) > 1:
        reason = "it identifies the rows"
    elif read_numbers(sheet, text, name, required=False) is not None:
        return
    elif categories := choose_categories(in_one_spelling(text)):
        column["categories"] = categories
        return
    else:
        reason = "its text hardly repeats"
    column["role"] = "ignored"
    if name or text.values != [""]:
        sheet.notes.append(f"Column {name!r} was left out: {reason}.")


def _read_target(sheet: Sheet, index: int, column: Column, saved: bool) -> np.ndarray:
    if sheet.is_parsed(index):
        y = sheet.numbers([index], np.float64)[:, 0]
    else:
        y = _target_from_text(sheet, sheet.text(index), column, saved)
    is_text = y.dtype.kind == "U"
    if (unusable := y == "" if is_text else ~np.isfinite(y)).any():
        cause = "the target is empty, missing or infinite; fill it in or delete the row"
        raise sheet.error_at(int(unusable.argmax()), column["name"], cause)
    return y if is_text else labels_from_numbers(y)


def _target_from_text(sheet: Sheet, text: Text, column: Column, saved: bool) -> np.ndarray:
    if saved:
        is_text = "categories" in column
    else:  # "2 star" and "3 star" are class names, while many values in kg are amounts.
        ends = [value[-1] for value in text.values if value]
        is_text = len(ends) <= FEW_VALUES and all(map(str.isalpha, ends))
    if not is_text and (y := read_numbers(sheet, text, column["name"], required=False)) is not None:
        return y
    text = in_one_spelling(respelled_as(text, column.get("categories", [])))
    if not saved:
        column["categories"] = sorted(text.values)
    classes = [
        "" if is_missing(v) and v not in CLASSES_THAT_LOOK_MISSING else v for v in text.values
    ]
    return np.array(classes)[text.codes]


def _read_inputs(sheet: Sheet, plan: Plan) -> tuple[np.ndarray, tuple[str, ...]]:
    inputs = _inputs(plan)
    if not inputs:
        raise DataError(sheet.path, "has no columns to learn from. " + " ".join(sheet.notes))
    names = tuple(name for index in inputs for name in _input_names(plan[index]))
    check_values(sheet.path, (len(sheet.rows), len(names)))
    parsed = [index for index in inputs if sheet.is_parsed(index)]
    x = sheet.numbers(parsed)
    if parsed != inputs:
        blocks = {index: x[:, [position]] for position, index in enumerate(parsed)}
        x = np.hstack(
            [blocks[i] if i in blocks else _encode(sheet, i, plan[i]) for i in inputs],
        )
    if np.isinf([np.fmin.reduce(x, axis=None), np.fmax.reduce(x, axis=None)]).any():
        position, place = np.argwhere(np.isinf(x))[0]
        raise sheet.error_at(position, names[place], "the number is infinite or too large")
    return x, names


def _input_names(column: Column) -> list[str]:
    if "categories" in column:
        return [f"{column['name']}={value}" for value in column["categories"]]
    return [column["name"]]


def _encode(sheet: Sheet, index: int, column: Column) -> np.ndarray:
    """A column of text as its columns of `x`."""
    name, text = column["name"], sheet.text(index)
    if "categories" not in column:
        with np.errstate(over="ignore"):
            return np.array(read_numbers(sheet, text, name, required=True), np.float32)[:, None]
    text = respelled_as(text, column["categories"])
    block = one_hot(text, column["categories"])
    if len(unknown := np.flatnonzero(block.sum(axis=1) == 0)):
        sheet.notes.append(
            f"Column {name!r} has a value outside its categories in {len(unknown):,} of its rows, "
            f"first {text.values[text.codes[unknown[0]]][:60]!r} in row {sheet.rows[unknown[0]]}."
        )
    return block

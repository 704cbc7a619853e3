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
    is_identifier_name,
    one_hot,
    read_numbers,
    respelled_as,
)
from xnn_data.tables.header import known_names, plan_columns
from xnn_data.tables.layout import find_layout
from xnn_data.tables.sheet import Sheet, in_one_case

Plan = dict[int, Column]


def read_table(path: Path, request: Request) -> Dataset:
    data = read_bytes(path)
    layout = find_layout(path, data, known_names(request))
    plan = plan_columns(path, layout, request)
    numeric = [index for index in _inputs(plan) if "categories" not in plan[index]]
    if not request.schema:
        # Identifiers stay text, since float32 cannot tell long ones apart.
        numeric = [
            index
            for index in numeric
            if index in layout.numeric and not is_identifier_name(plan[index]["name"])
        ]
    sheet = Sheet(path, data, layout, numeric)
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


def _inputs(plan: Plan) -> list[int]:
    return [index for index, column in plan.items() if column["role"] == "input"]


def _decide(sheet: Sheet, index: int, column: Column) -> None:
    """Settle in `column` whether text holds numbers, categories or nothing to learn from."""
    name, text = column["name"], in_one_case(sheet.text(index))
    if text.values == [""]:
        reason = "it is empty"
    elif is_identifier_name(name) and len(text.values) == len(text.codes) > 2:
        reason = "it identifies the rows"
    elif read_numbers(sheet, text, name, required=False) is not None:
        return
    elif categories := choose_categories(text):
        column["categories"] = categories
        return
    else:
        reason = "its text hardly repeats"
    column["role"] = "ignored"
    if name or text.values != [""]:
        sheet.notes.append(f"Column {name!r} was left out: {reason}.")


def _read_target(sheet: Sheet, index: int, column: Column, saved: bool) -> np.ndarray:
    name, text = column["name"], in_one_case(sheet.text(index))
    # "2 star" and "3 star" are class names, while many values in kg are amounts.
    is_text = len(text.values) <= FEW_VALUES and all(v[-1:].isalpha() for v in text.values if v)
    if saved:
        is_text = "categories" in column
    numbers = None if is_text else read_numbers(sheet, text, name, required=False)
    if numbers is None:
        text = respelled_as(text, column.get("categories", []))
        y = np.array(text.values)[text.codes]
        unusable = y == ""
        if not saved:
            column["categories"] = sorted(text.values)
    else:
        y, unusable = numbers, ~np.isfinite(numbers)
    if unusable.any():
        position = int(unusable.argmax())
        cell = text.values[text.codes[position]]
        cause = f"the target is {cell!r}" if cell else "the target is empty"
        raise sheet.error_at(position, name, f"{cause}; fill it in or delete the row")
    return y if numbers is None else labels_from_numbers(y)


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

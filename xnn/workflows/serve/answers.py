"""What `xnn predict` gives for each example, as columns that are made a part at a time."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.model import Model, Outputs
from xnn.model.outputs import BLANK
from xnn.model.predictions import Predictions
from xnn.workflows.serve.reasons import reasons
from xnn.workflows.serve.writers import Part
from xnn_data import Dataset, Table
from xnn_data.schema import IDENTIFIES, ROW_NUMBERS, left_out_for
from xnn_data.tables.cells import EXACT_LIMIT, as_text, spell
from xnn_data.tables.table import Field, Text, name_key

PART_VALUES = 2**19
UNTYPED = (".csv", ".tsv", ".txt")  # files in which numbers too are text
NUMBER = re.compile(r"-?\d+(\.\d+)?")

# Some of a table's own columns, each with the type in which it is written.
Kept = Mapping[str, np.dtype]


@dataclass(frozen=True)
class Asked:
    """The extras that `predict` writes: the columns to `keep`, and the number of `reasons`."""

    keep: Kept
    probabilities: bool = False
    coverage: float | None = None
    reasons: int = 0


def answer_parts(model: Model, sets: Iterable[Predictions], asked: Asked) -> Iterator[Part]:
    """The columns for each of the `sets` in turn. A matrix has a column for each class or target.

    The table's own columns come first. If one is named like an answer, it is marked "(kept)"; but
    a column called `name` replaces the examples' names.
    """
    units = len(model.members[0].layers[-1].biases)
    width = 4 + len(asked.keep)  # with the name, the answer, and its confidence or bounds
    width += units if asked.probabilities else 0
    width += units * len(model.inputs.sources) if asked.reasons else 0
    length = max(PART_VALUES // width, 1)
    has_blanks = False
    if model.inputs.digits:
        sets = list(sets)
        has_blanks = any(one.confidence is not None and not one.confidence.all() for one in sets)
    for predictions in sets:
        predicted, data = predictions.predicted, predictions.data
        own = _own_columns(data, asked.keep)
        if has_blanks:
            predicted = np.where(predictions.confidence == 0, BLANK, predicted.astype(object))
        for start in range(0, len(data), length):
            rows = slice(start, start + length)
            answers = {
                "name": np.array(list(data.names[rows]), object),
                "predicted": predicted[rows],
            }
            answers |= _details(model, predictions, rows, asked)
            names = {n: f"{n} (kept)" if n in answers and n != "name" else n for n in own}
            columns = {names[name]: column[rows] for name, column in own.items()}
            yield columns | {name: one for name, one in answers.items() if name not in columns}


def _details(model: Model, predictions: Predictions, rows: slice, asked: Asked) -> dict[str, Any]:
    columns, known = {}, predictions.probabilities
    if predictions.confidence is not None:
        columns["confidence"] = predictions.confidence[rows]
    outputs = predictions.outputs
    if outputs.is_binary and not asked.probabilities and known is not None:
        name = np.asarray(outputs.classes)[outputs.positive]
        columns[f"probability {name}"] = known[rows, outputs.positive]
    if not (asked.probabilities or asked.reasons or asked.coverage is not None):
        return columns
    data = replace(predictions.data.take(rows), notes=())  # The notes were passed on already.
    if asked.probabilities:
        columns["probability"] = model.predict_proba(data) if known is None else known[rows]
    if asked.coverage is not None:
        columns["low"], columns["high"] = model.predict_interval(data, asked.coverage)
    if asked.reasons:
        columns |= reasons(model, data, predictions.predicted[rows], asked.reasons)
    return columns


def flattened(part: Part, outputs: Outputs) -> Part:
    """The `part` with each matrix split into columns, named after their targets or classes."""
    names = outputs.names if outputs.classes is None else outputs.classes.tolist()
    columns = {}
    for key, values in part.items():
        if values.ndim == 1:
            columns[key] = values
        else:
            columns |= {f"{key} {names[n] if names else n}": own for n, own in enumerate(values.T)}
    return columns


def as_records(part: Part) -> list[dict[str, Any]]:
    """One JSON object for each row of the `part`."""
    columns = (
        [value and str(value) for value in one.tolist()] if one.dtype.kind == "M" else one.tolist()
        for one in part.values()
    )
    return [dict(zip(part, row, strict=True)) for row in zip(*columns, strict=True)]


def kept_columns(model: Model, sets: Iterable[Dataset], keep: Sequence[str]) -> Kept:
    """The columns to copy: those to `keep`, and any ids of training that all the `sets` have.

    Each comes with the one type that holds its values in all the sets.
    """
    schema = model.inputs.schema
    ids = [name for name in left_out_for(schema, IDENTIFIES, ROW_NUMBERS) if name] if schema else []
    types: dict[str, set[np.dtype]] = {name: set() for name in (*ids, *keep)}
    for data in sets if types else ():
        if not isinstance(table := data.values, Table):
            if keep:
                raise XnnError("--keep names a column, but not every input is a table")
            return {}
        found = set(map(name_key, table.header.titles or ()))
        types = {n: own for n, own in types.items() if n in keep or name_key(n) in found}
        if not types:
            break
        for name, own in types.items():
            own.add(_values(table.field(table.header.find(name))).dtype)
    return {name: _common_type(own) for name, own in types.items()}


def _common_type(types: set[np.dtype]) -> np.dtype:
    kinds = {one.kind for one in types}
    return np.result_type(*types) if kinds <= {"i", "f"} or kinds == {"M"} else np.dtype(object)


def _own_columns(data: Dataset, kept: Kept) -> dict[str, np.ndarray]:
    columns = {}
    for name, dtype in kept.items():
        assert isinstance(data.values, Table)
        field = data.values.field(data.values.header.find(name))
        values = _values(field)
        is_spelled = dtype.kind == "O" and values.dtype.kind != "O"  # as another set has text
        columns[field.name] = _strings(as_text(field.cells)) if is_spelled else values.astype(dtype)
    return columns


def _values(field: Field) -> np.ndarray:
    """A column as it was given: text, times on their own clock, whole numbers or other numbers."""
    cells = field.cells
    if isinstance(cells, Text):
        is_untyped = any(s.lower() in UNTYPED for s in Path(field.table.header.source).suffixes)
        if not (is_untyped and all(map(_is_plain_number, cells.values))):
            return _strings(cells)
        cells = np.array([value or "nan" for value in cells.values], np.float64)[cells.codes]
    if cells.dtype.kind == "m":
        return _strings(as_text(cells))
    if cells.dtype.kind == "M":
        if field.declared.offsets is not None:
            cells = cells + np.nan_to_num(field.declared.offsets).astype("timedelta64[m]")
        days = cells.astype("datetime64[D]")
        return days if np.array_equal(days, cells, equal_nan=True) else cells
    is_missing = np.isnan(cells)
    known = np.where(is_missing, 0, cells)
    is_whole = (abs(known) < EXACT_LIMIT).all() and not (known % 1).any()
    return np.ma.masked_array(known.astype(np.int64) if is_whole else known, is_missing)


def _is_plain_number(text: str) -> bool:
    """Whether a number would be written as this very `text`, as 007, 1e5 and 1.50 would not."""
    return not text or bool(NUMBER.fullmatch(text) and spell(float(text)) == text)


def _strings(text: Text) -> np.ndarray:
    return np.array([value or None for value in text.values], object)[text.codes]

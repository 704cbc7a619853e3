"""A `Table` to a `Dataset`: find the targets, and infer a schema or follow a saved one."""

from dataclasses import replace
from functools import cache, partial
from math import ceil

import numpy as np

from xnn_data.dataset import Dataset, NumberedNames
from xnn_data.errors import DataError, NoLabelsError
from xnn_data.limits import check_values
from xnn_data.notes import Caution
from xnn_data.request import Request, as_list
from xnn_data.schema import (
    AS_ASKED,
    IS_EMPTY,
    ROW_NUMBERS,
    WEIGHTS,
    Column,
    Kind,
    Schema,
    inputs_of,
    left_out,
)
from xnn_data.tables.cells import as_text, column_from_array
from xnn_data.tables.columns.base import Inference
from xnn_data.tables.columns.copies import counted_rows
from xnn_data.tables.columns.dates import AmbiguousDates
from xnn_data.tables.columns.kinds import infer_input, input_columns
from xnn_data.tables.columns.match import Placed, find_targets, match_inputs
from xnn_data.tables.columns.matrix import parse_inputs
from xnn_data.tables.columns.targets import read_targets, read_weights, unlabelled_note
from xnn_data.tables.columns.useless import is_row_number, tells_rows_apart
from xnn_data.tables.formats.index import with_absent_index
from xnn_data.tables.rows.layout import SAMPLE_ROWS
from xnn_data.tables.table import Parsed, Table, listed

# MNIST circulates without a header: a label, then 784 pixels.
LABELLED_MNIST_WIDTH = 785
# A category in one of this many rows is stored however few they are, or a small table had none.
SMALL_TABLE_SHARE = 10


def dataset_from_table(table: Table, request: Request, prefix: str, notes: list[str]) -> Dataset:
    """The examples in `table`, each named by `prefix` and its row's number."""
    schema = request.schema
    inputs = match_inputs(table.header, schema, request) if schema else []
    if schema and len(inputs) < len(inputs_of(schema)):
        table = with_absent_index(table, schema, [column["name"] for _, column in inputs])
        inputs = match_inputs(table.header, schema, request)
    header = table.header
    targets = _targets(table, request)
    forced = {} if schema else _forced_kinds(table, request)
    # Row numbers are found before unlabelled rows leave holes in them.
    columns = [] if schema else _plan_columns(table, targets, forced, request)
    y = None
    if targets and request.wants_own_labels:
        saved = schema is not None and any(c is targets[0][1] for c in schema["columns"])
        y, labelled = read_targets(table, targets, forced, saved, notes)
        if not labelled.any():
            if request.labelled:
                name = header.names[targets[0][0]]
                raise NoLabelsError(
                    header.source, f"column {name!r}: the target is empty in every row"
                )
            y = None
        elif not labelled.all():
            first = f"row {table.row_numbers[labelled.argmin()]}"
            notes.append(unlabelled_note(len(table) - len(y), first))
            table = table[labelled]
    ready: dict[int, np.ndarray | None] = {}
    if schema is None:
        if header.titles is None and y is not None and y.dtype.kind == "U" and y[0] not in y[1:]:
            note = f"Only the first row has the class {str(y[0])[:60]!r}. If that row is the header"
            notes.append(Caution(f"{note}, give the target by this name."))
        fewest = min(request.min_category_rows, ceil(len(table) / SMALL_TABLE_SHARE))
        how = Inference(fewest, notes, None if request.text is False else request.min_category_rows)
        how = replace(how, counted=cache(partial(_counted_rows, table, columns.copy(), request)))
        how = replace(how, backbone=request.backbone)
        schema, ready = Schema(columns=columns), _infer_inputs(table, columns, forced, how)
        notes += _left_out_notes(columns)
        for level, column in enumerate(columns[header.width - len(header.index) :]):
            column["level"] = level
        places = {id(column): place for place, column in enumerate(columns)}
        inputs = [(places[id(column)], column) for column in inputs_of(schema)]
        if not inputs:
            raise DataError(header.source, "has no columns to learn from. " + " ".join(notes))
        check_values(header.source, (len(table), len(input_columns(schema))))
    # A training table's rare values are unknown to its own schema, and need no caution.
    found: list[str] = []
    arrays = parse_inputs(table, inputs, found, ready)
    notes += [note for note in found if request.schema or not isinstance(note, Caution)]
    table = replace(table, parsed=Parsed(schema, arrays))
    names = NumberedNames(prefix, table.row_numbers)
    weight = read_weights(table, schema, request) if y is not None or request.paired else None
    return Dataset(table, y, names, schema=schema, notes=tuple(notes), weight=weight)


def _targets(table: Table, request: Request) -> Placed:
    header = table.header
    if request.paired or (request.schema and not request.wants_own_labels):
        return []
    if targets := find_targets(header, request):
        return targets
    if header.titles is None and header.width == LABELLED_MNIST_WIDTH and not request.schema:
        # The corner pixel never varies, and the label does.
        first, last = (len(as_text(table.columns[i][:SAMPLE_ROWS]).values) for i in (0, -1))
        index = header.width - 1 if first == 1 < last else 0
        return [(index, Column(name=header.names[index], role="target"))]
    if request.labelled and request.wants_own_labels:
        names = listed(header.names)
        cause = f"has no column named label, target or class; give --target, one of {names}"
        raise DataError(header.source, cause)
    return []


def _forced_kinds(table: Table, request: Request) -> dict[int, Kind]:
    header = table.header
    forced: dict[int, Kind] = {header.find(name): "amount" for name in as_list(request.numeric)}
    for index in map(header.find, as_list(request.categorical)):
        if forced.setdefault(index, "category") == "amount":
            cause = f"column {header.names[index]!r} cannot be both --categorical and --numeric"
            raise DataError(header.source, cause)
    for index in map(header.find, as_list(request.text)):
        if forced.setdefault(index, "text") != "text":
            cause = f"column {header.names[index]!r} is --text, so not --categorical or --numeric"
            raise DataError(header.source, cause)
    return forced


def _plan_columns(
    table: Table, targets: Placed, forced: dict[int, Kind], request: Request
) -> list[Column]:
    """Every column with its role, as far as it is known before the inputs are read."""
    header = table.header
    columns = [Column(name=name, role="input") for name in header.names]
    for index in map(header.find, as_list(request.ignore)):
        columns[index] = left_out(header.names[index], AS_ASKED)
    for index in map(header.find, as_list(request.weight)):
        if index in dict(targets):
            raise DataError(header.source, f"--weight cannot be the target, {request.weight!r}")
        columns[index] = left_out(header.names[index], WEIGHTS)
    for index, column in targets:
        if forced.get(index) == "text":
            raise DataError(header.source, f"--text cannot be the target, {column['name']!r}")
        columns[index] = column
    inputs = [index for index, column in enumerate(columns) if column["role"] == "input"]
    counters = [i for i in inputs if i not in forced and is_row_number(table.field(i))]
    # Without a header, a lone input that counts up is what the target depends on.
    for index in counters if header.titles or counters != inputs else ():
        columns[index] = left_out(header.names[index], ROW_NUMBERS)
    return columns


def _counted_rows(table: Table, columns: list[Column], request: Request) -> np.ndarray | None:
    """The mask of the rows that are no copies, but for their numbers; None if that is all."""
    fields = [(column["role"], table.field(index)) for index, column in enumerate(columns)]
    inputs = [one.cells for role, one in fields if role == "input" and not tells_rows_apart(one)]
    targets = [one.cells for role, one in fields if role == "target"]
    if (y := np.asarray(request.paired_labels)).shape[:1] == (len(table),):
        targets = [column_from_array(each).cells for each in y.reshape(len(y), -1).T]
    return counted_rows(inputs, targets) if inputs else None


def _infer_inputs(
    table: Table, columns: list[Column], forced: dict[int, Kind], how: Inference
) -> dict[int, np.ndarray | None]:
    """Replace each input among the `columns` by its inferred form. Gives the values read so far."""
    ready: dict[int, np.ndarray | None] = {}
    doubtful = []
    for index, column in enumerate(columns):
        if column["role"] == "input":
            try:
                columns[index], ready[index] = infer_input(
                    table.field(index), forced.get(index), how
                )
            except AmbiguousDates:
                doubtful.append(index)
    # Another column's dates may tell the order of day and month.
    orders = {column["order"] for column in columns if "order" in column}
    how = replace(how, order=orders.pop() if len(orders) == 1 else None)
    for index in doubtful:
        columns[index], ready[index] = infer_input(table.field(index), None, how)
    return ready


def _left_out_notes(columns: list[Column]) -> list[str]:
    return [
        Caution(f"Column {column['name']!r} was left out: {reason}.")
        for column in columns
        if (reason := column.get("reason", AS_ASKED)) not in (AS_ASKED, WEIGHTS)
        and (column["name"] or reason != IS_EMPTY)
    ]

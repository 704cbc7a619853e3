"""A table that is too large to read whole, as the `Rows` of a sample that is drawn from all of it.

The run is planned and scored on the sample. `disk.py` adds the other rows for training.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from xnn.model import Inputs
from xnn.model.predictions import labels_of
from xnn.options import Data, TrainOptions
from xnn.workflows.large.census import MOST_COUNTED, Census
from xnn.workflows.large.disk import check_space
from xnn.workflows.prepare.reading import looks_like_pixels, rows_of, training_reading
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.targets import looks_like_regression
from xnn.workflows.prepare.task import implies_regression
from xnn_data import Caution, DataError, Dataset, Schema, input_columns
from xnn_data.from_tables import dataset_from_table
from xnn_data.limits import (
    MAX_STREAMED_ROWS,
    MAX_STREAMED_VALUES,
    MAX_VALUES,
    check_values,
    memory_limit,
)
from xnn_data.notes import PartNotes, is_about_rows, listed_rows
from xnn_data.request import Request, as_list
from xnn_data.schema import ROW_NUMBERS, inputs_of, left_out, with_codes
from xnn_data.table_files import open_table, read_in_parts
from xnn_data.tables.columns.categories import record_categories
from xnn_data.tables.columns.useless import is_row_number
from xnn_data.tables.table import Table

if TYPE_CHECKING:
    from xnn_data.tables.formats.table_file import TableFile

# A table is streamed if it has more than so many values and rows, or else more than the last.
LEAST_VALUES, LEAST_ROWS, MOST_WHOLE_VALUES = 2**25, 1_000_000, 2**28
SAMPLE_VALUES, SAMPLE_ROWS = 2**23, (20_000, 500_000)
RUN_ROWS = 8  # are sampled together, so that groups which come in runs still show
WHOLE_BYTES = 32  # of memory for each value of a table that is read whole


def sample_rows(source: Data, options: TrainOptions) -> Rows | None:
    """A sample of the `source`; None if that is to be read whole."""
    request = request_of(options)
    table = open_table(source, request, LEAST_VALUES)
    if table is None or (table.rows <= LEAST_ROWS and _values(table) <= MOST_WHOLE_VALUES):
        return None
    if obstacle := _obstacle(options):
        _refuse_if_too_large(table, obstacle)
        return None
    check_values(table.path, (table.rows, table.width), MAX_STREAMED_VALUES)
    if table.rows > MAX_STREAMED_ROWS:
        raise DataError(table.path, f"has more than the limit of {MAX_STREAMED_ROWS:,} rows")
    numbers = table.first_row + _spread_rows(table.rows, SAMPLE_VALUES // table.width)
    first = _inferred(table, numbers, request)
    if looks_like_pixels(first):
        _refuse_if_too_large(table, "pixels")
        return None
    assert first.schema is not None
    if "scheduler" not in options:
        check_space(table.rows * 4 * (len(input_columns(with_codes(first.schema))) + 1))

    census, notes = Census(first, _are_classes(first, options)), PartNotes()
    for part in read_in_parts(table, replace(request, schema=first.schema), "Reading", notes):
        census.add(part)
    bounds = census.target_range()
    if options.get("keep_outliers") or options.get("regression") is False:
        bounds[0], bounds[1] = -np.inf, np.inf
    wild = np.setdiff1d(census.wild_rows(bounds), numbers)
    numbers = np.union1d(numbers, np.setdiff1d(census.needed_rows(bounds), wild))
    counts, shares, size = census.counts, census.shares, census.rows
    del first, census

    inferred = _inferred(table, numbers, request)
    schema, said = _with_counts(inferred, counts, request), _notes(inferred, notes, wild, size)
    del inferred
    train = replace(read_sample(table, numbers, request_of(options, schema)), notes=said)
    rows = rows_of(Inputs.of(train), train, None, options)
    rows = rows.with_problem(size=size, sampled=numbers, target_bounds=bounds)
    return replace(rows, table=table, shares=shares(schema))


def read_sample(table: "TableFile", numbers: np.ndarray, request: Request) -> Dataset:
    """The examples with these row `numbers`, by the request's schema."""
    return dataset_from_table(table.select(numbers, request)[0], request, f"{table.path.name}:", [])


def request_of(options: Mapping[str, Any], schema: Schema | None = None) -> Request:
    """The request by which a training set is read."""
    return Request(options.get("labels"), schema=schema, **training_reading(options))


def _values(table: "TableFile") -> int:
    return table.rows * table.width


def _obstacle(options: Mapping[str, Any]) -> str | None:
    """The first of the `options` that needs every row in memory, if there is one."""
    keys, whole = ("weight", "time", "group"), ("from_", "frame", "label_field", "label_word")
    applies = {
        **{f"an array as {n}": not isinstance(options.get(n, 0), str | int) for n in keys},
        **{f"--{name.strip('_').replace('_', '-')}": name in options for name in whole},
        "folds that are not a number": not isinstance(options.get("folds", 0), int),
        "--text": bool(options.get("text")),
        "--solver lbfgs": options.get("solver") == "lbfgs",
        "--batch-size 1": options.get("batch_size") == 1,
        "--no-shuffle": options.get("shuffle") is False,
        "--no-standardise": options.get("standardise") is False,
    }
    return next((obstacle for obstacle in applies if applies[obstacle]), None)


def _refuse_if_too_large(table: "TableFile", obstacle: str) -> None:
    if _values(table) > min(MAX_VALUES, memory_limit() / WHOLE_BYTES):
        raise DataError(
            table.path,
            f"has {table.rows:,} rows of {table.width:,} columns, too many for this computer's "
            f"memory, and {obstacle} cannot be used on a table that is read in parts",
        )


def _spread_rows(rows: int, wanted: int) -> np.ndarray:
    """About `wanted` row positions: a short run, at a random place, from each equal stretch."""
    runs = max(min(max(wanted, SAMPLE_ROWS[0]), SAMPLE_ROWS[1], rows // 2) // RUN_ROWS, 1)
    edges = np.arange(runs + 1) * rows // runs
    lengths = np.diff(edges)[:, None]
    places = np.random.default_rng(0).integers(lengths) + np.arange(RUN_ROWS)
    return np.unique(edges[:-1, None] + places % lengths)


def _inferred(large: "TableFile", numbers: np.ndarray, request: Request) -> Dataset:
    """The rows with these `numbers`, by a schema of their own that reads no free text."""
    table, notes = large.select(numbers, request)
    forced = map(table.header.find, [*as_list(request.numeric), *as_list(request.categorical)])
    counters = sorted(set(_counters(table)) - set(forced))
    names = [table.header.names[index] for index in counters]
    request = replace(request, ignore=[*as_list(request.ignore), *names], text=False)
    data = dataset_from_table(table, request, f"{large.path.name}:", notes)
    schema = data.schema
    assert schema is not None
    for index in counters:
        if (column := schema["columns"][index])["role"] == "ignored":
            schema["columns"][index] = left_out(column["name"], ROW_NUMBERS)
            data = data.noting(Caution(f"Column {column['name']!r} was left out: {ROW_NUMBERS}."))
    return data


def _counters(table: Table) -> list[int]:
    """The columns of row numbers, which have gaps in a sample."""
    found, consecutive = [], np.arange(len(table), dtype=np.float64)
    for index, cells in enumerate(table.columns):
        is_numeric = isinstance(cells, np.ndarray) and cells.dtype.kind == "f"
        counts_up = is_numeric and np.ptp(cells - table.row_numbers) == 0
        if counts_up and is_row_number(table.field(index)._replace(cells=consecutive)):
            found.append(index)
    return found


def _are_classes(sample: Dataset, options: TrainOptions) -> bool:
    if labels_of(sample).ndim > 1:
        return False
    if "regression" in options:
        return not options["regression"]
    return not (implies_regression([options.get("loss")]) or looks_like_regression(sample))


def _with_counts(sample: Dataset, counts: Mapping[str, Any], request: Request) -> Schema:
    """The sample's schema, with the categories that have enough rows in the whole table."""
    assert sample.schema is not None
    schema = Schema(columns=[column.copy() for column in sample.schema["columns"]])
    for column in inputs_of(schema):
        if "categories" in column and (own := counts.get(column["name"])):
            column.pop("values", None)
            column.pop("rare", None)
            commonest = dict(own.most_common(MOST_COUNTED))
            record_categories(column, commonest, request.min_category_rows)
    return schema


def _notes(sample: Dataset, parts: PartNotes, wild: np.ndarray, rows: int) -> tuple[str, ...]:
    """The sample's notes about columns, the whole table's about rows, and how it is trained on."""
    notes = [note for note in sample.notes if not is_about_rows(note)]
    notes += filter(is_about_rows, parts)
    if len(wild):
        note = (
            f"{listed_rows(wild.tolist())}: left out, since the target lies far beyond all others."
        )
        notes.append(Caution(f"{note} To keep it, give --keep-outliers."))
    notes.append(
        f"The table is read in parts. The networks train on its {rows:,} rows; the encoders are "
        f"fitted, and the scores taken, on a sample of {len(sample):,}."
    )
    return tuple(dict.fromkeys(notes))

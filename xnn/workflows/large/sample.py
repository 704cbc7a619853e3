"""A table that is too large to read whole, as the `Rows` of a sample that is drawn from all of it.

The run is planned and scored on the sample. `disk.py` adds the other rows for training.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from sys import getsizeof
from typing import TYPE_CHECKING, Any

import numpy as np

from xnn.encoders.bags import bag_places
from xnn.model import Inputs
from xnn.model.predictions import labels_of
from xnn.options import Data, TrainOptions
from xnn.settings import is_sentence_model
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
    check_memory,
    check_values,
    memory_limit,
)
from xnn_data.notes import PartNotes, is_about_rows, listed_rows
from xnn_data.request import Request, as_list
from xnn_data.schema import (
    HARDLY_REPEATS,
    ROW_NUMBERS,
    Column,
    inputs_of,
    kind_of,
    left_out,
    with_codes,
)
from xnn_data.table_files import open_table, read_in_parts
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.categories import count_values, record_categories
from xnn_data.tables.columns.useless import hardly_repeats, is_row_number
from xnn_data.tables.table import Table, Text

if TYPE_CHECKING:
    from xnn_data.tables.formats.table_file import TableFile

# A table is read whole if that takes no more than this share of the memory, and these bytes.
WHOLE_SHARE, MOST_WHOLE_BYTES, MOST_SENT_BYTES = 0.5, 2**33, 2**30  # the last with a scheduler
VALUE_BYTES, TERM_BYTES = 32, 16  # that training takes for each, as measured
MOST_VALUE_BYTES = 1000  # so that a table of fewer values need not be looked at
LEAST_BYTES = 400_000_000  # to train in parts; with less, BLAS or LLVM may end the process
PROBED_ROWS = 10_000
SAMPLE_SHARE, SAMPLE_BYTES, SAMPLE_ROWS = 0.1, 2**28, (20_000, 500_000)
TOO_RARE = HARDLY_REPEATS, "each category", "each code"  # how such reasons for no input begin
RUN_ROWS = 8  # are sampled together, so that groups which come in runs still show


def sample_rows(source: Data, options: TrainOptions) -> Rows | None:
    """A sample of the `source`; None if that is to be read whole."""
    request, memory = request_of(options), memory_limit()
    room = min(WHOLE_SHARE * memory, MOST_WHOLE_BYTES)
    room = min(room, MOST_SENT_BYTES) if "scheduler" in options else room
    table = open_table(source, request, int(room / MOST_VALUE_BYTES))
    if table is None or table.rows <= SAMPLE_ROWS[0]:
        return None
    needed = _bytes_if_whole(table, request)
    if needed <= room:
        return None
    if obstacle := _obstacle(options):
        _refuse_if_too_large(table, needed, obstacle)
        return None
    check_values(table.path, (table.rows, table.width), MAX_STREAMED_VALUES)
    if table.rows > MAX_STREAMED_ROWS:
        raise DataError(table.path, f"has more than the limit of {MAX_STREAMED_ROWS:,} rows")
    check_memory(LEAST_BYTES)
    wanted = int(table.rows * min(SAMPLE_SHARE * memory, SAMPLE_BYTES) / needed)
    numbers = table.first_row + _spread_rows(table.rows, wanted)
    first = _inferred(table, numbers, request)
    if looks_like_pixels(first):
        _refuse_if_too_large(table, needed, "pixels")
        return None
    assert first.schema is not None
    hopeful = _may_repeat(first, table.rows)
    if "scheduler" not in options:
        check_space(table.rows * 4 * (len(input_columns(with_codes(first.schema))) + 1))

    counted = replace(first, schema=_to_count(first.schema, hopeful))
    census, notes = Census(counted, _are_classes(first, options)), PartNotes()
    for part in read_in_parts(table, replace(request, schema=counted.schema), "Reading", notes):
        census.add(part)
    bounds = census.target_range()
    if options.get("keep_outliers") or options.get("regression") is False:
        bounds[0], bounds[1] = -np.inf, np.inf
    wild = np.setdiff1d(census.wild_rows(bounds), numbers)
    numbers = np.union1d(numbers, np.setdiff1d(census.needed_rows(bounds), wild))
    counts, shares, size = census.counts, census.shares, census.rows
    del first, counted, census

    inferred = _inferred(table, numbers, request)
    schema = _with_counts(inferred, counts, request)
    said = _notes(inferred, schema, notes, wild, size)
    del inferred
    train = replace(read_sample(table, numbers, request_of(options, schema)), notes=said)
    rows = rows_of(
        Inputs.of(train), train, read_test_part(source, options, schema, len(train)), options
    )
    rows = rows.with_problem(
        size=size, sampled=numbers, target_bounds=bounds, encodes_all_rows=True
    )
    return replace(rows, table=table, shares=shares(schema))


def read_sample(table: "TableFile", numbers: np.ndarray, request: Request) -> Dataset:
    """The examples with these row `numbers`, by the request's schema."""
    return dataset_from_table(table.select(numbers, request)[0], request, f"{table.path.name}:", [])


def read_test_part(
    source: Data, options: Mapping[str, Any], schema: Schema | None, most: int
) -> Dataset | None:
    """Any labelled test part of a large `source`, or a sample of it if it has over `most` rows."""
    request = replace(request_of(options, schema), labelled=None)
    if "test" in options or (table := open_table(source, request, part="test")) is None:
        return None
    if table.rows <= most:
        return read_sample(table, table.first_row + np.arange(table.rows), request)
    data = read_sample(table, table.first_row + _spread_rows(table.rows, most), request)
    return data.noting(
        f"The test score is of {len(data):,} of the test part's {table.rows:,} rows; "
        "`xnn evaluate` scores them all."
    )


def request_of(options: Mapping[str, Any], schema: Schema | None = None) -> Request:
    """The request by which a training set is read."""
    return Request(options.get("labels"), schema=schema, **training_reading(options))


def _bytes_if_whole(table: "TableFile", request: Request) -> float:
    """The memory that training on the `table` would take, judged by its first rows."""
    row = float(VALUE_BYTES * table.width)
    with suppress(DataError):  # Reading it will say what is wrong.
        for part, _ in islice(table.parts(request, ""), 1):
            first = part[:PROBED_ROWS]
            for text in (cells for cells in first.columns if isinstance(cells, Text)):
                row += sum(getsizeof(text.values[n]) for n in set(text.codes.tolist())) / len(first)
            schema = dataset_from_table(first, replace(request, labelled=False), "", []).schema
            row += TERM_BYTES * len(bag_places(input_columns(schema))) if schema else 0
    return table.rows * row + sum(file.stat().st_size for file in table.files)


def _names_columns(value: Any) -> bool:
    several = isinstance(value, list | tuple) and len(value) < SAMPLE_ROWS[0]
    return several or isinstance(value, str | int)


def _obstacle(options: Mapping[str, Any]) -> str | None:
    """The first of the `options` that needs every row in memory, if there is one."""
    keys, whole = ("weight", "time", "group"), ("from_", "frame", "label_field", "label_word")
    applies = {
        **{f"an array as {n}": not _names_columns(options.get(n, 0)) for n in keys},
        **{f"--{name.strip('_').replace('_', '-')}": name in options for name in whole},
        "folds that are not a number": not isinstance(options.get("folds", 0), int),
        "--solver lbfgs": options.get("solver") == "lbfgs",
        "a sentence model as --features": is_sentence_model(options.get("features")),
        "--batch-size 1": options.get("batch_size") == 1,
        "--no-shuffle": options.get("shuffle") is False,
        "--no-standardise": options.get("standardise") is False,
    }
    return next((obstacle for obstacle in applies if applies[obstacle]), None)


def _refuse_if_too_large(table: "TableFile", needed: float, obstacle: str) -> None:
    if needed > memory_limit():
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
    """The rows with these `numbers`, by a schema of their own."""
    table, notes = large.select(numbers, request)
    forced = map(table.header.find, [*as_list(request.numeric), *as_list(request.categorical)])
    counters = sorted(set(_counters(table)) - set(forced))
    names = [table.header.names[index] for index in counters]
    request = replace(request, ignore=[*as_list(request.ignore), *names])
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


def _may_repeat(sample: Dataset, rows: int) -> list[str]:
    """The columns that repeat too seldom in the `sample` to be categories, but may in all `rows`.

    If each value has k rows, about (k − 1) / 2 times the sampled share of a sample are repeats.
    """
    table, found = sample.values, []
    assert isinstance(table, Table) and sample.schema is not None
    for column, cells in zip(sample.schema["columns"], table.columns, strict=True):
        is_text = kind_of(column) == "text" and column["role"] == "input"
        if is_text or column.get("reason", "").startswith(TOO_RARE):
            counts = count_values(as_text(cells))
            filled = sum(counts.values())
            if filled - len(counts) > filled * len(table) / rows / 2:
                found.append(column["name"])
    return found


def _to_count(schema: Schema, hopeful: list[str]) -> Schema:
    """The schema by which the census reads: without text, and with the `hopeful` as categories."""

    def plain(column: Column) -> Column:
        name = column["name"]
        if name in hopeful:
            return Column(name=name, role="input", kind="category", categories=[], values=[])
        if kind_of(column) == "text":
            return Column(name=name, role="ignored")
        column = column.copy()
        column.pop("terms", None)
        return column

    return Schema(columns=list(map(plain, schema["columns"])))


def _with_counts(sample: Dataset, counts: Mapping[str, Any], request: Request) -> Schema:
    """The sample's schema, with the categories that have enough rows in the whole table."""
    assert sample.schema is not None
    columns = [column.copy() for column in sample.schema["columns"]]
    for place, column in enumerate(columns):
        if own := counts.get(column["name"]):
            made = column.copy()
            if "categories" not in column:
                made.update({"role": "input", "kind": "category"})
            made.pop("values", None)
            made.pop("rare", None)
            made.pop("reason", None)
            record_categories(made, dict(own.most_common(MOST_COUNTED)), request.min_category_rows)
            repeats = made["categories"] and not hardly_repeats(len(own), own.total())
            columns[place] = made if "categories" in column or repeats else column
    return Schema(columns=columns)


def _notes(
    sample: Dataset, schema: Schema, parts: PartNotes, wild: np.ndarray, rows: int
) -> tuple[str, ...]:
    """The sample's notes about columns, the whole table's about rows, and how it is trained on."""
    outdated = tuple(f"Column {column['name']!r} was left out" for column in inputs_of(schema))
    notes = [
        note for note in sample.notes if not (is_about_rows(note) or note.startswith(outdated))
    ]
    notes += filter(is_about_rows, parts)
    if len(wild):
        note = (
            f"{listed_rows(wild.tolist())}: left out, since the target lies far beyond all others."
        )
        notes.append(Caution(f"{note} To keep it, give --keep-outliers."))
    notes.append(
        f"The table is read in parts. The networks train on its {rows:,} rows; the scores are "
        f"taken on a sample of {len(sample):,}."
    )
    return tuple(dict.fromkeys(notes))

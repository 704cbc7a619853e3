"""Finding how rows depend on each other: through time, in groups, or as copies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.errors import XnnError
from xnn.model.learnt import row_hashes
from xnn.model.specialist import Familiar
from xnn.options import TaskOptions
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.prepare.splits import Splitter
from xnn_data import Table
from xnn_data.schema import WEIGHTS, Column, kind_of
from xnn_data.tables.columns.calendar import DAY
from xnn_data.tables.columns.dates import DateColumn
from xnn_data.tables.names import is_birth_name, is_identifier_name, is_subject_name
from xnn_data.tables.table import Text

LEAST_ROWS, LEAST_TIMES = 40, 8  # below which nothing is looked for
# The fewest groups in a column that is named like a subject, that comes in runs, or is an id.
LEAST_SUBJECTS, LEAST_RUNS, LEAST_IDS = 5, 8, 20
LEAST_REPEATS = 0.2  # the share of rows that have the group of an earlier row
LEAST_RUN_LENGTH = 3  # on average
IN_ORDER = 0.99  # the share of steps from row to row that go one way


def splitters(sets: Sets, options: TaskOptions, seed: int) -> tuple[Splitter, list[Splitter]]:
    """The splitter for rows like the training rows, and one for each kind of unfamiliar row.

    The first is random, but holds copies together. The others are by time, then by group.
    """
    are_classes = not (sets.is_regression or sets.outputs.multilabel)
    wanted, random = options.get("split", "auto"), Splitter(sets.y, are_classes, seed)
    if wanted == "random" or sets.validation:
        return random, []
    found = []
    for kind, named, find in (
        ("time", _named_time, _find_time),
        ("group", _named_group, _find_group),
    ):
        if wanted not in ("auto", kind):
            continue
        given = options.get(kind)
        may_look = wanted == kind or len(sets.train) >= LEAST_ROWS
        column = named(sets, given) if given is not None else find(sets) if may_look else None
        if column is None and wanted == kind:
            raise XnnError(
                f"--split {kind} needs a {kind} column, and none was found: give --{kind}"
            )
        if column is not None:
            found.append(replace(random, kind=kind, column=column[0], keys=column[1]))  # type: ignore[arg-type]
    copies = _copies(sets)
    return random if copies is None else replace(random, kind="copies", keys=copies), found


def familiar_values(sets: Sets, splitter: Splitter) -> Familiar | None:
    """How a model can tell rows of a new time or group; None if that column is not an input."""
    places, columns = columns_of(sets, splitter.column), sets.inputs.columns
    if not places or not sets.encodes_table or columns[places[0]].kind == "term":
        return None
    values = sets.x[:, places[0]]
    if columns[places[0]].kind == "index":
        return Familiar(places[0], np.array([-0.5])) if splitter.kind == "group" else None
    if len(np.unique(values[~np.isnan(values)])) < 2:
        return None
    return (Familiar.up_to if splitter.kind == "time" else Familiar.among)(places[0], values)


def columns_of(sets: Sets, name: str) -> list[int]:
    """The places in the matrix of the columns that are made from the source column `name`."""
    return [place for place, one in enumerate(sets.inputs.columns) if one.source == name]


def is_date(sets: Sets, name: str) -> bool:
    return any(one["name"] == name and kind_of(one) == "date" for one in _schema_columns(sets))


def _schema_columns(sets: Sets) -> list[Column]:
    is_table = isinstance(sets.train.values, Table) and not sets.inputs.image_shape
    return sets.inputs.schema["columns"] if sets.inputs.schema and is_table else []


def _cells(sets: Sets, wanted: Any, option: str) -> tuple[str, Any]:
    """The name and the cells of a column that is given by name or position, or as an array."""
    table, rows = sets.train.values, len(sets.train)
    if not isinstance(wanted, str | int):
        if np.shape(wanted) != (rows,):
            raise XnnError(
                f"{option} takes a column's name, or one value for each of {rows:,} rows"
            )
        return option, on_host(wanted)
    if isinstance(table, Table):
        field = table.field(table.header.find(wanted))
        if field.name in sets.train.targets:
            raise XnnError(f"--{option} cannot be the target, {field.name!r}")
        return field.name, field.cells
    width = sets.inputs.width
    if sets.inputs.image_shape or not str(wanted).isdecimal() or int(wanted) >= width:
        raise XnnError(f"--{option} names the column {wanted!r}, which this data does not have")
    return sets.inputs.columns[int(wanted)].source, table[:, int(wanted)]


def _named_time(sets: Sets, wanted: Any) -> tuple[str, np.ndarray]:
    """The column's name, and its times as numbers: days, for dates."""
    name, cells = _cells(sets, wanted, "time")
    table = sets.train.values
    if is_date(sets, name) and len(places := columns_of(sets, name)):
        origin = sets.inputs.stages[0].arrays[0][places[0]] if sets.inputs.stages else 0.0
        times = sets.x[: len(sets.train), places[0]].astype(np.float64) + origin
    elif isinstance(cells, Text) and isinstance(table, Table):
        field = table.field(table.header.find(name))
        if (dates := DateColumn.infer(field)) is None or dates.values is None:
            raise XnnError(f"the time column {name!r} holds neither dates nor numbers")
        times = dates.values / DAY
    elif cells.dtype.kind == "M":
        times = (cells - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    elif cells.dtype.kind in "biuf":
        times = cells
    else:
        raise XnnError(f"the time column {name!r} holds neither dates nor numbers")
    return name, np.asarray(times, np.float64)


def _named_group(sets: Sets, wanted: Any) -> tuple[str, np.ndarray]:
    name, cells = _cells(sets, wanted, "group")
    return name, _group_numbers(cells)


def _group_numbers(cells: Any) -> np.ndarray:
    """A number for each row's value. Rows that have none make one group."""
    if isinstance(cells, Text):
        return cells.tidied.codes.astype(np.int64)
    return np.unique(cells.astype(str) if cells.dtype == object else cells, return_inverse=True)[1]


def _find_time(sets: Sets) -> tuple[str, np.ndarray] | None:
    """The date column that orders the rows, or else the only one."""
    dates = [
        _named_time(sets, column["name"])
        for column in _schema_columns(sets)
        if column["role"] == "input"
        and kind_of(column) == "date"
        and column.get("parts") != "time of day"
        and not is_birth_name(column["name"])
    ]
    dates = [one for one in dates if len(np.unique(one[1][~np.isnan(one[1])])) >= LEAST_TIMES]
    ordering = [one for one in dates if _is_in_order(one[1])]
    return ordering[0] if ordering else dates[0] if len(dates) == 1 else None


def _is_in_order(values: np.ndarray) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= IN_ORDER)


def _find_group(sets: Sets) -> tuple[str, np.ndarray] | None:
    """The likeliest column of many repeating values: a subject's, then one in runs, then an id."""
    ranked = []
    for name, cells in _possible_groups(sets):
        is_subject, is_id = is_subject_name(name), name and is_identifier_name(name)
        values = cells.codes if isinstance(cells, Text) else cells
        runs = 1 + np.count_nonzero(values[1:] != values[:-1])
        if not (is_subject or is_id or LEAST_RUNS <= runs <= len(values) / LEAST_RUN_LENGTH):
            continue
        groups = _group_numbers(cells)
        count = int(groups.max()) + 1
        sizes = np.bincount(groups)
        if _repeated_share(sizes, sets.count) < LEAST_REPEATS or 2 * sizes.max() > len(groups):
            continue
        in_runs = bool(count >= LEAST_RUNS and runs <= 1.1 * count)
        if in_runs and not (is_subject or is_id or isinstance(cells, Text)):
            in_runs = not _acts_smoothly(groups, sets)
        reasons = is_subject and count >= LEAST_SUBJECTS, in_runs, is_id and count >= LEAST_IDS
        if any(reasons):
            ranked.append((*map(bool, reasons), count, name, groups))
    return max(ranked, key=lambda one: one[:4])[4:] if ranked else None  # type: ignore[return-value]


def _repeated_share(sizes: np.ndarray, rows: int) -> float:
    """The share of a table's `rows` that repeat a value, from the `sizes` of a sample's groups.

    A sample of a fraction p of the rows has both rows of a pair with a chance of only p², so small
    groups mostly show as single rows. Each pair that it does have counts 1 / p times to make up.
    """
    sampled, pairs = sizes.sum(), np.count_nonzero(sizes == 2)
    repeats = sampled - np.count_nonzero(sizes)
    return float((repeats + pairs * (rows / sampled - 1)) / sampled)


def _possible_groups(sets: Sets) -> Iterator[tuple[str, Any]]:
    """The columns of text or whole numbers, but no target, date, or column that is ignored."""
    table = sets.train.values
    for column in _schema_columns(sets) if isinstance(table, Table) else ():
        may_group = column["role"] == "input" or column.get("reason", WEIGHTS) != WEIGHTS
        if may_group and kind_of(column) not in ("date", "sparse"):
            name, cells = _cells(sets, column["name"], "group")
            if isinstance(cells, Text) or (
                cells.dtype.kind == "f" and not (cells[:100] % 1 > 0).any()
            ):
                yield name, cells


def _acts_smoothly(groups: np.ndarray, sets: Sets) -> bool:
    """Whether neighbouring values have like targets, as in a table that is sorted by age.

    Unrelated groups differ from their neighbours as much as from any others.
    """
    if sets.is_regression or sets.outputs.multilabel:
        columns = sets.y.reshape(len(groups), -1).T
    else:
        labels = np.unique(sets.y, return_inverse=True)[1]
        columns = labels == np.argsort(-np.bincount(labels))[:8, None]
    means = np.stack([np.bincount(groups, own) / np.bincount(groups) for own in columns])
    return bool(np.mean(np.diff(means) ** 2) < means.var(axis=1).mean())


def _copies(sets: Sets) -> np.ndarray | None:
    """An id that copies of a row share; None unless rows repeat more often than by chance.

    Chance is measured with the columns shuffled apart, so that a table of a few small categories,
    which repeats by nature, is not taken for copies.
    """
    rows = len(sets.train)
    if sets.inputs.photographs:  # whose embeddings may never be needed
        hashes = np.concatenate(
            [row_hashes(sets.train.rows[n : n + 64]) for n in range(0, rows, 64)]
        )
    else:
        hashes = sets.hashes[:rows]
    if not sets.inputs.image_shape:
        labels = np.unique(sets.y, axis=0 if sets.y.ndim > 1 else None, return_inverse=True)[1]
        of_labels = row_hashes(labels.reshape(-1, 1).astype(np.float32)) * np.uint64(3)
        hashes = hashes + of_labels
    if not (repeats := rows - _count_distinct(hashes)) or rows - repeats < LEAST_TIMES:
        return None
    if not sets.inputs.image_shape:
        random, places = np.random.default_rng(0), dict[str, list[int]]()
        for place, column in enumerate(sets.inputs.columns):
            places.setdefault(column.source, []).append(place)
        shuffled = of_labels
        for own in places.values():
            shuffled = shuffled * np.uint64(1_000_003) + random.permutation(
                row_hashes(sets.x[:, own])
            )
        if repeats <= 2 * (rows - _count_distinct(shuffled)):
            return None
    return np.unique(hashes, return_inverse=True)[1]


def _count_distinct(values: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))

"""Frequency tables, whose weights count how often each row was met."""

from dataclasses import replace

import numpy as np

from xnn.model.learnt import row_hashes
from xnn.options import TaskOptions
from xnn.workflows.prepare.rows import Rows

MOST_ROWS = 20_000  # to which a frequency table is expanded; past that, the repeats share weights
LEAST_SHARED = 0.5  # of the rows, whose inputs another row has too
BY_ROW = ("time", "group", "folds")  # the options that may number the rows as they were given


def repeats_of(rows: Rows, options: TaskOptions) -> np.ndarray | None:
    """How often to repeat each row, if the weights are counts of rows with the same inputs.

    Such a table has a row for each outcome of each case. A fold that held out one of those rows
    would train on the other outcomes alone, so the counts are dealt into the folds instead.
    """
    weight, count = rows.train.weight, len(rows.train)
    if weight is None or (weight % 1).any() or weight.max() < 2 or 2 * count > MOST_ROWS:
        return None
    by_row = any(not isinstance(options.get(name, 0), str | int) for name in BY_ROW)
    if by_row or rows.table or not rows.problem.encodes_table:
        return None
    sizes = np.unique_counts(row_hashes(rows.x[:count])).counts
    if sizes[sizes > 1].sum() < LEAST_SHARED * count:
        return None
    return np.maximum(np.ceil(weight * min(MOST_ROWS / weight.sum(), 1)), 1).astype(int)


def repeated(rows: Rows, repeats: np.ndarray | None) -> Rows:
    """The `rows`, with each training row repeated so often. Its repeats share its weight."""
    if repeats is None or rows.train.weight is None:
        return rows
    train = replace(rows.train, weight=rows.train.weight / repeats)
    train = train.take(np.repeat(np.arange(len(train)), repeats))
    train = train.noting(
        f"The weights count rows, so the table was expanded to {len(train):,} rows."
    )
    return replace(rows, train=train).with_problem(size=len(train), repeats=repeats)

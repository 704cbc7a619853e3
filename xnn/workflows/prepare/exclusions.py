"""Carrying the splits of a sample over to the other rows of its table.

Each kind of exclusion is made from a scenario's splits. Called with some further rows, it gives a
matrix with a column for each split, which is true for the rows that the split must not train on.
"""

from collections.abc import Callable, Sequence

import numpy as np

from xnn.model.learnt import row_hashes
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.prepare.splits import Split, Splitter
from xnn_data import Table
from xnn_data.schema import Column, inputs_of, kind_of
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.categories import UNKNOWN, find_categories
from xnn_data.tables.columns.dates import DateColumn
from xnn_data.tables.columns.kinds import reader_for
from xnn_data.tables.table import Field, Text

Exclusion = Callable[[Sets], np.ndarray]


def exclusion_of(
    sample: Sets, splitter: Splitter | None, splits: Sequence[Split]
) -> Exclusion | None:
    """The exclusion for these `splits`; None if held-out rows are independent of the others."""
    if splitter is None or splitter.kind == "random" or not all(len(one.held) for one in splits):
        return None
    if splitter.kind == "copies":
        return Copies(sample, splits)
    return (Later if splitter.kind == "time" else SameGroup)(sample, splitter.column, splits)


class Later:
    """The rows from the first time that is held out on."""

    def __init__(self, sample: Sets, name: str, splits: Sequence[Split]) -> None:
        assert sample.inputs.schema is not None
        inputs = (one for one in inputs_of(sample.inputs.schema) if kind_of(one) == "date")
        self._column = next((one for one in inputs if one["name"] == name), None) or Column(
            name=name, role="input"
        )
        field = _field(sample, name)
        is_numeric = isinstance(field.cells, np.ndarray) and field.cells.dtype.kind == "f"
        if "kind" not in self._column and not is_numeric and (dates := DateColumn.infer(field)):
            self._column = dates.column
        times = self._times(sample)
        self._starts = np.array([np.nanmin(times[split.held]) for split in splits])

    def __call__(self, sets: Sets) -> np.ndarray:
        return self._times(sets)[:, None] >= self._starts

    def _times(self, sets: Sets) -> np.ndarray:
        field, column = _field(sets, self._column["name"]), self._column
        return reader_for(column).read(field, [])


class SameGroup:
    """The rows of the groups that are held out."""

    def __init__(self, sample: Sets, name: str, splits: Sequence[Split]) -> None:
        cells = _field(sample, name).cells
        text = as_text(cells)
        self._name, self._is_text = name, isinstance(cells, Text)
        self._places = {value: place for place, value in enumerate(text.values)}
        self._is_held = np.zeros((len(text.values) + 1, len(splits)), bool)  # the last is unknown
        for place, split in enumerate(splits):
            self._is_held[text.codes[split.held], place] = True

    def __call__(self, sets: Sets) -> np.ndarray:
        cells = _field(sets, self._name).cells
        text = as_text(cells)
        places = np.array([self._places.get(value, UNKNOWN) for value in text.values])
        if isinstance(cells, Text) != self._is_text:  # so 7.0 may stand for 7
            loose = np.array(find_categories(text.values, list(self._places)))
            places = np.where(places >= 0, places, np.maximum(loose, UNKNOWN))
        return self._is_held[places[text.codes]]


class Copies:
    """The rows that equal one that is held out."""

    def __init__(self, sample: Sets, splits: Sequence[Split]) -> None:
        hashes = _hashes(sample)
        self._held = [np.unique(hashes[split.held]) for split in splits]

    def __call__(self, sets: Sets) -> np.ndarray:
        hashes = _hashes(sets)
        nearest = (own[np.searchsorted(own, hashes) % len(own)] for own in self._held)
        return np.column_stack([own == hashes for own in nearest])


def _hashes(sets: Sets) -> np.ndarray:
    y = sets.y if sets.is_regression else sets.outputs.encode(sets.y, np.float32)
    of_labels = row_hashes(y.reshape(len(y), -1).astype(np.float32))
    return sets.hashes[: len(y)] + of_labels * np.uint64(3)


def _field(sets: Sets, name: str) -> Field:
    table = sets.train.values
    assert isinstance(table, Table)
    return table.field(table.header.find(name))

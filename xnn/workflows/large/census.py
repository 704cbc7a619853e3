"""One pass over a large table, for what a sample of it could miss."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from xnn.model.predictions import labels_of
from xnn.preprocessing import has_missing
from xnn.workflows.prepare.targets import wild_rows
from xnn_data import Dataset, Schema, Table
from xnn_data.request import Request
from xnn_data.schema import inputs_of
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.categories import EMPTY, UNKNOWN, count_values
from xnn_data.tables.columns.match import match_inputs
from xnn_data.tables.table import Text

FEW_ROWS = 10  # are added for each class or column that the sample missed
MOST_NEW_CLASSES = 10_001  # which is past the limit of a model
MOST_COUNTED = 200_000  # values of one column
TAIL_ROWS = 2000  # at each end of a target's range, among which wild values are sought
EMPTY_COLUMN = "it is empty"


class Census:
    """Counts the categories of all parts, and finds rows that the `sample` should not lack.

    Those hold each column's least and greatest value, its first missing one, and any class that the
    sample has not met. The parts are read by the sample's schema.
    """

    def __init__(self, sample: Dataset, are_classes: bool) -> None:
        assert sample.schema is not None
        self.rows, self.counts = 0, dict[str, Counter[str]]()
        self._sample, self._schema, self._are_classes = sample, sample.schema, are_classes
        self._classes = np.unique(labels_of(sample)) if are_classes else np.empty(0)
        self._ends: dict[tuple[int, int], tuple[float, int]] = {}  # by column and sign
        self._firsts: dict[object, list[int]] = {}
        y = labels_of(sample)
        self._lacks_target = has_missing(y) and np.isnan(y).all(axis=0)
        self._tails = np.empty(0, np.int64), labels_of(sample)[:0].reshape(0, self._targets)

    def add(self, part: Dataset) -> None:
        table, y = _table_of(part), labels_of(part)
        assert table.parsed is not None
        self.rows += len(part)
        inputs = match_inputs(table.header, self._schema, Request())
        for (index, column), values in zip(inputs, table.parsed.arrays, strict=True):
            if "categories" in column:
                self._count(table, index, column.get("values", column["categories"]), values)
            elif values.dtype.kind == "f":
                self._note_ends(index, values, table.row_numbers)
        for column in self._schema["columns"]:
            if column.get("reason") == EMPTY_COLUMN:
                cells = table.field(table.header.find(column["name"])).cells
                self._note_first(column["name"], table.row_numbers[_is_filled(cells)], FEW_ROWS)
        if self._are_classes:
            self._note_new_classes(y, table.row_numbers)
        elif y.dtype.kind != "U":
            self._note_targets(y.reshape(len(y), -1), table.row_numbers)

    def target_range(self) -> np.ndarray:
        """The two values for each target at and beyond which it looks mistyped."""
        numbers, tails = self._tails
        bounds = np.repeat([[-np.inf], [np.inf]], self._targets, axis=1)
        if not len(numbers):
            return bounds
        is_new = ~np.isin(numbers, _table_of(self._sample).row_numbers)
        y = np.vstack([labels_of(self._sample).reshape(-1, self._targets), tails[is_new]])
        for place, column in enumerate(own[~np.isnan(own)] for own in y.T):
            wild, middle = column[wild_rows(column)], np.median(column)
            low, high = wild[wild < middle], wild[wild > middle]
            bounds[:, place] = low.max(initial=-np.inf), high.min(initial=np.inf)
        return bounds

    def wild_rows(self, bounds: np.ndarray) -> np.ndarray:
        """The numbers of the rows whose targets are outside the `bounds`."""
        numbers, tails = self._tails
        return numbers[~is_within(tails, bounds)]

    def needed_rows(self, bounds: np.ndarray) -> np.ndarray:
        """The numbers of the rows to add to the sample, given the targets' `bounds`."""
        rows = [row for _, row in self._ends.values()]
        rows += [row for own in self._firsts.values() for row in own]
        return np.array([*rows, *self._lowest_targets(bounds)], np.int64)

    @property
    def _targets(self) -> int:
        return labels_of(self._sample)[0].size

    def _lowest_targets(self, bounds: np.ndarray) -> Iterator[int]:
        """A target's least value, if its sign rules out a logarithm or a floor of 0."""
        numbers, tails = (one[is_within(self._tails[1], bounds)] for one in self._tails)
        sampled = labels_of(self._sample).reshape(-1, self._targets)
        for own, column in zip(sampled.T, tails.T, strict=True) if len(numbers) else ():
            if np.sign(np.fmin.reduce(column)) < np.sign(np.fmin.reduce(own)):
                yield int(numbers[np.nanargmin(column)])

    def _count(self, table: Table, index: int, known: list[str], codes: np.ndarray) -> None:
        counts = self.counts.setdefault(table.header.names[index], Counter())
        found = np.bincount(codes - EMPTY, minlength=-EMPTY)[-EMPTY:]
        counts.update({known[code]: int(found[code]) for code in np.flatnonzero(found).tolist()})
        if (is_new := codes == UNKNOWN).any():
            text = as_text(table.columns[index][is_new])
            counts.update(count_values(text))
        if len(counts) > 2 * MOST_COUNTED:
            self.counts[table.header.names[index]] = Counter(dict(counts.most_common(MOST_COUNTED)))

    def _note_ends(self, index: int, values: np.ndarray, numbers: np.ndarray) -> None:
        is_missing = np.isnan(values)
        if is_missing.any():
            self._note_first(index, numbers[is_missing], 1)
            values, numbers = values[~is_missing], numbers[~is_missing]
        for sign, row in ((-1, values.argmin()), (1, values.argmax())) if len(values) else ():
            if sign * values[row] > self._ends.get((index, sign), (-np.inf,))[0]:
                self._ends[index, sign] = sign * values[row], int(numbers[row])

    def _note_new_classes(self, y: np.ndarray, numbers: np.ndarray) -> None:
        is_new = ~np.isin(y, self._classes)
        y, numbers = y[is_new], numbers[is_new]
        for label in np.unique(y)[: max(MOST_NEW_CLASSES - len(self._firsts), 0)].tolist():
            self._note_first(("class", label), numbers[y == label], FEW_ROWS)

    def _note_first(self, key: object, numbers: np.ndarray, most: int) -> None:
        own = self._firsts.setdefault(key, [])
        own += numbers[: most - len(own)].tolist()

    def _note_targets(self, y: np.ndarray, numbers: np.ndarray) -> None:
        """The sample needs a missing target if the table has one, and some rows of each target."""
        if has_missing(y):
            self._note_first("missing target", numbers[np.isnan(y).any(axis=1)], 1)
        for place in np.flatnonzero(self._lacks_target).tolist():
            self._note_first(("target", place), numbers[~np.isnan(y[:, place])], FEW_ROWS)
        self._note_tails(y, numbers)

    def _note_tails(self, y: np.ndarray, numbers: np.ndarray) -> None:
        numbers, y = np.append(self._tails[0], numbers), np.vstack([self._tails[1], y])
        if len(y) > 2 * TAIL_ROWS:
            ends = (np.argpartition(one, TAIL_ROWS, axis=0)[:TAIL_ROWS] for one in (y, -y))
            kept = np.union1d(*ends)  # NaN comes last in both
            numbers, y = numbers[kept], y[kept]
        self._tails = numbers, y

    def shares(self, schema: Schema) -> dict[str, np.ndarray]:
        """For each categorical input of the `schema`, each value's share of all the rows."""
        return {
            one["name"]: np.array([counts[v] for v in one.get("values", one["categories"])])
            / self.rows
            for one in inputs_of(schema)
            if "categories" in one and (counts := self.counts.get(one["name"]))
        }


def is_within(y: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Whether each row of targets is missing or strictly between the two rows of `bounds`."""
    return ~np.any((y <= bounds[0]) | (y >= bounds[1]), axis=1) if len(y) else np.empty(0, bool)


def _table_of(data: Dataset) -> Table:
    assert isinstance(data.values, Table)
    return data.values


def _is_filled(cells: np.ndarray | Text) -> np.ndarray:
    if isinstance(cells, Text):
        return np.array([bool(value.strip()) for value in cells.values])[cells.codes]
    return ~np.isnan(cells)
